//! Turns what was obtained into the client's response.

use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use http::{StatusCode, header};
use http_body::Body as _;

use super::body::{Response, ResponseBody};
use super::cache_status::{CACHE_STATUS, CacheStatus, Forward};
use super::head::{Plan, finish, is_about_room};
use super::reply::Reply;
use super::stats::RequestStats;
use crate::cache::{BodyReader, CacheError, Content, HeadRef, Representation};
use crate::metrics::Outcome;
use crate::origin::Download;
use crate::proxy::context::RequestContext;
use crate::proxy::error::ProxyError;
use crate::sys::{FileSlice, Payload};

/// Fails only if the object's bytes turn out not to be there, and before anything is sent.
pub async fn reply(context: &Rc<RequestContext>, reply: Reply) -> Result<Response, CacheError> {
    let (
        Representation {
            head,
            content,
            reader,
        },
        mut cache_status,
    ) = match reply {
        Reply::Object(object, cache_status) => (object, cache_status),
        Reply::Relay(response, cache_status) => return Ok(relay(context, response, cache_status)),
        Reply::Failed(failure, cache_status) => return Ok(error(context, &failure, cache_status)),
    };
    if (cache_status.outcome, cache_status.forward) == (Outcome::Miss, Some(Forward::Stale))
        && cache_status.reason.is_none()
        && !context.is_internal
    {
        context.cache().recorder.refetched_expired();
    }
    if let Content::Bytes(body) = content {
        return Ok(bytes(context, head, body, cache_status));
    }
    let plan = Plan::new(context, &head, content.length());
    let Some((start, end)) = plan.span(context) else {
        return Ok(plan.respond(context, head, cache_status, |_| ResponseBody::default()));
    };
    // It may yet prove too large, so nothing is promised.
    cache_status.is_undecided = content.length().is_none();
    let mut reader = BodyReader::new(context.clone(), &head, content, reader, start, end);
    if let Some(outcome) = reader.open().await?
        && cache_status.outcome != Outcome::Miss
    {
        cache_status = CacheStatus::forwarded(outcome, Forward::Partial);
        cache_status.is_undecided = !reader.may_store();
    }
    Ok(plan.respond(context, head, cache_status, |stats| {
        ResponseBody::read_by(reader, stats)
    }))
}

pub fn bytes(
    context: &Rc<RequestContext>,
    head: HeadRef,
    bytes: Bytes,
    cache_status: CacheStatus,
) -> Response {
    let plan = Plan::new(context, &head, Some(bytes.len() as u64));
    let bytes = match plan.span(context) {
        Some((start, Some(end))) if end - start < bytes.len() as u64 => {
            bytes.slice(start as usize..end as usize)
        }
        Some(_) => bytes,
        None => Bytes::new(),
    };
    plan.respond(context, head, cache_status, |stats| {
        ResponseBody::stored(bytes.into(), stats)
    })
}

/// A hit whose bytes are not read. `None` if `view` has none for the part that is wanted.
pub fn view(
    context: &Rc<RequestContext>,
    head: HeadRef,
    length: u64,
    view: impl FnOnce(Range<u64>) -> Option<FileSlice>,
) -> Option<Response> {
    let plan = Plan::new(context, &head, Some(length));
    let bytes = match plan.span(context) {
        Some((start, end)) => Payload::File(view(start..end?)?),
        None => Payload::default(),
    };
    let body = |stats| ResponseBody::stored(bytes, stats);
    Some(plan.respond(context, head, CacheStatus::HIT, body))
}

fn relay(
    context: &Rc<RequestContext>,
    answer: http::Response<Download>,
    cache_status: CacheStatus,
) -> Response {
    let (mut parts, download) = answer.into_parts();
    if parts.status.is_informational() {
        return error(
            context,
            &CacheError::BadAnswer("it switched protocols unasked").into(),
            cache_status,
        );
    }
    // hyper frames by the body's own length. Only the answer to a HEAD has none to go by.
    if !context.is_head() {
        parts.headers.remove(header::CONTENT_LENGTH);
    }
    let cache_status = cache_status.answered(cache_status.origin_status.unwrap_or(parts.status));
    let size = download
        .size_hint()
        .exact()
        .filter(|_| parts.status == StatusCode::OK && is_about_room(cache_status.reason));
    let stats = RequestStats::new(context, cache_status, parts.status, size);
    finish(
        context,
        parts.status,
        parts.headers,
        ResponseBody::relayed(download, stats),
        &cache_status,
        None,
    )
}

pub fn error(
    context: &Rc<RequestContext>,
    error: &ProxyError,
    cache_status: CacheStatus,
) -> Response {
    let cache_status = cache_status.because(error.reason().or(cache_status.reason));
    if error.is_unlogged() {
        context.cache().warn(format_args!("{error}"));
    }
    let mut response = error.response(context.is_head()).map(Into::into);
    drop(RequestStats::new(
        context,
        cache_status,
        response.status(),
        None,
    ));
    response
        .headers_mut()
        .insert(CACHE_STATUS, cache_status.header(context, None));
    response
}
