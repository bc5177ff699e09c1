//! Writing a body file. Chunks come in any order, and each from its start, in whole blocks.
//!
//! A chunk counts as stored once its slot is written, which follows the last of its data.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use zerocopy::IntoBytes;

use super::StoredBody;
use super::file::{BodyFile, Chunk};
use crate::pool::Pool;
use crate::store::admission::{Refusal, WriteError};
use crate::store::claim::Handle;
use crate::store::core::Core;
use crate::store::disk::{self, Access};
use crate::store::format::ALIGNMENT;
use crate::store::format::names::MAX_BODY_DIRECTORIES;
use crate::store::format::slots::{self, ChecksumSlot, PIECES, SLOT};
use crate::store::space::Reservation;

/// Bounds the memory of an open body's checksums, at 40 MiB.
const MAX_CHUNKS: u64 = 1 << 20;

/// Pads a body's last bytes for a direct write.
#[repr(align(4096))]
struct Block([u8; ALIGNMENT as usize]);
const _: () = assert!(align_of::<Block>() == ALIGNMENT as usize);

impl Core {
    async fn on_pool<T: Send + 'static>(
        self: &Arc<Self>,
        pool: &Pool,
        work: impl FnOnce(&Arc<Core>) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let core = Arc::clone(self);
        let task = pool.run(move || {
            let result = work(&core);
            core.writes.note_progress();
            Ok(result)
        });
        let done = self
            .writes
            .unless_stalled(task.map_err(|_| Refusal::Busy)?)
            .await?;
        done.unwrap_or(Err(Refusal::DiskError))
    }

    pub(in crate::store) async fn create_body(
        self: &Arc<Self>,
        length: Option<u64>,
        pool: &Pool,
    ) -> Result<Arc<BodyFile>, Refusal> {
        let room = self
            .writes
            .retry_write(|| self.reserve_body(length))
            .await?;
        self.on_pool(pool, move |core| core.create_body_file(length, room))
            .await
    }

    /// A body may be longer than the cache, as long as only a part of it is ever stored.
    pub(in crate::store) fn reserve_body(
        &self,
        length: Option<u64>,
    ) -> Result<Reservation, WriteError> {
        let length = length.unwrap_or(0);
        if length / self.chunk >= MAX_CHUNKS
            || self.slots_length(length) > self.space.capacity() / 64
        {
            return Err(Refusal::TooLarge.into());
        }
        self.reserve(self.body_overhead(length))
    }

    pub(in crate::store) fn create_body_file(
        self: &Arc<Self>,
        length: Option<u64>,
        room: Reservation,
    ) -> Result<Arc<BodyFile>, Refusal> {
        // Of these numbers, take the one that names the wanted subdirectory.
        let first = self.tickets.take_numbers(MAX_BODY_DIRECTORIES);
        let subdirectory = first / MAX_BODY_DIRECTORIES % self.space.geometry().body_directories();
        let id = first + subdirectory.wrapping_sub(first) % MAX_BODY_DIRECTORIES;
        let stored = StoredBody::new(id, room, false, true);
        let create = || {
            let handle = Handle::new(
                self.directory
                    .open_file(stored.claim.name, Access::Create)?,
                &stored.claim,
            );
            let chunks = length.unwrap_or(0).div_ceil(self.chunk) as usize;
            let file = BodyFile::new(self, &stored, handle, vec![Chunk::default(); chunks]);
            if let Some(length) = length {
                file.handle
                    .file()
                    .set_length(self.slots_offset(&stored, length) + self.slots_length(length))?;
                file.learn_length(length);
            }
            Ok(Arc::new(file))
        };
        let file =
            create().map_err(|error| self.directory.write_failed(stored.claim.name, &error))?;
        *stored.open.lock() = Arc::downgrade(&file);
        Ok(file)
    }
}

