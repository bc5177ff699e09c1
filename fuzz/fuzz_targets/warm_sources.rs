//! Lists, tables, logs, sitemaps, playlists and manifests, each reached through a sitemap index.

#![no_main]

use std::collections::HashSet;

use larder::internals::inspect::address::Address;
use larder::internals::warm::source;
use larder_fuzz::assert_can_be_requested;
use larder_fuzz::warm::urls_in;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let found = urls_in(input.to_vec());
    assert_eq!(HashSet::<&String>::from_iter(&found).len(), found.len());
    found.iter().for_each(|url| assert_can_be_requested(url));
    for url in to_purge(input).unwrap_or_default() {
        assert_can_be_requested(&Address::parse(&url).unwrap().spelled());
    }
    if let Ok(text) = str::from_utf8(input)
        && !text.contains(['\r', '\u{feff}'])
        // What a live manifest has depends on the time.
        && !text.contains("dynamic")
        && !found.is_empty()
    {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide = Vec::from_iter(from_windows.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(to_purge(&wide), to_purge(input));
        assert_eq!(urls_in(from_windows), found);
        assert_eq!(urls_in(wide), found);
    }
}

fn to_purge(input: &[u8]) -> Option<Vec<String>> {
    source::read_list("input", input, 1 << 20).ok()
}
