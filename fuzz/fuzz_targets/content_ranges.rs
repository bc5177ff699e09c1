//! An origin's `Content-Range`, against a second reading of it.

#![no_main]

use std::ops::Range;

use http::header::CONTENT_RANGE;
use http::{HeaderMap, HeaderValue};
use larder::internals::policy::content_range;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    if let Ok(value) = HeaderValue::from_bytes(input) {
        let read = content_range(&HeaderMap::from_iter([(CONTENT_RANGE, value)]));
        assert_eq!(read, plainly_read(&String::from_utf8_lossy(input)));
    }
}

fn plainly_read(value: &str) -> Option<(Range<u64>, Option<u64>)> {
    let offset = |digits: &str| {
        let offset: u64 = digits.parse().ok()?;
        (!digits.starts_with('+') && offset < i64::MAX as u64).then_some(offset)
    };
    let value = value.to_ascii_lowercase();
    let (first, rest) = value.strip_prefix("bytes ")?.split_once('-')?;
    let (last, length) = rest.split_once('/')?;
    let range = offset(first)?..offset(last)? + 1;
    let length = match length {
        "*" => None,
        digits => Some(offset(digits)?),
    };
    let fits = !range.is_empty() && length.is_none_or(|length| range.end <= length);
    fits.then_some((range, length))
}
