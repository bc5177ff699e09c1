//! Room for the fills that are running. What they have written cannot be evicted, so one that the
//! cache could not keep beside the others is refused before it has displaced anything.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::INLINE_LIMIT;
use super::admission::Refusal;
use super::core::Core;
use super::key::Key;
use crate::eviction::Queue;

#[derive(Default)]
pub(super) struct Fills(Mutex<Totals>);

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    /// What they have been promised.
    pub bytes: u64,
    /// The part of it that they have yet to write.
    unwritten: u64,
    /// The promise of the one fill that may displace what has been hit, or zero.
    oversized: u64,
    /// How many have lost their readers.
    pub unread: u64,
}

impl Fills {
    pub fn totals(&self) -> Totals {
        *self.0.lock()
    }
}

/// What a fill is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    Whole,
    /// A range, which is worth keeping even if the whole object is not.
    Part,
    /// Asked for ahead of its traffic.
    Warm,
    /// A request's body, which nobody will ask for, so it displaces nothing that has been hit.
    Upload,
}

/// The room that one fill has been promised, until this is dropped.
pub struct FillRoom {
    core: Arc<Core>,
    /// Of its key. `None` for a gap.
    hash: Option<u64>,
    demand: Demand,
    /// It replaces or completes an entry.
    has_entry: bool,
    length: u64,
    written: u64,
    is_oversized: bool,
    is_unread: bool,
}

impl FillRoom {
    pub(super) fn new(core: &Arc<Core>, key: Option<&Key>, demand: Demand) -> FillRoom {
        let hash = key.map(Key::hash);
        FillRoom {
            core: Arc::clone(core),
            hash,
            demand,
            has_entry: hash.is_none_or(|hash| core.log.index.find(hash).is_some()),
            length: 0,
            written: 0,
            is_oversized: false,
            is_unread: false,
        }
    }

    /// Asks for room for this many bytes in all. A refusal is remembered, so that the object's next
    /// request counts as its second.
    pub fn grow_to(&mut self, length: u64) -> Result<(), Refusal> {
        let (core, cache) = (&*self.core, self.core.log.occupancy());
        core.check_health()?;
        if length > cache.largest_object() {
            return Err(Refusal::TooLarge);
        }
        let is_large = cache.needs_second_request(length);
        if length <= self.length || length <= INLINE_LIMIT as u64 && !is_large {
            return Ok(());
        }
        let is_known = self.has_entry
            || self
                .hash
                .is_some_and(|hash| core.evictor.policy().remembers(hash));

        let mut totals = core.fills.0.lock();
        let (more, others) = (length - self.length, totals.bytes - self.length);
        let total = others + length;
        let can_be_kept = total <= core.space.geometry().high_water();
        let fits_probation = |bytes| can_be_kept && bytes <= cache.least_probation();
        let refusal = if core.is_free(totals.unwritten + more)
            || self.demand == Demand::Warm && total <= cache.largest_object()
        {
            None
        } else if self.demand == Demand::Upload {
            (total > core.unproven_room()).then_some(Refusal::NoSpace)
        } else if is_large && !is_known && self.demand == Demand::Whole {
            Some(Refusal::NotAdmitted)
        } else if total <= core.unproven_room() || fits_probation(total - totals.oversized) {
            None
        } else if is_known && fits_probation(others) && (self.is_oversized || totals.oversized == 0)
        {
            // Otherwise a cache in which everything has been hit could never take a large object.
            self.is_oversized = true;
            None
        } else {
            Some(Refusal::NoSpace)
        };
        if let Some(refusal) = refusal {
            drop(totals);
            if let Some(hash) = self.hash {
                core.evictor.policy().turn_away(hash, cache);
            }
            return Err(refusal);
        }
        (totals.bytes, totals.unwritten) = (total, totals.unwritten + more);
        if self.is_oversized {
            totals.oversized = length;
        }
        self.length = length;
        Ok(())
    }

    /// Call it before each write, with the bytes that the fill will then have written.
    pub fn before_write(&mut self, written: u64, is_read: bool) -> Result<(), Refusal> {
        self.grow_to(written)?;
        let (core, written) = (&*self.core, written.min(self.length));
        let is_unread = !is_read && !self.has_entry && self.demand != Demand::Warm;
        let mut totals = core.fills.0.lock();
        if is_unread && !core.is_free(totals.unwritten) && totals.bytes > core.unproven_room() {
            return Err(Refusal::NoSpace);
        }
        totals.unread = totals.unread + u64::from(is_unread) - u64::from(self.is_unread);
        totals.unwritten = totals.unwritten + self.written - written;
        (self.is_unread, self.written) = (is_unread, written);
        Ok(())
    }
}

impl Drop for FillRoom {
    fn drop(&mut self) {
        if self.length == 0 && !self.is_unread {
            return;
        }
        let mut totals = self.core.fills.0.lock();
        totals.bytes -= self.length;
        totals.unwritten -= self.length - self.written;
        totals.unread -= u64::from(self.is_unread);
        if self.is_oversized {
            totals.oversized = 0;
        }
    }
}

impl Core {
    /// Whether this much can be written with no eviction.
    fn is_free(&self, bytes: u64) -> bool {
        self.space.used() + bytes <= self.space.geometry().high_water()
    }

    /// All the room but that of main, and of what has been hit in probation.
    fn unproven_room(&self) -> u64 {
        let proven = self.log.counts.live_bytes[Queue::Main as usize].load(Relaxed)
            + self.log.counts.hit_bytes[Queue::Probation as usize].load(Relaxed);
        self.space.geometry().high_water().saturating_sub(proven)
    }
}
