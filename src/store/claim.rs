//! A file exists, and counts against the bound, for as long as anything refers to it.
//!
//! The last reference often drops on an event loop, so closing and removing are left to the flusher.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::disk::DiskFile;
use super::format::names::FileName;
use super::space::{Reservation, Space};
use crate::pool::{CacheFile, ReadMode};
use crate::sys::FileView;

/// This much trash is worth waking the flusher for: it may be holding descriptors.
const TRASH_TO_WAKE: usize = 16;

pub enum Trash {
    Close(Arc<dyn DiskFile>),
    Remove(FileName, u64),
}

fn add_to_trash(space: &Space, item: Trash) {
    let mut trash = space.trash.lock();
    trash.push(item);
    if trash.len() >= TRASH_TO_WAKE || space.wanted() > 0 {
        space.wake_flusher();
    }
}

/// A file's share of the bound. Dropping it removes the file, unless the store has closed.
pub struct Claim {
    pub name: FileName,
    bytes: AtomicU64,
    space: Arc<Space>,
}

impl Claim {
    pub fn new(name: FileName, mut reservation: Reservation) -> Claim {
        Claim {
            name,
            bytes: AtomicU64::new(std::mem::take(&mut reservation.bytes)),
            space: Arc::clone(&reservation.space),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn grow(&self, mut reservation: Reservation) {
        self.bytes
            .fetch_add(std::mem::take(&mut reservation.bytes), Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        add_to_trash(&self.space, Trash::Remove(self.name, self.bytes()));
    }
}

/// An open file, which keeps its claim alive.
pub struct Handle {
    /// Taken only by `drop`.
    file: Option<Arc<dyn DiskFile>>,
    claim: Arc<Claim>,
}

impl Handle {
    pub fn new(file: Arc<dyn DiskFile>, claim: &Arc<Claim>) -> Arc<Handle> {
        let (file, claim) = (Some(file), Arc::clone(claim));
        Arc::new(Handle { file, claim })
    }

    pub fn file(&self) -> &Arc<dyn DiskFile> {
        self.file
            .as_ref()
            .expect("a handle has its file until it drops")
    }

    /// `None` if the file cannot be mapped.
    pub fn map(self: &Arc<Self>, length: u64) -> Option<Arc<FileView>> {
        let mapped = Mapped {
            descriptor: Arc::clone(self.file()).descriptor()?,
            _handle: Arc::clone(self),
        };
        FileView::map(Arc::new(mapped), length).ok()
    }
}

/// A mapping's hold on the file. The handle drops last, so the flusher does the closing.
struct Mapped {
    descriptor: Arc<dyn AsFd + Send + Sync>,
    _handle: Arc<Handle>,
}

impl AsFd for Mapped {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Trash is emptied in order, so the file is closed before its bytes are released.
        if let Some(file) = self.file.take() {
            add_to_trash(&self.claim.space, Trash::Close(file));
        }
    }
}

impl CacheFile for Handle {
    fn will_read(&self, offset: u64, length: usize) -> Option<BorrowedFd<'_>> {
        self.file().will_read(offset, length)
    }

    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.file().read_at(offset, length, buffer)
    }

    fn read_resident(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> bool {
        self.file().read_resident(offset, length, buffer)
    }

    fn read_parts(
        &self,
        offset: u64,
        length: usize,
        parts: &mut [&mut [u8]],
        mode: ReadMode,
    ) -> io::Result<()> {
        self.file().read_parts(offset, length, parts, mode)
    }
}
