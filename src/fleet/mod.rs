//! Purges for many nodes, carried by a NATS JetStream stream. Nodes never talk to each other.
//!
//! A node publishes a notice for each purge, and queues one in its outbox for each invalidation.
//! Every node, the publisher too, applies the stream's notices in order. It saves its position in
//! its purge journal, with the time of the last message that it saw.

mod follow;
mod last_seen;
mod link;
mod notice;
mod outbox;
mod position;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use http::{HeaderMap, HeaderName};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

pub use follow::Node;
pub use notice::Notice;
pub use position::Position;

use crate::config::Nats;
use crate::metrics::FleetFigures;
use follow::Follower;
use link::Link;
use outbox::Outbox;

/// On an origin request: the purges that the answer must not predate.
const POSITION: HeaderName = HeaderName::from_static("larder-position");
/// How long a request waits for a node that has just started.
const STARTING_WAIT: Duration = Duration::from_secs(5);
/// How long a request waits for a notice that another tier already has.
const LAG_WAIT: Duration = Duration::from_secs(1);
/// How long a purge waits to come back from the stream.
const ECHO_WAIT: Duration = Duration::from_secs(5);

/// One node's part in the fleet, shared by its workers.
pub struct Fleet {
    nats: Nats,
    /// The link to NATS, or why there is none.
    link: Mutex<Result<Link, String>>,
    /// Advances before a notice is applied, so that a fetch made after a purge always carries its
    /// position.
    announced: AtomicU64,
    /// Advances after a notice is applied.
    applied: AtomicU64,
    /// Nothing that was purged while this node was down can still be served as fresh.
    has_caught_up: AtomicBool,
    moved: Notify,
    outbox: Outbox,
    local_purges: AtomicU64,
}

impl Fleet {
    /// `saved` is the store's position.
    pub fn new(nats: Nats, saved: u64) -> Fleet {
        Fleet {
            nats,
            link: Mutex::new(Err("not connected yet".to_owned())),
            announced: saved.into(),
            applied: saved.into(),
            has_caught_up: false.into(),
            moved: Notify::new(),
            outbox: Outbox::default(),
            local_purges: 0.into(),
        }
    }

    /// Follows and feeds the stream until `stop`.
    pub async fn run(&self, node: &impl Node, stop: impl Future<Output = ()>) {
        let follower = Follower { fleet: self, node };
        self.outbox.restore(node.disks());
        tokio::select! {
            () = stop => {}
            () = follower.follow() => {}
            () = async {
                follower.start_alone_if_need_be().await;
                follower.distrust_while_cut_off().await;
            } => {}
            () = self.send_invalidations() => {}
            () = self.outbox.keep_saving(node.disks()) => {}
        }
        self.send_or_save_invalidations(node.disks()).await;
    }

    pub fn has_caught_up(&self) -> bool {
        self.has_caught_up.load(SeqCst)
    }

    /// Might the store hold something that this request must not get?
    pub fn is_behind(&self, request: &HeaderMap) -> bool {
        !self.has_caught_up() || asked_for(request).is_some_and(|it| it.is_past(self.applied()))
    }

    /// Waits a little for [`is_behind`](Self::is_behind) to end. False if it has not.
    pub async fn catch_up(&self, request: &HeaderMap) -> bool {
        let patience = match self.has_caught_up() {
            false => STARTING_WAIT,
            true if self.link.lock().is_ok() => LAG_WAIT,
            true => return false,
        };
        self.until(patience, || !self.is_behind(request)).await
    }

    /// Tells the next tier how far this one, or the one before it, has purged.
    pub fn stamp(&self, request: &mut HeaderMap) {
        let own = Position(self.announced.load(SeqCst));
        if !asked_for(request).is_some_and(|asked| asked.is_past(own)) {
            request.insert(POSITION, own.0.into());
        }
    }

    /// Passes on an invalidation by an unsafe method. Never waits.
    pub fn invalidate(&self, name: &[u8]) {
        self.outbox.add(String::from_utf8_lossy(name).into_owned());
    }

    /// If the request came from another tier, waits for our invalidations to reach the stream.
    /// That tier's own then comes after them, so its refill finds all our nodes up to date.
    pub async fn publish_ahead_of(&self, request: &HeaderMap) {
        if asked_for(request).is_some_and(|asked| asked.is_in(self.applied())) {
            let _ = timeout(LAG_WAIT, self.flush()).await;
        }
    }

    /// Resolves once the stream has stored the purge. The error says why it has not.
    pub async fn purge(&self, notice: Notice) -> Result<(), String> {
        let stored = self.publish(notice).await;
        let position = stored.inspect_err(|_| _ = self.local_purges.fetch_add(1, SeqCst))?;
        // The caller has purged already, but a tier behind us may have refilled us since.
        let has_come_back = || !position.is_past(self.applied());
        self.until(ECHO_WAIT, has_come_back).await;
        Ok(())
    }

    async fn publish(&self, notice: Notice) -> Result<Position, String> {
        let link = self.link.lock().clone()?;
        let mut position = Position::default();
        for part in notice.parts() {
            let stored = link.publish(&part).await;
            position = stored.map_err(|error| format!("NATS did not store it: {error}"))?;
        }
        Ok(position)
    }

    pub fn figures(&self) -> FleetFigures {
        FleetFigures {
            members: 1,
            disconnected: self.link.lock().is_err().into(),
            unsent: self.outbox.len() as u64,
            local_purges: self.local_purges.load(SeqCst),
        }
    }

    fn applied(&self) -> Position {
        Position(self.applied.load(SeqCst))
    }

    async fn until(&self, patience: Duration, holds: impl Fn() -> bool) -> bool {
        let watch = async {
            loop {
                let moved = self.moved.notified();
                if holds() {
                    return;
                }
                moved.await;
            }
        };
        timeout(patience, watch).await.is_ok()
    }
}

fn asked_for(request: &HeaderMap) -> Option<Position> {
    let text = request.get(POSITION)?.to_str().ok()?;
    text.parse().ok().map(Position)
}
