//! S3-FIFO on sizes alone. The miniatures share one table, so a hit in all costs one lookup.

use std::collections::VecDeque;

use super::FACTORS;
use super::sample::Sample;

const PROBATION_SHARE: u64 = 10;
const MAX_HITS: u8 = 3;

pub type SimulatedObjects = hashbrown::HashMap<u64, SimulatedObject>;

#[derive(Clone, Copy, PartialEq)]
enum Residence {
    Absent,
    Ghost,
    Stored { hits: u8 },
}

pub struct SimulatedObject {
    size: u64,
    /// The room taken by all the objects that this one stands for.
    charge: u64,
    states: [Residence; FACTORS.len()],
}

impl SimulatedObject {
    pub fn new(size: u64, sample: Sample) -> SimulatedObject {
        SimulatedObject {
            size,
            charge: size * sample.weight(size),
            states: [Residence::Absent; FACTORS.len()],
        }
    }

    /// Whether it is still in the sample.
    pub fn resample(&mut self, hash: u64, sample: Sample) -> bool {
        self.charge = self.size * sample.weight(self.size);
        sample.includes(hash, self.size)
    }

    /// Counts a request, and tells in which miniatures it was a hit.
    pub fn touch(&mut self) -> [bool; FACTORS.len()] {
        self.states.each_mut().map(|state| match state {
            Residence::Stored { hits } => {
                *hits = MAX_HITS.min(*hits + 1);
                true
            }
            Residence::Absent | Residence::Ghost => false,
        })
    }
}

#[derive(Default)]
struct SimulatedQueue {
    hashes: VecDeque<u64>,
    bytes: u64,
}

impl SimulatedQueue {
    fn push(&mut self, hash: u64, charge: u64) {
        self.hashes.push_back(hash);
        self.bytes += charge;
    }
}

#[derive(Default)]
pub struct Miniature {
    /// Which of an object's states is this cache's.
    index: usize,
    capacity: u64,
    probation: SimulatedQueue,
    main: SimulatedQueue,
    ghosts: VecDeque<u64>,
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
        let (size, state) = (object.size, &mut object.states[self.index]);
        let was_ghost = *state == Residence::Ghost;
        let would_flush_probation =
            size > self.capacity / PROBATION_SHARE / 2 && self.bytes() + size > self.capacity;
        if size > self.capacity || would_flush_probation && !was_ghost {
            *state = Residence::Ghost;
            self.ghosts.push_back(hash);
        } else {
            *state = Residence::Stored { hits: 0 };
            let queue = if was_ghost {
                &mut self.main
            } else {
                &mut self.probation
            };
            queue.push(hash, object.charge);
        }
        self.trim(objects);
    }

    /// Follows a halving of the sample: forgets the keys that have left `objects`.
    pub fn recount(&mut self, objects: &mut SimulatedObjects) {
        self.ghosts.retain(|hash| objects.contains_key(hash));
        for queue in [&mut self.probation, &mut self.main] {
            queue.hashes.retain(|hash| objects.contains_key(hash));
            queue.bytes = queue.hashes.iter().map(|hash| objects[hash].charge).sum();
        }
        self.trim(objects);
    }

    fn bytes(&self) -> u64 {
        self.probation.bytes + self.main.bytes
    }

    fn trim(&mut self, objects: &mut SimulatedObjects) {
        while self.bytes() > self.capacity && self.evict(objects).is_some() {}
        let stored = self.probation.hashes.len() + self.main.hashes.len();
        while self.ghosts.len() > stored
            && let Some(hash) = self.ghosts.pop_front()
        {
            if objects
                .get(&hash)
                .is_some_and(|it| it.states[self.index] == Residence::Ghost)
            {
                self.forget(hash, objects);
            }
        }
    }

    fn evict(&mut self, objects: &mut SimulatedObjects) -> Option<()> {
        let on_probation = self.probation.bytes > self.capacity / PROBATION_SHARE;
        let queue = if on_probation {
            &mut self.probation
        } else {
            &mut self.main
        };
        let hash = queue.hashes.pop_front()?;
        let object = objects.get_mut(&hash)?;
        queue.bytes -= object.charge;
        match &mut object.states[self.index] {
            Residence::Stored { hits } if *hits > 0 => {
                *hits = if on_probation { 0 } else { *hits - 1 };
                self.main.push(hash, object.charge);
            }
            state if on_probation => {
                *state = Residence::Ghost;
                self.ghosts.push_back(hash);
            }
            _ => self.forget(hash, objects),
        }
        Some(())
    }

    fn forget(&self, hash: u64, objects: &mut SimulatedObjects) {
        if let Some(object) = objects.get_mut(&hash) {
            object.states[self.index] = Residence::Absent;
            if object.states == [Residence::Absent; FACTORS.len()] {
                objects.remove(&hash);
            }
        }
    }
}
