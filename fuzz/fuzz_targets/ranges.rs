//! A client's range and conditions. An input is a request and a response.

#![no_main]

use http::{HeaderMap, HeaderValue, Method, StatusCode};
use larder::internals::policy::*;
use larder_fuzz::headers::*;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let [request, response, _] = blocks(input);
    let head = Head::new(
        StatusCode::OK,
        response,
        &RequestDirectives::default(),
        NOW,
        NOW,
    );
    let asks = |name| request.contains_key(name);
    for length in [0, 1, 100, 1 << 40, i64::MAX as u64] {
        match answer(&Method::GET, &request, &head, Some(length)) {
            Answer::Range(range) => {
                assert!(!range.is_empty());
                assert_eq!(Some(range), plainly_read(&text(&request, "range"), length));
                assert!(!asks("if-range") || names_the_version(&request, &head));
            }
            Answer::Unsatisfiable => {
                assert!(
                    plainly_read(&text(&request, "range"), length)
                        .unwrap()
                        .is_empty()
                );
            }
            Answer::NotModified if asks("if-none-match") => {
                let (list, etag) = (text(&request, "if-none-match"), head.headers.get("etag"));
                let etag = etag.map(|etag| String::from_utf8_lossy(etag.as_bytes()));
                let is_listed = |etag: &str| list.contains(etag.trim_start_matches("w/"));
                assert!(list == "*" || is_listed(&etag.unwrap().to_ascii_lowercase()));
            }
            Answer::NotModified => assert!(asks("if-modified-since")),
            Answer::PreconditionFailed => assert!(asks("if-match") || asks("if-unmodified-since")),
            Answer::Whole => {}
        }
    }
}

fn names_the_version(request: &HeaderMap, head: &Head) -> bool {
    let lines = Vec::from_iter(
        request
            .get_all("if-range")
            .iter()
            .map(HeaderValue::as_bytes),
    );
    let condition = lines.join(&b", "[..]);
    let ours = |name| head.headers.get(name).map(HeaderValue::as_bytes);
    match parse_date(&condition) {
        Some(date) => ours("last-modified").and_then(parse_date) == Some(date),
        None => condition.starts_with(b"\"") && ours("etag") == Some(&condition),
    }
}

/// A second reading of a `Range` that has been accepted.
fn plainly_read(header: &str, length: u64) -> Option<std::ops::Range<u64>> {
    let mut members = header.strip_prefix("bytes=")?.split(',').map(str::trim);
    let number = |digits: &str| digits.parse().unwrap_or(u64::MAX).min(length);
    Some(
        match members.find(|member| !member.is_empty())?.split_once('-')? {
            ("", count) => length - number(count)..length,
            (first, last) => number(first)..(number(last) + 1).min(length),
        },
    )
}
