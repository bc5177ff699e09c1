//! Evicts a segment at a time. The records that `crate::eviction` spares are copied to main's open
//! segment, and the file goes with the rest.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::*};

use parking_lot::{Mutex, MutexGuard};

use super::core::Core;
use super::format::catalog::{Catalog, Parts};
use super::format::names::Queue;
use super::index::{MAX_HITS, Slot};
use super::segment::Segment;
use crate::eviction::{Candidate, EvictionPolicy};

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// It is the oldest of its queue.
    Age,
    /// Most of it is dead, so its live records are all kept.
    Waste,
}

/// Each copy may wait for the disk, and new records must not wait for many of those.
const COPIES_PER_FLUSH: usize = 64;

/// Copying this much takes a few milliseconds, which is not worth a hot record's miss.
const QUICK_COPY: u64 = 8 << 20;

/// Short records come first, because they save the most misses for their room.
fn rank(slot: Slot) -> (u64, u32) {
    (slot.length(), slot.offset())
}

/// What eviction remembers from one segment to the next.
#[derive(Default)]
pub struct Evictor {
    policy: Mutex<EvictionPolicy>,
    /// Something has been offered for storing. Until then only a stated size evicts.
    demand: AtomicBool,
    exhausted: AtomicBool,
}

impl Evictor {
    pub fn policy(&self) -> MutexGuard<'_, EvictionPolicy> {
        self.policy.lock()
    }

    pub fn note_demand(&self) {
        if !self.demand.load(Relaxed) {
            self.demand.store(true, Relaxed);
        }
    }

    /// Whether it has tried everything, so that waiting for room is pointless.
    pub fn is_exhausted(&self) -> bool {
        self.exhausted.load(Relaxed)
    }
}

impl Core {
    fn is_short_of_bytes(&self) -> bool {
        let (used, geometry) = (self.space.used(), self.space.geometry());
        if !self.evictor.demand.load(Relaxed) || self.space.is_starved() {
            return used > self.space.stated_limit();
        }
        let wanted = self.space.wanted().min(geometry.largest_object());
        used > geometry
            .high_water()
            .min(geometry.usable().saturating_sub(wanted))
    }

    fn is_short_of_entries(&self) -> bool {
        let entries = self.log.counts.entries.load(Relaxed);
        entries > self.log.max_entries()
            || self.evictor.demand.load(Relaxed) && entries > self.log.entries_high_water()
    }

    /// Evicts until there is room, or until `keep_going` says no. For the flusher alone.
    pub(super) fn make_room(&self, keep_going: impl Fn() -> bool) {
        // After this many rounds all but small records have spent their hits, and only pins are left.
        let mut attempts = (self.log.segment_count() + 1) * (usize::from(MAX_HITS) + 2);
        let mut is_exhausted = false;
        while (self.is_short_of_bytes() || self.is_short_of_entries()) && keep_going() {
            let victim = self.pick_victim().filter(|_| attempts > 0);
            if victim.is_none_or(|(segment, cause)| self.evict(&segment, cause).is_err()) {
                is_exhausted = true;
                break;
            }
            attempts -= 1;
            // The copies reach the disk before their originals leave it.
            self.flush();
            self.directory.empty_trash();
            self.space.progress.notify_waiters();
        }
        if self.evictor.exhausted.swap(is_exhausted, Relaxed) != is_exhausted {
            self.space.progress.notify_waiters();
        }
    }

