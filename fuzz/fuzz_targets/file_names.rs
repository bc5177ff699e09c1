//! A name that passes for a cache file is one that larder would write, since it may be removed.

#![no_main]

use std::path::Path;

use larder::internals::store::fuzzing::names::FileName;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let name = String::from_utf8_lossy(input);
    if let Some(file) = FileName::parse(&name) {
        assert_eq!(file.path(Path::new("")).file_name().unwrap(), &*name);
    }
}
