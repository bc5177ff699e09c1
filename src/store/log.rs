//! The two queues of segments, and the only two things that happen to the index: an entry is
//! installed, or dropped.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::*;

use parking_lot::MutexGuard;

use super::aliases::Aliases;
use super::body::StoredBody;
use super::claim::Claim;
use super::core::Core;
use super::format::catalog::{ENTRY, TRAILER};
use super::format::marks::{MARK, Mark};
use super::format::names::{FileName, Queue};
use super::format::record::{Draft, RecordInfo};
use super::index::{MAX_SEGMENTS, Slot};
use super::segment::Segment;
use super::space::Reservation;
use super::tail::Tail;
use crate::eviction::EvictionPolicy;

/// The flusher is woken when this much waits, and otherwise comes by itself.
pub const BATCH: u64 = 1 << 20;

/// Bounds the memory of an open segment's catalog, and the time that one eviction takes.
const MAX_SEGMENT_RECORDS: u64 = 1 << 16;

#[derive(Default)]
pub struct Log {
    /// By `Queue`, oldest first, with the open segments.
    pub queues: [VecDeque<Arc<Segment>>; 2],
    pub open: [Option<Arc<Segment>>; 2],
    /// Closed to new records, and waiting for their last batches and footers.
    pub unsealed: Vec<Arc<Segment>>,
    pub policy: EvictionPolicy,
    next_number: u32,
}

impl Log {
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.queues.iter().flatten()
    }

    pub fn close(&mut self, segment: &Segment) {
        let open = &mut self.open[segment.queue as usize];
        self.unsealed
            .extend(open.take_if(|open| open.id == segment.id));
    }
}

impl Core {
    /// What a segment costs before its first record: its file and its dead list.
    pub(super) fn segment_overhead(&self) -> u64 {
        2 * self.space.file_overhead() + TRAILER as u64 + MARK
    }

    /// The bytes that `append` needs: the record, its line in the footer and its three marks.
    pub(super) fn cost(&self, log: &Log, queue: Queue, info: &RecordInfo) -> u64 {
        let record = info.record_length() + (ENTRY + info.labels_length()) as u64 + 3 * MARK;
        match log.open[queue as usize] {
            Some(_) => record,
            None => record + self.segment_overhead(),
        }
    }

    /// Gives a segment its number and its place at the back of its queue.
    pub(super) fn add_segment(
        &self,
        log: &mut Log,
        id: u64,
        queue: Queue,
        claim: Claim,
        tail: Tail,
    ) -> Arc<Segment> {
        let mut segments = self.segments.write();
        // Numbers are taken in rotation, so that one is not reused while a stale slot may still name it.
        while segments.contains_key(&log.next_number) {
            log.next_number = (log.next_number + 1) % MAX_SEGMENTS;
        }
        let segment = Arc::new(Segment::new(id, log.next_number, queue, claim, tail));
        log.next_number = (log.next_number + 1) % MAX_SEGMENTS;
        segments.insert(segment.number, Arc::clone(&segment));
        log.queues[queue as usize].push_back(Arc::clone(&segment));
        segment
    }

    /// Takes out a segment that has no entries left. Its file goes with its last reader.
    pub(super) fn remove_segment(&self, segment: &Segment) {
        let mut log = self.log.lock();
        log.close(segment);
        let queue = &mut log.queues[segment.queue as usize];
        if segment.live_entries.load(Relaxed) == 0
            && let Some(place) = queue.iter().position(|other| other.id == segment.id)
        {
            queue.remove(place);
            self.segments.write().remove(&segment.number);
            self.counters.remove_hit_bytes(segment, u64::MAX);
            segment.is_removed.store(true, SeqCst);
            self.files.segments.remove(&segment.id);
        }
    }

