//! Looking a key up, and telling later whether the answer still holds.

use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use bytes::Bytes;

use super::core::Core;
use super::disk::{self, damaged};
use super::format::marks::Mark;
use super::format::record::{HEADER, Header};
use super::index::{MAX_HITS, Slot};
use super::key::Key;
use super::purge::{Subject, Verdict};
use super::segment::Segment;
use crate::pool::{Filled, Overflow, Pool, ReadPath, file_cache_aio_read};

/// Whether a lookup counts as a hit, which protects the entry from eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Yes,
    No,
}

#[derive(Clone, Debug)]
pub enum Body {
    Inline(Bytes),
    File(BodyRef),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BodyRef {
    pub id: u64,
    pub length: u64,
}

#[derive(Debug)]
pub struct Record {
    pub sequence: u64,
    pub head: Bytes,
    pub body: Body,
    pub soft_purged: bool,
    /// Before this one, and at most 3.
    pub hits: u8,
    pub path: ReadPath,
    pub version: Version,
}

/// Identifies what a lookup returned.
#[derive(Clone, Debug)]
pub struct Version {
    // What a hot hit reads comes first.
    stamp: Cell<u32>,
    epoch: Cell<u64>,
    hits: Cell<u8>,
    pub(super) key: Key,
    pub(super) place: Slot,
    pub(super) sequence: u64,
    pub(super) tags: Box<[u8]>,
    pub(super) soft: bool,
    /// The sequence number of its lazy head, or zero.
    revision: u64,
}

impl Version {
    pub fn key(&self) -> &Key {
        &self.key
    }

    pub(super) fn subject(&self) -> Subject<'_> {
        Subject::of(&self.key, &self.tags, self.sequence)
    }
}

/// An entry as the index had it, before its record is read.
pub(super) struct Found {
    pub slot: Slot,
    pub segment: Arc<Segment>,
    stamp: u32,
    epoch: u64,
}

/// A read, with whether its checksums held.
type Reading = io::Result<Filled<bool>>;

/// The entry changed while it was being read.
pub(super) struct Moved;

fn is_sound(bytes: &[u8]) -> bool {
    Header::check(bytes).is_some()
}

impl Core {
    pub(super) async fn get(
        self: &Arc<Self>,
        key: &Key,
        pool: &Pool,
        touch: Touch,
    ) -> Result<Option<Record>, Overflow> {
        for _ in 0..3 {
            let Some(found) = self.find(key.hash(), touch) else {
                break;
            };
            let reading = self.read_found(&found, pool).await?;
            if let Ok(record) = self.accept(key, &found, reading) {
                return Ok(record);
            }
        }
        Ok(None)
    }

    pub(super) fn find(&self, hash: u64, touch: Touch) -> Option<Found> {
        if !self.state.readable.load(Acquire) {
            return None;
        }
        let (stamp, epoch) = (self.index.stamp(hash), self.rules.epoch());
        let (slot, segment) = self.index.visit(hash, |slot| {
            let (before, segment) = (*slot, self.segment(*slot)?);
            if touch == Touch::Yes {
                *slot = before.with_hits(before.hits() + 1);
                if before.hits() == 0 {
                    segment.mark(Mark::Hit, before.offset());
                }
            }
            Some((before, segment))
        })??;
        Some(Found {
            slot,
            segment,
            stamp,
            epoch,
        })
    }

    async fn read_found(self: &Arc<Self>, found: &Found, pool: &Pool) -> Result<Reading, Overflow> {
        let Found { slot, segment, .. } = found;
        let offset = slot.offset().into();
        if let Some(bytes) = segment.unwritten(offset, slot.length()) {
            return Ok(Ok(Filled {
                bytes: bytes.into(),
                verdict: true,
                path: ReadPath::Inline,
            }));
        }
        if let Some(handle) = self.files.segments.get(&segment.id) {
            let length = segment.readable(offset, slot.length());
            return Ok(file_cache_aio_read(pool, &handle, offset, length, is_sound)?.await);
        }
        let (core, segment, slot) = (Arc::clone(self), Arc::clone(segment), *slot);
        Ok(pool.run(move || core.read_blocking(&segment, slot))?.await)
    }

