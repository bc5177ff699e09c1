//! A deadline for a command's calls to the disk. A blocked call cannot be interrupted, so a thread
//! watches them and has the command given up.
#![allow(clippy::disallowed_methods, reason = "runs on a thread of its own")]

use std::io;
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use super::health::{Health, WatchedFileSystem};
use super::threads;
use crate::store::FileSystem;

const DEADLINE: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_millis(500);

/// It watches until it and its file systems have dropped.
pub struct Watchdog(Arc<Health>);

impl Watchdog {
    /// `give_up` gets the time for which the disk has finished nothing.
    pub fn start(give_up: impl FnOnce(Duration) + Send + 'static) -> io::Result<Watchdog> {
        let health = Arc::<Health>::default();
        let watched = Arc::downgrade(&health);
        threads::spawn("disk-watchdog", move || {
            let mut was_stalled = false;
            while let Some(is_stalled) = watched.upgrade().map(|it| it.has_stalled_for(DEADLINE)) {
                // Twice in a row, since a command that was suspended looks stalled when it resumes.
                if is_stalled && was_stalled {
                    return give_up(DEADLINE);
                }
                was_stalled = is_stalled;
                sleep(TICK);
            }
        })?;
        Ok(Watchdog(health))
    }

    /// For a few quick calls that go past the store.
    pub fn time<T>(&self, calls: impl FnOnce() -> T) -> T {
        self.0.time(calls)
    }

    pub fn watch(&self, file_system: Arc<dyn FileSystem>) -> Arc<dyn FileSystem> {
        Arc::new(WatchedFileSystem::new(file_system, Arc::clone(&self.0)))
    }
}
