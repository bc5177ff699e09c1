//! The store's parts, each of which owns its state and its locks. The jobs that span several, such as
//! a commit or a sweep, are synchronous methods of `Core` in the module of that job.
//!
//! | Part | Owns | Uses |
//! |---|---|---|
//! | `Space` | The size bound and the trash | |
//! | `Tickets` | Sequence numbers | |
//! | `WriteQueue` | The waits for the disk | `Space` |
//! | `Directory` | Its lock, the open files, and faults | `Space`, `WriteQueue` |
//! | `Log` | The segments, the index and lazy heads | The four above |
//! | `Evictor` | The policy and its ghosts | |
//! | `Fills` | The room promised to running fills | |
//! | `Rules`, `Journal` | Purges in force, and on their way to the disk | |
//!
//! # Lock order
//!
//! A thread takes a lock only if it holds none from the same row or a later one.
//!
//! | | Lock | Held over I/O |
//! |---|---|---|
//! | 0 | `Disks::set`, which all disks share | No |
//! | 1 | `Journal::dead_lists` | Yes |
//! | 2 | `Journal::copies` | Yes |
//! | 3 | `Directory::emptying`, which is only ever tried | Yes |
//! | 4 | `Log::queues`, "the log's lock" | No |
//! | 5 | A shard of the index; a segment's `tail` | No |
//! | 6 | `Log::segments` | No |
//! | 7 | All others but the next, such as a segment's `bodies` and a body's `chunks` | No |
//! | 8 | `Space::trash`, which any dropped file takes | No |
//!
//! Event loops take none of those that are held over I/O. No other is held over a body's checksum, or over a copy
//! of more than `tail::SLICE` bytes of it. A shard that changes its size moves all its entries at once.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;

use super::directory::Directory;
use super::evict::Evictor;
use super::fills::Fills;
use super::key::Salt;
use super::log::Log;
use super::purge::{Journal, Rules};
use super::space::Space;
use super::stats::Counters;
use super::tickets::Tickets;
use super::write_queue::WriteQueue;
use crate::clock::Clock;

/// Its order is the same in every run, which the model test needs. A fixed seed is safe, since no
/// client chooses the keys.
pub type Map<K, V> = std::collections::HashMap<K, V, FixedState>;

#[derive(Default)]
pub struct Lifecycle {
    /// The index is complete.
    pub readable: AtomicBool,
    /// Orphans are gone too, so all that is on disk is accounted for.
    pub writable: AtomicBool,
    pub closing: AtomicBool,
    /// Segments that start-up found damaged.
    pub damaged_at_start: AtomicU64,
}

pub struct Core {
    pub(super) clock: Arc<dyn Clock>,
    pub(super) salt: Salt,
    /// `CHUNK`, but for the model test, whose bodies are tiny.
    pub(super) chunk: u64,
    /// Likewise `ALIGNMENT`.
    pub(super) alignment: u64,
    pub(super) is_one_of_several: bool,
    pub(super) state: Lifecycle,
    pub(super) counters: Counters,
    /// See `Store::while_held`.
    pub(super) upkeep: OnceLock<Box<dyn Fn() + Send + Sync>>,

    pub(super) space: Arc<Space>,
    pub(super) tickets: Arc<Tickets>,
    pub(super) writes: Arc<WriteQueue>,
    pub(super) directory: Arc<Directory>,
    pub(super) log: Log,
    pub(super) evictor: Evictor,
    pub(super) fills: Fills,
    pub(super) rules: Rules,
    pub(super) journal: Journal,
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
}
