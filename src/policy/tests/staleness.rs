use super::*;

const ERROR: Trouble = Trouble::Status(StatusCode::SERVICE_UNAVAILABLE);

fn stands_in(trouble: Trouble, request: &str, directives: &str, seconds: i64) -> bool {
    let head = head(&format!("Cache-Control: {directives} | ETag: \"a\""));
    serves_stale(
        trouble,
        &asked(request),
        &head,
        &Settings::default(),
        false,
        at(seconds),
    )
}

#[test]
fn stale_while_revalidate_holds_for_its_window() {
    for lifetime in ["max-age=10", "s-maxage=10"] {
        let head = head(&format!(
            "Cache-Control: {lifetime}, stale-while-revalidate=5"
        ));
        let expected = [Reuse::Fresh, Reuse::StaleWhileRevalidate, STALE];
        assert_eq!([9, 14, 15].map(|age| reuse_at("", &head, age)), expected);
        assert_eq!(reuse_at("Cache-Control: max-age=0", &head, 11), STALE);
    }
}

#[test]
fn configured_windows_apply_only_where_the_origin_states_none() {
    let settings = settings(|settings| {
        (settings.stale_while_revalidate, settings.stale_if_error) = (span(60), span(60));
    });
    let (silent, anyone) = (
        head("Cache-Control: max-age=10"),
        RequestDirectives::default(),
    );
    assert_eq!(
        reuse_with(&settings, "", &silent, 69),
        Reuse::StaleWhileRevalidate
    );
    assert!(serves_stale(
        ERROR,
        &anyone,
        &silent,
        &settings,
        false,
        at(69)
    ));
    let stated = head("Cache-Control: max-age=10, stale-while-revalidate=0, stale-if-error=0");
    assert_eq!(reuse_with(&settings, "", &stated, 10), STALE);
    assert!(!serves_stale(
        ERROR,
        &anyone,
        &stated,
        &settings,
        false,
        at(10)
    ));
}

#[test]
fn an_unreachable_origin_is_covered_for_an_hour_and_an_error_only_if_allowed() {
    assert!(stands_in(Trouble::Unreachable, "", "max-age=10", 3609));
    assert!(!stands_in(Trouble::Unreachable, "", "max-age=10", 3610));
    assert!(stands_in(
        Trouble::Unreachable,
        "Cache-Control: max-age=0",
        "max-age=10",
        20
    ));
    assert!(!stands_in(
        Trouble::Unreachable,
        "Cache-Control: no-cache",
        "max-age=10",
        20
    ));
    assert!(!stands_in(
        Trouble::Unreachable,
        "Authorization: a",
        "max-age=10",
        20
    ));
    assert!(!stands_in(
        Trouble::Unreachable,
        "",
        "max-age=10, stale-if-error=5",
        15
    ));

    assert!(!stands_in(ERROR, "", "max-age=10", 11));
    assert!(stands_in(ERROR, "", "max-age=10, stale-if-error=5", 14));
    assert!(!stands_in(ERROR, "", "max-age=10, stale-if-error=5", 15));
    assert!(stands_in(
        ERROR,
        "Cache-Control: stale-if-error=5",
        "max-age=10",
        14
    ));
    let gone = Trouble::Status(StatusCode::NOT_FOUND);
    assert!(!stands_in(gone, "", "max-age=10, stale-if-error=5", 11));
}

#[test]
fn a_response_can_forbid_every_stale_use() {
    for ban in [
        "must-revalidate",
        "proxy-revalidate",
        "no-cache",
        "s-maxage=10",
    ] {
        let directives = format!("max-age=10, {ban}");
        assert!(
            !stands_in(Trouble::Unreachable, "", &directives, 11),
            "{ban}"
        );
        let head = head(&format!("Cache-Control: {directives} | ETag: \"a\""));
        assert_eq!(
            reuse_at("Cache-Control: max-stale", &head, 11),
            STALE,
            "{ban}"
        );
    }
    assert!(!stands_in(
        ERROR,
        "",
        "max-age=10, must-revalidate, stale-if-error=99",
        11
    ));
}

#[test]
fn a_client_may_accept_staleness() {
    let head = head("Cache-Control: max-age=10");
    assert_eq!(
        reuse_at("Cache-Control: max-stale=5", &head, 14),
        Reuse::Stale
    );
    assert_eq!(reuse_at("Cache-Control: max-stale=5", &head, 15), STALE);
    assert_eq!(
        reuse_at("Cache-Control: max-stale", &head, 9999),
        Reuse::Stale
    );
}

#[test]
fn a_soft_purged_response_is_stale_but_still_covers_for_the_origin() {
    let (settings, lenient) = (Settings::default(), asked("Cache-Control: max-stale"));
    let plain = head("Cache-Control: max-age=100, immutable");
    assert_eq!(reuse(&lenient, &plain, &settings, true, at(1)), STALE);
    assert!(serves_stale(
        Trouble::Unreachable,
        &lenient,
        &plain,
        &settings,
        true,
        at(1)
    ));
    let strict = head("Cache-Control: max-age=100, must-revalidate");
    assert!(!serves_stale(
        Trouble::Unreachable,
        &lenient,
        &strict,
        &settings,
        true,
        at(1)
    ));
    let eager = head("Cache-Control: max-age=100, stale-while-revalidate=9");
    assert_eq!(
        reuse(&lenient, &eager, &settings, true, at(1)),
        Reuse::StaleWhileRevalidate
    );
}
