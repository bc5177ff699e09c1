//! `refetch_anonymously`: stores a public copy of what only visitors with cookies ask for.
//!
//! The answer to a cookie may be personal, so it is never stored. But a visitor may use what an
//! anonymous client fetched, so larder becomes that client, after the visitor has its own answer.

use std::cell::Cell;
use std::rc::Rc;

use http::header::{self, HeaderMap, HeaderName};
use http::{Method, Request, StatusCode};

use super::hints::Hint;
use super::outbound;
use super::visit::{Hop, Visit};
use super::warm::{Fetched, Wanted};
use crate::origin::Upload;
use crate::policy::{self, Asked, Head};

/// Called with an answer that was not stored only because of the request's cookie.
pub(super) fn start(visit: &Visit, status: StatusCode, headers: &HeaderMap, length: Option<u64>) {
    let (hints, hint, now) = (
        &visit.engine().hints,
        Hint::Refetched(&visit.name),
        visit.now(),
    );
    if !status.is_success() || visit.asked.credentials || hints.has(hint, now) {
        return;
    }
    hints.set(hint, None, now);
    if !would_serve_visitors(visit, headers.clone()) {
        return;
    }
    let anonymous = Rc::new(without_cookies(visit));
    let (seen, length) = (headers.clone(), length.filter(|_| status == StatusCode::OK));
    visit.proxy.spawn(async move {
        if is_public(&anonymous, &seen, length).await
            && let Fetched::Stored { .. } = Wanted(anonymous.clone()).fetch().await
        {
            let hint = Hint::Refetched(&anonymous.name);
            anonymous.engine().hints.clear(hint, anonymous.now());
        }
    });
}

/// Whether an anonymous copy with these headers would be a hit for a request with a cookie.
fn would_serve_visitors(visit: &Visit, headers: HeaderMap) -> bool {
    let (anonymous, now) = (Asked::default(), visit.now());
    let head = Head::new(StatusCode::OK, headers, &anonymous, now, now);
    let visitor = Asked {
        cookie: true,
        ..anonymous
    };
    policy::reuse(&visitor, &head, visit.settings(), false, now) == policy::Reuse::Fresh
        && !(head.vary()).is_some_and(|vary| vary.fields().contains(&header::COOKIE))
}

/// Whether a stranger gets what the visitor got. A login page or a placeholder, if it were stored
/// in the file's place, would be served to visitors too.
async fn is_public(anonymous: &Visit, seen: &HeaderMap, length: Option<u64>) -> bool {
    let as_head = |request: &mut Request<Upload>| {
        *request.method_mut() = Method::HEAD;
        policy::normalise_request(request.headers_mut());
    };
    let Ok(answer) = outbound::send(anonymous, Upload::Empty, as_head).await else {
        return false;
    };
    let headers = answer.headers();
    let is_same = |name: &HeaderName| headers.get(name) == seen.get(name);
    let stated_length =
        (headers.get(header::CONTENT_LENGTH)).and_then(|text| text.to_str().ok()?.parse().ok());
    let same_length = length
        .zip(stated_length)
        .map(|(one, other): (u64, u64)| one == other);
    let validators = [header::ETAG, header::LAST_MODIFIED];
    answer.status() == StatusCode::OK
        && is_same(&header::CONTENT_TYPE)
        && validators.iter().all(is_same)
        && same_length.unwrap_or_else(|| validators.iter().any(|name| seen.contains_key(name)))
}

/// A plain GET for the whole object, with the headers that choose its variant.
fn without_cookies(visit: &Visit) -> Visit {
    let (mut request, ()) = Request::new(()).into_parts();
    (request.uri, request.headers) = (visit.request.uri.clone(), visit.request.headers.clone());
    for name in [header::COOKIE, header::CACHE_CONTROL, header::PRAGMA] {
        request.headers.remove(name);
    }
    outbound::drop_conditions_and_range(&mut request.headers);
    Visit {
        proxy: visit.proxy.clone(),
        lane: visit.lane.clone(),
        rule_index: visit.rule_index,
        strictest_rule: visit.strictest_rule.clone(),
        request,
        asked: Asked::default(),
        name: visit.name.clone(),
        path_start: visit.path_start,
        own_key: visit.own_key.clone(),
        client: visit.client,
        host: None,
        public: visit.public.clone(),
        hop: Hop::default(),
        zero_copy: false,
        warming: false,
        line: Default::default(),
        started: Cell::new(None),
        key_hash: Cell::new(0),
    }
}
