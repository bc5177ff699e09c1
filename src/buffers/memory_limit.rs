//! The memory limit of this process's control group, which the defaults must fit.
#![allow(
    clippy::disallowed_methods,
    reason = "reads files in /proc and /sys, once"
)]

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// The rest is for the index, connections, the kernel's socket buffers and the page cache.
const SHARE_OF_LIMIT: u64 = 8;

static LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    lowest_limit(Path::new("/sys/fs/cgroup"), &groups)
});

/// The size of something whose user has stated none: `usual`, or less under a memory limit.
pub fn default_size(usual: u64) -> u64 {
    LIMIT.map_or(usual, |limit| usual.min(limit / SHARE_OF_LIMIT))
}

/// The most that one thing should take of the machine's memory, or of the limit.
pub fn share_of_memory() -> u64 {
    static MEMORY: LazyLock<u64> = LazyLock::new(crate::sys::physical_memory);
    default_size(*MEMORY / SHARE_OF_LIMIT)
}

/// Of the groups in `groups` and all their parents. A container may see its own group at the top
/// of the mount, under a path that only its host has.
pub(super) fn lowest_limit(mount: &Path, groups: &str) -> Option<u64> {
    let mut limits = Vec::new();
    for line in groups.lines() {
        let (top, files, group) = match Vec::from_iter(line.splitn(3, ':'))[..] {
            [_, "", group] => (mount.to_owned(), &["memory.max", "memory.high"][..], group),
            [_, controllers, group] if controllers.split(',').any(|it| it == "memory") => (
                mount.join(controllers),
                &["memory.limit_in_bytes"][..],
                group,
            ),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let read = |file| fs::read_to_string(top.join(group).join(file)).ok();
            let texts = files.iter().filter_map(read);
            limits.extend(texts.filter_map(|text| text.trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min()
}
