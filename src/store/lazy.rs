//! Heads from 304s in which only dates moved. They wait in memory, because an object with a
//! lifetime of a second would otherwise be rewritten every second. Losing one costs a revalidation.

use bytes::Bytes;

use super::core::{Core, Map};
use super::index::Slot;

const MAX_BYTES: usize = 16 << 20;
const BYTES_PER_ENTRY: usize = 96;

/// A head is written once its record has been out of date for this long.
pub const MAX_DELAY_SECONDS: u32 = 600;

#[derive(Clone)]
pub struct LazyHead {
    /// The record that it belongs to.
    pub place: Slot,
    pub head: Bytes,
    /// The sequence number of its revalidation.
    pub revision: u64,
    pub since: u32,
}

/// By the hash of the key.
#[derive(Default)]
pub struct LazyHeads {
    heads: Map<u64, LazyHead>,
    bytes: usize,
}

impl LazyHeads {
    /// False if there is no room.
    pub fn insert(&mut self, hash: u64, mut lazy: LazyHead) -> bool {
        if self.bytes + lazy.head.len() > MAX_BYTES {
            return false;
        }
        lazy.since = self.remove(hash).map_or(lazy.since, |old| old.since);
        self.bytes += lazy.head.len() + BYTES_PER_ENTRY;
        self.heads.insert(hash, lazy);
        true
    }

    pub fn get(&self, hash: u64) -> Option<LazyHead> {
        self.heads.get(&hash).cloned()
    }

    pub fn due(&self, now: u32, seconds: u32) -> Vec<(u64, Slot)> {
        (self.heads.iter())
            .filter(|(_, lazy)| now.saturating_sub(lazy.since) >= seconds)
            .map(|(&hash, lazy)| (hash, lazy.place))
            .collect()
    }

    pub fn remove(&mut self, hash: u64) -> Option<LazyHead> {
        let old = self.heads.remove(&hash)?;
        self.bytes -= old.head.len() + BYTES_PER_ENTRY;
        Some(old)
    }
}

impl Core {
    /// Writes the heads that have waited for `seconds`, until `keep_going` says no.
    pub(super) fn write_lazy_heads(&self, seconds: u32, keep_going: impl Fn() -> bool) {
        let due = self.log.lazy_heads_due(self.seconds(), seconds);
        for (hash, place) in due.into_iter().take_while(|_| keep_going()) {
            self.rewrite_record(hash, place);
        }
    }
}
