use super::*;
use crate::policy::date::parse_date;

fn lifetime(response: &str, settings: &Settings) -> (u64, Source) {
    let lifetime = from_disk(&head(response)).lifetime(settings);
    (lifetime.duration.as_secs(), lifetime.source)
}

#[test]
fn the_most_specific_stated_lifetime_holds() {
    let expires = format!("Date: {} | Expires: {}", date(-5), date(25));
    for (response, expected) in [
        ("Cache-Control: MAX-AGE=007", (7, Source::MaxAge)),
        (
            "Cache-Control: max-age=\"7\",, unknown=\"a,\\\"max-age=1\"",
            (7, Source::MaxAge),
        ),
        (
            "Cache-Control: max-age=9 | Cache-Control: max-age=7",
            (7, Source::MaxAge),
        ),
        (
            "Cache-Control: max-age=99999999999999999999999",
            (1 << 31, Source::MaxAge),
        ),
        (
            "Cache-Control: max-age=1, s-maxage=7",
            (7, Source::SharedMaxAge),
        ),
        (
            "Cache-Control: no-store | CDN-Cache-Control: a=(b), max-age=7;c",
            (7, Source::CdnCacheControl),
        ),
        (
            "Cache-Control: max-age=7 | CDN-Cache-Control: max-age=1, &",
            (0, Source::NoCache),
        ),
        (
            "Cache-Control: max-age=7 | CDN-Cache-Control:",
            (7, Source::MaxAge),
        ),
        (
            "Cache-Control: max-age=7 | Expires: 0 | Pragma: no-cache",
            (7, Source::MaxAge),
        ),
        (&expires, (30, Source::Expires)),
        (
            &format!("{expires} | CDN-Cache-Control: public"),
            (0, Source::Unstated),
        ),
        (
            &format!("{expires} | Expires: {}", date(26)),
            (0, Source::Expires),
        ),
        (
            &format!("Date: never | Expires: {}", date(25)),
            (25, Source::Expires),
        ),
        ("Expires: -1", (0, Source::Expires)),
        ("Cache-Control: max-age=7, no-cache", (0, Source::NoCache)),
        ("Cache-Control: max-age=7.0", (0, Source::NoCache)),
        ("Cache-Control: max-age = 7", (0, Source::NoCache)),
        ("Pragma: no-cache", (0, Source::NoCache)),
        ("", (0, Source::Unstated)),
    ] {
        assert_eq!(
            lifetime(response, &Settings::default()),
            expected,
            "{response}"
        );
    }
}

#[test]
fn a_guess_is_a_tenth_of_the_time_unchanged_and_at_most_an_hour() {
    for (modified, expected) in [
        (-50, 5),
        (-36_000, 3600),
        (-9_000_000, 3600),
        (0, 0),
        (50, 0),
    ] {
        let response = format!("Last-Modified: {}", date(modified));
        assert_eq!(lifetime(&response, &guessing()), (expected, Source::Guess));
        assert_eq!(
            lifetime(&response, &Settings::default()),
            (0, Source::Unstated)
        );
        assert_eq!(stores("", &response), Ok(()));
    }
}

#[test]
fn a_response_with_neither_lifetime_nor_validator_is_not_stored() {
    for response in [
        "",
        "Cache-Control: max-age=0",
        "Cache-Control: public",
        "ETag: not a tag",
    ] {
        assert_eq!(stores("", response), Err(Reason::NoFreshness), "{response}");
    }
    assert_eq!(stores("", "ETag: W/\"a\""), Ok(()));
    assert_eq!(
        stores("", "Cache-Control: max-age=0, stale-while-revalidate=9"),
        Ok(())
    );
}

#[test]
fn statuses_are_stored_by_default_when_stated_fresh_or_never() {
    let modified = format!("Last-Modified: {}", date(-9000));
    let stores = |status, response: &str| {
        storability(
            &RequestDirectives::default(),
            &fetched("", status, response),
            &Settings::default(),
        )
    };
    for status in [200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501] {
        assert_eq!(stores(status, &modified), Ok(()), "{status}");
    }
    for status in [201, 302, 307, 400, 403, 500, 503, 599] {
        assert_eq!(stores(status, &modified), Err(Reason::Status), "{status}");
        assert_eq!(
            stores(status, "Cache-Control: max-age=9"),
            Ok(()),
            "{status}"
        );
    }
    for status in [101, 206, 304, 412, 416, 429, 431, 999] {
        assert_eq!(
            stores(status, "Cache-Control: max-age=9"),
            Err(Reason::Status),
            "{status}"
        );
    }
    let if_understood = "Cache-Control: max-age=9, no-store, must-understand";
    assert_eq!(stores(200, if_understood), Ok(()));
    assert_eq!(stores(599, if_understood), Err(Reason::NoStore));
    assert_eq!(
        stores(599, "Cache-Control: max-age=9, must-understand"),
        Err(Reason::Status)
    );
}

