//! `file_cache_aio_read`: a read of a cache file that never makes the event loop wait.

use std::fs::File;
use std::future::{Ready, ready};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::Either;
use rustix::fs::OFlags;
use rustix::io::ReadWriteFlags;
use serde::{Deserialize, Serialize};

use super::{Overflow, Pending, Pool};
use crate::buffers::{Budget, Buffer, SMALL};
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

/// How a read into aligned buffers treats the page cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadMode {
    /// Goes past it. The offset, and each part's address and length, are whole blocks.
    Direct,
    Buffered,
    /// Fails rather than wait for the disk. Only for bytes that were just seen to be there.
    Resident,
}

/// A file that can be read at an offset. The store's disk seam extends it.
pub trait CacheFile: Send + Sync {
    /// Appends exactly `length` bytes to `buffer`, or fails. May block.
    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()>;

    /// The same, only if it needs no wait for the disk. If not, `buffer` stays as it was.
    fn read_resident(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> bool;

    /// Reads at least `length` bytes into the parts, one after the other. May block.
    fn read_parts(
        &self,
        offset: u64,
        length: usize,
        parts: &mut [&mut [u8]],
        mode: ReadMode,
    ) -> io::Result<()>;

    /// The descriptor through which these bytes may be brought into the page cache beforehand.
    fn will_read(&self, _offset: u64, _length: usize) -> Option<BorrowedFd<'_>> {
        None
    }
}

impl CacheFile for File {
    fn will_read(&self, _: u64, _: usize) -> Option<BorrowedFd<'_>> {
        Some(self.as_fd())
    }

    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        sys::read_exact_at(self.as_fd(), offset, length, buffer)
    }

    fn read_resident(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> bool {
        sys::read_resident(self.as_fd(), offset, length, buffer)
    }

    fn read_parts(
        &self,
        offset: u64,
        length: usize,
        parts: &mut [&mut [u8]],
        mode: ReadMode,
    ) -> io::Result<()> {
        let mut read =
            |file: BorrowedFd, flags| sys::read_parts_at(file, offset, length, parts, flags);
        match mode {
            ReadMode::Direct => sys::directly(self.as_fd(), OFlags::RDONLY, |file, _| {
                read(file, ReadWriteFlags::empty())
            }),
            ReadMode::Buffered => read(self.as_fd(), ReadWriteFlags::empty()),
            ReadMode::Resident => read(self.as_fd(), ReadWriteFlags::NOWAIT),
        }
    }
}

/// The memory that a read fills, which also says how much to read.
pub trait ReadTarget: Send + 'static {
    type Bytes: Send + 'static;

    /// False if the bytes are not in the page cache.
    fn read_resident(&mut self, file: &(impl CacheFile + ?Sized), offset: u64) -> bool;
    /// May block.
    fn read(&mut self, file: &(impl CacheFile + ?Sized), offset: u64) -> io::Result<()>;
    /// Its length, if the read may be started in a batch with others.
    fn batchable(&self) -> Option<usize> {
        None
    }
    /// What was read, uncopied.
    fn into_bytes(self) -> Self::Bytes;
}

/// For a record, which may live on in the RAM tier. A large one takes no memory while it waits.
pub struct OnHeap {
    length: usize,
    buffer: Vec<u8>,
}

impl OnHeap {
    pub fn new(length: usize) -> OnHeap {
        // Allocating on the thread that will free it is the allocator's fast path.
        let buffer = Vec::with_capacity(if length <= SMALL { length } else { 0 });
        OnHeap { length, buffer }
    }
}

impl ReadTarget for OnHeap {
    type Bytes = Bytes;

    fn read_resident(&mut self, file: &(impl CacheFile + ?Sized), offset: u64) -> bool {
        file.read_resident(offset, self.length, &mut self.buffer)
    }

    fn read(&mut self, file: &(impl CacheFile + ?Sized), offset: u64) -> io::Result<()> {
        self.buffer.reserve_exact(self.length);
        file.read_at(offset, self.length, &mut self.buffer)
    }

    fn batchable(&self) -> Option<usize> {
        Some(self.length)
    }

    fn into_bytes(self) -> Bytes {
        self.buffer.into()
    }
}

/// For a large record, past the page cache: the whole blocks that it lies in. It takes no memory
/// while it waits.
pub struct InBlocks {
    budget: Arc<Budget>,
    length: usize,
    alignment: usize,
    bytes: Bytes,
}

impl InBlocks {
    pub fn new(budget: &Arc<Budget>, length: usize, alignment: usize) -> InBlocks {
        InBlocks {
            budget: Arc::clone(budget),
            length,
            alignment,
            bytes: Bytes::new(),
        }
    }
}

impl ReadTarget for InBlocks {
    type Bytes = Bytes;

    fn read_resident(&mut self, _: &(impl CacheFile + ?Sized), _: u64) -> bool {
        false
    }

