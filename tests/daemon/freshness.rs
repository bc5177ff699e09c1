//! Lifetimes, revalidation and stale copies, as a client sees them.

use crate::support::*;

/// Stale from the moment it arrives, so that no test has to wait.
fn expired(body: &str, directives: &str) -> Reply {
    let reply = Reply::ok(body).cache_control(&format!("max-age=60, {directives}"));
    reply.with("Age", 70).with("ETag", format!("\"{body}\""))
}

fn number(text: Option<&str>) -> i64 {
    text.unwrap().parse().unwrap()
}

#[test]
fn a_get_after_a_head_has_its_body() {
    let origin = Origin::always(Reply::fresh("body"));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for is_hit in [false, true] {
        let head = client.send(Request::new("HEAD", "/a"));
        assert_eq!(
            (head.header("content-length"), head.is_hit()),
            (Some("4"), is_hit)
        );
        client.send("/a").assert_status(200).assert_body("body");
    }
}

#[test]
fn a_conditional_first_request_stores_the_whole_response() {
    let body = Pattern::new("a", 1, 600 * KIB);
    let origin = Origin::start(move |request| Reply::file(request, body));
    let larder = Larder::start(&origin);
    let conditional = Request::get("/a").with("If-None-Match", body.etag());
    let response = larder.send(conditional.clone());
    assert_eq!(
        response.assert_status(304).header("etag"),
        Some(&*body.etag())
    );
    larder.get("/a").assert_status(200).assert_body(body);
    larder.send(conditional).assert_status(304);
    assert_eq!(origin.total(), 1);
}

#[test]
fn a_304_for_a_stale_entry_gives_a_plain_client_the_stored_body_and_the_new_headers() {
    let not_modified = Reply::status(304)
        .cache_control("max-age=3600")
        .with("X-Edition", 2);
    let origin = Origin::in_turn([expired("body", "").with("X-Edition", 1), not_modified]);
    let mut larder = Larder::start(&origin);
    larder.get("/a");
    let response = larder.get("/a");
    response.assert_status(200).assert_body("body");
    assert_eq!(
        origin.last_request().header("if-none-match"),
        Some("\"body\"")
    );
    assert_eq!(
        (response.forwarded(), response.cache_status("fwd-status")),
        (Some("stale"), Some("304"))
    );
    larder.restart();
    assert_eq!(
        larder
            .get("/a")
            .assert_hit()
            .assert_body("body")
            .header("x-edition"),
        Some("2")
    );
}

#[test]
fn a_304_that_names_another_version_is_followed_by_a_full_fetch() {
    let origin = Origin::always(expired("old", ""));
    let larder = Larder::start(&origin);
    larder.get("/a");
    origin.switch_to(|request| match request.header("if-none-match") {
        Some(_) => Reply::status(304).with("ETag", "\"new\""),
        None => Reply::fresh("new"),
    });
    larder.get("/a").assert_status(200).assert_body("new");
}

#[test]
fn age_from_upstream_counts_against_the_lifetime() {
    let origin = Origin::in_turn([
        Reply::fresh("old").with("Age", 3599),
        Reply::fresh("new").with("Age", 100),
    ]);
    let larder = Larder::start(&origin);
    larder.get("/a").assert_body("old");
    wait_until("the second to pass", || larder.get("/a").text() == "new");
    let hit = larder.get_hit("/a");
    let (age, ttl) = (number(hit.header("age")), number(hit.cache_status("ttl")));
    assert!(age >= 100 && age + ttl == 3600, "{hit:?}");
}

#[test]
fn a_request_after_a_response_has_ended_is_not_answered_by_its_fill() {
    let origin = Origin::always(Reply::status(500));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for (directive, lifetime) in [("public", "max-age=0"), ("no-cache", "max-age=3600")] {
        for version in 0..10 {
            let body = Pattern::new(directive, version, 300 * KIB);
            origin.switch_to(move |request| Reply::file(request, body).cache_control(lifetime));
            client
                .send(Request::get("/a").with("Cache-Control", directive))
                .assert_body(body);
        }
    }
}

#[test]
fn a_client_can_force_revalidation_unless_the_route_ignores_it() {
    let body = Pattern::new("a", 1, 10);
    let origin = Origin::start(move |request| Reply::file(request, body));
    let config = "[[route]]\n[[route.rule]]\npath = '/ignoring'\nignore_client_no_cache = true";
    let larder = Setup::new().origin(&origin).config(config).start();
    for (path, forwarded) in [("/obeying", Some("request")), ("/ignoring", None)] {
        larder.get_hit(path);
        for directive in ["no-cache", "max-age=0"] {
            let response = larder.send(Request::get(path).with("Cache-Control", directive));
            assert_eq!(response.assert_body(body).forwarded(), forwarded);
        }
    }
    assert_eq!(origin.body_bytes(), 20);
}

