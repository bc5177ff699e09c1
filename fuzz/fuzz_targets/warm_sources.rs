//! Lists, tables, logs, sitemaps and playlists, each reached through a sitemap index.

#![no_main]

use std::collections::HashSet;

use bytes::Bytes;
use larder::internals::inspect::address::Address;
use larder::internals::warm::package::Package;
use larder::internals::warm::source::{self, Mirrors, SourceLine, UrlSink};
use larder_fuzz::assert_can_be_requested;

const INDEX: &str = "http://site.example/sitemap.xml";
const INPUT: &str = "http://site.example/a/input";

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let found = urls(input.to_vec());
    assert_eq!(HashSet::<&String>::from_iter(&found).len(), found.len());
    found.iter().for_each(|url| assert_can_be_requested(url));
    for url in to_purge(input).unwrap_or_default() {
        assert_can_be_requested(&Address::parse(&url).unwrap().spelled());
    }
    if let Ok(text) = str::from_utf8(input)
        && !text.contains(['\r', '\u{feff}'])
        && !found.is_empty()
    {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide = Vec::from_iter(from_windows.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(to_purge(&wide), to_purge(input));
        assert_eq!(urls(from_windows), found);
        assert_eq!(urls(wide), found);
    }
}

fn to_purge(input: &[u8]) -> Option<Vec<String>> {
    source::read_list("input", input, 1 << 20).ok()
}

struct Site {
    input: Bytes,
    urls: Vec<String>,
}

impl UrlSink for Site {
    fn url(&mut self, url: &str, _: SourceLine) -> bool {
        self.urls.push(url.to_owned());
        true
    }

    fn package(&mut self, _: &str, _: &Package, _: SourceLine) -> bool {
        panic!("a document is never a lockfile")
    }

    fn left_out(&mut self, _: SourceLine, _: &str, _: &str) {
        panic!("a document is never a lockfile")
    }

    fn fault(&mut self, place: SourceLine, message: &str) {
        assert!(!message.is_empty());
        let is_packed = self.input.starts_with(b"\x1f\x8b");
        assert!(is_packed || place.line <= Some(self.input.len() as u64 + 1));
    }

    fn note(&mut self, place: SourceLine, message: &str) {
        self.fault(place, message);
    }

    fn fetch(&mut self, url: &str) -> Result<Bytes, String> {
        let index = format!("<sitemapindex><sitemap><loc>{INPUT}</loc></sitemap></sitemapindex>");
        match url {
            INDEX => Ok(index.into()),
            INPUT => Ok(self.input.clone()),
            _ => Err("there is no such document".to_owned()),
        }
    }
}

fn urls(input: impl Into<Bytes>) -> Vec<String> {
    let mut site = Site {
        input: input.into(),
        urls: Vec::new(),
    };
    source::read(
        &[INDEX.to_owned()],
        None,
        &Mirrors(Ok(Vec::new())),
        &mut site,
    );
    site.urls
}
