//! Moves what waits in memory to the disk: batches, footers and dead lists.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::*;

use super::core::Core;
use super::disk::{self, Access, DiskFile};
use super::format::marks;
use super::format::names::FileName;
use super::segment::Segment;

/// A shorter batch goes through the page cache. That spares the disk a write of its own, and
/// leaves a quiet cache's new records in memory for their first hits.
const LEAST_DIRECT_BLOCKS: u64 = if cfg!(test) { 8 } else { 64 };

/// The fills that wait for the flusher go on after each write of this size.
const LONGEST_WRITE: u64 = 2 << 20;

impl Core {
    /// Writes all batches, and seals the segments that have closed. For the flusher alone.
    pub(super) fn flush(&self) {
        self.flush_to_multiple_of(1);
    }

    /// The same, but leaves an open segment's last block until it is full, so that a busy
    /// segment is written in whole blocks.
    pub(super) fn flush_whole_blocks(&self) {
        self.flush_to_multiple_of(self.alignment);
    }

    fn flush_to_multiple_of(&self, unit: u64) {
        let (closed, open) = {
            let mut log = self.log.lock();
            (std::mem::take(&mut log.unsealed), log.open.clone())
        };
        for segment in &closed {
            if self.write_batches(segment, 1)
                && !segment.is_removed.load(Relaxed)
                && let Err(error) = self.seal(segment)
            {
                // The catalog stays in memory, and the next start scans the segment.
                self.directory.write_failed(segment.claim.name, &error);
            }
        }
        for segment in open.iter().flatten() {
            self.write_batches(segment, unit);
        }
        self.space.progress.notify_waiters();
    }

    fn write_batches(&self, segment: &Segment, unit: u64) -> bool {
        segment.copy_tail(&self.writes.buffers, self.alignment);
        let Range { mut start, end } = segment.tail.lock().unflushed();
        let goal = end - end % unit;
        while start < goal {
            let end = goal.min(start - start % self.alignment + LONGEST_WRITE);
            let parts = segment.tail.lock().share(start..end);
            let parts = Vec::from_iter(parts.iter().map(|part| &part[..]));
            let access = if start == 0 {
                Access::Create
            } else {
                Access::Write
            };
            let file = self.segment_file(segment, access);
            let result =
                file.and_then(|file| self.write_batch(file.for_writing(), start..end, &parts));
            self.writes.note_progress();
            if let Err(error) = result {
                self.directory.write_failed(segment.claim.name, &error);
                self.give_up_unwritten(segment, segment.written.load(Acquire));
                return false;
            }
            segment.tail.lock().note_flushed(end, &segment.written);
            self.writes.remove_pending(end - start);
            self.counters.written_bytes.fetch_add(end - start, Relaxed);
            self.space.progress.notify_waiters();
            start = end;
        }
        true
    }

    /// Whole blocks go directly. A block that is shared with another batch goes through the page
    /// cache both times, so segments need no padding.
    fn write_batch(
        &self,
        file: &dyn DiskFile,
        range: Range<u64>,
        parts: &[&[u8]],
    ) -> io::Result<()> {
        let Range { start, end } = range;
        let (first, last) = (
            start.next_multiple_of(self.alignment),
            end - end % self.alignment,
        );
        if last < first + LEAST_DIRECT_BLOCKS * self.alignment {
            return file.write_at(start, parts);
        }
        let cut =
            |from: u64, to: u64| disk::cut(parts, (from - start) as usize..(to - start) as usize);
        if start < first {
            file.write_at(start, &cut(start, first))?;
        }
        file.write_direct(first, &cut(first, last))?;
        if last < end {
            file.write_at(last, &cut(last, end))?;
        }
        Ok(())
    }

    /// Closes a segment whose write failed, and drops the records that it lost.
    pub(super) fn give_up_unwritten(&self, segment: &Segment, start: u64) {
        self.log.lock().close(segment);
        let catalog = segment.tail.lock().catalog.clone().unwrap_or_default();
        for entry in catalog.entries() {
            if u64::from(entry.offset.get()) >= start {
                self.log
                    .drop_entry(entry.hash.get(), segment.slot_of(entry));
            }
        }
        let lost = segment.tail.lock().discard();
        self.writes.remove_pending(lost);
    }

    fn seal(&self, segment: &Segment) -> io::Result<()> {
        let tail = segment.tail.lock();
        let (Some(catalog), end) = (tail.catalog.clone(), tail.end()) else {
            return Ok(());
        };
        drop(tail);
        let file = self.segment_file(segment, Access::Write)?;
        catalog.write(file.for_writing(), end, &self.salt, segment.id)?;
        self.counters
            .written_bytes
            .fetch_add(catalog.footer_length(), Relaxed);
        segment.tail.lock().catalog = None;
        if let Some(aliases) = &mut *segment.aliases.lock() {
            aliases.shrink();
        }
        Ok(())
    }

    /// Appends a segment's new marks to its dead list, and returns the length that is synced.
    /// The caller holds the journal's `dead_lists` lock.
    pub(super) fn write_marks(&self, segment: &Segment, sync: bool) -> io::Result<u64> {
        let mut list = segment.dead_list.lock();
        let sync = sync && std::mem::take(&mut list.needs_sync);
        if list.unwritten.is_empty() && !sync {
            return Ok(list.synced);
        }
        let (mut new, start) = (std::mem::take(&mut list.unwritten), list.length);
        drop(list);

        let name = FileName::DeadList(segment.id);
        let bytes = marks::encode(segment.id, start, &new);
        let result = self
            .directory
            .open_file(name, Access::Create)
            .and_then(|file| {
                file.write_at(start, &[&bytes])?;
                if sync { file.sync() } else { Ok(()) }
            });

        let mut list = segment.dead_list.lock();
        if let Err(error) = result {
            new.append(&mut list.unwritten);
            list.unwritten = new;
            list.needs_sync |= sync;
            self.directory.report(name, &error);
            return Err(error);
        }
        self.counters
            .written_bytes
            .fetch_add(bytes.len() as u64, Relaxed);
        list.length += bytes.len() as u64;
        if sync {
            list.synced = list.length;
        }
        Ok(list.synced)
    }

    /// Writes new marks without a sync, which is enough to outlive the process. Lists that have
    /// gained only hits wait for a call `with_hits`.
    pub(super) fn write_dead_lists(&self, with_hits: bool) {
        let _writing = self.journal.dead_lists.lock();
        for segment in self.log.all_segments() {
            if with_hits || segment.dead_list.lock().needs_sync {
                // A failure is reported, and the marks wait for the next call.
                let _ = self.write_marks(&segment, false);
            }
        }
    }
}
