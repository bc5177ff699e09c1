//! Keeps the files in most use open, within half of the process's descriptors.

use std::sync::Arc;

use foldhash::fast::FixedState;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};

use super::body::BodyFile;
use super::segment_file::SegmentFile;

/// Each open file is also a mapping, and the kernel allows a process about 65,000 of those.
const MAX_OPEN_BODIES: u64 = 16_384;
const MAX_OPEN_SEGMENTS: u64 = 40_000;

/// An open body holds its checksums in memory. One for each of these counts as another file.
const BYTES_A_WEIGHT: u64 = 64 << 20;

#[derive(Clone)]
pub struct Weight;

impl Weighter<u64, Arc<SegmentFile>> for Weight {
    fn weight(&self, _: &u64, _: &Arc<SegmentFile>) -> u64 {
        1
    }
}

impl Weighter<u64, Arc<BodyFile>> for Weight {
    fn weight(&self, _: &u64, body: &Arc<BodyFile>) -> u64 {
        1 + body.length().unwrap_or(0) / BYTES_A_WEIGHT
    }
}

/// By file id.
type Files<T> = Cache<u64, Arc<T>, Weight, FixedState>;

pub struct OpenFiles {
    pub segments: Files<SegmentFile>,
    pub bodies: Files<BodyFile>,
}

impl OpenFiles {
    pub fn new(descriptor_limit: u64) -> OpenFiles {
        OpenFiles {
            segments: files((descriptor_limit / 4).clamp(2, MAX_OPEN_SEGMENTS)),
            bodies: files((descriptor_limit / 4).clamp(2, MAX_OPEN_BODIES)),
        }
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
