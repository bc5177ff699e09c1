//! `refetch_anonymously`: stores a public copy of what only visitors with cookies ask for.
//!
//! The answer to a cookie may be personal, so it is never stored. But a visitor may use what an
//! anonymous client fetched, so larder becomes that client, after the visitor has its own answer.

use std::rc::Rc;

use http::header::{self, HeaderMap, HeaderName};
use http::{Method, StatusCode};
use http_body::Body;

use super::context::RequestContext;
use super::request::outbound;
use super::response::reply::Reply;
use crate::cache::UrlMark;
use crate::policy::{self, Head, Reason, RequestDirectives};

/// If only its cookie kept this reply out of the cache: the same request without the cookie, once
/// the origin has shown that it gives that request the same file.
pub(super) fn twin(
    context: &RequestContext,
    reply: &Reply,
) -> Option<impl Future<Output = Option<Rc<RequestContext>>> + use<>> {
    let (status, headers, length, cache_status) = match reply {
        _ if !context.rule().refetch_anonymously || context.directives.credentials => return None,
        Reply::Object(it, cache_status) => (
            it.head.status,
            &it.head.headers,
            it.content.length(),
            cache_status,
        ),
        Reply::Relay(it, cache_status) => (
            it.status(),
            it.headers(),
            it.body().size_hint().exact(),
            cache_status,
        ),
        Reply::Failed(..) => return None,
    };
    let (request, mark) = (context.for_cache(), UrlMark::Refetched(&context.name));
    if cache_status.reason != Some(Reason::RequestCookie)
        || !status.is_success()
        || request.is_marked(mark)
    {
        return None;
    }
    request.mark(mark);
    let anonymous = would_serve_visitors(context, headers.clone())
        .then(|| Rc::new(without_cookies(context)))?;
    let (seen, length) = (headers.clone(), length.filter(|_| status == StatusCode::OK));
    Some(async move {
        is_public(&anonymous, &seen, length)
            .await
            .then_some(anonymous)
    })
}

/// Whether an anonymous copy with these headers would be a hit for a request with a cookie.
fn would_serve_visitors(context: &RequestContext, headers: HeaderMap) -> bool {
    let (anonymous, now) = (RequestDirectives::default(), context.now());
    let head = Head::new(StatusCode::OK, headers, &anonymous, now, now);
    let visitor = RequestDirectives {
        cookie: true,
        ..anonymous
    };
    policy::reuse(&visitor, &head, context.settings(), false, now) == policy::Reuse::Fresh
        && !(head.vary()).is_some_and(|vary| vary.fields().contains(&header::COOKIE))
}

/// Whether a stranger gets what the visitor got. A login page or a placeholder, if it were stored
/// in the file's place, would be served to visitors too.
async fn is_public(anonymous: &RequestContext, seen: &HeaderMap, length: Option<u64>) -> bool {
    let Ok(answer) = outbound::read(anonymous, Method::HEAD, |_| {}).await else {
        return false;
    };
    let headers = answer.headers();
    let is_same = |name: &HeaderName| headers.get(name) == seen.get(name);
    let same_length =
        (length.zip(policy::content_length(headers))).map(|(one, other)| one == other);
    let validators = [header::ETAG, header::LAST_MODIFIED];
    answer.status() == StatusCode::OK
        && is_same(&header::CONTENT_TYPE)
        && validators.iter().all(is_same)
        && same_length.unwrap_or_else(|| validators.iter().any(|name| seen.contains_key(name)))
}

/// A plain GET for the whole object, with the headers that choose its variant.
fn without_cookies(context: &RequestContext) -> RequestContext {
    let mut anonymous = context.duplicate();
    let request = &mut anonymous.request;
    request.method = Method::GET;
    for name in [header::COOKIE, header::CACHE_CONTROL, header::PRAGMA] {
        request.headers.remove(name);
    }
    outbound::drop_conditions_and_range(&mut request.headers);
    (anonymous.directives, anonymous.zero_copy) = (RequestDirectives::default(), false);
    anonymous
}
