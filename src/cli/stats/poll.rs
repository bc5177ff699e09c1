//! Asks every node for its snapshot at once.

use futures_util::future::join_all;
use serde::Deserialize;

use crate::admin::{AdminClient, ClientError, Remote};
use crate::metrics::Snapshot;

/// Each node's snapshot, or why there is none.
pub struct Poll(pub Vec<Result<Snapshot, String>>);

/// The summary is left unread: it is worked out again from the sum.
#[derive(Deserialize)]
struct NodeStats {
    snapshot: Snapshot,
}

impl Poll {
    pub async fn of(nodes: &[Remote]) -> Poll {
        // A node named twice counts once.
        let is_first = |&(index, node): &(usize, &Remote)| {
            nodes[..index].iter().all(|it| it.url() != node.url())
        };
        let distinct = nodes.iter().enumerate().filter(is_first);
        Poll(join_all(distinct.map(|(_, node)| ask(node, nodes.len() > 1))).await)
    }

    pub fn sum(&self) -> Snapshot {
        let mut sum = Snapshot::default();
        self.0
            .iter()
            .flatten()
            .for_each(|snapshot| sum.add(snapshot));
        sum
    }

    pub fn failures(&self) -> Vec<String> {
        self.0
            .iter()
            .filter_map(|node| node.as_ref().err().cloned())
            .collect()
    }
}

async fn ask(node: &Remote, is_one_of_several: bool) -> Result<Snapshot, String> {
    let client = AdminClient::Remote(node.clone());
    let cause = match client.get_promptly("/stats").await {
        Ok(NodeStats { mut snapshot }) => {
            if is_one_of_several {
                (snapshot.faults.iter_mut()).for_each(|fault| fault.node = node.url());
            }
            return Ok(snapshot);
        }
        Err(ClientError::Unreachable { cause, .. }) => cause.to_string(),
        Err(error) => error.to_string(),
    };
    Err(format!("{}: {cause}", node.url()))
}
