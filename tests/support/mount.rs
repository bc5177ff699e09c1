//! A mounted file system, which goes when it is dropped. Mounting needs root.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::run;

pub struct Mount(pub PathBuf);

impl Mount {
    #[track_caller]
    pub fn new(kind: &str, options: &str, source: &str, path: PathBuf) -> Mount {
        fs::create_dir(&path).unwrap();
        let arguments = ["-t", kind, "-o", options, source];
        run(Command::new("mount").args(arguments).arg(&path)).assert_success();
        Mount(path)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        run(Command::new("umount").arg("--lazy").arg(&self.0));
    }
}
