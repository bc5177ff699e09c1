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
use super::purge::{PurgeEffect, Subject};
use super::segment::Segment;
use super::segment_file::{CheckedBody, SegmentFile, WORTH_READING_DIRECTLY, Witness};
use crate::pool::{
    Filled, InBlocks, OnHeap, Overflow, Pool, ReadPath, file_cache_aio_read, read_at_once,
};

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
    pub head: Bytes,
    pub body: Body,
    /// For an inline body that is worth a view, and was read from its file.
    pub checked: Option<CheckedBody>,
    /// Its bytes lie in a buffer that transfers need back.
    pub(super) is_borrowed: bool,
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
pub(super) struct Located {
    pub slot: Slot,
    pub segment: Arc<Segment>,
    stamp: u32,
    epoch: u64,
    witness: Option<Witness>,
    is_read_directly: bool,
}

/// A read, with whether its checksums held.
type ReadResult = io::Result<Filled<bool>>;

/// The entry changed while it was being read.
pub(super) struct Moved;

fn is_sound(bytes: &Bytes) -> bool {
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
            let Some(mut found) = self.find(key.hash(), touch) else {
                break;
            };
            let reading = self.read_found(&mut found, pool).await?;
            if let Ok(record) = self.accept(key, &found, reading) {
                return Ok(record);
            }
        }
        Ok(None)
    }

    pub(super) fn get_at_once(&self, key: &Key, pool: &Pool) -> Option<Record> {
        let mut found = self.find(key.hash(), Touch::No)?;
        let (file, offset, length) = self.locate(&mut found)?;
        let bytes = read_at_once(pool, &*file, offset, length)?;
        let reading = Ok(Filled::new(bytes, is_sound, ReadPath::Inline));
        let record = self.accept(key, &found, reading).ok().flatten();
        // Only now, or the lookup that follows a failure would count a second hit.
        if found.slot.hits() < MAX_HITS {
            self.find(key.hash(), Touch::Yes);
        }
        record
    }

    pub(super) fn find(&self, hash: u64, touch: Touch) -> Option<Located> {
        if !self.state.readable.load(Acquire) {
            return None;
        }
        let (stamp, epoch) = (self.log.index.stamp(hash), self.rules.epoch());
        let (slot, segment) = self.log.index.visit(hash, |slot| {
            let (before, segment) = (*slot, self.log.segment(*slot)?);
            if touch == Touch::Yes {
                *slot = before.with_hits(before.hits() + 1);
                if before.hits() == 0 {
                    segment.mark(Mark::Hit, before.offset());
                    self.log
                        .counts
                        .add_hit_bytes(&segment, segment.size_of(before));
                }
            }
            Some((before, segment))
        })??;
        Some(Located {
            slot,
            segment,
            stamp,
            epoch,
            witness: None,
            is_read_directly: false,
        })
    }

    /// The file, offset and length to read, if the record is written and its file is open.
    fn locate(&self, found: &mut Located) -> Option<(Arc<SegmentFile>, u64, usize)> {
        let offset = found.slot.offset().into();
        let length = found.segment.readable(offset, found.slot.length());
        let file = (length > 0).then(|| self.directory.files.segments.get(&found.segment.id))??;
        if length >= super::WORTH_A_VIEW {
            found.witness = file.witness();
        }
        Some((file, offset, length))
    }

    async fn read_found(
        self: &Arc<Self>,
        found: &mut Located,
        pool: &Pool,
    ) -> Result<ReadResult, Overflow> {
        let slot = found.slot;
        if let Some(bytes) = found.segment.unwritten(slot.offset().into(), slot.length()) {
            return Ok(Ok(Filled::new(bytes.into(), |_| true, ReadPath::Inline)));
        }
        if let Some((file, offset, length)) = self.locate(found) {
            if length >= WORTH_READING_DIRECTLY
                && file.is_first_read(offset)
                && !file.is_resident(offset, length)
            {
                // What the page cache comes to hold of it will not have been checked.
                (found.witness, found.is_read_directly) = (None, true);
                let into = InBlocks::new(&self.writes.buffers, length, self.alignment as usize);
                return Ok(file_cache_aio_read(pool, &file, offset, into, is_sound)?.await);
            }
            return Ok(
                file_cache_aio_read(pool, &file, offset, OnHeap::new(length), is_sound)?.await,
            );
        }
        let (core, segment) = (Arc::clone(self), Arc::clone(&found.segment));
        Ok(pool.run(move || core.read_blocking(&segment, slot))?.await)
    }

    pub(super) fn read_blocking(&self, segment: &Segment, slot: Slot) -> ReadResult {
        let bytes = self.read_record(segment, slot, slot.length())?;
        Ok(Filled::new(bytes.into(), is_sound, ReadPath::Pool))
    }

    /// The bytes of a sound record. Anything else costs its entry.
    pub(super) fn sound_or_dropped(
        &self,
        hash: u64,
        segment: &Segment,
        slot: Slot,
        reading: ReadResult,
    ) -> Option<Filled<bool>> {
        let error = match reading {
            Ok(filled) if filled.verdict => return Some(filled),
            Ok(_) => damaged("a record fails its checksum"),
            Err(error) => error,
        };
        if disk::is_shortage(&error) || self.log.drop_entry(hash, slot) {
            self.directory.report(segment.claim.name, &error);
        }
        None
    }

    /// Decides whether what was read is the key's record, and is still in force.
    pub(super) fn accept(
        &self,
        key: &Key,
        found: &Located,
        reading: ReadResult,
    ) -> Result<Option<Record>, Moved> {
        let slot = found.slot;
        let Some(Filled { bytes, path, .. }) =
            self.sound_or_dropped(key.hash(), &found.segment, slot, reading)
        else {
            return Ok(None);
        };
        let Some(Header { info, .. }) = Header::peek(&bytes) else {
            return Ok(None);
        };
        let labels = info.labels(&bytes[HEADER..]);
        let Some(labels) =
            labels.filter(|own| own.name == key.name() && own.variant == key.variant())
        else {
            return Ok(None);
        };
        let sequence = info.sequence.get();
        // Before the rules are asked, so that a purge is seen in one or the other.
        let stamp = found.stamp.wrapping_add(self.alias_stamp(key));
        let effect = self
            .rules
            .effect_on(&Subject::of(key, labels.tags, sequence));
        if effect == PurgeEffect::Gone {
            return Ok(None);
        }
        let (head, revision) = match self.log.lazy_head(key.hash(), slot) {
            Some(lazy) => (lazy.head, lazy.revision),
            None => (bytes.slice(info.head()), 0),
        };
        let version = Version {
            stamp: stamp.into(),
            epoch: found.epoch.into(),
            hits: (slot.hits() + 1).into(),
            key: key.clone(),
            place: slot,
            sequence,
            tags: labels.tags.into(),
            soft: slot.is_soft() || effect == PurgeEffect::Stale,
            revision,
        };
        // A purge may have come, been swept and retired while the disk was busy.
        if !self.still_holds(&version) {
            return Err(Moved);
        }
        let length = info.body_length.get();
        let inline = info.head().end..info.record_length() as usize;
        let body = match info.body_file() {
            Some(id) => Body::File(BodyRef { id, length }),
            None => Body::Inline(bytes.slice(inline.clone())),
        };
        let checked = (found.witness.as_ref())
            .filter(|_| !inline.is_empty())
            .map(|witness| {
                let start = u64::from(slot.offset());
                witness.vouch_for(start + inline.start as u64..start + inline.end as u64)
            });
        Ok(Some(Record {
            head,
            body,
            checked,
            is_borrowed: found.is_read_directly,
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
        let own = self.log.index.stamp(version.key.hash());
        let stamp = own.wrapping_add(self.alias_stamp(&version.key));
        let now = (stamp, self.rules.epoch());
        now == (version.stamp.get(), version.epoch.get()) || self.recheck(version, now)
    }

    /// A purge moves the stamp of the canonical name, so other spellings watch that one too.
    #[inline]
    fn alias_stamp(&self, key: &Key) -> u32 {
        key.alias_hash()
            .map_or(0, |hash| self.log.index.stamp(hash))
    }

    #[cold]
    fn recheck(&self, version: &Version, (stamp, epoch): (u32, u64)) -> bool {
        // Rules first: one that has retired by now has left its mark on the index.
        let effect = self.rules.effect_on(&version.subject());
        let hash = version.key.hash();
        let holds = self
            .log
            .index
            .find_at(hash, version.place)
            .is_some_and(|slot| {
                let revision = self
                    .log
                    .lazy_head(hash, slot)
                    .map_or(0, |lazy| lazy.revision);
                effect != PurgeEffect::Gone
                    && self.check_open().is_ok()
                    && version.soft == (slot.is_soft() || effect == PurgeEffect::Stale)
                    && version.revision == revision
            });
        if holds {
            version.stamp.set(stamp);
            version.epoch.set(epoch);
        }
        holds
    }
}
