//! Bodies too large for a record. Each has a file of its own, which may lack any of its chunks.

mod file;
mod fill;
mod preload;
mod reader;
mod serve;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub use file::BodyFile;
pub use reader::{FileReader, ReadError};

use super::claim::Claim;
use super::core::Core;
use super::format::names::FileName;
use super::format::record;
use super::format::slots::SLOT;
use super::index::Slot;
use super::key::Key;
use super::read::Touch;
use super::space::Reservation;

/// What is remembered of a body, whether or not its file is open.
pub(super) struct StoredBody {
    pub id: u64,
    pub claim: Arc<Claim>,
    /// The entry whose record names it. Changes only under the log's lock.
    pub owner: Mutex<Option<(u64, Slot)>>,
    /// Its record promises every chunk, so an absent one is damage.
    pub was_whole: AtomicBool,
    /// False for a file of format 1.
    is_aligned: bool,
    /// In this run. It outlasts the open file, which knows that of each piece.
    was_read: AtomicBool,
    /// In this run, it went to a client as it came from the origin.
    was_streamed: AtomicBool,
    is_abandoned: AtomicBool,
    pins: AtomicU32,
    open: Mutex<Weak<BodyFile>>,
}

impl StoredBody {
    pub fn new(id: u64, room: Reservation, was_whole: bool, is_aligned: bool) -> Arc<StoredBody> {
        Arc::new(StoredBody {
            id,
            claim: Arc::new(Claim::new(FileName::Body(id), room)),
            owner: Mutex::new(None),
            was_whole: was_whole.into(),
            is_aligned,
            was_read: false.into(),
            was_streamed: false.into(),
            is_abandoned: false.into(),
            pins: 0.into(),
            open: Mutex::default(),
        })
    }

    /// What a record that names it must say of its layout.
    pub fn layout_flag(&self) -> u32 {
        if self.is_aligned { record::ALIGNED } else { 0 }
    }

    pub fn is_live(&self) -> bool {
        !self.is_abandoned.load(SeqCst)
    }

    pub fn abandon(&self) {
        self.is_abandoned.store(true, SeqCst);
    }

    pub fn is_pinned(&self) -> bool {
        self.pins.load(Relaxed) > 0
    }
}

/// Keeps a body from eviction while a fill writes to it.
pub struct Pin(Arc<StoredBody>);

impl Pin {
    fn new(body: &Arc<StoredBody>) -> Pin {
        body.pins.fetch_add(1, Relaxed);
        Pin(Arc::clone(body))
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.pins.fetch_sub(1, Relaxed);
    }
}

impl Core {
    pub(super) fn slots_length(&self, body_length: u64) -> u64 {
        body_length.div_ceil(self.chunk) * SLOT
    }

    fn slots_offset(&self, body: &StoredBody, length: u64) -> u64 {
        length.next_multiple_of(if body.is_aligned { self.alignment } else { 1 })
    }

    /// What a body costs besides its chunks. Its data and its slots each end in part of a block.
    pub(super) fn body_overhead(&self, length: u64) -> u64 {
        self.slots_length(length) + self.space.file_overhead() + self.space.block
    }

    /// The body of a key's entry, if it is still that one.
    pub(super) fn stored_body(&self, key: &Key, id: u64) -> Option<Arc<StoredBody>> {
        // Eviction may be moving the record just now.
        (0..2).find_map(|_| {
            let found = self.find(key.hash(), Touch::No)?;
            found
                .segment
                .body_at(found.slot)
                .filter(|body| body.id == id)
        })
    }

    pub(super) fn keep_open(&self, file: &Arc<BodyFile>) {
        if file.stored().owner.lock().is_some() {
            self.directory
                .files
                .bodies
                .insert(file.id(), Arc::clone(file));
        }
        // It may have been abandoned in between, and nothing else would ever close it.
        if !file.is_live() {
            self.directory.files.bodies.remove(&file.id());
        }
    }

    /// Rewrites the record of a body that was sparse, so that start-up and listings need not look
    /// at the file to know its size. May block.
    fn note_whole(&self, body: &StoredBody) {
        body.was_whole.store(true, Relaxed);
        let owner = *body.owner.lock();
        if let Some((hash, slot)) = owner {
            self.rewrite_record(hash, slot);
        }
    }
}