#[test]
fn stale_while_revalidate_answers_at_once_and_refreshes_once() {
    let origin = Origin::always(expired("old", "stale-while-revalidate=600"));
    let larder = Larder::start(&origin);
    larder.get("/a");
    let gate = Gate::new();
    let held = gate.clone();
    origin.switch_to(move |_| {
        held.pass();
        Reply::fresh("new")
    });
    wait_until("a refresh to begin", || {
        larder.get("/a").assert_body("old");
        gate.arrivals() > 0
    });
    for _ in 0..5 {
        assert!(
            number(
                larder
                    .get("/a")
                    .assert_hit()
                    .assert_body("old")
                    .cache_status("ttl")
            ) < 0
        );
    }
    gate.open();
    wait_until("the new copy", || larder.get("/a").text() == "new");
    assert_eq!(origin.total(), 2);
}

#[test]
fn a_no_store_request_does_not_cost_others_their_stale_copy() {
    let origin =
        Origin::start(|request| expired("old", "stale-while-revalidate=600").honouring(request));
    let larder = Larder::start(&origin);
    larder.get("/a");
    for _ in 0..20 {
        larder
            .send(Request::get("/a").with("Cache-Control", "no-store"))
            .assert_hit();
    }
}

#[test]
fn an_origin_error_is_covered_only_where_stale_if_error_allows() {
    let origin = Origin::start(|request| expired("old", &request.target[1..]));
    let larder = Larder::start(&origin);
    let cases = [
        ("/stale-if-error=600", 200),
        ("/stale-if-error=5", 503),
        ("/public", 503),
    ];
    for (path, _) in cases {
        larder.get(path);
    }
    origin.switch_to(|_| Reply::status(503));
    for (path, status) in cases.repeat(2) {
        assert_eq!(
            larder
                .get(path)
                .assert_status(status)
                .cache_status("fwd-status"),
            Some("503")
        );
    }
    origin.switch_to(|_| Reply::status(404));
    larder.get("/stale-if-error=600").assert_status(404);
    origin.stop();
    larder.get("/stale-if-error=600").assert_status(502);
}

#[test]
fn an_origin_that_hangs_up_times_out_or_refuses_is_covered_unless_it_forbade_that() {
    let origin = Origin::start(|request| expired("old", &request.target[1..]));
    let mut larder = Larder::start(&origin);
    let forbidding = [
        "/must-revalidate",
        "/proxy-revalidate",
        "/no-cache",
        "/s-maxage=60",
    ];
    for path in forbidding.iter().chain(&["/public"]) {
        assert!(larder.get(path).is_stored());
    }
    let check = |larder: &Larder, status| {
        let response = larder.get("/public");
        assert_eq!(response.assert_body("old").detail(), Some("origin_error"));
        for path in forbidding {
            larder.get(path).assert_status(status);
        }
    };
    origin.switch_to(|_| Reply::hang_up());
    check(&larder, 502);
    larder.setup = larder.setup.clone().config("[[route]]\ntimeout = '100ms'");
    larder.restart();
    origin.switch_to(|_| Reply::hang());
    check(&larder, 504);
    origin.stop();
    check(&larder, 502);
}

#[test]
fn only_if_cached_never_reaches_the_origin() {
    let origin = Origin::always(Reply::fresh("body"));
    let larder = Larder::start(&origin);
    let request = Request::get("/a").with("Cache-Control", "only-if-cached");
    larder.send(request.clone()).assert_status(504);
    assert_eq!(origin.total(), 0);
    larder.get_hit("/a");
    larder.send(request).assert_body("body");
}

#[test]
fn a_write_drops_its_location_and_a_fill_that_began_before_it() {
    let gate = Gate::new();
    let origin = Origin::in_turn([
        Reply::fresh("old list"),
        Reply::fresh("old item").pause_at(4, &gate),
        Reply::status(303).with("Location", "/list"),
        Reply::fresh("new"),
    ]);
    let larder = Larder::start(&origin);
    larder.get_hit("/list");
    let mut early = larder.connect();
    early.begin("/item");
    larder
        .send(Request::new("PUT", "/item").with_body("new"))
        .assert_status(303);
    larder.get("/item").assert_body("new");
    gate.open();
    early.expect_rest("old item");
    larder.get("/item").assert_body("new");
    larder.get("/list").assert_body("new");
}
