//! An open body file, shared by its fill and all its readers.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::{Pin, StoredBody};
use crate::buffers::Budget;
use crate::pool::{Overflow, Pool};
use crate::store::claim::Handle;
use crate::store::core::Core;
use crate::store::disk::{self, Access, Stamp, damaged};
use crate::store::format::slots::{self, Checksums};
use crate::store::key::Key;
use crate::store::read::BodyRef;
use crate::sys::FileView;

#[derive(Clone, Copy, Default)]
pub(super) struct Chunk {
    /// The bytes at its start that are in the file. Until it is complete, only memory knows of them.
    pub length: u32,
    pub checksums: Checksums,
    pub is_complete: bool,
    /// A bit for each piece that was checked since it last entered the page cache.
    pub verified: u8,
    /// A bit for each piece that has gone to a client.
    pub was_read: u8,
}

#[derive(Default)]
pub(super) struct Chunks {
    pub all: Vec<Chunk>,
    pub complete: usize,
    pub is_writing: bool,
    /// The file as it was when the verified pieces were checked.
    pub stamp: Stamp,
    /// Whether any piece is verified.
    pub has_verified: bool,
}

/// Dropping it never closes or removes a file on the calling thread.
pub struct BodyFile {
    pub(super) core: Weak<Core>,
    pub(super) stored: Arc<StoredBody>,
    pub(super) chunk: u64,
    pub(super) alignment: u64,
    pub(super) buffers: Arc<Budget>,
    /// Fills of one body take turns, as their writes would in the file system.
    pub(super) turn_to_write: Arc<tokio::sync::Mutex<()>>,
    pub(super) length: OnceLock<u64>,
    pub(super) chunks: Mutex<Chunks>,
    pub(super) view: OnceLock<Arc<FileView>>,
    /// A huge page has been loaded, which leaves the kernel reading ahead in this file.
    pub(super) may_be_read_ahead: AtomicBool,
    pub(super) handle: Arc<Handle>,
}

impl BodyFile {
    pub(super) fn new(
        core: &Arc<Core>,
        stored: &Arc<StoredBody>,
        handle: Arc<Handle>,
        all: Vec<Chunk>,
    ) -> BodyFile {
        let complete = all.iter().filter(|chunk| chunk.is_complete).count();
        BodyFile {
            core: Arc::downgrade(core),
            stored: Arc::clone(stored),
            chunk: core.chunk,
            alignment: core.alignment,
            buffers: Arc::clone(&core.writes.buffers),
            turn_to_write: Arc::default(),
            length: OnceLock::new(),
            chunks: Mutex::new(Chunks {
                all,
                complete,
                ..Chunks::default()
            }),
            view: OnceLock::new(),
            may_be_read_ahead: false.into(),
            handle,
        }
    }

    /// Also maps the file. Without a mapping, every read is posted.
    pub(super) fn learn_length(&self, length: u64) {
        self.length.get_or_init(|| length);
        if let Some(view) = self.handle.map(length) {
            self.view.get_or_init(|| view);
        }
    }

    pub(in crate::store) fn stored(&self) -> &Arc<StoredBody> {
        &self.stored
    }

    pub fn id(&self) -> u64 {
        self.stored.id
    }

    /// `None` until a body that was created without one is finished.
    pub fn length(&self) -> Option<u64> {
        self.length.get().copied()
    }

    pub fn has_chunk(&self, index: u64) -> bool {
        (self.chunks.lock().all.get(index as usize)).is_some_and(|chunk| chunk.is_complete)
    }

    /// The first byte of `range` that cannot be read. A chunk that is being filled can be read as
    /// far as it has got.
    pub fn first_missing(&self, range: Range<u64>) -> Option<u64> {
        let (chunks, mut offset) = (self.chunks.lock(), range.start);
        while offset < range.end {
            let chunk = chunks.all.get((offset / self.chunk) as usize);
            let end = offset - offset % self.chunk + chunk.map_or(0, |it| u64::from(it.length));
            if end <= offset {
                return Some(offset);
            }
            offset = end;
        }
        None
    }

    pub fn is_whole(&self) -> bool {
        let complete = self.chunks.lock().complete as u64;
        self.length()
            .is_some_and(|length| complete == length.div_ceil(self.chunk))
    }

