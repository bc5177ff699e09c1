//! What the store counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::core::Core;
use super::segment::Segment;
use crate::metrics::{AGE_BOUNDS, Histogram};

pub type Stats = crate::metrics::StoreFigures;

#[derive(Default)]
pub(super) struct Counters {
    /// With `Vary` markers.
    pub entries: AtomicU64,
    pub objects: AtomicU64,
    /// By `Queue`: of the entries' records and body files.
    pub live_bytes: [AtomicU64; 2],
    /// By `Queue`: the sum of the segments' `hit_bytes`.
    pub hit_bytes: [AtomicU64; 2],
    pub written_bytes: AtomicU64,
    pub checksum_failures: AtomicU64,
    pub disk_errors: AtomicU64,
    pub purges: AtomicU64,
    pub directory_losses: AtomicU64,
    eviction_ages: [AtomicU64; AGE_BOUNDS.len() + 1],
    eviction_age_sum: AtomicU64,
}

impl Counters {
    pub fn all_live_bytes(&self) -> u64 {
        self.live_bytes.iter().map(|it| it.load(Relaxed)).sum()
    }

    pub fn add_hit_bytes(&self, segment: &Segment, bytes: u64) {
        self.hit_bytes[segment.queue as usize].fetch_add(bytes, Relaxed);
        segment.hit_bytes.fetch_add(bytes, Relaxed);
    }

    /// Takes off no more than the segment has.
    pub fn remove_hit_bytes(&self, segment: &Segment, bytes: u64) {
        let less = |counted: u64| Some(counted.saturating_sub(bytes));
        let (Ok(before) | Err(before)) = segment.hit_bytes.fetch_update(Relaxed, Relaxed, less);
        self.hit_bytes[segment.queue as usize].fetch_sub(before.min(bytes), Relaxed);
    }

    pub fn evicted(&self, age: u64) {
        let bucket = AGE_BOUNDS.partition_point(|&bound| bound < age);
        self.eviction_ages[bucket].fetch_add(1, Relaxed);
        self.eviction_age_sum.fetch_add(age, Relaxed);
    }
}

impl Core {
    pub(super) fn stats(&self) -> Stats {
        let counters = &self.counters;
        let ages = counters.eviction_ages.iter();
        let eviction_age = Histogram {
            counts: ages.map(|count| count.load(Relaxed)).collect(),
            sum: counters.eviction_age_sum.load(Relaxed),
        };
        Stats {
            bytes: self.space.used() + self.space.directories(),
            capacity: self.space.capacity,
            objects: counters.objects.load(Relaxed),
            written_bytes: counters.written_bytes.load(Relaxed),
            evictions: eviction_age.count(),
            eviction_age,
            checksum_failures: counters.checksum_failures.load(Relaxed),
            disk_errors: counters.disk_errors.load(Relaxed),
            buffer_bytes: self.buffers.in_use() + self.state.pending.load(Relaxed),
            buffer_capacity: self.buffers.size(),
            buffer_waits: self.buffers.waits(),
            disk_wait_micros: self.buffers.disk_wait_micros(),
            purges: counters.purges.load(Relaxed),
            directory_losses: counters.directory_losses.load(Relaxed),
            directory_missing: self.is_lost().into(),
        }
    }
}
