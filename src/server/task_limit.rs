//! How many more threads the kernel will let this process start.

#![allow(clippy::disallowed_methods, reason = "runs before any event loop")]

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit, getuid};

pub struct TaskLimit {
    /// Where it is set, in the words that its owner would look for.
    pub name: String,
    pub most: usize,
    pub in_use: usize,
}

impl TaskLimit {
    /// The one with the least room, if there is any.
    pub fn tightest() -> Option<TaskLimit> {
        let limits = of_cgroups().into_iter().chain(of_user());
        limits.min_by_key(TaskLimit::room)
    }

    pub fn room(&self) -> usize {
        self.most.saturating_sub(self.in_use)
    }
}

/// `RLIMIT_NPROC` counts the threads of all the real user's processes.
fn of_user() -> Option<TaskLimit> {
    let most = usize::try_from(getrlimit(Resource::Nproc).current?).ok()?;
    let user = getuid();
    // Root is exempt, unless it is only the root of a user namespace.
    let is_mapped = |map: String| map.split_whitespace().nth(1) != Some("0");
    if user.is_root() && !fs::read_to_string("/proc/self/uid_map").is_ok_and(is_mapped) {
        return None;
    }
    let threads_of = |process: fs::DirEntry| {
        process.file_name().to_str()?.parse::<u32>().ok()?;
        let status = fs::read(process.path().join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| {
            let values = status.lines().find_map(|line| line.strip_prefix(name))?;
            values.split_whitespace().next()?.parse::<usize>().ok()
        };
        field("Threads:").filter(|_| field("Uid:") == Some(user.as_raw() as usize))
    };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    Some(TaskLimit {
        name: "RLIMIT_NPROC (ulimit -u)".to_owned(),
        most,
        in_use: processes.filter_map(threads_of).sum(),
    })
}

/// Those of the process's cgroup and all above it, in version 1 or 2. In a container the mount may
/// begin at its own cgroup, which the walk upwards reaches last.
fn of_cgroups() -> Vec<TaskLimit> {
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut limits = Vec::new();
    for line in memberships.lines() {
        let (mount, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => ("/sys/fs/cgroup", path),
            [_, "pids", path] => ("/sys/fs/cgroup/pids", path),
            _ => continue,
        };
        let groups = Path::new(path.trim_start_matches('/')).ancestors();
        limits.extend(groups.filter_map(|group| of_cgroup(&Path::new(mount).join(group))));
    }
    limits
}

fn of_cgroup(group: &Path) -> Option<TaskLimit> {
    let number = |name| {
        fs::read_to_string(group.join(name))
            .ok()?
            .trim()
            .parse()
            .ok()
    };
    Some(TaskLimit {
        most: number("pids.max")?,
        in_use: number("pids.current")?,
        name: group.join("pids.max").display().to_string(),
    })
}
