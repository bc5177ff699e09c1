//! The seam between the store and the file system, where tests stall, fail and tear.
#![allow(clippy::disallowed_methods, reason = "runs on pool and store threads")]

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{Advice, FallocateFlags, OFlags};
use rustix::io::Errno;

use crate::descriptors;
use crate::pool::CacheFile;
use crate::sys;

const XFS_SUPER_MAGIC: u32 = 0x5846_5342;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Like `Write`, and makes the file if it is absent.
    Create,
}

/// A file system's figures, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Volume {
    pub size: u64,
    pub free: u64,
    pub block: u64,
}

/// Changes whenever anybody writes to a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub length: u64,
    pub modified: (i64, i64),
}

/// A device and an inode number.
pub type FileId = (u64, u64);

pub trait FileSystem: Send + Sync {
    /// Makes its parents too. An existing directory is no error.
    fn create_directory(&self, path: &Path) -> io::Result<()>;
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    fn sync_directory(&self, path: &Path) -> io::Result<()>;
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn DiskFile>>;
    /// Removes a file or an empty directory.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// The bytes in the blocks of a file, or of a directory's own entries.
    fn allocated(&self, path: &Path) -> io::Result<u64>;
    fn volume(&self, path: &Path) -> io::Result<Volume>;

    fn descriptor_limit(&self) -> u64 {
        descriptors::limit()
    }

    fn file_id(&self, path: &Path) -> io::Result<FileId> {
        fs::metadata(path).map(|metadata| (metadata.dev(), metadata.ino()))
    }
}

pub trait DiskFile: CacheFile {
    /// Writes all the parts, one after the other.
    fn write_at(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()>;
    /// The same, past the page cache where the file system allows. The offset, and each part's
    /// address and length, are whole blocks.
    fn write_direct(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()>;
    fn set_length(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Never waits for the disk: an open file's inode is in memory.
    fn stamp(&self) -> io::Result<Stamp>;
    /// False if somebody else holds the lock. Closing the file releases it.
    fn try_lock(&self) -> io::Result<bool>;
    /// What `sendfile` needs, if this is a real file.
    fn descriptor(self: Arc<Self>) -> Option<Arc<dyn AsFd + Send + Sync>>;
}

pub(super) fn read(
    file: &(impl CacheFile + ?Sized),
    offset: u64,
    length: usize,
) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    file.read_at(offset, length, &mut bytes)?;
    Ok(bytes)
}

/// The bytes in `range` of the parts, taken one after the other.
pub(super) fn cut<'a>(parts: &[&'a [u8]], range: Range<usize>) -> Vec<&'a [u8]> {
    let mut start = 0;
    let parts = parts.iter().map(|part| {
        let within = |offset: usize| offset.saturating_sub(start).min(part.len());
        let wanted = &part[within(range.start)..within(range.end)];
        start += part.len();
        wanted
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// Whether an error says that the process is short of something, and nothing about the file.
pub(super) fn is_shortage(error: &io::Error) -> bool {
    descriptors::ran_out(error) || Errno::from_io_error(error) == Some(Errno::NOMEM)
}

pub(super) fn damaged(cause: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

pub struct RealFileSystem;

impl FileSystem for RealFileSystem {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        let file = OpenOptions::new()
            .read(true)
            .write(access != Access::Read)
            .create(access == Access::Create)
            .mode(0o600)
            .open(path)?;
        descriptors::note_opened(&file);
        // Both are only hints. Read-ahead would fetch neighbours that nobody asked for, and
        // updating the access time could make a read on an event loop wait.
        let _ = rustix::fs::fadvise(&file, 0, None, Advice::Random);
        let _ = rustix::fs::fcntl_setfl(&file, OFlags::NOATIME);
        Ok(Arc::new(file))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        match fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::IsADirectory => fs::remove_dir(path),
            result => result,
        }
    }

    fn allocated(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path)?.blocks() * 512)
    }

    fn volume(&self, path: &Path) -> io::Result<Volume> {
        let figures = rustix::fs::statvfs(path)?;
        let bytes = |blocks: u64| blocks.saturating_mul(figures.f_frsize);
        Ok(Volume {
            size: bytes(figures.f_blocks),
            // A file system without a limit, such as ramfs, reports no blocks at all.
            free: match figures.f_blocks {
                0 => u64::MAX,
                _ => bytes(figures.f_bavail),
            },
            // Network file systems report their transfer size here.
            block: figures.f_frsize.clamp(4096, 64 << 10),
        })
    }
}

/// XFS gives a file that grows through the page cache up to as many blocks again, and keeps them
/// while it is open. It adds none to a write whose blocks were allocated beforehand.
fn allocate(file: BorrowedFd, offset: u64, parts: &[&[u8]]) {
    if rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type as u32 == XFS_SUPER_MAGIC) {
        let length = parts.iter().map(|part| part.len() as u64).sum();
        // If there is no room, the write will say so.
        let _ = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, offset, length);
    }
}

impl DiskFile for File {
    fn write_at(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        allocate(self.as_fd(), offset, parts);
        sys::write_all_at(self.as_fd(), offset, parts)
    }

    fn write_direct(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        sys::directly(
            self.as_fd(),
            OFlags::WRONLY,
            |file, is_direct| match is_direct {
                true => sys::write_all_at(file, offset, parts),
                false => self.write_at(offset, parts),
            },
        )
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn stamp(&self) -> io::Result<Stamp> {
        let metadata = self.metadata()?;
        Ok(Stamp {
            length: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        })
    }

    fn try_lock(&self) -> io::Result<bool> {
        match File::try_lock(self) {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn descriptor(self: Arc<Self>) -> Option<Arc<dyn AsFd + Send + Sync>> {
        Some(self)
    }
}
