//! A daemon in its own cgroup, with its cache on its own disk.

use std::ops::Deref;

use rustix::process::{Resource, getrlimit, setrlimit};

use super::cgroup::Cgroup;
use super::disk::FileSystem;
use crate::support::*;

pub const MB: u64 = 1_000_000;

/// Has the methods of its [`Larder`] too.
pub struct Rig {
    // In the order in which they must go.
    larder: Larder,
    pub cgroup: Cgroup,
    pub disk: FileSystem,
    /// Keeps the directory until nothing is mounted in it.
    setup: Setup,
}

impl Rig {
    pub fn start(setup: Setup, file_system: &str) -> Rig {
        let mut descriptors = getrlimit(Resource::Nofile);
        descriptors.current = descriptors.maximum;
        setrlimit(Resource::Nofile, descriptors).unwrap();
        let (disk, cgroup) = (FileSystem::new(&setup, file_system), Cgroup::new());
        Rig {
            larder: serve(&setup, &cgroup),
            cgroup,
            disk,
            setup,
        }
    }

    /// Starts again at the disk's full speed, with nothing of the cache in memory.
    pub fn restart_cold(&mut self) {
        self.release_disk();
        self.larder.stop();
        self.larder = serve(&self.setup, &self.cgroup);
        wait_until("the index to load", || self.admin("/readyz").status == 200);
        self.disk.evict_pages();
    }

    /// The same, under a memory limit.
    pub fn restart_within(&mut self, bytes: u64) {
        self.larder.stop();
        self.disk.evict_pages();
        self.cgroup.limit_memory(bytes);
        self.larder = serve(&self.setup, &self.cgroup);
        wait_until("the index to load", || self.admin("/readyz").status == 200);
    }

    pub fn slow_disk_to(&self, bytes_a_second: u64) {
        (self.cgroup).throttle(&self.disk.lower_device(), Some(bytes_a_second));
    }

    /// So slow that not one sector passes before any test's deadline.
    pub fn hold_disk(&self) {
        self.slow_disk_to(2);
    }

    pub fn release_disk(&self) {
        self.cgroup.throttle(&self.disk.lower_device(), None);
    }
}

fn serve(setup: &Setup, cgroup: &Cgroup) -> Larder {
    let process = Process::spawn(&mut cgroup.enclose(&setup.serve_command()));
    Larder::adopt(setup.clone(), process)
}

impl Deref for Rig {
    type Target = Larder;

    fn deref(&self) -> &Larder {
        &self.larder
    }
}

impl Drop for Rig {
    /// A daemon cannot die while it waits for the disk.
    fn drop(&mut self) {
        self.release_disk();
    }
}
