//! One request in many forms.

use super::Request;

/// The ways of asking for the same thing, each of which some cache forgets to check.
pub fn every_way(request: &Request, etag: &str) -> Vec<Request> {
    let head = Request {
        method: "HEAD".to_owned(),
        ..request.clone()
    };
    let headers = [
        ("Range", "bytes=5-9"),
        ("Range", "bytes=999999999-"),
        ("If-None-Match", etag),
        ("If-None-Match", "*"),
        ("If-Match", "\"other\""),
        ("If-Modified-Since", "Fri, 01 Jan 2100 00:00:00 GMT"),
        ("Cache-Control", "max-stale"),
        ("Cache-Control", "stale-if-error=999"),
        ("Cache-Control", "no-store"),
    ];
    let others = headers.map(|(name, value)| request.clone().with(name, value));
    [request.clone(), head].into_iter().chain(others).collect()
}
