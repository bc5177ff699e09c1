//! The expiry in a signed URL's query.

#![no_main]

use larder::internals::clock::Timestamp;
use larder::internals::policy::{link_expiry, signed_link_expiry};

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));

fn check(query: &str) {
    let end = |expiry: Option<Timestamp>| expiry.map_or(u64::MAX, |time| time.0);
    let url = format!("/file?{query}");
    let stated = end(link_expiry(&url));
    assert!(end(signed_link_expiry(&url)) <= stated);
    // No parameter that a client adds makes a link last longer.
    let longer = "X-Amz-Expires=604800&se=2200-01-01&Expires=9000000000";
    assert!(end(link_expiry(&format!("{url}&{longer}"))) <= stated);
    let earlier = format!("/file?Signature=x&Expires=1000000000&{query}");
    assert!(end(link_expiry(&earlier)) <= 1_000_000_000_000);
}
