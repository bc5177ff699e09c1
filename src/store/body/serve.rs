//! Checked reads and views of a body file.
//!
//! A read checks every piece that it returns. The first read of a piece is direct, so that one scan
//! displaces nothing from memory, and a later one brings it into the page cache. A view, which
//! `sendfile` sends unseen, covers only pieces that were checked there, that have stayed there
//! since, and only while nobody has written to the file.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::file::{BodyFile, Chunk, Chunks};
use crate::buffers::{Buffer, LARGE};
use crate::pool::{CacheFile, InBuffers, ReadMode, ReadTarget};
use crate::store::disk::{Stamp, damaged};
use crate::store::format::checksum;
use crate::store::format::slots::PIECES;
use crate::store::{LONGEST_VIEW, PIECE};
use crate::sys::{FileView, HUGE_PAGE};

const PIECES_PER_VIEW: u64 = LONGEST_VIEW / PIECE;
const PIECES_PER_BUFFER: u64 = LARGE as u64 / PIECE;

/// How far beyond a read the kernel is taken to read ahead.
const MOST_READ_AHEAD: u64 = 32 << 20;

/// A read of whole pieces.
pub(super) struct ReadPlan {
    pub range: Range<u64>,
    pub mode: ReadMode,
    checksums: Vec<u32>,
    stamp: Stamp,
}

impl ReadPlan {
    pub fn length(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }
}

struct Piece {
    length: u64,
    checksum: u32,
    is_verified: bool,
    was_read: bool,
}

impl Chunks {
    fn piece(&self, number: u64, size: u64) -> Option<Piece> {
        let (chunk, place) = (
            self.all.get(number as usize / PIECES)?,
            number as usize % PIECES,
        );
        let length = u64::from(chunk.length)
            .saturating_sub(place as u64 * size)
            .min(size);
        (length > 0).then(|| Piece {
            length,
            checksum: chunk.checksums[place],
            is_verified: chunk.verified >> place & 1 == 1,
            was_read: chunk.was_read >> place & 1 == 1,
        })
    }

    /// Calls `change` with each piece's chunk and bit.
    fn change(&mut self, pieces: Range<u64>, change: impl Fn(&mut Chunk, u8)) {
        for number in pieces.map(|number| number as usize) {
            if let Some(chunk) = self.all.get_mut(number / PIECES) {
                change(chunk, 1 << (number % PIECES));
            }
        }
    }

    fn unverify(&mut self, pieces: Range<u64>) {
        self.change(pieces, |chunk, bit| chunk.verified &= !bit);
    }

    fn observe(&mut self, stamp: Stamp) {
        if std::mem::replace(&mut self.stamp, stamp) != stamp
            && std::mem::take(&mut self.has_verified)
        {
            self.all.iter_mut().for_each(|chunk| chunk.verified = 0);
        }
    }
}

impl BodyFile {
    /// Checked bytes from the disk itself: at least one, and at most `limit`. It blocks, and leaves
    /// a damaged object alone.
    pub(in crate::store) fn read_blocking(&self, offset: u64, limit: u64) -> io::Result<Bytes> {
        let most = PIECES_PER_BUFFER * self.piece_size();
        let plan = self
            .plan(offset, limit, most, ReadMode::Direct)
            .ok_or(io::ErrorKind::NotFound)?;
        let mut into = self.destination(&plan, vec![self.buffers.uncharged_buffer(plan.length())]);
        into.read(&*self.handle, plan.range.start)?;
        let parts = into.into_bytes();
        self.conclude(&plan, self.checker(&plan)(&parts))?;
        let mut bytes = parts[0].slice((offset - plan.range.start) as usize..);
        bytes.truncate(usize::try_from(limit).unwrap_or(usize::MAX));
        Ok(bytes)
    }

    pub(super) fn piece_size(&self) -> u64 {
        self.chunk / PIECES as u64
    }

    /// The pieces that hold these bytes.
    fn pieces(&self, offset: u64, length: u64) -> Range<u64> {
        let size = self.piece_size();
        offset / size..offset.saturating_add(length.max(1)).div_ceil(size)
    }

    /// How many bytes from `offset`, up to `limit`, may be sent unseen.
    pub fn sendable(&self, offset: u64, limit: u64) -> usize {
        // On XFS, `sendfile` waits for a write to the same file.
        let view = self
            .view
            .get()
            .filter(|_| !self.stored.is_pinned() || self.is_whole());
        let Some((view, stamp)) = view.zip(self.handle.file().stamp().ok()) else {
            return 0;
        };
        let (size, pieces) = (self.piece_size(), self.pieces(offset, limit));
        let mut chunks = self.chunks.lock();
        chunks.observe(stamp);
        let verified = (pieces.clone().take(PIECES_PER_VIEW as usize))
            .map_while(|number| chunks.piece(number, size).filter(|piece| piece.is_verified));
        let end = pieces.start * size + verified.map(|piece| piece.length).sum::<u64>();
        drop(chunks);

        let length = end.saturating_sub(offset).min(limit) as usize;
        let resident = view.still_resident_length(offset, length);
        if resident < length {
            let rest = self.pieces(offset + resident as u64, (length - resident) as u64);
            self.chunks.lock().unverify(rest);
        }
        resident
    }

