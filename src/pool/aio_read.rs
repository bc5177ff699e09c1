//! `file_cache_aio_read`: a read of a cache file that never makes the event loop wait.

use std::fs::File;
use std::future::{Ready, ready};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::Either;
use serde::{Deserialize, Serialize};

use super::{Overflow, Pending, Pool};
use crate::sys;

/// Which file reads go to the thread pool.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Aio {
    /// Serve bytes that are in the page cache at once, and post every other read.
    #[default]
    Auto,
    /// Post every file read, as nginx's `aio threads` does.
    Threads,
}

/// Where a read was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadPath {
    Inline,
    Pool,
}

/// A file that can be read at an offset. The store's disk seam extends it.
pub trait CacheFile: Send + Sync {
    /// Appends exactly `length` bytes to `buffer`, or fails. May block.
    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()>;

    /// The same, only if it needs no wait for the disk. If not, `buffer` stays as it was.
    fn read_resident(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> bool;
}

impl CacheFile for File {
    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        sys::read_exact_at(self.as_fd(), offset, length, buffer)
    }

    fn read_resident(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> bool {
        sys::read_resident(self.as_fd(), offset, length, buffer)
    }
}

/// A finished read.
#[derive(Debug)]
pub struct Filled<T> {
    /// The buffer that the kernel filled, uncopied.
    pub bytes: Bytes,
    /// What `inspect` made of it.
    pub verdict: T,
    pub path: ReadPath,
}

/// A read that is done already, or has been posted.
pub type AioRead<T> = Either<Ready<io::Result<Filled<T>>>, Pending<Filled<T>>>;

/// Reads `length` bytes at `offset`. `inspect`, the checksum, runs on the thread that read them,
/// while they are in its processor's cache. A posted read keeps the file and the buffer alive
/// until it completes, whatever becomes of the future.
pub fn file_cache_aio_read<F: CacheFile + ?Sized + 'static, T: Send + 'static>(
    pool: &Pool,
    file: &Arc<F>,
    offset: u64,
    length: usize,
    inspect: impl FnOnce(&[u8]) -> T + Send + 'static,
) -> Result<AioRead<T>, Overflow> {
    if let Some(buffer) = read_at_once(pool, &**file, offset, length) {
        let filled = Filled::new(buffer, inspect, ReadPath::Inline);
        return Ok(Either::Left(ready(Ok(filled))));
    }
    // Allocated on the thread that will free it, which is the allocator's fast path.
    let mut buffer = Vec::with_capacity(length);
    let file = Arc::clone(file);
    let read = move || {
        file.read_at(offset, length, &mut buffer)?;
        Ok(Filled::new(buffer, inspect, ReadPath::Pool))
    };
    pool.run(read).map(Either::Right)
}

/// The bytes, if the pool's `aio` lets the event loop read them and they are in the page cache.
/// If they are not, the kernel starts to fetch them.
pub fn read_at_once(
    pool: &Pool,
    file: &(impl CacheFile + ?Sized),
    offset: u64,
    length: usize,
) -> Option<Vec<u8>> {
    let mut buffer = Vec::new();
    (pool.aio() == Aio::Auto && file.read_resident(offset, length, &mut buffer)).then_some(buffer)
}

impl<T> Filled<T> {
    pub fn new(buffer: Vec<u8>, inspect: impl FnOnce(&[u8]) -> T, path: ReadPath) -> Filled<T> {
        Filled {
            verdict: inspect(&buffer),
            bytes: Bytes::from(buffer),
            path,
        }
    }
}
