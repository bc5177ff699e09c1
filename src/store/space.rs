//! The size bound. Every byte is reserved here before it is written, and released once its file
//! is both closed and removed.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::claim::Trash;
use super::disk::Volume;
use super::format::names::MAX_BODY_DIRECTORIES;
use super::index::MAX_OFFSET;

const MIB: u64 = 1 << 20;

/// What a file may add to its directory's own blocks.
const DIRECTORY_ENTRY: u64 = 128;

/// The sizes that follow from the room there is for segments and bodies.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub limit: u64,
}

impl Geometry {
    /// A segment seals when its file reaches this...
    pub fn segment_length(self) -> u64 {
        (self.limit / 256).clamp(MIB, MAX_OFFSET)
    }

    /// ...or when it and the bodies that its records own reach this.
    pub fn segment_charge(self) -> u64 {
        (self.limit / 64).max((self.limit / 16).min(128 << 10))
    }

    /// Room for one segment's records, which only eviction may use, to copy those that were hit.
    pub fn spare(self) -> u64 {
        self.segment_length().min(self.segment_charge())
    }

    /// What fills may use.
    pub fn usable(self) -> u64 {
        self.limit - self.spare()
    }

    /// Eviction starts here, early enough that fills seldom wait for it.
    pub fn high_water(self) -> u64 {
        self.usable() - self.spare()
    }

    pub fn largest_object(self) -> u64 {
        crate::eviction::largest_object(self.limit)
    }

    /// A directory for bodies costs a block or more, so a small cache has one.
    pub fn body_directories(self) -> u64 {
        (self.limit >> 30).clamp(1, MAX_BODY_DIRECTORIES)
    }
}

pub struct Space {
    /// The bound on the whole directory.
    capacity: AtomicU64,
    pub block: u64,
    min_free: u64,
    /// Set aside for the journals.
    journals: AtomicU64,
    used: AtomicU64,
    limit: AtomicU64,
    /// What the directory held at start-up, until it has shrunk to the limit.
    inherited: AtomicU64,
    directories: AtomicU64,
    /// Whether others have filled the disk, further than a little eviction would make up for.
    starved: AtomicBool,
    /// The bytes that fills are waiting for.
    wanted: AtomicU64,
    /// The bytes of chunks that are reserved, and may or may not have reached the file system.
    writing: AtomicU64,
    pub trash: Mutex<Vec<Trash>>,
    /// Tells waiting fills to try again.
    pub progress: Notify,
    pub flusher: OnceLock<Thread>,
}

impl Space {
    pub fn new(capacity: u64, min_free: Option<u64>, volume: Volume, journals: u64) -> Space {
        Space {
            capacity: capacity.into(),
            block: volume.block,
            min_free: min_free.unwrap_or((volume.size / 100).min(1 << 30)),
            journals: journals.into(),
            used: AtomicU64::new(0),
            limit: AtomicU64::new(0),
            inherited: AtomicU64::new(0),
            directories: AtomicU64::new(0),
            starved: AtomicBool::new(false),
            wanted: AtomicU64::new(0),
            writing: AtomicU64::new(0),
            trash: Mutex::default(),
            progress: Notify::new(),
            flusher: OnceLock::new(),
        }
    }

    pub fn capacity(&self) -> u64 {
        self.capacity.load(Relaxed)
    }

