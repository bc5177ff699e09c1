//! The keys that stand in front of a site: cookies by name, and who may ask for what.

use crate::support::*;

/// Takes `X-Forwarded-For` from the test, so that a request can come from anywhere.
fn behind_balancer(origin: &Origin, keys: &str) -> Larder {
    let top = "trusted_proxies = '127.0.0.1'\naccess_log = 'access.log'";
    let route = format!("[[route]]\norigin = '{}'", origin.url());
    Setup::new()
        .config(format!("{top}\n{route}\n{keys}"))
        .start()
}

fn from(address: &str, target: &str) -> Request {
    Request::get(target).with("X-Forwarded-For", address)
}

fn with_cookie(target: &str, cookie: &str) -> Request {
    Request::get(target).with("Cookie", cookie)
}

/// The reason is in `Cache-Status`, the log and the metrics, and `explain` foresees it.
#[track_caller]
fn assert_refused(
    larder: &Larder,
    request: Request,
    status: u16,
    reason: &str,
    explain: &[&str],
) -> Response {
    let count = || larder.metric("larder_refused_total", &[("limit", reason)]);
    let before = count();
    let response = larder.send(request);
    assert_eq!(response.assert_status(status).detail(), Some(reason));
    assert_eq!(count(), before + 1.0);
    wait_until("the log's line", || {
        let log = std::fs::read_to_string(larder.path("access.log")).unwrap();
        log.contains(&format!("reason={reason} "))
    });
    let said = larder
        .run([&["explain", "--json"], explain].concat())
        .json();
    assert_eq!(
        (said["decision"].as_str(), said["reason"].as_str()),
        (Some("refused"), Some(reason))
    );
    response
}

#[test]
fn visitors_who_differ_only_in_dropped_cookies_share_a_page() {
    let origin = Origin::always(Reply::fresh("page").with("Vary", "Cookie"));
    let larder = behind_balancer(&origin, "cookies = { drop = ['_ga*', 'seen'] }");
    larder.get_hit(with_cookie("/", "_ga=1; _ga_X=2;seen"));
    larder.send(with_cookie("/", "_ga=other")).assert_hit();
    larder.get("/").assert_hit();
    assert!(
        origin
            .requests()
            .iter()
            .all(|it| it.header("cookie").is_none())
    );

    let mixed = with_cookie("/", "_ga=1; id=a=b").with("Cookie", "seen_not=2; x_ga=3");
    larder.send(mixed).assert_miss();
    assert_eq!(
        origin.last_request().headers.all("cookie"),
        ["id=a=b; seen_not=2; x_ga=3"]
    );
    larder.send(Request::new("POST", "/").with("Cookie", "_ga=1"));
    assert_eq!(origin.last_request().header("cookie"), Some("_ga=1"));
}

#[test]
fn a_bypass_cookie_takes_its_request_past_the_cache_with_all_its_cookies() {
    let origin = Origin::start(|request| {
        let page = Reply::fresh(request.header("cookie").unwrap_or("public").to_owned());
        page.cache_control("public, max-age=60")
            .with("Set-Cookie", "a=b")
    });
    let keys = "strip_cookies = true\ncookies = { keep = [] }\nbypass_cookies = ['login_*']";
    let larder = behind_balancer(&origin, keys);
    larder
        .get_hit(with_cookie("/", "other=login_1"))
        .assert_body("public");
    for cookie in ["csrf=1; login_9=ann", "login_9=bob"] {
        let own = larder.send(with_cookie("/", cookie));
        assert_eq!(own.assert_body(cookie).detail(), Some("bypass_cookie"));
        assert_eq!(own.header("set-cookie"), Some("a=b"));
    }
    larder.get("/").assert_hit().assert_body("public");
    let said = larder
        .run(["explain", "--json", "/", "-H", "Cookie: login_1=x"])
        .json();
    assert_eq!(said["reason"], "bypass_cookie");
}

