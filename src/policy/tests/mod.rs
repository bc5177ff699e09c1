//! Headers are written as lines joined by ` | `, and times as seconds after the response arrived.

mod answers;
mod effects;
mod format;
mod freshness;
mod privacy;
mod properties;
mod revalidation;
mod signed_links;
mod staleness;
mod variants;

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use strum::IntoEnumIterator;

use super::*;
use crate::clock::Timestamp;

const ARRIVAL: Timestamp = Timestamp(1_700_000_000_000);

fn headers(lines: &str) -> HeaderMap {
    let field = |line: &str| {
        let (name, value) = line.split_once(':').unwrap();
        let value = HeaderValue::from_bytes(value.trim().as_bytes()).unwrap();
        (HeaderName::try_from(name).unwrap(), value)
    };
    let lines = lines.split(" | ").filter(|line| !line.is_empty());
    lines.map(field).collect()
}

fn at(seconds: i64) -> Timestamp {
    Timestamp(ARRIVAL.0.saturating_add_signed(seconds * 1000))
}

fn date(seconds: i64) -> String {
    httpdate::fmt_http_date(at(seconds).into())
}

fn span(seconds: u64) -> Option<Duration> {
    Some(Duration::from_secs(seconds))
}

fn asked(request: &str) -> RequestDirectives {
    RequestDirectives::read(&headers(request), &Settings::default())
}

fn fetched(request: &str, status: u16, response: &str) -> Head {
    let status = StatusCode::from_u16(status).unwrap();
    Head::new(status, headers(response), &asked(request), ARRIVAL, ARRIVAL)
}

/// A 200, fetched anonymously.
fn head(response: &str) -> Head {
    fetched("", 200, response)
}

fn from_disk(head: &Head) -> Head {
    let mut bytes = Vec::new();
    head.encode(&mut bytes);
    Head::decode(Bytes::from(bytes)).unwrap()
}

fn settings(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    change(&mut settings);
    settings
}

fn guessing() -> Settings {
    settings(|settings| settings.default_ttl = Some(DefaultTtl::Guess))
}

fn stores(request: &str, response: &str) -> Result<(), Reason> {
    let head = fetched(request, 200, response);
    storability(&asked(request), &head, &Settings::default())
}

fn reuse_with(settings: &Settings, request: &str, head: &Head, seconds: i64) -> Reuse {
    let asked = RequestDirectives::read(&headers(request), settings);
    reuse(&asked, head, settings, false, at(seconds))
}

fn reuse_at(request: &str, head: &Head, seconds: i64) -> Reuse {
    reuse_with(&Settings::default(), request, head, seconds)
}

const STALE: Reuse = Reuse::Revalidate(Why::Stale);

#[test]
fn the_manual_lists_every_reason_as_the_code_words_it() {
    let row = |reason: Reason| {
        format!(
            "| `{reason}` | {} | {} |\n",
            reason.meaning(),
            reason.remedy()
        )
    };
    let table: String = Reason::iter().map(row).collect();
    let manual = include_str!("../../../docs/cache-status.md");
    let whole_table = format!("|---|---|---|\n{table}\n");
    assert!(
        manual.contains(&whole_table),
        "docs/cache-status.md should have:\n{table}"
    );
}

#[test]
fn queries_are_kept_dropped_sorted_or_filtered() {
    let names = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    let target = "/a?z=1&b=2&&utm_source=x&b=1&%76=3";
    for (query, expected) in [
        (Query::Keep, target),
        (Query::Drop, "/a"),
        (Query::Sort, "/a?%76=3&b=2&b=1&utm_source=x&z=1"),
        (Query::Only(names(&["z", "v"])), "/a?%76=3&z=1"),
        (Query::Only(names(&["absent"])), "/a"),
        (Query::Without(names(&["utm_*", "v"])), "/a?z=1&b=2&b=1"),
    ] {
        assert_eq!(apply_query(target, &query), expected);
        assert_eq!(apply_query(expected, &query), expected);
    }
}

#[test]
fn hop_by_hop_fields_go_with_those_that_connection_names() {
    let mut fields = headers(
        "A: 1 | Connection: a, keep-alive | Connection: B,, \"c\" | B: 2 | C: 3 | Keep-Alive: 5 | \
         TE: trailers | Transfer-Encoding: chunked | Upgrade: h2c | Proxy-Connection: close | \
         Proxy-Authenticate: x | Proxy-Authentication-Info: x | Proxy-Authorization: x | Trailer: d",
    );
    strip_hop_by_hop(&mut fields);
    assert_eq!(fields, headers("C: 3 | Trailer: d"));
}

#[test]
fn tags_come_from_both_fields_each_once() {
    let tags = head("Surrogate-Key: b  a | Cache-Tag: c, a,d | Cache-Tag: e").tags();
    assert_eq!(tags, ["a", "b", "c", "d", "e"]);
}

#[test]
fn a_change_invalidates_its_target_and_its_own_origins_locations() {
    let paths = |method: &str, status, response| {
        let (method, status) = (
            method.parse().unwrap(),
            StatusCode::from_u16(status).unwrap(),
        );
        invalidated_paths(
            &method,
            status,
            &headers(response),
            "/a/b?c",
            &["Origin.example:80"],
        )
    };
    assert_eq!(paths("PUT", 204, ""), ["/a/b?c"]);
    assert_eq!(paths("M-SEARCH", 302, "Location: /a/b?c#d"), ["/a/b?c"]);
    let both = "Location: ../new?x#y | Content-Location: http://origin.example/z";
    assert_eq!(paths("POST", 201, both), ["/a/b?c", "/new?x", "/z"]);
    let foreign = "Location: //other.example/x | Content-Location: http://origin.example:81/z";
    assert_eq!(paths("POST", 201, foreign), ["/a/b?c"]);
    assert!(paths("POST", 500, both).is_empty());
    assert!(paths("DELETE", 403, both).is_empty());
    assert!(paths("OPTIONS", 200, both).is_empty());
}

#[test]
fn a_location_invalidates_only_what_a_request_could_name() {
    let named = |location: &str| {
        let response = headers(&format!("Location: {location}"));
        invalidated_paths(&Method::POST, StatusCode::CREATED, &response, "/", &["own"]).split_off(1)
    };
    assert_eq!(named("/café"), ["/caf%C3%A9"]);
    for location in [
        "other://own.invalid",
        "blob:http://own/a",
        &"<".repeat(30_000),
    ] {
        assert!(named(location).is_empty(), "{location}");
    }
}
