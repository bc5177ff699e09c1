//! Keeps hyper's read buffers within the budget.
//!
//! hyper doubles a connection's buffer whenever a read fills it, up to 400 KiB. Here a read may
//! only be as long as the connection has paid for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::buffers::{Budget, Charge, LONGEST_READ, SMALL};

pub struct ReadLimit {
    size: Arc<AtomicUsize>,
    _charge: Option<Charge>,
}

/// The socket's side.
pub struct LongestRead(Arc<AtomicUsize>);

impl ReadLimit {
    pub fn new() -> (ReadLimit, LongestRead) {
        let size = Arc::new(AtomicUsize::new(SMALL));
        let longest = LongestRead(size.clone());
        (
            ReadLimit {
                size,
                _charge: None,
            },
            longest,
        )
    }

    /// Allows longer reads, if one that gave `length` bytes of a body came near the limit.
    pub fn note_read(&mut self, length: usize, budget: &Arc<Budget>) {
        let size = self.size.load(Relaxed) * 2;
        if size <= LONGEST_READ
            && length > size / 8 * 3
            && let Some(charge) = budget.charge_socket(size)
        {
            self._charge = Some(charge);
            self.size.store(size, Relaxed);
        }
    }
}

impl LongestRead {
    /// One byte less than a full buffer, which hyper would double.
    pub fn get(&self) -> usize {
        self.0.load(Relaxed) - 1
    }
}
