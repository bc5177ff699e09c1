//! File ranges that pass through hyper and leave by `sendfile`.
//!
//! hyper hands body buffers to the socket uncopied, so [`split_at_view`] can know a range of a
//! mapped file by its address. Reading that address in user space could wait for the disk, or raise
//! SIGBUS if the file has been truncated. So a [`FileSlice`] has no way to its bytes, and only
//! [`Payload::into_buf`] gives it an address, as it is handed to hyper.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use futures_util::stream::{LocalBoxStream, StreamExt};
use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};

use super::refusal;
use crate::limited_log;

/// Pages asked about in one `mincore` call.
const PAGES_PER_CALL: usize = 1024;

pub const HUGE_PAGE: u64 = 2 << 20;
/// The same on every architecture but Alpha and MIPS, where the call then fails.
const SYS_CACHESTAT: libc::c_long = 451;
/// From here on, asking about each page costs more than a second system call.
const WORTH_CACHESTAT: usize = 512 << 10;

/// A range that was found fit to send is sent without a new look for this long.
pub(super) const CHECK_LIFETIME: Duration = Duration::from_millis(5);
/// How much a new look covers: more than a socket that has been full takes at once.
const RECHECK_LENGTH: usize = 1 << 20;

/// A read-only mapping of a file, which serves only to give its bytes addresses.
pub struct FileView {
    map: MmapRaw,
    owner: Arc<dyn AsFd + Send + Sync>,
}

/// Answers for a slice that waits for a slow client, and whose pages may be evicted meanwhile.
pub trait Fallback {
    /// How many of these bytes may still be sent unseen.
    fn sendable(&self, offset: u64, length: usize) -> usize;

    /// The same bytes by another way, checked.
    fn read(&self, range: Range<u64>) -> Pieces;
}

pub type Pieces = LocalBoxStream<'static, io::Result<Bytes>>;

impl FileView {
    /// Maps the first `length` bytes. `owner` keeps the descriptor open until the view and all
    /// its slices are gone.
    pub fn map(owner: Arc<dyn AsFd + Send + Sync>, length: u64) -> io::Result<Arc<FileView>> {
        let length = usize::try_from(length).map_err(|_| io::ErrorKind::FileTooLarge)?;
        let map = MmapOptions::new()
            .len(length)
            .map_raw_read_only(&owner.as_fd());
        let map = map.inspect_err(|error| {
            limited_log::warn(format_args!(
                "cannot map a cache file, so its hits are copied: {error}"
            ));
        })?;
        Ok(Arc::new(FileView { map, owner }))
    }

    /// Whether reading or sending this range would need no wait for the disk.
    pub fn is_resident(&self, offset: u64, length: usize) -> bool {
        self.resident_length(offset, length) == length
    }

    /// How many bytes at the start of this range are in the page cache. Starts no I/O.
    ///
    /// Asks `mincore`, because `cachestat` also counts pages that are still being read.
    pub fn resident_length(&self, offset: u64, length: usize) -> usize {
        let Some(range) = self.range(offset, length) else {
            return 0;
        };
        if refusal::is_sendfile_refused() {
            return 0;
        }
        let page = rustix::param::page_size();
        let mut states = [0u8; PAGES_PER_CALL];
        for start in (range.start - range.start % page..range.end).step_by(PAGES_PER_CALL * page) {
            let span = (range.end - start).min(PAGES_PER_CALL * page);
            let address = self.map.as_mut_ptr().wrapping_add(start).cast();
            // SAFETY: the span starts on a page and lies within the mapping, and `states` has a
            // byte for each of its pages.
            if unsafe { libc::mincore(address, span, states.as_mut_ptr()) } != 0 {
                refusal::note_failure("mincore", &io::Error::last_os_error());
                return start.saturating_sub(range.start);
            }
            let states = &states[..span.div_ceil(page)];
            if states.iter().fold(1, |all, state| all & state) != 1 {
                let resident = states.iter().take_while(|&state| state & 1 == 1).count();
                return (start + resident * page).saturating_sub(range.start);
            }
        }
        length
    }

    /// The same for bytes that nobody is reading from the disk, which `cachestat` would count too.
    /// It takes one step for a large folio, where `mincore` takes one for each page.
    pub fn still_resident_length(&self, offset: u64, length: usize) -> usize {
        if length >= WORTH_CACHESTAT && !refusal::is_sendfile_refused() {
            let page = rustix::param::page_size() as u64;
            let (range, mut counts) = ([offset, length as u64], [0u64; 5]);
            let file = self.owner.as_fd().as_raw_fd();
            // SAFETY: the arrays have the layouts of `cachestat_range` and `cachestat`.
            let status = unsafe { libc::syscall(SYS_CACHESTAT, file, &range, &mut counts, 0usize) };
            let pages = (offset + length as u64).div_ceil(page) - offset / page;
            if status == 0 && counts[0] == pages && self.range(offset, length).is_some() {
                return length;
            }
        }
        self.resident_length(offset, length)
    }