#[test]
fn allow_and_deny_hold_for_hits_and_judge_the_client_behind_a_trusted_proxy() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = behind_balancer(
        &origin,
        "allow = ['10.0.0.0/8', 'fd00::/8']\ndeny = '10.6.6.6'",
    );
    larder.get_hit(from("10.1.2.3", "/"));
    for address in ["fd00::1", "::ffff:10.1.2.3", "192.0.2.1, 10.1.2.3"] {
        larder.send(from(address, "/")).assert_hit();
    }
    for address in ["10.6.6.6", "192.0.2.1", "fe80::1"] {
        let explain = ["/", "--client", address];
        let claim = format!("10.1.2.3, {address}");
        assert_refused(&larder, from(&claim, "/"), 403, "address_denied", &explain);
    }
    assert_eq!(origin.total(), 1);
    larder.run(["warm", "/other"]).assert_success();

    let direct = Setup::new()
        .route(&origin.url(), "allow = '10.0.0.0/8'")
        .start();
    direct.send(from("10.1.2.3", "/")).assert_status(403);
}

#[test]
fn a_path_that_could_be_read_as_a_denied_one_is_denied() {
    let origin = Origin::always(Reply::fresh("a"));
    let by_rule = "[[route.rule]]\npath = '/admin{,/*}'\ndeny = 'all'".to_owned();
    let by_route = format!(
        "[[route]]\npath = '/admin'\norigin = '{}'\nallow = '10.0.0.1'",
        origin.url()
    );
    for keys in [by_rule, by_route] {
        let asked = origin.total();
        let larder = behind_balancer(&origin, &keys);
        for path in [
            "/admin",
            "/admin/a",
            "/%61dmin/a",
            "//admin/a",
            "/x/../admin/a",
            "/x/%2e%2e/admin/a",
            "/x/..%2fadmin/a",
            "/admin;x/a",
            "/./admin/a",
            "/admin%2fa",
            "/x\\..\\admin/a",
            "/%2561dmin/a",
            "/admin%00/a",
            "/ADMIN/a",
            "/%41dmin/a",
            "/x/../Admin/a",
            "/admin%3f",
        ] {
            assert_eq!(larder.get(path).status, 403, "{path} under {keys}");
        }
        assert_eq!(origin.total(), asked);
        for path in ["/open", "/Open/Admin", "/administrator/open", "//open;x"] {
            assert_eq!(larder.get(path).status, 200, "{path} under {keys}");
        }
    }
}

#[test]
fn a_rule_may_lift_its_routes_restrictions() {
    let origin = Origin::always(Reply::fresh("a"));
    let rule = "[[route.rule]]\npath = '/Public/*'\nallow = 'all'\nhttps_only = false";
    let larder = behind_balancer(
        &origin,
        &format!("allow = '10.0.0.1'\nhttps_only = true\n{rule}"),
    );
    larder.get("/Public/A").assert_status(200);
    larder.get("/Public/../a").assert_status(403);
}

#[test]
fn other_methods_get_405_and_neither_reach_the_origin_nor_invalidate() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = behind_balancer(&origin, "methods = ['get', 'POST']");
    larder.get_hit("/a");
    larder.send(Request::new("HEAD", "/a")).assert_hit();
    for method in ["PUT", "DELETE", "PURGE"] {
        let request = Request::new(method, "/a").with_body("b");
        let refusal = assert_refused(
            &larder,
            request,
            405,
            "method_denied",
            &["/a", "-X", method],
        );
        assert_eq!(refusal.header("allow"), Some("GET, POST, HEAD"));
    }
    let disguised = Request::new("POST", "/a").with("X_HTTP-Method-Override", "DELETE");
    larder.send(disguised).assert_status(405);
    larder.get("/a").assert_hit();
    assert_eq!(origin.total(), 1);
    larder.send(Request::new("POST", "/a")).assert_status(200);
}

