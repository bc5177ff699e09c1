//! What a mirror keeps, for how long, and what it forwards. Also `--offline`.

use super::*;

const LIST: &str = "/m/example.org/a/@v/list";
const ZIP: &str = "/m/example.org/a/@v/v1.0.0.zip";

#[test]
fn a_moving_path_is_fresh_for_a_minute_whatever_origin_and_client_say() {
    let origin = Origin::start(|request| match request.path().contains("absent") {
        true => Reply::status(404).cache_control("max-age=1800"),
        false => Reply::ok("body")
            .cache_control("max-age=1800")
            .with("Set-Cookie", "a=1"),
    });
    let larder = mirror("go", &origin.url(), "").start();
    for (path, expected) in [
        (LIST, 30..=60),
        (ZIP, 31_000_000..=31_536_000),
        ("/m/absent/@v/v1.0.0.zip", 0..=10),
    ] {
        larder.send(
            Request::get(path)
                .with("Authorization", "Bearer own")
                .with("Cookie", "a=2"),
        );
        let hit = larder.get_hit(Request::get(path).with("Cache-Control", "max-age=0"));
        assert!(expected.contains(&hit.ttl()), "{path}: {hit:?}");
        let sent = origin.last_request();
        assert_eq!(
            (sent.header("authorization"), sent.header("cookie")),
            (None, None)
        );
    }
}

#[test]
fn trouble_is_covered_whatever_the_origin_forbids() {
    for control in [
        "no-cache",
        "max-age=0, proxy-revalidate",
        "s-maxage=0, must-revalidate",
    ] {
        let origin = Origin::always(Reply::ok("v1").cache_control(control));
        let larder = mirror("go", &origin.url(), "stale_after = '50ms'").start();
        larder.get(LIST).assert_body("v1");
        for trouble in [
            Reply::status(429),
            Reply::status(503),
            Reply::hang_up(),
            Reply::hang(),
        ] {
            origin.switch_to(move |_| trouble.clone());
            larder.get(LIST).assert_body("v1");
        }
    }
}

#[test]
fn an_outage_is_never_a_404() {
    let origin = Origin::always(Reply::status(404));
    let larder = mirror("go", &origin.url(), "").start();
    origin.stop();
    larder.get(LIST).assert_status(502);
}

#[test]
fn a_users_rule_keeps_the_kinds_own() {
    let origin = Origin::always(Reply::ok("body"));
    let rule = "[[route.rule]]\npath = '/m/example.org/*'\nresponse_headers = { X-Team = 'a' }";
    let larder = mirror("go", &origin.url(), rule).start();
    let hit = larder.get_hit(ZIP);
    assert!(hit.header("x-team").is_some() && hit.ttl() > 60);
    assert!(larder.get_hit(LIST).ttl() <= 60);
    assert!(larder.run(["explain", ZIP]).stdout.contains("go: versions"));
    let rules = larder.run(["check", "larder.toml"]).stdout;
    assert!(
        rules.contains("go: lists and queries: fresh for at most 1m"),
        "{rules}"
    );
}

#[test]
fn no_write_is_forwarded_but_the_formats_queries() {
    let origin = Origin::always(json("{}"));
    let larder = mirror("npm", &origin.url(), CREDENTIALS).start();
    for (method, path) in [
        ("PUT", "/m/a"),
        ("POST", "/m/a"),
        ("DELETE", "/m/-/npm/v1/security/a"),
        ("POST", "/m/-/npm/v1/security/%2e%2e/a"),
    ] {
        larder
            .send(Request::new(method, path).with_body("x"))
            .assert_status(405);
    }
    assert_eq!(origin.total(), 0);
    larder
        .send(Request::new("POST", "/m/-/npm/v1/security/advisories/bulk").with_body("names"))
        .assert_status(200);
    assert_eq!(origin.last_request().body, b"names");
}

