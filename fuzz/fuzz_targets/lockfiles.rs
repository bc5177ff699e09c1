//! Each input, as every kind of lockfile.

#![no_main]

use larder::internals::warm::package::Package;
use larder::internals::warm::source::lockfile::{Item, Lockfile};
use larder_fuzz::assert_can_be_requested;

const FORMATS: [Lockfile; 6] = [
    Lockfile::Npm,
    Lockfile::Pnpm,
    Lockfile::Uv,
    Lockfile::Requirements,
    Lockfile::Cargo,
    Lockfile::GoSum,
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));

fn check(text: &str) {
    let last_line = Some(text.split(['\n', '\r']).count() as u64);
    for format in FORMATS {
        let entries = format.parse(text);
        if !text.contains('\r') {
            assert_eq!(format.parse(&text.replace('\n', "\r\n")), entries);
        }
        for entry in entries.unwrap_or_default() {
            assert!(entry.line <= last_line);
            if let Item::Package(package, _) = entry.item {
                let path = format!("/{}/{}", package.name, package.version);
                assert_can_be_requested(&path);
                assert!(!path.split('/').any(|part| part == ".."));
                // This is how it reaches the daemon.
                let line = serde_json::to_string(&package).unwrap();
                assert_eq!(serde_json::from_str::<Package>(&line).unwrap(), package);
            }
        }
    }
}
