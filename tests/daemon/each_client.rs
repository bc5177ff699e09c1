//! Origins that admit by something which is no credential to us, and so must see every client.

use crate::support::*;

const OLD: &str = "Sun, 06 Nov 1994 08:49:37 GMT";
const NEWER: &str = "Mon, 07 Nov 1994 08:49:37 GMT";

fn user(name: &str) -> Request {
    Request::get("/file").with("X-User-Id", name)
}

/// Gives the file to `ann` and `bob`, and refuses anyone else.
fn guarded(request: &Request, file: Reply) -> Reply {
    match request.header("x-user-id") {
        Some("ann" | "bob") => file.honouring(request),
        _ => Reply::status(403).with_body("refused"),
    }
}

fn dated() -> Reply {
    Reply::ok("restricted").with("Last-Modified", OLD)
}

#[test]
fn a_response_with_only_a_validator_is_confirmed_for_each_client() {
    for file in [dated(), Reply::ok("restricted").with("ETag", "\"1\"")] {
        let origin = Origin::start(move |request| guarded(request, file.clone()));
        let larder = Larder::start(&origin);
        assert!(larder.send(user("ann")).is_stored());
        larder.send(user("eve")).assert_status(403);
        let lenient = user("eve").with("Cache-Control", "max-stale");
        larder.send(lenient).assert_status(403);
        let bobs = larder.send(user("bob"));
        assert_eq!(
            bobs.assert_body("restricted").cache_status("fwd-status"),
            Some("304")
        );
        origin.stop();
        larder.send(user("eve")).assert_status(502);
    }
}

#[test]
fn no_stale_setting_hands_out_a_response_with_only_a_validator() {
    let origin = Origin::start(|request| guarded(request, dated()));
    let windows = "stale_while_revalidate = '1h'\nstale_if_error = '1h'";
    let larder = Setup::new().route(&origin.url(), windows).start();
    larder.send(user("ann"));
    larder.send(user("eve")).assert_status(403);
    origin.switch_to(|_| Reply::status(503));
    larder.send(user("eve")).assert_status(503);
}

#[test]
fn a_response_that_is_never_fresh_reaches_no_waiter_whom_the_origin_refuses() {
    for file in [dated(), dated().cache_control("max-age=0")] {
        let gate = Gate::new();
        let origin = Origin::held(&gate, move |request| guarded(request, file.clone()));
        let larder = Larder::start(&origin);
        let mut first = larder.crowd(1, user("ann"));
        gate.await_arrivals(1);
        let strangers = larder.crowd(3, user("eve"));
        gate.open();
        first[0].response().assert_body("restricted");
        for mut stranger in strangers {
            stranger
                .response()
                .assert_status(403)
                .assert_body("refused");
        }
    }
}

#[test]
fn a_lifetime_is_guessed_only_where_the_route_asks_for_it() {
    let origin = Origin::start(|request| dated().honouring(request));
    let guessing = Setup::new()
        .route(&origin.url(), "default_ttl = 'guess'")
        .start();
    for (larder, is_hit) in [(Larder::start(&origin), false), (guessing, true)] {
        let mut client = larder.connect();
        client.send("/file");
        assert_eq!(client.send("/file").is_hit(), is_hit);
    }
}

#[test]
fn must_revalidate_alone_does_not_share_a_page_that_credentials_fetched() {
    let origin = Origin::start(|request| {
        let name = request.header("authorization").unwrap_or("stranger");
        let page = Reply::ok(name).cache_control("max-age=60, must-revalidate");
        match request.path() {
            "/tagged" => page.with("ETag", format!("\"{name}\"")).honouring(request),
            _ => page,
        }
    });
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for path in ["/tagged", "/plain"] {
        for name in ["ann", "ann", "bob", "stranger", "ann"] {
            let request = match name {
                "stranger" => Request::get(path),
                _ => Request::get(path).with("Authorization", name),
            };
            client.send(request).assert_miss().assert_body(name);
        }
    }
}

/// Compares dates as dates, so that an older page is "not modified" since a newer one's.
fn own_pages(request: &Request) -> Reply {
    let (page, modified) = match request.header("x-user-id").unwrap() {
        "ann" => ("ann's page", NEWER),
        "bob" => ("bob's page", OLD),
        _ => ("the page of a third user", NEWER),
    };
    match request.header("if-modified-since") {
        Some(since) if since == NEWER || since == modified => Reply::status(304),
        _ => (Reply::ok(page).cache_control("no-cache")).with("Last-Modified", modified),
    }
}

#[test]
fn a_304_by_date_does_not_give_one_user_anothers_page() {
    let origin = Origin::start(own_pages);
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for (name, page) in [("bob", "bob's page"), ("cat", "the page of a third user")] {
        client.send(user("ann")).assert_body("ann's page");
        client.send(user(name)).assert_body(page);
    }
}

#[test]
fn a_304_by_date_suffices_for_the_fetcher_and_needs_a_head_for_anyone_else() {
    let origin = Origin::start(|request| guarded(request, dated()));
    let mut larder = Larder::start(&origin);
    larder.send(user("ann"));
    larder.restart();
    for name in ["ann", "bob"] {
        larder.send(user(name)).assert_body("restricted");
    }
    let methods = Vec::from_iter(origin.requests().into_iter().map(|request| request.method));
    assert_eq!(methods, ["GET", "GET", "GET", "HEAD"]);
    assert_eq!(origin.body_bytes(), "restricted".len() as u64);
}
