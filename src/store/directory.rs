//! Notices that the cache directory was deleted or replaced under a running store, and takes
//! whatever is at its path over again.
//!
//! Until that succeeds nothing is written there, since it may now be somebody else's.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::*;
use std::time::{Duration, Instant};

use super::core::Core;
use super::disk::{Disk, DiskFile, FileId};
use super::format::names::{BODIES, FileName, LOCK, SEGMENTS};
use super::open::lock_directory;

/// Gives an `rm -r`, or a pair of `mv`s, time to finish. Also the pause between tries.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// A locked directory. The open lock file keeps both ids from being used again.
pub struct DirectoryLock {
    _lock: Arc<dyn DiskFile>,
    root: FileId,
    lock_file: FileId,
}

impl DirectoryLock {
    pub fn new(disk: &dyn Disk, root: &Path, lock: Arc<dyn DiskFile>) -> io::Result<DirectoryLock> {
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

/// What the flusher knows of the directory from one look to the next.
#[derive(Default)]
pub struct Watch {
    has_seen_segments: bool,
    /// With the time of the next try at recovery.
    loss: Option<(Loss, Instant)>,
    last_obstacle: String,
}

impl Core {
    pub(super) fn is_lost(&self) -> bool {
        self.state.lost.load(SeqCst)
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
        let ids = (self.directory_lock.lock().as_ref()).map(|held| (held.root, held.lock_file));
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
    pub(super) fn check_directory(&self) -> io::Result<()> {
        let has_lost_contents = self.is_lost() && self.state.discarded.load(SeqCst);
        match has_lost_contents || matches!(self.find_loss(), Ok(Some(Loss::Contents))) {
            true => Err(io::Error::other(
                "the cache directory was deleted or replaced",
            )),
            false => Ok(()),
        }
    }

    /// Looks at the directory, and recovers it when it is time. For the flusher alone.
    pub(super) fn watch_directory(&self, watch: &mut Watch) {
        let segments = self.file_id(&self.root.join(SEGMENTS));
        let was_emptied = watch.has_seen_segments && matches!(segments, Ok(None));
        watch.has_seen_segments |= matches!(segments, Ok(Some(_)));
        let seen = (self.find_loss().unwrap_or(None)).max(was_emptied.then_some(Loss::Contents));
        if let Some(loss) = seen
            && seen > watch.loss.map(|(known, _)| known)
        {
            watch.loss = Some((loss, Instant::now() + SETTLING_TIME));
            self.give_up_directory(loss);
        }
        let Some((loss, _)) = watch.loss.filter(|(_, due)| *due <= Instant::now()) else {
            return;
        };
        let root = self.root.display();
        match self.retake_directory(loss) {
            Ok(()) => {
                tracing::warn!("cache directory {root} is in use again");
                *watch = Watch::default();
            }
            Err(error) => {
                let obstacle = error.to_string();
                if obstacle != watch.last_obstacle {
                    tracing::error!("nothing is stored for now: {obstacle}");
                }
                watch.last_obstacle = obstacle;
                watch.loss = Some((loss, Instant::now() + SETTLING_TIME));
            }
        }
    }

    fn give_up_directory(&self, loss: Loss) {
        let root = self.root.display();
        self.state.lost.store(true, SeqCst);
        if loss == Loss::Lock {
            return tracing::warn!("cache directory {root} has lost {LOCK}");
        }
        tracing::error!(
            "cache directory {root} was deleted or replaced: the cache starts again empty"
        );
        self.state.discarded.store(true, SeqCst);
        self.counters.directory_losses.fetch_add(1, Relaxed);
        self.drop_everything();
    }

    /// Needs no file. Fills have been refused since `lost` was set.
    fn drop_everything(&self) {
        let mut log = self.log.lock();
        let open = log.open.clone();
        open.iter().flatten().for_each(|segment| log.close(segment));
        drop(log);
        for shard in self.index.hashes() {
            let mut log = self.log.lock();
            for hash in shard {
                if let Some(slot) = self.index.find(hash) {
                    self.drop_locked(&mut log, hash, slot);
                }
            }
        }
        let unsealed = std::mem::take(&mut self.log.lock().unsealed);
        unsealed
            .iter()
            .for_each(|segment| self.give_up_unwritten(segment, 0));
        self.log.lock().unsealed.clear();
        self.remove_empty_segments();
    }

    fn retake_directory(&self, loss: Loss) -> io::Result<()> {
        let (root, lock_file) = (
            self.file_id(&self.root)?,
            self.file_id(&self.root.join(LOCK))?,
        );
        if let (Some(root), Some(held)) = (root, &mut *self.directory_lock.lock())
            && lock_file == Some(held.lock_file)
        {
            // A copy made of hard links has our own lock file, which we cannot lock twice.
            held.root = root;
        }
        if !matches!(self.find_loss(), Ok(None)) {
            let directory_lock =
                lock_directory(&*self.disk, &self.root).map_err(io::Error::other)?;
            *self.directory_lock.lock() = Some(directory_lock);
        }
        if loss == Loss::Contents {
            // A body that became whole meanwhile may have had its record copied.
            self.drop_everything();
            self.remove_cache_files()?;
        }
        self.state.discarded.store(false, SeqCst);
        self.state.lost.store(false, SeqCst);
        self.journal.pending.lock().changes += 1;
        // A failure is reported, and the journal writer tries again.
        let _ = self.sync_journal();
        self.measure();
        Ok(())
    }

    /// The files of a cache that was put in our place know nothing of our purges, and our journal
    /// would vouch for them at the next start. So they go, durably, before it is written.
    fn remove_cache_files(&self) -> io::Result<()> {
        let (segments, bodies) = (self.root.join(SEGMENTS), self.root.join(BODIES));
        let subdirectories = self.list_or_clear(&bodies)?;
        let subdirectories =
            (subdirectories.iter().filter(|name| name.len() == 2)).map(|name| bodies.join(name));
        for directory in subdirectories.chain([segments.clone()]) {
            let mut names = self.list_files(&directory)?;
            names.sort_by_key(|name| matches!(name, FileName::DeadList(_)));
            for name in names {
                self.check_open()?;
                self.remove_file(name)?;
            }
        }
        self.disk.create_directory(&segments)?;
        self.disk.sync_directory(&segments)
    }
}