#[test]
fn https_only_redirects_to_the_same_url_and_keeps_a_writes_method() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = behind_balancer(&origin, "https_only = true");
    larder.get_hit(Request::get("/a?b").with("X-Forwarded-Proto", "https"));
    for (method, status, host) in [("GET", 301, "site.test"), ("POST", 308, "site.test:80")] {
        let request = Request::new(method, "/a?b").with("Host", host);
        let moved = assert_refused(
            &larder,
            request,
            status,
            "https_only",
            &["http://site.test/a"],
        );
        assert_eq!(moved.header("location"), Some("https://site.test/a?b"));
    }
    larder
        .send(Request::get("/a?b").http_1_0())
        .assert_status(400);
    assert_eq!(
        larder.run(["explain", "--json", "/a?b"]).json()["decision"],
        "hit"
    );
    assert_eq!(origin.total(), 1);
}

#[test]
fn an_upload_past_max_upload_gets_413_whether_or_not_it_states_its_length() {
    for buffering in [false, true] {
        let origin = Origin::always(Reply::status(201));
        let keys = format!("max_upload = '100KiB'\nbuffer_uploads = {buffering}");
        let larder = behind_balancer(&origin, &keys);
        let put = Request::new("PUT", "/a");
        let too_long = put.clone().with("Content-Length", 100 * KIB + 1);
        let explain = ["/a", "-X", "PUT", "-H", "Content-Length: 102401"];
        assert_refused(
            &larder,
            too_long.with("Expect", "100-continue"),
            413,
            "upload_too_large",
            &explain,
        );

        let mut client = larder.connect();
        client.write(put.clone().with("Transfer-Encoding", "chunked"));
        client
            .wire
            .write_chunk(vec![0; 100 * KIB as usize + 1])
            .unwrap();
        assert_eq!(
            client.response().assert_status(413).detail(),
            Some("upload_too_large")
        );
        assert_eq!(origin.total(), 0);
        larder
            .send(put.with_body(Pattern::new("a", 1, 100 * KIB)))
            .assert_status(201);
    }
}

#[test]
fn keys_that_cannot_mean_what_they_say_are_refused_with_their_line() {
    for (keys, cause) in [
        (
            "allow = '10.0.0.0/8'\ndeny = 'all'",
            "larder.toml:3: `deny` covers all of `allow`",
        ),
        ("allow = []", "larder.toml:3: `allow` is an empty list"),
        (
            "deny = 'example.org'",
            "larder.toml:3: \"example.org\" is not an IP address",
        ),
        (
            "methods = 'GET, POST'",
            "larder.toml:3: \"GET, POST\" is not one method",
        ),
        (
            "bypass_cookies = '^wp.*'",
            "larder.toml:3: write a cookie's whole name",
        ),
        (
            "cookies = { keep = ['a'], drop = ['b'] }",
            "larder.toml:3: `cookies` takes at most 1",
        ),
        ("client_max_body_size = '1M'", "did you mean `max_upload`?"),
    ] {
        Setup::new()
            .route("http://origin.test", keys)
            .refusal()
            .assert_failure(cause);
    }
}

#[test]
fn a_last_slash_dot_or_space_dodges_no_restriction() {
    let origin = Origin::always(Reply::fresh("a"));
    let rule = "[[route.rule]]\npath = ['*.sql', '/secret.txt', '/admin/*']\ndeny = 'all'";
    let larder = behind_balancer(&origin, rule);
    let denied = "/db.sql/. /db.sql/%2e /db.sql/x/.. /db.sql%2f /db.sql// /DB.SQL./ /secret.txt/ \
        /secret.txt. /secret.txt%20 /secret.txt.%20. /secret.txt::$DATA /admin./ /admin%20/a \
        /admin:$I30:$INDEX_ALLOCATION/a /x/../Admin./a";
    for path in denied.split(' ') {
        assert_eq!(larder.get(path).status, 403, "{path}");
    }
    for path in ["/", "/open/", "/open.", "/secret.txt.bak", "/db.sql/a"] {
        assert_eq!(larder.get(path).status, 200, "{path}");
    }
}

