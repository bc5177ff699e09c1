//! Adds a record to an open segment.

use std::sync::Arc;

use parking_lot::MutexGuard;

use super::{Log, Queues};
use crate::store::aliases::Aliases;
use crate::store::body::StoredBody;
use crate::store::claim::Claim;
use crate::store::format::catalog::{ENTRY, TRAILER};
use crate::store::format::marks::{MARK, Mark};
use crate::store::format::names::{FileName, Queue};
use crate::store::format::record::{Draft, RecordInfo};
use crate::store::index::Slot;
use crate::store::space::Reservation;
use crate::store::tail::Tail;

/// Bounds the memory of an open segment's catalog, and the time that one eviction takes.
const MAX_SEGMENT_RECORDS: u64 = 1 << 16;

/// Where and how a record enters the log.
pub struct Appending<'a> {
    pub hash: u64,
    /// Of its canonical name, if it is spelled otherwise.
    pub alias_hash: Option<u64>,
    pub queue: Queue,
    pub hits: u8,
    pub body: Option<&'a Arc<StoredBody>>,
}

impl Log {
    /// What a segment costs before its first record: its file and its dead list.
    pub fn segment_overhead(&self) -> u64 {
        2 * self.space.file_overhead() + TRAILER as u64 + MARK
    }

    /// The bytes that `append` needs: the record, its line in the footer and its three marks.
    pub fn cost(&self, log: &Queues, queue: Queue, info: &RecordInfo) -> u64 {
        let record = info.record_length() + (ENTRY + info.labels_length()) as u64 + 3 * MARK;
        match log.open[queue as usize] {
            Some(_) => record,
            None => record + self.segment_overhead(),
        }
    }

    /// Adds a record to its queue's open segment, and makes it its key's entry. It unlocks the log,
    /// since a large record is copied only then.
    pub fn append(
        &self,
        mut guard: MutexGuard<Queues>,
        appending: Appending,
        draft: &Draft,
        room: Reservation,
    ) {
        let log = &mut *guard;
        let Appending {
            hash,
            alias_hash,
            queue,
            hits,
            body,
        } = appending;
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
        let offset = tail.push(draft, &self.writes.buffers, self.alignment);
        self.writes.add_pending(length);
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
            || records >= (self.max_entries() / 64).min(MAX_SEGMENT_RECORDS)
        {
            log.close(&segment);
        }
        drop(guard);
        if !is_copied {
            segment.copy_tail(&self.writes.buffers, self.alignment);
        }
        if self.writes.has_a_batch() {
            self.space.wake_flusher();
        }
    }
}