    fn pick_victim(&self) -> Option<(Arc<Segment>, Cause)> {
        let (by_bytes, fills) = (self.is_short_of_bytes(), self.fills.totals());
        let mut log = self.log.lock();
        let is_wasteful = |segment: &&Arc<Segment>| {
            let is_open = log.open.iter().flatten().any(|open| open.id == segment.id);
            !is_open
                && segment.live_bytes.load(Relaxed) * 3 < segment.written.load(Relaxed)
                && segment.body_bytes.load(Relaxed) == 0
        };
        if by_bytes && let Some(segment) = log.segments().find(is_wasteful) {
            return Some((Arc::clone(segment), Cause::Waste));
        }
        let [probation, main] = &log.queues;
        let probation_share = if by_bytes {
            let charge: u64 = probation.iter().map(|segment| segment.charge()).sum();
            // Running fills take their room from probation, and those that nobody reads take no other.
            match fills.unread {
                0 => (charge + fills.bytes) as f64 / self.space.geometry().limit as f64,
                _ => 1.0,
            }
        } else {
            let entries = probation
                .iter()
                .map(|segment| segment.live_entries.load(Relaxed));
            entries.sum::<u64>() as f64 / self.log.max_entries() as f64
        };
        let order = match self.evictor.policy().queue_to_evict(probation_share) {
            Queue::Probation => [probation, main],
            Queue::Main => [main, probation],
        };
        // Fills that wait are better served by a younger segment than by a long copy.
        let is_urgent = self.space.wanted() > 0;
        let is_slow = |segment: &Segment| {
            segment.claim.bytes() > QUICK_COPY
                && segment.hit_bytes.load(Relaxed) > segment.charge() / 2
        };
        let victim = order.into_iter().find_map(|queue| {
            let mut candidates = queue.iter().filter(|segment| !is_all_pinned(segment));
            let quick = (candidates.clone()).find(|segment| !(is_urgent && is_slow(segment)));
            quick.or_else(|| candidates.next()).cloned()
        })?;
        log.close(&victim);
        Some((victim, Cause::Age))
    }

    fn evict(&self, segment: &Segment, cause: Cause) -> io::Result<()> {
        let catalog = self.catalog_or_salvage(segment, Parts::Entries)?;
        let now = self.seconds();
        let mut copies = 0;
        let cutoff = self.copy_cutoff(segment, &catalog);
        for entry in catalog.entries() {
            let hash = entry.hash.get();
            let Some(slot) = self.log.index.find_at(hash, segment.slot_of(entry)) else {
                continue;
            };
            let is_pinned = entry.info.body_file().is_some()
                && segment.body_at(slot).is_some_and(|body| body.is_pinned());
            let may_copy = cutoff.is_none_or(|cutoff| rank(slot) < cutoff);
            let cache = self.log.occupancy();
            let object = Candidate {
                hash,
                size: segment.size_of(slot),
                copy_size: slot.length(),
                weight: 1,
            };
            let copy = if cause == Cause::Waste || is_pinned {
                Some((segment.queue, 0))
            } else if may_copy {
                let mut policy = self.evictor.policy();
                let hits_left = policy.judge(object, segment.queue, slot.hits(), cache);
                hits_left.map(|left| (Queue::Main, slot.hits() - left))
            } else {
                None
            };
            if let Some((queue, hits_spent)) = copy {
                copies += 1;
                if copies % COPIES_PER_FLUSH == 0 || self.writes.has_a_batch() {
                    self.flush();
                }
                if self
                    .copy_forward(segment, hash, slot, queue, hits_spent)
                    .is_some()
                {
                    continue;
                }
            }
            if self.log.drop_entry(hash, slot) {
                self.evictor.policy().left(object, segment.queue, cache);
                if !slot.is_marker() {
                    self.counters
                        .evicted(now.saturating_sub(entry.info.stored.get()).into());
                }
            }
        }
        if segment.live_entries.load(Relaxed) > 0 {
            self.log.drop_entries_from(segment, 0);
        }
        self.log.remove_segment(segment);
        Ok(())
    }

    /// While fills wait, an eviction must be quick and free something. So at most half of a large
    /// segment is copied, in order of `rank`. Returns the rank of the first record left out.
    fn copy_cutoff(&self, segment: &Segment, catalog: &Catalog) -> Option<(u64, u32)> {
        if self.space.wanted() == 0 {
            return None;
        }
        let entries = catalog.entries().iter();
        let live = entries.filter_map(|entry| {
            self.log
                .index
                .find_at(entry.hash.get(), segment.slot_of(entry))
        });
        let mut ranks: Vec<_> = live.filter(|slot| slot.hits() > 0).map(rank).collect();
        ranks.sort_unstable();
        let mut total = 0;
        ranks.into_iter().find(|(length, _)| {
            total += length;
            total > (catalog.end() / 2).max(QUICK_COPY)
        })
    }
}

/// Whether it holds nothing but the heads of running fills, so that evicting it frees nothing.
fn is_all_pinned(segment: &Segment) -> bool {
    let bodies = segment.bodies.lock();
    !bodies.is_empty()
        && bodies.len() as u64 == segment.live_entries.load(Relaxed)
        && bodies.values().all(|body| body.is_pinned())
}
