//! The fleet's notices, and the position that a request may carry.

#![no_main]

use std::sync::LazyLock;

use http::{HeaderMap, HeaderValue};
use larder::internals::config::{Config, Nats};
use larder::internals::fleet::{Fleet, Notice, Position};
use larder_fuzz::shaped;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let notice = Notice::decode(input);
    let is_object = input.trim_ascii_start().starts_with(b"{");
    assert!(is_object || notice.all, "a purge may have been lost");
    assert_eq!(Notice::decode(&notice.encode()), notice);
    assert_eq!(notice.clone().parts(), [notice]);

    if let Some((created, one, other)) = shaped::<(i128, u64, u64)>(input) {
        let start = Position::start(created);
        let (one, other) = (start.at(one), start.at(other));
        assert!(one.is_in(start) && !one.is_in(Position::default()));
        assert_eq!(one.is_past(other), one.sequence() > other.sequence());
    }
    if let Ok(claimed) = HeaderValue::from_bytes(input) {
        assert_never_stamped_lower(claimed);
    }
}

/// Whatever a client claims, the next tier hears of this stream, and of no less than we have applied.
fn assert_never_stamped_lower(claimed: HeaderValue) {
    let own = Position((1 << 40) + 7);
    let mut request = HeaderMap::new();
    request.insert("larder-position", claimed);
    Fleet::new(NATS.clone(), own.0).stamp(&mut request);
    let stamped = request["larder-position"].to_str().unwrap();
    let stamped = Position(stamped.parse().unwrap());
    assert!(stamped == own || stamped.is_past(own));
}

static NATS: LazyLock<Nats> = LazyLock::new(|| {
    let text = "origin = 'http://origin.example'\nfleet.nats = 'nats://nats.example'";
    Config::from_toml(text, "larder.toml")
        .unwrap()
        .nats
        .unwrap()
});