    /// Reads the huge page's worth at `offset` into the page cache in as few folios as the file
    /// system allows, which makes `sendfile` far cheaper. The kernel may go on to read ahead of it.
    /// Only a hint, and it blocks.
    pub fn load_huge_page(&self, offset: u64) {
        let Some(Range { start, .. }) = self.range(offset, 1) else {
            return;
        };
        let length = (self.map.len() - start).min(HUGE_PAGE as usize);
        let populate = || {
            self.map.advise(Advice::HugePage)?;
            self.map.advise(Advice::Random)?;
            self.map.advise_range(Advice::PopulateRead, start, length)
        };
        let _ = populate();
        // SAFETY: the mapping is shared, so this only unmaps its pages again.
        let _ = unsafe {
            self.map
                .unchecked_advise_range(UncheckedAdvice::DontNeed, start, length)
        };
    }

    /// A range that has just been found fit to send. Without a fallback it must be sent at once.
    ///
    /// # Panics
    /// If the range is not within the view.
    pub fn slice(self: &Arc<Self>, offset: u64, length: usize) -> FileSlice {
        let range = self.range(offset, length).expect("a range within the view");
        FileSlice(Rc::new(Slice {
            view: Arc::clone(self),
            start: Cell::new(range.start),
            end: range.end,
            sending: RefCell::new(Sending::AtOnce),
        }))
    }

    fn range(&self, offset: u64, length: usize) -> Option<Range<usize>> {
        let start = usize::try_from(offset).ok()?;
        let end = start.checked_add(length)?;
        (end <= self.map.len()).then_some(start..end)
    }

    fn address(&self) -> usize {
        self.map.as_ptr().addr()
    }
}

/// A range of a file that a plain socket of this thread can send. Its bytes cannot be read.
pub struct FileSlice(Rc<Slice>);

struct Slice {
    view: Arc<FileView>,
    /// The first byte that is unsent.
    start: Cell<usize>,
    end: usize,
    sending: RefCell<Sending>,
}

enum Sending {
    AtOnce,
    /// With the end of what was last found fit to send, and when that was.
    Watched(Box<dyn Fallback>, usize, Instant),
    /// Its pages were evicted. With the bytes at its start, once they have been read.
    Reread(Pieces, Bytes),
}

impl FileSlice {
    pub fn length(&self) -> usize {
        self.0.length()
    }

    pub fn with_fallback(self, fallback: Box<dyn Fallback>) -> FileSlice {
        (self.0.sending).replace(Sending::Watched(fallback, self.0.end, Instant::now()));
        self
    }
}

impl Slice {
    fn length(&self) -> usize {
        self.end - self.start.get()
    }

    fn address(&self) -> usize {
        self.view.address() + self.start.get()
    }

    /// How many bytes may go by `sendfile` now.
    fn sendable(&self) -> usize {
        let (start, mut sending) = (self.start.get(), self.sending.borrow_mut());
        let (fallback, end, time) = match &mut *sending {
            Sending::AtOnce => return self.length(),
            Sending::Watched(fallback, end, time) => (fallback, end, time),
            Sending::Reread(..) => return 0,
        };
        if *end <= start || time.elapsed() > CHECK_LIFETIME {
            *end = start + fallback.sendable(start as u64, self.length().min(RECHECK_LENGTH));
            *time = Instant::now();
        }
        let length = *end - start;
        if length == 0 {
            *sending = Sending::Reread(fallback.read(start as u64..self.end as u64), Bytes::new());
        }
        length
    }
}

/// Part of a response's body.
pub enum Payload {
    Memory(Bytes),
    File(FileSlice),
}

impl Default for Payload {
    fn default() -> Payload {
        Payload::Memory(Bytes::new())
    }
}

impl From<Bytes> for Payload {
    fn from(bytes: Bytes) -> Payload {
        Payload::Memory(bytes)
    }
}

impl Payload {
    pub fn length(&self) -> usize {
        match self {
            Payload::Memory(bytes) => bytes.len(),
            Payload::File(slice) => slice.length(),
        }
    }

    /// `None` for a file slice.
    pub fn into_bytes(self) -> Option<Bytes> {
        match self {
            Payload::Memory(bytes) => Some(bytes),
            Payload::File(_) => None,
        }
    }

    /// Only for hyper. A file slice needs HTTP/1 with vectored writes, on a socket that calls
    /// [`split_at_view`].
    pub fn into_buf(self) -> PayloadBuf {
        PayloadBuf(self)
    }
}

