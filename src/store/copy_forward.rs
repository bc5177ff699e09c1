//! Appends a stored record again: to spare it from eviction, or to write down what only memory
//! knows of it, such as a lazy head or that its body has become whole.

use std::sync::atomic::Ordering::Relaxed;

use super::core::Core;
use super::format::names::Queue;
use super::format::record::{self, Draft, HEADER, Header};
use super::index::Slot;
use super::log::Appending;
use super::purge::{PurgeEffect, Subject};
use super::segment::Segment;

impl Core {
    /// Copies a record within its queue, if it is still there. May block.
    pub(super) fn rewrite_record(&self, hash: u64, place: Slot) {
        if let Some(segment) = self.log.segment(place) {
            self.copy_forward(&segment, hash, place, segment.queue, 0);
        }
    }

    /// The copy keeps its sequence number, and has `hits_spent` fewer hits. `None` if the record is
    /// still where it was, or gone. May block.
    pub(super) fn copy_forward(
        &self,
        segment: &Segment,
        hash: u64,
        place: Slot,
        queue: Queue,
        hits_spent: u8,
    ) -> Option<()> {
        let reading = self.read_blocking(segment, place);
        let bytes = self.sound_or_dropped(hash, segment, place, reading)?.bytes;
        let mut header = *Header::peek(&bytes)?;
        let info = header.info;
        let labels = info.labels(&bytes[HEADER..])?;
        let inline = [bytes.slice(info.head().end..info.record_length() as usize)];
        let subject = Subject::stored(&self.salt, hash, labels, info.sequence.get());

        let log = self.log.lock();
        let slot = self.log.index.find_at(hash, place)?;
        // A sweep in progress does not look at segments that are newer than its rule.
        let effect = self.rules.effect_on(&subject);
        if effect == PurgeEffect::Gone {
            return None;
        }
        if slot.is_soft() || effect == PurgeEffect::Stale {
            header.info.flags |= record::SOFT;
        }
        let body = segment.body_at(slot);
        if body
            .as_ref()
            .is_some_and(|body| body.was_whole.load(Relaxed))
        {
            header.info.flags &= !record::SPARSE;
        }
        let lazy = self.log.lazy_head(hash, slot);
        let head = lazy.as_ref().map_or(&bytes[info.head()], |lazy| &lazy.head);
        let draft = Draft::with_header(header, labels, head, &inline);
        if draft.info().record_length() > record::MAX_LENGTH {
            return None;
        }
        let room = self
            .space
            .reserve_spare(self.log.cost(&log, queue, draft.info()))?;
        let hits = slot.hits().saturating_sub(hits_spent);
        self.log.append(
            log,
            Appending {
                hash,
                alias_hash: subject.alias_hash,
                queue,
                hits,
                body: body.as_ref(),
            },
            &draft,
            room,
        );
        Some(())
    }
}
