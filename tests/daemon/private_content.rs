//! `authorize = "origin"`: one copy, and the origin's word on each client.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::*;

const AUTHORIZE: &str = "authorize = 'origin'";

fn file() -> Pattern {
    Pattern::new("file", 1, 3 * MIB)
}

fn user(name: impl std::fmt::Display) -> Request {
    Request::get("/file").with("Authorization", format!("Bearer {name}"))
}

fn tagged(body: Pattern) -> Reply {
    Reply::ok(body).with("ETag", body.etag())
}

/// Admits every bearer but eve.
fn guarded(request: &Request, reply: Reply) -> Reply {
    match request.header("authorization") {
        None | Some("Bearer eve") => Reply::status(403).with_body("no"),
        _ => reply.honouring(request),
    }
}

fn repository(cache_control: &'static str) -> Origin {
    Origin::start(move |request| guarded(request, tagged(file()).cache_control(cache_control)))
}

fn front(origin: &Origin, keys: &str) -> Larder {
    let keys = format!("{AUTHORIZE}\n{keys}");
    Setup::new().route(&origin.url(), &keys).start()
}

#[track_caller]
fn assert_strangers_get(larder: &Larder, status: u16) {
    for stranger in [user("eve"), Request::get("/file")] {
        for request in every_way(&stranger, &file().etag()) {
            assert_eq!(larder.send(request.clone()).status, status, "{request:?}");
        }
        let cached = stranger.with("Cache-Control", "only-if-cached");
        larder.send(cached).assert_status(504);
    }
}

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
fn a_signature_over_a_range_or_a_condition_holds_for_just_that() {
    let origin = Origin::start(|request| {
        let field = |name| request.header(name).unwrap_or("-");
        let signed = format!(
            "SignedHeaders=if-match;range {} {}",
            field("if-match"),
            field("range")
        );
        match field("authorization") == signed {
            true => tagged(file()).honouring(request),
            false => Reply::status(403),
        }
    });
    let larder = front(&origin, "");
    let signing = |tag: &str| {
        let signature = format!("SignedHeaders=if-match;range {tag} bytes=0-{}", MIB - 1);
        Request::get("/file").with("Authorization", signature)
    };
    let first = format!("bytes=0-{}", MIB - 1);
    let conditional = signing(&file().etag()).with("If-Match", file().etag());
    for request in [signing("-"), signing("-"), conditional] {
        larder
            .send(request.with("Range", &first))
            .assert_body(file().part(0..MIB));
    }
    larder
        .send(signing("-").with("Range", "bytes=-1"))
        .assert_status(403);
    larder.send(signing("-")).assert_status(403);
}

#[test]
fn a_refusal_does_not_show_whether_the_object_is_stored() {
    let origin = repository("private");
    let larder = front(&origin, "");
    let before = larder.send(user("eve"));
    larder.get_hit(user("ann"));
    assert_eq!(
        larder.send(user("eve")).header("cache-status"),
        before.header("cache-status")
    );
}

#[test]
fn warm_stores_a_private_copy_with_the_credentials_that_it_is_given() {
    let origin = repository("private");
    let larder = front(&origin, "");
    larder
        .run(["warm", "/file", "-H", "Authorization: Bearer ann"])
        .assert_success();
    larder.run(["warm", "--check", "/file"]).assert_success();
    larder.send(user("bob")).assert_body(file());
    assert_eq!(origin.body_bytes(), file().length());
    assert_strangers_get(&larder, 403);
}

