//! Thread pools with nginx's semantics, so that an event loop never waits for the disk.
//!
//! Each worker has its own named [`Pools`]. A [`Task`] goes round in a circle:
//!
//! ```text
//! event loop --post--> the pool's queue --> a pool thread: Task::run
//!     ^                                                |
//!     Task::complete <-- eventfd <-- the worker's done queue
//! ```
//!
//! [`Pool::run`] and [`file_cache_aio_read`] are futures built on that.

mod aio_read;
mod completion;
mod gauges;
mod handle;
mod pending;
mod queue;
mod set;
mod task;
mod threads;
mod upcoming;

#[cfg(test)]
mod race_tests;
#[cfg(test)]
mod tests;

/// What `queue` is built from. The race tests build it again from a model checker's versions.
use std::sync as primitives;

pub use aio_read::{
    Aio, AioRead, CacheFile, Filled, InBlocks, InBuffers, OnHeap, ReadMode, ReadPath, ReadTarget,
    file_cache_aio_read, read_at_once,
};
pub use gauges::{PoolGauges, PoolSnapshot};
pub use handle::{Overflow, Pool};
pub use pending::Pending;
pub use set::{DEFAULT_POOL, PoolSpec, Pools};
pub use task::{Panicked, Task};