#[test]
fn each_spelling_and_client_of_one_form_shares_a_copy() {
    let origin = Origin::start(|request| {
        json(format!(
            "{:?}",
            request.header("accept").unwrap().contains("install")
        ))
    });
    let larder = mirror("npm", &origin.url(), "").start();
    let short = "application/vnd.npm.install-v1+json";
    for (path, accept, is_short) in [
        ("/m/@s%2fa", short, "true"),
        ("/m/@s%2Fa", &format!("{short}; q=1.0, */*"), "true"),
        ("/m/@s/a", "application/json", "false"),
        ("/m/%40s%2Fa", "*/*", "false"),
    ] {
        larder
            .send(Request::get(path).with("Accept", accept))
            .assert_body(is_short);
    }
    assert_eq!((origin.count("/@s%2fa"), origin.total()), (2, 2));
}

#[test]
fn a_request_in_proxy_form_must_name_the_origin() {
    let origin = Origin::always(Reply::ok("index"));
    let larder = mirror("apt", &format!("{}/debian", origin.url()), "").start();
    larder
        .get(&format!("{}/debian/InRelease", origin.url()))
        .assert_body("index");
    larder
        .get("http://other.test/m/InRelease")
        .assert_status(421);
    assert_eq!((origin.count("/debian/InRelease"), origin.total()), (1, 1));
}

#[test]
fn a_listed_checksum_database_is_proxied() {
    let (proxy, sums) = (
        Origin::always(Reply::status(404)),
        Origin::always(Reply::ok("tree")),
    );
    let larder = mirror("go", &proxy.url(), &listing(&sums)).start();
    larder
        .get(&format!("/m/sumdb/{}/supported", sums.address()))
        .assert_status(200);
    larder
        .get(&format!("/m/sumdb/{}/latest", sums.address()))
        .assert_body("tree");
    assert_eq!((sums.count("/latest"), proxy.total()), (1, 0));
    larder
        .get("/m/sumdb/sums.test/supported")
        .assert_status(404);
    larder.await_log("sums.test");
}

#[test]
fn offline_serves_at_any_age_but_nothing_that_needs_the_origins_word() {
    let origin = Origin::start(|request| match request.path() {
        "/aged" => Reply::ok("aged")
            .cache_control("max-age=60, must-revalidate")
            .with("Age", 7200),
        _ => Reply::ok("checked")
            .cache_control("no-cache")
            .with("ETag", "\"a\""),
    });
    let setup = mirror("go", &origin.url(), &and_site(&origin));
    let mut larder = setup.start();
    for path in ["/aged", "/checked", LIST] {
        larder.get(path);
    }
    larder.stop();

    let larder = setup.flags(["--offline"]).start();
    larder
        .send(Request::get("/aged").with("Cache-Control", "no-cache"))
        .assert_body("aged");
    larder.get(LIST).assert_body("checked");
    for request in [
        Request::get("/checked"),
        Request::get("/absent"),
        Request::new("POST", "/aged"),
    ] {
        assert!(
            larder
                .send(request)
                .assert_status(504)
                .text()
                .contains("offline")
        );
    }
    assert_eq!(origin.total(), 3);
}

#[test]
fn offline_needs_no_certificates() {
    let origin = "https://origin.test";
    let site = format!("[[route]]\norigin = '{origin}'\nfollow_redirects = 'a.test'\n");
    let absent = "ca_file = 'absent.pem'\n";
    let setup = mirror("go", origin, &[absent, &site, absent].concat());
    let larder = setup.flags(["--offline"]).start();
    larder.get(LIST).assert_status(504);
}

#[test]
fn explain_names_the_key_that_lifts_a_moving_paths_limit() {
    let origin = Origin::always(Reply::fresh("list"));
    let larder = mirror("go", &origin.url(), "").start();
    larder.get(LIST);
    larder.get_hit(LIST);
    let explained = larder.run(["explain", LIST]).stdout;
    assert!(explained.contains("Change `default_ttl`"), "{explained}");
}
