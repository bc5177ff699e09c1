//! One client's response never reaches another, and no client shapes what the next is served.

use std::sync::OnceLock;

use crate::support::*;

fn route(origin: &Origin, settings: &str) -> Larder {
    Setup::new()
        .origin(origin)
        .config(format!("[[route]]\n{settings}"))
        .start()
}

/// Greets whoever the header names.
fn greeting(request: &Request, header: &str) -> Reply {
    Reply::fresh(request.header(header).unwrap_or("stranger"))
}

fn from(header: &str, user: &str) -> Request {
    Request::get("/page").with(header, user)
}

const IDENTITIES: [(&str, &str); 3] = [
    ("Authorization", "authorization"),
    ("X-Api-Key", "authorization"),
    ("Cookie", "request_cookie"),
];

#[test]
fn a_response_to_one_user_is_not_served_to_the_next() {
    for (header, reason) in IDENTITIES {
        let origin = Origin::start(move |request| greeting(request, header));
        let larder = route(&origin, "force_ttl = '1h'");
        assert_eq!(
            larder.send(from(header, "ann")).assert_body("ann").detail(),
            Some(reason)
        );
        larder.send(from(header, "bob")).assert_body("bob");
        larder.get("/page").assert_miss().assert_body("stranger");
    }
}

#[test]
fn a_response_to_one_user_is_not_shared_with_those_who_wait_on_it() {
    for directives in [
        "max-age=3600",
        "max-age=0, must-revalidate",
        "public, no-cache",
    ] {
        let gate = Gate::new();
        let held = gate.clone();
        let origin = Origin::start(move |request| {
            held.pass();
            let tag = format!("\"{}\"", request.header("authorization").unwrap_or("none"));
            greeting(request, "authorization")
                .cache_control(directives)
                .with("ETag", tag)
        });
        let larder = Larder::start(&origin);
        let mut first = larder.connect();
        first.write(from("Authorization", "ann"));
        gate.await_arrivals(1);
        let strangers = larder.crowd(4, "/page");
        let others = larder.crowd(2, from("Authorization", "bob"));
        gate.open();
        first.response().assert_body("ann");
        for (clients, expected) in [(strangers, "stranger"), (others, "bob")] {
            for mut client in clients {
                client.response().assert_body(expected);
            }
        }
    }
}

#[test]
fn a_user_with_credentials_is_not_given_the_anonymous_copy_unless_it_is_public() {
    let origin = Origin::start(|request| match request.path() {
        "/public" => Reply::ok("logo").cache_control("public, max-age=3600"),
        _ => greeting(request, "authorization"),
    });
    let larder = Larder::start(&origin);
    larder.get_hit("/page");
    larder.send(from("Authorization", "ann")).assert_body("ann");
    larder.get("/page").assert_hit().assert_body("stranger");

    let public = |user| Request::get("/public").with("Authorization", user);
    assert!(larder.send(public("ann")).is_stored());
    larder.send(public("bob")).assert_hit();
}

#[test]
fn nobody_else_gets_a_cookie_under_any_setting() {
    for settings in [
        "",
        "force_ttl = '1h'\nsame_for_everyone = true",
        "strip_cookies = true",
    ] {
        let gate = Gate::new();
        let held = gate.clone();
        let origin = Origin::start(move |request| {
            held.pass();
            let cookie = format!("visitor={}", request.header("x-visitor").unwrap());
            Reply::ok("asset")
                .cache_control("public, max-age=3600")
                .with("Set-Cookie", cookie)
        });
        let larder = route(&origin, settings);
        let mut first = larder.crowd(1, from("X-Visitor", "first"));
        gate.await_arrivals(1);
        let mut waiting = larder.crowd(1, from("X-Visitor", "waiting"));
        gate.open();
        for (visitor, response) in [
            ("first", first[0].response()),
            ("waiting", waiting[0].response()),
            ("later", larder.send(from("X-Visitor", "later"))),
        ] {
            let own = (!settings.starts_with("strip")).then(|| format!("visitor={visitor}"));
            assert_eq!(
                response.assert_body("asset").header("set-cookie"),
                own.as_deref()
            );
        }
    }
}

#[test]
fn what_a_304_tells_one_client_reaches_no_other() {
    for (name, value) in [
        ("Set-Cookie", "id=ann"),
        ("Cache-Control", "private, max-age=3600"),
    ] {
        let gate = Gate::new();
        let held = gate.clone();
        let origin = Origin::start(move |request| {
            let page = Reply::ok("page").with("ETag", "\"1\"");
            if request.header("x-visitor").is_none() {
                return page.honouring(request);
            }
            held.pass();
            Reply::status(304)
                .with(name, value)
                .with("X-Greeting", "ann")
        });
        let larder = Larder::start(&origin);
        assert!(larder.get("/page").is_stored());
        let mut first = larder.crowd(1, from("X-Visitor", "ann"));
        gate.await_arrivals(1);
        let mut waiting = larder.crowd(1, "/page");
        gate.open();
        assert_eq!(
            first[0].response().assert_body("page").header(name),
            Some(value)
        );
        for response in [waiting[0].response(), larder.get("/page")] {
            response.assert_body("page");
            assert_eq!(
                (response.header(name), response.header("x-greeting")),
                (None, None)
            );
        }
    }
}

