//! Each client gets its own variant, and like clients share one.

use crate::support::*;

/// A body that names the request's values of the fields that it varies on.
fn varying(request: &Request, fields: &str) -> Reply {
    let values = fields
        .split(", ")
        .map(|name| request.header(name).unwrap_or("-"));
    Reply::fresh(Vec::from_iter(values).join(" ")).with("Vary", fields)
}

fn asking(name: &str, value: impl std::fmt::Display) -> Request {
    Request::get("/page").with(name, value)
}

#[test]
fn a_url_keeps_any_number_of_variants() {
    let origin = Origin::start(|request| varying(request, "A"));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for value in (0..100).chain(0..100) {
        client
            .send(asking("A", value))
            .assert_body(value.to_string());
    }
    assert_eq!(origin.total(), 100);
    assert_eq!(
        client.send("/page").assert_body("-").forwarded(),
        Some("vary-miss")
    );
}

#[test]
fn an_origin_that_changes_its_vary_fields_never_causes_a_wrong_variant() {
    let origin = Origin::always(Reply::status(500));
    let larder = Larder::start(&origin);
    let mut random = fastrand::Rng::with_seed(7);
    let mut client = larder.connect();
    for _ in 0..30 {
        let fields = random.choice(["A", "B", "A, B", "C"]).unwrap();
        origin.switch_to(move |request| varying(request, fields));
        for _ in 0..8 {
            let directive = random
                .choice(["no-cache", "max-stale", "max-stale"])
                .unwrap();
            let request = asking("A", random.u8(..3)).with("B", random.u8(..3));
            let response = client.send(request.clone().with("Cache-Control", directive));
            let named = response.header("vary").unwrap().split(", ");
            let values = named.map(|name| request.header(name).unwrap_or("-"));
            response.assert_body(Vec::from_iter(values).join(" "));
        }
    }
    assert!(origin.total() < 240, "nothing was ever a hit");
}

#[test]
fn a_304_that_names_a_new_field_does_not_widen_the_old_variant() {
    let origin = Origin::always(Reply::ok("old").with("ETag", "\"1\""));
    let larder = Larder::start(&origin);
    larder.get("/page");
    origin.switch_to(|request| {
        let tag = format!("\"{}\"", request.header("a").unwrap());
        varying(request, "A").with("ETag", tag).honouring(request)
    });
    larder.send(asking("A", 1)).assert_status(200);
    larder.send(asking("A", 2)).assert_body("2");
}

#[test]
fn waiters_for_other_variants_collapse_among_themselves() {
    let gate = Gate::new();
    let held = gate.clone();
    let origin = Origin::start(move |request| {
        held.pass();
        varying(request, "A")
    });
    let larder = Larder::start(&origin);
    let crowds = ["1", "2", "3"].map(|value| (value, larder.crowd(6, asking("A", value))));
    gate.open();
    for (value, clients) in crowds {
        for mut client in clients {
            client.response().assert_body(value);
        }
    }
    assert_eq!(origin.total(), 3);
}

#[test]
fn a_field_hidden_from_the_origin_selects_no_variant() {
    let origin = Origin::start(|request| varying(request, "A"));
    let larder = Larder::start(&origin);
    larder
        .send(asking("A", 1).with("Connection", "a"))
        .assert_body("-");
    larder.send(asking("A", 1)).assert_body("1");
}

/// Takes the last coding that it is offered.
fn compressing(request: &Request) -> Reply {
    let offered = request.header("accept-encoding").unwrap_or("gzip");
    match offered.rsplit(", ").next().unwrap() {
        "identity" => Reply::fresh("identity"),
        coding => Reply::fresh(coding).with("Content-Encoding", coding),
    }
}

#[test]
fn browsers_share_one_entry_and_no_client_gets_a_coding_it_did_not_accept() {
    let origin = Origin::start(|request| compressing(request).with("Vary", "Accept-Encoding"));
    let larder = Larder::start(&origin);
    for (offered, coding, is_hit) in [
        ("gzip, deflate, br, zstd", "br", false),
        ("br;q=1.0, GZIP;q=0.8", "br", true),
        ("gzip, deflate", "gzip", false),
        ("gzip, br;q=0", "gzip", true),
        ("deflate", "identity", false),
        ("gzip;q=0", "identity", true),
    ] {
        let response = larder.send(asking("Accept-Encoding", offered));
        assert_eq!(response.assert_body(coding).is_hit(), is_hit, "{offered}");
    }
    larder.get("/page").assert_hit().assert_body("identity");
}

#[test]
fn an_origin_that_compresses_without_vary_cannot_give_gzip_to_a_plain_client() {
    let origin = Origin::start(compressing);
    let larder = Larder::start(&origin);
    larder
        .get_hit(asking("Accept-Encoding", "gzip"))
        .assert_body("gzip");
    larder.get("/page").assert_body("identity");
}

#[test]
fn languages_that_differ_in_case_and_spaces_share_an_entry() {
    let origin = Origin::start(|request| varying(request, "Accept-Language"));
    let larder = Larder::start(&origin);
    larder.send(asking("Accept-Language", "en-GB, de;q=0.5"));
    larder
        .send(asking("Accept-Language", "EN-gb ,de; q=0.5"))
        .assert_hit();
    larder
        .send(asking("Accept-Language", "de"))
        .assert_body("de");
}

#[test]
fn a_cookie_that_selects_a_variant_does_not_reach_the_disk() {
    let reply = Reply::ok("a stored page").cache_control("public, max-age=3600");
    let origin = Origin::always(reply.with("Vary", "Cookie"));
    let mut larder = Larder::start(&origin);
    larder.get_hit(asking("Cookie", "id=hidden-value"));
    larder.send(asking("Cookie", "id=other")).assert_miss();
    larder.stop();
    let (mut paths, mut stored) = (vec![larder.cache_dir()], String::new());
    while let Some(path) = paths.pop() {
        match std::fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => stored += &String::from_utf8_lossy(&std::fs::read(path).unwrap()),
        }
    }
    assert!(stored.contains("a stored page") && !stored.contains("hidden-value"));
}

#[test]
fn a_successful_write_drops_every_variant_and_a_failed_one_none() {
    let origin = Origin::start(
        |request| match (&*request.method, request.header("x-status")) {
            ("GET", _) => varying(request, "A"),
            (_, status) => Reply::status(status.unwrap().parse().unwrap()),
        },
    );
    let larder = Larder::start(&origin);
    for method in ["POST", "PUT", "DELETE"] {
        for (status, survives) in [(403, true), (204, false)] {
            for value in 0..3 {
                larder.get_hit(asking("A", value));
            }
            let write = Request::new(method, "/page").with("X-Status", status);
            larder.send(write.with_body("new")).assert_status(status);
            for value in 0..3 {
                assert_eq!(
                    larder.send(asking("A", value)).is_hit(),
                    survives,
                    "{method} {status}"
                );
            }
        }
    }
}
