//! The effect of each setting that a route or rule takes.

use crate::support::*;

/// `keys` apply under `/in/` only, so that each test can show the default beside them.
fn with_rule(origin: &Origin, keys: &str) -> Larder {
    Setup::new()
        .origin(origin)
        .config(format!("[[route]]\n[[route.rule]]\npath = '/in/*'\n{keys}"))
        .start()
}

/// Stored, and stale from the start.
fn expired(body: &'static str) -> Reply {
    Reply::ok(body)
        .cache_control("max-age=10")
        .with("Age", 20)
        .with("ETag", "\"1\"")
}

/// Waits until a stale copy is there to be used.
fn store_expired(larder: &Larder, origin: &Origin, target: &str) {
    wait_until("a revalidation", || {
        larder.get(target);
        origin.last_request().header("if-none-match").is_some()
    });
}

#[test]
fn default_ttl_covers_only_what_states_no_lifetime() {
    let origin = Origin::start(|request| match request.path() {
        "/in/stated" => Reply::fresh("a"),
        "/in/error" => Reply::status(500),
        _ => Reply::ok("a"),
    });
    let larder = with_rule(&origin, "default_ttl = '1d'");
    assert!(larder.get_hit("/in/a").ttl() > 86_000);
    assert!(larder.get_hit("/in/stated").ttl() <= 3600);
    assert_eq!(larder.get("/in/error").detail(), Some("status"));
    assert_eq!(larder.get("/out").detail(), Some("no_freshness"));
}

#[test]
fn force_ttl_overrides_a_stated_lifetime() {
    let origin = Origin::always(Reply::ok("a").cache_control("max-age=0"));
    let larder = with_rule(&origin, "force_ttl = '1d'");
    assert!(larder.get_hit("/in/a").ttl() > 86_000);
    assert!(!larder.get("/out").is_stored());
}

#[test]
fn a_forced_ttl_never_stores_what_is_private() {
    let origin = Origin::start(|request| match request.path() {
        "/in/private" => Reply::ok("mine").cache_control("private"),
        "/in/no_store" => Reply::ok("mine").cache_control("no-store"),
        _ => Reply::ok("mine").with("Set-Cookie", "id=1"),
    });
    let larder = with_rule(&origin, "force_ttl = '1d'\nsame_for_everyone = true");
    for reason in ["private", "no_store", "set_cookie"] {
        let target = format!("/in/{reason}");
        for _ in 0..3 {
            assert_eq!(larder.get(&target).assert_miss().detail(), Some(reason));
        }
        assert_eq!(origin.count(&target), 3);
    }
}

#[test]
fn status_ttl_takes_the_narrowest_range() {
    let origin = Origin::start(|request| {
        Reply::status(request.path().rsplit('/').next().unwrap().parse().unwrap())
    });
    let larder = with_rule(&origin, "status_ttl = { 4xx = '1d', 404 = '1h' }");
    assert!(larder.get_hit("/in/404").assert_status(404).ttl() <= 3600);
    assert!(larder.get_hit("/in/410").assert_status(410).ttl() > 86_000);
    assert!(!larder.get("/in/500").is_stored());
    assert!(!larder.get("/out/404").is_stored());
}

#[test]
fn stale_while_revalidate_answers_before_the_origin_does() {
    let origin = Origin::always(expired("old"));
    let larder = with_rule(&origin, "stale_while_revalidate = '1h'");
    let gate = Gate::new();
    larder.get("/in/a");
    let held = gate.clone();
    origin.switch_to(move |_| {
        held.pass();
        Reply::fresh("new")
    });
    assert!(larder.get_hit("/in/a").assert_body("old").ttl() < 0);
    gate.open();
    wait_until("the refresh", || larder.get("/in/a").text() == "new");
}

#[test]
fn stale_if_error_hides_a_server_error() {
    let origin = Origin::always(expired("old"));
    let larder = with_rule(&origin, "stale_if_error = '1h'");
    store_expired(&larder, &origin, "/in/a");
    store_expired(&larder, &origin, "/out");
    origin.switch_to(|_| Reply::status(500));
    larder.get("/in/a").assert_status(200).assert_body("old");
    larder.get("/out").assert_status(500);
}

