//! The RAM tier: the hottest entries, parsed and ready to send.
//!
//! Each worker has its own, so that a hot hit takes no lock and writes no shared cache line.

use std::hash::BuildHasher;

use quick_cache::Weighter;
use quick_cache::unsync::{Cache, DefaultLifecycle};

use super::{Record, Store, Version};
use crate::sys;

/// A parsed head takes about this many times its encoded size, and an item this much beside it.
const HEAD_FACTOR: u64 = 5;
const ITEM_OVERHEAD: u64 = 704;
/// A full tier admits one in this many candidates: the hot ones get in soon, and a set that
/// cannot fit is spared the churn.
const ADMISSION_ODDS: u32 = 16;

/// What the tier holds.
pub trait Resident {
    type Value;

    /// Called on a likely item before it is checked, so that its cache misses overlap with the key's.
    fn prefetch(&self);

    fn value(&self) -> Self::Value;
}

struct Item<T> {
    version: Version,
    /// A version means nothing to another store.
    store: u64,
    weight: u64,
    value: T,
}

#[derive(Clone)]
struct BySize;

impl<T> Weighter<u64, Item<T>> for BySize {
    fn weight(&self, _: &u64, item: &Item<T>) -> u64 {
        item.weight
    }
}

pub struct RamTier<T> {
    /// By a fast hash of the key, so that a hit needs no SHA-256.
    items: Cache<u64, Item<T>, BySize, foldhash::fast::RandomState, DefaultLifecycle<u64, Item<T>>>,
    hasher: foldhash::quality::RandomState,
    random: fastrand::Rng,
}

impl<T: Resident> RamTier<T> {
    pub fn new(capacity: u64) -> RamTier<T> {
        RamTier {
            items: Cache::with(capacity, BySize, Default::default(), Default::default()),
            hasher: Default::default(),
            random: fastrand::Rng::new(),
        }
    }

    /// Gives only what the store would give now.
    pub fn get(&mut self, store: &Store, name: &[u8], variant: &[u8]) -> Option<T::Value> {
        if self.items.is_empty() {
            return None;
        }
        let hash = self.hasher.hash_one((name, variant));
        let item = self.items.get(&hash)?;
        sys::prefetch(item.version.key().name().as_ptr(), name.len());
        item.value.prefetch();
        if item.version.key().name() != name || item.version.key().variant() != variant {
            return None;
        }
        if item.store == store.id() && store.is_current(&item.version) {
            return Some(item.value.value());
        }
        self.items.remove(&hash);
        None
    }

    /// Offers the parsed form of a record that was just read, which holds `body` bytes of its
    /// body. It is made only if it is admitted.
    pub fn offer(
        &mut self,
        store: &Store,
        record: &Record,
        body: usize,
        value: impl FnOnce() -> Option<T>,
    ) {
        if record.is_borrowed {
            return;
        }
        let key = record.version.key();
        let hash = self.hasher.hash_one((key.name(), key.variant()));
        let weight = ITEM_OVERHEAD
            + record.head.len() as u64 * HEAD_FACTOR
            + (body + 2 * (key.name().len() + key.variant().len())) as u64;
        let has_room = self.items.weight() + weight <= self.items.capacity();
        let may_displace = weight <= self.items.capacity() / 4 && record.hits > 0;
        let is_admitted = has_room
            || may_displace
                && (self.items.contains_key(&hash) || self.random.u32(..ADMISSION_ODDS) == 0);
        if let Some(value) = is_admitted.then(value).flatten() {
            let version = record.version.clone();
            self.items.insert(
                hash,
                Item {
                    version,
                    store: store.id(),
                    weight,
                    value,
                },
            );
        }
    }
}
