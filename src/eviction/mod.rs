//! What a full cache keeps: S3-FIFO, made aware of sizes. The store and the size estimate both ask
//! here, and only hold the queues.
//!
//! A new object enters probation, and moves to main if it is hit before its turn to leave. Main is
//! a loop in which each lap costs an object one hit. Three things are added to that:
//!
//! - A small object skips probation, and its laps cost a fraction of a hit. "Small" is measured
//!   against the cache's own mean, so such objects never hold half of it.
//! - Probation grows while what it dropped is asked for again, and shrinks while main's is.
//! - Keeping an object means writing it again, and that is paid for by new bytes.

mod ghosts;
#[cfg(test)]
mod tests;

use ghosts::{Ghost, Ghosts};

pub const MAX_HITS: u8 = 3;

/// Probation's part of the cache.
const LEAST_PROBATION: f64 = 0.1;
const MOST_PROBATION: f64 = 0.75;
/// By `Queue`: how far probation's size moves for each byte that returns soon after it was dropped.
/// Main's losses weigh double, since they had proved themselves.
const REGRET: [f64; 2] = [8.0, -16.0];
/// "Soon" is within the same or the next epoch, and a queue drops this many to a cache's worth.
const EPOCHS: u64 = 8;
/// A key and head are written on top of the body, so they, and as much again, pay for no copy.
const UNPAYING_BYTES: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Probation,
    Main,
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub hash: u64,
    pub size: u64,
    /// The bytes that moving it writes. A body file stays where it is.
    pub copy_size: u64,
    /// How many objects it stands for: one, except in a sample.
    pub weight: u64,
}

/// The cache as a whole, at the moment of a decision.
#[derive(Clone, Copy, Debug)]
pub struct Occupancy {
    pub capacity: u64,
    pub max_objects: u64,
    pub mean_size: u64,
    /// How many it holds, which is about how many ghosts are remembered.
    pub objects: u64,
}

impl Occupancy {
    /// Where the bound on objects is the tighter one, each takes an equal share whatever its size.
    fn room_for(self, size: u64) -> u64 {
        size.max(self.capacity / self.max_objects.max(1)).max(1)
    }

    fn relative_size(self, object: Candidate) -> f64 {
        self.room_for(object.size) as f64 / self.room_for(self.mean_size) as f64
    }

    fn is_small(self, object: Candidate) -> bool {
        self.relative_size(object) < 0.5
    }

    /// The least that probation may hold.
    pub fn least_probation(self) -> u64 {
        (self.capacity as f64 * LEAST_PROBATION) as u64
    }

    /// One request is too little reason to push out half of probation.
    pub fn needs_second_request(self, size: u64) -> bool {
        size > self.least_probation() / 2
    }

    pub fn largest_object(self) -> u64 {
        largest_object(self.capacity)
    }
}

pub fn largest_object(capacity: u64) -> u64 {
    capacity / 4 * 3
}

pub fn default_max_objects(capacity: u64) -> u64 {
    (capacity >> 10).min(128 << 20)
}

pub struct EvictionPolicy {
    probation_share: f64,
    ghosts: Ghosts,
    /// By `Queue`: the room that it has given up so far.
    dropped: [u64; 2],
    /// The bytes that may be written to keep objects. Negative in debt.
    copy_credit: i64,
    random: fastrand::Rng,
}

impl Default for EvictionPolicy {
    fn default() -> EvictionPolicy {
        EvictionPolicy {
            probation_share: LEAST_PROBATION,
            ghosts: Ghosts::default(),
            dropped: [0; 2],
            copy_credit: 0,
            random: fastrand::Rng::with_seed(0),
        }
    }
}

impl EvictionPolicy {
    /// Whether the key was dropped or turned away not long ago.
    pub fn remembers(&self, hash: u64) -> bool {
        self.ghosts.get(hash).is_some()
    }