    /// The bytes of the chunks that are complete.
    pub fn present_bytes(&self) -> u64 {
        let chunks = self.chunks.lock();
        let complete = chunks.all.iter().filter(|chunk| chunk.is_complete);
        complete.map(|chunk| u64::from(chunk.length)).sum()
    }

    /// False once it is replaced, evicted, purged or found damaged. It can still be read.
    pub fn is_live(&self) -> bool {
        self.stored.is_live()
    }

    /// A client has been sent it from its fill, so its first read will be its second use.
    pub fn note_streamed(&self) {
        self.stored.was_streamed.store(true, Relaxed);
    }

    pub fn pin(self: &Arc<Self>) -> Pin {
        Pin::new(&self.stored)
    }

    /// Drops the object that this is the body of.
    pub fn discard(&self) {
        if let Some(core) = self.core.upgrade() {
            core.log.discard_body(&self.stored);
        }
    }
}

impl Core {
    pub(in crate::store) async fn open_body(
        self: &Arc<Self>,
        key: &Key,
        body: BodyRef,
        pool: &Pool,
    ) -> Result<Option<Arc<BodyFile>>, Overflow> {
        if let Some(file) = self.directory.files.bodies.get(&body.id) {
            return Ok(Some(file));
        }
        let Some(stored) = self.stored_body(key, body.id) else {
            return Ok(None);
        };
        let core = Arc::clone(self);
        let open = move || Ok(core.open_or_discard(&stored, body.length));
        Ok(pool.run(open)?.await.ok().flatten())
    }

    pub(in crate::store) fn open_or_discard(
        self: &Arc<Self>,
        stored: &Arc<StoredBody>,
        length: u64,
    ) -> Option<Arc<BodyFile>> {
        let file = self
            .share_body(stored, length)
            .inspect_err(|error| self.body_failed(stored, error));
        file.ok().inspect(|file| self.keep_open(file))
    }

    pub(in crate::store) fn body_failed(&self, stored: &StoredBody, error: &io::Error) {
        if stored.is_live() {
            self.directory.report(stored.claim.name, error);
        }
        if !disk::is_shortage(error) {
            self.log.discard_body(stored);
        }
    }

    /// The one `BodyFile` of this body, opened if nobody has it. May block.
    pub(in crate::store) fn share_body(
        self: &Arc<Self>,
        stored: &Arc<StoredBody>,
        length: u64,
    ) -> io::Result<Arc<BodyFile>> {
        if let Some(file) = stored.open.lock().upgrade() {
            return Ok(file);
        }
        let file = Arc::new(self.read_body_file(stored, length)?);
        let mut open = stored.open.lock();
        Ok(open.upgrade().unwrap_or_else(|| {
            *open = Arc::downgrade(&file);
            file
        }))
    }

    /// The body as the disk has it now. May block.
    pub(in crate::store) fn read_body_file(
        self: &Arc<Self>,
        stored: &Arc<StoredBody>,
        length: u64,
    ) -> io::Result<BodyFile> {
        let was_whole = stored.was_whole.load(Relaxed);
        let handle = Handle::new(
            self.directory.open_file(stored.claim.name, Access::Write)?,
            &stored.claim,
        );
        let (offset, size) = (self.slots_offset(stored, length), self.slots_length(length));
        let table = disk::read(&**handle.file(), offset, size as usize)?;
        let was_read = if stored.was_read.load(Relaxed) {
            u8::MAX
        } else {
            0
        };
        let chunk = |(checksums, index): (Option<Checksums>, u64)| match checksums {
            Some(checksums) => Chunk {
                length: (length - index * self.chunk).min(self.chunk) as u32,
                checksums,
                is_complete: true,
                verified: 0,
                was_read,
            },
            None => Chunk::default(),
        };
        let chunks = slots::decode(stored.id, length, &table)?
            .into_iter()
            .zip(0..);
        let file = BodyFile::new(self, stored, handle, chunks.map(chunk).collect());
        file.learn_length(length);
        if was_whole && !file.is_whole() {
            return Err(damaged("the body has lost chunks"));
        }
        Ok(file)
    }
}
