//! Turns what was obtained into the client's response.

use std::ops::{Deref, Range};
use std::rc::Rc;
use std::sync::Arc;

use http::StatusCode;
use http::header::{self, HeaderMap, HeaderValue};
use http_body::Body as _;

use super::body::{Content, Reader, ResponseBody};
use super::entry::Object;
use super::failure::Failure;
use super::fill::{Arrival, Tap};
use super::note::{CACHE_STATUS, Forward, Note};
use super::tally::Tally;
use super::visit::Visit;
use super::{Response, location, lookup, outbound};
use crate::metrics::{Outcome, ReadSource};
use crate::origin::Download;
use crate::policy::{self, Answer, Head, Reason, Reuse};
use crate::store::Body;

pub(super) enum Reply {
    /// A whole object, from which the client's conditions and range are answered here.
    Object {
        head: HeadOf,
        content: Content,
        tap: Option<Tap>,
        note: Note,
    },
    /// The origin's own answer to the client's own question.
    Relay(http::Response<Download>, Note),
    Failed(Failure, Note),
}

pub(super) enum HeadOf {
    Stored(Rc<Object>),
    Arrival(Arc<Arrival>),
}

impl Deref for HeadOf {
    type Target = Head;

    fn deref(&self) -> &Head {
        match self {
            HeadOf::Stored(object) => &object.head,
            HeadOf::Arrival(arrival) => &arrival.head,
        }
    }
}

impl HeadOf {
    /// Copies them only if someone else holds the head too.
    fn into_headers(self, visit: &Visit) -> HeaderMap {
        let copy = |head: &Head| {
            let mut copy = visit.proxy.scratch.headers();
            for (name, value) in &head.headers {
                copy.append(name, value.clone());
            }
            copy
        };
        match self {
            HeadOf::Stored(object) => {
                Rc::try_unwrap(object).map_or_else(|held| copy(&held.head), |own| own.head.headers)
            }
            HeadOf::Arrival(arrival) => Arc::try_unwrap(arrival)
                .map_or_else(|held| copy(&held.head), |own| own.head.headers),
        }
    }
}

/// The hot hit: fresh, small, and in this worker's RAM tier.
pub(super) fn from_memory(visit: &Rc<Visit>) -> Option<Response> {
    let object = lookup::in_memory(visit)?;
    let Body::Inline(bytes) = &object.body else {
        return None;
    };
    object.prefetch();
    let reuse = policy::reuse(
        &visit.asked,
        &object.head,
        visit.settings(),
        object.soft_purged,
        visit.now(),
    );
    if !matches!(reuse, Reuse::Fresh) {
        return None;
    }
    visit.proxy.recorder.read(ReadSource::Ram);
    visit.key_hash.set(object.version.key().hash());
    let bytes = bytes.clone();
    Some(from_bytes(visit, HeadOf::Stored(object), bytes, Note::HIT))
}

/// Fails only if the object's bytes turn out not to be there, and before anything is sent.
pub(super) async fn reply(visit: &Rc<Visit>, reply: Reply) -> Result<Response, Failure> {
    let (head, content, tap, mut note) = match reply {
        Reply::Object {
            head,
            content: Content::Whole(bytes),
            note,
            ..
        } => return Ok(from_bytes(visit, head, bytes, note)),
        Reply::Object {
            head,
            content,
            tap,
            note,
        } => (head, content, tap, note),
        Reply::Relay(answer, note) => return Ok(relay(visit, answer, note)),
        Reply::Failed(failure, note) => return Ok(fail(visit, &failure, note)),
    };
    let plan = Plan::new(visit, &head, content.length());
    let Some((start, end)) = plan.span(visit) else {
        return Ok(plan.respond(visit, head, note, |_| ResponseBody::default()));
    };
    let mut reader = Reader::new(visit, &head, content, tap, start, end);
    if let Some(outcome) = reader.open().await?
        && note.outcome != Outcome::Miss
    {
        note = Note::forwarded(outcome, Forward::Partial);
    }
    Ok(plan.respond(visit, head, note, |tally| {
        ResponseBody::read_by(reader, tally)
    }))
}

fn from_bytes(visit: &Rc<Visit>, head: HeadOf, bytes: bytes::Bytes, note: Note) -> Response {
    let plan = Plan::new(visit, &head, Some(bytes.len() as u64));
    let bytes = match plan.span(visit) {
        Some((start, Some(end))) if end - start < bytes.len() as u64 => {
            bytes.slice(start as usize..end as usize)
        }
        Some(_) => bytes,
        None => bytes::Bytes::new(),
    };
    plan.respond(visit, head, note, |mut tally| {
        tally.count(bytes.len(), false);
        bytes.into()
    })
}

/// How one request is answered from one object.
struct Plan {
    answer: Answer,
    length: Option<u64>,
}

impl Plan {
    fn new(visit: &Visit, head: &Head, length: Option<u64>) -> Plan {
        Plan {
            answer: visit.answer(head, length),
            length,
        }
    }

    /// The bytes to send, if any.
    fn span(&self, visit: &Visit) -> Option<(u64, Option<u64>)> {
        match &self.answer {
            _ if visit.is_head() => None,
            Answer::Whole => Some((0, self.length)),
            Answer::Range(range) => Some((range.start, Some(range.end))),
            Answer::NotModified | Answer::PreconditionFailed | Answer::Unsatisfiable => None,
        }
    }

