//! Signed links and signed headers as credentials.

use super::*;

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
            true => Reply::tagged(file()).honouring(request),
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
fn a_signature_reaches_the_origin_as_it_came_and_neither_the_key_nor_the_log() {
    let origin = Origin::start(|request| match request.method.as_str() {
        "PUT" => Reply::status(204),
        _ => Reply::tagged(file()).honouring(request),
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
    let link = |expiry: i64| format!("/file?Expires={expiry}&Signature=x");
    let origin = Origin::start(move |request| {
        match request.target["/file?Expires=".len()..][..10]
            .parse::<i64>()
            .unwrap()
            > unix_time()
        {
            true => Reply::tagged(file())
                .cache_control("max-age=600")
                .honouring(request),
            false => Reply::status(403),
        }
    });
    let larder = front(&origin, "authorize_stale = '1h'");
    larder.get_hit(link(unix_time() + 600));
    let expiry = unix_time() + 3;
    larder.get_hit(link(expiry));
    wait_until("the link's end", || unix_time() > expiry);
    for request in every_way(&link(expiry).into(), &file().etag()) {
        larder.send(request).assert_status(403);
    }
    larder.get(&link(unix_time() + 900)).assert_body(file());
    assert_eq!(origin.body_bytes(), file().length());
}

#[test]
fn a_link_signed_by_listed_parameters_ends_at_its_expiry() {
    let origin = Origin::start(|request| Reply::tagged(file()).honouring(request));
    let larder = front(&origin, "signature_parameters = ['mac', 'expires']");
    larder.get_hit(format!("/file?mac=abc&expires={}", unix_time() + 600));
    let expiry = unix_time() + 2;
    let link = format!("/file?mac=abc&expires={expiry}");
    larder.get(&link).assert_body(file());
    origin.switch_to(|_| Reply::status(403));
    wait_until("the link's end", || unix_time() > expiry);
    larder.get(&link).assert_status(403);
}

#[test]
fn a_file_behind_a_signed_redirect_is_stored_once() {
    let storage = Origin::start(|request| Reply::tagged(file()).honouring(request));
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
