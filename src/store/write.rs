//! Commits a record, unless a purge or a later fill has overtaken it, and chooses its queue.

use std::sync::Arc;
use std::sync::atomic::Ordering::*;

use bytes::Bytes;
use zerocopy::FromZeros;

use super::INLINE_LIMIT;
use super::admission::{Refusal, WriteError};
use super::body::{BodyFile, StoredBody};
use super::core::Core;
use super::format::names::Queue;
use super::format::record::{self, Draft, Labels, RecordInfo, encode_tags};
use super::index::Slot;
use super::key::Key;
use super::log::Appending;
use super::purge::{PurgeEffect, Subject};
use super::read::Version;
use super::tickets::Ticket;
use crate::eviction::Candidate;

#[derive(Clone, Copy)]
pub struct NewRecord<'a> {
    pub key: &'a Key,
    pub head: &'a [u8],
    pub tags: &'a [Bytes],
    pub body: NewBody<'a>,
    pub kind: Kind,
    /// Asked for ahead of its traffic, so it skips probation.
    pub warmed: bool,
}

#[derive(Clone, Copy)]
pub enum NewBody<'a> {
    Inline(&'a [Bytes]),
    /// Its length must be known. It may still lack chunks.
    File(&'a Arc<BodyFile>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Object,
    /// Leads to a name's variants. It is not listed or counted as an object.
    Marker,
}

/// A record whose checksums are done, which is the part that needs no lock.
pub(super) struct Prepared<'a> {
    pub ticket: &'a Ticket,
    pub key: &'a Key,
    pub draft: Draft<'a>,
    pub body: Option<Arc<StoredBody>>,
    pub warmed: bool,
    /// For a new head: the record that it must replace, and no other.
    pub replaces: Option<&'a Version>,
}

impl Core {
    pub(super) fn is_purged(&self, ticket: &Ticket, tags: &[u8]) -> bool {
        self.rules
            .effect_on(&Subject::of(&ticket.key, tags, ticket.sequence()))
            != PurgeEffect::Untouched
    }

    /// `tags` are the record's, encoded.
    pub(super) fn prepare<'a>(
        &self,
        ticket: &'a Ticket,
        record: NewRecord<'a>,
        tags: &'a [u8],
    ) -> Result<Prepared<'a>, Refusal> {
        let mut info = self.new_info(ticket, record.kind == Kind::Marker);
        let (inline, body) = match record.body {
            NewBody::Inline(parts) => {
                let length: usize = parts.iter().map(Bytes::len).sum();
                if length > INLINE_LIMIT {
                    return Err(Refusal::TooLarge);
                }
                info.body_length = (length as u64).into();
                (parts, None)
            }
            NewBody::File(file) => {
                info.body_id = file.id().into();
                info.body_length = file.length().ok_or(Refusal::DiskError)?.into();
                info.flags |= file.stored().layout_flag();
                if file.is_whole() {
                    file.stored().was_whole.store(true, Relaxed);
                } else {
                    info.flags |= record::SPARSE;
                }
                (&[][..], Some(Arc::clone(file.stored())))
            }
        };
        Ok(Prepared {
            ticket,
            key: record.key,
            draft: Draft::new(info, labels(record.key, tags), record.head, inline),
            body,
            warmed: record.warmed,
            replaces: None,
        })
    }

    pub(super) fn new_info(&self, ticket: &Ticket, is_marker: bool) -> RecordInfo {
        RecordInfo {
            sequence: ticket.sequence().into(),
            stored: self.seconds().into(),
            flags: if is_marker { record::MARKER } else { 0 }.into(),
            ..RecordInfo::new_zeroed()
        }
    }

    pub(super) fn commit(&self, prepared: &Prepared) -> Result<(), WriteError> {
        let Prepared {
            ticket,
            key,
            draft,
            body,
            ..
        } = prepared;
        let hash = key.hash();
        if draft.info().record_length() > record::MAX_LENGTH {
            return Err(Refusal::TooLarge.into());
        }
        self.check_loaded()?;

        let log = self.log.lock();
        if self.is_purged(ticket, draft.labels.tags)
            || body.as_ref().is_some_and(|body| !body.is_live())
        {
            return Err(Refusal::Purged.into());
        }
        if self.tickets.is_overtaken(ticket, key) {
            return Ok(());
        }
        let old = self.log.index.find(hash);
        if let Some(version) = prepared.replaces {
            // A live body file shows that the object is the same, wherever its record has moved.
            let is_there = body.is_some() || old.is_some_and(|old| old.is_at(version.place));
            if !is_there || self.rules.effect_on(&version.subject()) == PurgeEffect::Gone {
                return Err(Refusal::Purged.into());
            }
        }
        let entries = self.log.counts.entries.load(Relaxed);
        if old.is_none() && entries >= self.log.entries_high_water() {
            self.evictor.note_demand();
            self.space.wake_flusher();
        }
        if old.is_none() && entries >= self.log.max_entries() || self.writes.has_too_many_pending()
        {
            return Err(WriteError::Wait(0));
        }
        let was_in_main = || {
            old.and_then(|old| self.log.segment(old))
                .is_some_and(|old| old.queue == Queue::Main)
        };
        let (cache, copy_size) = (self.log.occupancy(), draft.info().record_length());
        // A body that is still arriving is judged by what it will be.
        let in_file = body.as_ref().map_or(0, |_| draft.info().body_length.get());
        let object = Candidate {
            hash,
            size: copy_size + in_file.min(cache.largest_object()),
            copy_size,
            weight: 1,
        };
        let queue = match prepared.warmed || was_in_main() {
            true => Queue::Main,
            false => self.evictor.policy().queue_for(object, cache),
        };
        let room = self.reserve(self.log.cost(&log, queue, draft.info()))?;
        let appending = Appending {
            hash,
            alias_hash: key.alias_hash(),
            queue,
            hits: old.map_or(0, Slot::hits),
            body: body.as_ref(),
        };
        if prepared.replaces.is_none() {
            self.evictor.policy().entered(object, cache);
        }
        self.tickets.overtake(ticket, key);
        self.log.append(log, appending, draft, room);
        Ok(())
    }

    pub(super) async fn put(&self, ticket: &Ticket, record: NewRecord<'_>) -> Result<(), Refusal> {
        let tags = encode_tags(record.tags);
        let prepared = self.prepare(ticket, record, &tags)?;
        self.writes.retry_write(|| self.commit(&prepared)).await?;
        if let NewBody::File(file) = record.body {
            self.keep_open(file);
        }
        Ok(())
    }
}

pub(super) fn labels<'a>(key: &'a Key, tags: &'a [u8]) -> Labels<'a> {
    Labels {
        name: key.name(),
        variant: key.variant(),
        tags,
    }
}
