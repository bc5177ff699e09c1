//! File systems on loop devices, which go when they are dropped.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Advice, fadvise, syncfs};

use crate::support::cache::{files, flip_byte};
use crate::support::*;

/// Sparse, and more than the default `max_size`.
const IMAGE_SIZE: u64 = 16 * GIB;
const MOST_DIRTY: u64 = 16 * MIB;
const BLOCK: u64 = 4096;

struct LoopDevice(String);

impl LoopDevice {
    fn over(backing: impl AsRef<Path>) -> LoopDevice {
        let arguments = ["--find", "--show", "--direct-io=on"];
        let output = run(Command::new("losetup")
            .args(arguments)
            .arg(backing.as_ref()));
        LoopDevice(output.assert_success().stdout.trim().to_owned())
    }

    fn attribute(&self, name: &str) -> PathBuf {
        Path::new(&self.0.replace("/dev/", "/sys/block/")).join(name)
    }

    fn read(&self, attribute: &str) -> String {
        let text = fs::read_to_string(self.attribute(attribute)).unwrap();
        text.trim().to_owned()
    }

    /// Or a machine with memory to spare would take all of a test's buffered writes at once, and
    /// the writer would never feel the disk. It needs Linux 6.2.
    fn limit_dirty_pages(&self) {
        fs::write(self.attribute("bdi/strict_limit"), "1").unwrap();
        fs::write(self.attribute("bdi/max_bytes"), MOST_DIRTY.to_string()).unwrap();
    }
}

impl Drop for LoopDevice {
    fn drop(&mut self) {
        // These would outlast the detach.
        let _ = fs::write(self.attribute("bdi/strict_limit"), "0");
        let _ = fs::write(self.attribute("bdi/max_ratio"), "100");
        run(Command::new("losetup").args(["--detach", &self.0]));
    }
}

/// A file system on one loop device over another. Throttling the lower one fills the upper one's
/// queue, as a slow disk's fills. Throttling the upper one would hold reads back before they queue.
pub struct FileSystem {
    // In the order in which they must go.
    mount: Mount,
    upper: LoopDevice,
    lower: LoopDevice,
    image: PathBuf,
}

impl FileSystem {
    /// Mounted as the setup's cache directory.
    pub fn new(setup: &Setup, kind: &str) -> FileSystem {
        let image = setup.path("disk.image");
        File::create(&image).unwrap().set_len(IMAGE_SIZE).unwrap();
        let lower = LoopDevice::over(&image);
        let upper = LoopDevice::over(&lower.0);
        upper.limit_dirty_pages();
        run(Command::new(format!("mkfs.{kind}")).args(["-q", &upper.0])).assert_success();
        let options = match kind {
            // Or ext4 would spend the throttled disk on clearing its inode tables.
            "ext4" => "noinit_itable",
            _ => "defaults",
        };
        FileSystem {
            mount: Mount::new(kind, options, &upper.0, setup.cache_dir()),
            upper,
            lower,
            image,
        }
    }

    /// `MAJOR:MINOR` of the device to throttle.
    pub fn lower_device(&self) -> String {
        self.lower.read("dev")
    }

    pub fn reads_in_flight(&self) -> usize {
        let counts = self.upper.read("inflight");
        counts.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn evict_pages(&self) {
        syncfs(File::open(&self.mount.0).unwrap()).unwrap();
        for file in files(&self.mount.0).iter().flat_map(File::open) {
            fadvise(file, 0, None, Advice::DontNeed).unwrap();
        }
    }

    /// Flips a bit of a file on ext4 beneath the file system, so that its times do not change.
    pub fn rot(&self, file: &Path, offset: u64) {
        let extents = run(Command::new("filefrag").args(["-es", "-b4096"]).arg(file));
        let place = |line: &str| {
            let mut numbers = line
                .split([' ', ':', '.'])
                .flat_map(str::parse::<u64>)
                .skip(1);
            let (first, last, physical) = (numbers.next()?, numbers.next()?, numbers.next()?);
            let is_within = (first..=last).contains(&(offset / BLOCK));
            is_within.then(|| physical * BLOCK + offset - first * BLOCK)
        };
        let lines = extents.assert_success().stdout.lines();
        let place = lines.filter(|line| line.contains("..")).find_map(place);
        flip_byte(&self.image, place.expect("an extent at that offset"));
        File::open(&self.image).unwrap().sync_all().unwrap();
    }
}
