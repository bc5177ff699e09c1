//! The cache directory: its lock, opening and removing its files, and the faults that they show.

mod loss;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::time::Duration;

use parking_lot::Mutex;

pub use loss::Watch;

use super::admission::Refusal;
use super::claim::Trash;
use super::disk::{Access, DiskFile, FileId, FileSystem};
use super::format::names::{FileName, LOCK};
use super::open_files::OpenFiles;
use super::space::Space;
use super::write_queue::WriteQueue;
use crate::clock::Clock;
use crate::descriptors;

/// A locked directory. The open lock file keeps both ids from being used again.
pub struct DirectoryLock {
    _lock: Arc<dyn DiskFile>,
    root: FileId,
    lock_file: FileId,
}

impl DirectoryLock {
    pub fn new(
        disk: &dyn FileSystem,
        root: &Path,
        lock: Arc<dyn DiskFile>,
    ) -> io::Result<DirectoryLock> {
        Ok(DirectoryLock {
            _lock: lock,
            root: disk.file_id(root)?,
            lock_file: disk.file_id(&root.join(LOCK))?,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Loss {
    /// Only the lock file is gone, as after a cleaner of old files.
    Lock,
    Contents,
}

#[derive(Default)]
pub struct FaultCounts {
    pub checksum_failures: AtomicU64,
    pub disk_errors: AtomicU64,
    pub directory_losses: AtomicU64,
}

pub struct Directory {
    pub root: PathBuf,
    pub disk: Arc<dyn FileSystem>,
    pub files: OpenFiles,
    pub faults: FaultCounts,
    clock: Arc<dyn Clock>,
    space: Arc<Space>,
    writes: Arc<WriteQueue>,
    /// `None` once the store has closed.
    lock: Mutex<Option<DirectoryLock>>,
    /// Held while trash is emptied, which must happen in order.
    emptying: Mutex<()>,
    /// A write has failed since the disk was last measured.
    failing: AtomicBool,
    /// It or its lock file was deleted or replaced, and has yet to be taken again.
    lost: AtomicBool,
    /// That loss took all that was stored.
    discarded: AtomicBool,
    /// The second in which a fault was last logged.
    last_report: AtomicU64,
}

impl Directory {
    pub fn new(
        root: PathBuf,
        lock: DirectoryLock,
        disk: Arc<dyn FileSystem>,
        clock: Arc<dyn Clock>,
        space: Arc<Space>,
        writes: Arc<WriteQueue>,
    ) -> Directory {
        Directory {
            root,
            files: OpenFiles::new(disk.descriptor_limit()),
            disk,
            faults: FaultCounts::default(),
            clock,
            space,
            writes,
            lock: Mutex::new(Some(lock)),
            emptying: Mutex::default(),
            failing: false.into(),
            lost: false.into(),
            discarded: false.into(),
            last_report: 0.into(),
        }
    }

    pub fn unlock(&self) {
        self.lock.lock().take();
    }

    pub fn is_failing(&self) -> bool {
        self.failing.load(Relaxed)
    }

    pub fn forgive_failures(&self) {
        self.failing.store(false, Relaxed);
    }

    /// Creating a file also remakes its directory, should somebody have removed that.
    pub fn open_file(&self, name: FileName, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        let path = name.path(&self.root);
        let open = || self.with_descriptor(|| self.disk.open(&path, access));
        match open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && access == Access::Create => {
                self.disk
                    .create_directory(path.parent().unwrap_or(&self.root))?;
                open()
            }
            result => result,
        }
    }

    /// Makes a call that needs a descriptor. If they have run out, closes files and tries again
    /// for a moment. May block.
    pub fn with_descriptor<T>(&self, call: impl Fn() -> io::Result<T>) -> io::Result<T> {
        // The model test must still meet shortages, and cannot wait.
        let pauses: &[Duration] = if cfg!(test) {
            &[Duration::ZERO]
        } else {
            &descriptors::PAUSES
        };
        for &pause in pauses {
            match call() {
                Err(error) if descriptors::ran_out(&error) => self.files.shrink(),
                result => return result,
            }
            self.empty_trash();
            #[allow(clippy::disallowed_methods, reason = "runs on pool and store threads")]
            std::thread::sleep(pause);
        }
        call()
    }

    pub fn list_files(&self, directory: &Path) -> io::Result<Vec<FileName>> {
        let names = self.list_or_clear(directory)?;
        Ok(names
            .iter()
            .filter_map(|name| FileName::parse(name))
            .collect())
    }

    /// An absent directory is an empty one, and a file in its place is removed.
    pub fn list_or_clear(&self, directory: &Path) -> io::Result<Vec<String>> {
        self.disk
            .list(directory)
            .or_else(|error| match error.kind() {
                io::ErrorKind::NotFound => Ok(Vec::new()),
                io::ErrorKind::NotADirectory => self.disk.remove(directory).map(|()| Vec::new()),
                _ => Err(error),
            })
    }

    pub fn empty_trash(&self) {
        let Some(_alone) = self.emptying.try_lock() else {
            return;
        };
        let trash = std::mem::take(&mut *self.space.trash.lock());
        let mut stuck = Vec::new();
        for item in trash {
            match item {
                Trash::Close(file) => drop(file),
                Trash::Remove(..) if self.is_lost() => stuck.push(item),
                Trash::Remove(name, bytes) => match self.remove_file(name) {
                    Ok(()) => {
                        self.space.release(bytes);
                        self.writes.note_progress();
                    }
                    Err(error) => {
                        self.report(name, &error);
                        stuck.push(Trash::Remove(name, bytes));
                    }
                },
            }
        }
        self.space.trash.lock().append(&mut stuck);
    }

    /// A segment's dead list goes after the segment, or its purged records would come back after a restart.
    pub fn remove_file(&self, name: FileName) -> io::Result<()> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.disk.remove(&name.path(&self.root)) {
            Err(error) if !matches!(error.kind(), NotFound | NotADirectory) => Err(error),
            _ => match name {
                FileName::Segment(id, _) => self.remove_file(FileName::DeadList(id)),
                _ => Ok(()),
            },
        }
    }

    pub fn report(&self, name: FileName, error: &io::Error) {
        self.report_at(&name.path(&self.root), error);
    }

    /// Counts a fault, and logs at most one a second.
    pub fn report_at(&self, path: &Path, error: &io::Error) {
        let counter = match error.kind() {
            io::ErrorKind::InvalidData => &self.faults.checksum_failures,
            _ => &self.faults.disk_errors,
        };
        counter.fetch_add(1, Relaxed);
        let now = self.clock.now().0 / 1000;
        if self.last_report.swap(now, Relaxed) != now {
            tracing::warn!("cache file {}: {error}", path.display());
        }
    }

    /// Stops new fills for a moment, so that a bad disk is not asked once a request.
    pub fn write_failed(&self, name: FileName, error: &io::Error) -> Refusal {
        self.report(name, error);
        self.failing.store(true, Relaxed);
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Refusal::NoSpace,
            _ => Refusal::DiskError,
        }
    }

    pub fn is_lost(&self) -> bool {
        self.lost.load(SeqCst)
    }

    /// `Err` if the system will not say, which is no reason to give a cache up.
    fn file_id(&self, path: &Path) -> io::Result<Option<FileId>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.disk.file_id(path) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            id => id.map(Some),
        }
    }

    fn find_loss(&self) -> io::Result<Option<Loss>> {
        let ids = (self.lock.lock().as_ref()).map(|held| (held.root, held.lock_file));
        let Some((root, lock_file)) = ids else {
            return Ok(None);
        };
        Ok(match self.file_id(&self.root.join(LOCK))? {
            Some(id) if id == lock_file && self.file_id(&self.root)? == Some(root) => None,
            None if self.file_id(&self.root)? == Some(root) => Some(Loss::Lock),
            // Whoever made another lock file may have changed anything.
            _ => Some(Loss::Contents),
        })
    }

    /// Whether the files at our path are ours to write, as of now rather than the flusher's last look.
    pub fn check_directory(&self) -> io::Result<()> {
        if self.lock.lock().is_none() {
            return Err(io::Error::other("the cache directory is unlocked"));
        }
        let has_lost_contents = self.is_lost() && self.discarded.load(SeqCst);
        match has_lost_contents || matches!(self.find_loss(), Ok(Some(Loss::Contents))) {
            true => Err(io::Error::other(
                "the cache directory was deleted or replaced",
            )),
            false => Ok(()),
        }
    }
}