#[test]
fn stale_if_unreachable_can_be_turned_off() {
    let origin = Origin::always(expired("old"));
    let larder = with_rule(&origin, "stale_if_unreachable = 0");
    store_expired(&larder, &origin, "/in/a");
    store_expired(&larder, &origin, "/out");
    origin.stop();
    assert!(larder.get("/in/a").status >= 502);
    larder.get("/out").assert_body("old");
}

#[test]
fn bypass_holds_in_every_spelling_of_the_path() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = with_rule(&origin, "bypass = true");
    for target in [
        "/in/a",
        "/%69n/a",
        "//in/a",
        "/x/../in/a",
        "/in;x/a",
        "/in%2fa",
    ] {
        larder.get(target);
        assert_eq!(larder.get(target).detail(), Some("bypass"), "{target}");
        assert_eq!(origin.count(target), 2);
    }
    larder.get_hit("/out");
}

#[test]
fn what_leaves_the_key_also_leaves_the_origin_request() {
    for (setting, first, second, sent) in [
        ("'drop'", "?a=1", "?b=2", ""),
        ("'sort'", "?b=2&a=1", "?a=1&b=2", "?a=1&b=2"),
        ("{ keep = ['v'] }", "?x=1&v=2", "?v=2&y", "?v=2"),
        (
            "{ drop = 'utm_*' }",
            "?b=1&utm_a=1&a",
            "?utm_b=2&b=1&a",
            "?b=1&a",
        ),
    ] {
        let origin = Origin::start(|request| Reply::fresh(request.target.clone()));
        let larder = with_rule(&origin, &format!("query = {setting}"));
        larder.get_hit(format!("/in/a{first}").as_str());
        larder
            .get(&format!("/in/a{second}"))
            .assert_hit()
            .assert_body(format!("/in/a{sent}"));
        larder
            .get(&format!("/out{first}"))
            .assert_body(format!("/out{first}"));
    }
}

#[test]
fn strip_cookies_works_in_both_directions() {
    let origin = Origin::start(|request| {
        Reply::fresh(request.header("cookie").unwrap_or("anonymous").to_owned())
            .with("Set-Cookie", "id=2")
    });
    let larder = with_rule(&origin, "strip_cookies = true");
    let visit = |target| Request::get(target).with("Cookie", "id=1");
    for response in [larder.send(visit("/in/a")), larder.get_hit(visit("/in/a"))] {
        assert_eq!(response.assert_body("anonymous").header("set-cookie"), None);
    }
    assert_eq!(
        larder
            .send(visit("/out"))
            .assert_body("id=1")
            .header("set-cookie"),
        Some("id=2")
    );
}

#[test]
fn same_for_everyone_shares_its_own_paths_and_no_trick_adds_others() {
    let origin = Origin::start(|request| {
        Reply::fresh(
            request
                .header("authorization")
                .unwrap_or("nobody")
                .to_owned(),
        )
    });
    let larder = with_rule(&origin, "same_for_everyone = true\nforce_ttl = '1h'");
    let as_member = |target| Request::get(target).with("Authorization", "member");
    larder.get_hit(as_member("/in/a"));
    larder.get("/in/a").assert_hit().assert_body("member");
    for target in [
        "/me",
        "/in/../me",
        "/in/%2e%2e/me",
        "/in/..%2fme",
        "/in/..;/me",
        "/in/%252e%252e/me",
    ] {
        assert_eq!(
            larder.send(as_member(target)).detail(),
            Some("authorization"),
            "{target}"
        );
        larder.get(target).assert_body("nobody");
        assert_eq!(
            origin.count(target),
            2,
            "the origin gets the path as it came"
        );
    }
}

#[test]
fn ignore_client_no_cache_keeps_a_refresh_from_the_origin() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = with_rule(&origin, "ignore_client_no_cache = true");
    for (target, fetches) in [("/in/a", 1), ("/out", 2)] {
        larder.get_hit(target);
        larder.send(Request::get(target).with("Cache-Control", "no-cache"));
        assert_eq!(origin.count(target), fetches);
    }
}

