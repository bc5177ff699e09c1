//! Deciding whether a record may be stored, and in which queue.

use std::sync::Arc;
use std::sync::atomic::Ordering::*;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};
use zerocopy::FromZeros;

use super::INLINE_LIMIT;
use super::body::{BodyFile, StoredBody};
use super::core::Core;
use super::format::names::Queue;
use super::format::record::{self, Draft, Facts, Labels, encode_tags};
use super::index::Slot;
use super::key::Key;
use super::lazy::LazyHead;
use super::log::Placing;
use super::purge::{Subject, Verdict};
use super::read::{Body, Version};
use super::space::Reservation;
use super::tickets::Ticket;

/// Bounds the memory of records that wait for a slow disk.
const MAX_PENDING: u64 = 32 << 20;

/// How long a write waits for the keeper.
const PATIENCE: Duration = Duration::from_secs(1);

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("too large for the cache")]
    TooLarge,
    #[error("large, and asked for only once")]
    NotAdmitted,
    #[error("no room")]
    NoSpace,
    #[error("the disk is not keeping up")]
    Busy,
    #[error("the disk is failing")]
    DiskError,
    #[error("purged")]
    Purged,
}

/// Why an attempt to write got nowhere.
#[derive(Clone, Copy, Debug)]
pub(super) enum Setback {
    Refused(Refusal),
    /// The keeper may help, by catching up or by freeing this many bytes.
    Wait(u64),
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Setback {
        Setback::Refused(refusal)
    }
}

/// A record whose checksums are done, which is the part that needs no lock.
pub(super) struct Prepared<'a> {
    ticket: &'a Ticket,
    key: &'a Key,
    draft: Draft<'a>,
    body: Option<Arc<StoredBody>>,
    warmed: bool,
    /// For a new head: the record that it must replace, and no other.
    replaces: Option<&'a Version>,
}

