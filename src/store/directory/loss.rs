//! Notices that the cache directory was deleted or replaced under a running store, and takes
//! whatever is at its path over again.
//!
//! Until that succeeds nothing is written there, since it may now be somebody else's.

use std::io;
use std::sync::atomic::Ordering::*;
use std::time::{Duration, Instant};

use super::Loss;
use crate::store::core::Core;
use crate::store::format::names::{BODIES, FileName, LOCK, SEGMENTS};
use crate::store::open::lock_directory;

/// Gives an `rm -r`, or a pair of `mv`s, time to finish. Also the pause between tries.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// What the flusher knows of the directory from one look to the next.
#[derive(Default)]
pub struct Watch {
    has_seen_segments: bool,
    /// With the time of the next try at recovery.
    loss: Option<(Loss, Instant)>,
    last_obstacle: String,
}

impl Core {
    /// Looks at the directory, and recovers it when it is time. For the flusher alone.
    pub(in crate::store) fn watch_directory(&self, watch: &mut Watch) {
        let segments = self.directory.file_id(&self.directory.root.join(SEGMENTS));
        let was_emptied = watch.has_seen_segments && matches!(segments, Ok(None));
        watch.has_seen_segments |= matches!(segments, Ok(Some(_)));
        let seen =
            (self.directory.find_loss().unwrap_or(None)).max(was_emptied.then_some(Loss::Contents));
        if let Some(loss) = seen
            && seen > watch.loss.map(|(known, _)| known)
        {
            watch.loss = Some((loss, Instant::now() + SETTLING_TIME));
            self.give_up_directory(loss);
        }
        let is_due = |(_, due): &(Loss, Instant)| !self.is_one_of_several && *due <= Instant::now();
        let Some((loss, _)) = watch.loss.filter(is_due) else {
            return;
        };
        let root = self.directory.root.display();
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
        let root = self.directory.root.display();
        self.directory.lost.store(true, SeqCst);
        if self.is_one_of_several {
            return (self.directory.discarded).store(loss == Loss::Contents, SeqCst);
        }
        if loss == Loss::Lock {
            return tracing::warn!("cache directory {root} has lost {LOCK}");
        }
        tracing::error!(
            "cache directory {root} was deleted or replaced: the cache starts again empty"
        );
        self.directory.discarded.store(true, SeqCst);
        self.directory.faults.directory_losses.fetch_add(1, Relaxed);
        self.drop_everything();
    }

    /// Needs no file. Fills have been refused since `lost` was set.
    fn drop_everything(&self) {
        self.log.lock().close_all();
        for shard in self.log.index.hashes() {
            let mut log = self.log.lock();
            for hash in shard {
                if let Some(slot) = self.log.index.find(hash) {
                    self.log.drop_locked(&mut log, hash, slot);
                }
            }
        }
        let unsealed = std::mem::take(&mut self.log.lock().unsealed);
        unsealed
            .iter()
            .for_each(|segment| self.give_up_unwritten(segment, 0));
        self.log.lock().unsealed.clear();
        self.log.remove_empty_segments();
    }

    fn retake_directory(&self, loss: Loss) -> io::Result<()> {
        let (root, lock_file) = (
            self.directory.file_id(&self.directory.root)?,
            self.directory.file_id(&self.directory.root.join(LOCK))?,
        );
        if let (Some(root), Some(held)) = (root, &mut *self.directory.lock.lock())
            && lock_file == Some(held.lock_file)
        {
            // A copy made of hard links has our own lock file, which we cannot lock twice.
            held.root = root;
        }
        if !matches!(self.directory.find_loss(), Ok(None)) {
            let directory_lock = lock_directory(&*self.directory.disk, &self.directory.root)
                .map_err(io::Error::other)?;
            *self.directory.lock.lock() = Some(directory_lock);
        }
        if loss == Loss::Contents {
            // A body that became whole meanwhile may have had its record copied.
            self.drop_everything();
            self.remove_cache_files()?;
        }
        self.directory.discarded.store(false, SeqCst);
        self.directory.lost.store(false, SeqCst);
        self.journal.note_change();
        // A failure is reported, and the journal writer tries again.
        let _ = self.sync_journal();
        self.measure();
        Ok(())
    }

    /// The files of a cache that was put in our place know nothing of our purges, and our journal
    /// would vouch for them at the next start. So they go, durably, before it is written.
    fn remove_cache_files(&self) -> io::Result<()> {
        let (segments, bodies) = (
            self.directory.root.join(SEGMENTS),
            self.directory.root.join(BODIES),
        );
        let subdirectories = self.directory.list_or_clear(&bodies)?;
        let subdirectories =
            (subdirectories.iter().filter(|name| name.len() == 2)).map(|name| bodies.join(name));
        for directory in subdirectories.chain([segments.clone()]) {
            let mut names = self.directory.list_files(&directory)?;
            names.sort_by_key(|name| matches!(name, FileName::DeadList(_)));
            for name in names {
                self.check_open()?;
                self.directory.remove_file(name)?;
            }
        }
        self.directory.disk.create_directory(&segments)?;
        self.directory.disk.sync_directory(&segments)
    }
}
