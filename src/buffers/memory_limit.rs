//! The memory limit of this process's control group, which the defaults must fit.

use std::sync::LazyLock;

use crate::cgroup::Cgroup;

/// The rest is for the index, connections, the kernel's socket buffers and the page cache.
const SHARE_OF_LIMIT: u64 = 8;

static LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| lowest_limit(&Cgroup::all_for("memory")));

/// The size of something whose user has stated none: `usual`, or less under a memory limit.
pub fn default_size(usual: u64) -> u64 {
    LIMIT.map_or(usual, |limit| usual.min(limit / SHARE_OF_LIMIT))
}

/// The most that one thing should take of the machine's memory, or of the limit.
pub fn share_of_memory() -> u64 {
    static MEMORY: LazyLock<u64> = LazyLock::new(crate::sys::physical_memory);
    default_size(*MEMORY / SHARE_OF_LIMIT)
}

pub(super) fn lowest_limit(groups: &[Cgroup]) -> Option<u64> {
    let files = ["memory.max", "memory.high", "memory.limit_in_bytes"];
    let limits = (groups.iter()).flat_map(|group| files.map(|file| group.number(file)));
    limits.flatten().min()
}
