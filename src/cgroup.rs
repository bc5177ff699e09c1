//! The control groups whose limits bind this process, in version 1 or 2.
#![allow(
    clippy::disallowed_methods,
    reason = "reads files in /proc and /sys, at the start"
)]

use std::fs;
use std::path::{Path, PathBuf};

/// A group's directory.
pub struct Cgroup(pub PathBuf);

impl Cgroup {
    /// The process's own group for this controller, and all above it.
    pub fn all_for(controller: &str) -> Vec<Cgroup> {
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        Cgroup::listed(Path::new("/sys/fs/cgroup"), &memberships, controller)
    }

    /// A container may see its own group at the top of the mount, under a path that only its host
    /// has. The walk upwards reaches that last.
    pub fn listed(mount: &Path, memberships: &str, controller: &str) -> Vec<Cgroup> {
        let mut groups = Vec::new();
        for line in memberships.lines() {
            // Version 2 names no controllers, and is mounted at the top.
            if let [_, controllers, path] = Vec::from_iter(line.splitn(3, ':'))[..]
                && (controllers.is_empty() || controllers.split(',').any(|it| it == controller))
            {
                let paths = Path::new(path.trim_start_matches('/')).ancestors();
                groups.extend(paths.map(|path| Cgroup(mount.join(controllers).join(path))));
            }
        }
        groups
    }

    /// `None` if the file is absent or says `max`.
    pub fn number(&self, file: &str) -> Option<u64> {
        let text = fs::read_to_string(self.0.join(file)).ok()?;
        text.trim().parse().ok()
    }
}
