//! The caching rules. An input is a request, a response and a 304.

#![no_main]

use http::{HeaderMap, Method, StatusCode};
use larder::internals::policy::*;
use larder_fuzz::headers::*;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let [mut request, mut response, not_modified] = blocks(input);
    strip_hop_by_hop(&mut request);
    strip_hop_by_hop(&mut response);
    let settings = Settings::default();
    let asked = RequestDirectives::read(&request, &settings);
    let head = Head::new(StatusCode::OK, response.clone(), &asked, NOW, NOW);
    match storability(&asked, &head, &settings) {
        Ok(()) => assert_may_be_shared(&request, &response),
        Err(reason) => drop(deciding_header(reason, &request, &head)),
    }
    let over_time = verdicts(&asked, &head);
    assert!(over_time.is_sorted_by_key(|verdict| *verdict != Reuse::Fresh));
    assert_ne!(over_time[4], Reuse::Fresh, "fresh for ever");
    assert_eq!(over_time, verdicts(&asked, &stored(&head)));
    if let Some(vary) = head.vary() {
        assert_selects_what_the_origin_sees(&vary, &request);
    }
    for path in invalidated_paths(&Method::PUT, StatusCode::OK, &response, "/a/b", &["own"]) {
        assert!(path.starts_with('/'), "{path:?} is invalidated");
    }
    let sets_cookie = not_modified.contains_key("set-cookie");
    if let Some(Update { head: updated, .. }) = head.updated(not_modified, &asked, NOW, NOW) {
        assert_eq!(updated.vary(), head.vary());
        let coding = |head: &Head| text(&head.headers, "content-encoding");
        assert_eq!(coding(&updated), coding(&head));
        assert!(!sets_cookie || storability(&asked, &updated, &settings).is_err());
    }
}

/// The safe defaults, read in the plainest way.
fn assert_may_be_shared(request: &HeaderMap, response: &HeaderMap) {
    let lists = |field: &str, word| field.split(',').any(|member| member.trim_ascii() == word);
    assert!(!response.contains_key("set-cookie"));
    assert!(!lists(&text(response, "vary"), "*"));
    if response.contains_key("cdn-cache-control") {
        return;
    }
    let control = text(response, "cache-control");
    if control.matches('"').count() < 2 {
        assert!(!lists(&control, "private"));
        assert!(!lists(&control, "no-store") || control.contains("must-understand"));
    }
    let is_public = control.contains("public") || control.contains("s-maxage");
    assert!(is_public || !request.contains_key("cookie"));
    let is_guarded = control.contains("must-revalidate");
    assert!(is_public || is_guarded || !request.contains_key("authorization"));
}

fn assert_selects_what_the_origin_sees(vary: &Vary, request: &HeaderMap) {
    let mut encoded = Vec::new();
    vary.encode(&mut encoded);
    assert_eq!(Vary::decode(&encoded).as_ref(), Some(vary));
    let key = |request: &HeaderMap| {
        let mut key = Vec::new();
        vary.select(request, &mut key);
        key
    };
    let mut sent = request.clone();
    normalise_request(&mut sent);
    assert_eq!(key(&sent), key(request));
    for name in vary.fields() {
        let mut other = sent.clone();
        if other.remove(name).is_some() && name != "accept-encoding" {
            assert_ne!(key(&other), key(&sent), "{name} selects nothing");
        }
    }
}
