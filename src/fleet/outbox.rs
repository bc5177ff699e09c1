//! Invalidations on their way to the stream. A request never waits for NATS, so those that NATS has
//! yet to take are saved in the cache directory, for the node's next run to send. The last message
//! seen is saved with them.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::last_seen::LastSeen;
use super::{Fleet, Notice};
use crate::store::Disks;

/// Memory for names while NATS is away. Past it, one notice makes everything stale instead.
const MOST_BYTES: usize = 16 << 20;
const BYTES_PER_NAME: usize = 48;
/// Gathers a busy node's invalidations into few messages, since every node reads each.
const GATHER: Duration = Duration::from_millis(10);
const RETRY: Duration = Duration::from_millis(500);
/// With the store's own delay, this puts an invalidation on disk within a second.
const SAVE_INTERVAL: Duration = Duration::from_millis(250);
const PARTING_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Outbox {
    unsent: Mutex<Unsent>,
    added: Notify,
    /// Held while a notice is on its way, so that no name is sent twice.
    sending: tokio::sync::Mutex<()>,
}

impl Outbox {
    pub fn add(&self, name: String) {
        self.unsent.lock().add(name);
        self.added.notify_one();
    }

    pub fn make_fleet_stale(&self) {
        let mut unsent = self.unsent.lock();
        unsent.changes += 1;
        unsent.overflow = Some(unsent.changes);
        self.added.notify_one();
    }

    pub fn last_seen(&self) -> Option<LastSeen> {
        self.unsent.lock().last_seen
    }

    /// Call it before the position moves, so that the journal never has a later position.
    pub fn save_last_seen(&self, seen: Option<LastSeen>, disks: &Disks) {
        self.unsent.lock().last_seen = seen;
        self.save(disks);
    }

    pub fn len(&self) -> usize {
        let unsent = self.unsent.lock();
        unsent.names.len() + usize::from(unsent.overflow.is_some())
    }

    /// Takes over what the last run left.
    pub fn restore(&self, disks: &Disks) {
        self.unsent.lock().restore(&disks.unsent());
        self.added.notify_one();
    }

    pub async fn keep_saving(&self, disks: &Disks) {
        let mut saved = None;
        loop {
            let changes = self.unsent.lock().changes;
            if saved.replace(changes) != Some(changes) {
                self.save(disks);
            }
            sleep(SAVE_INTERVAL).await;
        }
    }

    fn save(&self, disks: &Disks) {
        let bytes = self.unsent.lock().to_save(disks.room_for_unsent());
        disks.keep_unsent(bytes.into());
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    #[serde(flatten)]
    notice: Notice,
    last_seen: Option<LastSeen>,
}

/// A name stays here until the stream has stored a notice that was made after it was last added.
#[derive(Default)]
struct Unsent {
    /// Each with the change that last added it.
    names: HashMap<String, u64>,
    /// The last change whose name did not fit.
    overflow: Option<u64>,
    bytes: usize,
    changes: u64,
    last_seen: Option<LastSeen>,
}

fn cost(name: &str) -> usize {
    name.len() + BYTES_PER_NAME
}

impl Unsent {
    fn add(&mut self, name: String) {
        self.changes += 1;
        if let Some(change) = self.names.get_mut(&name) {
            *change = self.changes;
        } else if self.bytes + cost(&name) <= MOST_BYTES {
            self.bytes += cost(&name);
            self.names.insert(name, self.changes);
        } else {
            self.overflow = Some(self.changes);
        }
    }

    fn is_empty(&self) -> bool {
        self.names.is_empty() && self.overflow.is_none()
    }

    /// With the last change that it covers.
    fn notice(&self) -> (Notice, u64) {
        let notice = Notice {
            names: self.names.keys().cloned().collect(),
            ..(self.overflow).map_or_else(Notice::default, |_| Notice::everything_stale())
        };
        (notice, self.changes)
    }

