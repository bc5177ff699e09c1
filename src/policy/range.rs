//! `Range` and `Content-Range` (RFC 9110 14).

use std::ops::Range;

use http::header::{CONTENT_RANGE, RANGE};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::syntax::{members, number, only, split_once, strip_prefix_in_any_case};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteRange {
    /// The first byte and the last.
    Span(u64, u64),
    From(u64),
    Suffix(u64),
}

impl ByteRange {
    /// The bytes that it selects from a body of this length, if any.
    pub fn within(self, length: u64) -> Option<Range<u64>> {
        let range = match self {
            ByteRange::Span(first, last) => first..last.saturating_add(1).min(length),
            ByteRange::From(first) => first..length,
            ByteRange::Suffix(count) => length.saturating_sub(count)..length,
        };
        (!range.is_empty()).then_some(range)
    }
}

impl From<ByteRange> for HeaderValue {
    fn from(range: ByteRange) -> HeaderValue {
        let text = match range {
            ByteRange::Span(first, last) => format!("bytes={first}-{last}"),
            ByteRange::From(first) => format!("bytes={first}-"),
            ByteRange::Suffix(count) => format!("bytes=-{count}"),
        };
        HeaderValue::try_from(text).expect("digits are valid in a header")
    }
}

/// The request's range, if it asks for exactly one valid range of bytes.
pub fn requested_range(request: &HeaderMap) -> Option<ByteRange> {
    let value = only(request, RANGE)?.as_bytes();
    let mut ranges = members(strip_prefix_in_any_case(value, "bytes=")?);
    let range = ranges.next().filter(|_| ranges.next().is_none())?;
    match split_once(range, b'-')? {
        ([], count) => number(count).map(ByteRange::Suffix),
        (first, []) => number(first).map(ByteRange::From),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then_some(ByteRange::Span(first, last))
        }
    }
}

/// The bytes that a 206 carries, and the whole body's length if it is stated.
pub fn content_range(response: &HeaderMap) -> Option<(Range<u64>, Option<u64>)> {
    // No file reaches further, and sums of such offsets cannot overflow.
    let offset = |digits| number(digits).filter(|offset| *offset < i64::MAX as u64);
    let value = only(response, CONTENT_RANGE)?.as_bytes();
    let (range, length) = split_once(strip_prefix_in_any_case(value, "bytes ")?, b'/')?;
    let (first, last) = split_once(range, b'-')?;
    let (first, last) = (offset(first)?, offset(last)?);
    let length = match length {
        b"*" => None,
        digits => Some(offset(digits).filter(|length| last < *length)?),
    };
    (first <= last).then_some((first..last + 1, length))
}

/// False if a `Content-Range` says that a body of this length is not the whole.
pub fn covers_whole(response: &HeaderMap, length: Option<u64>) -> bool {
    // Any other unit says nothing of which bytes these are.
    let counts_bytes =
        |value: &HeaderValue| strip_prefix_in_any_case(value.as_bytes(), "bytes").is_some();
    !response.get_all(CONTENT_RANGE).iter().any(counts_bytes)
        || length.is_some_and(|length| content_range(response) == Some((0..length, Some(length))))
}

/// Removes what describes the bytes of one message, and so is false of any other part of the object.
pub fn drop_part_headers(headers: &mut HeaderMap) {
    let is_of_part = |name: &str| {
        matches!(name, "content-range" | "content-md5" | "content-digest")
            || name.starts_with("x-amz-checksum-")
    };
    while let Some(name) = headers
        .keys()
        .find(|name| is_of_part(name.as_str()))
        .cloned()
    {
        headers.remove(name);
    }
}

/// The length that a 416 states.
pub fn unsatisfied_length(response: &HeaderMap) -> Option<u64> {
    number(strip_prefix_in_any_case(
        only(response, CONTENT_RANGE)?.as_bytes(),
        "bytes */",
    )?)
}

/// Whether origins use this status to refuse a range that they would have sent within the whole.
pub fn may_refuse_ranges(status: StatusCode) -> bool {
    matches!(status.as_u16(), 400 | 405 | 413 | 416 | 501)
}
