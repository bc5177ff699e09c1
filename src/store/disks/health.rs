//! Watches every call to a disk, to tell when it has stalled or is failing.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::pool::{CacheFile, ReadMode};
use crate::store::disk::{FileId, is_shortage};
use crate::store::{Access, DiskFile, FileSystem, Stamp, Volume};

/// A disk has stalled when a call has taken this long, and no slow one has ended meanwhile.
pub const STALL_TIME: Duration = Duration::from_secs(5);
/// A quicker call may have been answered from memory, so it does not show that the disk works.
const SLOW_CALL: Duration = Duration::from_millis(100);
/// A disk is failing when it has had this many errors in this time.
const ERRORS: (usize, Duration) = (3, Duration::from_secs(10));

#[derive(Default)]
pub struct Health(Mutex<Calls>);

#[derive(Default)]
struct Calls {
    /// When each began, by number.
    running: BTreeMap<u64, Instant>,
    count: u64,
    last_slow: Option<Instant>,
    errors: VecDeque<(Instant, String)>,
}

/// False for what says only that a file is absent, short or in the way.
fn blames_the_disk(error: &io::Error) -> bool {
    use ErrorKind::*;
    !is_shortage(error)
        && !matches!(
            error.kind(),
            NotFound
                | AlreadyExists
                | IsADirectory
                | NotADirectory
                | DirectoryNotEmpty
                | UnexpectedEof
                | InvalidData
                | InvalidInput
                | WouldBlock
        )
}

impl Health {
    /// Counts `call` as running until it returns.
    pub fn time<T>(&self, call: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let number = {
            let mut calls = self.0.lock();
            calls.count += 1;
            let number = calls.count;
            calls.running.insert(number, start);
            number
        };
        let result = call();
        let (now, mut calls) = (Instant::now(), self.0.lock());
        calls.running.remove(&number);
        if now - start >= SLOW_CALL {
            calls.last_slow = Some(now);
        }
        result
    }

    fn watch<T>(&self, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let result = self.time(call);
        if let Some(error) = result.as_ref().err().filter(|it| blames_the_disk(it)) {
            let errors = &mut self.0.lock().errors;
            errors.truncate(ERRORS.0 - 1);
            errors.push_front((Instant::now(), error.to_string()));
        }
        result
    }

    pub fn is_stalled(&self) -> bool {
        self.has_stalled_for(STALL_TIME)
    }

    pub fn has_stalled_for(&self, time: Duration) -> bool {
        let calls = self.0.lock();
        let oldest = calls.running.first_key_value().map(|(_, start)| *start);
        oldest.is_some_and(|start| start.max(calls.last_slow.unwrap_or(start)).elapsed() >= time)
    }

    /// The latest error, if it is failing.
    pub fn failure(&self) -> Option<String> {
        let calls = self.0.lock();
        let (oldest, _) = calls.errors.get(ERRORS.0 - 1)?;
        (oldest.elapsed() < ERRORS.1).then(|| calls.errors[0].1.clone())
    }
}

/// A file system whose calls a `Health` sees.
pub struct WatchedFileSystem {
    inner: Arc<dyn FileSystem>,
    health: Arc<Health>,
    /// The directory of one disk among several.
    root: Option<(PathBuf, FileId)>,
    /// How many disks share the process's descriptors.
    disks: u64,
}

impl WatchedFileSystem {
    pub fn new(inner: Arc<dyn FileSystem>, health: Arc<Health>) -> WatchedFileSystem {
        WatchedFileSystem {
            inner,
            health,
            root: None,
            disks: 1,
        }
    }

    /// For one of this many disks, whose directory exists.
    pub fn among(self, disks: usize, root: &Path) -> io::Result<WatchedFileSystem> {
        Ok(WatchedFileSystem {
            root: Some((root.into(), self.inner.file_id(root)?)),
            disks: disks as u64,
            ..self
        })
    }
}

impl FileSystem for WatchedFileSystem {
    /// Only under the directory that was opened. What is left after an unmount is another disk.
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        if let Some((root, id)) = &self.root
            && self.file_id(root)? != *id
        {
            return Err(ErrorKind::NotFound.into());
        }
        self.health.watch(|| self.inner.create_directory(path))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.health.watch(|| self.inner.list(path))
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.health.watch(|| self.inner.sync_directory(path))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(WatchedFile {
            inner: self.health.watch(|| self.inner.open(path, access))?,
            health: self.health.clone(),
        }))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.health.watch(|| self.inner.remove(path))
    }

    fn allocated(&self, path: &Path) -> io::Result<u64> {
        self.health.watch(|| self.inner.allocated(path))
    }

    fn volume(&self, path: &Path) -> io::Result<Volume> {
        self.health.watch(|| self.inner.volume(path))
    }

    fn descriptor_limit(&self) -> u64 {
        self.inner.descriptor_limit() / self.disks
    }

    fn file_id(&self, path: &Path) -> io::Result<FileId> {
        self.health.watch(|| self.inner.file_id(path))
    }
}

struct WatchedFile {
    inner: Arc<dyn DiskFile>,
    health: Arc<Health>,
}

impl CacheFile for WatchedFile {
    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        (self.health).watch(|| self.inner.read_at(offset, length, buffer))
    }

    fn read_resident(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> bool {
        self.inner.read_resident(offset, length, buffer)
    }

    fn will_read(&self, offset: u64, length: usize) -> Option<BorrowedFd<'_>> {
        self.inner.will_read(offset, length)
    }

    fn read_parts(
        &self,
        offset: u64,
        length: usize,
        parts: &mut [&mut [u8]],
        mode: ReadMode,
    ) -> io::Result<()> {
        let mut read = || self.inner.read_parts(offset, length, parts, mode);
        match mode {
            ReadMode::Resident => read(),
            _ => self.health.watch(read),
        }
    }
}

impl DiskFile for WatchedFile {
    fn write_at(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        self.health.watch(|| self.inner.write_at(offset, parts))
    }

    fn write_direct(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        self.health.watch(|| self.inner.write_direct(offset, parts))
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.health.watch(|| self.inner.set_length(length))
    }

    fn sync(&self) -> io::Result<()> {
        self.health.watch(|| self.inner.sync())
    }

    fn stamp(&self) -> io::Result<Stamp> {
        self.inner.stamp()
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.inner.try_lock()
    }

    fn descriptor(self: Arc<Self>) -> Option<Arc<dyn AsFd + Send + Sync>> {
        self.inner.clone().descriptor()
    }
}
