//! The effect of each setting that a route or rule takes.

use crate::support::*;

/// `keys` apply under `/in/` only, so that each test can show the default beside them.
fn with_rule(origin: &Origin, keys: &str) -> Larder {
    Setup::new()
        .origin(origin)
        .config(format!("[[route]]\n[[route.rule]]\npath = '/in/*'\n{keys}"))
        .start()
}

fn ttl(hit: &Response) -> i64 {
    hit.cache_status("ttl").unwrap().parse().unwrap()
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
    assert!(ttl(&larder.get_hit("/in/a")) > 86_000);
    assert!(ttl(&larder.get_hit("/in/stated")) <= 3600);
    assert_eq!(larder.get("/in/error").detail(), Some("status"));
    assert_eq!(larder.get("/out").detail(), Some("no_freshness"));
}

#[test]
fn force_ttl_overrides_a_stated_lifetime() {
    let origin = Origin::always(Reply::ok("a").cache_control("max-age=0"));
    let larder = with_rule(&origin, "force_ttl = '1d'");
    assert!(ttl(&larder.get_hit("/in/a")) > 86_000);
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
    assert!(ttl(larder.get_hit("/in/404").assert_status(404)) <= 3600);
    assert!(ttl(larder.get_hit("/in/410").assert_status(410)) > 86_000);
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
    assert!(ttl(larder.get_hit("/in/a").assert_body("old")) < 0);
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