    /// The limit follows at the next measurement.
    pub fn resize(&self, capacity: u64, journals: u64) {
        self.inherited.store(self.used(), Relaxed);
        self.capacity.store(capacity, Relaxed);
        self.journals.store(journals, Relaxed);
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn directories(&self) -> u64 {
        self.directories.load(Relaxed)
    }

    pub fn wanted(&self) -> u64 {
        self.wanted.load(Relaxed)
    }

    pub fn is_starved(&self) -> bool {
        self.starved.load(Relaxed)
    }

    pub fn geometry(&self) -> Geometry {
        let limit = self.limit.load(Relaxed);
        Geometry { limit }
    }

    /// The limit that `max_size` alone sets, whatever the free space.
    pub fn stated_limit(&self) -> u64 {
        let capacity = self.capacity();
        // For blocks that the file system adds to fragmented files.
        let extents = capacity / 256 + 4 * self.block;
        capacity.saturating_sub(self.journals.load(Relaxed) + extents + self.directories())
    }

    /// What a file costs beyond its length: the rest of its last block, and its name.
    pub fn file_overhead(&self) -> u64 {
        self.block + DIRECTORY_ENTRY
    }

    /// Follows the file system. `unwritten` is reserved but has not yet come out of `free`.
    pub fn measured(&self, free: u64, directories: u64, unwritten: u64) {
        self.directories.store(directories, Relaxed);
        let used = self.used();
        let on_disk = used.saturating_sub(unwritten);
        let available = on_disk.saturating_add(free).saturating_sub(self.min_free);
        let least = 16 * self.block;
        let starved = available < least.max(used - used / 16);
        self.starved.store(starved, Relaxed);
        let certain = available.saturating_sub(self.writing.load(Relaxed));
        let limit = if starved {
            u64::MAX
        } else {
            certain.max(least)
        };
        self.limit.store(limit.min(self.stated_limit()), Relaxed);
    }

    /// For a fill.
    pub fn reserve(self: &Arc<Self>, bytes: u64) -> Option<Reservation> {
        let geometry = self.geometry();
        let reservation = self.reserve_under(geometry.usable(), bytes);
        if self.used() > geometry.high_water() {
            self.wake_flusher();
        }
        reservation
    }

    /// For eviction and recovery.
    pub fn reserve_spare(self: &Arc<Self>, bytes: u64) -> Option<Reservation> {
        let ceiling = self.geometry().limit.max(self.inherited.load(Relaxed));
        self.reserve_under(ceiling, bytes)
    }

    fn reserve_under(self: &Arc<Self>, ceiling: u64, bytes: u64) -> Option<Reservation> {
        let add = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= ceiling);
        self.used.fetch_update(Relaxed, Relaxed, add).ok()?;
        let space = Arc::clone(self);
        Some(Reservation {
            space,
            bytes,
            writing: 0,
        })
    }

    /// For what start-up finds on disk, whether or not it fits.
    pub fn inherit(self: &Arc<Self>, bytes: u64) -> Reservation {
        let used = self.used.fetch_add(bytes, Relaxed) + bytes;
        self.inherited.store(used, Relaxed);
        let space = Arc::clone(self);
        Reservation {
            space,
            bytes,
            writing: 0,
        }
    }

    pub fn release(&self, bytes: u64) {
        if self.used.fetch_sub(bytes, Relaxed) - bytes <= self.geometry().limit {
            self.inherited.store(0, Relaxed);
        }
    }

    /// Asks eviction for this much more room, for as long as the result lives.
    pub fn want(&self, bytes: u64) -> Want<'_> {
        self.wanted.fetch_add(bytes, Relaxed);
        Want { space: self, bytes }
    }

    pub fn wake_flusher(&self) {
        if let Some(flusher) = self.flusher.get() {
            flusher.unpark();
        }
    }
}

/// Released when dropped, unless a file's claim takes it over.
pub struct Reservation {
    pub space: Arc<Space>,
    pub bytes: u64,
    writing: u64,
}

impl Reservation {
    /// For a chunk, whose reservation lives until it is written. Free space that is measured
    /// meanwhile is not counted on.
    pub fn while_writing(mut self) -> Reservation {
        self.writing = self.bytes;
        self.space.writing.fetch_add(self.writing, Relaxed);
        self
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.writing > 0 {
            self.space.writing.fetch_sub(self.writing, Relaxed);
        }
        if self.bytes > 0 {
            self.space.release(self.bytes);
        }
    }
}

pub struct Want<'a> {
    space: &'a Space,
    bytes: u64,
}

impl Drop for Want<'_> {
    fn drop(&mut self) {
        self.space.wanted.fetch_sub(self.bytes, Relaxed);
    }
}
