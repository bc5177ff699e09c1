//! `warm`'s headers and rate.

#![no_main]

use std::time::Duration;

use larder::internals::admin::warm::{parse_headers, parse_rate};

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    if let Ok(gap) = parse_rate(&String::from_utf8_lossy(input)) {
        assert!(gap <= Duration::from_secs(100));
    }
    // They travel to the daemon as lines again.
    if let Ok(headers) = parse_headers(input.split(|byte| *byte == b'\n')) {
        let lines = (headers.iter())
            .map(|(name, value)| [name.as_ref(), &b": "[..], value.as_bytes()].concat());
        assert_eq!(parse_headers(lines).as_ref(), Ok(&headers));
    }
}
