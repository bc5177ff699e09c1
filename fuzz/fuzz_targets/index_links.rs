//! An index is rewritten the same way however it arrives, and JSON stays JSON.

#![no_main]

use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName};
use larder::internals::mirror::Linker;
use larder_fuzz::mirrors::CONFIG;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let packed = zstd::bulk::compress(input, 1).unwrap();
    // It may itself be packed, well or badly.
    for (path, coding, magic) in [
        ("/npm/a", "gzip", b"\x1f\x8b"),
        ("/conda/a/repodata.json.zst", "identity", b"\x28\xb5"),
    ] {
        let fields = [
            (CONTENT_TYPE, "application/json"),
            (CONTENT_ENCODING, coding),
        ];
        if input.starts_with(magic) {
            assert_eq!(
                rewrite(path, &fields, input, input.len()),
                rewrite(path, &fields, input, 3)
            );
        }
    }
    for (path, kind, body) in [
        ("/pypi/a/", "text/html", input),
        ("/pypi/a/", "application/json", input),
        ("/npm/a", "application/json", input),
        ("/cargo/config.json", "application/json", input),
        ("/conda/a/repodata_shards.msgpack.zst", "a/b", &packed),
    ] {
        let [whole, in_pieces] =
            [body.len().max(1), 3].map(|piece| rewrite(path, &[(CONTENT_TYPE, kind)], body, piece));
        assert_eq!(whole, in_pieces);
        let is_json = |text: &[u8]| serde_json::from_slice::<serde_json::Value>(text).is_ok();
        if kind == "application/json" && is_json(input) {
            assert!(is_json(&whole.unwrap()));
        }
    }
}

fn rewrite(
    path: &str,
    fields: &[(HeaderName, &str)],
    body: &[u8],
    piece: usize,
) -> Option<Vec<u8>> {
    let (route, rule) = CONFIG.find("cache.example", path).unwrap();
    let mirror = route.mirror.clone().unwrap();
    let linker = Linker {
        source: mirror.source_of(&path[mirror.path.len()..]),
        base: mirror.base(false, "cache.example"),
        mirror,
    };
    let fields = HeaderMap::from_iter(
        fields
            .iter()
            .map(|(name, value)| (name.clone(), value.parse().unwrap())),
    );
    let pipeline = rule
        .row
        .unwrap()
        .links
        .unwrap()
        .pipeline(linker, &fields, None);
    pipeline.unwrap().run(body.chunks(piece)).ok()
}
