use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

const DIRECTIVES: &[&str] = &[
    "public",
    "private",
    "no-store",
    "no-cache",
    "max-age=0",
    "max-age=60",
    "s-maxage=30",
    "must-revalidate",
    "proxy-revalidate",
    "immutable",
    "stale-while-revalidate=60",
    "stale-if-error=60",
    "unknown=\"a, b\"",
];

const NAMES: &[&str] = &[
    "cache-control",
    "cdn-cache-control",
    "expires",
    "date",
    "age",
    "last-modified",
    "etag",
    "vary",
    "pragma",
    "content-encoding",
    "content-range",
    "accept-encoding",
    "accept-language",
    "range",
    "if-range",
    "if-match",
    "if-none-match",
    "if-modified-since",
    "connection",
    "location",
    "cookie",
    "surrogate-key",
    "x-other",
];

/// Pieces of every grammar, so that random text gets deep into each parser.
const PIECES: &[&str] = &[
    ",",
    ";",
    "=",
    "\"",
    "\\",
    " ",
    "-",
    "/",
    "*",
    "W/",
    "é",
    "0",
    "7",
    "99999999999999999999",
    "q=",
    "bytes=",
    "bytes ",
    "gzip",
    "br",
    "identity",
    "max-age",
    "s-maxage",
    "public",
    "private",
    "no-cache",
    "x-other",
    "accept-encoding",
    "accept-language",
    "Sun, 06 Nov 1994 08:49:37 GMT",
    "Fri, 31 Dec 9999 23:59:60 GMT",
    "Sat Jan  1 00:00:00 0000",
    "//",
    "http:",
];

fn text() -> impl Strategy<Value = String> {
    vec(select(PIECES), 0..7).prop_map(|pieces| pieces.concat())
}

fn any_fields() -> impl Strategy<Value = String> {
    let line = (select(NAMES), text()).prop_map(|(name, value)| format!("{name}: {value}"));
    vec(line, 0..8).prop_map(|lines| lines.join(" | "))
}

fn directives() -> impl Strategy<Value = String> {
    vec(select(DIRECTIVES), 1..4).prop_map(|directives| directives.join(", "))
}

/// Directives, validators and lifetimes that are all well formed.
fn sound_response() -> impl Strategy<Value = String> {
    let extra = select(vec![
        String::new(),
        "ETag: \"a\"".to_owned(),
        format!("Last-Modified: {}", date(-9000)),
        format!("Expires: {}", date(60)),
    ]);
    (directives(), extra)
        .prop_map(|(directives, extra)| format!("Cache-Control: {directives} | {extra}"))
}

/// Every way in which the response could reach a client without the origin's say.
fn liberties(fetcher: &str, status: u16, response: &str) -> Vec<bool> {
    let (head, settings) = (fetched(fetcher, status, response), Settings::default());
    let mut liberties = vec![storability(&asked(fetcher), &head, &settings).is_ok()];
    for request in [
        "",
        "Cookie: a",
        "Authorization: a",
        "Cache-Control: max-stale",
    ]
    .map(asked)
    {
        liberties.push(may_share(&request, &head, &settings, ARRIVAL));
        for now in [0, 45, 90, 4000].map(at) {
            let reuse = reuse(&request, &head, &settings, false, now);
            liberties.push(reuse == Reuse::Fresh);
            liberties.push(!matches!(reuse, Reuse::Revalidate(_) | Reuse::Unusable(_)));
            liberties.push(serves_stale(
                Trouble::Unreachable,
                &request,
                &head,
                &settings,
                false,
                now,
            ));
        }
    }
    liberties
}

fn assert_no_more_cacheable(malformed: &str, than: &str) {
    for fetcher in ["", "Cookie: a", "Authorization: a"] {
        for status in [200, 302] {
            let [gained, had] =
                [malformed, than].map(|response| liberties(fetcher, status, response));
            let gain = gained
                .iter()
                .zip(had)
                .position(|(gained, had)| *gained && !had);
            assert_eq!(
                gain, None,
                "{malformed:?} against {than:?} ({fetcher:?}, {status})"
            );
        }
    }
}