impl Core {
    /// Repeats `attempt` whenever the keeper has made progress, for a bounded time.
    pub(super) async fn patiently<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Setback>,
    ) -> Result<T, Refusal> {
        let bytes = match attempt() {
            Ok(done) => return Ok(done),
            Err(Setback::Refused(refusal)) => return Err(refusal),
            Err(Setback::Wait(bytes)) => bytes,
        };
        let _want = self.space.want(bytes);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let progress = self.space.progress.notified();
            match attempt() {
                Ok(done) => return Ok(done),
                Err(Setback::Refused(refusal)) => return Err(refusal),
                Err(Setback::Wait(_)) => self.space.wake_keeper(),
            }
            if timeout_at(deadline, progress).await.is_err() || Instant::now() >= deadline {
                return Err(Refusal::Busy);
            }
        }
    }

    fn check_health(&self) -> Result<(), Refusal> {
        if self.state.closing.load(Relaxed) {
            Err(Refusal::Busy)
        } else if self.space.is_starved() {
            Err(Refusal::NoSpace)
        } else if self.state.failing.load(Relaxed)
            || !self.journal.covers(self.tickets.next_number())
        {
            Err(Refusal::DiskError)
        } else {
            Ok(())
        }
    }

    pub(super) fn check_loaded(&self) -> Result<(), Setback> {
        let is_writable = self.state.writable.load(Acquire);
        is_writable.then_some(()).ok_or(Setback::Wait(0))
    }

    /// Room for a fill.
    pub(super) fn reserve(&self, bytes: u64) -> Result<Reservation, Setback> {
        self.check_loaded()?;
        self.check_health()?;
        if bytes > self.space.geometry().largest_object() {
            return Err(Refusal::TooLarge.into());
        }
        if !self.state.demand.load(Relaxed) {
            self.state.demand.store(true, Relaxed);
        }
        self.space
            .reserve(bytes)
            .ok_or_else(|| match self.state.exhausted.load(Relaxed) {
                true => Refusal::NoSpace.into(),
                false => Setback::Wait(bytes),
            })
    }

    /// `to_come` is the part of `length` that has no room yet.
    pub(super) fn admits(
        &self,
        key: &Key,
        length: u64,
        to_come: u64,
        warmed: bool,
    ) -> Result<(), Refusal> {
        self.check_health()?;
        let geometry = self.space.geometry();
        if length > geometry.largest_object() {
            return Err(Refusal::TooLarge);
        }
        // One request is too little reason to push out half of probation.
        let is_large = length > geometry.probation() / 2;
        let is_full = || self.space.used() + to_come > geometry.high_water();
        if is_large && !warmed && is_full() && self.index.find(key.hash()).is_none() {
            let mut log = self.log.lock();
            if !log.ghosts.contains(key.hash()) {
                log.ghosts
                    .insert(key.hash(), self.counters.entries.load(Relaxed) as usize);
                return Err(Refusal::NotAdmitted);
            }
        }
        Ok(())
    }

    pub(super) fn is_purged(&self, ticket: &Ticket, tags: &[u8]) -> bool {
        self.rules
            .verdict(&Subject::of(&ticket.key, tags, ticket.sequence()))
            != Verdict::Untouched
    }

    /// `tags` are the record's, encoded.
    pub(super) fn prepare<'a>(
        &self,
        ticket: &'a Ticket,
        record: NewRecord<'a>,
        tags: &'a [u8],
    ) -> Result<Prepared<'a>, Refusal> {
        let mut facts = self.new_facts(ticket, record.kind == Kind::Marker);
        let (inline, body) = match record.body {
            NewBody::Inline(parts) => {
                let length: usize = parts.iter().map(Bytes::len).sum();
                if length > INLINE_LIMIT {
                    return Err(Refusal::TooLarge);
                }
                facts.body_length = (length as u64).into();
                (parts, None)
            }
            NewBody::File(file) => {
                facts.body_id = file.id().into();
                facts.body_length = file.length().ok_or(Refusal::DiskError)?.into();
                if file.is_whole() {
                    file.stored().was_whole.store(true, Relaxed);
                } else {
                    facts.flags |= record::SPARSE;
                }
                (&[][..], Some(Arc::clone(file.stored())))
            }
        };
        Ok(Prepared {
            ticket,
            key: record.key,
            draft: Draft::new(facts, labels(record.key, tags), record.head, inline),
            body,
            warmed: record.warmed,
            replaces: None,
        })
    }

    /// A new head for the record that `version` stands for. `None` if it was kept lazily.
    pub(super) fn prepare_refresh<'a>(
        &self,
        ticket: &'a Ticket,
        refresh: Refresh<'a>,
    ) -> Result<Option<Prepared<'a>>, Refusal> {
        let Refresh {
            version,
            old,
            head,
            tags,
            lazy,
        } = refresh;
        if lazy && *tags == *version.tags && self.refresh_lazily(ticket, version, head) {
            return Ok(None);
        }
        let mut facts = self.new_facts(ticket, version.place.is_marker());
        let (inline, body) = match old {
            Body::Inline(bytes) => {
                facts.body_length = (bytes.len() as u64).into();
                (std::slice::from_ref(bytes), None)
            }
            Body::File(file) => {
                let body = self
                    .stored_body(&version.key, file.id)
                    .ok_or(Refusal::Purged)?;
                (facts.body_id, facts.body_length) = (file.id.into(), file.length.into());
                if !body.was_whole.load(Relaxed) {
                    facts.flags |= record::SPARSE;
                }
                (&[][..], Some(body))
            }
        };
        Ok(Some(Prepared {
            ticket,
            key: &version.key,
            draft: Draft::new(facts, labels(&version.key, tags), head, inline),
            body,
            warmed: false,
            replaces: Some(version),
        }))
    }

    /// The record keeps its sequence number, so this is only for one that no rule touches.
    fn refresh_lazily(&self, ticket: &Ticket, version: &Version, head: &[u8]) -> bool {
        let (hash, place) = (version.key.hash(), version.place);
        let _log = self.log.lock();
        let is_untouched = self.rules.verdict(&version.subject()) == Verdict::Untouched;
        if !is_untouched || self.index.find_at(hash, place).is_none_or(Slot::is_soft) {
            return false;
        }
        if self.tickets.is_overtaken(ticket, &version.key) {
            return true;
        }
        let lazy = LazyHead {
            place,
            head: Bytes::copy_from_slice(head),
            revision: ticket.sequence(),
            since: self.seconds(),
        };
        let is_kept = self.lazy_heads.lock().insert(hash, lazy);
        if is_kept {
            self.index.change(hash, place, Slot::with_lazy_head);
            self.tickets.overtake(ticket, &version.key);
        }
        is_kept
    }

    fn new_facts(&self, ticket: &Ticket, is_marker: bool) -> Facts {
        Facts {
            sequence: ticket.sequence().into(),
            stored: self.seconds().into(),
            flags: if is_marker { record::MARKER } else { 0 }.into(),
            ..Facts::new_zeroed()
        }
    }

    pub(super) fn commit(&self, prepared: &Prepared) -> Result<(), Setback> {
        let Prepared {
            ticket,
            key,
            draft,
            body,
            ..
        } = prepared;
        let hash = key.hash();
        if draft.facts().record_length() > record::MAX_LENGTH {
            return Err(Refusal::TooLarge.into());
        }
        self.check_loaded()?;

        let mut log = self.log.lock();
        if self.is_purged(ticket, draft.labels.tags)
            || body.as_ref().is_some_and(|body| !body.is_live())
        {
            return Err(Refusal::Purged.into());
        }
        if self.tickets.is_overtaken(ticket, key) {
            return Ok(());
        }
        let old = self.index.find(hash);
        if let Some(version) = prepared.replaces {
            // A live body file shows that the object is the same, wherever its record has moved.
            let is_there = body.is_some() || old.is_some_and(|old| old.is_at(version.place));
            if !is_there || self.rules.verdict(&version.subject()) == Verdict::Gone {
                return Err(Refusal::Purged.into());
            }
        }
        let entries = self.counters.entries.load(Relaxed);
        if old.is_none() && entries >= self.entries_high_water() {
            self.state.demand.store(true, Relaxed);
            self.space.wake_keeper();
        }
        if old.is_none() && entries >= self.max_entries
            || self.state.pending.load(Relaxed) >= MAX_PENDING
        {
            return Err(Setback::Wait(0));
        }
        let was_in_main = || {
            old.and_then(|old| self.segment(old))
                .is_some_and(|old| old.queue == Queue::Main)
        };
        let queue = match prepared.warmed || log.ghosts.contains(hash) || was_in_main() {
            true => Queue::Main,
            false => Queue::Probation,
        };
        let room = self.reserve(self.cost(&log, queue, draft.facts()))?;
        let placing = Placing {
            hash,
            queue,
            hits: old.map_or(0, Slot::hits),
            body: body.as_ref(),
        };
        self.append(&mut log, placing, draft, room);
        self.tickets.overtake(ticket, key);
        Ok(())
    }

    pub(super) async fn put(&self, ticket: &Ticket, record: NewRecord<'_>) -> Result<(), Refusal> {
        let tags = encode_tags(record.tags);
        let prepared = self.prepare(ticket, record, &tags)?;
        self.patiently(|| self.commit(&prepared)).await?;
        if let NewBody::File(file) = record.body {
            self.keep_open(file);
        }
        Ok(())
    }
}

pub(super) struct Refresh<'a> {
    pub version: &'a Version,
    pub old: &'a Body,
    pub head: &'a [u8],
    /// Encoded.
    pub tags: &'a [u8],
    pub lazy: bool,
}

fn labels<'a>(key: &'a Key, tags: &'a [u8]) -> Labels<'a> {
    Labels {
        name: key.name(),
        variant: key.variant(),
        tags,
    }
}
