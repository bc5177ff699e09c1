//! An origin's answer, as the cache reads it.

use std::ops::Range;

use http::header::{self, HeaderMap, HeaderValue};
use http::{Response, StatusCode};
use http_body::Body;

use crate::clock::Timestamp;
use crate::origin::Download;
use crate::policy::{self, Head};
use crate::proxy::plan::drop_part_headers;
use crate::proxy::visit::Visit;

/// The origin's answer, with a 206 read as the 200 that it is a part of.
pub(super) struct Heard {
    pub head: Head,
    pub status: StatusCode,
    pub age: Option<HeaderValue>,
    /// `None` for the whole body.
    pub part: Option<Range<u64>>,
    pub length: Option<u64>,
    pub ignored_range: bool,
    pub download: Download,
}

impl Heard {
    /// `None` for a 206 that does not say which part of what it is.
    pub fn new(
        visit: &Visit,
        answer: Response<Download>,
        ranged: bool,
        requested: Timestamp,
    ) -> Option<Heard> {
        let (parts, download) = answer.into_parts();
        let (status, mut headers): (_, HeaderMap) = (parts.status, parts.headers);
        let (mut whole_status, mut part, mut length) = (status, None, download.size_hint().exact());
        if ranged && status == StatusCode::PARTIAL_CONTENT {
            let (range, total) = policy::content_range(&headers)?;
            if length.is_some_and(|length| length != range.end - range.start) {
                return None;
            }
            part = (range != (0..total?)).then_some(range);
            (whole_status, length) = (StatusCode::OK, total);
            drop_part_headers(&mut headers);
        }
        let age = headers.get(header::AGE).cloned();
        let mut head = Head::new(whole_status, headers, &visit.asked, requested, visit.now());
        head.note_requester(|| visit.requester());
        Some(Heard {
            age,
            head,
            ignored_range: ranged && status == StatusCode::OK,
            status,
            part,
            length,
            download,
        })
    }
}

/// Some origins answer a range with 200, `Content-Range` and only that part.
pub(super) fn read_part_as_206(answer: &mut Response<Download>) {
    let length = answer.body().size_hint().exact();
    let is_its_body = |(part, _): (Range<u64>, _)| Some(part.end - part.start) == length;
    if answer.status() == StatusCode::OK
        && policy::content_range(answer.headers()).is_some_and(is_its_body)
    {
        *answer.status_mut() = StatusCode::PARTIAL_CONTENT;
    }
}
