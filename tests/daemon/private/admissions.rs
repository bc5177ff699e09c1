//! When a client is checked, and what its admission covers.

use super::*;

#[test]
fn each_user_is_checked_once_and_the_body_is_fetched_once_whatever_the_origin_says_of_sharing() {
    for said in [
        "private",
        "private, max-age=600",
        "public, s-maxage=600, stale-while-revalidate=600",
    ] {
        let origin = repository(said);
        let larder = front(&origin, "");
        larder.get_hit(user("first")).assert_body(file());
        let asked = origin.total();
        for name in 0..10 {
            let checked = larder.send(user(name));
            assert_eq!(
                checked.assert_body(file()).cache_status("fwd-status"),
                Some("304")
            );
            // On either worker.
            for mut client in [(); 3].map(|()| larder.connect()) {
                let part = client.send(user(name).with("Range", "bytes=5-9"));
                part.assert_hit().assert_body(file().part(5..10));
            }
        }
        assert_eq!(origin.total(), asked + 10, "{said}");
        assert_eq!(origin.body_bytes(), file().length());
        assert_strangers_get(&larder, 403);
        larder.send(user(0)).assert_hit();
    }
}

#[test]
fn an_admission_covers_one_method_address_and_set_of_headers() {
    let origin = repository("private");
    let route = format!("[[route]]\norigin = '{}'\n{AUTHORIZE}", origin.url());
    let larder = Setup::new()
        .config(format!("trusted_proxies = '127.0.0.1'\n{route}"))
        .start();
    larder.get_hit(user("ann"));
    for other in [
        Request {
            method: "HEAD".to_owned(),
            ..user("ann")
        },
        user("ann").with("X-Forwarded-For", "192.0.2.1"),
        user("ann").with("X-Tenant", "other"),
        user("ann").with("Cookie", "a=b"),
    ] {
        larder.send(other.clone()).assert_status(200).assert_miss();
        assert_eq!(origin.last_request().method, other.method);
        larder.send(other).assert_hit();
    }
}

#[test]
fn a_header_that_the_route_removes_does_not_tell_requests_apart() {
    let origin = repository("private");
    let larder = front(&origin, "request_headers = { 'X-Trace-*' = '' }");
    larder.get_hit(user("ann").with("X-Trace-Id", 1));
    larder.send(user("ann").with("X-Trace-Id", 2)).assert_hit();
}

#[test]
fn a_refusal_does_not_show_whether_the_object_is_stored() {
    let origin = repository("private");
    let larder = front(&origin, "");
    let before = larder.send(user("eve"));
    before.assert_status(403);
    larder.get_hit(user("ann"));
    assert_eq!(
        larder
            .send(user("eve"))
            .assert_status(403)
            .header("cache-status"),
        before.header("cache-status")
    );
}

#[test]
fn a_request_with_no_credential_is_checked_every_time_and_so_is_a_copy_that_is_never_fresh() {
    for (said, request) in [
        ("max-age=600", Request::get("/file")),
        ("no-cache", user("ann")),
    ] {
        let origin = Origin::start(move |request| {
            Reply::tagged(file()).cache_control(said).honouring(request)
        });
        let larder = front(&origin, "");
        for _ in 0..4 {
            larder
                .send(request.clone())
                .assert_miss()
                .assert_body(file());
        }
        assert_eq!((origin.total(), origin.body_bytes()), (4, file().length()));
    }
}

#[test]
fn a_revoked_user_is_refused_once_authorize_ttl_has_passed_and_the_others_hit_again() {
    let origin = repository("private");
    let larder = front(&origin, "authorize_ttl = '1s'");
    larder.get_hit(user("ann"));
    origin.switch_to(|request| match request.header("authorization") {
        Some("Bearer ann") => Reply::status(404),
        _ => guarded(request, Reply::tagged(file())),
    });
    wait_until("the refusal", || larder.send(user("ann")).status == 404);
    larder.get_hit(user("bob")).assert_body(file());
    larder.run(["purge", "--soft", "/file"]).assert_success();
    larder.send(user("bob")).assert_miss();
    larder.get_hit(user("bob"));
    assert_eq!(origin.body_bytes(), file().length());
}

#[test]
fn waiters_of_a_cold_fill_are_each_checked_even_behind_refused_ones() {
    let (asking, sending) = (Gate::new(), Gate::new());
    let gates = (asking.clone(), sending.clone());
    let origin = Origin::start(move |request| {
        gates.0.pass();
        match request.target.contains("sig=good") {
            true => Reply::tagged(file())
                .pause_at(MIB, &gates.1)
                .honouring(request),
            false => Reply::status(403),
        }
    });
    let larder = front(&origin, "");
    let mut strangers = larder.crowd(1, "/file?sig=bad");
    asking.await_arrivals(1);
    let members =
        Vec::from_iter((0..30).flat_map(|name| larder.crowd(1, format!("/file?sig=good{name}"))));
    strangers.extend(larder.crowd(3, "/file"));
    asking.open();
    for mut client in strangers {
        client.response().assert_status(403);
    }
    let members = Vec::from_iter(members.into_iter().map(|mut client| {
        client.head().assert_status(200);
        client
    }));
    larder.get("/file?sig=late").assert_status(403);
    sending.open();
    for mut client in members {
        client.expect_rest(file());
    }
    assert_eq!(origin.body_bytes(), file().length());
}

#[test]
fn a_check_asks_by_etag_alone_and_its_cookie_reaches_only_its_own_client() {
    let origin = Origin::start(|request| {
        let reply = Reply::tagged(file()).with("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT");
        let reply = reply.with("Vary", "Authorization, Cookie");
        match request.header("authorization") {
            Some("Bearer bob") => reply.with("Set-Cookie", "bob=1").honouring(request),
            _ => reply.honouring(request),
        }
    });
    let larder = front(&origin, "");
    larder.get_hit(user("ann"));
    let own = larder.send(user("bob").with("If-Modified-Since", "Mon, 01 Jan 2001 00:00:00 GMT"));
    assert_eq!(own.assert_body(file()).header("set-cookie"), Some("bob=1"));
    assert_eq!(origin.last_request().header("if-modified-since"), None);
    assert_eq!(
        larder.send(user("ann")).assert_hit().header("set-cookie"),
        None
    );
    assert_eq!(origin.body_bytes(), file().length());
}
