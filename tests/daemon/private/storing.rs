//! Which answers become the private copy, and which leave it alone.

use super::*;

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
fn a_login_page_admits_nobody_and_does_not_displace_the_file() {
    let origin = Origin::start(|request| {
        let page = Reply::tagged(Pattern::new("login", 1, 100)).with("Content-Type", "text/html");
        match request.header("authorization") {
            Some("Bearer eve") => page.honouring(request),
            _ => Reply::tagged(file()).honouring(request),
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
        Some("Bearer bob") => Reply::tagged(page).with("Content-Type", "text/html"),
        _ => Reply::tagged(file()).honouring(request),
    });
    assert_ne!(larder.send(end("bob")).status, 206);
    larder
        .send(start("ann"))
        .assert_hit()
        .assert_body(file().part(0..10));

    let new = Pattern::new("file", 2, 3 * MIB);
    origin.switch_to(move |request| Reply::tagged(new).honouring(request));
    larder
        .send(end("ann"))
        .assert_body(new.part(3 * MIB - 10..3 * MIB));
    larder.send(start("ann")).assert_body(new.part(0..10));
}

#[test]
fn a_write_that_is_sent_to_a_login_page_leaves_the_copy() {
    let origin = Origin::start(|request| match request.method.as_str() {
        "POST" => Reply::status(302).with("Location", "/file"),
        _ => guarded(request, Reply::tagged(file())),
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
