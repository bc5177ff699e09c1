//! One file of records, with the part of it that is still in memory.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use parking_lot::{Mutex, MutexGuard};

use super::aliases::Aliases;
use super::body::StoredBody;
use super::claim::{Claim, Handle};
use super::core::Core;
use super::disk::{self, Access};
use super::format::catalog::{Catalog, CatalogEntry, Parts};
use super::format::marks::Mark;
use super::format::names::Queue;
use super::format::record::{self, HEADER, Header, Labels, RecordInfo};
use super::index::Slot;
use super::read::{Located, Touch};
use super::segment_file::SegmentFile;
use super::tail::{SLICE, Tail};
use crate::buffers::Budget;

/// A record with a head of ordinary size is read with this, whatever its body.
const FRONT: u64 = 4096;

#[derive(Default)]
pub struct DeadList {
    pub unwritten: Vec<(Mark, u32)>,
    pub length: u64,
    /// The length at which it was last synced.
    pub synced: u64,
    /// Whether more than hits have been marked since then.
    pub needs_sync: bool,
}

pub struct Segment {
    pub id: u64,
    /// Stands for it in the index, in this run.
    pub number: u32,
    pub queue: Queue,
    /// Covers its footer and dead list too.
    pub claim: Arc<Claim>,
    /// The records up to here are in the file.
    pub written: AtomicU64,
    pub is_removed: AtomicBool,
    pub tail: Mutex<Tail>,
    pub dead_list: Mutex<DeadList>,
    /// The body files that its live records own, by the records' offsets.
    pub bodies: Mutex<BTreeMap<u32, Arc<StoredBody>>>,
    /// `None` until the names in a segment of an earlier run have been read.
    pub aliases: Mutex<Option<Aliases>>,
    /// The part of its charge that has been hit. An estimate, since hits race with growing bodies.
    pub hit_bytes: AtomicU64,
    // These change only under the log's lock.
    pub live_entries: AtomicU64,
    pub live_bytes: AtomicU64,
    pub body_bytes: AtomicU64,
}

impl Segment {
    pub fn new(id: u64, number: u32, queue: Queue, claim: Claim, tail: Tail) -> Segment {
        Segment {
            id,
            number,
            queue,
            claim: Arc::new(claim),
            written: AtomicU64::new(0),
            is_removed: AtomicBool::new(false),
            tail: Mutex::new(tail),
            dead_list: Mutex::default(),
            bodies: Mutex::default(),
            aliases: Mutex::default(),
            hit_bytes: AtomicU64::new(0),
            live_entries: AtomicU64::new(0),
            live_bytes: AtomicU64::new(0),
            body_bytes: AtomicU64::new(0),
        }
    }

    /// What evicting it would free.
    pub fn charge(&self) -> u64 {
        self.claim.bytes() + self.body_bytes.load(Relaxed)
    }

    /// Of a record, with the body file that it owns.
    pub fn size_of(&self, slot: Slot) -> u64 {
        let bodies = self.bodies.lock();
        slot.length()
            + bodies
                .get(&slot.offset())
                .map_or(0, |body| body.claim.bytes())
    }

    pub fn slot_of(&self, entry: &CatalogEntry) -> Slot {
        Slot::new(self.number, entry.offset.get(), &entry.info)
    }

    pub fn body_at(&self, slot: Slot) -> Option<Arc<StoredBody>> {
        self.bodies.lock().get(&slot.offset()).cloned()
    }

    pub fn mark(&self, mark: Mark, offset: u32) {
        let mut dead_list = self.dead_list.lock();
        dead_list.unwritten.push((mark, offset));
        dead_list.needs_sync |= mark != Mark::Hit;
    }

    /// Up to `length` bytes from a record's start, if it has not been written yet.
    pub fn unwritten(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        if offset < self.written.load(Acquire) {
            return None;
        }
        let parts = self.tail.lock().read(offset, length)?;
        Some(parts.concat())
    }

    /// Copies the records that have been appended so far into the tail's buffers. Hold no other lock.
    pub fn copy_tail(&self, budget: &Budget, alignment: u64) {
        let mut tail = self.tail.lock();
        let goal = tail.end();
        while tail.copy_slice(goal, budget, alignment) {
            MutexGuard::bump(&mut tail);
        }
    }

