//! The end of a segment: the records that wait in memory for the flusher.
//!
//! A large record takes its place here uncopied, under the log's lock. It is copied afterwards, a
//! slice at a time, so that nobody waits behind a long copy.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use bytes::Bytes;

use super::format::catalog::Catalog;
use super::format::record::Draft;
use crate::buffers::{Budget, Buffer, LARGE, SMALL};

/// The most that is copied under a lock at once, which takes a few microseconds.
pub const SLICE: usize = 32 << 10;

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
    /// Those up to here are in `buffers`, and the rest in `uncopied`.
    copied: u64,
    uncopied: VecDeque<Bytes>,
    end: u64,
    /// Until it is on disk as the footer.
    pub catalog: Option<Arc<Catalog>>,
}

impl Tail {
    pub fn of_file(length: u64, catalog: Option<Arc<Catalog>>) -> Tail {
        Tail {
            first_record: length,
            flushed: length,
            copied: length,
            end: length,
            catalog,
            ..Tail::default()
        }
    }

    /// Where the next record or the footer goes.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// What is ready to be written.
    pub fn unflushed(&self) -> Range<u64> {
        self.flushed..self.copied
    }

    pub fn is_copied(&self) -> bool {
        self.uncopied.is_empty()
    }

    /// Adds a record, and returns its offset.
    pub fn push(&mut self, draft: &Draft, budget: &Budget, alignment: u64) -> u64 {
        let (offset, length) = (self.end, draft.info().record_length());
        if self.is_copied() && length <= SLICE as u64 {
            (draft.parts()).for_each(|part| self.copy(part, budget, alignment));
        } else {
            self.uncopied.push_back(draft.front().concat().into());
            self.uncopied.extend(draft.body.iter().cloned());
        }
        self.end += length;
        self.record_ends.push_back(self.end);
        offset
    }

    /// Copies the next slice. False once the bytes before `goal` are all copied.
    pub fn copy_slice(&mut self, goal: u64, budget: &Budget, alignment: u64) -> bool {
        if let Some(mut part) = self.uncopied.pop_front() {
            self.copy(&part.split_to(part.len().min(SLICE)), budget, alignment);
            if !part.is_empty() {
                self.uncopied.push_front(part);
            }
        }
        self.copied < goal
    }

    fn copy(&mut self, mut part: &[u8], budget: &Budget, alignment: u64) {
        while !part.is_empty() {
            let rest = (self.buffers.back_mut()).map_or(part, |(_, buffer)| buffer.append(part));
            self.copied += (part.len() - rest.len()) as u64;
            part = rest;
            if !part.is_empty() {
                // A tiny cache has many segments of a few records each.
                let mut buffer =
                    budget.uncharged_buffer((self.copied as usize).clamp(SMALL, LARGE));
                let skipped = self.copied % alignment;
                buffer.advance(skipped as usize);
                self.buffers.push_back((self.copied - skipped, buffer));
            }
        }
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
        let copied = self.overlapping(range.clone());
        let mut parts = Vec::from_iter(copied.map(|(buffer, part)| buffer.share(part)));
        let mut start = self.copied;
        for part in &self.uncopied {
            let within = |offset: u64| (offset.saturating_sub(start) as usize).min(part.len());
            let wanted = within(range.start)..within(range.end);
            parts.extend((!wanted.is_empty()).then(|| part.slice(wanted)));
            start += part.len() as u64;
        }
        parts
    }

    /// Up to `length` bytes from a record's start, if that record is not wholly in the file.
    pub fn read(&self, offset: u64, length: u64) -> Option<Vec<Bytes>> {
        let end = *self
            .record_ends
            .get(self.record_ends.partition_point(|&end| end <= offset))?;
        (offset >= self.first_record).then(|| self.share(offset..end.min(offset + length)))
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
        (self.buffers, self.uncopied, self.record_ends) = Default::default();
        self.copied = self.end;
        self.end - std::mem::replace(&mut self.flushed, self.end)
    }
}
