//! Carries sampled requests from the workers to the simulation, in batches.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use super::sample::{Sample, stored_size};
use super::simulation::Simulation;
use crate::metrics::traffic::SimulatedMisses;

/// Large, so that the simulation and the hits seldom displace each other in the processor's cache.
const BATCH: usize = 2048;
/// Room to go on while other workers hold the simulation.
const SLOTS: usize = 2 * BATCH;

pub struct SizeCurve(Arc<Mutex<Simulation>>);

impl SizeCurve {
    pub fn new(capacity: u64) -> SizeCurve {
        SizeCurve(Arc::new(Mutex::new(Simulation::new(capacity))))
    }

    pub fn resize(&self, capacity: u64) {
        self.0.lock().resize(capacity);
    }

    pub fn sampler(&self) -> Sampler {
        Sampler {
            simulation: self.0.clone(),
            sample: self.0.lock().sample,
            halvings: AtomicU32::new(0),
            slots: (0..SLOTS).map(|_| Default::default()).collect(),
            written: AtomicUsize::new(0),
            taken: AtomicUsize::new(0),
        }
    }

    pub fn read<'a>(&self, samplers: impl Iterator<Item = &'a Sampler>) -> Vec<SimulatedMisses> {
        let mut simulation = self.0.lock();
        samplers.for_each(|sampler| sampler.drain(&mut simulation));
        simulation.misses()
    }
}

/// A ring that one worker writes, and whoever holds the simulation reads.
pub struct Sampler {
    simulation: Arc<Mutex<Simulation>>,
    sample: Sample,
    /// A copy of the simulation's, so that a hit reads nothing that other workers write.
    halvings: AtomicU32,
    slots: Box<[[AtomicU64; 3]]>,
    written: AtomicUsize,
    taken: AtomicUsize,
}

impl Sampler {
    #[inline]
    pub fn offer(&self, hash: u64, size: u64, sent: u64) {
        let size = stored_size(size);
        if !self
            .sample
            .with_halvings(self.halvings.load(Relaxed))
            .includes(hash, size)
        {
            return;
        }
        let written = self.written.load(Relaxed);
        let waiting = written.wrapping_sub(self.taken.load(Acquire));
        if waiting < SLOTS {
            for (cell, value) in self.slots[written % SLOTS].iter().zip([hash, size, sent]) {
                cell.store(value, Relaxed);
            }
            self.written.store(written.wrapping_add(1), Release);
        }
        if waiting >= BATCH
            && let Some(mut simulation) = self.simulation.try_lock()
        {
            self.drain(&mut simulation);
        }
    }

    fn drain(&self, simulation: &mut Simulation) {
        let written = self.written.load(Acquire);
        let mut next = self.taken.load(Relaxed);
        while next != written {
            let [hash, size, sent] = self.slots[next % SLOTS]
                .each_ref()
                .map(|it| it.load(Relaxed));
            simulation.request(hash, size, sent);
            next = next.wrapping_add(1);
        }
        self.taken.store(written, Release);
        self.halvings.store(simulation.sample.halvings, Relaxed);
    }
}
