//! File ranges that pass through hyper as `Bytes` and leave by `sendfile`.
//!
//! hyper hands body buffers to the socket uncopied. A slice of a [`FileView`] is such a buffer,
//! and [`split_at_view`] knows it by its address. Nothing may read a slice
//! in user space: that could wait for the disk, or raise SIGBUS if the file has been truncated.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};
use parking_lot::Mutex;

use super::refusal;
use crate::limited_log;

/// Pages asked about in one `mincore` call.
const PAGES_PER_CALL: usize = 1024;

/// A read-only mapping of a file, which serves only to give its bytes addresses.
pub struct FileView {
    map: Mmap,
    owner: Arc<dyn AsFd + Send + Sync>,
}

impl FileView {
    /// Maps the first `length` bytes. `owner` keeps the descriptor open until the view and all
    /// its slices are gone.
    pub fn map(owner: Arc<dyn AsFd + Send + Sync>, length: u64) -> io::Result<Arc<FileView>> {
        let length = usize::try_from(length).map_err(|_| io::ErrorKind::FileTooLarge)?;
        // SAFETY: a mapping is a hazard if the file changes while its bytes are read in user
        // space. Only the kernel reads these, and it turns a missing page into an error.
        let map = unsafe { MmapOptions::new().len(length).map(&owner.as_fd()) };
        let map = map.inspect_err(|error| {
            limited_log::warn(format_args!(
                "cannot map a cache file, so its hits are copied: {error}"
            ));
        })?;
        Ok(Arc::new(FileView { map, owner }))
    }

    /// Whether sending this range would need no wait for the disk.
    ///
    /// Asks `mincore`, because `cachestat` also counts pages that are still being read.
    pub fn is_resident(&self, offset: u64, length: usize) -> bool {
        let Some(range) = self.range(offset, length) else {
            return false;
        };
        if refusal::is_sendfile_refused() {
            return false;
        }
        let page = rustix::param::page_size();
        let mut states = [0u8; PAGES_PER_CALL];
        let starts = (range.start - range.start % page..range.end).step_by(PAGES_PER_CALL * page);
        starts.into_iter().all(|start| {
            let span = (range.end - start).min(PAGES_PER_CALL * page);
            let address = self.map[start..].as_ptr().cast_mut().cast();
            // SAFETY: the span starts on a page and lies within the mapping, and `states` has a
            // byte for each of its pages.
            let status = unsafe { libc::mincore(address, span, states.as_mut_ptr()) };
            if status != 0 {
                refusal::note_failure("mincore", &io::Error::last_os_error());
                return false;
            }
            let states = &states[..span.div_ceil(page)];
            states.iter().fold(1, |all, state| all & state) == 1
        })
    }

    /// A buffer that `split_at_view` knows, on this thread.
    ///
    /// # Panics
    /// If the range is not within the view.
    pub fn slice(self: &Arc<Self>, offset: u64, length: usize) -> Bytes {
        let range = self.range(offset, length).expect("a range within the view");
        let registry = REGISTRY.with(Arc::clone);
        registry.add(self);
        Bytes::from_owner(Slice {
            view: Arc::clone(self),
            range,
            registry,
        })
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

struct Slice {
    view: Arc<FileView>,
    range: Range<usize>,
    /// That of the thread that made the slice, which need not be the one that drops it.
    registry: Arc<Registry>,
}

impl AsRef<[u8]> for Slice {
    fn as_ref(&self) -> &[u8] {
        &self.view.map[self.range.clone()]
    }
}

impl Drop for Slice {
    fn drop(&mut self) {
        self.registry.remove(&self.view);
    }
}

thread_local! {
    static REGISTRY: Arc<Registry> = Arc::default();
}

/// The views of which one thread has slices out. One a thread, so that workers share no lock.
#[derive(Default)]
struct Registry {
    /// Each view, by address, with the number of its slices.
    views: Mutex<BTreeMap<usize, (Arc<FileView>, usize)>>,
    /// The length of `views`, so that a thread with none takes no lock.
    count: AtomicUsize,
}

impl Registry {
    fn add(&self, view: &Arc<FileView>) {
        let mut views = self.views.lock();
        let entry = views.entry(view.address());
        entry.or_insert_with(|| (Arc::clone(view), 0)).1 += 1;
        self.count.store(views.len(), Relaxed);
    }

    fn remove(&self, view: &FileView) {
        let mut views = self.views.lock();
        if let Entry::Occupied(mut entry) = views.entry(view.address()) {
            entry.get_mut().1 -= 1;
            if entry.get().1 == 0 {
                entry.remove();
            }
        }
        self.count.store(views.len(), Relaxed);
    }
}

/// The part of a file that a slice stands for.
pub struct FileSpan {
    view: Arc<FileView>,
    pub(super) offset: u64,
    length: usize,
}

impl FileSpan {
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

/// The buffers ahead of the first that lies in one of this thread's views, and that one.
pub fn split_at_view<'a, 'b>(buffers: &'a [IoSlice<'b>]) -> (&'a [IoSlice<'b>], Option<FileSpan>) {
    let found = REGISTRY.with(|registry| {
        if registry.count.load(Relaxed) == 0 {
            return None;
        }
        let views = registry.views.lock();
        let mut filled = buffers.iter().enumerate().filter(|(_, b)| !b.is_empty());
        filled.find_map(|(index, buffer)| {
            let address = buffer.as_ptr().addr();
            let (start, (view, _)) = views.range(..=address).next_back()?;
            let span = |offset| FileSpan {
                view: Arc::clone(view),
                offset: offset as u64,
                length: buffer.len(),
            };
            (address - start < view.map.len()).then(|| (index, span(address - start)))
        })
    });
    match found {
        Some((index, span)) => (&buffers[..index], Some(span)),
        None => (buffers, None),
    }
}
