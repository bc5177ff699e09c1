//! Writing a body file, a chunk at a time and in any order.

use std::io;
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
use crate::store::disk::Access;
use crate::store::format::names::MAX_BODY_DIRECTORIES;
use crate::store::format::slots::{self, ChecksumSlot, PIECES, SLOT};
use crate::store::space::Reservation;

/// Bounds the memory of an open body's checksums, at 40 MiB.
const MAX_CHUNKS: u64 = 1 << 20;

async fn on_pool<T: Send + 'static>(
    pool: &Pool,
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let task = pool.run(move || Ok(work())).map_err(|_| Refusal::Busy)?;
    task.await.unwrap_or(Err(Refusal::DiskError))
}

impl Core {
    pub(in crate::store) async fn create_body(
        self: &Arc<Self>,
        length: Option<u64>,
        pool: &Pool,
    ) -> Result<Arc<BodyFile>, Refusal> {
        let room = self.retry_write(|| self.reserve_body(length)).await?;
        let core = Arc::clone(self);
        on_pool(pool, move || core.create_body_file(length, room)).await
    }

    /// A body may be longer than the cache, as long as only a part of it is ever stored.
    pub(in crate::store) fn reserve_body(
        &self,
        length: Option<u64>,
    ) -> Result<Reservation, WriteError> {
        let length = length.unwrap_or(0);
        if length / self.chunk >= MAX_CHUNKS || self.slots_length(length) > self.space.capacity / 64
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
        let stored = StoredBody::new(id, room, false);
        let create = || {
            let handle = Handle::new(
                self.open_file(stored.claim.name, Access::Create)?,
                &stored.claim,
            );
            let chunks = length.unwrap_or(0).div_ceil(self.chunk) as usize;
            let file = BodyFile::new(self, &stored, handle, vec![Chunk::Absent; chunks]);
            if let Some(length) = length {
                file.handle
                    .file()
                    .set_length(length + self.slots_length(length))?;
                file.learn_length(length);
            }
            Ok(Arc::new(file))
        };
        let file = create().map_err(|error| self.write_failed(stored.claim.name, &error))?;
        *stored.open.lock() = Arc::downgrade(&file);
        Ok(file)
    }
}

impl BodyFile {
    /// Stores one whole chunk; only a body's last may be short. Does nothing if the chunk is there
    /// or is being written.
    pub async fn write_chunk(
        self: &Arc<Self>,
        index: u64,
        parts: Vec<Bytes>,
        pool: &Pool,
    ) -> Result<(), Refusal> {
        if self.has_chunk(index) {
            return Ok(());
        }
        let core = self.core.upgrade().ok_or(Refusal::Busy)?;
        let length = parts.iter().map(|part| part.len() as u64).sum();
        let room = core
            .retry_write(|| self.reserve_chunk(&core, index, length))
            .await?;
        let file = Arc::clone(self);
        on_pool(pool, move || file.store_chunk(&core, index, &parts, room)).await
    }

    /// Gives its length to a body that was created without one. All its chunks must be there.
    pub async fn finish(self: &Arc<Self>, length: u64, pool: &Pool) -> Result<(), Refusal> {
        let core = self.core.upgrade().ok_or(Refusal::Busy)?;
        let file = Arc::clone(self);
        on_pool(pool, move || file.store_slots(&core, length)).await
    }

    pub(in crate::store) fn reserve_chunk(
        &self,
        core: &Core,
        index: u64,
        length: u64,
    ) -> Result<Reservation, WriteError> {
        if index >= MAX_CHUNKS
            || self.stored.claim.bytes() + length
                > core.space.geometry().largest_object() + self.chunk
        {
            return Err(Refusal::TooLarge.into());
        }
        let fits = match self.length() {
            Some(whole) => length == whole.saturating_sub(index * self.chunk).min(self.chunk),
            None => length <= self.chunk,
        };
        if !fits || length == 0 {
            return Err(Refusal::DiskError.into());
        }
        if !self.is_live() {
            return Err(Refusal::Purged.into());
        }
        let room = core.reserve(length + self.length().map_or(SLOT, |_| 0))?;
        Ok(room.while_writing())
    }

    pub(in crate::store) fn store_chunk(
        &self,
        core: &Core,
        index: u64,
        parts: &[Bytes],
        room: Reservation,
    ) -> Result<(), Refusal> {
        let place = index as usize;
        {
            let all = &mut self.chunks.lock().all;
            all.resize(all.len().max(place + 1), Chunk::Absent);
            if all[place] != Chunk::Absent {
                return Ok(());
            }
            all[place] = Chunk::Writing;
        }
        let parts: Vec<&[u8]> = parts.iter().map(|part| &part[..]).collect();
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let checksums = slots::checksums(&parts, self.chunk as usize / PIECES);
        let file = self.handle.file();
        let result = file.write_at(index * self.chunk, &parts).and_then(|()| {
            self.length().map_or(Ok(()), |whole| {
                let slot = ChecksumSlot::new(self.id(), whole, index, checksums);
                file.write_at(whole + index * SLOT, &[slot.as_bytes()])
            })
        });
        // Even a failed write may have taken blocks.
        core.grow_body(&self.stored, room);

        let mut chunks = self.chunks.lock();
        if let Err(error) = result {
            chunks.all[place] = Chunk::Absent;
            drop(chunks);
            return Err(core.write_failed(self.stored.claim.name, &error));
        }
        chunks.all[place] = Chunk::Present {
            length: length as u32,
            checksums,
            verified: 0,
        };
        chunks.present += 1;
        drop(chunks);
        if self.is_whole() {
            core.note_whole(&self.stored);
        }
        core.counters
            .written_bytes
            .fetch_add(length as u64 + SLOT, Relaxed);
        Ok(())
    }

    pub(in crate::store) fn store_slots(&self, core: &Core, whole: u64) -> Result<(), Refusal> {
        let slot = |(chunk, index): (&Chunk, u64)| match *chunk {
            Chunk::Present {
                length, checksums, ..
            } if u64::from(length) == whole.saturating_sub(index * self.chunk).min(self.chunk) => {
                Some(ChecksumSlot::new(self.id(), whole, index, checksums))
            }
            _ => None,
        };
        let table: Option<Vec<ChecksumSlot>> =
            self.chunks.lock().all.iter().zip(0..).map(slot).collect();
        let table = table.filter(|table| table.len() as u64 == whole.div_ceil(self.chunk));
        let table = table.ok_or(Refusal::DiskError)?;
        let written: io::Result<()> = self.handle.file().write_at(whole, &[table.as_bytes()]);
        written.map_err(|error| core.write_failed(self.stored.claim.name, &error))?;
        self.learn_length(whole);
        Ok(())
    }
}
