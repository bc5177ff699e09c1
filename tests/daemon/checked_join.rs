//! Many clients of a response that the origin must confirm for each: many small requests, one body.

use crate::support::*;

fn user(name: impl std::fmt::Display) -> Request {
    Request::get("/file").with("X-User-Id", name)
}

fn guarded(request: &Request, file: Reply) -> Reply {
    match request.header("x-user-id") {
        Some("eve") => Reply::status(403),
        _ => file.cache_control("no-cache").honouring(request),
    }
}

#[test]
fn two_hundred_clients_of_a_cold_no_cache_file_cost_one_body_and_a_refused_one_gets_none() {
    let (body, gate) = (Pattern::new("file", 1, 100_000_000), Gate::new());
    let held = gate.clone();
    let origin =
        Origin::start(move |request| guarded(request, Reply::tagged(body).pause_at(MIB, &held)));
    let larder = Larder::start(&origin);
    let mut clients = Vec::from_iter((0..200).map(|_| larder.connect()));
    for (name, client) in clients.iter_mut().enumerate() {
        client.write(user(name));
    }
    for client in &mut clients {
        client.head().assert_status(200);
    }
    larder.send(user("eve")).assert_status(403).assert_body("");
    assert_eq!(origin.total(), 201);
    gate.open();
    // All are checked over the part that they joined, and a few to the end.
    for (number, mut client) in clients.into_iter().enumerate() {
        match number % 50 {
            0 => client.expect_rest(body),
            _ => client.expect(body.part(0..2 * MIB)),
        }
    }
    assert_eq!(origin.body_bytes(), body.length());
}

#[test]
fn a_changed_file_costs_one_body_too_even_if_the_first_to_ask_is_refused() {
    let [old, new] = [1, 2].map(|version| Pattern::new("file", version, 2 * MIB));
    let origin = Origin::start(move |request| guarded(request, Reply::tagged(old)));
    let larder = Larder::start(&origin);
    larder.send(user("ann")).assert_body(old);
    larder.send(user("ann")).assert_body(old);
    let gate = Gate::new();
    let held = gate.clone();
    origin.switch_to(move |request| {
        held.pass();
        guarded(request, Reply::tagged(new))
    });
    let strangers = larder.crowd(5, user("eve"));
    gate.await_arrivals(1);
    let members = larder.crowd(20, user("bob"));
    gate.open();
    for mut client in strangers {
        client.response().assert_status(403);
    }
    for mut client in members {
        client.response().assert_body(new);
    }
    assert_eq!(origin.body_bytes(), old.length() + new.length());
}

#[test]
fn a_fill_with_only_a_date_is_joined_by_those_whose_head_matches() {
    let (body, gate) = (Pattern::new("file", 1, 2 * MIB), Gate::new());
    let held = gate.clone();
    let origin = Origin::start(move |request| {
        let page = match request.header("x-user-id") {
            Some("cat") => Reply::ok("her own page"),
            _ => Reply::ok(body).pause_at(MIB, &held),
        };
        guarded(
            request,
            page.with("Last-Modified", "Sun, 06 Nov 1994 08:49:37 GMT"),
        )
    });
    let larder = Larder::start(&origin);
    let [mut ann, mut bob] = [(); 2].map(|()| larder.connect());
    ann.begin(user("ann"));
    assert!(bob.begin(user("bob")).is_collapsed());
    larder.send(user("cat")).assert_body("her own page");
    gate.open();
    ann.expect_rest(body);
    bob.expect_rest(body);
    assert_eq!(
        origin.body_bytes(),
        body.length() + "her own page".len() as u64
    );
}

#[test]
fn neither_a_refusal_nor_a_cookie_in_a_304_costs_the_copy_or_reaches_another_client() {
    let body = Pattern::new("file", 1, 100);
    let origin = Origin::start(move |request| match request.header("x-user-id").unwrap() {
        "ann" => guarded(request, Reply::tagged(body)),
        "bob" => Reply::status(304).with("Set-Cookie", "id=bob"),
        status => Reply::status(status.parse().unwrap()).cache_control("max-age=60"),
    });
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    client.send(user("ann"));
    assert_eq!(
        client
            .send(user("bob"))
            .assert_body(body)
            .header("set-cookie"),
        Some("id=bob")
    );
    for status in [302, 401, 403, 404] {
        client.send(user(status)).assert_status(status);
    }
    assert_eq!(
        client
            .send(user("ann"))
            .assert_body(body)
            .header("set-cookie"),
        None
    );
    assert_eq!(origin.body_bytes(), body.length());
}

