//! The client's head: its conditions and range answered from a whole object, and our own fields.

use std::ops::Range;
use std::rc::Rc;

use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, StatusCode};

use super::body::{Response, ResponseBody};
use super::cache_status::{CACHE_STATUS, CacheStatus};
use super::stats::RequestStats;
use super::{location, mirror};
use crate::cache::HeadRef;
use crate::metrics::Outcome;
use crate::policy::{self, Answer, Head, Reason};
use crate::proxy::context::RequestContext;
use crate::proxy::request::outbound;

/// How one request is answered from one object.
pub(super) struct Plan {
    answer: Answer,
    length: Option<u64>,
}

impl Plan {
    pub fn new(context: &RequestContext, head: &Head, length: Option<u64>) -> Plan {
        Plan {
            answer: context.answer(head, length),
            length,
        }
    }

    /// The bytes to send, if any.
    pub fn span(&self, context: &RequestContext) -> Option<(u64, Option<u64>)> {
        match &self.answer {
            _ if context.is_head() => None,
            Answer::Whole => Some((0, self.length)),
            Answer::Range(range) => Some((range.start, Some(range.end))),
            Answer::NotModified | Answer::PreconditionFailed | Answer::Unsatisfiable => None,
        }
    }

    pub fn respond(
        self,
        context: &Rc<RequestContext>,
        head: HeadRef,
        cache_status: CacheStatus,
        body: impl FnOnce(RequestStats) -> ResponseBody,
    ) -> Response {
        let mut age = head.age(context.now()).as_secs();
        let from_store = matches!(cache_status.outcome, Outcome::Hit | Outcome::Stale);
        let ttl = from_store.then(|| {
            let lifetime = head.lifetime_for(&context.directives, context.settings());
            let lifetime = lifetime.duration.as_secs();
            if cache_status.outcome == Outcome::Stale {
                // A soft purge ages a copy, or the next cache would store it as fresh.
                age = age.max(lifetime);
            }
            lifetime as i64 - age as i64
        });
        let (status, mut headers) = self.head(context, head);
        // On a first-hand answer `Age` would claim that it was not.
        if from_store || age > 0 {
            headers.insert(header::AGE, context.proxy.scratch.number(age));
        }
        let body = body(RequestStats::new(
            context,
            cache_status,
            status,
            self.length.filter(|_| is_about_room(cache_status.reason)),
        ));
        finish(context, status, headers, body, &cache_status, ttl)
    }

    fn head(&self, context: &RequestContext, head: HeadRef) -> (StatusCode, HeaderMap) {
        let copy = |headers: &HeaderMap| context.proxy.scratch.copy_of(headers);
        match &self.answer {
            Answer::Whole => {
                let (status, mut headers) = (head.status, head.into_headers(copy));
                if let Some(length) = self
                    .length
                    .filter(|_| context.is_head() && status != StatusCode::NO_CONTENT)
                {
                    headers.insert(header::CONTENT_LENGTH, length.into());
                }
                (status, headers)
            }
            Answer::Range(range) => {
                let mut headers = head.into_headers(copy);
                policy::drop_part_headers(&mut headers);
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
pub(super) fn is_about_room(reason: Option<Reason>) -> bool {
    matches!(
        reason,
        None | Some(Reason::TooLarge | Reason::NotAdmitted | Reason::NoSpace)
    )
}

/// The last touches, the same for every answer that is the origin's.
pub fn finish(
    context: &RequestContext,
    status: StatusCode,
    mut headers: HeaderMap,
    body: ResponseBody,
    cache_status: &CacheStatus,
    ttl: Option<i64>,
) -> Response {
    if status != StatusCode::OK
        && let Some(location) = headers
            .get(header::LOCATION)
            .and_then(|location| location::for_client(context.route(), location))
    {
        headers.insert(header::LOCATION, location);
    }
    if status.is_redirection()
        && let Some((host, parameters)) = context.host.as_deref().zip(context.request.uri.query())
        && matches!(context.request.method, Method::GET | Method::HEAD)
        && let Some(location) = (headers.get(header::LOCATION)).and_then(|location| {
            location::with_dropped(location, host, parameters, &context.rule().query)
        })
    {
        headers.insert(header::LOCATION, location);
    }
    if let Some(client) = &context.mirror {
        mirror::finish(context, client, &mut headers);
    }
    if context.rule().compress && policy::is_text(&headers) {
        policy::add_vary(&mut headers, header::ACCEPT_ENCODING);
    }
    headers.append(CACHE_STATUS, cache_status.header(context, ttl));
    if context.config().via {
        headers.append(header::VIA, outbound::via(context));
    }
    let rule = context.rule();
    let is_for_a_user = rule.policy.authorize
        || cache_status.outcome != Outcome::Hit && context.directives.is_identified(&rule.policy);
    (rule.response_headers).apply_to_response(status, &mut headers, is_for_a_user);
    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}