impl BodyFile {
    /// Stores bytes at the start of a chunk, or where its last write ended, and skips any that are
    /// there. Each part is whole blocks at an aligned address, but for the end of the body.
    pub async fn write(
        self: &Arc<Self>,
        offset: u64,
        parts: Vec<Bytes>,
        pool: &Pool,
    ) -> Result<(), Refusal> {
        let core = self.core.upgrade().ok_or(Refusal::Busy)?;
        let turn = core
            .writes
            .unless_stalled(Arc::clone(&self.turn_to_write).lock_owned())
            .await?;
        let range = offset..offset + parts.iter().map(|part| part.len() as u64).sum::<u64>();
        let room = core
            .writes
            .retry_write(|| self.reserve_range(&core, range.clone()))
            .await?;
        // The client has been told that this will be stored, so a full queue is waited out.
        core.writes.unless_stalled(pool.room()).await?;
        let file = Arc::clone(self);
        let store = move |core: &Arc<Core>| {
            let _turn = turn;
            file.store_range(core, offset, &parts, room)
        };
        core.on_pool(pool, store).await
    }

    /// Gives its length to a body that was created without one. All its bytes must be there.
    pub async fn finish(self: &Arc<Self>, length: u64, pool: &Pool) -> Result<(), Refusal> {
        let core = self.core.upgrade().ok_or(Refusal::Busy)?;
        core.writes.unless_stalled(pool.room()).await?;
        let file = Arc::clone(self);
        core.on_pool(pool, move |core| file.store_slots(core, length))
            .await
    }

    /// The runs of `range` that the file lacks. `None` if one would leave a hole inside a chunk.
    fn missing_runs(&self, range: Range<u64>) -> Option<Vec<Range<u64>>> {
        let (chunks, mut runs) = (self.chunks.lock(), Vec::<Range<u64>>::new());
        for index in self.chunks_of(&range) {
            let present = chunks
                .all
                .get(index as usize)
                .map_or(0, |chunk| chunk.length);
            let start = index * self.chunk + u64::from(present);
            let end = range.end.min((index + 1) * self.chunk);
            match runs.last_mut() {
                _ if start >= end => {}
                _ if start < range.start || !start.is_multiple_of(self.alignment) => return None,
                Some(run) if run.end == start => run.end = end,
                _ => runs.push(start..end),
            }
        }
        Some(runs)
    }

    fn chunks_of(&self, range: &Range<u64>) -> Range<u64> {
        range.start / self.chunk..range.end.div_ceil(self.chunk)
    }

    pub(in crate::store) fn reserve_range(
        &self,
        core: &Core,
        range: Range<u64>,
    ) -> Result<Reservation, WriteError> {
        if range.end / self.chunk >= MAX_CHUNKS {
            return Err(Refusal::TooLarge.into());
        }
        let fits = |whole| {
            range.end == whole || range.end < whole && range.end.is_multiple_of(self.alignment)
        };
        let runs = self
            .missing_runs(range.clone())
            .filter(|_| self.length().is_none_or(fits));
        let length: u64 = runs
            .ok_or(Refusal::DiskError)?
            .iter()
            .map(|run| run.end - run.start)
            .sum();
        if self.stored.claim.bytes() + length > core.space.geometry().largest_object() + self.chunk
        {
            return Err(Refusal::TooLarge.into());
        }
        if !self.is_live() {
            return Err(Refusal::Purged.into());
        }
        let new_slots = match self.length() {
            Some(_) => 0,
            None => core.slots_length(range.end) - core.slots_length(range.start),
        };
        Ok(core.reserve(length + new_slots)?.while_writing())
    }

    pub(in crate::store) fn store_range(
        &self,
        core: &Core,
        offset: u64,
        parts: &[Bytes],
        room: Reservation,
    ) -> Result<(), Refusal> {
        if std::mem::replace(&mut self.chunks.lock().is_writing, true) {
            return Err(Refusal::Busy);
        }
        let parts = Vec::from_iter(parts.iter().map(|part| &part[..]));
        let end = offset + parts.iter().map(|part| part.len() as u64).sum::<u64>();
        let was_whole = self.is_whole();
        let store_run = |run: Range<u64>| {
            let parts = disk::cut(
                &parts,
                (run.start - offset) as usize..(run.end - offset) as usize,
            );
            let stored = self.store_run(core, run, &parts);
            stored.map_err(|error| core.directory.write_failed(self.stored.claim.name, &error))
        };
        let runs = self.missing_runs(offset..end).ok_or(Refusal::DiskError);
        let result = runs.and_then(|runs| runs.into_iter().try_for_each(store_run));
        // Even a failed write may have taken blocks.
        core.log.grow_body(&self.stored, room);
        self.chunks.lock().is_writing = false;
        if !was_whole && self.is_whole() {
            core.note_whole(&self.stored);
        }
        result
    }

