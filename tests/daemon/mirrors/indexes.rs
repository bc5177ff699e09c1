//! How a rewritten index is stored, served and refreshed.

use super::links::{at, gzip, packument, registry};
use super::*;

#[test]
fn a_forged_host_poisons_nobody_and_an_index_has_eight_forms_at_most() {
    let index = registry();
    let larder = mirror("npm", &index.url(), "").start();
    for host in (0..30).map(|nth| format!("h{nth}.test")) {
        larder
            .send(at(&host, "/m/a"))
            .assert_body(packument(&format!("http://{host}/m/a/-/a-1.0.0.tgz")));
    }
    assert_eq!(index.total(), 1);
    // Eight rewritten bodies, and their source.
    assert_eq!(larder.metric("larder_store_objects", &[]), 9.0);
    larder.purge(serde_json::json!({"urls": ["/m/a"]}));
    larder.send(at("h29.test", "/m/a")).assert_miss();
}

#[test]
fn conditions_ranges_and_heads_refer_to_the_rewritten_bytes() {
    let index = registry();
    let larder = mirror("npm", &index.url(), "").start();
    let body = packument("http://c.test/m/a/-/a-1.0.0.tgz");
    let head = larder.send(Request::new("HEAD", "/m/a").with("Host", "c.test"));
    assert_eq!(
        head.header("content-length"),
        Some(&*body.len().to_string())
    );
    larder
        .send(at("c.test", "/m/b").with("Range", "bytes=50-"))
        .assert_status(206)
        .assert_body(&body[50..]);

    let tag = head.header("etag").unwrap();
    larder
        .send(at("c.test", "/m/a").with("If-None-Match", tag))
        .assert_status(304);
    larder
        .send(at("c.test", "/m/a").with("If-None-Match", "\"v1\""))
        .assert_body(&body);
    larder
        .send(at("d.test", "/m/a").with("If-None-Match", tag))
        .assert_status(200);
    assert_eq!(index.total(), 2);
}

#[test]
fn a_304_keeps_the_derived_body_and_a_new_body_replaces_it_under_the_same_tag() {
    let index = registry();
    let mut larder = mirror("npm", &index.url(), "default_ttl = '0s'").start();
    let tag = |larder: &Larder| {
        larder
            .send(at("c.test", "/m/a"))
            .header("etag")
            .unwrap()
            .to_owned()
    };
    let first = tag(&larder);
    assert_eq!(tag(&larder), first);
    larder.restart();
    assert_eq!(tag(&larder), first);
    index.switch_to(|_| json("{}").with("ETag", "\"v1\""));
    larder.send(at("c.test", "/m/a")).assert_body("{}");
}

#[test]
fn an_index_that_cannot_be_stored_is_still_rewritten() {
    let index = Origin::always(
        json(packument("/a.tgz"))
            .cache_control("no-store")
            .chunked(),
    );
    let larder = mirror("npm", &index.url(), "").start();
    for request in [
        at("c.test", "/m/a"),
        at("c.test", "/m/a").with("Range", "bytes=0-"),
    ] {
        larder
            .send(request)
            .assert_body(packument("http://c.test/m/a.tgz"));
        assert_eq!(index.last_request().header("range"), None);
    }
    assert_eq!(larder.metric("larder_store_objects", &[]), 0.0);
}

#[test]
fn a_large_index_is_rewritten_once_for_a_crowd_while_it_arrives() {
    let document = |base: &str| {
        let version = |nth| {
            format!(
                r#""{nth}":{{"dist":{{"tarball":"{base}/a/-/a-{nth}.tgz"}},"x":"{}"}}"#,
                "y".repeat(900)
            )
        };
        format!(
            r#"{{"versions":{{{}}}}}"#,
            Vec::from_iter((0..3000).map(version)).join(",")
        )
    };
    let gate = Gate::new();
    let index = Origin::always(json(document("")).chunked().pause_at(2 * MIB, &gate));
    let larder = mirror("npm", &index.url(), &and_site(&index)).start();
    let mut clients = larder.crowd(10, at("c.test", "/m/a"));
    clients.iter_mut().for_each(|client| drop(client.head()));
    gate.open();
    let expected = document("http://c.test/m");
    clients
        .iter_mut()
        .for_each(|client| client.expect_rest(&expected));
    larder.get_hit(at("c.test", "/m/a")).assert_body(&expected);
    assert_eq!(index.total(), 1);
    wait_until("both bodies are stored", || {
        larder.metric("larder_store_objects", &[]) == 2.0
    });
}

