//! How many more threads the kernel will let this process start.

#![allow(clippy::disallowed_methods, reason = "runs before any event loop")]

use std::fs;

use rustix::process::{Resource, getrlimit, getuid};

use crate::cgroup::Cgroup;

pub struct TaskLimit {
    /// Where it is set, in the words that its owner would look for.
    pub name: String,
    pub most: usize,
    pub in_use: usize,
}

impl TaskLimit {
    /// The one with the least room, if there is any.
    pub fn tightest() -> Option<TaskLimit> {
        let limits = Cgroup::all_for("pids").into_iter().filter_map(of_cgroup);
        limits.chain(of_user()).min_by_key(TaskLimit::room)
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

fn of_cgroup(group: Cgroup) -> Option<TaskLimit> {
    Some(TaskLimit {
        most: group.number("pids.max")?.try_into().ok()?,
        in_use: group.number("pids.current")?.try_into().ok()?,
        name: group.0.join("pids.max").display().to_string(),
    })
}
