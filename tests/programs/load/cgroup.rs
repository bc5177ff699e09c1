//! A control group for one daemon, under either version of cgroups.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::wrapped;

const ROOT: &str = "/sys/fs/cgroup";

/// Removed when dropped, by when its processes must have ended.
pub struct Cgroup {
    path: PathBuf,
    is_v1: bool,
}

impl Cgroup {
    pub fn new() -> Cgroup {
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = (memberships.lines()).find_map(|line| Some(line.split_once(":memory:/")?.1));
        let parent = match own {
            // Within the test's own group, whose limit then still holds.
            Some(own) => Path::new(ROOT).join("memory").join(own),
            // In version 2, only the root may have both processes and limited children.
            None => {
                set(Path::new(ROOT), "cgroup.subtree_control", "+io +memory");
                PathBuf::from(ROOT)
            }
        };
        let path = parent.join(format!("larder-test-{:x}", fastrand::u64(..)));
        fs::create_dir(&path).unwrap_or_else(|error| panic!("cannot make {path:?}: {error}"));
        let is_v1 = own.is_some();
        Cgroup { path, is_v1 }
    }

    /// With no swap to get round it.
    pub fn limit_memory(&self, bytes: u64) {
        let (limit, swap) = match self.is_v1 {
            true => ("memory.limit_in_bytes", "memory.swappiness"),
            false => ("memory.max", "memory.swap.max"),
        };
        set(&self.path, limit, &bytes.to_string());
        if self.path.join(swap).exists() {
            set(&self.path, swap, "0");
        }
    }

    /// Bytes a second for reads, and as many for writes. `device` is `MAJOR:MINOR`.
    pub fn throttle(&self, device: &str, rate: Option<u64>) {
        if self.is_v1 {
            // Version 1 charges writeback to the root, so the rule for this device goes there.
            let rule = format!("{device} {}", rate.unwrap_or(0));
            for way in ["read", "write"] {
                let file = format!("blkio.throttle.{way}_bps_device");
                set(&Path::new(ROOT).join("blkio"), &file, &rule);
            }
        } else {
            let rate = rate.map_or("max".to_owned(), |rate| rate.to_string());
            let rule = format!("{device} rbps={rate} wbps={rate}");
            set(&self.path, "io.max", &rule);
        }
    }

    /// The same command, which joins the group first, so that it sees the limit as it starts.
    pub fn enclose(&self, inner: &Command) -> Command {
        let (script, members) = (
            r#"echo $$ > "$0" && exec "$@""#,
            self.path.join("cgroup.procs"),
        );
        wrapped(&["sh", "-c", script, members.to_str().unwrap()], inner)
    }

    pub fn has_killed(&self) -> bool {
        let file = match self.is_v1 {
            true => "memory.oom_control",
            false => "memory.events",
        };
        let events = fs::read_to_string(self.path.join(file)).unwrap();
        !events.lines().any(|line| line == "oom_kill 0")
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if self.has_killed() {
            eprintln!("--- the kernel killed the daemon at its memory limit");
        }
        if let Err(error) = fs::remove_dir(&self.path) {
            eprintln!("cannot remove {:?}: {error}", self.path);
        }
    }
}

#[track_caller]
fn set(group: &Path, file: &str, value: &str) {
    let path = group.join(file);
    fs::write(&path, value).unwrap_or_else(|error| panic!("{value:?} to {path:?}: {error}"));
}
