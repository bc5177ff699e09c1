//! The end of a segment: the records that wait in memory for the flusher.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use bytes::Bytes;

use super::format::catalog::Catalog;
use crate::buffers::{Budget, Buffer, LARGE, SMALL};

#[derive(Default)]
pub struct Tail {
    /// Each with the offset of its first byte. That is a whole number of blocks, so that a block of
    /// the file is aligned in memory too.
    buffers: VecDeque<(u64, Buffer)>,
    /// Where the first record starts that is not wholly in the file, and where each such record ends.
    first_record: u64,
    record_ends: VecDeque<u64>,
    /// The bytes up to here are in the file.
    flushed: u64,
    end: u64,
    /// Until it is on disk as the footer.
    pub catalog: Option<Arc<Catalog>>,
}

impl Tail {
    pub fn of_file(length: u64, catalog: Option<Arc<Catalog>>) -> Tail {
        Tail {
            first_record: length,
            flushed: length,
            end: length,
            catalog,
            ..Tail::default()
        }
    }

    /// Where the next record or the footer goes.
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn unflushed(&self) -> Range<u64> {
        self.flushed..self.end
    }

    /// Copies a record in, and returns its offset.
    pub fn push<'a>(
        &mut self,
        parts: impl Iterator<Item = &'a [u8]>,
        budget: &Budget,
        alignment: u64,
    ) -> u64 {
        let offset = self.end;
        for mut part in parts {
            while !part.is_empty() {
                let rest =
                    (self.buffers.back_mut()).map_or(part, |(_, buffer)| buffer.append(part));
                self.end += (part.len() - rest.len()) as u64;
                part = rest;
                if !part.is_empty() {
                    // A tiny cache has many segments of a few records each.
                    let mut buffer =
                        budget.uncharged_buffer((self.end as usize).clamp(SMALL, LARGE));
                    let skipped = self.end % alignment;
                    buffer.advance(skipped as usize);
                    self.buffers.push_back((self.end - skipped, buffer));
                }
            }
        }
        self.record_ends.push_back(self.end);
        offset
    }

    fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (&Buffer, Range<usize>)> {
        self.buffers.iter().filter_map(move |(start, buffer)| {
            let within =
                |offset: u64| (offset.saturating_sub(*start) as usize).min(buffer.filled().len());
            let part = within(range.start)..within(range.end);
            (!part.is_empty()).then_some((buffer, part))
        })
    }

    /// The bytes of an unflushed range, uncopied.
    pub fn share(&self, range: Range<u64>) -> Vec<Bytes> {
        self.overlapping(range)
            .map(|(buffer, part)| buffer.share(part))
            .collect()
    }

    /// Up to `length` bytes from a record's start, if that record is not wholly in the file.
    pub fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        let end = *self
            .record_ends
            .get(self.record_ends.partition_point(|&end| end <= offset))?;
        let is_here = offset >= self.first_record;
        let parts = self.overlapping(offset..end.min(offset + length));
        is_here.then(|| Vec::from_iter(parts.map(|(buffer, part)| &buffer.filled()[part])).concat())
    }

    /// Moves `written` to the end of the last record that the file now holds, and frees their memory.
    pub fn note_flushed(&mut self, flushed: u64, written: &AtomicU64) {
        self.flushed = flushed;
        while let Some(end) = self.record_ends.pop_front_if(|end| *end <= flushed) {
            self.first_record = end;
        }
        written.store(self.first_record, Release);
        let is_done = |(start, buffer): &mut (u64, Buffer)| {
            *start + buffer.filled().len() as u64 <= self.first_record
        };
        while self.buffers.pop_front_if(is_done).is_some() {}
    }

    /// Forgets what is unflushed, and returns its length.
    pub fn discard(&mut self) -> u64 {
        (self.buffers, self.record_ends) = Default::default();
        self.end - std::mem::replace(&mut self.flushed, self.end)
    }
}
