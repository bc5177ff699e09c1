//! What is stored: the two queues of segments, and the index into them.
//!
//! The index changes only under the log's lock, but for hits, and in two ways: an entry is
//! installed, or dropped.

mod append;
mod entries;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::*;

use parking_lot::{Mutex, MutexGuard, RwLock};

pub use append::Appending;
use entries::EntryCounts;

use super::claim::Claim;
use super::core::Map;
use super::directory::Directory;
use super::format::names::Queue;
use super::index::{Index, MAX_SEGMENTS, Slot};
use super::lazy::LazyHeads;
use super::segment::Segment;
use super::space::Space;
use super::tail::Tail;
use super::tickets::Tickets;
use super::write_queue::WriteQueue;
use crate::eviction::Occupancy;

#[derive(Default)]
pub struct Queues {
    /// By `Queue`, oldest first, with the open segments.
    pub queues: [VecDeque<Arc<Segment>>; 2],
    pub open: [Option<Arc<Segment>>; 2],
    /// Closed to new records, and waiting for their last batches and footers.
    pub unsealed: Vec<Arc<Segment>>,
    next_number: u32,
}

impl Queues {
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.queues.iter().flatten()
    }

    pub fn close(&mut self, segment: &Segment) {
        let open = &mut self.open[segment.queue as usize];
        self.unsealed
            .extend(open.take_if(|open| open.id == segment.id));
    }

    /// Returns the segments that were open.
    pub fn close_all(&mut self) -> Vec<Arc<Segment>> {
        let open = Vec::from_iter(self.open.iter_mut().filter_map(Option::take));
        self.unsealed.extend(open.iter().cloned());
        open
    }
}

pub struct Log {
    pub index: Index,
    pub counts: EntryCounts,
    queues: Mutex<Queues>,
    /// By number. Lookups read this, and never take `queues`.
    segments: RwLock<Map<u32, Arc<Segment>>>,
    lazy_heads: Mutex<LazyHeads>,
    max_entries: AtomicU64,
    alignment: u64,
    space: Arc<Space>,
    tickets: Arc<Tickets>,
    writes: Arc<WriteQueue>,
    directory: Arc<Directory>,
}

impl Log {
    pub fn new(
        max_entries: u64,
        alignment: u64,
        space: Arc<Space>,
        tickets: Arc<Tickets>,
        writes: Arc<WriteQueue>,
        directory: Arc<Directory>,
    ) -> Log {
        Log {
            index: Index::new(max_entries),
            counts: EntryCounts::default(),
            queues: Mutex::default(),
            segments: RwLock::default(),
            lazy_heads: Mutex::default(),
            max_entries: max_entries.into(),
            alignment,
            space,
            tickets,
            writes,
            directory,
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock()
    }

    #[cfg(test)]
    pub fn is_locked(&self) -> bool {
        self.queues.is_locked()
    }

    pub fn segment_count(&self) -> usize {
        self.segments.read().len()
    }

    pub fn max_entries(&self) -> u64 {
        self.max_entries.load(Relaxed)
    }

    pub fn set_max_entries(&self, max_entries: u64) {
        self.max_entries.store(max_entries, Relaxed);
    }

    pub fn entries_high_water(&self) -> u64 {
        self.max_entries() - (self.max_entries() / 64).max(1)
    }

    pub fn occupancy(&self) -> Occupancy {
        let objects = self.counts.entries.load(Relaxed);
        Occupancy {
            capacity: self.space.geometry().limit,
            max_objects: self.max_entries(),
            mean_size: self.counts.all_live_bytes() / objects.max(1),
            objects,
        }
    }

    pub fn segment(&self, slot: Slot) -> Option<Arc<Segment>> {
        self.segments.read().get(&slot.segment()).cloned()
    }

    pub fn all_segments(&self) -> Vec<Arc<Segment>> {
        self.lock().segments().cloned().collect()
    }

    /// The segments that exist now, each for as long as eviction spares it. They are held weakly,
    /// or a long walk would keep evicted segments on the disk.
    pub fn walk_segments(&self) -> impl Iterator<Item = Arc<Segment>> + use<> {
        let segments = Vec::from_iter(self.lock().segments().map(Arc::downgrade));
        let segments = segments.into_iter().filter_map(|segment| segment.upgrade());
        segments.filter(|segment| segment.live_entries.load(Relaxed) > 0)
    }

    /// Gives a segment its number and its place at the back of its queue.
    pub fn add_segment(
        &self,
        log: &mut Queues,
        id: u64,
        queue: Queue,
        claim: Claim,
        tail: Tail,
    ) -> Arc<Segment> {
        let mut segments = self.segments.write();
        // Numbers are taken in rotation, so that one is not reused while a stale slot may still name it.
        while segments.contains_key(&log.next_number) {
            log.next_number = (log.next_number + 1) % MAX_SEGMENTS;
        }
        let segment = Arc::new(Segment::new(id, log.next_number, queue, claim, tail));
        log.next_number = (log.next_number + 1) % MAX_SEGMENTS;
        segments.insert(segment.number, Arc::clone(&segment));
        log.queues[queue as usize].push_back(Arc::clone(&segment));
        segment
    }

    /// Takes out a segment that has no entries left. Its file goes with its last reader.
    pub fn remove_segment(&self, segment: &Segment) {
        let mut log = self.lock();
        log.close(segment);
        let queue = &mut log.queues[segment.queue as usize];
        if segment.live_entries.load(Relaxed) == 0
            && let Some(place) = queue.iter().position(|other| other.id == segment.id)
        {
            queue.remove(place);
            self.segments.write().remove(&segment.number);
            self.counts.remove_hit_bytes(segment, u64::MAX);
            segment.is_removed.store(true, SeqCst);
            self.directory.files.segments.remove(&segment.id);
        }
    }

    /// Removes the segments in which nothing lives, as after a purge.
    pub fn remove_empty_segments(&self) {
        let is_empty = |segment: &&Arc<Segment>| segment.live_entries.load(Relaxed) == 0;
        let empty: Vec<_> = self.lock().segments().filter(is_empty).cloned().collect();
        empty
            .iter()
            .for_each(|segment| self.remove_segment(segment));
    }
}
