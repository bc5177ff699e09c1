//! A source for `warm`, reached through a sitemap index.

use bytes::Bytes;
use larder::internals::warm::package::Package;
use larder::internals::warm::source::{self, Document, Mirrors, SourceLine, UrlSink};

const INDEX: &str = "http://site.example/sitemap.xml";
const INPUT: &str = "http://site.example/a/input";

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

    fn fetch(&mut self, url: &str) -> Result<Document, String> {
        let index = format!("<sitemapindex><sitemap><loc>{INPUT}</loc></sitemap></sitemapindex>");
        let body = match url {
            INDEX => index.into(),
            INPUT => self.input.clone(),
            _ => return Err("there is no such document".to_owned()),
        };
        let url = url.to_owned();
        Ok(Document { url, body })
    }
}

pub fn urls_in(input: impl Into<Bytes>) -> Vec<String> {
    let mut site = Site {
        input: input.into(),
        urls: Vec::new(),
    };
    source::read(
        &[INDEX.to_owned()],
        // A few bytes of a manifest may stand for millions.
        Some(500),
        &Mirrors(Ok(Vec::new())),
        &mut site,
    );
    site.urls
}
