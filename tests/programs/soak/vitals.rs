//! The disk, memory and descriptors that the daemon holds through one life.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::Soak;
use super::disks::SIZES;
use crate::support::*;

/// A shorter life is still filling its RAM tier and its buffers.
const SETTLED: Duration = Duration::from_secs(60);
const MOST_DESCRIPTORS: u64 = 512;

#[derive(Default)]
pub struct Vitals {
    most_disk: [u64; 2],
    memory: Vec<u64>,
    descriptors: Vec<u64>,
}

impl Vitals {
    pub fn sample(&mut self, soak: &Soak) {
        assert!(!soak.cgroup.has_killed(), "killed at the memory limit");
        let larder = &soak.life.read().larder;
        for (nth, used) in soak.disks.usage(larder).into_iter().enumerate() {
            assert!(used <= SIZES[nth], "{used} bytes on disk {nth}");
            self.most_disk[nth] = self.most_disk[nth].max(used);
        }
        self.memory.push(larder.process.memory("RssAnon"));
        let open = Vec::from_iter(open_files(larder));
        let descriptors = open.len() as u64;
        assert!(descriptors <= MOST_DESCRIPTORS, "{descriptors} descriptors");
        // One for each cached file is no leak, and those come and go with their disk.
        let cached = open.iter().filter(|it| it.is_file() && it.nlink() > 0);
        let cached = HashSet::<u64>::from_iter(cached.map(Metadata::ino));
        self.descriptors.push(descriptors - cached.len() as u64);
    }

    pub fn judge(self, age: Duration) {
        let (memory, descriptors) = (trend(&self.memory), trend(&self.descriptors));
        println!(
            "a life of {} s: disks at most {:?} of {:?} KiB, memory {} then {} MiB (at most {}), descriptors beside cached files {} then {}",
            age.as_secs(),
            self.most_disk.map(|it| it / KIB),
            SIZES.map(|it| it / KIB),
            memory.0 / MIB,
            memory.1 / MIB,
            self.memory.iter().max().unwrap_or(&0) / MIB,
            descriptors.0,
            descriptors.1,
        );
        if age >= SETTLED {
            let is_flat = |(early, late), noise| late <= early + early / 4 + noise;
            assert!(is_flat(memory, 16 * MIB), "memory grows");
            assert!(is_flat(descriptors, 32), "descriptors grow");
        }
    }
}

fn open_files(larder: &Larder) -> impl Iterator<Item = Metadata> {
    let links = fs::read_dir(format!("/proc/{}/fd", larder.process.id())).unwrap();
    links.flatten().flat_map(|link| fs::metadata(link.path()))
}

pub fn holds_unlinked_files(larder: &Larder) -> bool {
    open_files(larder).any(|file| file.is_file() && file.nlink() == 0)
}

/// The medians of the second quarter and of the last.
fn trend(samples: &[u64]) -> (u64, u64) {
    let median = |quarter: usize| {
        let mut part =
            samples[samples.len() * quarter / 4..samples.len() * (quarter + 1) / 4].to_vec();
        part.sort_unstable();
        part.get(part.len() / 2).copied().unwrap_or(0)
    };
    (median(1), median(3))
}
