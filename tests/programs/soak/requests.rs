//! The ways to ask for an object.

use std::time::Duration;

use super::object::{Kind, Object};
use super::user::any_credentials;
use crate::support::*;

fn one_in(count: u8) -> bool {
    fastrand::u8(..count) == 0
}

fn with_identity(mut request: Request, object: &Object, age: Duration) -> Request {
    if object.kind == Kind::Authorized {
        // With nothing else to tell it from the last, so that its admission may be remembered.
        return match any_credentials(age) {
            Some(credentials) => request.with("Authorization", credentials),
            None => request,
        };
    }
    let language = fastrand::choice(["en", "de", "ja"]).unwrap();
    request = request
        .with("X-Visit", format!("visit={}", fastrand::u64(..)))
        .with("Accept-Language", language);
    if one_in(4) {
        request = request.with("Authorization", format!("Bearer {}", fastrand::u8(..3)));
    }
    if one_in(3) {
        request = request.with("Cookie", format!("user={}", fastrand::u8(..3)));
    }
    request
}

pub fn any_request(object: &Object, age: Duration) -> Request {
    let request = Request::new(if one_in(25) { "HEAD" } else { "GET" }, &object.path);
    let mut request = with_identity(request, object, age);
    if object.kind.may_be_derived() {
        // Three hosts in four codings are more forms than an index has slots for.
        let host = fastrand::choice(["one.test", "one.test", "two.test", "three.test:81"]);
        let coding = fastrand::choice(["zstd", "br", "gzip", "identity"]);
        request = request
            .with("Host", host.unwrap())
            .with("Accept-Encoding", coding.unwrap());
    }
    if one_in(20) {
        let directive = fastrand::choice(["no-cache", "no-store", "max-stale"]).unwrap();
        request = request.with("Cache-Control", directive);
    }
    if one_in(25) {
        request = request.http_1_0();
    }
    let known = object.version().saturating_sub(fastrand::u64(..2));
    let known = object.etag(object.body(object.audience(&request), known));
    if let Some(etag) = known.as_ref().filter(|_| one_in(10)) {
        request = request.with("If-None-Match", etag);
    }
    if request.method == "GET" && one_in(if object.size() > MIB { 2 } else { 8 }) {
        let first = fastrand::u64(..=object.size() + object.size() / 16);
        let range = match fastrand::u8(..4) {
            0 => format!("bytes={first}-"),
            1 => format!("bytes=-{}", first + 1),
            _ => format!("bytes={first}-{}", first + fastrand::u64(..2 * MIB)),
        };
        request = request.with("Range", range);
        if let Some(etag) = known.filter(|_| one_in(3)) {
            request = request.with("If-Range", etag);
        }
    }
    request
}