#[test]
fn a_header_marked_private_is_left_out_of_the_stored_copy() {
    let reply = Reply::ok("page").cache_control("max-age=3600, private=\"X-Quota\"");
    let origin = Origin::always(reply.with("X-Quota", 7));
    let larder = Larder::start(&origin);
    assert_eq!(larder.get("/page").header("x-quota"), Some("7"));
    for _ in 0..6 {
        assert_eq!(larder.get_hit("/page").header("x-quota"), None);
    }
}

#[test]
fn removing_same_for_everyone_withdraws_what_it_let_in() {
    let origin = Origin::start(|request| greeting(request, "authorization"));
    let mut larder = route(&origin, "same_for_everyone = true");
    larder.send(from("Authorization", "ann"));
    larder.get("/page").assert_hit().assert_body("ann");
    larder.write("larder.toml", "[[route]]");
    larder.restart();
    larder.get("/page").assert_miss().assert_body("stranger");
}

#[test]
fn a_clients_forwarding_headers_never_reach_the_origin() {
    let origin = Origin::start(|request| Reply::fresh(request.headers.to_string()));
    let larder = Larder::start(&origin);
    let names = "Host X-Forwarded-Host X_Forwarded_Host X-Forwarded-Proto X-Forwarded-Port X-Forwarded-For \
                 X-Forwarded-Prefix Forwarded X-Original-URL X-Rewrite-URL X-Real-IP X-Host X-HTTP-Method-Override";
    let planted = |request: Request, name| request.with(name, "planted.test");
    larder.send(
        names
            .split_whitespace()
            .fold(Request::get("/page"), planted),
    );
    let echo = larder.get("/page").assert_hit().text();
    assert!(!echo.contains("planted"), "{echo}");

    let seen = origin.last_request();
    assert_eq!(seen.header("host"), Some(&*origin.address().to_string()));
    assert_eq!(seen.headers.all("x-forwarded-for"), ["127.0.0.1"]);
    assert!(seen.header("cdn-loop").unwrap().starts_with("larder"));
    for absent in ["x-forwarded-host", "x-forwarded-proto", "via"] {
        assert_eq!(seen.header(absent), None);
    }
}

#[test]
fn one_authority_decides_both_the_key_and_the_origin_request() {
    let origin = Origin::start(|request| greeting(request, "host"));
    let larder = route(&origin, "preserve_host = true");
    let torn = Request::get("http://one.test/page").with("Host", "two.test");
    larder.send(torn).assert_body("one.test");
    assert_eq!(origin.last_request().target, "/page");
    larder
        .send(from("Host", "two.test"))
        .assert_miss()
        .assert_body("two.test");
    larder
        .send(from("Host", "one.test"))
        .assert_hit()
        .assert_body("one.test");
}

#[test]
fn two_hosts_or_none_or_a_path_in_the_host_get_400() {
    let origin = Origin::always(Reply::fresh("page"));
    let larder = Larder::start(&origin);
    for hosts in [
        "Host: one.test\r\nHost: two.test\r\n",
        "",
        "Host: one.test/other\r\n",
    ] {
        let mut client = larder.connect();
        client
            .wire
            .write(format!("GET /page HTTP/1.1\r\n{hosts}\r\n"))
            .unwrap();
        client.response().assert_status(400);
    }
    assert_eq!(origin.total(), 0);
}

#[test]
fn an_origin_connection_that_a_user_has_logged_in_serves_nobody_else() {
    for scheme in ["NTLM", "negotiate"] {
        let logged_in = OnceLock::new();
        let origin = Origin::start(move |request| {
            if request.header("authorization").is_some() {
                logged_in.set(request.connection).unwrap();
            }
            Reply::fresh(if logged_in.get() == Some(&request.connection) {
                "ann"
            } else {
                "stranger"
            })
        });
        let larder = Larder::start(&origin);
        // One connection, so that both requests meet the same worker's pool.
        let mut client = larder.connect();
        client
            .send(from("Authorization", &format!("{scheme} YW5u")))
            .assert_body("ann");
        client.send("/page").assert_body("stranger");
    }
}

#[test]
fn a_date_does_not_confirm_one_users_page_for_another() {
    // Neither page has changed since the date that the origin is asked about.
    let origin = Origin::start(|request| match request.header("if-modified-since") {
        Some(_) => Reply::status(304),
        None => Reply::ok(request.header("authorization").unwrap().to_owned())
            .cache_control("no-cache, must-revalidate")
            .with("Last-Modified", "Sun, 06 Nov 1994 08:49:37 GMT"),
    });
    let larder = Larder::start(&origin);
    for user in ["first", "second"] {
        let request = Request::get("/me").with("Authorization", user);
        larder.send(request).assert_body(user);
        wait_until("the entry", || larder.run(["ls"]).stdout.contains("/me"));
    }
}
