//! The real disk, with a gate in front of every call that may wait.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use larder::internals::pool::{CacheFile, ReadMode};
use larder::internals::store::{Access, DiskFile, FileSystem, RealFileSystem, Stamp, Volume};
use parking_lot::Mutex;

use super::Gate;

/// A call that is about to be made.
pub struct DiskCall<'a> {
    pub name: &'static str,
    pub thread: &'a str,
    pub path: &'a Path,
    /// Of a read or a write.
    pub length: usize,
}

type Selector = fn(&DiskCall) -> bool;

/// Clones are the same disk.
#[derive(Clone, Default)]
pub struct StallingDisk {
    pub gate: Gate,
    stalled: Arc<Mutex<Option<Selector>>>,
    on_event_loops: Arc<Mutex<Vec<&'static str>>>,
}

impl StallingDisk {
    /// The chosen calls wait at the gate, and nothing counts as resident, until `recover`.
    pub fn stall(&self, which: Selector) {
        self.gate.close();
        *self.stalled.lock() = Some(which);
    }

    pub fn recover(&self) {
        *self.stalled.lock() = None;
        self.gate.open();
    }

    /// The calls, closes included, that an event loop has made and should not have.
    pub fn calls_on_event_loops(&self) -> Vec<&'static str> {
        self.on_event_loops.lock().clone()
    }

    fn enter(&self, path: &Path, name: &'static str, length: usize) {
        let current = thread::current();
        let thread = current.name().unwrap_or_default();
        if thread.starts_with("worker-") || thread == "admin" {
            self.on_event_loops.lock().push(name);
        }
        let stalled = *self.stalled.lock();
        if stalled.is_some_and(|which| {
            which(&DiskCall {
                name,
                thread,
                path,
                length,
            })
        }) {
            self.gate.pass();
        }
    }
}

impl FileSystem for StallingDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.enter(path, "create_directory", 0);
        RealFileSystem.create_directory(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.enter(path, "list", 0);
        RealFileSystem.list(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.enter(path, "sync_directory", 0);
        RealFileSystem.sync_directory(path)
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        self.enter(path, "open", 0);
        let (file, disk) = (RealFileSystem.open(path, access)?, self.clone());
        Ok(Arc::new(StallingFile {
            file,
            disk,
            path: path.into(),
        }))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.enter(path, "remove", 0);
        RealFileSystem.remove(path)
    }

    fn allocated(&self, path: &Path) -> io::Result<u64> {
        self.enter(path, "allocated", 0);
        RealFileSystem.allocated(path)
    }

    fn volume(&self, path: &Path) -> io::Result<Volume> {
        self.enter(path, "volume", 0);
        RealFileSystem.volume(path)
    }
}

struct StallingFile {
    file: Arc<dyn DiskFile>,
    disk: StallingDisk,
    path: PathBuf,
}

impl CacheFile for StallingFile {
    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.disk.enter(&self.path, "read", length);
        self.file.read_at(offset, length, buffer)
    }

    fn read_resident(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> bool {
        self.disk.stalled.lock().is_none() && self.file.read_resident(offset, length, buffer)
    }

    fn read_parts(
        &self,
        offset: u64,
        length: usize,
        parts: &mut [&mut [u8]],
        mode: ReadMode,
    ) -> io::Result<()> {
        match mode {
            ReadMode::Resident if self.disk.stalled.lock().is_some() => {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            ReadMode::Resident => {}
            ReadMode::Buffered => self.disk.enter(&self.path, "read", length),
            ReadMode::Direct => self.disk.enter(&self.path, "read_direct", length),
        }
        self.file.read_parts(offset, length, parts, mode)
    }
}

impl DiskFile for StallingFile {
    fn write_at(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        self.disk.enter(
            &self.path,
            "write",
            parts.iter().map(|part| part.len()).sum(),
        );
        self.file.write_at(offset, parts)
    }

    fn write_direct(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        self.disk.enter(
            &self.path,
            "write_direct",
            parts.iter().map(|part| part.len()).sum(),
        );
        self.file.write_direct(offset, parts)
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.disk.enter(&self.path, "set_length", 0);
        self.file.set_length(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.enter(&self.path, "sync", 0);
        self.file.sync()
    }

    fn stamp(&self) -> io::Result<Stamp> {
        self.file.stamp()
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.file.try_lock()
    }

    fn descriptor(self: Arc<Self>) -> Option<Arc<dyn AsFd + Send + Sync>> {
        self.file.clone().descriptor()
    }
}

impl Drop for StallingFile {
    fn drop(&mut self) {
        self.disk.enter(&self.path, "close", 0);
    }
}
