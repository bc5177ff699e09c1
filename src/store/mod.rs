//! Records on disk: their index, eviction, purges and recovery. A head is opaque bytes here.
//!
//! [`Store`] is the interface for event loops. Behind it a synchronous `Core` does all the work,
//! on pool threads, on the two threads of `background`, or under the model test.
//!
//! | To follow | Read |
//! |---|---|
//! | a hit | `ram`, `read`, `index`, `segment_file`, `body` |
//! | a fill | `tickets`, `fills`, `admission`, `write`, `log`, `tail`, `flush` |
//! | the size bound | `space`, `claim`, `evict`, `copy_forward` |
//! | a purge | `purge`, `spelling`, `aliases` |
//! | start-up | `open`, `recover` |
//! | a deleted directory | `directory` |
//! | several disks | `disks`, `share`, `member` |
//! | the bytes on disk | `format`, and `docs/disk-format.md` |
//!
//! `core` lists the parts that hold the state, and the order of their locks.

mod admission;
mod aliases;
mod api;
mod background;
mod body;
mod claim;
mod copy_forward;
mod core;
mod directory;
mod disk;
mod disks;
mod evict;
mod fills;
mod flush;
mod format;
mod index;
mod key;
mod lazy;
mod list;
mod log;
mod member;
#[cfg(test)]
mod model;
mod open;
mod open_files;
mod purge;
mod ram;
mod read;
mod recover;
mod refresh;
mod segment;
mod segment_file;
mod share;
mod space;
pub mod spelling;
mod stats;
mod tail;
#[cfg(test)]
mod tests;
mod tickets;
mod verify;
mod write;
mod write_queue;

pub use admission::Refusal;
pub use api::{Store, Upkeep};
pub use body::{BodyFile, FileReader, ReadError};
pub use disk::{Access, DiskFile, FileSystem, RealFileSystem, Stamp, Volume};
pub use disks::{Disks, Placed, Placement, Watchdog};
pub use fills::{Demand, FillRoom};
pub use format::ALIGNMENT;
pub use format::names::LOCK as LOCK_FILE;
pub use key::Key;
pub use list::Listed;
pub use open::{OpenError, Options, check_size};
pub use purge::{Purge, Purged, Target};
pub use ram::{RamTier, Resident};
pub use read::{Body, BodyRef, Record, Touch, Version};
pub use segment_file::CheckedBody;
pub use stats::Stats;
pub use tickets::Ticket;
pub use verify::{Damage, DigestOf, Verification};
pub use write::{Kind, NewBody, NewRecord};

/// The formats' parsers, for `fuzz/`.
#[doc(hidden)]
pub mod fuzzing {
    pub use super::format::*;
    pub use super::key::Salt;
}

/// The largest body that is kept inside its record.
pub const INLINE_LIMIT: usize = 256 << 10;

/// From this size on, `sendfile` costs less than a copy, and a record vouches for its body.
pub const WORTH_A_VIEW: usize = 32 << 10;

/// Bounds the time that an event loop spends asking whether pages are resident.
pub const LONGEST_VIEW: u64 = 4 * CHUNK;

/// A larger body is stored, and may be absent, in chunks of this size.
pub const CHUNK: u64 = 1 << 20;

/// The part of a chunk that one checksum covers.
pub const PIECE: u64 = CHUNK / format::slots::PIECES as u64;
