//! Moves what waits in memory to the disk: batches, footers and dead lists.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::*;

use super::core::Core;
use super::disk::Access;
use super::format::marks;
use super::format::names::FileName;
use super::segment::{Batch, Segment};

const SPARE_BUFFERS: usize = 4;

impl Core {
    /// Writes all batches, and seals the segments that have closed. For the flusher alone.
    pub(super) fn flush(&self) {
        let (closed, open) = {
            let mut log = self.log.lock();
            (std::mem::take(&mut log.unsealed), log.open.clone())
        };
        for segment in &closed {
            if self.write_batches(segment)
                && !segment.is_removed.load(Relaxed)
                && let Err(error) = self.seal(segment)
            {
                // The catalog stays in memory, and the next start scans the segment.
                self.write_failed(segment.claim.name, &error);
            }
        }
        for segment in open.iter().flatten() {
            self.write_batches(segment);
        }
        self.space.progress.notify_waiters();
    }

    fn write_batches(&self, segment: &Segment) -> bool {
        let mut batches: Vec<Batch> = segment.tail.lock().batches.iter().cloned().collect();
        let Some(start) = batches.first().map(|batch| batch.offset) else {
            return true;
        };
        let parts: Vec<&[u8]> = batches.iter().map(|batch| &batch.bytes[..]).collect();
        let length = parts.iter().map(|part| part.len() as u64).sum();
        let access = if start == 0 {
            Access::Create
        } else {
            Access::Write
        };
        let file = self.segment_file(segment, access);
        if let Err(error) = file.and_then(|file| file.for_writing().write_at(start, &parts)) {
            self.write_failed(segment.claim.name, &error);
            self.give_up_unwritten(segment, start);
            return false;
        }
        segment.written.store(start + length, Release);
        segment.tail.lock().batches.drain(..batches.len());
        self.state.pending.fetch_sub(length, Relaxed);
        self.counters.written_bytes.fetch_add(length, Relaxed);

        let mut log = self.log.lock();
        while log.buffers.len() < SPARE_BUFFERS
            && let Some(mut buffer) = batches.pop().and_then(|batch| Arc::into_inner(batch.bytes))
        {
            buffer.clear();
            log.buffers.push(buffer);
        }
        true
    }

    /// Closes a segment whose write failed, and drops the records that it lost.
    pub(super) fn give_up_unwritten(&self, segment: &Segment, start: u64) {
        self.log.lock().close(segment);
        let catalog = segment.tail.lock().catalog.clone().unwrap_or_default();
        for entry in catalog.entries() {
            if u64::from(entry.offset.get()) >= start {
                self.drop_entry(entry.hash.get(), segment.slot_of(entry));
            }
        }
        let lost = std::mem::take(&mut segment.tail.lock().batches);
        let length = lost.iter().map(|batch| batch.bytes.len() as u64).sum();
        self.state.pending.fetch_sub(length, Relaxed);
    }

    fn seal(&self, segment: &Segment) -> io::Result<()> {
        let tail = segment.tail.lock();
        let (Some(catalog), end) = (tail.catalog.clone(), tail.end) else {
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
        let result = self.open_file(name, Access::Create).and_then(|file| {
            file.write_at(start, &[&bytes])?;
            if sync { file.sync() } else { Ok(()) }
        });

        let mut list = segment.dead_list.lock();
        if let Err(error) = result {
            new.append(&mut list.unwritten);
            list.unwritten = new;
            list.needs_sync |= sync;
            self.report(name, &error);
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
        for segment in self.all_segments() {
            if with_hits || segment.dead_list.lock().needs_sync {
                // A failure is reported, and the marks wait for the next call.
                let _ = self.write_marks(&segment, false);
            }
        }
    }

    pub(super) fn all_segments(&self) -> Vec<Arc<Segment>> {
        self.log.lock().segments().cloned().collect()
    }
}
