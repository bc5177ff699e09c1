//! What the kernel says this process uses.

#![allow(clippy::disallowed_methods, reason = "/proc never waits for a disk")]

use rustix::time::{ClockId, clock_gettime};

use super::figures::figures;

figures! {
    pub struct Process {
        pub cpu_micros: u64,
        pub resident_bytes: u64,
        pub virtual_bytes: u64,
        pub open_files: u64,
        pub max_files: u64,
    }
}

impl Process {
    /// What cannot be read is zero.
    pub fn read() -> Process {
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        let pages = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let bytes = |field: usize| {
            let pages = pages
                .split(' ')
                .nth(field)
                .and_then(|count| count.parse::<u64>().ok());
            pages.unwrap_or(0) * rustix::param::page_size() as u64
        };
        Process {
            cpu_micros: cpu.tv_sec as u64 * 1_000_000 + cpu.tv_nsec as u64 / 1000,
            virtual_bytes: bytes(0),
            resident_bytes: bytes(1),
            open_files: open_files().unwrap_or(0),
            max_files: crate::descriptors::limit(),
        }
    }
}

/// Since Linux 6.2 the directory's size is the count, which spares listing every cached file.
fn open_files() -> std::io::Result<u64> {
    match std::fs::metadata("/proc/self/fd")?.len() {
        0 => Ok(std::fs::read_dir("/proc/self/fd")?.count() as u64),
        count => Ok(count),
    }
}
