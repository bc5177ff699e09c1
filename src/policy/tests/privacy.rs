use super::*;

const USER: &str = "Authorization: Bearer a";
const VISITOR: &str = "Cookie: id=a";

fn generous() -> Settings {
    settings(|settings| {
        settings.force_ttl = span(600);
        settings.default_ttl = span(600).map(DefaultTtl::Fixed);
        settings.status_ttl = vec![(100..=599, Duration::from_secs(600))];
        settings.stale_while_revalidate = span(600);
        settings.stale_if_error = span(600);
    })
}

#[test]
fn a_response_to_credentials_or_a_cookie_is_stored_only_if_it_says_so() {
    use Reason::{Authorization, RequestCookie};
    for (response, with_credentials, with_cookie) in [
        (
            "Cache-Control: max-age=9",
            Err(Authorization),
            Err(RequestCookie),
        ),
        ("Cache-Control: max-age=9, public", Ok(()), Ok(())),
        ("Cache-Control: s-maxage=9", Ok(()), Ok(())),
        (
            "Cache-Control: max-age=9, must-revalidate | ETag: \"a\"",
            Ok(()),
            Err(RequestCookie),
        ),
        (
            "Cache-Control: max-age=9, must-revalidate",
            Err(Authorization),
            Err(RequestCookie),
        ),
        (
            "Cache-Control: max-age=9, proxy-revalidate",
            Err(Authorization),
            Err(RequestCookie),
        ),
        (
            "Cache-Control: max-age=9, public=no",
            Err(Authorization),
            Err(RequestCookie),
        ),
        (
            "Cache-Control: max-age=9, x=\"a, public\"",
            Err(Authorization),
            Err(RequestCookie),
        ),
        (
            "Cache-Control: max-age=9, s-maxage=x",
            Err(Authorization),
            Err(RequestCookie),
        ),
        ("CDN-Cache-Control: max-age=9", Err(Authorization), Ok(())),
        (
            "CDN-Cache-Control: unknown | ETag: \"a\"",
            Err(Authorization),
            Err(RequestCookie),
        ),
    ] {
        assert_eq!(stores(USER, response), with_credentials, "{response}");
        assert_eq!(
            stores("X-Api-Key: a", response),
            with_credentials,
            "{response}"
        );
        assert_eq!(stores(VISITOR, response), with_cookie, "{response}");
    }
}

#[test]
fn no_setting_stores_or_shares_what_the_origin_keeps_private() {
    let mut settings = generous();
    settings.same_for_everyone = true;
    for (response, reason) in [
        (
            "Cache-Control: public, max-age=9 | Set-Cookie: a=b",
            Reason::SetCookie,
        ),
        (
            "Cache-Control: max-age=9, private=\"Set-Cookie\" | Set-Cookie: a=b",
            Reason::SetCookie,
        ),
        (
            "Cache-Control: max-age=9, no-cache=\"Set-Cookie\" | Set-Cookie: a=b",
            Reason::SetCookie,
        ),
        (
            "Cache-Control: public, max-age=9 | Cache-Control: PRIVATE",
            Reason::Private,
        ),
        ("Cache-Control: max-age=9; private", Reason::Private),
        ("Cache-Control: max-age=9, private=true", Reason::Private),
        (
            "Cache-Control: max-age=9, private=\"Content-Type\"",
            Reason::Private,
        ),
        (
            "Cache-Control: max-age=9, x=\"unclosed, no-store",
            Reason::NoStore,
        ),
        (
            "Cache-Control: private | CDN-Cache-Control: stale-if-error=9",
            Reason::Private,
        ),
        (
            "Cache-Control: max-age=9 | CDN-Cache-Control: No-Store",
            Reason::NoStore,
        ),
        (
            "Cache-Control: no-store | CDN-Cache-Control: max-age=\"9\"",
            Reason::NoStore,
        ),
        ("Cache-Control: max-age=9 | Vary: a, *", Reason::VaryStar),
        (
            "Cache-Control: max-age=9 | Vary: Cookie Accept",
            Reason::VaryStar,
        ),
        (
            "Cache-Control: max-age=9 | Vary: X-Forwarded-For",
            Reason::VaryStar,
        ),
        (
            "Cache-Control: max-age=9 | Content-Type: Text/Event-Stream",
            Reason::Streaming,
        ),
        (
            "Cache-Control: max-age=9 | Trailer: Digest",
            Reason::Streaming,
        ),
    ] {
        let (head, anyone) = (head(response), RequestDirectives::default());
        assert_eq!(
            storability(&anyone, &head, &settings),
            Err(reason),
            "{response}"
        );
        assert!(!may_share(&anyone, &head, &settings, ARRIVAL), "{response}");
        assert_eq!(reuse_with(&settings, "", &head, 0), Reuse::Unusable(reason));
    }
}