    fn respond(
        self,
        visit: &Rc<Visit>,
        head: HeadOf,
        note: Note,
        body: impl FnOnce(Tally) -> ResponseBody,
    ) -> Response {
        let mut age = head.age(visit.now()).as_secs();
        let from_store = matches!(note.outcome, Outcome::Hit | Outcome::Stale);
        let ttl = from_store.then(|| {
            let lifetime = head.lifetime_for(&visit.asked, visit.settings());
            let lifetime = lifetime.duration.as_secs();
            if note.outcome == Outcome::Stale {
                // A soft purge ages a copy, or the next cache would store it as fresh.
                age = age.max(lifetime);
            }
            lifetime as i64 - age as i64
        });
        let (status, mut headers) = self.head(visit, head);
        // On a first-hand answer `Age` would claim that it was not.
        if from_store || age > 0 {
            headers.insert(header::AGE, visit.proxy.scratch.number(age));
        }
        let body = body(Tally::new(
            visit,
            note,
            status,
            self.length.filter(|_| is_about_room(note.reason)),
        ));
        finish(visit, status, headers, body, &note, ttl)
    }

    fn head(&self, visit: &Visit, head: HeadOf) -> (StatusCode, HeaderMap) {
        match &self.answer {
            Answer::Whole => {
                let (status, mut headers) = (head.status, head.into_headers(visit));
                if let Some(length) = self
                    .length
                    .filter(|_| visit.is_head() && status != StatusCode::NO_CONTENT)
                {
                    headers.insert(header::CONTENT_LENGTH, length.into());
                }
                (status, headers)
            }
            Answer::Range(range) => {
                let mut headers = head.into_headers(visit);
                drop_part_headers(&mut headers);
                headers.insert(header::CONTENT_RANGE, self.content_range(Some(range)));
                (StatusCode::PARTIAL_CONTENT, headers)
            }
            Answer::NotModified => (
                StatusCode::NOT_MODIFIED,
                policy::not_modified_headers(&head),
            ),
            Answer::PreconditionFailed => (StatusCode::PRECONDITION_FAILED, HeaderMap::new()),
            Answer::Unsatisfiable => (
                StatusCode::RANGE_NOT_SATISFIABLE,
                HeaderMap::from_iter([(header::CONTENT_RANGE, self.content_range(None))]),
            ),
        }
    }

    fn content_range(&self, range: Option<&Range<u64>>) -> HeaderValue {
        let length = self.length.unwrap_or_default();
        let text = match range {
            Some(range) => format!("bytes {}-{}/{length}", range.start, range.end - 1),
            None => format!("bytes */{length}"),
        };
        HeaderValue::try_from(text).expect("digits are valid in a header")
    }
}

/// Is the object stored, or would a larger cache store it?
fn is_about_room(reason: Option<Reason>) -> bool {
    matches!(
        reason,
        None | Some(Reason::TooLarge | Reason::NotAdmitted | Reason::NoSpace)
    )
}

/// Removes what describes the bytes of one message, and so is false of any other part of the object.
pub(super) fn drop_part_headers(headers: &mut HeaderMap) {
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

pub(super) fn relay(visit: &Rc<Visit>, answer: http::Response<Download>, note: Note) -> Response {
    let (mut parts, download) = answer.into_parts();
    if parts.status.is_informational() {
        return fail(
            visit,
            &Failure::BadAnswer("it switched protocols unasked"),
            note,
        );
    }
    // hyper frames by the body's own length. Only the answer to a HEAD has none to go by.
    if !visit.is_head() {
        parts.headers.remove(header::CONTENT_LENGTH);
    }
    let note = note
        .origin_status
        .map_or(note.answered(parts.status), |_| note);
    let size = download
        .size_hint()
        .exact()
        .filter(|_| parts.status == StatusCode::OK && is_about_room(note.reason));
    let tally = Tally::new(visit, note, parts.status, size);
    finish(
        visit,
        parts.status,
        parts.headers,
        ResponseBody::relayed(download, tally),
        &note,
        None,
    )
}

pub(super) fn fail(visit: &Rc<Visit>, failure: &Failure, note: Note) -> Response {
    let note = note.because(failure.reason().or(note.reason));
    let mut response = failure.response(visit.is_head());
    drop(Tally::new(visit, note, response.status(), None));
    response
        .headers_mut()
        .insert(CACHE_STATUS, note.cache_status(visit, None));
    response
}

/// The last touches, the same for every answer that is the origin's.
pub(super) fn finish(
    visit: &Visit,
    status: StatusCode,
    mut headers: HeaderMap,
    body: ResponseBody,
    note: &Note,
    ttl: Option<i64>,
) -> Response {
    if status != StatusCode::OK
        && let Some(location) = headers
            .get(header::LOCATION)
            .and_then(|location| location::for_client(visit.route(), location))
    {
        headers.insert(header::LOCATION, location);
    }
    headers.append(CACHE_STATUS, note.cache_status(visit, ttl));
    if visit.config().via {
        headers.append(header::VIA, outbound::via(visit));
    }
    visit.rule().response_headers.apply(&mut headers);
    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}
