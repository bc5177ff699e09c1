use super::*;

fn file() -> Head {
    head(&format!("ETag: \"a,b\" | Last-Modified: {}", date(-100)))
}

fn answer_to(request: &str, head: &Head) -> Answer {
    answer(&Method::GET, &headers(request), head, Some(100))
}

#[test]
fn conditions_are_judged_in_their_order() {
    let since = |seconds| format!("If-Modified-Since: {}", date(seconds));
    let unless = |seconds| format!("If-Unmodified-Since: {}", date(seconds));
    for (request, expected) in [
        ("If-None-Match: \"x\", W/\"a,b\"", Answer::NotModified),
        (
            "If-None-Match: \"x\" | If-None-Match: \"a,b\" | Range: bytes=0-1",
            Answer::NotModified,
        ),
        ("If-None-Match: *", Answer::NotModified),
        ("If-None-Match: \"a\", \"b\"", Answer::Whole),
        (&since(-100), Answer::NotModified),
        (&since(-101), Answer::Whole),
        ("If-Modified-Since: tomorrow", Answer::Whole),
        (
            &format!("If-None-Match: \"x\" | {}", since(0)),
            Answer::Whole,
        ),
        ("If-Match: W/\"a,b\"", Answer::PreconditionFailed),
        (
            "If-Match: \"x\" | If-None-Match: *",
            Answer::PreconditionFailed,
        ),
        (&unless(-101), Answer::PreconditionFailed),
        (&unless(-100), Answer::Whole),
        (
            &format!("If-Match: \"a,b\" | {}", unless(-101)),
            Answer::Whole,
        ),
    ] {
        assert_eq!(answer_to(request, &file()), expected, "{request}");
    }
    let undated = head("Cache-Control: max-age=9");
    assert_eq!(answer_to(&since(0), &undated), Answer::NotModified);
    assert_eq!(answer_to(&since(-1), &undated), Answer::Whole);
    assert_eq!(answer_to(&since(0), &head("")), Answer::Whole);
    assert_eq!(
        answer_to("If-None-Match: bare", &head("ETag: bare")),
        Answer::NotModified
    );
    assert_eq!(
        answer_to("If-None-Match: *", &fetched("", 404, "")),
        Answer::Whole
    );
}

#[test]
fn one_valid_range_is_cut_to_the_body_and_anything_else_gets_all_of_it() {
    for (range, expected) in [
        ("bytes=0-0", Answer::Range(0..1)),
        ("BYTES=10-, ", Answer::Range(10..100)),
        ("bytes=90-99999999999999999999999", Answer::Range(90..100)),
        ("bytes=-10", Answer::Range(90..100)),
        ("bytes=-999", Answer::Range(0..100)),
        ("bytes=100-", Answer::Unsatisfiable),
        ("bytes=-0", Answer::Unsatisfiable),
        ("bytes=5-4", Answer::Whole),
        ("bytes=-", Answer::Whole),
        ("bytes=+1-2", Answer::Whole),
        ("bytes=0-1,5-6", Answer::Whole),
        ("lines=0-1", Answer::Whole),
    ] {
        assert_eq!(
            answer_to(&format!("Range: {range}"), &file()),
            expected,
            "{range}"
        );
    }
    let request = headers("Range: bytes=0-");
    assert_eq!(
        answer(&Method::HEAD, &request, &file(), Some(9)),
        Answer::Whole
    );
    assert_eq!(answer(&Method::GET, &request, &file(), None), Answer::Whole);
    assert_eq!(
        answer(&Method::GET, &request, &file(), Some(0)),
        Answer::Whole
    );
    assert_eq!(
        answer(&Method::GET, &request, &fetched("", 404, ""), Some(9)),
        Answer::Whole
    );
}

#[test]
fn if_range_needs_a_strong_and_exact_match() {
    let splits = |condition: &str, head: &Head| {
        answer_to(&format!("Range: bytes=0-1 | If-Range: {condition}"), head) != Answer::Whole
    };
    assert!(splits("\"a,b\"", &file()) && splits(&date(-100), &file()));
    for condition in ["W/\"a,b\"", "\"x\"", &date(-99), "garbage"] {
        assert!(!splits(condition, &file()), "{condition}");
    }
    assert!(!splits("W/\"a\"", &head("ETag: W/\"a\"")));
    assert!(!splits("garbage", &head("")));
    assert!(!splits(
        &date(0),
        &head(&format!("Last-Modified: {}", date(0)))
    ));
}

#[test]
fn a_304_keeps_all_but_what_describes_the_body() {
    let kept = format!(
        "Date: {} | ETag: \"a\" | Set-Cookie: a | Set-Cookie: b | Content-Location: /a",
        date(0)
    );
    let head = head(&format!(
        "{kept} | Content-Type: a/b | Content-Encoding: gzip"
    ));
    assert_eq!(not_modified_headers(&head), headers(&kept));
}

#[test]
fn a_content_range_must_lie_within_its_length() {
    let read = |value| content_range(&headers(&format!("Content-Range: {value}")));
    assert_eq!(read("bytes 2-9/10"), Some((2..10, Some(10))));
    assert_eq!(read("bytes 2-9/*"), Some((2..10, None)));
    for value in [
        "bytes 2-10/10",
        "bytes 3-2/10",
        "bytes */10",
        "bytes 0-18446744073709551615/*",
    ] {
        assert_eq!(read(value), None, "{value}");
    }
}