    fn read(&mut self, file: &(impl CacheFile + ?Sized), offset: u64) -> io::Result<()> {
        let skipped = (offset % self.alignment as u64) as usize;
        let end = skipped + self.length;
        let blocks = end.next_multiple_of(self.alignment);
        let mut buffer = self.budget.uncharged_buffer(blocks);
        let parts = &mut [&mut buffer.spare()[..blocks]];
        file.read_parts(offset - skipped as u64, end, parts, ReadMode::Direct)?;
        buffer.advance(end);
        self.bytes = buffer.share(skipped..end);
        Ok(())
    }

    fn into_bytes(self) -> Bytes {
        self.bytes
    }
}

/// For part of a body. The buffers are empty, and all but the last will be filled.
pub struct InBuffers {
    pub buffers: Vec<Buffer>,
    pub length: usize,
    pub mode: ReadMode,
    /// The size of the blocks of direct I/O.
    pub alignment: usize,
}

impl InBuffers {
    fn fill(
        &mut self,
        file: &(impl CacheFile + ?Sized),
        offset: u64,
        mode: ReadMode,
    ) -> io::Result<()> {
        let mut left = match mode {
            ReadMode::Direct => self.length.next_multiple_of(self.alignment),
            _ => self.length,
        };
        let mut parts = Vec::from_iter(self.buffers.iter_mut().map(|buffer| {
            let length = left.min(buffer.capacity());
            left -= length;
            &mut buffer.spare()[..length]
        }));
        file.read_parts(offset, self.length, &mut parts, mode)
    }
}

impl ReadTarget for InBuffers {
    type Bytes = Vec<Bytes>;

    fn read_resident(&mut self, file: &(impl CacheFile + ?Sized), offset: u64) -> bool {
        self.mode == ReadMode::Resident && self.fill(file, offset, self.mode).is_ok()
    }

    fn read(&mut self, file: &(impl CacheFile + ?Sized), offset: u64) -> io::Result<()> {
        match self.mode {
            ReadMode::Direct => self.fill(file, offset, ReadMode::Direct),
            _ => self.fill(file, offset, ReadMode::Buffered),
        }
    }

    fn into_bytes(self) -> Vec<Bytes> {
        let mut left = self.length;
        let share = |mut buffer: Buffer| {
            let length = left.min(buffer.capacity());
            left -= length;
            buffer.advance(length);
            buffer.share(0..length)
        };
        self.buffers.into_iter().map(share).collect()
    }
}

/// A finished read.
#[derive(Debug)]
pub struct Filled<T, B = Bytes> {
    /// What the kernel filled, uncopied.
    pub bytes: B,
    /// What `inspect` made of it.
    pub verdict: T,
    pub path: ReadPath,
}

/// A read that is done already, or has been posted.
pub type AioRead<T, B = Bytes> = Either<Ready<io::Result<Filled<T, B>>>, Pending<Filled<T, B>>>;

/// Fills `into` from `offset`. `inspect`, the checksum, runs on the thread that read the bytes.
/// A posted read keeps the file and the memory alive until it completes, whatever becomes of the
/// future.
pub fn file_cache_aio_read<F: CacheFile + 'static, D: ReadTarget, T: Send + 'static>(
    pool: &Pool,
    file: &Arc<F>,
    offset: u64,
    mut into: D,
    inspect: impl FnOnce(&D::Bytes) -> T + Send + 'static,
) -> Result<AioRead<T, D::Bytes>, Overflow> {
    if pool.aio() == Aio::Auto && into.read_resident(&**file, offset) {
        let filled = Filled::new(into.into_bytes(), inspect, ReadPath::Inline);
        return Ok(Either::Left(ready(Ok(filled))));
    }
    // Under `threads` the bytes are likely to be in the page cache already.
    let batchable = into
        .batchable()
        .filter(|_| pool.aio() == Aio::Auto && pool.has_room());
    let upcoming = batchable.map(|length| {
        pool.upcoming()
            .add(Arc::<F>::downgrade(file), offset, length);
        Arc::clone(pool.upcoming())
    });
    let file = Arc::clone(file);
    let read = move || {
        upcoming.inspect(|reads| reads.start());
        into.read(&*file, offset)?;
        Ok(Filled::new(into.into_bytes(), inspect, ReadPath::Pool))
    };
    pool.run(read).map(Either::Right)
}

/// The bytes, if the pool's `aio` lets the event loop read them and they are in the page cache.
pub fn read_at_once(
    pool: &Pool,
    file: &(impl CacheFile + ?Sized),
    offset: u64,
    length: usize,
) -> Option<Bytes> {
    let mut into = OnHeap::new(length);
    (pool.aio() == Aio::Auto && into.read_resident(file, offset)).then(|| into.into_bytes())
}

impl<T, B> Filled<T, B> {
    pub fn new(bytes: B, inspect: impl FnOnce(&B) -> T, path: ReadPath) -> Filled<T, B> {
        Filled {
            verdict: inspect(&bytes),
            bytes,
            path,
        }
    }
}