/// A directive with one of the slips that people and programs make.
fn spoil(directive: &str, slip: usize) -> String {
    match slip {
        0 => format!("{directive};"),
        1 => format!("{directive} public"),
        2 => format!("max-age=999;{directive}"),
        3 => format!("'{directive}' ="),
        4 => format!("x=\"a, {directive}"),
        _ => format!("\"{directive}\""),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(9111),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_response_or_setting_lets_the_rules_alone_serve_a_private_copy(
        response in sound_response(), switches in any::<[bool; 6]>(),
    ) {
        let fetcher = RequestDirectives { authorize: true, ..RequestDirectives::default() };
        let fields = headers(&format!("{response} | ETag: \"a\""));
        let head = from_disk(&Head::new(StatusCode::OK, fields, &fetcher, ARRIVAL, ARRIVAL));
        let [authorize, same_for_everyone, is_mirror, offline, is_forced, soft_purged] = switches;
        let long = span(1 << 20);
        let settings = Settings {
            authorize, same_for_everyone, is_mirror, offline,
            force_ttl: long.filter(|_| is_forced),
            stale_while_revalidate: long, stale_if_error: long, stale_if_unreachable: long,
            ..Settings::default()
        };
        for request in ["", "Authorization: a", "Cache-Control: max-stale, stale-if-error=9999"] {
            let asked = RequestDirectives::read(&headers(request), &settings);
            for now in [0, 45, 90, 4000].map(at) {
                let reuse = reuse(&asked, &head, &settings, soft_purged, now);
                prop_assert!(matches!(reuse, Reuse::Revalidate(_) | Reuse::Unusable(_)));
                prop_assert!(authorize && !offline || reuse != Reuse::Revalidate(Why::Unchecked));
                prop_assert!(!may_share(&asked, &head, &settings, now));
                for trouble in [Trouble::Unreachable, Trouble::Slow, Trouble::Status(StatusCode::BAD_GATEWAY)] {
                    prop_assert!(!serves_stale(trouble, &asked, &head, &settings, soft_purged, now));
                }
            }
        }
    }

    #[test]
    fn a_malformed_directive_gives_no_more_than_its_absence_or_its_sound_form(
        response in sound_response(), directive in select(DIRECTIVES), slip in 0..6usize,
    ) {
        let malformed = format!("{response} | Cache-Control: {}", spoil(directive, slip));
        assert_no_more_cacheable(&malformed, &response);
        assert_no_more_cacheable(&malformed, &format!("{response} | Cache-Control: {directive}"));
    }

    #[test]
    fn a_malformed_cdn_cache_control_gives_no_more_than_its_absence(
        response in sound_response(), directives in directives(), slip in select(&[", &", ", max-age=\"9\"", ", Public", ", s-maxage=-1"][..]),
    ) {
        let malformed = format!("{response} | CDN-Cache-Control: {directives}{slip}");
        assert_no_more_cacheable(&malformed, &response);
    }

    #[test]
    fn a_malformed_date_tag_or_vary_gives_no_more_than_its_absence(
        response in sound_response(),
        name in select(&["Expires", "Date", "Last-Modified", "ETag", "Vary"][..]),
        value in text(),
    ) {
        assert_no_more_cacheable(&format!("{response} | {name}: ({value}"), &response);
    }

    #[test]
    fn an_invalid_age_is_ignored(response in sound_response(), value in text()) {
        prop_assert_eq!(head(&format!("{response} | Age: -{value}")), head(&response));
    }

    #[test]
    fn a_ban_holds_whatever_surrounds_it(
        before in text(), after in text(), ban in select(&["private", "no-store"][..]),
    ) {
        // Within a quoted string that is closed, it would be no ban.
        let after = after.replace('"', "");
        let response = format!("Cache-Control: public, max-age=60, {before}, {ban}, {after}");
        prop_assert!(!liberties("", 200, &response).contains(&true));
    }

    #[test]
    fn no_headers_panic_a_rule_and_a_range_stays_within_the_body(
        request in any_fields(), response in any_fields(), other in any_fields(), length in 0..9u64,
    ) {
        let head = fetched(&request, 200, &response);
        liberties(&request, 200, &response);
        head.updated(headers(&other), &asked(&request), at(5), at(1));
        head.tags();
        content_range(&head.headers);
        invalidated_paths(&Method::PUT, head.status, &head.headers, "/a", &["b"]);
        strip_hop_by_hop(&mut headers(&other));
        if let Answer::Range(range) = answer(&Method::GET, &headers(&request), &head, Some(length)) {
            prop_assert!(range.start < range.end && range.end <= length);
        }
    }

    #[test]
    fn a_request_and_its_normal_form_select_the_same_variant(request in any_fields()) {
        let vary = head("Vary: Accept-Encoding, Accept-Language, Cookie").vary().unwrap();
        let (mut request, mut before, mut after) = (headers(&request), Vec::new(), Vec::new());
        vary.select(&request, &mut before);
        normalise_request(&mut request);
        vary.select(&request, &mut after);
        prop_assert_eq!(before, after);
    }

    #[test]
    fn a_head_survives_the_disk(request in any_fields(), response in any_fields(), status in 100..1000u16) {
        let head = fetched(&request, status, &response);
        prop_assume!(!head.has(facts::Flag::Withholds));
        prop_assert_eq!(from_disk(&head), head);
    }

    #[test]
    fn damaged_bytes_never_panic_and_a_cut_head_never_decodes(
        response in any_fields(), damage in vec(any::<(Index, u8)>(), 1..6), cut: Index,
    ) {
        let mut bytes = Vec::new();
        head(&response).encode(&mut bytes);
        prop_assert_eq!(Head::decode(bytes[..cut.index(bytes.len())].to_vec().into()), None);
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Some(head) = Head::decode(bytes.into()) {
            reuse_at("Cache-Control: min-fresh=99999999999", &head, 1);
            head.vary();
        }
    }

    #[test]
    fn dates_agree_with_an_independent_writer(seconds in 0..253_402_300_800u64, place: Index, byte: u8) {
        let mut text = httpdate::fmt_http_date(Timestamp(seconds * 1000).into()).into_bytes();
        prop_assert_eq!(parse_date(&text), Some(seconds as i64));
        *place.get_mut(&mut text) = byte;
        parse_date(&text);
    }
}
