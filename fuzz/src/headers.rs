//! The caching rules. An input is blocks of header lines: a request, a response and a 304.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use larder::clock::Timestamp;
use larder::policy::*;

/// Sun, 06 Nov 1994 08:49:37 GMT, as in the seeds.
const NOW: Timestamp = Timestamp(784_111_777_000);

fn blocks(input: &[u8]) -> [HeaderMap; 3] {
    let (mut blocks, mut place) = (<[HeaderMap; 3]>::default(), 0);
    for line in input.split(|byte| *byte == b'\n') {
        let Some(colon) = line.iter().position(|byte| *byte == b':') else {
            place = (place + 1).min(2);
            continue;
        };
        let value = HeaderValue::from_bytes(line[colon + 1..].trim_ascii());
        if let (Ok(name), Ok(value)) = (HeaderName::from_bytes(&line[..colon]), value) {
            blocks[place].append(name, value);
        }
    }
    blocks
}

/// All of a field's lines, in lower case.
fn text(headers: &HeaderMap, name: &str) -> String {
    let lines = Vec::from_iter(headers.get_all(name).iter().map(HeaderValue::as_bytes));
    String::from_utf8_lossy(&lines.join(&b',')).to_ascii_lowercase()
}

fn stored(head: &Head) -> Head {
    let mut bytes = Vec::new();
    head.encode(&mut bytes);
    Head::decode(bytes.into()).expect("a head reads back")
}

/// What is done with a head at ever later times.
fn verdicts(asked: &Asked, head: &Head) -> [Reuse; 5] {
    let at = |millis| Timestamp(NOW.0 + millis);
    [0, 1000, 60_000, 1 << 32, 1 << 50]
        .map(|millis| reuse(asked, head, &Settings::default(), false, at(millis)))
}

pub fn caching(input: &[u8]) {
    let [mut request, mut response, not_modified] = blocks(input);
    strip_hop_by_hop(&mut request);
    strip_hop_by_hop(&mut response);
    let settings = Settings::default();
    let asked = Asked::read(&request, &settings);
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

pub fn stored_heads(input: &[u8]) {
    let Some(head) = Head::decode(Bytes::copy_from_slice(input)) else {
        return;
    };
    let again = stored(&head);
    assert_eq!(stored(&again), again);
    let anonymous = Asked::default();
    assert_eq!(verdicts(&anonymous, &head), verdicts(&anonymous, &again));
    assert!(head.tags().is_sorted());
    head.vary();
    head.strong_validator();
    head.add_conditionals(&mut HeaderMap::new());
    head.updated(HeaderMap::new(), &anonymous, NOW, NOW);
}

pub fn dates(input: &[u8]) {
    let ours = parse_date(input);
    assert_eq!(ours, parse_date(&input.to_ascii_uppercase()));
    if let Ok(text) = str::from_utf8(input)
        && let Ok(theirs) = httpdate::parse_http_date(text)
    {
        let seconds = theirs.duration_since(UNIX_EPOCH).unwrap().as_secs();
        assert_eq!(parse_date(text.trim().as_bytes()), Some(seconds as i64));
    }
    if let Some(seconds @ 0..) = ours {
        let written = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(seconds as u64));
        assert_eq!(parse_date(written.as_bytes()), ours);
        let clock = &written.as_bytes()[17..22];
        assert!(input.windows(5).any(|part| part == clock));
    }
}

pub fn ranges_and_conditions(input: &[u8]) {
    let [request, response, _] = blocks(input);
    if let Some((range, length)) = content_range(&response) {
        assert!(!range.is_empty() && length.is_none_or(|length| range.end <= length));
        let stated = text(&response, "content-range");
        assert!(stated.contains(&format!("{}-", range.start)));
        assert!(stated.contains(&format!("{}/", range.end - 1)));
    }
    let head = Head::new(StatusCode::OK, response, &Asked::default(), NOW, NOW);
    let asks = |name| request.contains_key(name);
    for length in [0, 1, 100, 1 << 40, i64::MAX as u64] {
        match answer(&Method::GET, &request, &head, Some(length)) {
            Answer::Range(range) => {
                assert!(!range.is_empty());
                assert_eq!(Some(range), plainly_read(&text(&request, "range"), length));
                assert!(!asks("if-range") || names_the_version(&request, &head));
            }
            Answer::Unsatisfiable => {
                assert!(
                    plainly_read(&text(&request, "range"), length)
                        .unwrap()
                        .is_empty()
                );
            }
            Answer::NotModified if asks("if-none-match") => {
                let (list, etag) = (text(&request, "if-none-match"), head.headers.get("etag"));
                let etag = etag.map(|etag| String::from_utf8_lossy(etag.as_bytes()));
                let is_listed = |etag: &str| list.contains(etag.trim_start_matches("w/"));
                assert!(list == "*" || is_listed(&etag.unwrap().to_ascii_lowercase()));
            }
            Answer::NotModified => assert!(asks("if-modified-since")),
            Answer::PreconditionFailed => assert!(asks("if-match") || asks("if-unmodified-since")),
            Answer::Whole => {}
        }
    }
}

fn names_the_version(request: &HeaderMap, head: &Head) -> bool {
    let lines = Vec::from_iter(
        request
            .get_all("if-range")
            .iter()
            .map(HeaderValue::as_bytes),
    );
    let condition = lines.join(&b", "[..]);
    let ours = |name| head.headers.get(name).map(HeaderValue::as_bytes);
    match parse_date(&condition) {
        Some(date) => ours("last-modified").and_then(parse_date) == Some(date),
        None => condition.starts_with(b"\"") && ours("etag") == Some(&condition),
    }
}

/// A second reading of a `Range` that has been accepted.
fn plainly_read(header: &str, length: u64) -> Option<std::ops::Range<u64>> {
    let mut members = header.strip_prefix("bytes=")?.split(',').map(str::trim);
    let number = |digits: &str| digits.parse().unwrap_or(u64::MAX).min(length);
    Some(
        match members.find(|member| !member.is_empty())?.split_once('-')? {
            ("", count) => length - number(count)..length,
            (first, last) => number(first)..(number(last) + 1).min(length),
        },
    )
}