#[test]
fn an_index_that_is_malformed_or_too_large_is_refused_with_its_cause() {
    let index = Origin::start(|request| match request.path() {
        "/bad" => json(r#"{"versions": nonsense}"#),
        _ => json(Pattern::new("huge", 1, 2 * GIB))
            .cache_control("no-store")
            .stall_at(0),
    });
    let larder = mirror("npm", &index.url(), "").start();
    for (path, cause) in [("/m/bad", "line 1"), ("/m/huge", "over 1 GiB")] {
        let text = larder.get(path).assert_status(502).text();
        assert!(
            text.contains("cannot be rewritten") && text.contains(cause),
            "{text}"
        );
    }
}

#[test]
fn a_refresh_that_fails_after_its_head_is_covered_and_loses_nothing() {
    let index = registry();
    let larder = mirror(
        "npm",
        &index.url(),
        "default_ttl = '0s'\nstale_after = '200ms'",
    )
    .start();
    let old = larder.send(at("c.test", "/m/a")).body;
    let long = json(format!("[{}0]", "0,".repeat(2 << 20))).with("ETag", "\"v2\"");
    let maintenance = Reply::ok("<p>Back soon").with("Content-Type", "text/html");
    for trouble in [
        json("[1, 2]").cut_at(3),
        long.cut_at(3 * MIB),
        maintenance,
        Reply::status(503),
        json("[1, 2]").stall_at(3),
    ] {
        index.switch_to(move |_| trouble.clone());
        larder.send(at("c.test", "/m/a")).assert_body(&old);
    }
}

#[test]
fn what_is_no_index_never_reaches_a_client_in_a_coding_that_we_asked_for() {
    let index = Origin::start(|request| {
        let reply = Reply::status(if request.path() == "/absent" {
            404
        } else {
            200
        });
        match request.header("accept-encoding") {
            Some("gzip") => reply
                .with_body(gzip("plain"))
                .with("Content-Encoding", "gzip"),
            _ => reply.with_body("plain"),
        }
    });
    let larder = mirror("npm", &index.url(), "").start();
    for path in ["/m/absent", "/m/a.asc"] {
        larder.get(path).assert_body("plain");
        larder.get_hit(path).assert_body("plain");
    }
}

#[test]
fn an_index_that_cannot_be_rewritten_never_replaces_one_that_can() {
    let index = registry();
    let keys = "default_ttl = '0s'\nstale_after = '1m'";
    let larder = mirror("npm", &index.url(), keys).start();
    let old = larder.send(at("c.test", "/m/a")).body;
    let unclosed = format!("[{}0", "0,".repeat(1 << 19));
    let packed = gzip("{}");
    for bad in [
        json(r#"{"versions": nonsense}"#),
        json("{").chunked(),
        json(""),
        json(&unclosed).with("ETag", "\"v2\""),
        json(&unclosed).chunked(),
        json(&packed[..packed.len() - 1]).with("Content-Encoding", "gzip"),
        json("{}").with("Content-Encoding", "br"),
        Reply::status(503),
    ] {
        index.switch_to(move |_| bad.clone());
        larder.send(at("c.test", "/m/a")).assert_body(&old);
    }
    larder.await_log("cannot be rewritten");

    let closed = unclosed + "]";
    for (good, text) in [
        (json(&closed), &closed[..]),
        (json(&packed).with("Content-Encoding", "gzip"), "{}"),
        (json("1").chunked(), "1"),
    ] {
        index.switch_to(move |_| good.clone());
        larder.send(at("c.test", "/m/a")).assert_body(text);
    }
}

#[test]
fn the_bytes_of_an_index_count_once_whether_it_is_stored_replaced_or_relayed() {
    let index = Origin::in_turn([
        json("[1]"),
        json("[2]"),
        json("[3]").cache_control("no-store"),
    ]);
    let larder = mirror("npm", &index.url(), "default_ttl = '0s'").start();
    for body in ["[1]", "[2]", "[3]"] {
        larder.get("/m/a").assert_body(body);
    }
    assert_eq!(larder.metric("larder_origin_bytes_total", &[]), 9.0);
}

#[test]
fn versions_of_an_index_that_come_within_a_tick_of_the_clock_are_told_apart() {
    let versions = Vec::from_iter((100..400).map(|version| format!("[{version}]")));
    let index = Origin::in_turn(versions.iter().map(json));
    let larder = mirror("npm", &index.url(), "default_ttl = '0s'").start();
    let mut client = larder.connect();
    for version in &versions {
        client.send("/m/a").assert_body(version);
    }
}