#[test]
fn a_client_that_the_balancer_cannot_name_is_not_allowed() {
    let origin = Origin::always(Reply::fresh("a"));
    let rule = "[[route.rule]]\npath = '/inner'\nallow = '127.0.0.0/8'";
    let larder = behind_balancer(&origin, rule);
    for hops in ["unknown", "unknown, 127.0.0.1", "127.0.0.5, _hidden"] {
        larder.send(from(hops, "/inner")).assert_status(403);
        larder.send(from(hops, "/open")).assert_status(200);
    }
    larder.get("/inner").assert_status(200);
    larder
        .send(from("unknown, 127.0.0.5", "/inner"))
        .assert_status(200);
}

#[test]
fn no_spelling_of_a_host_misses_its_route() {
    let origin = Origin::always(Reply::fresh("a"));
    let inner = format!(
        "[[route]]\nhost = 'in.test'\norigin = '{}'\ndeny = 'all'",
        origin.url()
    );
    let larder = behind_balancer(&origin, &inner);
    for (hosts, status) in [
        (
            "in.test IN.test. in.test:80 in.test.:080 in.test:99999",
            403,
        ),
        (
            "in.test:x in.test:80:80 in.test.. .in.test in..test in.test: :80 [in.test] [::1 [::1]x in.test]",
            400,
        ),
        ("out.test my_site:8080 [::1] [::1]:80 127.0.0.1:80", 200),
    ] {
        for host in hosts.split(' ') {
            for name in ["Host", "X-Forwarded-Host"] {
                let response = larder.send(Request::get("/").with(name, host));
                assert_eq!(response.status, status, "{name}: {host}");
            }
        }
    }
}

#[test]
fn a_method_named_in_the_query_must_be_listed_too() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = behind_balancer(&origin, "methods = ['GET', 'POST', 'PUT']");
    for (query, status) in [
        ("_method=DELETE", 405),
        ("a=1&%5Fmethod=delete", 405),
        ("_method=PUT&_method=DELETE", 405),
        ("a=1;.method=DELETE", 405),
        ("_method=put", 200),
        ("payment_method=card", 200),
    ] {
        let response = larder.send(Request::new("POST", &format!("/x?{query}")));
        assert_eq!(response.status, status, "{query}");
    }
    larder.get("/x?_method=DELETE").assert_status(200);
}

#[test]
fn check_warns_of_a_shadowed_guard_and_of_unbounded_buffering() {
    let warnings = |keys: &str| {
        let text = format!("[[route]]\norigin = 'http://origin.test'\n{keys}");
        let config = larder::internals::config::Config::from_toml(&text, "larder.toml").unwrap();
        Vec::from_iter(config.warnings.iter().map(ToString::to_string)).concat()
    };
    let (plain, deny) = ("compress = true", "deny = 'all'");
    for (first, its_keys, second, keys, is_shadowed) in [
        ("/a/*", plain, "/a/b/*", deny, true),
        (
            "/a/*",
            "allow = '10.0.0.1'",
            "/a/b{,/*}",
            "authorize = 'origin'",
            true,
        ),
        ("*.{css,js}", plain, "/admin{,/*}", deny, true),
        ("/a/*", plain, "*.sql", deny, true),
        ("/a/b/*", plain, "/a/*", deny, false),
        ("/a/*", deny, "/a/b/*", deny, false),
        ("/a/*", plain, "/b/*", deny, false),
        ("/a/*", deny, "/a/b/*", plain, false),
    ] {
        let rule = |path, keys| format!("[[route.rule]]\npath = '{path}'\n{keys}\n");
        let said = warnings(&(rule(first, its_keys) + &rule(second, keys)));
        let warns = said.contains("larder.toml:7: this rule does not guard");
        assert_eq!(warns, is_shadowed, "{first}, {second}: {said}");
    }
    assert!(warnings("buffer_uploads = true").contains("larder.toml:3: with no `max_upload`"));
    assert_eq!(warnings("buffer_uploads = true\nmax_upload = '1MiB'"), "");
}
