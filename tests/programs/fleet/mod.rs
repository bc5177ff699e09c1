//! Several nodes, with HAProxy in front and NATS between them.

mod balancing;
pub mod nats;
mod purges;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::support::*;
use nats::Nats;

/// Every page says which version it is, and is tagged with its first segment.
struct Site {
    origin: Origin,
    version: Arc<AtomicU64>,
}

impl Site {
    fn start() -> Site {
        let version = Arc::new(AtomicU64::new(1));
        let current = version.clone();
        let origin = Origin::start(move |request| {
            let version = current.load(SeqCst);
            Reply::fresh(format!("version {version}"))
                .with("ETag", format!("\"{version}\""))
                .with("Surrogate-Key", request.path().split('/').nth(1).unwrap())
                .honouring(request)
        });
        Site { origin, version }
    }

    fn publish(&self) {
        self.version.fetch_add(1, SeqCst);
    }
}

/// A node that has turned ready. `fleet` holds keys of `[fleet]`.
fn node(origin: &str, fleet: &str) -> Larder {
    let config = format!("origin = '{origin}'\n[fleet]\ndrain_delay = '0s'\n{fleet}");
    ready(Setup::new().config(config).start())
}

#[track_caller]
fn ready(node: Larder) -> Larder {
    wait_until("readiness", || node.admin("/readyz").status == 200);
    node
}

fn is_connected(node: &Larder) -> bool {
    node.metric("larder_fleet_disconnected", &[]) == 0.0
}