    pub(super) fn read_blocking(&self, segment: &Segment, slot: Slot) -> Reading {
        let bytes = self.read_record(segment, slot, slot.length())?;
        Ok(Filled {
            verdict: is_sound(&bytes),
            bytes: bytes.into(),
            path: ReadPath::Pool,
        })
    }

    /// The bytes of a sound record. Anything else costs its entry.
    pub(super) fn sound_or_dropped(
        &self,
        hash: u64,
        segment: &Segment,
        slot: Slot,
        reading: Reading,
    ) -> Option<Filled<bool>> {
        let error = match reading {
            Ok(filled) if filled.verdict => return Some(filled),
            Ok(_) => damaged("a record fails its checksum"),
            Err(error) => error,
        };
        if disk::is_shortage(&error) || self.drop_entry(hash, slot) {
            self.report(segment.claim.name, &error);
        }
        None
    }

    /// Decides whether what was read is the key's record, and is still in force.
    pub(super) fn accept(
        &self,
        key: &Key,
        found: &Found,
        reading: Reading,
    ) -> Result<Option<Record>, Moved> {
        let slot = found.slot;
        let Some(Filled { bytes, path, .. }) =
            self.sound_or_dropped(key.hash(), &found.segment, slot, reading)
        else {
            return Ok(None);
        };
        let Some(Header { facts, .. }) = Header::peek(&bytes) else {
            return Ok(None);
        };
        let labels = facts.labels(&bytes[HEADER..]);
        let Some(labels) =
            labels.filter(|own| own.name == key.name() && own.variant == key.variant())
        else {
            return Ok(None);
        };
        let sequence = facts.sequence.get();
        let verdict = self.rules.verdict(&Subject::of(key, labels.tags, sequence));
        if verdict == Verdict::Gone {
            return Ok(None);
        }
        let (head, revision) = match self.lazy_head(key.hash(), slot) {
            Some(lazy) => (lazy.head, lazy.revision),
            None => (bytes.slice(facts.head()), 0),
        };
        let version = Version {
            stamp: found.stamp.into(),
            epoch: found.epoch.into(),
            hits: (slot.hits() + 1).into(),
            key: key.clone(),
            place: slot,
            sequence,
            tags: labels.tags.into(),
            soft: slot.is_soft() || verdict == Verdict::Stale,
            revision,
        };
        // A purge may have come, been swept and retired while the disk was busy.
        if !self.still_holds(&version) {
            return Err(Moved);
        }
        let length = facts.body_length.get();
        let body = match facts.body_file() {
            Some(id) => Body::File(BodyRef { id, length }),
            None => Body::Inline(bytes.slice(facts.head().end..facts.record_length() as usize)),
        };
        Ok(Some(Record {
            sequence,
            head,
            body,
            soft_purged: version.soft,
            hits: slot.hits(),
            path,
            version,
        }))
    }

    #[inline]
    pub(super) fn is_current(&self, version: &Version) -> bool {
        let holds = self.still_holds(version);
        if holds && version.hits.get() < MAX_HITS {
            let found = self.find(version.key.hash(), Touch::Yes);
            version
                .hits
                .set(found.map_or(MAX_HITS, |found| found.slot.hits() + 1));
        }
        holds
    }

    #[inline]
    fn still_holds(&self, version: &Version) -> bool {
        let now = (self.index.stamp(version.key.hash()), self.rules.epoch());
        now == (version.stamp.get(), version.epoch.get()) || self.recheck(version, now)
    }

    #[cold]
    fn recheck(&self, version: &Version, (stamp, epoch): (u32, u64)) -> bool {
        // Rules first: one that has retired by now has left its mark on the index.
        let verdict = self.rules.verdict(&version.subject());
        let hash = version.key.hash();
        let holds = self.index.find_at(hash, version.place).is_some_and(|slot| {
            let revision = self.lazy_head(hash, slot).map_or(0, |lazy| lazy.revision);
            verdict != Verdict::Gone
                && version.soft == (slot.is_soft() || verdict == Verdict::Stale)
                && version.revision == revision
        });
        if holds {
            version.stamp.set(stamp);
            version.epoch.set(epoch);
        }
        holds
    }
}
