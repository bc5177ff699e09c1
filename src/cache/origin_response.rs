//! An origin's response, as the cache reads it.

use std::ops::Range;

use http::header::{ACCEPT_RANGES, AGE, CONTENT_LENGTH, HeaderValue};
use http::{Response, StatusCode};
use http_body::Body;

use super::ranges::holds_its_range;
use super::request::CacheRequest;
use crate::clock::Timestamp;
use crate::origin::Download;
use crate::policy::{self, ByteRange, Head, Reason, RequestKind};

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
    /// Where the range that was asked for ends.
    pub(super) asked_end: Option<u64>,
    pub(super) is_head_only: bool,
    is_misframed: bool,
    pub download: Download,
    age: Option<HeaderValue>,
}

impl OriginResponse {
    /// `None` for a 206 that does not say which part of what it is.
    pub fn new(
        request: CacheRequest,
        kind: RequestKind,
        response: Response<Download>,
        asked: Option<ByteRange>,
        requested: Timestamp,
    ) -> Option<OriginResponse> {
        let (parts, download) = response.into_parts();
        let (status, mut headers) = (parts.status, parts.headers);
        let is_head_only = kind == RequestKind::Head;
        let mut length = match is_head_only {
            true => policy::content_length(&headers),
            false => download.size_hint().exact(),
        };
        let (mut whole_status, mut part, mut is_misframed) = (status, None, false);
        if asked.is_some() && status == StatusCode::PARTIAL_CONTENT {
            let (range, total) = policy::content_range(&headers)?;
            is_misframed = !holds_its_range(&headers, &range, length);
            part = (range != (0..total?)).then_some(range);
            (whole_status, length) = (StatusCode::OK, total);
            policy::drop_part_headers(&mut headers);
            // nginx says so only in a 200, and some clients use no ranges without it.
            (headers.entry(ACCEPT_RANGES)).or_insert(HeaderValue::from_static("bytes"));
        }
        let asked_end = asked
            .zip(length)
            .and_then(|(asked, length)| asked.within(length));
        let age = headers.get(AGE).cloned();
        let mut head = Head::new(
            whole_status,
            headers,
            request.directives,
            requested,
            request.now(),
        );
        head.set_digest_checked(download.is_checked());
        head.set_body_id(fastrand::u64(..));
        Some(OriginResponse {
            age,
            head,
            ignored_range: asked.is_some() && status == StatusCode::OK,
            asked_end: asked_end.map(|range| range.end),
            status,
            part,
            length,
            is_head_only,
            is_misframed,
            download,
        })
    }

    /// For a whole body that larder makes or reads itself.
    pub(super) fn local(head: Head, download: Download) -> OriginResponse {
        OriginResponse {
            status: head.status,
            head,
            part: None,
            length: download.size_hint().exact(),
            ignored_range: false,
            asked_end: None,
            is_head_only: false,
            is_misframed: false,
            download,
            age: None,
        }
    }

    /// False for the answer to a range that is not the bytes that it names, or that would be stored
    /// if only other parts could be joined to it.
    pub fn is_joinable(&self, request: CacheRequest) -> bool {
        let contradicts_itself =
            self.ignored_range && !policy::covers_whole(&self.head.headers, self.length);
        let is_lone_part = self.part.is_some() && self.head.strong_validator().is_none();
        !(self.is_misframed
            || contradicts_itself
            || is_lone_part && self.storability(request).is_ok())
    }

    /// Whether the rules and the framing let it be stored.
    pub fn storability(&self, request: CacheRequest) -> Result<(), Reason> {
        request.storability(&self.head)?;
        // To revalidate a HEAD is to repeat it. A mirror keeps it for an outage.
        if self.is_head_only
            && !request.settings.is_mirror
            && self.head.lifetime(request.settings).duration.is_zero()
        {
            return Err(Reason::NoFreshness);
        }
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
        if let Some(length) = self.length.filter(|_| self.is_head_only) {
            response.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        response
    }
}
