//! The ranges that the cache asks of an origin, and what it accepts in answer.

use std::ops::Range;

use http::header::{self, HeaderMap, HeaderValue};
use http::{Response, StatusCode};
use http_body::Body;

use super::error::CacheError;
use super::request::CacheRequest;
use crate::origin::Download;
use crate::policy::{self, ByteRange, CopyKind, Head};
use crate::store::CHUNK;

/// How far a fetch of ranges runs ahead of its fastest reader.
pub(super) const READ_AHEAD: u64 = 4 * CHUNK;

pub(super) fn chunk_start(offset: u64) -> u64 {
    offset - offset % CHUNK
}

pub(super) fn chunk_end(offset: u64) -> u64 {
    offset.checked_next_multiple_of(CHUNK).unwrap_or(u64::MAX)
}

/// A client's range, widened to whole chunks.
pub fn chunk_aligned(range: ByteRange) -> ByteRange {
    match range {
        ByteRange::Span(first, last) => {
            ByteRange::Span(chunk_start(first), chunk_end(last.saturating_add(1)) - 1)
        }
        ByteRange::From(first) => ByteRange::From(chunk_start(first)),
        // Where its chunk starts depends on the length, which is not known yet.
        ByteRange::Suffix(count) => ByteRange::Suffix(count.saturating_add(CHUNK - 1)),
    }
}

/// Some origins answer a range with 200, `Content-Range` and only that part.
pub fn read_part_as_206(response: &mut Response<Download>) {
    let length = response.body().size_hint().exact();
    let is_its_body = |(part, _): (Range<u64>, _)| Some(part.end - part.start) == length;
    if response.status() == StatusCode::OK
        && policy::content_range(response.headers()).is_some_and(is_its_body)
    {
        *response.status_mut() = StatusCode::PARTIAL_CONTENT;
    }
}

/// False if a 206's body is not the bytes that it names. Express compresses the part, and sends it
/// chunked.
pub(super) fn holds_its_range(headers: &HeaderMap, range: &Range<u64>, sent: Option<u64>) -> bool {
    sent.map_or(!headers.contains_key(header::CONTENT_ENCODING), |sent| {
        sent == range.end - range.start
    })
}

/// One version of an object. Bytes are joined only under one strong validator, length and coding.
#[derive(Clone)]
pub(super) struct Validator {
    value: HeaderValue,
    pub length: Option<u64>,
    coding: Option<HeaderValue>,
    pub copy: CopyKind,
}

/// Which bytes of an object a response carries.
pub(super) struct Extent {
    pub start: u64,
    pub end: Option<u64>,
    pub length: Option<u64>,
    pub is_partial: bool,
}

impl Validator {
    pub fn of(request: CacheRequest, head: &Head, length: Option<u64>) -> Option<Validator> {
        Some(Validator {
            value: head
                .strong_validator()
                .filter(|_| head.may_be_patched())?
                .clone(),
            length,
            copy: CopyKind::of(head, request.directives, request.settings),
            coding: head.headers.get(header::CONTENT_ENCODING).cloned(),
        })
    }

    /// The fields that ask for these bytes of this version.
    pub fn ask_for(&self, start: u64, end: Option<u64>) -> HeaderMap {
        let range = end.map_or(ByteRange::From(start), |end| {
            ByteRange::Span(start, end - 1)
        });
        HeaderMap::from_iter([
            (header::RANGE, range.into()),
            (header::IF_RANGE, self.value.clone()),
        ])
    }

    /// Checks that `response` holds byte `wanted` of this version. Some origins ignore `If-Range`.
    pub fn accept(&self, response: &Response<Download>, wanted: u64) -> Result<Extent, CacheError> {
        let (headers, sent) = (response.headers(), response.body().size_hint().exact());
        let is_partial = response.status() == StatusCode::PARTIAL_CONTENT;
        let (start, end, length) = match response.status().as_u16() {
            200 if !policy::covers_whole(headers, sent) => {
                return Err(CacheError::BadAnswer("its Content-Range contradicts it"));
            }
            200 => (0, sent, sent),
            206 => {
                let (range, length) = policy::content_range(headers)
                    .filter(|(range, length)| range.contains(&wanted) && length.is_some())
                    .ok_or(CacheError::BadAnswer(
                        "it sent another range than was asked for",
                    ))?;
                if !holds_its_range(headers, &range, sent) {
                    return Err(CacheError::BadAnswer(
                        "its body is not the range that it names",
                    ));
                }
                (range.start, Some(range.end), length)
            }
            412 => return Err(CacheError::Changed),
            416 if policy::unsatisfied_length(headers)
                .is_some_and(|told| Some(told) != self.length) =>
            {
                return Err(CacheError::Changed);
            }
            _ => return Err(CacheError::Refused(response.status())),
        };
        let same_length = self
            .length
            .zip(length)
            .is_none_or(|(known, told)| known == told);
        // Compressing middleware may leave the validator as it was. A 206 need not repeat the
        // coding, and then its length has to vouch for it.
        let same_coding = match headers.get(header::CONTENT_ENCODING) {
            None if is_partial && self.length.is_some() => true,
            coding => coding == self.coding.as_ref(),
        };
        if !same_length || !same_coding || !self.is_named_in(headers, is_partial) {
            return Err(CacheError::Changed);
        }
        let length = length.or(self.length);
        if length.is_none() && !response.body().is_framed() {
            return Err(CacheError::Unavailable);
        }
        let end = end.or(length);
        Ok(Extent {
            start,
            end,
            length,
            is_partial,
        })
    }

    fn is_named_in(&self, headers: &HeaderMap, is_partial: bool) -> bool {
        if policy::parse_date(self.value.as_bytes()).is_none() {
            return headers.get(header::ETAG) == Some(&self.value);
        }
        (headers.get(header::LAST_MODIFIED)).map_or(is_partial, |date| date == self.value)
    }
}
