//! Turns what was obtained into the client's response.

use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use http::header::{self, HeaderMap};
use http::{Method, StatusCode};
use http_body::Body as _;

use super::body::{Content, Reader, ResponseBody};
use super::failure::Failure;
use super::note::{CACHE_STATUS, Forward, Note};
use super::plan::{Plan, is_about_room};
use super::reply::{HeadOf, Reply};
use super::tally::Tally;
use super::visit::Visit;
use super::{Response, location, outbound, refetch};
use crate::metrics::Outcome;
use crate::origin::Download;
use crate::policy::Reason;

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

pub(super) fn from_bytes(visit: &Rc<Visit>, head: HeadOf, bytes: Bytes, note: Note) -> Response {
    let plan = Plan::new(visit, &head, Some(bytes.len() as u64));
    let bytes = match plan.span(visit) {
        Some((start, Some(end))) if end - start < bytes.len() as u64 => {
            bytes.slice(start as usize..end as usize)
        }
        Some(_) => bytes,
        None => Bytes::new(),
    };
    plan.respond(visit, head, note, |tally| {
        ResponseBody::stored(bytes, tally)
    })
}

/// A hit whose bytes are not read. `None` if `view` has none for the part that is wanted.
pub(super) fn from_view(
    visit: &Rc<Visit>,
    head: HeadOf,
    length: u64,
    view: impl FnOnce(Range<u64>) -> Option<Bytes>,
) -> Option<Response> {
    let plan = Plan::new(visit, &head, Some(length));
    let bytes = match plan.span(visit) {
        Some((start, end)) => view(start..end?)?,
        None => Bytes::new(),
    };
    let body = |tally| ResponseBody::stored(bytes, tally);
    Some(plan.respond(visit, head, Note::HIT, body))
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
    if failure.is_unlogged() {
        visit.lane.warn(format_args!("{failure}"));
    }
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
    if status.is_redirection()
        && let Some((host, parameters)) = visit.host.as_deref().zip(visit.request.uri.query())
        && matches!(visit.request.method, Method::GET | Method::HEAD)
        && let Some(location) = (headers.get(header::LOCATION)).and_then(|location| {
            location::with_dropped(location, host, parameters, &visit.rule().query)
        })
    {
        headers.insert(header::LOCATION, location);
    }
    headers.append(CACHE_STATUS, note.cache_status(visit, ttl));
    if visit.config().via {
        headers.append(header::VIA, outbound::via(visit));
    }
    let rule = visit.rule();
    if note.reason == Some(Reason::RequestCookie) && rule.refetch_anonymously {
        refetch::start(visit, status, &headers, body.size_hint().exact());
    }
    let is_for_a_user = note.outcome != Outcome::Hit && visit.asked.is_identified(&rule.policy);
    (rule.response_headers).apply_to_response(status, &mut headers, is_for_a_user);
    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}
