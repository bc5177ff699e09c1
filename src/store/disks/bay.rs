//! One configured disk, whether or not it serves, and how its directory is opened.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::health::{Health, WatchedFileSystem};
use super::placement::Serving;
use super::set::Arrival;
use crate::clock::Clock;
use crate::store::disk::FileId;
use crate::store::format::roster::Member;
use crate::store::open::read_journal;
use crate::store::{FileSystem, OpenError, Options, Stats, Store};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Bay {
    pub path: PathBuf,
    /// Its place among this many.
    pub disk: usize,
    disks: usize,
    file_system: Arc<dyn FileSystem>,
    clock: Arc<dyn Clock>,
    pub state: Mutex<BayState>,
}

pub struct BayState {
    pub options: Options,
    /// Of the store that was opened last.
    pub health: Arc<Health>,
    /// Why it does not serve, as last logged.
    pub obstacle: String,
    pub departures: u64,
    /// What its closed stores had counted.
    pub counted: Stats,
    /// The free space that was last found to be too little.
    pub too_little: Option<u64>,
    /// Of the directory that was opened last.
    directory: Option<FileId>,
    last_departure: Option<(Instant, Duration)>,
}

impl BayState {
    /// How long it stays out. That doubles for a disk that keeps leaving, since each return costs
    /// the others a sweep.
    pub fn depart(&mut self) -> Duration {
        let pause = match self.last_departure {
            Some((time, pause)) if time.elapsed() < 2 * LONGEST_PAUSE => {
                LONGEST_PAUSE.min(2 * pause)
            }
            _ => FIRST_PAUSE,
        };
        self.departures += 1;
        self.last_departure = Some((Instant::now(), pause));
        pause
    }
}

impl Bay {
    pub fn new(
        options: Options,
        (disk, disks): (usize, usize),
        file_system: Arc<dyn FileSystem>,
        clock: Arc<dyn Clock>,
    ) -> Bay {
        Bay {
            path: options.directory.clone(),
            disk,
            disks,
            file_system,
            clock,
            state: Mutex::new(BayState {
                options,
                health: Arc::default(),
                obstacle: String::new(),
                departures: 0,
                counted: Stats::default(),
                too_little: None,
                directory: None,
                last_departure: None,
            }),
        }
    }

    pub fn health(&self) -> Arc<Health> {
        self.state.lock().health.clone()
    }

    pub fn failed(&self, cause: io::Error) -> OpenError {
        OpenError::io(&self.path, cause)
    }

    /// `None` if the directory is no cache yet. Blocks.
    pub fn open_existing(&self) -> Result<Option<Arrival>, OpenError> {
        match read_journal(&*self.file_system, &self.path)? {
            Some(_) => self.open().map(Some),
            None => Ok(None),
        }
    }

    /// Makes it a cache, unless it is one of `members` whose mount may only be late. Blocks.
    pub fn open_new(&self, members: &[Member]) -> Result<Arrival, OpenError> {
        let here = members.iter().filter(|member| member.path == self.path);
        let known = here
            .max_by_key(|member| member.epoch)
            .filter(|_| self.disks > 1);
        let absent = |cause| Err(self.failed(io::Error::new(ErrorKind::NotFound, cause)));
        match known.map(|member| (member, self.file_system.file_id(&self.path))) {
            Some((_, Err(error))) if error.kind() == ErrorKind::NotFound => {
                absent("it is missing; mount it, or make the directory to start it empty")
            }
            Some((member, _)) if member.is_mount_point && !self.is_mount_point() => {
                absent("it is not mounted")
            }
            _ => {
                (self.file_system.create_directory(&self.path)).map_err(|it| self.failed(it))?;
                self.open()
            }
        }
    }

    /// Whether its path still leads to the directory that was opened last. Blocks.
    pub fn is_unchanged(&self) -> bool {
        let now = self.file_system.file_id(&self.path).ok();
        now == self.state.lock().directory
    }

    /// Blocks.
    pub fn free_space(&self) -> Option<u64> {
        Some(self.file_system.volume(&self.path).ok()?.free)
    }

    fn is_mount_point(&self) -> bool {
        let device = |path: &Path| self.file_system.file_id(path).ok().map(|id| id.0);
        device(&self.path) != device(&self.path.join(".."))
    }

    fn open(&self) -> Result<Arrival, OpenError> {
        let (options, health) = (self.state.lock().options.clone(), Arc::<Health>::default());
        let mut file_system = self.file_system.clone();
        if self.disks > 1 {
            let watched =
                WatchedFileSystem::new(file_system, health.clone()).among(self.disks, &self.path);
            file_system = Arc::new(watched.map_err(|cause| self.failed(cause))?);
        }
        let store = Store::open(options, file_system, self.clock.clone())?;
        let directory = self.file_system.file_id(&self.path).ok();
        let mut state = self.state.lock();
        (state.health, state.directory) = (health, directory);
        drop(state);
        Ok(Arrival {
            serving: Serving {
                disk: self.disk,
                store,
            },
            is_mount_point: self.is_mount_point(),
            applied: 0,
        })
    }
}
