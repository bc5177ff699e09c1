//! `--max-bytes`. A fill cannot be cancelled, so each fetch under way counts as the largest so far.
//! The budget is then exceeded by about one object, not by one for each fetch under way.

use std::cell::Cell;

use tokio::sync::Notify;

pub struct ByteLimit {
    limit: Option<u64>,
    spent: Cell<u64>,
    largest: Cell<Option<u64>>,
    running: Cell<u64>,
    settled: Notify,
}

impl ByteLimit {
    pub fn new(limit: Option<u64>) -> ByteLimit {
        ByteLimit {
            limit,
            spent: Cell::new(0),
            largest: Cell::new(None),
            running: Cell::new(0),
            settled: Notify::new(),
        }
    }

    /// False once the budget is spent. After true, call [`ByteLimit::settle`].
    pub async fn begin(&self) -> bool {
        while let Some(limit) = self.limit {
            let Some(left @ 1..) = limit.checked_sub(self.spent.get()) else {
                return false;
            };
            if self
                .running
                .get()
                .saturating_mul(self.largest.get().unwrap_or(limit))
                < left
            {
                break;
            }
            self.settled.notified().await;
        }
        self.running.update(|running| running + 1);
        true
    }

    pub fn settle(&self, bytes: u64) {
        self.running.update(|running| running - 1);
        if bytes > 0 {
            self.spent.update(|spent| spent + bytes);
            self.largest.update(|largest| largest.max(Some(bytes)));
        }
        self.settled.notify_waiters();
    }
}
