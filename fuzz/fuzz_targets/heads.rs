//! A stored head, and the field names in a `Vary` marker.

#![no_main]

use bytes::Bytes;
use http::HeaderMap;
use larder::internals::policy::{Head, RequestDirectives, Vary};
use larder_fuzz::headers::*;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    if let Some(vary) = Vary::decode(input) {
        let mut encoded = Vec::new();
        vary.encode(&mut encoded);
        assert_eq!(Vary::decode(&encoded), Some(vary));
    }
    let Some(head) = Head::decode(Bytes::copy_from_slice(input)) else {
        return;
    };
    let again = stored(&head);
    assert_eq!(stored(&again), again);
    let anonymous = RequestDirectives::default();
    assert_eq!(verdicts(&anonymous, &head), verdicts(&anonymous, &again));
    assert!(head.tags().is_sorted());
    head.vary();
    head.strong_validator();
    head.add_conditionals(&mut HeaderMap::new());
    head.updated(HeaderMap::new(), &anonymous, NOW, NOW);
}