    /// Adds a record to its queue's open segment, and makes it its key's entry. It unlocks the log,
    /// since a large record is copied only then.
    pub(super) fn append(
        &self,
        mut guard: MutexGuard<Log>,
        placement: Placement,
        draft: &Draft,
        room: Reservation,
    ) {
        let log = &mut *guard;
        let Placement {
            hash,
            alias_hash,
            queue,
            hits,
            body,
        } = placement;
        let segment = if let Some(segment) = &log.open[queue as usize] {
            segment.claim.grow(room);
            Arc::clone(segment)
        } else {
            let id = self.tickets.take_numbers(1);
            let claim = Claim::new(FileName::Segment(id, queue), room);
            let segment = self.add_segment(log, id, queue, claim, Tail::default());
            *segment.aliases.lock() = Some(Aliases::default());
            Arc::clone(log.open[queue as usize].insert(segment))
        };
        let geometry = self.space.geometry();
        let length = draft.info().record_length();

        let mut tail = segment.tail.lock();
        let offset = tail.push(draft, &self.buffers, self.alignment);
        self.state.pending.fetch_add(length, Relaxed);
        let catalog = Arc::make_mut(tail.catalog.get_or_insert_default());
        catalog.push(hash, offset as u32, draft.info(), draft.labels);
        let records = catalog.entries().len() as u64;
        let is_copied = tail.is_copied();
        drop(tail);

        let slot = Slot::new(segment.number, offset as u32, draft.info()).with_hits(hits);
        if hits > 0 {
            segment.mark(Mark::Hit, slot.offset());
        }
        if !draft.labels.variant.is_empty() {
            self.index.note_variant(hash);
        }
        if let Some(aliases) = &mut *segment.aliases.lock() {
            aliases.add(hash, alias_hash);
        }
        self.install(log, &segment, hash, slot, body);

        if offset + length >= geometry.segment_length()
            || segment.charge() >= geometry.segment_charge()
            || records >= (self.max_entries / 64).min(MAX_SEGMENT_RECORDS)
        {
            log.close(&segment);
        }
        drop(guard);
        if !is_copied {
            segment.copy_tail(&self.buffers, self.alignment);
        }
        if self.state.pending.load(Relaxed) >= BATCH {
            self.space.wake_flusher();
        }
    }

    /// Makes a record its key's entry, in place of any other. Takes the log to prove that it is locked.
    fn install(
        &self,
        _: &mut Log,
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
    pub(super) fn account_for_entry(
        &self,
        segment: &Segment,
        hash: u64,
        slot: Slot,
        body: Option<&Arc<StoredBody>>,
    ) {
        segment.live_entries.fetch_add(1, Relaxed);
        segment.live_bytes.fetch_add(slot.length(), Relaxed);
        self.counters.entries.fetch_add(1, Relaxed);
        self.counters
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
        self.counters.live_bytes[segment.queue as usize].fetch_add(size, Relaxed);
        if slot.hits() > 0 {
            self.counters.add_hit_bytes(segment, size);
        }
    }

    /// Drops an entry if it is still that record.
    pub(super) fn drop_entry(&self, hash: u64, place: Slot) -> bool {
        self.drop_locked(&mut self.log.lock(), hash, place)
    }

    pub(super) fn drop_locked(&self, _: &mut Log, hash: u64, place: Slot) -> bool {
        let old = self.index.remove(hash, place);
        old.inspect(|&old| self.account_for_removal(hash, old))
            .is_some()
    }

    /// Updates the counters, dead list and body of an entry that has left the index.
    pub(super) fn account_for_removal(&self, hash: u64, old: Slot) {
        self.counters.entries.fetch_sub(1, Relaxed);
        self.counters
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
        self.counters.live_bytes[segment.queue as usize].fetch_sub(size, Relaxed);
        if old.hits() > 0 {
            self.counters.remove_hit_bytes(&segment, size);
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
}

/// Where and how a record enters the log.
pub struct Placement<'a> {
    pub hash: u64,
    /// Of its canonical name, if it is spelled otherwise.
    pub alias_hash: Option<u64>,
    pub queue: Queue,
    pub hits: u8,
    pub body: Option<&'a Arc<StoredBody>>,
}
