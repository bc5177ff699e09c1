//! An origin's response, as the cache reads it.

use std::ops::Range;

use http::header::{AGE, HeaderValue};
use http::{Response, StatusCode};
use http_body::Body;

use super::request::CacheRequest;
use crate::clock::Timestamp;
use crate::origin::Download;
use crate::policy::{self, Head, Reason};

/// A 206 is read as the 200 that it is a part of.
pub struct OriginResponse {
    pub head: Head,
    /// As the origin sent it.
    pub status: StatusCode,
    /// `None` for the whole body.
    pub part: Option<Range<u64>>,
    /// The whole body's.
    pub length: Option<u64>,
    pub(super) ignored_range: bool,
    pub(super) download: Download,
    age: Option<HeaderValue>,
}

impl OriginResponse {
    /// `None` for a 206 that does not say which part of what it is.
    pub fn new(
        request: CacheRequest,
        response: Response<Download>,
        was_ranged: bool,
        requested: Timestamp,
    ) -> Option<OriginResponse> {
        let (parts, download) = response.into_parts();
        let (status, mut headers) = (parts.status, parts.headers);
        let (mut whole_status, mut part, mut length) = (status, None, download.size_hint().exact());
        if was_ranged && status == StatusCode::PARTIAL_CONTENT {
            let (range, total) = policy::content_range(&headers)?;
            if length.is_some_and(|length| length != range.end - range.start) {
                return None;
            }
            part = (range != (0..total?)).then_some(range);
            (whole_status, length) = (StatusCode::OK, total);
            policy::drop_part_headers(&mut headers);
        }
        Some(OriginResponse {
            age: headers.get(AGE).cloned(),
            head: Head::new(
                whole_status,
                headers,
                request.directives,
                requested,
                request.now(),
            ),
            ignored_range: was_ranged && status == StatusCode::OK,
            status,
            part,
            length,
            download,
        })
    }

    /// Whether the rules and the framing let it be stored.
    pub fn storability(&self, request: CacheRequest) -> Result<(), Reason> {
        request.storability(&self.head)?;
        if !policy::covers_whole(&self.head.headers, self.length) {
            return Err(Reason::ContentRange);
        }
        (self.download.is_framed().then_some(())).ok_or(Reason::Unframed)
    }

    /// For a client that is to get all of it, as it came.
    pub fn into_response(self) -> Response<Download> {
        let mut response = Response::new(self.download);
        *response.status_mut() = self.head.status;
        *response.headers_mut() = self.head.headers;
        if let Some(age) = self.age {
            response.headers_mut().insert(AGE, age);
        }
        response
    }
}
