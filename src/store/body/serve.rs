//! Reading a body file.
//!
//! A copied read checks every piece that it returns. A view, which `sendfile` sends unseen, covers
//! only pieces that such a read has checked, that have stayed in memory since, and only while
//! nobody has written to the file.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::file::{BodyFile, Chunk, Chunks};
use crate::pool::{Aio, Filled, Pool, ReadPath, file_cache_aio_read};
use crate::store::disk::{self, Stamp, damaged};
use crate::store::format::checksum;
use crate::store::format::slots::PIECES;
use crate::store::{LONGEST_VIEW, PIECE};

/// What a slow reader holds in memory.
const PIECES_PER_COPY: u64 = 2;

const PIECES_PER_VIEW: u64 = LONGEST_VIEW / PIECE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("the thread pool's queue is full")]
    Overflow,
    #[error("the stored body is damaged or lacks that part")]
    Damaged,
}

/// A copied read of whole pieces.
struct Plan {
    pieces: Range<u64>,
    offset: u64,
    length: usize,
    checksums: Vec<u32>,
    stamp: Stamp,
}

struct Piece {
    length: u64,
    checksum: u32,
    is_verified: bool,
}

impl Chunks {
    fn piece(&self, number: u64, size: u64) -> Option<Piece> {
        let place = number as usize % PIECES;
        let Chunk::Present {
            length,
            checksums,
            verified,
        } = self.all.get(number as usize / PIECES)?
        else {
            return None;
        };
        let length = u64::from(*length)
            .saturating_sub(place as u64 * size)
            .min(size);
        (length > 0).then(|| Piece {
            length,
            checksum: checksums[place],
            is_verified: verified >> place & 1 == 1,
        })
    }

    fn set_verified(&mut self, pieces: Range<u64>, is_verified: bool) {
        self.has_verified |= is_verified;
        for number in pieces.map(|number| number as usize) {
            if let Some(Chunk::Present { verified, .. }) = self.all.get_mut(number / PIECES) {
                let bit = 1 << (number % PIECES);
                *verified = if is_verified {
                    *verified | bit
                } else {
                    *verified & !bit
                };
            }
        }
    }

    fn observe(&mut self, stamp: Stamp) {
        if std::mem::replace(&mut self.stamp, stamp) != stamp
            && std::mem::take(&mut self.has_verified)
        {
            for chunk in &mut self.all {
                if let Chunk::Present { verified, .. } = chunk {
                    *verified = 0;
                }
            }
        }
    }
}

impl BodyFile {
    /// Checked bytes from `offset`: at least one, and at most `limit`. With `zero_copy` they may be
    /// a view, which only a socket of this thread may touch. Damage drops the object.
    pub async fn read(
        self: &Arc<Self>,
        offset: u64,
        limit: u64,
        zero_copy: bool,
        pool: &Pool,
    ) -> Result<(Bytes, ReadPath), ReadError> {
        if let Some(view) = zero_copy.then(|| self.view(offset, limit, pool)).flatten() {
            return Ok((view, ReadPath::Inline));
        }
        let plan = self.plan(offset, limit).ok_or(ReadError::Damaged)?;
        let (checksums, size) = (plan.checksums.clone(), self.piece_size());
        let inspect = move |bytes: &[u8]| matches(bytes, size, &checksums);
        let read = file_cache_aio_read(pool, &self.handle, plan.offset, plan.length, inspect);
        let reading = read.map_err(|_| ReadError::Overflow)?.await;
        let Filled {
            bytes,
            verdict,
            path,
        } = reading.map_err(|error| self.fail(&error))?;
        let bytes = self.deliver(&plan, bytes, verdict, offset, limit);
        Ok((bytes.map_err(|error| self.fail(&error))?, path))
    }

    /// Like a copied `read`, but it blocks, and leaves a damaged object alone.
    pub(in crate::store) fn read_blocking(&self, offset: u64, limit: u64) -> io::Result<Bytes> {
        let plan = self.plan(offset, limit).ok_or(io::ErrorKind::NotFound)?;
        let bytes = disk::read(&**self.handle.file(), plan.offset, plan.length)?;
        let is_sound = matches(&bytes, self.piece_size(), &plan.checksums);
        self.deliver(&plan, bytes.into(), is_sound, offset, limit)
    }

    fn piece_size(&self) -> u64 {
        self.chunk / PIECES as u64
    }

    /// The pieces that a read touches, at most `most` of them.
    fn pieces(&self, offset: u64, limit: u64, most: u64) -> Range<u64> {
        let first = offset / self.piece_size();
        let end = offset
            .saturating_add(limit.max(1))
            .div_ceil(self.piece_size());
        first..end.min(first + most)
    }

    /// At most `limit` bytes from `offset`, if they may be sent unseen.
    pub fn view(&self, offset: u64, limit: u64, pool: &Pool) -> Option<Bytes> {
        let stamp = (pool.aio() == Aio::Auto).then(|| self.handle.file().stamp().ok())??;
        let (size, pieces) = (
            self.piece_size(),
            self.pieces(offset, limit, PIECES_PER_VIEW),
        );
        let mut chunks = self.chunks.lock();
        chunks.observe(stamp);
        let verified = pieces
            .clone()
            .map_while(|number| chunks.piece(number, size).filter(|piece| piece.is_verified));
        let end = pieces.start * size + verified.map(|piece| piece.length).sum::<u64>();
        drop(chunks);

        let length = end.saturating_sub(offset).min(limit) as usize;
        let view = self.view.get().filter(|_| length > 0)?;
        if !view.is_resident(offset, length) {
            self.chunks.lock().set_verified(pieces, false);
            return None;
        }
        Some(view.slice(offset, length))
    }

    fn plan(&self, offset: u64, limit: u64) -> Option<Plan> {
        let (size, pieces) = (
            self.piece_size(),
            self.pieces(offset, limit, PIECES_PER_COPY),
        );
        let mut chunks = self.chunks.lock();
        let mut plan = Plan {
            pieces: pieces.start..pieces.start,
            offset: pieces.start * size,
            length: 0,
            checksums: Vec::new(),
            stamp: chunks.stamp,
        };
        for piece in pieces.map_while(|number| chunks.piece(number, size)) {
            plan.pieces.end += 1;
            plan.length += piece.length as usize;
            plan.checksums.push(piece.checksum);
            if piece.length < size {
                break;
            }
        }
        // This read may bring them from the disk again, and no view may send them before it is done.
        chunks.set_verified(plan.pieces.clone(), false);
        (offset < plan.offset + plan.length as u64).then_some(plan)
    }

    fn deliver(
        &self,
        plan: &Plan,
        bytes: Bytes,
        is_sound: bool,
        offset: u64,
        limit: u64,
    ) -> io::Result<Bytes> {
        if !is_sound {
            return Err(damaged("a chunk fails its checksum"));
        }
        let mut chunks = self.chunks.lock();
        if plan.stamp == chunks.stamp {
            chunks.set_verified(plan.pieces.clone(), true);
        }
        let start = (offset - plan.offset) as usize;
        Ok(bytes.slice(start..start + limit.min((bytes.len() - start) as u64) as usize))
    }

    fn fail(&self, error: &io::Error) -> ReadError {
        if let Some(core) = self.core.upgrade() {
            core.body_failed(&self.stored, error);
        }
        ReadError::Damaged
    }
}

fn matches(bytes: &[u8], piece_size: u64, checksums: &[u32]) -> bool {
    let pieces = bytes.chunks(piece_size as usize);
    pieces
        .map(|piece| checksum([piece]))
        .eq(checksums.iter().copied())
}
