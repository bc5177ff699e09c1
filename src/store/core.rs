//! The store's state. Its methods are synchronous, and each module adds those of its own job.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use parking_lot::{Mutex, RwLock};

use super::admission::Refusal;
use super::directory::DirectoryLock;
use super::disk::{Access, Disk, DiskFile};
use super::fills::Fills;
use super::format::names::FileName;
use super::index::Index;
use super::key::Salt;
use super::lazy::LazyHeads;
use super::log::Log;
use super::open_files::OpenFiles;
use super::purge::{Journal, Rules};
use super::segment::Segment;
use super::space::Space;
use super::stats::Counters;
use super::tickets::Tickets;
use crate::buffers::Budget;
use crate::clock::Clock;

/// Its order is the same in every run, which the model test needs. Keys are never a client's.
pub type Map<K, V> = std::collections::HashMap<K, V, FixedState>;

#[derive(Default)]
pub struct State {
    /// The index is complete.
    pub readable: AtomicBool,
    /// Orphans are gone too, so all that is on disk is accounted for.
    pub writable: AtomicBool,
    pub closing: AtomicBool,
    /// Something has been offered for storing. Until then only a stated size evicts.
    pub demand: AtomicBool,
    /// Eviction has tried everything, so waiting for room is pointless.
    pub exhausted: AtomicBool,
    /// A write has failed since the disk was last measured.
    pub failing: AtomicBool,
    /// The directory or its lock file was deleted or replaced, and has yet to be taken again.
    pub lost: AtomicBool,
    /// That loss took all that was stored.
    pub discarded: AtomicBool,
    /// Bytes in batches that are not yet written.
    pub pending: AtomicU64,
    /// Writes that wait for the flusher.
    pub waiting_writes: AtomicU64,
    /// Counts the writes and removals that the disk has finished.
    pub disk_progress: AtomicU64,
    /// One more than that count, as it was when a wait last found the disk stalled.
    pub stalled_at: AtomicU64,
    /// Segments that start-up found damaged.
    pub damaged_at_start: AtomicU64,
    /// The second in which a fault was last logged.
    last_report: AtomicU64,
}

pub struct Core {
    pub(super) root: PathBuf,
    pub(super) disk: Arc<dyn Disk>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) salt: Salt,
    /// `CHUNK`, but for the model test, whose bodies are tiny.
    pub(super) chunk: u64,
    /// Likewise `ALIGNMENT`.
    pub(super) alignment: u64,
    pub(super) buffers: Arc<Budget>,
    pub(super) max_entries: u64,
    pub(super) state: State,
    pub(super) space: Arc<Space>,
    pub(super) fills: Fills,
    pub(super) tickets: Arc<Tickets>,
    pub(super) index: Index,
    /// Held for every change to the index but a hit.
    pub(super) log: Mutex<Log>,
    /// By number.
    pub(super) segments: RwLock<Map<u32, Arc<Segment>>>,
    pub(super) lazy_heads: Mutex<LazyHeads>,
    pub(super) rules: Rules,
    pub(super) journal: Journal,
    pub(super) files: OpenFiles,
    pub(super) counters: Counters,
    /// `None` once the store has closed.
    pub(super) directory_lock: Mutex<Option<DirectoryLock>>,
    /// Held while trash is emptied, which must happen in order.
    pub(super) emptying: Mutex<()>,
    /// See `Store::while_held`.
    pub(super) upkeep: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Core {
    pub(super) fn seconds(&self) -> u32 {
        u32::try_from(self.clock.now().0 / 1000).unwrap_or(u32::MAX)
    }

    pub(super) fn check_open(&self) -> io::Result<()> {
        match self.state.closing.load(Relaxed) {
            true => Err(io::Error::other("the cache is closing")),
            false => Ok(()),
        }
    }

    /// Creating a file also remakes its directory, should somebody have removed that.
    pub(super) fn open_file(
        &self,
        name: FileName,
        access: Access,
    ) -> io::Result<Arc<dyn DiskFile>> {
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

    pub(super) fn report(&self, name: FileName, error: &io::Error) {
        self.report_at(&name.path(&self.root), error);
    }

    /// Counts a fault, and logs at most one a second.
    pub(super) fn report_at(&self, path: &Path, error: &io::Error) {
        let counter = match error.kind() {
            io::ErrorKind::InvalidData => &self.counters.checksum_failures,
            _ => &self.counters.disk_errors,
        };
        counter.fetch_add(1, Relaxed);
        let now = self.seconds().into();
        if self.state.last_report.swap(now, Relaxed) != now {
            tracing::warn!("cache file {}: {error}", path.display());
        }
    }

    /// Stops new fills for a moment, so that a bad disk is not asked once a request.
    pub(super) fn write_failed(&self, name: FileName, error: &io::Error) -> Refusal {
        self.report(name, error);
        self.state.failing.store(true, Relaxed);
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Refusal::NoSpace,
            _ => Refusal::DiskError,
        }
    }
}
