//! Fills an empty index. Entries are first sorted into their shards, and each table is then built
//! once, at its final size, while it lies in the processor's cache.

use super::table::Table;
use super::{Index, Slot};

pub struct Loader<'a> {
    index: &'a Index,
    shards: Vec<Vec<(u64, Slot)>>,
}

impl Loader<'_> {
    pub fn new(index: &Index) -> Loader<'_> {
        let shards = vec![Vec::new(); index.shards.len()];
        Loader { index, shards }
    }

    pub fn add(&mut self, hash: u64, slot: Slot) {
        self.shards[self.index.shard_number(hash)].push((hash, slot));
    }

    /// Where a hash was added twice, `choose` gets it with the earlier and the later slot, and
    /// returns the one that stays.
    pub fn finish(self, mut choose: impl FnMut(u64, Slot, Slot) -> Slot) {
        for (entries, shard) in self.shards.into_iter().zip(&self.index.shards) {
            let mut table = Table::with_room_for(entries.len());
            for (hash, slot) in entries {
                if let Some(earlier) = table.insert(hash, slot) {
                    table.insert(hash, choose(hash, earlier, slot));
                }
            }
            *shard.lock() = table;
        }
    }
}
