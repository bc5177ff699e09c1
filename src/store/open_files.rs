//! Keeps the files in most use open, within half of the process's descriptors. When others
//! run short, half of those files are closed, and their number then grows back slowly.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};

use super::body::BodyFile;
use super::core::Core;
use super::segment_file::SegmentFile;
use crate::descriptors::Holder;

/// Each open file is also a mapping, and the kernel allows a process about 65,000 of those.
const MAX_OPEN_BODIES: u64 = 16_384;
const MAX_OPEN_SEGMENTS: u64 = 40_000;

const LEAST_OPEN: u64 = 2;
/// After each such time with no shortage, a sixteenth of the full number may be open again.
const GROWTH_PERIOD: Duration = Duration::from_secs(5);

/// An open body holds its checksums in memory. One for each of these counts as another file.
const BYTES_PER_WEIGHT: u64 = 64 << 20;

#[derive(Clone)]
pub struct Weight;

impl Weighter<u64, Arc<SegmentFile>> for Weight {
    fn weight(&self, _: &u64, _: &Arc<SegmentFile>) -> u64 {
        1
    }
}

impl Weighter<u64, Arc<BodyFile>> for Weight {
    fn weight(&self, _: &u64, body: &Arc<BodyFile>) -> u64 {
        1 + body.length().unwrap_or(0) / BYTES_PER_WEIGHT
    }
}

/// By file id.
type Files<T> = Cache<u64, Arc<T>, Weight, FixedState>;

pub struct OpenFiles {
    pub segments: Files<SegmentFile>,
    pub bodies: Files<BodyFile>,
    /// Of segments and of bodies, while descriptors are plenty.
    most: [u64; 2],
    should_shrink: AtomicBool,
    resized: Mutex<Instant>,
}

impl OpenFiles {
    pub fn new(descriptor_limit: u64) -> OpenFiles {
        let most = [MAX_OPEN_SEGMENTS, MAX_OPEN_BODIES]
            .map(|most| (descriptor_limit / 4).clamp(LEAST_OPEN, most));
        OpenFiles {
            segments: files(most[0]),
            bodies: files(most[1]),
            most,
            should_shrink: false.into(),
            resized: Mutex::new(Instant::now()),
        }
    }

    pub fn shrink(&self) {
        *self.resized.lock() = Instant::now();
        (self.segments).set_capacity((self.segments.weight() / 2).max(LEAST_OPEN));
        (self.bodies).set_capacity((self.bodies.weight() / 2).max(LEAST_OPEN));
    }

    /// Shrinks if that was asked for, and otherwise grows when it is time. For the flusher.
    pub fn resize(&self) {
        if self.should_shrink.swap(false, Relaxed) {
            return self.shrink();
        }
        let mut resized = self.resized.lock();
        let now = [self.segments.capacity(), self.bodies.capacity()];
        if resized.elapsed() >= GROWTH_PERIOD && (now[0] < self.most[0] || now[1] < self.most[1]) {
            *resized = Instant::now();
            let grown = |kind: usize| self.most[kind].min(now[kind] + self.most[kind].div_ceil(16));
            self.segments.set_capacity(grown(0));
            self.bodies.set_capacity(grown(1));
        }
    }
}

impl Holder for Core {
    fn give_way(&self) {
        self.directory.files.should_shrink.store(true, Relaxed);
        self.space.wake_flusher();
    }
}

fn files<T>(count: u64) -> Files<T>
where
    Weight: Weighter<u64, Arc<T>>,
{
    let options = OptionsBuilder::new()
        .shards((count as usize / 4096).max(1))
        .estimated_items_capacity(count as usize)
        .weight_capacity(count)
        .build()
        .expect("the capacity is set");
    Cache::with_options(
        options,
        Weight,
        FixedState::default(),
        DefaultLifecycle::default(),
    )
}