#[test]
fn no_lifetime_setting_stores_a_response_to_credentials_or_a_cookie() {
    for (request, reason) in [
        (USER, Reason::Authorization),
        (VISITOR, Reason::RequestCookie),
    ] {
        let head = fetched(request, 200, "Cache-Control: max-age=9");
        assert_eq!(
            storability(&asked(request), &head, &generous()),
            Err(reason)
        );
        assert!(!may_share(
            &RequestDirectives::default(),
            &head,
            &generous(),
            ARRIVAL
        ));
    }
}

#[test]
fn a_response_that_the_origin_checks_each_time_never_passes_between_users_unchecked() {
    for directives in [
        "max-age=0, must-revalidate",
        "max-age=60, must-revalidate",
        "public, no-cache",
        "public, max-age=0",
        "public",
    ] {
        let response = format!(
            "Cache-Control: {directives} | Last-Modified: {}",
            date(-9000)
        );
        let (head, settings, anyone) = (
            fetched(USER, 200, &response),
            generous(),
            RequestDirectives::default(),
        );
        assert_eq!(storability(&asked(USER), &head, &settings), Ok(()));
        assert!(
            !may_share(&anyone, &head, &settings, ARRIVAL),
            "{directives}"
        );
        assert_eq!(reuse_with(&settings, "", &head, 0), STALE, "{directives}");
        assert_eq!(
            reuse_with(&settings, "Cache-Control: max-stale", &head, 0),
            STALE
        );
        assert!(!serves_stale(
            Trouble::Unreachable,
            &anyone,
            &head,
            &settings,
            false,
            at(1)
        ));
    }
}

#[test]
fn a_users_download_can_be_joined_only_while_it_is_fresh() {
    let head = fetched(USER, 200, "Cache-Control: max-age=5, public");
    let shares = |age| {
        may_share(
            &RequestDirectives::default(),
            &head,
            &Settings::default(),
            at(age),
        )
    };
    assert_eq!([4, 5].map(shares), [true, false]);
}

#[test]
fn what_a_removed_setting_stored_is_no_longer_served() {
    let shared = settings(|settings| settings.same_for_everyone = true);
    let kept_errors = generous();
    for (earlier, request, status, response, reason) in [
        (
            &shared,
            USER,
            200,
            "Cache-Control: max-age=99",
            Reason::Authorization,
        ),
        (
            &shared,
            VISITOR,
            200,
            "Cache-Control: max-age=99",
            Reason::RequestCookie,
        ),
        (&kept_errors, "", 500, "", Reason::Status),
        (&kept_errors, "", 200, "", Reason::NoFreshness),
    ] {
        let asked = RequestDirectives::read(&headers(request), earlier);
        let status = StatusCode::from_u16(status).unwrap();
        let head = from_disk(&Head::new(
            status,
            headers(response),
            &asked,
            ARRIVAL,
            ARRIVAL,
        ));
        assert_eq!(storability(&asked, &head, earlier), Ok(()));
        assert_eq!(reuse_with(earlier, request, &head, 1), Reuse::Fresh);
        assert_eq!(reuse_with(earlier, "", &head, 1), Reuse::Fresh);
        assert_eq!(reuse_at("", &head, 1), Reuse::Unusable(reason));
        let (anyone, now) = (RequestDirectives::default(), Settings::default());
        assert!(!serves_stale(
            Trouble::Unreachable,
            &anyone,
            &head,
            &now,
            false,
            at(1)
        ));
    }
}

