//! URLs as people type them, and paths as clients send them.

#![no_main]

use std::sync::LazyLock;

use larder::internals::config::Config;
use larder::internals::inspect::address::{self, Address};
use larder::internals::metrics::redact_query;
use larder::internals::policy::{Query, apply_query};
use larder_fuzz::assert_can_be_requested;
use url::Url;

static CONFINED: LazyLock<Config> = LazyLock::new(|| {
    let text = "[[route]]\npath = '/a/'\norigin = 'http://origin.example/inner/'";
    Config::from_toml(text, "larder.toml").unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else {
        return;
    };
    address::join("/a/b?c", text);
    let Ok(address) = Address::parse(text) else {
        return;
    };
    assert_can_be_requested(&address.spelled());
    let target = &*address.target;
    let path = target.split('?').next().unwrap();
    let redacted = redact_query(target);
    assert!(redacted.starts_with(path));
    assert_eq!(redact_query(&redacted), redacted);
    let names = || vec!["a".to_owned(), "utm_*".to_owned()];
    for query in [
        Query::Drop,
        Query::Sort,
        Query::Only(names()),
        Query::Without(names()),
    ] {
        let kept = apply_query(target, &query);
        assert_eq!(kept.split('?').next(), Some(path));
        assert_eq!(apply_query(&kept, &query), kept);
    }
    if let Some((route, _)) = CONFINED.find("site.example", path) {
        let sent = route.origin_path(target);
        let resolved = Url::parse(&format!("http://origin.example{sent}")).unwrap();
        assert!(resolved.path().starts_with("/inner/"), "{sent} climbs out");
        let back = route.client_path(&sent).expect("a way back");
        assert_eq!(route.origin_path(&back), sent);
    }
}
