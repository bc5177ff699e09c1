//! Taking a directory over, and giving it back.

use std::io;
use std::io::ErrorKind::{IsADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::*;
use std::time::{Duration, Instant};

use super::core::{Core, Lifecycle};
use super::directory::{Directory, DirectoryLock};
use super::disk::{Access, FileSystem};
use super::format::VERSION;
use super::format::journal::{Decoded, Manifest, Rule};
use super::format::names::{self, BODIES, FileName, JOURNALS, LOCK, SEGMENTS};
use super::key::Salt;
use super::log::Log;
use super::purge::{Journal, LEASE};
use super::space::Space;
use super::stats::Counters;
use super::tickets::Tickets;
use super::write_queue::WriteQueue;
use crate::buffers::Budget;
use crate::clock::Clock;

const DEFAULT_SIZE: u64 = 10 << 30;
const MIN_SIZE: u64 = 256 << 10;
const MIN_OBJECTS: u64 = 16;

/// How long closing may spend on lazy heads.
const LAZY_HEADS_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Options {
    pub directory: PathBuf,
    /// Only if the user stated it. Otherwise what the directory remembers, or 10 GiB.
    pub max_size: Option<u64>,
    /// By default 1% of the file system, and at most 1 GiB.
    pub min_free: Option<u64>,
    /// Remembered like the size. By default one for each KiB, and at most 128 Mi.
    pub max_objects: Option<u64>,
    /// Text for the directory to remember. `None` keeps what it has.
    pub settings: Option<String>,
    pub buffers: Arc<Budget>,
    /// Then a directory that is deleted or replaced is not taken over again.
    pub is_one_of_several: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cache directory {} is in use by another larder process", .0.display())]
    Locked(PathBuf),
    #[error("{} is not a cache directory: it holds {name:?}; choose an empty or new one", .directory.display())]
    Foreign { directory: PathBuf, name: String },
    #[error("cache directory {} has format {version}, and this larder reads formats up to {VERSION}", .directory.display())]
    Format { directory: PathBuf, version: u32 },
    #[error("cache directory {} is a copy of {}: empty one of the two", .0.display(), .1.display())]
    Copy(PathBuf, PathBuf),
    #[error("a cache of {0} bytes is too small: the least is 256 KiB")]
    TooSmall(u64),
    #[error("cannot use cache directory {}: {cause}", .directory.display())]
    Io {
        directory: PathBuf,
        cause: io::Error,
    },
}

impl OpenError {
    pub(super) fn io(directory: &Path, cause: io::Error) -> OpenError {
        let directory = directory.into();
        OpenError::Io { directory, cause }
    }
}

pub fn check_size(max_size: Option<u64>) -> Result<(), OpenError> {
    let too_small = max_size.filter(|&size| size < MIN_SIZE);
    too_small.map_or(Ok(()), |size| Err(OpenError::TooSmall(size)))
}

/// What is random or fixed in a real store, and chosen in the model test.
pub(super) struct Parameters {
    /// For a new directory.
    pub salt: Salt,
    pub chunk: u64,
    pub alignment: u64,
}

/// The newest sound copy of the journal, and which copy that is.
pub(super) fn read_journal(
    disk: &dyn FileSystem,
    root: &Path,
) -> Result<Option<(Manifest, Vec<Rule>, usize)>, OpenError> {
    let mut sound = Vec::new();
    let mut obstacle = None;
    for copy in 0..JOURNALS.len() {
        match Journal::read_copy(disk, root, copy) {
            Ok(Decoded::Sound(manifest, rules)) => sound.push((manifest, rules, copy)),
            Ok(Decoded::OtherVersion(version)) => {
                return Err(OpenError::Format {
                    directory: root.into(),
                    version,
                });
            }
            Ok(Decoded::Damaged) => {}
            Err(error) if matches!(error.kind(), NotFound | IsADirectory) => {}
            Err(error) => obstacle = Some(error),
        }
    }
    match obstacle {
        // The wrong user or a passing fault, perhaps. Neither is a reason to start afresh.
        Some(cause) if sound.is_empty() => Err(OpenError::io(root, cause)),
        _ => Ok(sound
            .into_iter()
            .max_by_key(|(manifest, ..)| manifest.generation)),
    }
}

/// Recognises what is left of a cache that has lost its lock and both journals.
fn holds_only_cache_files(disk: &dyn FileSystem, directory: &Path) -> bool {
    let is_ours = |name: &String| {
        FileName::parse(name).is_some()
            || name.len() == 2 && holds_only_cache_files(disk, &directory.join(name))
    };
    disk.list(directory)
        .is_ok_and(|names| names.iter().all(is_ours))
}

/// For a new directory, or one that has lost both copies of its journal. Nothing then shows which
/// of its records were purged, so the watermark is set above them all.
fn new_manifest(disk: &dyn FileSystem, root: &Path, by_clock: u64, salt: Salt) -> Manifest {
    let old_files = disk.list(&root.join(SEGMENTS)).unwrap_or_default();
    let ids = old_files
        .iter()
        .filter_map(|name| FileName::parse(name))
        .map(FileName::id);
    let above_old_files = ids.filter(|&id| id < 1 << 63).max().map(|id| id + LEASE);
    if above_old_files.is_some() {
        tracing::warn!(
            "cache directory {} has lost its journal: starting empty",
            root.display()
        );
    }
    let first = above_old_files.unwrap_or(1).max(by_clock);
    Manifest {
        generation: 0,
        ceiling: first,
        max_size: DEFAULT_SIZE,
        max_objects: 0,
        watermark: first,
        salt,
        settings: String::new(),
        proofs: Default::default(),
        notes: Default::default(),
        holds: None,
    }
}

fn max_entries(manifest: &Manifest) -> u64 {
    match manifest.max_objects {
        0 => crate::eviction::default_max_objects(manifest.max_size),
        stated => stated,
    }
}

/// Makes the directory if need be, and locks it unless it holds anything but a cache of our format.
pub(super) fn lock_directory(
    disk: &dyn FileSystem,
    root: &Path,
) -> Result<DirectoryLock, OpenError> {
    let failed = |cause| OpenError::io(root, cause);
    disk.create_directory(root).map_err(failed)?;
    let names = disk.list(root).map_err(failed)?;
    let was_cache = names.iter().any(|name| names::marks_a_cache(name));
    let is_ours = |name: &str| match name {
        SEGMENTS | BODIES => was_cache || holds_only_cache_files(disk, &root.join(name)),
        _ => names::marks_a_cache(name),
    };
    // First, since a newer format may well have files that this one does not know.
    if let Err(error @ OpenError::Format { .. }) = read_journal(disk, root) {
        return Err(error);
    }
    let is_foreign = |name: &&String| !is_ours(name) && !names::is_harmless(name);
    if let Some(name) = names.iter().filter(is_foreign).min() {
        return Err(OpenError::Foreign {
            directory: root.into(),
            name: name.clone(),
        });
    }
    let lock = disk
        .open(&root.join(LOCK), Access::Create)
        .map_err(failed)?;
    if !lock.try_lock().map_err(failed)? {
        return Err(OpenError::Locked(root.into()));
    }
    DirectoryLock::new(disk, root, lock).map_err(failed)
}

impl Core {
    /// Locks the directory and reads its journal. `load_index` does the rest.
    pub(super) fn open(
        options: Options,
        disk: Arc<dyn FileSystem>,
        clock: Arc<dyn Clock>,
        parameters: Parameters,
    ) -> Result<Arc<Core>, OpenError> {
        let root = options.directory;
        let failed = |cause| OpenError::io(&root, cause);
        check_size(options.max_size)?;
        let directory_lock = lock_directory(&*disk, &root)?;
        let volume = disk.volume(&root).map_err(failed)?;

        // Numbers follow the clock too, which keeps runs apart even if every file is lost.
        let by_clock = clock.now().0.min(1 << 42) << 20;
        let (mut manifest, rules, newest) = read_journal(&*disk, &root)?.unwrap_or_else(|| {
            (
                new_manifest(&*disk, &root, by_clock, parameters.salt),
                Vec::new(),
                1,
            )
        });
        manifest.max_size = options.max_size.unwrap_or(manifest.max_size);
        manifest.max_objects = options
            .max_objects
            .map_or(manifest.max_objects, |count| count.max(MIN_OBJECTS));
        manifest.settings = options.settings.unwrap_or(manifest.settings);

        let (capacity, salt, first) = (
            manifest.max_size,
            manifest.salt,
            manifest.ceiling.max(by_clock),
        );
        let max_entries = max_entries(&manifest);
        let journal = Journal::new(manifest, newest, volume.block);
        let journals = 2 * journal.allowance();
        let space = Arc::new(Space::new(capacity, options.min_free, volume, journals));
        let tickets = Arc::new(Tickets::new(first));
        let writes = Arc::new(WriteQueue::new(space.clone(), options.buffers));
        let directory = Arc::new(Directory::new(
            root,
            directory_lock,
            disk,
            clock.clone(),
            space.clone(),
            writes.clone(),
        ));
        let log = Log::new(
            max_entries,
            parameters.alignment,
            space.clone(),
            tickets.clone(),
            writes.clone(),
            directory.clone(),
        );
        let core = Arc::new(Core {
            clock,
            salt,
            chunk: parameters.chunk,
            alignment: parameters.alignment,
            is_one_of_several: options.is_one_of_several,
            state: Lifecycle::default(),
            counters: Counters::default(),
            upkeep: Default::default(),
            space,
            tickets,
            writes,
            directory,
            log,
            evictor: Default::default(),
            fills: Default::default(),
            rules: Default::default(),
            journal,
        });
        rules.iter().for_each(|rule| core.enforce(rule));
        core.defer(rules);
        // On a full or failing disk, what is there is still served. Nothing new is stored until
        // a later attempt has succeeded.
        let _ = core.sync_journal();
        core.measure();
        Ok(core)
    }

    /// Eviction brings the directory down to a smaller size. Blocks.
    pub(super) fn resize(&self, max_size: u64) {
        let manifest = self.journal.set_max_size(max_size, self.space.block);
        self.log.set_max_entries(max_entries(&manifest));
        self.space.resize(max_size, 2 * self.journal.allowance());
        self.measure();
        self.space.wake_flusher();
    }

    /// Follows the free space and the size of the directories, and gives a failing disk a new chance.
    pub(super) fn measure(&self) {
        let bodies = self.directory.root.join(BODIES);
        let subdirectories = self.directory.disk.list(&bodies).unwrap_or_default();
        let subdirectories = subdirectories.iter().map(|name| bodies.join(name));
        let fixed = [
            self.directory.root.clone(),
            self.directory.root.join(SEGMENTS),
            bodies.clone(),
        ];
        let size = |path: PathBuf| {
            self.directory
                .disk
                .allocated(&path)
                .unwrap_or(self.space.block)
        };
        // The first subdirectory is counted before it exists, like the other directories.
        let directories = subdirectories.map(size).sum::<u64>().max(self.space.block)
            + fixed.map(size).iter().sum::<u64>();
        let free = self
            .directory
            .disk
            .volume(&self.directory.root)
            .map_or(u64::MAX, |volume| volume.free);
        self.space
            .measured(free, directories, self.writes.pending());
        self.directory.forgive_failures();
    }

    /// Writes out all that is in memory and unlocks. The background threads have stopped.
    pub(super) fn close(self: &Arc<Self>) -> io::Result<()> {
        self.state.closing.store(true, SeqCst);
        let mut result = Ok(());
        if self.state.writable.load(Acquire) && self.directory.check_directory().is_ok() {
            let deadline = Instant::now() + LAZY_HEADS_TIME;
            self.write_lazy_heads(0, || {
                self.flush();
                Instant::now() < deadline
            });
            let open = self.log.lock().close_all();
            self.flush();
            let sync = |segment: Arc<_>| {
                self.segment_file(&segment, Access::Write)?
                    .for_writing()
                    .sync()
            };
            result = open.into_iter().try_for_each(sync);
            self.log.remove_empty_segments();
            self.write_dead_lists(true);
            self.directory.empty_trash();
            result = result.and(self.sweep_backlog(false, || Ok(())));
        }
        // Even with nothing new, this mends a copy that was damaged while we ran.
        self.journal.note_change();
        result = result.and(self.sync_journal());
        self.directory.unlock();
        result
    }
}
