//! Given files, a libFuzzer binary runs each once, and needs no instrumentation for that.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap_or_else(|error| panic!("{directory:?}: {error}"));
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn every_target_has_seeds_and_passes_on_them() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for source in files_in(&root.join("fuzz_targets")) {
        let target = source.file_stem().unwrap();
        let seeds = files_in(&root.join("seeds").join(target));
        assert!(!seeds.is_empty(), "{target:?} has no seeds");
        let binary = Path::new(env!("CARGO_BIN_EXE_dates")).with_file_name(target);
        let output = Command::new(binary).args(seeds).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{target:?}: {log}");
    }
}
