//! Entries come and go, and with them their counts, their marks and their body files.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::*};

use super::{Log, Queues};
use crate::store::body::StoredBody;
use crate::store::format::marks::Mark;
use crate::store::index::Slot;
use crate::store::lazy::LazyHead;
use crate::store::segment::Segment;
use crate::store::space::Reservation;

#[derive(Default)]
pub struct EntryCounts {
    /// With `Vary` markers.
    pub entries: AtomicU64,
    pub objects: AtomicU64,
    /// By `Queue`: of the entries' records and body files.
    pub live_bytes: [AtomicU64; 2],
    /// By `Queue`: the sum of the segments' `hit_bytes`.
    pub hit_bytes: [AtomicU64; 2],
}

impl EntryCounts {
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
}

impl Log {
    /// Makes a record its key's entry, in place of any other. Takes the log to prove that it is locked.
    pub(super) fn install(
        &self,
        _: &mut Queues,
        segment: &Segment,
        hash: u64,
        slot: Slot,
        body: Option<&Arc<StoredBody>>,
    ) {
        self.account_for_entry(segment, hash, slot, body);
        if let Some(old) = self.index.insert(hash, slot) {
            self.account_for_removal(hash, old);
        }
    }

    /// Updates the counters and body of an entry that is about to enter the index.
    pub fn account_for_entry(
        &self,
        segment: &Segment,
        hash: u64,
        slot: Slot,
        body: Option<&Arc<StoredBody>>,
    ) {
        segment.live_entries.fetch_add(1, Relaxed);
        segment.live_bytes.fetch_add(slot.length(), Relaxed);
        self.counts.entries.fetch_add(1, Relaxed);
        self.counts
            .objects
            .fetch_add((!slot.is_marker()).into(), Relaxed);
        if let Some(body) = body {
            *body.owner.lock() = Some((hash, slot));
            segment.body_bytes.fetch_add(body.claim.bytes(), Relaxed);
            segment
                .bodies
                .lock()
                .insert(slot.offset(), Arc::clone(body));
        }
        let size = slot.length() + body.map_or(0, |body| body.claim.bytes());
        self.counts.live_bytes[segment.queue as usize].fetch_add(size, Relaxed);
        if slot.hits() > 0 {
            self.counts.add_hit_bytes(segment, size);
        }
    }

    /// Drops an entry if it is still that record.
    pub fn drop_entry(&self, hash: u64, place: Slot) -> bool {
        self.drop_locked(&mut self.lock(), hash, place)
    }

    pub fn drop_locked(&self, _: &mut Queues, hash: u64, place: Slot) -> bool {
        let old = self.index.remove(hash, place);
        old.inspect(|&old| self.account_for_removal(hash, old))
            .is_some()
    }

    /// Drops a segment's entries from an offset on, without the help of its catalog.
    pub fn drop_entries_from(&self, segment: &Segment, offset: u64) {
        for (hash, slot) in self.index.entries_in(segment.number) {
            if u64::from(slot.offset()) >= offset {
                self.drop_entry(hash, slot);
            }
        }
    }

    /// Updates the counters, dead list and body of an entry that has left the index.
    pub fn account_for_removal(&self, hash: u64, old: Slot) {
        self.counts.entries.fetch_sub(1, Relaxed);
        self.counts
            .objects
            .fetch_sub((!old.is_marker()).into(), Relaxed);
        if old.is_lazy() {
            self.lazy_heads.lock().remove(hash);
        }
        let Some(segment) = self.segment(old) else {
            return;
        };
        segment.mark(Mark::Dead, old.offset());
        segment.live_entries.fetch_sub(1, Relaxed);
        segment.live_bytes.fetch_sub(old.length(), Relaxed);
        let body = segment.bodies.lock().remove(&old.offset());
        let size = old.length() + body.as_ref().map_or(0, |body| body.claim.bytes());
        self.counts.live_bytes[segment.queue as usize].fetch_sub(size, Relaxed);
        if old.hits() > 0 {
            self.counts.remove_hit_bytes(&segment, size);
        }
        if let Some(body) = body {
            segment.body_bytes.fetch_sub(body.claim.bytes(), Relaxed);
            // A new head or a copy of the record may have taken the body over.
            if body
                .owner
                .lock()
                .take_if(|(_, owner)| owner.is_at(old))
                .is_some()
            {
                self.abandon_body(&body);
            }
        }
    }

    pub fn lazy_head(&self, hash: u64, slot: Slot) -> Option<LazyHead> {
        if !slot.is_lazy() {
            return None;
        }
        let lazy = self.lazy_heads.lock().get(hash);
        lazy.filter(|lazy| lazy.place.is_at(slot))
    }

    /// No record names it any more. Its file goes with its last reader.
    pub fn abandon_body(&self, body: &StoredBody) {
        body.abandon();
        self.directory.files.bodies.remove(&body.id);
    }

    /// Drops a body and the entry that owns it.
    pub fn discard_body(&self, body: &StoredBody) {
        let mut log = self.lock();
        let owner = *body.owner.lock();
        if let Some((hash, slot)) = owner {
            self.drop_locked(&mut log, hash, slot);
        }
        self.abandon_body(body);
    }

    /// Charges a body, and so its owner's segment, for more of the disk.
    pub fn grow_body(&self, body: &StoredBody, room: Reservation) {
        let _log = self.lock();
        let owner = *body.owner.lock();
        if let Some((hash, place)) = owner
            && let Some(segment) = self.segment(place)
        {
            segment.body_bytes.fetch_add(room.bytes, Relaxed);
            self.counts.live_bytes[segment.queue as usize].fetch_add(room.bytes, Relaxed);
            if self.index.find(hash).is_some_and(|slot| slot.hits() > 0) {
                self.counts.add_hit_bytes(&segment, room.bytes);
            }
        }
        body.claim.grow(room);
    }

    /// False if there is no room for it.
    pub fn add_lazy_head(&self, _: &mut Queues, hash: u64, lazy: LazyHead) -> bool {
        let place = lazy.place;
        let is_kept = self.lazy_heads.lock().insert(hash, lazy);
        if is_kept {
            self.index.change(hash, place, Slot::with_lazy_head);
        }
        is_kept
    }

    /// The entries whose lazy heads have waited for `seconds`.
    pub fn lazy_heads_due(&self, now: u32, seconds: u32) -> Vec<(u64, Slot)> {
        self.lazy_heads.lock().due(now, seconds)
    }
}
