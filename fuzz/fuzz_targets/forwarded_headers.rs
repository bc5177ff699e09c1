//! Who a request is taken to be from, and what of its headers the origin gets.

#![no_main]

use std::net::IpAddr;
use std::sync::LazyLock;

use http::{HeaderMap, HeaderValue, Request};
use larder::internals::config::Config;
use larder::internals::proxy::Peer;
use larder::internals::proxy::request::inbound::{Sender, clean};
use larder_fuzz::headers::{blocks, text};

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let text = "origin = 'http://origin.example'\ntrusted_proxies = '10.0.0.0/8'";
    Config::from_toml(text, "larder.toml").unwrap()
});

const PROXY: &str = "10.0.0.1";
const STRANGER: &str = "192.0.2.1";

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let [headers, ..] = blocks(input);
    if let Some((address, host, https)) = sender(&headers, STRANGER) {
        assert_eq!((address, https), (STRANGER.parse().unwrap(), false));
        assert_eq!(host, headers["host"]);
    }
    if let Some((_, host, _)) = sender(&headers, PROXY) {
        assert!(
            !host.contains(['/', ' ', '@', '?', '#']),
            "{host} blurs the key"
        );
    }

    // What our own proxy adds outweighs all that the client sent before it.
    let mut relayed = headers.clone();
    relayed.insert("host", HeaderValue::from_static("inner.example"));
    for (name, value) in [
        ("x-forwarded-for", STRANGER),
        ("x-forwarded-host", "site.example"),
        ("x-forwarded-proto", "https"),
    ] {
        relayed.append(name, HeaderValue::from_static(value));
    }
    let expected = (STRANGER.parse().unwrap(), "site.example".to_owned(), true);
    assert_eq!(sender(&relayed, PROXY), Some(expected));

    assert_cleaned(headers);
}

fn sender(headers: &HeaderMap, peer: &str) -> Option<(IpAddr, String, bool)> {
    let mut request = Request::new(()).into_parts().0;
    request.headers = headers.clone();
    let peer = Peer {
        is_caught_up: true,
        address: peer.parse().unwrap(),
        tls: false,
        zero_copy: false,
    };
    let sender = Sender::read(&request, &peer, &CONFIG).ok()?;
    Some((sender.address, sender.host.to_owned(), sender.https))
}

fn assert_cleaned(headers: HeaderMap) {
    let lists =
        |name, word: &str| (text(&headers, name).split(',')).any(|it| it.trim_ascii() == word);
    let mut request = Request::new(()).into_parts().0;
    request.headers = headers.clone();
    let has_looped = clean(&mut request, &HeaderValue::from_static("larder")).is_err();
    assert_eq!(has_looped, lists("cdn-loop", "larder"));
    for name in request.headers.keys().filter(|_| !has_looped) {
        assert_eq!(request.headers.get_all(name), headers.get_all(name));
        assert!(name == "close" || !lists("connection", name.as_str()));
        let name = name.as_str().replace('_', "-");
        assert!(!name.starts_with("x-forwarded") && !name.starts_with("x-original-"));
        assert!(!["forwarded", "x-real-ip", "x-http-method-override"].contains(&&*name));
    }
}