    /// Notes an object that was not let in, so that its next request counts as its second.
    pub fn turn_away(&mut self, hash: u64, cache: Occupancy) {
        if !self.remembers(hash) {
            // Dated long ago, since its return says nothing about the size of probation.
            let epoch = self.epoch(Queue::Probation, cache) + ghosts::EPOCHS_KEPT / 2;
            let ghost = Ghost::new(Queue::Probation, epoch);
            self.ghosts.insert(hash, ghost, cache.objects);
        }
    }

    /// Where a new object goes.
    pub fn queue_for(&self, object: Candidate, cache: Occupancy) -> Queue {
        match cache.is_small(object) || self.remembers(object.hash) {
            true => Queue::Main,
            false => Queue::Probation,
        }
    }

    /// Notes that a new object has been stored.
    pub fn entered(&mut self, object: Candidate, cache: Occupancy) {
        let paying = object.size - UNPAYING_BYTES.min(object.size / 2);
        self.earn(paying.saturating_mul(object.weight), cache);
        if let Some(ghost) = self.ghosts.take(object.hash)
            && ghost.age(self.epoch(ghost.queue(), cache)) <= 1
        {
            let room = cache.room_for(object.size) as f64 * object.weight as f64;
            let step = REGRET[ghost.queue() as usize] * room / cache.capacity.max(1) as f64;
            self.probation_share =
                (self.probation_share + step).clamp(LEAST_PROBATION, MOST_PROBATION);
        }
    }

    /// Each byte that is stored pays for copying half a byte.
    pub fn earn(&mut self, bytes: u64, cache: Occupancy) {
        let credit = self.copy_credit.saturating_add_unsigned(bytes / 2);
        self.copy_credit = credit.min(signed(cache.capacity));
    }

    /// The queue to evict from, when probation holds this part of whichever bound was reached.
    pub fn queue_to_evict(&self, probation_share: f64) -> Queue {
        match probation_share >= self.probation_share {
            true => Queue::Probation,
            false => Queue::Main,
        }
    }

    /// For an object at the end of its queue: the hits with which it goes on in main, if it does.
    pub fn judge(
        &mut self,
        object: Candidate,
        queue: Queue,
        hits: u8,
        cache: Occupancy,
    ) -> Option<u8> {
        let is_small = cache.is_small(object);
        let hits_left = match queue {
            Queue::Probation if is_small => Some(hits),
            Queue::Probation => (hits > 0).then_some(0),
            // The index has no bits for fractions, so a whole hit is taken that often.
            Queue::Main => {
                hits.checked_sub((self.random.f64() < cache.relative_size(object)).into())
            }
        };
        let is_cheap = object.copy_size < cache.room_for(object.size) / 2;
        let is_affordable = match self.copy_credit {
            0.. => true,
            _ if is_cheap || is_small && hits > 0 => true,
            debt if debt < -signed(cache.capacity / 2) => false,
            _ => is_small || hits > 1,
        };
        let hits_left = hits_left.filter(|_| is_affordable)?;
        let cost = object.copy_size.saturating_mul(object.weight);
        self.copy_credit =
            (self.copy_credit.saturating_sub_unsigned(cost)).max(-signed(cache.capacity));
        Some(hits_left)
    }

    /// Notes that an object has been evicted.
    pub fn left(&mut self, object: Candidate, queue: Queue, cache: Occupancy) {
        let room = cache.room_for(object.size).saturating_mul(object.weight);
        let dropped = &mut self.dropped[queue as usize];
        *dropped = dropped.wrapping_add(room);
        let ghost = Ghost::new(queue, self.epoch(queue, cache));
        self.ghosts.insert(object.hash, ghost, cache.objects);
    }

    pub fn memory(&self) -> usize {
        self.ghosts.memory()
    }

    fn epoch(&self, queue: Queue, cache: Occupancy) -> u8 {
        let epoch = self.dropped[queue as usize] / (cache.capacity / EPOCHS).max(1);
        (epoch % u64::from(ghosts::EPOCHS_KEPT)) as u8
    }
}

fn signed(bytes: u64) -> i64 {
    i64::try_from(bytes).unwrap_or(i64::MAX)
}