#[test]
fn headers_are_set_and_removed_without_changing_what_is_stored() {
    let origin = Origin::always(Reply::fresh("a").with("Server", "inner"));
    let larder = with_rule(
        &origin,
        "request_headers = { Tenant = 'ours', Referer = '' }\nresponse_headers = { Cache-Control = 'no-store', Server = '' }",
    );
    let request = Request::get("/in/a")
        .with("Tenant", "theirs")
        .with("Referer", "http://a.test/");
    for response in [larder.send(request), larder.get_hit("/in/a")] {
        assert_eq!(response.headers.all("cache-control"), ["no-store"]);
        assert_eq!(response.header("server"), None);
    }
    let sent = origin.last_request();
    assert_eq!(
        (sent.headers.all("tenant"), sent.header("referer")),
        (vec!["ours"], None)
    );
    assert_eq!(larder.get("/out").header("server"), Some("inner"));
}

#[test]
fn an_odd_path_gets_the_rule_that_all_its_readings_pick() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = with_rule(&origin, "bypass = true");
    for target in ["/@scope%2fname", "/resize/http://a.test/b", "/./a;v=1"] {
        larder.get_hit(target);
        assert_eq!(origin.last_request().target, target);
    }
}

#[test]
fn an_odd_path_lives_no_longer_than_its_shortest_reading() {
    let origin = Origin::start(|request| match request.path() {
        "/./in/unconfirmed" => Reply::ok("a").cache_control("no-cache"),
        _ => Reply::fresh("a"),
    });
    let larder = with_rule(&origin, "force_ttl = '100s'");
    for target in ["/./in/a", "//in/a", "/in/../a", "/in/%ff"] {
        assert!(larder.get_hit(target).ttl() <= 100, "{target}");
    }
    assert!(!larder.get("/./in/unconfirmed").is_stored());
}

#[test]
fn an_odd_path_gets_no_lifetime_header_that_one_reading_would_not() {
    let origin = Origin::always(Reply::fresh("a"));
    let keys = "response_headers = { Cache-Control = 'max-age=9999', Access-Control-Allow-Origin = '*', X-Frame-Options = 'DENY' }
        [[route.rule]]\npath = '/me/*'\nresponse_headers = { Cache-Control = 'no-cache', Access-Control-Allow-Origin = '' }";
    let larder = Setup::new().route(&origin.url(), keys).start();
    let edited = |target| {
        let response = larder.get(target);
        [
            "cache-control",
            "access-control-allow-origin",
            "x-frame-options",
        ]
        .map(|name| response.headers.all(name).concat())
    };
    assert_eq!(edited("/./me/a"), ["no-store", "", "DENY"]);
    assert_eq!(edited("/./a"), ["max-age=9999", "*", "DENY"]);
}

#[test]
fn strip_cookies_leaves_writes_and_upgrades_their_sessions() {
    let origin = Origin::start(|request| {
        Reply::ok(request.header("cookie").unwrap_or("anonymous").to_owned())
            .with("Set-Cookie", "id=2")
    });
    let larder = with_rule(&origin, "strip_cookies = true");
    let writes = ["POST", "PUT", "DELETE", "PROPFIND"].map(|method| Request::new(method, "/in/a"));
    let upgrade = Request::get("/in/a")
        .with("Connection", "upgrade")
        .with("Upgrade", "websocket");
    for request in writes.into_iter().chain([upgrade]) {
        let response = larder.send(request.with("Cookie", "id=1"));
        assert_eq!(
            response.assert_body("id=1").header("set-cookie"),
            Some("id=2")
        );
    }
}

const LONG_LIFE: &str = "[route.rule.response_headers]
    Cache-Control = 'public, max-age=31536000'
    Expires = 'Fri, 01 Jan 2100 00:00:00 GMT'
    CDN-Cache-Control = 'max-age=31536000'
    Surrogate-Control = 'max-age=31536000'
    X-Frame-Options = 'DENY'";

fn lifetime_headers(response: &Response) -> Vec<&str> {
    assert_eq!(response.header("x-frame-options"), Some("DENY"));
    let names = [
        "cache-control",
        "expires",
        "cdn-cache-control",
        "surrogate-control",
    ];
    names
        .iter()
        .flat_map(|name| response.headers.all(name))
        .collect()
}