#[test]
fn credentials_reuse_only_what_could_be_theirs_and_cookies_only_what_is_stated_fresh() {
    let plain = head("Cache-Control: max-age=9");
    assert_eq!(
        reuse_at(USER, &plain, 1),
        Reuse::Unusable(Reason::Authorization)
    );
    assert!(!may_share(
        &asked(USER),
        &plain,
        &Settings::default(),
        ARRIVAL
    ));
    assert_eq!(reuse_at(VISITOR, &plain, 1), Reuse::Fresh);
    assert!(may_share(
        &asked(VISITOR),
        &plain,
        &Settings::default(),
        ARRIVAL
    ));
    assert_eq!(
        reuse_at(USER, &head("Cache-Control: public, max-age=9"), 1),
        Reuse::Fresh
    );

    let guessed = head(&format!(
        "Cache-Control: public | Last-Modified: {}",
        date(-9000)
    ));
    let with_default = settings(|settings| settings.default_ttl = span(99).map(DefaultTtl::Fixed));
    for settings in [guessing(), with_default] {
        assert_eq!(reuse_with(&settings, "", &guessed, 1), Reuse::Fresh);
        for request in [USER, VISITOR] {
            assert_eq!(reuse_with(&settings, request, &guessed, 1), STALE);
            assert!(!may_share(&asked(request), &guessed, &settings, ARRIVAL));
        }
    }
    assert_eq!(reuse_with(&generous(), VISITOR, &guessed, 1), Reuse::Fresh);
    assert_eq!(reuse_with(&generous(), USER, &guessed, 1), STALE);
}

#[test]
fn anonymous_waiters_share_a_response_that_is_stale_at_once_unless_it_is_never_fresh() {
    let shares = |response| {
        may_share(
            &RequestDirectives::default(),
            &head(response),
            &Settings::default(),
            ARRIVAL,
        )
    };
    assert!(shares("Cache-Control: max-age=0, stale-while-revalidate=9"));
    assert!(!shares("Cache-Control: max-age=0 | ETag: \"a\""));
    assert!(!shares("ETag: \"a\""));
    assert!(shares("Cache-Control: max-age=9 | Age: 99"));
    assert!(!shares("Cache-Control: no-cache | ETag: \"a\""));
    assert!(!shares("Content-Type: text/html"));
}

#[test]
fn fields_named_by_private_or_no_cache_reach_only_the_client_that_fetched_them() {
    let head =
        head("Cache-Control: max-age=9, private=\"A, b\", no-cache=c | A: 1 | A: 2 | C: 3 | D: 4");
    assert_eq!(
        storability(&RequestDirectives::default(), &head, &Settings::default()),
        Ok(())
    );
    assert!(head.headers.contains_key("a"));
    assert!(!may_share(
        &RequestDirectives::default(),
        &head,
        &Settings::default(),
        ARRIVAL
    ));
    let stored = from_disk(&head);
    let names: Vec<_> = stored.headers.keys().collect();
    assert_eq!(names, ["cache-control", "d", "date"]);
    assert_eq!(reuse_at("", &stored, 1), Reuse::Fresh);
}

#[test]
fn credential_names_are_known_in_any_spelling() {
    let names = "authorization x-auth-user x-api-key apikey x-accesstoken private-token x-client-secret \
                 x-sessionid x-amz-security-token x-oauth cf-access-jwt-assertion x-password remote-user";
    for name in names.split_whitespace() {
        assert!(asked(&format!("{name}: a")).credentials, "{name}");
    }
}

#[test]
fn what_browsers_players_and_package_managers_always_send_is_no_credential() {
    let names = "host connection keep-alive user-agent accept accept-encoding accept-language referer \
                 priority dnt sec-gpc te upgrade-insecure-requests sec-ch-ua sec-ch-ua-mobile \
                 sec-ch-ua-platform sec-fetch-dest sec-fetch-mode sec-fetch-site sec-fetch-user \
                 sec-fetch-storage-access sec-purpose sec-websocket-key save-data x-requested-with \
                 x-client-data traceparent baggage x-playback-session-id cmcd-session icy-metadata \
                 npm-session npm-auth-type npm-command git-protocol if-range x-forwarded-for via";
    for name in names.split_whitespace() {
        assert!(!is_credential(&name.parse().unwrap()), "{name}");
        assert_eq!(
            asked(&format!("{name}: a")),
            RequestDirectives::default(),
            "{name}"
        );
    }
}

#[test]
fn the_deciding_header_shows_no_secret() {
    let request = headers("X-Api-Key: hidden | Cookie: hidden");
    let head = head("Set-Cookie: hidden | Cache-Control: private | Cache-Control: max-age=1");
    let decider = |reason| deciding_header(reason, &request, &head);
    assert_eq!(decider(Reason::Authorization).unwrap(), "x-api-key");
    assert_eq!(
        decider(Reason::Private).unwrap(),
        "cache-control: private, max-age=1"
    );
    assert!(
        Reason::iter()
            .filter_map(decider)
            .all(|text| !text.contains("hidden"))
    );
}
