//! Bodies whose URL names their digest.

use super::*;

fn blob(length: u64) -> (String, Pattern, Pattern) {
    let right = Pattern::new("blob", 1, length);
    let target = format!("/m/v2/a/blobs/sha256:{}", sha256(right.to_vec()));
    (target, right, Pattern::new("blob", 2, length))
}

/// One `ETag` for right and wrong bytes alike, as a faulty CDN gives.
fn file(request: &Request, body: Pattern) -> Reply {
    Reply::ok(body).with("ETag", "\"one\"").honouring(request)
}

#[test]
fn wrong_bytes_fail_one_download_and_the_next_is_right() {
    for (length, is_chunked) in [
        (10, false),
        (10, true),
        (200 * KIB, false),
        (5 * MIB, false),
        (5 * MIB, true),
    ] {
        let (target, right, wrong) = blob(length);
        let frame = move |reply: Reply| if is_chunked { reply.chunked() } else { reply };
        let registry = Origin::start(move |request| frame(file(request, wrong)));
        let larder = mirror("oci", &registry.url(), "").start();
        assert!(larder.try_send(&target).is_err(), "{length}");
        larder.await_log("does not match the digest");
        registry.switch_to(move |request| frame(file(request, right)));
        larder.get(&target).assert_body(right).assert_miss();
        assert_eq!(registry.last_request().header("range"), None);
        larder.get_hit(&target).assert_body(right);
    }
}

#[test]
fn an_empty_body_is_no_exception() {
    let registry = Origin::always(Reply::ok(""));
    let larder = mirror("oci", &registry.url(), "").start();
    assert!(
        larder
            .get(&blob(10).0)
            .assert_status(502)
            .text()
            .contains("digest")
    );
    larder.get(&blob(0).0).assert_status(200);
}

#[test]
fn every_waiter_is_cut_before_the_last_byte() {
    let ((target, _, wrong), gate) = (blob(3 * MIB), Gate::new());
    let registry = Origin::always(
        Reply::ok(wrong)
            .with("ETag", "\"one\"")
            .pause_at(2 * MIB, &gate),
    );
    let larder = mirror("oci", &registry.url(), &and_site(&registry)).start();
    let mut clients = larder.crowd(4, &target);
    clients.iter_mut().for_each(|client| drop(client.head()));
    gate.open();
    assert!(
        clients
            .iter_mut()
            .all(|client| client.expect_cut(wrong) < 3 * MIB)
    );
    assert_eq!(registry.total(), 1);
}

#[test]
fn a_body_that_came_in_ranges_is_checked_before_anyone_has_all_of_it() {
    let (target, right, wrong) = blob(3 * MIB);
    let registry = Origin::start(move |request| file(request, wrong));
    let larder = mirror("oci", &registry.url(), "").start();
    let first = Request::get(&target).with("Range", "bytes=0-9");
    larder.send(first.clone()).assert_status(206);
    larder.get_hit(first.clone());
    registry.switch_to(move |request| file(request, right));
    assert!(larder.try_send(&target).is_err());
    larder.get(&target).assert_body(right);
}

#[test]
fn a_body_that_only_ever_gets_ranges_is_checked_once_it_is_whole() {
    let (target, right, wrong) = blob(2 * MIB);
    let registry = Origin::start(move |request| file(request, wrong));
    let larder = mirror("oci", &registry.url(), "").start();
    let part =
        |range: &str| larder.send(Request::get(&target).with("Range", format!("bytes={range}")));
    part("0-9");
    part("1048576-1048585");
    registry.switch_to(move |request| file(request, right));
    wait_until("the wrong parts are gone", || {
        part("0-9").body == right.part(0..10).to_vec()
    });
}

#[test]
fn a_cut_download_is_resumed_and_then_checked() {
    let (target, right, _) = blob(4 * MIB);
    let registry = Origin::start(move |request| file(request, right).cut_at(3 * MIB + 5));
    let larder = mirror("oci", &registry.url(), "").start();
    assert!(larder.try_send(&target).is_err());
    wait_until("its parts are stored", || {
        larder.metric("larder_store_objects", &[]) == 1.0
    });
    larder.get(&target).assert_body(right);
    assert_eq!(
        registry.last_request().header("range"),
        Some("bytes=3145728-4194303")
    );
    larder.get_hit(&target).assert_body(right);
}

#[test]
fn cargo_is_made_to_name_each_crates_checksum() {
    let files = Origin::in_turn([Reply::ok("wrong"), Reply::ok("crate")]);
    let index = Origin::always(Reply::ok(format!(
        r#"{{"dl":"{}/c","auth-required":true}}"#,
        files.url()
    )));
    let larder = mirror("cargo", &index.url(), &listing(&files)).start();
    let config = larder
        .send(Request::get("/m/config.json").with("Host", "c.test"))
        .json();
    assert_eq!(config["auth-required"], false);
    let target = (config["dl"].as_str().unwrap().replace("http://c.test", ""))
        .replace("{sha256-checksum}", &sha256(b"crate"))
        .replace("{crate}/{version}", "a/1.0.0");
    assert!(larder.try_send(&target).is_err());
    larder.get(&target).assert_body("crate");
    assert_eq!(files.last_request().target, "/c/a/1.0.0/download");
}