    /// How to read the piece that holds `offset`.
    pub(super) fn mode_for(&self, offset: u64, limit: u64) -> Option<ReadMode> {
        let (size, pieces) = (self.piece_size(), self.pieces(offset, limit));
        let chunks = self.chunks.lock();
        let first = chunks.piece(pieces.start, size)?;
        let front = pieces.clone().take(PIECES_PER_BUFFER as usize);
        let front = Vec::from_iter(front.map_while(|number| chunks.piece(number, size)));
        drop(chunks);
        let length: u64 = front.iter().map(|piece| piece.length).sum();
        let is_resident =
            |view: &Arc<FileView>| view.is_resident(pieces.start * size, length as usize);
        Some(match self.view.get().is_some_and(is_resident) {
            // The first read of a page that was read ahead may start more I/O, so it is posted.
            true if front.iter().all(|piece| piece.is_verified) => ReadMode::Resident,
            true => ReadMode::Buffered,
            false if first.was_read => ReadMode::Buffered,
            false => ReadMode::Direct,
        })
    }

    /// Prepares for a read through the page cache. May block.
    fn before_buffered_read(&self, offset: u64, length: u64) {
        let Some((view, whole)) = self.view.get().zip(self.length()) else {
            return;
        };
        // While the budget is tight, a read of a whole body takes one buffer at a time.
        let is_huge = offset.is_multiple_of(HUGE_PAGE)
            && length >= (LARGE as u64).min(whole - offset)
            && self.is_whole();
        if is_huge {
            self.may_be_read_ahead.store(true, Relaxed);
        }
        if self.may_be_read_ahead.load(Relaxed) {
            self.unverify_evicted(
                view,
                offset + length..whole.min(offset + length + MOST_READ_AHEAD),
            );
        }
        if is_huge {
            view.load_huge_page(offset);
        }
    }

    /// A piece that has been evicted must not pass as verified when the kernel brings it back.
    fn unverify_evicted(&self, view: &FileView, Range { mut start, end }: Range<u64>) {
        let size = self.piece_size();
        while start < end {
            let piece = self.chunks.lock().piece(start / size, size);
            if piece.is_some_and(|piece| piece.is_verified) {
                start += view.still_resident_length(start, (end - start) as usize) as u64;
                if start < end {
                    self.chunks.lock().unverify(self.pieces(start, 1));
                }
            }
            start = (start + 1).next_multiple_of(size);
        }
    }

    /// A read of the pieces that hold these bytes, as far as they are there and fit in `most` bytes.
    pub(super) fn plan(
        &self,
        offset: u64,
        limit: u64,
        most: u64,
        mode: ReadMode,
    ) -> Option<ReadPlan> {
        let (size, pieces) = (self.piece_size(), self.pieces(offset, limit));
        let mut chunks = self.chunks.lock();
        let mut plan = ReadPlan {
            range: pieces.start * size..pieces.start * size,
            mode,
            checksums: Vec::new(),
            stamp: chunks.stamp,
        };
        for piece in pieces.map_while(|number| chunks.piece(number, size)) {
            if plan.length() as u64 + piece.length > most {
                break;
            }
            plan.range.end += piece.length;
            plan.checksums.push(piece.checksum);
            if piece.length < size {
                break;
            }
        }
        if mode != ReadMode::Direct {
            // This read may bring them from the disk again, and no view may send them before it is done.
            chunks.unverify(self.pieces(plan.range.start, plan.length() as u64));
        }
        plan.range.contains(&offset).then_some(plan)
    }

    pub(super) fn destination(&self, plan: &ReadPlan, buffers: Vec<Buffer>) -> InBuffers {
        InBuffers {
            buffers,
            length: plan.length(),
            mode: plan.mode,
            alignment: self.alignment as usize,
        }
    }

    /// Tells whether the parts that were read, each of whole pieces, have the plan's checksums.
    pub(super) fn checker(&self, plan: &ReadPlan) -> impl Fn(&Vec<Bytes>) -> bool + use<> {
        let (checksums, size) = (plan.checksums.clone(), self.piece_size() as usize);
        move |parts| {
            let pieces = parts.iter().flat_map(|part| part.chunks(size));
            pieces
                .map(|piece| checksum([piece]))
                .eq(checksums.iter().copied())
        }
    }

    /// Takes note of a read's result.
    pub(super) fn conclude(&self, plan: &ReadPlan, is_sound: bool) -> io::Result<()> {
        if !is_sound {
            return Err(damaged("a chunk fails its checksum"));
        }
        let (size, mut chunks) = (self.piece_size(), self.chunks.lock());
        let mut pieces = self.pieces(plan.range.start, plan.length() as u64);
        // The last piece of an incomplete chunk may be longer by now, or become so.
        if !plan.range.end.is_multiple_of(size) && Some(plan.range.end) != self.length() {
            pieces.end -= 1;
        }
        if plan.mode != ReadMode::Direct && plan.stamp == chunks.stamp {
            chunks.has_verified = true;
            chunks.change(pieces, |chunk, bit| chunk.verified |= bit);
        }
        Ok(())
    }

    /// These bytes have gone to a client, so the next read of them earns the page cache.
    pub(super) fn note_read(&self, offset: u64, length: u64) {
        self.stored.was_read.store(true, Relaxed);
        (self.chunks.lock()).change(self.pieces(offset, length), |chunk, bit| {
            chunk.was_read |= bit
        });
    }
}

impl CacheFile for BodyFile {
    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.handle.read_at(offset, length, buffer)
    }

    fn read_resident(&self, _: u64, _: usize, _: &mut Vec<u8>) -> bool {
        false
    }

    fn read_parts(
        &self,
        offset: u64,
        length: usize,
        parts: &mut [&mut [u8]],
        mode: ReadMode,
    ) -> io::Result<()> {
        if mode == ReadMode::Buffered {
            self.before_buffered_read(offset, length as u64);
        }
        self.handle.read_parts(offset, length, parts, mode)
    }
}