#[test]
fn lifetime_headers_go_on_successes_only() {
    let origin = Origin::start(|request| match request.path()[4..].parse() {
        Ok(status) => Reply::status(status).cache_control("max-age=5"),
        Err(_) => Reply::file(request, Pattern::new("a", 1, KIB)),
    });
    let larder = with_rule(&origin, LONG_LIFE);
    let whole = larder.get_hit("/in/a");
    let asking = |name, value| larder.send(Request::get("/in/a").with(name, value));
    let part = asking("Range", "bytes=0-9");
    let unchanged = asking("If-None-Match", whole.header("etag").unwrap());
    for (response, status) in [(&whole, 200), (&part, 206), (&unchanged, 304)] {
        let headers = lifetime_headers(response.assert_status(status));
        assert_eq!((headers[0], headers.len()), ("public, max-age=31536000", 4));
    }
    assert!(lifetime_headers(asking("Range", "bytes=9999-").assert_status(416)).is_empty());
    for target in ["/in/302", "/in/403", "/in/404", "/in/503"] {
        for response in [larder.get(target), larder.get_hit(target)] {
            assert_eq!(lifetime_headers(&response), ["max-age=5"], "{target}");
        }
    }
}

#[test]
fn lifetime_headers_never_make_one_users_answer_public() {
    let origin = Origin::start(|request| match request.path() {
        "/in/private" => Reply::ok("a").cache_control("private"),
        "/in/no_store" => Reply::ok("a").cache_control("no-store"),
        "/in/cookie" => Reply::ok("a").with("Set-Cookie", "id=1"),
        _ => Reply::ok("a"),
    });
    let larder = with_rule(&origin, LONG_LIFE);
    assert_eq!(lifetime_headers(&larder.get("/in/private")), ["private"]);
    assert_eq!(lifetime_headers(&larder.get("/in/no_store")), ["no-store"]);
    assert!(lifetime_headers(&larder.get("/in/cookie")).is_empty());
    for name in ["Cookie", "Authorization"] {
        let mine = larder.send(Request::get("/in/mine").with(name, "id=1"));
        assert_eq!(lifetime_headers(&mine), ["private, max-age=31536000"]);
    }
}

#[test]
fn a_ban_on_caching_reaches_errors_and_lifts_none_of_the_origins() {
    let origin = Origin::start(|request| match request.path() {
        "/in/private" => Reply::ok("a").cache_control("private"),
        _ => Reply::status(404).cache_control("max-age=60"),
    });
    let larder = with_rule(&origin, "response_headers.Cache-Control = 'no-cache'");
    assert_eq!(
        larder.get("/in/absent").headers.all("cache-control"),
        ["no-cache"]
    );
    assert_eq!(
        larder.get("/in/private").headers.all("cache-control"),
        ["private", "no-cache"]
    );
}

#[test]
fn a_wildcard_removes_a_family_of_headers_but_none_that_frames_the_message() {
    let reply = Reply::fresh("a")
        .with("X-Amz-Meta-Owner", "1")
        .with("X-Amz-Meta-Path", "2");
    let origin = Origin::always(reply.with("X-Amz-Id", "3").with("Content-Language", "en"));
    let larder = with_rule(
        &origin,
        "request_headers = { 'X-Debug-*' = '', 'H*' = '' }
         response_headers = { 'x-amz-meta-*' = '', X-Amz-Meta-Path = 'ours', 'Content-*' = '' }",
    );
    let response = larder.send(Request::get("/in/a").with("X-Debug-Sql", "1"));
    let names = [
        "x-amz-meta-owner",
        "x-amz-meta-path",
        "x-amz-id",
        "content-language",
    ];
    assert_eq!(
        names.map(|name| response.header(name)),
        [None, Some("ours"), Some("3"), None]
    );
    let sent = origin.last_request();
    assert!(sent.header("x-debug-sql").is_none() && sent.header("host").is_some());
    let part = larder.get_hit(Request::get("/in/a").with("Range", "bytes=0-0"));
    assert_eq!(part.header("content-range"), Some("bytes 0-0/1"));
}
