//! A daemon's cache directory, seen and mistreated from outside.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Larder, Request, Signal, wait_until};

/// Everything under a directory, directories too.
pub fn walk(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.extend(paths.clone().iter().flat_map(|path| walk(path)));
    paths.sort();
    paths
}

pub fn files(directory: &Path) -> Vec<PathBuf> {
    walk(directory)
        .into_iter()
        .filter(|path| path.is_file())
        .collect()
}

/// The bytes in a directory's blocks, as `du` counts them.
pub fn allocated(directory: &Path) -> u64 {
    let paths = walk(directory).into_iter().chain([directory.to_owned()]);
    paths.map(|path| blocks(&path)).sum()
}

fn blocks(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.blocks() * 512)
}

pub fn flip_byte(path: &Path, offset: u64) {
    let file = fs::File::options()
        .read(true)
        .write(true)
        .open(path)
        .unwrap();
    let mut byte = [0];
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ 0x10], offset).unwrap();
}

impl Larder {
    /// The blocks of its cache directory and of the removed files that it holds open, at one instant.
    pub fn disk_usage(&self) -> u64 {
        self.usage_of(&self.cache_dir())
    }

    /// The same for one of several disks.
    pub fn usage_of(&self, disk: &Path) -> u64 {
        let process = PathBuf::from(format!("/proc/{}", self.process.id()));
        let inside = |name| {
            fs::read_dir(process.join(name))
                .unwrap()
                .flatten()
                .map(|entry| entry.path())
        };
        self.process.signal(Signal::STOP);
        wait_until("the daemon to stop", || {
            let state = |task: PathBuf| fs::read_to_string(task.join("stat"));
            inside("task")
                .flat_map(state)
                .all(|state| state.contains(") T "))
        });
        let is_removed = |link: &PathBuf| {
            fs::read_link(link).is_ok_and(|target| target.starts_with(disk) && !target.exists())
        };
        let removed: u64 = inside("fd")
            .filter(is_removed)
            .map(|link| blocks(&link))
            .sum();
        let usage = removed + allocated(disk);
        self.process.signal(Signal::CONT);
        usage
    }

    /// Returns the report, once the purge is acknowledged.
    #[track_caller]
    pub fn purge(&self, order: Value) -> Value {
        let request = Request::new("POST", "/purge").with_body(order.to_string());
        let response = self.admin_with_token(request.with("Content-Type", "application/json"));
        response.assert_status(200).json()
    }

    /// Waits until some file of the cache holds these bytes, and says which and where.
    #[track_caller]
    pub fn await_on_disk(&self, bytes: &[u8]) -> (PathBuf, u64) {
        super::eventually("bytes to reach the cache directory", || {
            files(&self.cache_dir()).into_iter().find_map(|path| {
                let contents = fs::read(&path).ok()?;
                let place = (0..contents.len())
                    .find(|&at| contents[at] == bytes[0] && contents[at..].starts_with(bytes))?;
                Some((path, place as u64))
            })
        })
    }
}