#[test]
fn retry_after_never_pauses_a_clients_own_check() {
    let file = || Reply::tagged(Pattern::new("file", 1, 100));
    let origin = Origin::start(move |request| guarded(request, file()));
    let larder = Setup::new()
        .route(&origin.url(), "stale_if_error = '1h'")
        .start();
    larder.send(user("ann"));
    origin.switch_to(|_| Reply::status(429).with("Retry-After", 300));
    larder.send(user("ann")).assert_status(429);
    origin.switch_to(move |request| guarded(request, file()));
    larder.send(user("eve")).assert_status(403);
    larder.send(user("ann")).assert_status(200);
}

#[test]
fn a_lifetime_of_zero_is_checked_too_whether_the_origin_or_the_route_sets_it() {
    for (said, keys) in [
        ("max-age=0", ""),
        ("no-cache", "force_ttl = '0s'"),
        ("public", "force_ttl = '0s'\nstatus_ttl = { 404 = '1h' }"),
    ] {
        let (body, gate) = (Pattern::new("file", 1, 2 * MIB), Gate::new());
        let held = gate.clone();
        let origin = Origin::start(move |request| match request.header("x-user-id") {
            Some("eve") => Reply::status(404),
            _ => (Reply::tagged(body).cache_control(said).pause_at(MIB, &held)).honouring(request),
        });
        let larder = Setup::new().route(&origin.url(), keys).start();
        let mut first = larder.connect();
        first.begin(user("ann")).assert_status(200);
        larder.send(user("eve")).assert_status(404);
        // The refusal does not keep the next client from the fill.
        let mut second = larder.connect();
        second.begin(user("bob")).assert_status(200);
        gate.open();
        first.expect_rest(body);
        second.expect_rest(body);
        larder
            .send(user("eve").with("Cache-Control", "max-stale"))
            .assert_status(404);
        larder.send(user("ann")).assert_body(body);
        assert_eq!(origin.body_bytes(), body.length(), "{said} {keys}");
        origin.stop();
        larder.send(user("eve")).assert_status(502);
    }
}

#[test]
fn a_file_that_is_rolled_back_to_an_older_date_is_dropped_once_a_gap_or_a_head_shows_it() {
    let dated = |version, date| {
        move |request: &Request| {
            let file = Reply::ok(Pattern::new("file", version, 12 * MIB + version));
            match request.header("if-modified-since") {
                Some(_) => Reply::status(304),
                None => file.with("Last-Modified", date).honouring(request),
            }
        }
    };
    for first in [
        Request::get("/file").with("Range", "bytes=0-9"),
        Request::get("/file"),
    ] {
        let origin = Origin::start(dated(2, "Tue, 02 Jan 2024 00:00:00 GMT"));
        let larder = Larder::start(&origin);
        let is_partial = larder.send(first).status == 206;
        larder.await_fills();
        origin.switch_to(dated(1, "Mon, 01 Jan 2024 00:00:00 GMT"));
        let _ = larder.try_send(if is_partial {
            Request::get("/file")
        } else {
            Request::new("HEAD", "/file")
        });
        larder
            .get("/file")
            .assert_body(Pattern::new("file", 1, 12 * MIB + 1));
    }
}

#[test]
fn users_with_pages_of_their_own_do_not_queue_behind_a_checked_anonymous_copy() {
    let gate = Gate::new();
    let held = gate.clone();
    let origin = Origin::start(move |request| match request.header("cookie") {
        Some(cookie) => {
            if cookie != "first" {
                held.pass();
            }
            Reply::ok(cookie.to_owned()).cache_control("private")
        }
        None => guarded(request, Reply::tagged(Pattern::new("file", 1, 100))),
    });
    let larder = Larder::start(&origin);
    (0..2).for_each(|_| drop(larder.get("/file")));
    larder.send(Request::get("/file").with("Cookie", "first"));
    let mut users = Vec::from_iter((0..10).map(|_| larder.connect()));
    (users.iter_mut()).for_each(|it| it.write(Request::get("/file").with("Cookie", "next")));
    gate.await_arrivals(10);
    gate.open();
    users
        .iter_mut()
        .for_each(|it| _ = it.response().assert_body("next"));
}
