//! A segment's open file, and sending a record's body from it with `sendfile`.
//!
//! The kernel sends those bytes unseen. So a record must have passed its checksum, and since
//! then have stayed in the page cache, in a file that nobody has written to.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};

use super::claim::Handle;
use super::disk::{DiskFile, Stamp};
use crate::pool::{CacheFile, ReadMode};
use crate::sys::{FileSlice, FileView};

const REGIONS: usize = 64;
const REGION_LENGTH: u64 = 256 << 10;
/// No page is larger.
const PAGE: u64 = 64 << 10;

/// From this size on, a record's first read from the disk goes past the page cache.
pub(super) const WORTH_READING_DIRECTLY: usize = 32 << 10;

pub struct SegmentFile {
    handle: Arc<Handle>,
    view: Option<Arc<FileView>>,
    /// Reads that may have gone to the disk, by region of the file. Records share pages, so a
    /// read of one can bring in bytes of another without checking them.
    disk_reads: [AtomicU32; REGIONS],
    longest: u64,
    /// A bit for each place where such a record may start, set once it has been read.
    was_read: OnceLock<Box<[AtomicU64]>>,
}

/// A file as it was before a record was read.
pub(super) struct Witness {
    file: Arc<SegmentFile>,
    stamp: Stamp,
}

/// An inline body that may be sent again without being read. It does not keep its file.
#[derive(Clone, Debug)]
pub struct CheckedBody {
    file: Weak<SegmentFile>,
    place: Range<u64>,
    stamp: Stamp,
    disk_reads: u32,
}

impl SegmentFile {
    /// `longest` is the length that the file may grow to.
    pub(super) fn new(handle: Arc<Handle>, longest: u64) -> Arc<SegmentFile> {
        Arc::new(SegmentFile {
            view: handle.map(longest),
            handle,
            disk_reads: [const { AtomicU32::new(0) }; REGIONS],
            longest,
            was_read: OnceLock::new(),
        })
    }

    pub(super) fn for_writing(&self) -> &dyn DiskFile {
        &**self.handle.file()
    }

    /// For reads that may be of any part.
    pub(super) fn for_scanning(&self) -> &dyn DiskFile {
        self.note_disk_read(0..u64::MAX);
        &**self.handle.file()
    }

    pub(super) fn witness(self: &Arc<Self>) -> Option<Witness> {
        Some(Witness {
            file: Arc::clone(self),
            stamp: self.handle.file().stamp().ok()?,
        })
    }

    /// True once for each record that is worth reading directly, while the file stays open.
    pub(super) fn is_first_read(&self, offset: u64) -> bool {
        let place = |offset: u64| offset / WORTH_READING_DIRECTLY as u64;
        let none = || Box::from_iter((0..=place(self.longest) / 64).map(|_| AtomicU64::new(0)));
        let word = (self.was_read.get_or_init(none)).get(place(offset) as usize / 64);
        let bit = 1 << (place(offset) % 64);
        word.is_some_and(|word| word.fetch_or(bit, SeqCst) & bit == 0)
    }

    pub(super) fn is_resident(&self, offset: u64, length: usize) -> bool {
        (self.view.as_ref()).is_some_and(|view| view.is_resident(offset, length))
    }

    fn counters(&self, range: Range<u64>) -> impl Iterator<Item = &AtomicU32> {
        (range.start / REGION_LENGTH..range.end.div_ceil(REGION_LENGTH))
            .take(REGIONS)
            .map(|region| &self.disk_reads[region as usize % REGIONS])
    }

    fn disk_reads_of(&self, place: &Range<u64>) -> u32 {
        let counts = self.counters(place.clone()).map(|reads| reads.load(SeqCst));
        counts.fold(0, u32::wrapping_add)
    }

    fn note_disk_read(&self, range: Range<u64>) {
        let pages = range.start - range.start % PAGE..range.end;
        for reads in self.counters(pages) {
            reads.fetch_add(1, SeqCst);
        }
    }
}

impl CacheFile for SegmentFile {
    fn will_read(&self, offset: u64, length: usize) -> Option<BorrowedFd<'_>> {
        self.note_disk_read(offset..offset + length as u64);
        self.handle.will_read(offset, length)
    }

    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.note_disk_read(offset..offset + length as u64);
        self.handle.read_at(offset, length, buffer)
    }

    fn read_resident(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> bool {
        if !self.is_resident(offset, length) {
            return false;
        }
        let was_read = self.handle.read_resident(offset, length, buffer);
        if !was_read {
            // If a page has gone since, the kernel has begun to fetch it.
            self.note_disk_read(offset..offset + length as u64);
        }
        was_read
    }

    fn read_parts(
        &self,
        offset: u64,
        length: usize,
        parts: &mut [&mut [u8]],
        mode: ReadMode,
    ) -> io::Result<()> {
        self.note_disk_read(offset..offset + length as u64);
        self.handle.read_parts(offset, length, parts, mode)
    }
}

impl Witness {
    /// For the body of a record that has just passed its checksum.
    pub fn vouch_for(&self, place: Range<u64>) -> CheckedBody {
        CheckedBody {
            file: Arc::downgrade(&self.file),
            stamp: self.stamp,
            disk_reads: self.file.disk_reads_of(&place),
            place,
        }
    }
}

impl CheckedBody {
    pub fn length(&self) -> u64 {
        self.place.end - self.place.start
    }

    /// A file view of part of the body, for a socket of this thread. `None` if the record must be
    /// read and checked again.
    pub fn view(&self, part: Range<u64>) -> Option<FileSlice> {
        let file = self.file.upgrade()?;
        let view = file.view.as_ref()?;
        let (offset, length) = (
            self.place.start + part.start,
            (part.end - part.start) as usize,
        );
        let is_unchanged = view.is_resident(offset, length)
            && file.disk_reads_of(&self.place) == self.disk_reads
            && file.handle.file().stamp().ok()? == self.stamp;
        is_unchanged.then(|| view.slice(offset, length))
    }
}
