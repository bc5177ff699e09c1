//! A client's conditions and range, applied to a response that we hold (RFC 9110 13, 14).

use std::ops::Range;

use http::header::{
    DATE, ETAG, IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, IF_UNMODIFIED_SINCE,
    LAST_MODIFIED,
};
use http::{HeaderMap, HeaderName, Method, StatusCode};

use super::date::{date_field, parse_date};
use super::facts::Flag;
use super::syntax::{EntityTag, combined};
use super::{ByteRange, Head, Source, requested_range};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Whole,
    NotModified,
    PreconditionFailed,
    Range(Range<u64>),
    Unsatisfiable,
}

/// For a GET or HEAD. Several ranges, or one of a body of unknown length, get the whole body.
pub fn answer(method: &Method, request: &HeaderMap, head: &Head, length: Option<u64>) -> Answer {
    if !head.status.is_success() {
        return Answer::Whole;
    }
    if precondition_fails(request, head) {
        return Answer::PreconditionFailed;
    }
    if client_is_current(request, head) {
        return Answer::NotModified;
    }
    let rangeable = method == Method::GET && head.status == StatusCode::OK;
    match requested_range(request).zip(length) {
        Some((range, length @ 1..)) if rangeable && if_range_holds(request, head) => {
            (range.within(length)).map_or(Answer::Unsatisfiable, Answer::Range)
        }
        _ => Answer::Whole,
    }
}

/// Whether the request's range lies past the end of a stored object that may have grown since.
/// Downloaders overshoot on their last piece, so a range that only ends past it counts only where
/// the lifetime is not the origin's own word.
pub fn reaches_past(request: &HeaderMap, head: &Head, length: u64, lifetime: Source) -> bool {
    let is_assumed = matches!(
        lifetime,
        Source::ForceTtl | Source::DefaultTtl | Source::StatusTtl | Source::Guess
    );
    head.status == StatusCode::OK
        && match requested_range(request) {
            Some(ByteRange::Span(first, last)) => {
                first >= length || is_assumed && first > 0 && last >= length
            }
            Some(ByteRange::From(first)) => first >= length,
            Some(ByteRange::Suffix(_)) | None => false,
        }
        && if_range_holds(request, head)
}

/// All but what describes a body: a cookie or a CORS grant must reach the client on a 304 too.
pub fn not_modified_headers(head: &Head) -> HeaderMap {
    let describes_body = |name: &HeaderName| {
        name.as_str()
            .strip_prefix("content-")
            .is_some_and(|rest| rest != "location" && !rest.starts_with("security-policy"))
    };
    (head.headers.iter())
        .filter(|(name, _)| !describes_body(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// A cache may ignore these two, but downloaders rely on them to keep versions apart.
fn precondition_fails(request: &HeaderMap, head: &Head) -> bool {
    if let Some(list) = combined(request, IF_MATCH) {
        return !lists_tag(&list, head, |ours, theirs| ours.matches_strongly(theirs));
    }
    date_field(request, IF_UNMODIFIED_SINCE).is_some_and(|since| {
        date_field(&head.headers, LAST_MODIFIED).is_some_and(|modified| modified > since)
    })
}

fn client_is_current(request: &HeaderMap, head: &Head) -> bool {
    if let Some(list) = combined(request, IF_NONE_MATCH) {
        return lists_tag(&list, head, |ours, theirs| ours.matches_weakly(theirs));
    }
    date_field(request, IF_MODIFIED_SINCE).is_some_and(|since| {
        // RFC 9111 4.3.2: without `Last-Modified`, `Date` is the latest that it can have changed.
        // That is no ground for a 304 where the origin promises no lifetime at all.
        let has_lifetime = head.facts.stated_seconds.is_some_and(|seconds| seconds > 0);
        date_field(&head.headers, LAST_MODIFIED)
            .or_else(|| date_field(&head.headers, DATE).filter(|_| has_lifetime))
            .is_some_and(|modified| modified <= since)
    })
}

fn lists_tag(list: &[u8], head: &Head, matches: fn(EntityTag, EntityTag) -> bool) -> bool {
    match head.entity_tag() {
        _ if list == b"*" => true,
        Some(ours) => EntityTag::list(list).any(|theirs| matches(ours, theirs)),
        // Clients send an origin's unquoted tag back as it came.
        None => head.headers.get(ETAG).is_some_and(|ours| ours == list),
    }
}

/// Whether the client's `If-Range`, if it sent one, names this very version.
fn if_range_holds(request: &HeaderMap, head: &Head) -> bool {
    let Some(condition) = combined(request, IF_RANGE) else {
        return true;
    };
    if let Some(theirs) = EntityTag::parse(&condition) {
        return (head.entity_tag()).is_some_and(|ours| ours.matches_strongly(theirs));
    }
    head.bare_tag().is_some_and(|ours| ours == &*condition)
        || head.has(Flag::StrongLastModified)
            && parse_date(&condition) == date_field(&head.headers, LAST_MODIFIED)
}
