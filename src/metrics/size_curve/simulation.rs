//! Runs each sampled request through one miniature cache a size.

use super::FACTORS;
use super::miniature::{Miniature, SimulatedObject, SimulatedObjects};
use super::sample::Sample;
use crate::metrics::traffic::SimulatedMisses;

/// About 2 MiB with the queues, and enough to keep sampling error near a point.
const MAX_KEYS: usize = 28_000;

pub struct Simulation {
    pub sample: Sample,
    objects: SimulatedObjects,
    caches: [Miniature; FACTORS.len()],
    misses: [SimulatedMisses; FACTORS.len()],
}

impl Simulation {
    pub fn new(capacity: u64) -> Simulation {
        Simulation {
            sample: Sample::everything(capacity),
            objects: SimulatedObjects::default(),
            caches: std::array::from_fn(|index| {
                Miniature::new(index, (capacity as f64 * FACTORS[index]) as u64)
            }),
            misses: Default::default(),
        }
    }

    /// The caches start again empty. The workers hold copies of the sample, so that stays.
    pub fn resize(&mut self, capacity: u64) {
        let new = Simulation::new(capacity);
        (self.objects, self.caches) = (new.objects, new.caches);
    }

    /// Scaled up to all keys.
    pub fn misses(&self) -> Vec<SimulatedMisses> {
        self.misses.to_vec()
    }

    pub fn request(&mut self, hash: u64, size: u64, sent: u64) {
        let sample = self.sample;
        if !sample.includes(hash, size) {
            return;
        }
        let hits = self
            .objects
            .get_mut(&hash)
            .map(SimulatedObject::touch)
            .unwrap_or_default();
        for index in (0..FACTORS.len()).filter(|&index| !hits[index]) {
            let (misses, weight) = (&mut self.misses[index], sample.weight(size));
            misses.requests += weight;
            misses.bytes = misses.bytes.saturating_add(sent.saturating_mul(weight));
            self.objects
                .entry(hash)
                .or_insert_with(|| SimulatedObject::new(size, sample));
            self.caches[index].admit(hash, &mut self.objects);
        }
        if self.objects.len() > MAX_KEYS {
            self.halve_sample();
        }
    }

    fn halve_sample(&mut self) {
        self.sample = self.sample.with_halvings(self.sample.halvings + 1);
        self.objects
            .retain(|&hash, object| object.resample(hash, self.sample));
        for cache in &mut self.caches {
            cache.recount(&mut self.objects);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(key: u64) -> u64 {
        fastrand::Rng::with_seed(key).u64(..)
    }

    #[test]
    fn a_working_set_misses_only_in_the_caches_that_it_does_not_fit() {
        let mut simulation = Simulation::new(1000 * 4096);
        for key in (0..10).flat_map(|_| 0..1500) {
            simulation.request(hash(key), 4096, 1);
        }
        let misses: Vec<u64> = simulation.misses().iter().map(|it| it.requests).collect();
        assert!(misses[0] >= misses[1] && misses[1] > 5000, "{misses:?}");
        assert_eq!(misses[2..], [1500, 1500]);
    }

    #[test]
    fn memory_stays_fixed_and_the_sample_still_counts_all_keys() {
        let mut simulation = Simulation::new(1 << 40);
        for key in 0..120_000 {
            simulation.request(hash(key), 1000, 1000);
            assert!(simulation.objects.len() <= MAX_KEYS);
        }
        assert!(simulation.misses()[1].requests.abs_diff(120_000) < 2400);
    }

    #[test]
    fn a_few_huge_objects_among_many_small_ones_do_not_sway_the_estimate() {
        let mut simulation = Simulation::new(1 << 30);
        let film = 80 << 20;
        for key in 100..120_000 {
            simulation.request(hash(key), 1000, 0);
            if key % 100 == 0 {
                simulation.request(hash(key / 100 % 5), film, film);
            }
        }
        assert!(simulation.sample.halvings >= 3);
        assert_eq!(simulation.misses()[1].bytes, 5 * film);
    }
}
