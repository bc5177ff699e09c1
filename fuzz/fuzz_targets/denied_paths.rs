//! No spelling of a path gets round the rule that denies it.

#![no_main]

use std::sync::LazyLock;

use http::uri::PathAndQuery;
use larder::internals::config::Config;
use percent_encoding::percent_decode_str;
use url::Url;

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let text = "[[route]]
        origin = 'http://origin.example'
        rule = [{ path = '/admin/*', deny = ['all'] }, { path = '*.sql', deny = ['all'] }]";
    Config::from_toml(text, "larder.toml").unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let Ok(target) = PathAndQuery::try_from([b"/", input].concat()) else {
        return;
    };
    let rule = CONFIG.find("cache.example", target.path());
    if rule.is_none_or(|(_, rule)| !rule.restrictions.denied.is_empty()) {
        return;
    }
    // As an origin reads it that decodes the path, and then tidies it as a browser would.
    let decoded = percent_decode_str(target.path()).decode_utf8_lossy();
    for path in [target.path(), &decoded] {
        let url = Url::parse(&format!("http://origin.example{path}")).unwrap();
        let read = url.path().to_ascii_lowercase();
        assert!(
            !read.starts_with("/admin/") && !read.ends_with(".sql"),
            "{target}"
        );
    }
}
