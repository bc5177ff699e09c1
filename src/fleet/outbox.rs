//! Invalidations on their way to the stream. A request never waits for NATS.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{Fleet, Notice};

/// Memory for names while NATS is away. Past it, one notice makes everything stale instead.
const MOST_BYTES: usize = 16 << 20;
const BYTES_PER_NAME: usize = 48;
/// Gathers a busy node's invalidations into few messages, since every node reads each.
const GATHER: Duration = Duration::from_millis(10);
const RETRY: Duration = Duration::from_millis(500);
const PARTING_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Outbox {
    waiting: Mutex<Waiting>,
    added: Notify,
    /// Held while names are out of `waiting` and not yet stored.
    sending: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Waiting {
    names: HashSet<String>,
    bytes: usize,
    has_overflowed: bool,
}

impl Outbox {
    pub fn add(&self, name: String) {
        let (mut waiting, size) = (self.waiting.lock(), name.len() + BYTES_PER_NAME);
        if waiting.bytes + size > MOST_BYTES {
            waiting.has_overflowed = true;
        } else if waiting.names.insert(name) {
            waiting.bytes += size;
        }
        self.added.notify_one();
    }

    pub fn len(&self) -> usize {
        self.waiting.lock().names.len()
    }

    fn take(&self) -> Option<Taken<'_>> {
        let waiting = std::mem::take(&mut *self.waiting.lock());
        let notice = Notice {
            names: waiting.names.into_iter().collect(),
            all: waiting.has_overflowed,
            soft: waiting.has_overflowed,
            ..Notice::default()
        };
        (notice != Notice::default()).then(|| Taken(self, notice))
    }
}

/// Goes back when dropped, unless it has been emptied.
struct Taken<'a>(&'a Outbox, Notice);

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().has_overflowed |= self.1.all;
        self.1.names.drain(..).for_each(|name| self.0.add(name));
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
    pub(super) async fn send_last_invalidations(&self) {
        if timeout(PARTING_WAIT, self.flush()).await != Ok(true) {
            let count = self.outbox.len();
            tracing::warn!(
                "{count} invalidations never reached the fleet; purge it with --all --soft"
            );
        }
    }

    /// True if all that was added before the call is in the stream.
    pub(super) async fn flush(&self) -> bool {
        let _sending = self.outbox.sending.lock().await;
        if self.link.lock().is_err() {
            return self.outbox.len() == 0;
        }
        let Some(mut taken) = self.outbox.take() else {
            return true;
        };
        let is_stored = self.publish(taken.1.clone()).await.is_ok();
        if is_stored {
            taken.1 = Notice::default();
        }
        is_stored
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_fit_makes_everything_stale_until_it_is_sent() {
        let outbox = Outbox::default();
        (0..3).for_each(|_| outbox.add("same".repeat(1 << 20)));
        assert!(!outbox.take().unwrap().1.all);
        (0..5).for_each(|number| outbox.add(number.to_string().repeat(4 << 20)));
        drop(outbox.take());
        let taken = outbox.take().unwrap();
        assert!(taken.1.all && taken.1.soft && taken.1.names.len() == 3);
    }
}