    /// A copy of the catalog, if that is in memory. Sharing it would leave the copying to the next
    /// append, on an event loop.
    fn catalog_in_memory(&self) -> Option<Catalog> {
        let (mut tail, mut copy) = (self.tail.lock(), Catalog::default());
        while !copy.catch_up_with(tail.catalog.as_ref()?, SLICE) {
            MutexGuard::bump(&mut tail);
        }
        Some(copy)
    }

    /// As much of `length` as the file has from a record's start.
    pub fn readable(&self, offset: u64, length: u64) -> usize {
        length.min(self.written.load(Acquire).saturating_sub(offset)) as usize
    }
}

impl Core {
    /// May block.
    pub(super) fn segment_file(
        &self,
        segment: &Segment,
        access: Access,
    ) -> io::Result<Arc<SegmentFile>> {
        if let Some(file) = self.directory.files.segments.get(&segment.id) {
            return Ok(file);
        }
        let handle = Handle::new(
            self.directory.open_file(segment.claim.name, access)?,
            &segment.claim,
        );
        let longest = self.space.geometry().segment_length() + record::MAX_LENGTH;
        let file = SegmentFile::new(handle, longest.max(segment.written.load(Acquire)));
        self.directory
            .files
            .segments
            .insert(segment.id, Arc::clone(&file));
        // Removal may have come in between, and nothing else would ever close the file.
        if segment.is_removed.load(SeqCst) {
            self.directory.files.segments.remove(&segment.id);
        }
        Ok(file)
    }

    /// Up to `length` bytes from a record's start, unchecked. May block.
    pub(super) fn read_record(
        &self,
        segment: &Segment,
        slot: Slot,
        length: u64,
    ) -> io::Result<Vec<u8>> {
        let offset = slot.offset().into();
        if let Some(bytes) = segment.unwritten(offset, length) {
            return Ok(bytes);
        }
        let file = self.segment_file(segment, Access::Write)?;
        disk::read(&*file, offset, segment.readable(offset, length))
    }

    /// Reads the front of a hash's record, if it has one. `visit` gets `None` for one that cannot
    /// be read. May block.
    pub(super) fn read_labels(
        &self,
        hash: u64,
        visit: impl FnOnce(&Located, Option<(&RecordInfo, Labels)>),
    ) {
        let Some(found) = self.find(hash, Touch::No) else {
            return;
        };
        let read = |length| {
            self.read_record(&found.segment, found.slot, length)
                .unwrap_or_default()
        };
        let mut bytes = read(FRONT.min(found.slot.length()));
        if Header::check_front(&bytes).is_none() {
            bytes = read(found.slot.length());
        }
        let info = Header::check_front(&bytes).map(|header| &header.info);
        let front = info.and_then(|info| Some((info, info.labels(&bytes[HEADER..])?)));
        visit(&found, front);
    }

    /// May block.
    pub(super) fn catalog(&self, segment: &Segment, parts: Parts) -> io::Result<Arc<Catalog>> {
        if let Some(catalog) = segment.catalog_in_memory() {
            return Ok(Arc::new(catalog));
        }
        let file = self.segment_file(segment, Access::Write)?;
        Catalog::read(file.for_scanning(), &self.salt, segment.id, parts).map(Arc::new)
    }

    /// The catalog, or else the records that a scan still finds. The rest of the segment's
    /// entries are dropped, since nothing could evict or purge them. Fails only for a shortage.
    pub(super) fn catalog_or_salvage(
        &self,
        segment: &Segment,
        parts: Parts,
    ) -> io::Result<Arc<Catalog>> {
        let error = match self.catalog(segment, parts) {
            Err(error) if !disk::is_shortage(&error) => error,
            result => return result,
        };
        self.directory.report(segment.claim.name, &error);
        let length = segment.written.load(Acquire);
        let scan = |file: Arc<SegmentFile>| Catalog::scan(file.for_scanning(), length, &self.salt);
        let file = self.segment_file(segment, Access::Write);
        let catalog = Arc::new(file.map(scan).unwrap_or_default());
        self.log.drop_entries_from(segment, catalog.end());
        segment.tail.lock().catalog = Some(Arc::clone(&catalog));
        Ok(catalog)
    }
}
