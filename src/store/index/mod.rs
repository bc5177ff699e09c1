//! From a key's hash to its record's place. Sharded, so that a resize moves a few thousand entries.

mod loader;
mod slot;
mod table;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use parking_lot::Mutex;

pub use crate::eviction::MAX_HITS;
pub use loader::Loader;
pub use slot::{MAX_OFFSET, MAX_SEGMENTS, Slot};
use table::{SHARD_BITS, Table};

use super::key::NAME_BITS;
use crate::sys;

pub struct Index {
    shards: Box<[Mutex<Table>]>,
    /// Each moves when an entry whose hash ends in its number stops being what it was. A copy in
    /// memory is checked against this alone, with no lock.
    stamps: Box<[AtomicU32]>,
    /// A bit for each name that may have variants. Only those make a purge by name read footers.
    varied: Box<[AtomicU64]>,
    /// How many calls of `shrinking_once` are running.
    sweeps: AtomicU32,
}

impl Index {
    pub fn new(max_entries: u64) -> Index {
        fn filled<T: Default>(wanted: u64, most: u64) -> Box<[T]> {
            let count = wanted.clamp(1, most).next_power_of_two();
            (0..count).map(|_| T::default()).collect()
        }
        Index {
            shards: filled(max_entries >> 14, 1 << SHARD_BITS),
            stamps: filled(max_entries / 16, 1 << 14),
            varied: filled(max_entries / 256, (NAME_BITS + 1) / 64),
            sweeps: 0.into(),
        }
    }

    pub fn find(&self, hash: u64) -> Option<Slot> {
        self.visit(hash, |slot| *slot)
    }

    /// Calls `visit` under the shard's lock. It may change the hits and nothing else.
    pub fn visit<T>(&self, hash: u64, visit: impl FnOnce(&mut Slot) -> T) -> Option<T> {
        self.shard(hash).lock().get(hash).map(visit)
    }

    /// Starts to load these entries' cells, all at once. A walk that does this ahead of itself is
    /// not slowed when the index outgrows the processor's caches.
    pub fn prefetch(&self, hashes: impl Iterator<Item = u64>) {
        // Taking a lock would wait for the loads that were started before it.
        let cells = Vec::from_iter(hashes.map(|hash| self.shard(hash).lock().address_of(hash)));
        for cell in cells {
            // Two cache lines, since a removal goes on to the end of the run.
            sys::prefetch(cell, 128);
        }
    }

    /// The entry as it is now, if it is still that record.
    pub fn find_at(&self, hash: u64, place: Slot) -> Option<Slot> {
        self.find(hash).filter(|slot| slot.is_at(place))
    }

    /// Returns what it replaced.
    pub fn insert(&self, hash: u64, slot: Slot) -> Option<Slot> {
        let old = self.shard(hash).lock().insert(hash, slot);
        old.inspect(|_| self.move_stamp(hash))
    }

    /// Changes an entry's state, if it is still that record. Returns what it was.
    pub fn change(&self, hash: u64, place: Slot, change: fn(Slot) -> Slot) -> Option<Slot> {
        let old = self.visit(hash, |slot| {
            let is_same = slot.is_at(place);
            is_same.then(|| std::mem::replace(slot, change(*slot)))
        });
        old.flatten().inspect(|_| self.move_stamp(hash))
    }

    /// Removes an entry, if it is still that record. Returns what it was.
    pub fn remove(&self, hash: u64, place: Slot) -> Option<Slot> {
        let mut table = self.shard(hash).lock();
        let old = *table.get(hash).filter(|slot| slot.is_at(place))?;
        table.remove(hash);
        if self.sweeps.load(Ordering::Relaxed) == 0 {
            table.shrink_if_sparse();
        }
        self.move_stamp(hash);
        Some(old)
    }

    /// For work that may remove many entries: the tables shrink after it, and not again and again.
    pub fn shrinking_once<T>(&self, work: impl FnOnce() -> T) -> T {
        self.sweeps.fetch_add(1, Ordering::Relaxed);
        let result = work();
        self.sweeps.fetch_sub(1, Ordering::Relaxed);
        (self.shards.iter()).for_each(|shard| shard.lock().shrink_if_sparse());
        result
    }

    /// Reads the whole index: for when a segment's own catalog is lost.
    pub fn entries_in(&self, segment: u32) -> Vec<(u64, Slot)> {
        let mut entries = Vec::new();
        for shard in &self.shards {
            let table = shard.lock();
            entries.extend(table.iter().filter(|(_, slot)| slot.segment() == segment));
        }
        entries
    }

    /// Every entry's hash, a shard at a time.
    pub fn hashes(&self) -> impl Iterator<Item = Vec<u64>> {
        (self.shards.iter()).map(|shard| shard.lock().iter().map(|(hash, _)| hash).collect())
    }

    #[inline]
    pub fn stamp(&self, hash: u64) -> u32 {
        self.stamps[hash as usize & (self.stamps.len() - 1)].load(Ordering::Acquire)
    }

    pub fn move_stamp(&self, hash: u64) {
        self.stamps[hash as usize & (self.stamps.len() - 1)].fetch_add(1, Ordering::Release);
    }

    pub fn note_variant(&self, hash: u64) {
        self.varied_word(hash)
            .fetch_or(1 << (hash % 64), Ordering::Relaxed);
    }

    pub fn may_have_variants(&self, name_hash: u64) -> bool {
        self.varied_word(name_hash).load(Ordering::Relaxed) & 1 << (name_hash % 64) != 0
    }

    pub fn memory(&self) -> usize {
        let tables: usize = self.shards.iter().map(|shard| shard.lock().memory()).sum();
        tables
            + size_of_val(&*self.shards)
            + size_of_val(&*self.stamps)
            + size_of_val(&*self.varied)
    }

    fn varied_word(&self, hash: u64) -> &AtomicU64 {
        &self.varied[(hash / 64) as usize & (self.varied.len() - 1)]
    }

    fn shard(&self, hash: u64) -> &Mutex<Table> {
        &self.shards[self.shard_number(hash)]
    }

    fn shard_number(&self, hash: u64) -> usize {
        (hash >> (u64::BITS - SHARD_BITS)) as usize & (self.shards.len() - 1)
    }
}
