//! Images, models and platforms, as they are typed for `warm`.

#![no_main]

use std::sync::LazyLock;

use larder::internals::warm::package::Platform;
use larder::internals::warm::source::{Mirrors, parse_name};
use larder_fuzz::assert_can_be_requested;
use serde_json::json;

static MIRRORS: LazyLock<Mirrors> = LazyLock::new(|| {
    let mirror = |(kind, path)| {
        let summary = json!({
            "name": path, "kind": kind, "path": path, "file_hosts": [],
            "listener": "http://cache.example", "origin": "https://origin.example/",
        });
        serde_json::from_value(summary).unwrap()
    };
    let mirrors = [
        ("oci", "/v2/"),
        ("oci", "/v2/two/"),
        ("huggingface", "/hf/"),
    ];
    Mirrors(Ok(mirrors.map(mirror).into()))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));

fn check(text: &str) {
    for scheme in ["oci", "hf"] {
        if let Ok((_, package)) = parse_name(&format!("{scheme}://{text}"), &MIRRORS).unwrap() {
            let path = format!("/{}/{}", package.name, package.version);
            assert_can_be_requested(&path);
            assert!(!path.split('/').any(|part| part == ".."));
        }
    }
    if let Ok(platform) = text.parse::<Platform>() {
        assert_eq!(platform.to_string().parse(), Ok(platform));
    }
}