#[test]
fn settings_fill_in_or_replace_a_lifetime_counted_from_arrival() {
    let filling = settings(|settings| {
        settings.default_ttl = span(10).map(DefaultTtl::Fixed);
        let rule = |statuses, seconds| (statuses, Duration::from_secs(seconds));
        settings.status_ttl = vec![rule(400..=499, 20), rule(404..=404, 30)];
    });
    let forcing = settings(|settings| settings.force_ttl = span(40));
    assert_eq!(lifetime("", &filling), (10, Source::DefaultTtl));
    assert_eq!(
        lifetime("Cache-Control: max-age=1", &filling),
        (1, Source::MaxAge)
    );
    assert_eq!(
        lifetime("Cache-Control: no-cache", &forcing),
        (40, Source::ForceTtl)
    );
    assert_eq!(
        lifetime("Cache-Control: max-age=99", &forcing),
        (40, Source::ForceTtl)
    );
    let seconds = |status, settings| {
        fetched("", status, "")
            .lifetime(settings)
            .duration
            .as_secs()
    };
    assert_eq!(
        [404, 403, 500, 302].map(|status| seconds(status, &filling)),
        [30, 20, 0, 0]
    );
    assert_eq!(
        [404, 500, 301].map(|status| seconds(status, &forcing)),
        [0, 0, 40]
    );

    let aged = head("Age: 5000");
    assert_eq!(reuse_with(&forcing, "", &aged, 39), Reuse::Fresh);
    assert_eq!(reuse_with(&forcing, "", &aged, 40), STALE);
}

#[test]
fn age_is_the_larger_of_what_date_and_age_say_plus_the_time_held() {
    let age = |response: &str| head(response).age(at(10)).as_secs();
    assert_eq!(age(""), 10);
    assert_eq!(
        age(&format!("Age: 5, 99 | Age: 99 | Date: {}", date(-3))),
        15
    );
    assert_eq!(age(&format!("Age: 5 | Date: {}", date(-30))), 40);
    assert_eq!(age(&format!("Date: {}", date(30))), 10);
    assert_eq!(["Age: -5", "Age: 5.0", "Age: old"].map(age), [10; 3]);
    let slow = Head::new(
        StatusCode::OK,
        headers("Age: 5"),
        &RequestDirectives::default(),
        at(-2),
        ARRIVAL,
    );
    assert_eq!(
        slow.age(at(-60)).as_secs(),
        7,
        "a clock that steps back makes nothing younger"
    );

    let nearly_stale = head("Cache-Control: max-age=3600 | Age: 3599 | Content-Length: 1");
    assert_eq!(reuse_at("", &nearly_stale, 0), Reuse::Fresh);
    assert_eq!(reuse_at("", &nearly_stale, 1), STALE);
    let kept = format!("Cache-Control: max-age=3600 | Date: {}", date(0));
    assert_eq!(nearly_stale.headers, headers(&kept));
}

#[test]
fn a_client_can_demand_a_younger_copy_unless_a_rule_ignores_it() {
    let plain = head("Cache-Control: max-age=100");
    let ignoring = settings(|settings| settings.ignore_client_no_cache = true);
    for request in [
        "Cache-Control: no-cache",
        "Cache-Control: max-age=0",
        "Cache-Control: max-age=9",
        "Cache-Control: min-fresh=95",
        "Pragma: no-cache",
    ] {
        assert_eq!(
            reuse_at(request, &plain, 10),
            Reuse::Revalidate(Why::Request),
            "{request}"
        );
        assert_eq!(
            reuse_with(&ignoring, request, &plain, 10),
            Reuse::Fresh,
            "{request}"
        );
    }
    for request in [
        "Cache-Control: max-age=11, min-fresh=5",
        "Pragma: no-cache | Cache-Control: a",
    ] {
        assert_eq!(reuse_at(request, &plain, 10), Reuse::Fresh, "{request}");
    }
    assert_eq!(
        stores("Cache-Control: no-store", "Cache-Control: max-age=9"),
        Err(Reason::RequestNoStore)
    );
}

#[test]
fn a_reload_does_not_revalidate_an_immutable_response_but_a_forced_one_does() {
    let immutable = head("Cache-Control: max-age=100, immutable");
    assert_eq!(
        reuse_at("Cache-Control: max-age=0", &immutable, 10),
        Reuse::Fresh
    );
    assert_eq!(
        reuse_at("Cache-Control: no-cache", &immutable, 10),
        Reuse::Revalidate(Why::Request)
    );
    assert_eq!(reuse_at("", &immutable, 100), STALE);
}

#[test]
fn dates_are_read_in_all_three_forms_and_no_others() {
    for text in [
        "Sun, 06 Nov 1994 08:49:37 GMT",
        "MON, 06 nov 1994 08:49:37 gmt",
        "Sunday, 06-Nov-94 08:49:37 GMT",
        "Sun Nov  6 08:49:37 1994",
    ] {
        assert_eq!(parse_date(text.as_bytes()), Some(784_111_777), "{text}");
    }
    for text in [
        "Sun, 06 Nov 1994 08:49:37 UTC",
        "Sun 06 Nov 1994 08:49:37 GMT",
        "Sun, 06-Nov-1994 08:49:37 GMT",
        "Sun, 06 Nov 94 08:49:37 GMT",
        "Sun, 31 Nov 1994 08:49:37 GMT",
        "Sun, 06 Nov 1994 24:49:37 GMT",
        "Sun, 06 Nov 1994 8:49:37 GMT",
        "0",
    ] {
        assert_eq!(parse_date(text.as_bytes()), None, "{text}");
    }
}