/// A payload in hyper's queue. A file slice shows only in `chunks_vectored`, so whatever would
/// copy it fails instead.
pub struct PayloadBuf(Payload);

impl Buf for PayloadBuf {
    fn remaining(&self) -> usize {
        self.0.length()
    }

    fn chunk(&self) -> &[u8] {
        match &self.0 {
            Payload::Memory(bytes) => bytes,
            Payload::File(_) => unreachable!("a file slice goes only to a plain HTTP/1 socket"),
        }
    }

    fn chunks_vectored<'a>(&'a self, into: &mut [IoSlice<'a>]) -> usize {
        match (&self.0, into) {
            (Payload::Memory(bytes), into) => bytes.chunks_vectored(into),
            (Payload::File(FileSlice(slice)), [first, ..]) if slice.length() > 0 => {
                OFFERED.with_borrow_mut(|offered| offered.push(Rc::downgrade(slice)));
                // SAFETY: the range lies in a mapping that the slice keeps. The socket takes only
                // its address and length, so a change to the file is never seen through it.
                *first = IoSlice::new(unsafe {
                    let start = slice.view.map.as_ptr().add(slice.start.get());
                    std::slice::from_raw_parts(start, slice.length())
                });
                1
            }
            _ => 0,
        }
    }

    fn advance(&mut self, count: usize) {
        match &mut self.0 {
            Payload::Memory(bytes) => bytes.advance(count),
            Payload::File(FileSlice(slice)) => {
                assert!(count <= slice.length());
                slice.start.set(slice.start.get() + count);
                if let Sending::Reread(_, bytes) = &mut *slice.sending.borrow_mut() {
                    // Lets go of a piece that is spent, since the next waits for that.
                    *bytes = bytes.slice(count..);
                }
            }
        }
    }
}

thread_local! {
    /// The slices whose addresses hyper has taken for the write that it is about to make.
    static OFFERED: RefCell<Vec<Weak<Slice>>> = const { RefCell::new(Vec::new()) };
}

/// The first file slice in a write.
pub enum FilePart {
    Span(FileSpan),
    Evicted(Evicted),
}

/// The part of a file that one write may send.
pub struct FileSpan {
    view: Arc<FileView>,
    pub(super) offset: u64,
    length: usize,
    can_wait: bool,
}

impl FileSpan {
    /// Whether its slice has a fallback, so that what the socket leaves need not be copied.
    pub fn can_wait(&self) -> bool {
        self.can_wait
    }

    pub fn length(&self) -> usize {
        self.length
    }

    /// Appends all but its first `skipped` bytes. It waits for the disk no more than sending would.
    pub fn copy_from(&self, skipped: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        let offset = self.offset + skipped as u64;
        super::read_exact_at(self.file(), offset, self.length - skipped, buffer)
    }

    pub(super) fn file(&self) -> BorrowedFd<'_> {
        self.view.owner.as_fd()
    }
}

/// A slice that has left the page cache. Sending it would wait for the disk, and skip the checksum.
pub struct Evicted(Rc<Slice>);

impl Evicted {
    /// The bytes to send in place of its start.
    pub fn poll_bytes(&self, context: &mut Context) -> Poll<io::Result<Bytes>> {
        let Sending::Reread(pieces, bytes) = &mut *self.0.sending.borrow_mut() else {
            return Poll::Ready(Ok(Bytes::new()));
        };
        while bytes.is_empty() {
            *bytes =
                ready!(pieces.poll_next_unpin(context)).ok_or(io::ErrorKind::UnexpectedEof)??;
        }
        Poll::Ready(Ok(bytes.clone()))
    }
}

/// The buffers ahead of the first that is a file slice, and that one.
pub fn split_at_view<'a, 'b>(buffers: &'a [IoSlice<'b>]) -> (&'a [IoSlice<'b>], Option<FilePart>) {
    let found = OFFERED.with_borrow_mut(|offered| {
        offered.drain(..).find_map(|slice| {
            let slice = slice.upgrade()?;
            let is_it =
                |buffer: &IoSlice| buffer.as_ptr().addr() == slice.address() && !buffer.is_empty();
            Some((buffers.iter().position(is_it)?, slice))
        })
    });
    let Some((index, slice)) = found else {
        return (buffers, None);
    };
    let part = match slice.sendable().min(buffers[index].len()) {
        0 => FilePart::Evicted(Evicted(slice)),
        length => FilePart::Span(FileSpan {
            view: Arc::clone(&slice.view),
            offset: slice.start.get() as u64,
            length,
            can_wait: !matches!(*slice.sending.borrow(), Sending::AtOnce),
        }),
    };
    (&buffers[..index], Some(part))
}
