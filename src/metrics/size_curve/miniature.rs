//! The store's eviction, on sizes alone.
//! The miniatures share one table, so a hit in all costs one lookup.

use std::collections::VecDeque;

use super::FACTORS;
use super::sample::{Sample, stored_size};
use crate::eviction::{self, Candidate, EvictionPolicy, MAX_HITS, Occupancy, Queue};

/// As `store::INLINE_LIMIT`: a larger body has its own file, and is moved without being copied.
const INLINE_LIMIT: u64 = 256 << 10;
#[cfg(test)]
const _: () = assert!(INLINE_LIMIT == crate::store::INLINE_LIMIT as u64);

pub type SimulatedObjects = hashbrown::HashMap<u64, SimulatedObject>;

pub struct SimulatedObject {
    size: u64,
    /// How many objects it stands for.
    weight: u64,
    /// In each miniature that holds it.
    hits: [Option<u8>; FACTORS.len()],
}

impl SimulatedObject {
    pub fn new(size: u64, sample: Sample) -> SimulatedObject {
        SimulatedObject {
            size,
            weight: sample.weight(size),
            hits: [None; FACTORS.len()],
        }
    }

    /// Whether it is still in the sample.
    pub fn resample(&mut self, hash: u64, sample: Sample) -> bool {
        self.weight = sample.weight(self.size);
        sample.includes(hash, self.size)
    }

    /// Counts a request, and tells in which miniatures it was a hit.
    pub fn touch(&mut self) -> [bool; FACTORS.len()] {
        self.hits.each_mut().map(|hits| {
            *hits = hits.map(|hits| MAX_HITS.min(hits + 1));
            hits.is_some()
        })
    }

    fn describe(&self, hash: u64) -> Candidate {
        let has_file = self.size > stored_size(INLINE_LIMIT);
        Candidate {
            hash,
            size: self.size,
            copy_size: if has_file { stored_size(0) } else { self.size },
            weight: self.weight,
        }
    }
}

/// One queue. Its totals are of the objects that its own stand for.
#[derive(Default)]
struct SimulatedQueue {
    hashes: VecDeque<u64>,
    bytes: u64,
    objects: u64,
}

impl SimulatedQueue {
    fn push(&mut self, hash: u64, object: &SimulatedObject) {
        self.hashes.push_back(hash);
        self.bytes += object.size * object.weight;
        self.objects += object.weight;
    }
}

#[derive(Default)]
pub struct Miniature {
    /// Which of an object's hits are this cache's.
    index: usize,
    capacity: u64,
    /// By `Queue`.
    queues: [SimulatedQueue; 2],
    policy: EvictionPolicy,
}

impl Miniature {
    pub fn new(index: usize, capacity: u64) -> Miniature {
        Miniature {
            index,
            capacity,
            ..Miniature::default()
        }
    }

    /// For an object that is in `objects` and was a miss here.
    pub fn admit(&mut self, hash: u64, objects: &mut SimulatedObjects) {
        let Some(object) = objects.get_mut(&hash) else {
            return;
        };
        let (cache, size) = (self.occupancy(), object.size);
        let must_return = cache.needs_second_request(size)
            && self.bytes() + size > self.capacity
            && !self.policy.remembers(hash);
        if size > cache.largest_object() || must_return {
            self.policy.turn_away(hash, cache);
            return self.forget(hash, objects);
        }
        object.hits[self.index] = Some(0);
        let queue = self.policy.queue_for(object.describe(hash), cache);
        self.policy.entered(object.describe(hash), cache);
        self.queues[queue as usize].push(hash, object);
        self.trim(objects);
    }

    /// Follows a halving of the sample: forgets the keys that have left `objects`.
    pub fn recount(&mut self, objects: &mut SimulatedObjects) {
        for queue in &mut self.queues {
            for hash in std::mem::take(queue).hashes {
                if let Some(object) = objects.get(&hash) {
                    queue.push(hash, object);
                }
            }
        }
        self.trim(objects);
    }

    fn bytes(&self) -> u64 {
        self.queues.iter().map(|queue| queue.bytes).sum()
    }

    fn occupancy(&self) -> Occupancy {
        let [probation, main] = &self.queues;
        Occupancy {
            capacity: self.capacity,
            max_objects: eviction::default_max_objects(self.capacity),
            mean_size: self.bytes() / (probation.objects + main.objects).max(1),
            objects: (probation.hashes.len() + main.hashes.len()) as u64,
        }
    }

    fn trim(&mut self, objects: &mut SimulatedObjects) {
        while self.bytes() > self.capacity && self.evict(objects).is_some() {}
    }

    fn evict(&mut self, objects: &mut SimulatedObjects) -> Option<()> {
        let cache = self.occupancy();
        let probation = self.queues[Queue::Probation as usize].bytes;
        let queue = (self.policy).queue_to_evict(probation as f64 / self.capacity as f64);
        let simulated = &mut self.queues[queue as usize];
        let hash = simulated.hashes.pop_front()?;
        let object = objects.get_mut(&hash)?;
        simulated.bytes -= object.size * object.weight;
        simulated.objects -= object.weight;
        let described = object.describe(hash);
        let hits = &mut object.hits[self.index];
        *hits = hits.and_then(|hits| self.policy.judge(described, queue, hits, cache));
        if hits.is_some() {
            self.queues[Queue::Main as usize].push(hash, object);
        } else {
            self.policy.left(described, queue, cache);
            self.forget(hash, objects);
        }
        Some(())
    }

    /// Removes an object that no miniature holds.
    fn forget(&self, hash: u64, objects: &mut SimulatedObjects) {
        if objects
            .get(&hash)
            .is_some_and(|it| it.hits == [None; FACTORS.len()])
        {
            objects.remove(&hash);
        }
    }
}