    fn forget_through(&mut self, sent: u64) {
        self.names.retain(|_, change| *change > sent);
        self.names.shrink_to_fit();
        self.overflow.take_if(|change| *change <= sent);
        self.bytes = self.names.keys().map(|name| cost(name)).sum();
        self.changes += 1;
    }

    fn to_save(&self, room: usize) -> Vec<u8> {
        let encode = |notice| {
            let last_seen = self.last_seen;
            serde_json::to_vec(&Saved { notice, last_seen })
                .expect("strings and numbers are always JSON")
        };
        let whole = (self.bytes <= room).then(|| encode(self.notice().0));
        (whole.filter(|bytes| bytes.len() <= room))
            .unwrap_or_else(|| encode(Notice::everything_stale()))
    }

    fn restore(&mut self, saved: &[u8]) {
        if saved.is_empty() {
            return;
        }
        let Saved { notice, last_seen } = serde_json::from_slice(saved).unwrap_or_else(|_| Saved {
            notice: Notice::everything_stale(),
            last_seen: None,
        });
        self.last_seen = last_seen;
        notice.names.into_iter().for_each(|name| self.add(name));
        if notice.all {
            self.overflow = Some(self.changes);
        }
    }
}

impl Fleet {
    pub(super) async fn send_invalidations(&self) {
        loop {
            self.outbox.added.notified().await;
            while !self.flush().await {
                sleep(RETRY).await;
            }
            sleep(GATHER).await;
        }
    }

    /// A last try, for a node that is stopping.
    pub(super) async fn send_or_save_invalidations(&self, disks: &Disks) {
        if timeout(PARTING_WAIT, self.flush()).await != Ok(true) {
            tracing::warn!(
                "{} invalidations have yet to reach the fleet; start this node again to send them, or purge the fleet with --all --soft",
                self.outbox.len()
            );
        }
        self.outbox.save(disks);
    }

    /// True if all that was added before the call is in the stream.
    pub(super) async fn flush(&self) -> bool {
        let _sending = self.outbox.sending.lock().await;
        if self.outbox.unsent.lock().is_empty() {
            return true;
        }
        if self.link.lock().is_err() {
            return false;
        }
        let (notice, last_change) = self.outbox.unsent.lock().notice();
        let is_stored = self.publish(notice).await.is_ok();
        if is_stored {
            self.outbox.unsent.lock().forget_through(last_change);
        }
        is_stored
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(names: impl IntoIterator<Item = impl ToString>) -> Unsent {
        let mut unsent = Unsent::default();
        for name in names {
            unsent.add(name.to_string());
        }
        unsent
    }

    #[test]
    fn what_does_not_fit_makes_everything_stale_until_it_is_sent() {
        assert!(!holding(vec!["same".repeat(1 << 20); 5]).notice().0.all);
        let mut unsent = holding((0..5).map(|number| number.to_string().repeat(4 << 20)));
        let (notice, last_change) = unsent.notice();
        assert!(notice.all && notice.soft && notice.names.len() == 3);
        unsent.forget_through(last_change);
        assert!(unsent.is_empty() && unsent.bytes == 0);
    }

    #[test]
    fn a_name_that_comes_again_while_it_is_being_sent_is_sent_again() {
        let mut unsent = holding(["/a", "/b"]);
        let (_, last_change) = unsent.notice();
        unsent.add("/a".to_owned());
        unsent.forget_through(last_change);
        assert_eq!(unsent.notice().0.names, ["/a"]);
    }

    #[test]
    fn the_next_run_gets_the_names_or_if_they_had_no_room_makes_everything_stale() {
        let after_restart = |unsent: &Unsent, room| {
            let mut next = Unsent::default();
            next.restore(&unsent.to_save(room));
            next.notice().0
        };
        let unsent = holding(["/a".repeat(200)]);
        assert_eq!(after_restart(&unsent, 1000), unsent.notice().0);
        assert_eq!(after_restart(&unsent, 256), Notice::everything_stale());
        assert_eq!(after_restart(&Unsent::default(), 256), Notice::default());
    }
}