    fn store_run(&self, core: &Core, run: Range<u64>, parts: &[&[u8]]) -> io::Result<()> {
        let indexes = self.chunks_of(&run);
        let extend = |index: u64| {
            let mut chunk = self
                .chunks
                .lock()
                .all
                .get(index as usize)
                .copied()
                .unwrap_or_default();
            let start = index * self.chunk + u64::from(chunk.length);
            let end = run.end.min((index + 1) * self.chunk);
            let parts = disk::cut(
                parts,
                (start - run.start) as usize..(end - run.start) as usize,
            );
            slots::extend(
                &mut chunk.checksums,
                chunk.length as usize,
                &parts,
                self.chunk as usize / PIECES,
            );
            chunk.length += (end - start) as u32;
            chunk.is_complete = u64::from(chunk.length) == self.chunk || Some(end) == self.length();
            chunk
        };
        let extended = Vec::from_iter(indexes.clone().map(extend));
        self.write_data(&run, parts)?;
        // Only the last of them can be incomplete.
        let complete = extended.iter().filter(|chunk| chunk.is_complete).count();
        if let Some(whole) = self.length().filter(|_| complete > 0) {
            self.write_slots(core, whole, indexes.start, &extended[..complete])?;
        }

        let chunks = &mut *self.chunks.lock();
        let places = indexes.start as usize..indexes.end as usize;
        chunks
            .all
            .resize(chunks.all.len().max(places.end), Chunk::default());
        chunks.all[places].copy_from_slice(&extended);
        chunks.complete += complete;
        let written = run.end - run.start + complete as u64 * SLOT;
        core.counters.written_bytes.fetch_add(written, Relaxed);
        Ok(())
    }

    fn write_data(&self, run: &Range<u64>, parts: &[&[u8]]) -> io::Result<()> {
        let file = self.handle.file();
        if !self.stored.is_aligned {
            return file.write_at(run.start, parts);
        }
        let (length, alignment) = ((run.end - run.start) as usize, self.alignment as usize);
        let whole_blocks = length - length % alignment;
        let mut last = Block([0; ALIGNMENT as usize]);
        let rest = disk::cut(parts, whole_blocks..length).concat();
        last.0[..rest.len()].copy_from_slice(&rest);
        let mut parts = disk::cut(parts, 0..whole_blocks);
        parts.extend((!rest.is_empty()).then_some(&last.0[..alignment]));
        file.write_direct(run.start, &parts)
    }

    fn write_slots(&self, core: &Core, whole: u64, first: u64, chunks: &[Chunk]) -> io::Result<()> {
        let slot = |(chunk, index): (&Chunk, u64)| {
            ChecksumSlot::new(self.id(), whole, index, chunk.checksums)
        };
        let table = Vec::from_iter(chunks.iter().zip(first..).map(slot));
        let offset = core.slots_offset(&self.stored, whole) + first * SLOT;
        self.handle.file().write_at(offset, &[table.as_bytes()])
    }

    pub(in crate::store) fn store_slots(&self, core: &Core, whole: u64) -> Result<(), Refusal> {
        let all = self.chunks.lock().all.clone();
        let written: u64 = all.iter().map(|chunk| u64::from(chunk.length)).sum();
        if written != whole || self.first_missing(0..whole).is_some() {
            return Err(Refusal::DiskError);
        }
        let result = self.write_slots(core, whole, 0, &all);
        result.map_err(|error| core.directory.write_failed(self.stored.claim.name, &error))?;
        let mut chunks = self.chunks.lock();
        chunks
            .all
            .iter_mut()
            .for_each(|chunk| chunk.is_complete = true);
        chunks.complete = all.len();
        drop(chunks);
        self.learn_length(whole);
        Ok(())
    }
}