#[test]
fn a_request_with_no_credential_is_checked_every_time_and_so_is_a_copy_that_is_never_fresh() {
    for (said, request) in [
        ("max-age=600", Request::get("/file")),
        ("no-cache", user("ann")),
    ] {
        let origin =
            Origin::start(move |request| tagged(file()).cache_control(said).honouring(request));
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
        _ => guarded(request, tagged(file())),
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
            true => tagged(file()).pause_at(MIB, &gates.1).honouring(request),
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
fn a_login_page_admits_nobody_and_does_not_displace_the_file() {
    let origin = Origin::start(|request| {
        let page = tagged(Pattern::new("login", 1, 100)).with("Content-Type", "text/html");
        match request.header("authorization") {
            Some("Bearer eve") => page.honouring(request),
            _ => tagged(file()).honouring(request),
        }
    });
    let larder = front(&origin, "");
    larder
        .get_hit(user("eve"))
        .assert_body(Pattern::new("login", 1, 100));
    larder.get_hit(user("ann")).assert_body(file());
    for request in every_way(&user("eve"), "\"none\"") {
        let response = larder.send(request);
        assert_ne!(
            response.header("etag"),
            Some(&*file().etag()),
            "{response:?}"
        );
        assert!(response.body.len() <= 100);
    }
    larder.send(user("ann")).assert_hit().assert_body(file());
}

#[test]
fn only_a_200_with_a_strong_etag_and_no_cookie_or_ban_is_stored() {
    let page = || Reply::fresh("page").with("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT");
    for (reply, reason) in [
        (page(), "no_strong_etag"),
        (page().with("ETag", "W/\"1\""), "no_strong_etag"),
        (
            page().with("ETag", "\"1\"").with("Set-Cookie", "a=b"),
            "set_cookie",
        ),
        (
            page().with("ETag", "\"1\"").cache_control("no-store"),
            "no_store",
        ),
        (
            Reply::status(404)
                .with("ETag", "\"1\"")
                .cache_control("public, max-age=60"),
            "not_authorized",
        ),
    ] {
        let origin = Origin::always(reply);
        let larder = front(&origin, "force_ttl = '1h'\nstatus_ttl = { 404 = '1h' }");
        for _ in 0..2 {
            assert_eq!(larder.send(user("ann")).detail(), Some(reason));
        }
        assert_eq!(origin.total(), 2);
    }
}

#[test]
fn a_check_asks_by_etag_alone_and_its_cookie_reaches_only_its_own_client() {
    let origin = Origin::start(|request| {
        let reply = tagged(file()).with("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT");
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

#[test]
fn an_outage_fails_closed_whatever_the_stale_settings() {
    let origin = repository("max-age=1, stale-if-error=600, stale-while-revalidate=600");
    let larder = front(&origin, "authorize_ttl = '0s'\nstale_if_unreachable = '1d'");
    larder.send(user("ann")).assert_body(file());
    larder.send(user("ann")).assert_body(file());
    origin.switch_to(|_| Reply::status(503).with("Retry-After", "60"));
    assert_strangers_get(&larder, 503);
    larder.send(user("ann")).assert_status(503);
    origin.stop();
    assert_strangers_get(&larder, 502);
    larder.send(user("ann")).assert_status(502);
}

#[test]
fn authorize_stale_keeps_only_a_known_credential_that_has_not_been_refused_since() {
    let origin = repository("private, max-age=600");
    let larder = front(&origin, "authorize_ttl = '0s'\nauthorize_stale = '1h'");
    for name in ["ann", "bob"] {
        larder.send(user(name)).assert_body(file());
    }
    origin.switch_to(|_| Reply::status(401));
    larder.send(user("bob")).assert_status(401);
    origin.switch_to(|_| Reply::status(503).with("Retry-After", "60"));
    for _ in 0..2 {
        let asked = origin.total();
        assert_eq!(
            larder.send(user("ann")).assert_body(file()).detail(),
            Some("origin_error")
        );
        assert_eq!(origin.total(), asked + 1);
    }
    origin.stop();
    larder.send(user("ann")).assert_body(file());
    larder.send(user("bob")).assert_status(502);
    assert_strangers_get(&larder, 502);
}

#[test]
fn a_copy_stays_private_after_a_restart_and_after_the_setting_is_removed() {
    let origin = repository("public, max-age=600, stale-if-error=600");
    let mut larder = front(&origin, "");
    larder.get_hit(user("ann"));
    larder.restart();
    assert_strangers_get(&larder, 403);
    larder.send(user("ann")).assert_miss().assert_body(file());
    let loosest = "same_for_everyone = true\nforce_ttl = '1d'";
    larder.write(
        "larder.toml",
        format!("[[route]]\norigin = '{}'\n{loosest}", origin.url()),
    );
    larder.run(["reload"]).assert_success();
    let said = larder.run(["explain", "--json", "/file"]).json();
    assert_eq!(said["reason"], "authorize_changed");
    assert_strangers_get(&larder, 403);
    origin.stop();
    assert_strangers_get(&larder, 502);
}

#[test]
fn a_public_copy_is_no_longer_served_unchecked_once_the_setting_is_added() {
    let origin = repository("public, max-age=600");
    let larder = Setup::new().route(&origin.url(), "").start();
    larder.get_hit(user("ann"));
    larder.write(
        "larder.toml",
        format!("[[route]]\norigin = '{}'\n{AUTHORIZE}", origin.url()),
    );
    larder.run(["reload"]).assert_success();
    assert_strangers_get(&larder, 403);
    larder.get_hit(user("bob")).assert_body(file());
}

#[test]
fn a_signature_reaches_the_origin_as_it_came_and_neither_the_key_nor_the_log() {
    let origin = Origin::start(|request| match request.method.as_str() {
        "PUT" => Reply::status(204),
        _ => tagged(file()).honouring(request),
    });
    let rule = "[[route.rule]]\npath = '/few/*'\nquery = { keep = ['v'] }";
    let keys = format!("{AUTHORIZE}\nsignature_parameters = ['t']\n{rule}");
    let setup = Setup::new().route(&origin.url(), &keys);
    let larder = setup.flags(["--access-log", "access.log"]).start();
    larder.get_hit("/a?t=hush1&v=1");
    larder.get("/a?v=1&t=hush2").assert_miss();
    assert_eq!(origin.last_request().target, "/a?v=1&t=hush2");
    assert_eq!(origin.body_bytes(), file().length());
    let said = larder.run(["explain", "--json", "/a?v=1&t=hush3"]).json();
    assert_eq!(said["key"], format!("{}/a?v=1", origin.url()));
    assert_eq!(said["decision"], "revalidate");

    larder
        .send(Request::new("PUT", "/a?v=1&t=hush4"))
        .assert_status(204);
    assert_eq!(larder.get("/a?t=hush1&v=1").forwarded(), Some("uri-miss"));
    larder.get("/few/a?t=hush5&x=1&v=1");
    assert_eq!(origin.last_request().target, "/few/a?v=1&t=hush5");
    let log = eventually("the log's lines", || {
        std::fs::read_to_string(larder.path("access.log"))
            .ok()
            .filter(|log| log.contains("/few/"))
    });
    assert!(!log.contains("hush"), "{log}");
}

#[test]
fn an_admission_ends_with_its_link_and_an_expired_link_costs_others_nothing() {
    let now = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_secs()
    };
    let link = |expiry: u64| format!("/file?Expires={expiry}&Signature=x");
    let origin = Origin::start(move |request| {
        match request.target["/file?Expires=".len()..][..10]
            .parse::<u64>()
            .unwrap()
            > now()
        {
            true => tagged(file())
                .cache_control("max-age=600")
                .honouring(request),
            false => Reply::status(403),
        }
    });
    let larder = front(&origin, "authorize_stale = '1h'");
    larder.get_hit(link(now() + 600));
    let expiry = now() + 3;
    larder.get_hit(link(expiry));
    wait_until("the link's end", || now() > expiry);
    for request in every_way(&link(expiry).into(), &file().etag()) {
        larder.send(request).assert_status(403);
    }
    larder.get(&link(now() + 900)).assert_body(file());
    assert_eq!(origin.body_bytes(), file().length());
}

#[test]
fn a_file_behind_a_signed_redirect_is_stored_once() {
    let storage = Origin::start(|request| tagged(file()).honouring(request));
    let location = format!("{}/blob?Signature=x", storage.url());
    let origin = Origin::start(move |request| {
        let redirect = Reply::status(307).with("Location", &location);
        match request.header("authorization") {
            None | Some("Bearer eve") => Reply::status(403),
            _ => redirect.cache_control("private, no-store"),
        }
    });
    let larder = front(&origin, "follow_redirects = '127.0.0.1'");
    for name in ["ann", "bob"] {
        larder.get_hit(user(name)).assert_body(file());
    }
    assert_strangers_get(&larder, 403);
    assert_eq!(storage.body_bytes(), file().length());
}

#[test]
fn a_path_that_could_be_read_as_a_private_one_is_never_shared_unchecked() {
    let origin = repository("public, max-age=600");
    let rule = format!("[[route.rule]]\npath = '/private/*'\n{AUTHORIZE}");
    let larder = Setup::new().route(&origin.url(), &rule).start();
    for target in [
        "/open/../private/a",
        "//private/a",
        "/private%2fa",
        "/Private/a",
    ] {
        let member = Request::get(target).with("Authorization", "Bearer ann");
        larder.send(member.clone()).assert_body(file());
        larder.send(member).assert_body(file());
        assert_eq!(larder.get(target).status, 403, "{target}");
    }
}

#[test]
fn authorize_is_refused_where_the_origin_would_not_see_each_client() {
    let own = "auth_header = { name = 'Authorization', value.env = 'HOME' }";
    for (keys, cause) in [
        (
            format!("{AUTHORIZE}\ns3 = {{ region = 'a' }}"),
            "larder.toml:3: `authorize` needs the origin to see",
        ),
        (
            format!("{own}\n[[route.rule]]\npath = '*'\n{AUTHORIZE}"),
            "larder.toml:6: `authorize` needs the origin to see",
        ),
        (
            format!("{AUTHORIZE}\n[[route.rule]]\npath = '*'\nsame_for_everyone = true"),
            "larder.toml:6: `authorize` checks each client",
        ),
        (
            format!("{AUTHORIZE}\nrequest_headers = {{ Authorization = '' }}"),
            "larder.toml:3: `authorize` needs the origin to see",
        ),
        (
            format!(
                "{AUTHORIZE}\n[[route.rule]]\npath = '*'\nrequest_headers = {{ 'Auth*' = '' }}"
            ),
            "`request_headers` sets or removes Authorization",
        ),
        (
            "authorize_ttl = '1m'".to_owned(),
            "larder.toml:3: `authorize_ttl` does nothing",
        ),
    ] {
        Setup::new()
            .route("http://origin.test", &keys)
            .refusal()
            .assert_failure(cause);
    }
}

/// Holds the bearer `slow` at the gate, and then hangs up. Refuses `revoked`.
fn holding(gate: &Gate, revoked: &'static str) -> impl Fn(&Request) -> Reply + use<> {
    let gate = gate.clone();
    move |request| match request.header("authorization") {
        Some("Bearer slow") => {
            gate.pass();
            Reply::script(|wire| wire.write("no answer\r\n\r\n"))
        }
        Some(bearer) if bearer == revoked => Reply::status(403),
        _ => tagged(file()).honouring(request),
    }
}

#[test]
fn a_check_of_a_stored_copy_waits_for_no_other() {
    let (origin, gate) = (repository("private, max-age=600"), Gate::new());
    let larder = front(&origin, "");
    larder.get_hit(user("ann"));
    origin.switch_to(holding(&gate, ""));
    let _slow = larder.crowd(1, user("slow"));
    gate.await_arrivals(1);
    larder.send(user("bob")).assert_body(file());
    gate.open();
}

#[test]
fn another_clients_hung_or_failed_check_gives_a_revoked_one_no_stale_copy() {
    for (stale_after, fails) in [("1s", false), ("1h", true)] {
        let (origin, gate) = (repository("private, max-age=600"), Gate::new());
        let keys = format!("authorize_stale = '1h'\nstale_after = '{stale_after}'");
        let larder = front(&origin, &keys);
        larder.get_hit(user("ann"));
        // Requests queue for a copy that is stale.
        larder.run(["purge", "--soft", "/file"]).assert_success();
        origin.switch_to(holding(&gate, "Bearer ann"));
        let _slow = larder.crowd(1, user("slow"));
        gate.await_arrivals(1);
        let mut revoked = larder.crowd(1, user("ann"));
        if fails {
            gate.open();
        }
        revoked[0].response().assert_status(403);
        gate.open();
    }
}

#[test]
fn a_link_signed_by_listed_parameters_ends_at_its_expiry() {
    let now = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_secs()
    };
    let origin = Origin::start(|request| tagged(file()).honouring(request));
    let larder = front(&origin, "signature_parameters = ['mac', 'expires']");
    larder.get_hit(format!("/file?mac=abc&expires={}", now() + 600));
    let expiry = now() + 2;
    let link = format!("/file?mac=abc&expires={expiry}");
    larder.get(&link).assert_body(file());
    origin.switch_to(|_| Reply::status(403));
    wait_until("the link's end", || now() > expiry);
    larder.get(&link).assert_status(403);
}

#[test]
fn a_login_page_in_place_of_a_missing_part_costs_the_copy_nothing_and_a_new_version_replaces_it() {
    let origin = repository("private, max-age=600");
    let larder = front(&origin, "");
    let start = |name| user(name).with("Range", "bytes=0-9");
    let end = |name| user(name).with("Range", format!("bytes={}-", 3 * MIB - 10));
    for name in ["ann", "bob"] {
        larder.get_hit(start(name));
    }
    let page = Pattern::new("login", 1, 100);
    origin.switch_to(move |request| match request.header("authorization") {
        Some("Bearer bob") => tagged(page).with("Content-Type", "text/html"),
        _ => tagged(file()).honouring(request),
    });
    assert_ne!(larder.send(end("bob")).status, 206);
    larder
        .send(start("ann"))
        .assert_hit()
        .assert_body(file().part(0..10));

    let new = Pattern::new("file", 2, 3 * MIB);
    origin.switch_to(move |request| tagged(new).honouring(request));
    larder
        .send(end("ann"))
        .assert_body(new.part(3 * MIB - 10..3 * MIB));
    larder.send(start("ann")).assert_body(new.part(0..10));
}

#[test]
fn a_write_that_is_sent_to_a_login_page_leaves_the_copy() {
    let origin = Origin::start(|request| match request.method.as_str() {
        "POST" => Reply::status(302).with("Location", "/file"),
        _ => guarded(request, tagged(file())),
    });
    let larder = front(
        &origin,
        "[[route.rule]]\npath = '/open/*'\nauthorize = 'off'",
    );
    larder.get_hit(user("ann"));
    for target in ["/file", "/open/form"] {
        larder.send(Request::new("POST", target)).assert_status(302);
        larder.send(user("ann")).assert_hit();
    }
}
