//! HTTP dates, against a stricter library.

#![no_main]

use std::time::{Duration, UNIX_EPOCH};

use larder::internals::policy::parse_date;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let ours = parse_date(input);
    assert_eq!(ours, parse_date(&input.to_ascii_uppercase()));
    if let Ok(text) = str::from_utf8(input)
        && let Ok(theirs) = httpdate::parse_http_date(text)
    {
        let seconds = theirs.duration_since(UNIX_EPOCH).unwrap().as_secs();
        assert_eq!(parse_date(text.trim().as_bytes()), Some(seconds as i64));
    }
    if let Some(seconds @ 0..) = ours {
        let written = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(seconds as u64));
        assert_eq!(parse_date(written.as_bytes()), ours);
        let clock = &written.as_bytes()[17..22];
        assert!(input.windows(5).any(|part| part == clock));
    }
}
