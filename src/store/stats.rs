//! What the store counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::core::Core;
use crate::metrics::{AGE_BOUNDS, Histogram};

pub type Stats = crate::metrics::StoreFigures;

#[derive(Default)]
pub(super) struct Counters {
    pub written_bytes: AtomicU64,
    eviction_ages: [AtomicU64; AGE_BOUNDS.len() + 1],
    eviction_age_sum: AtomicU64,
}

impl Counters {
    pub fn evicted(&self, age: u64) {
        let bucket = AGE_BOUNDS.partition_point(|&bound| bound < age);
        self.eviction_ages[bucket].fetch_add(1, Relaxed);
        self.eviction_age_sum.fetch_add(age, Relaxed);
    }
}

impl Core {
    pub(super) fn stats(&self) -> Stats {
        let (counters, faults) = (&self.counters, &self.directory.faults);
        let ages = counters.eviction_ages.iter();
        let eviction_age = Histogram {
            counts: ages.map(|count| count.load(Relaxed)).collect(),
            sum: counters.eviction_age_sum.load(Relaxed),
        };
        Stats {
            bytes: self.space.used() + self.space.directories(),
            capacity: self.space.capacity(),
            objects: self.log.counts.objects.load(Relaxed),
            written_bytes: counters.written_bytes.load(Relaxed),
            evictions: eviction_age.count(),
            eviction_age,
            checksum_failures: faults.checksum_failures.load(Relaxed),
            disk_errors: faults.disk_errors.load(Relaxed),
            buffer_bytes: self.writes.buffers.in_use() + self.writes.pending(),
            directory_losses: faults.directory_losses.load(Relaxed),
            directory_missing: self.directory.is_lost().into(),
            // `Disks::stats` adds the figures that outlive a store.
            ..Stats::default()
        }
    }
}
