//! A rewritten `Location` keeps a browser on our host, and names what the origin's did.

#![no_main]

use std::sync::LazyLock;

use http::HeaderValue;
use larder::internals::config::Config;
use larder::internals::proxy::response::location::for_client as location_for_client;
use url::{Position, Url};

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let text = "
        route = [
            { path = '/', origin = 'http://origin.example' },
            { path = '/files/', origin = 'http://origin.example/bucket/' },
            { path = '/', host = 'other.example', origin = 'http://origin.example/bucket/' },
        ]";
    Config::from_toml(text, "larder.toml").unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

/// The fuzzer would spend its time on keeping these starts whole.
fn check(input: &[u8]) {
    for start in [
        "",
        "/bucket",
        "http://origin.example",
        "//origin.example/bucket",
    ] {
        check_location(&[start.as_bytes(), input].concat());
    }
}

fn check_location(input: &[u8]) {
    let (Ok(text), Ok(location)) = (str::from_utf8(input), HeaderValue::from_bytes(input)) else {
        return;
    };
    // Space around a field's value is no part of it.
    if text != text.trim_ascii() {
        return;
    }
    let at_origin = Url::parse("http://origin.example/bucket/page").unwrap();
    let at_site = Url::parse("http://site.example/files/page").unwrap();
    for route in &CONFIG.routes {
        let Some(sent) = location_for_client(route, &location) else {
            continue;
        };
        let followed = at_site.join(sent.to_str().unwrap()).unwrap();
        assert_eq!(followed.origin(), at_site.origin());
        let meant = at_origin.join(text).unwrap();
        assert_eq!(meant.origin(), at_origin.origin());
        assert_eq!(followed.fragment(), meant.fragment());
        let target = |url: &Url| url[Position::BeforePath..Position::AfterQuery].to_owned();
        assert!(followed.path().starts_with(&route.path));
        assert_eq!(route.origin_path(&target(&followed)), target(&meant));
    }
}
