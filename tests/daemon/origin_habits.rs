//! Origins as they are. larder's own changes to a request never make it fail, or miss for ever.

use crate::support::*;

fn ranged(range: &str) -> Request {
    Request::get("/file").with("Range", format!("bytes={range}"))
}

fn head() -> Request {
    Request::new("HEAD", "/file")
}

/// Answers 416 to a range that ends past the file, or to a suffix longer than it.
pub fn strict(request: &Request, file: Pattern) -> Option<Reply> {
    let (first, last) = request
        .header("range")?
        .strip_prefix("bytes=")?
        .split_once('-')?;
    (last.parse::<u64>().ok()? >= file.length() + u64::from(first.is_empty()))
        .then(|| Reply::status(416))
}

/// The request, with its range cut down to `cap` bytes.
pub fn capped(request: &Request, file: Pattern, cap: u64) -> Request {
    let mut request = request.clone();
    let range = request
        .header("range")
        .and_then(|range| single_range(range, file.length()));
    if let Some(range) = range.filter(|range| !range.is_empty()) {
        let last = range.end.min(range.start + cap) - 1;
        request.headers.remove("range");
        request
            .headers
            .add("Range", format!("bytes={}-{last}", range.start));
    }
    request
}

#[test]
fn an_origin_that_refuses_ranges_past_the_end_still_gives_the_clients_own() {
    for (length, range, part) in [
        (5000, "0-1", 0..2),
        (5000, "-10", 4990..5000),
        (2 * MIB + 50, "2097152-2097153", 2 * MIB..2 * MIB + 2),
    ] {
        let file = Pattern::new("file", 1, length);
        let origin = Origin::start(move |request| {
            strict(request, file).unwrap_or_else(|| Reply::file(request, file))
        });
        let larder = Larder::start(&origin);
        larder
            .send(ranged(range))
            .assert_status(206)
            .assert_body(file.part(part.clone()));
        larder.get_hit(ranged(range)).assert_body(file.part(part));
        larder.send(ranged("9000000-")).assert_status(416);
    }
}

#[test]
fn a_range_that_the_origin_signed_is_asked_for_as_the_client_did() {
    let file = Pattern::new("file", 1, 3 * MIB);
    let origin = Origin::start(move |request| match request.header("range") {
        Some("bytes=5-9") => Reply::file(request, file),
        _ => Reply::status(403),
    });
    Larder::start(&origin)
        .send(ranged("5-9"))
        .assert_body(file.part(5..10));
}

#[test]
fn a_206_that_is_compressed_on_its_way_is_fetched_whole() {
    let file = Pattern::new("file", 1, 3 * MIB);
    let origin = Origin::start(move |request| {
        let compressed = match request.header("range") {
            Some(_) => Reply::file(request, file).with_body("a compressed part"),
            None => Reply::file(request, file).with_body("the compressed whole"),
        };
        compressed.with("Content-Encoding", "gzip").chunked()
    });
    let larder = Larder::start(&origin);
    let request = ranged("0-999").with("Accept-Encoding", "gzip");
    larder
        .send(request.clone())
        .assert_body("the compressed whole");
    larder.get_hit(request).assert_body("the compressed whole");
}

#[test]
fn ranges_of_an_origin_that_caps_them_become_hits() {
    let file = Pattern::new("file", 1, 5 * MIB);
    let origin = Origin::start(move |request| Reply::file(&capped(request, file, 1_000_000), file));
    let larder = Larder::start(&origin);
    for (range, part) in [("10-19", 10..20), ("3000000-", 3_000_000..5 * MIB)] {
        larder
            .send(ranged(range))
            .assert_body(file.part(part.clone()));
        let stored = ranged(range).with("Cache-Control", "only-if-cached");
        larder.get_hit(stored).assert_body(file.part(part));
    }
    larder.get("/file").assert_body(file);
    assert_eq!(origin.body_bytes(), file.length());
}

#[test]
fn an_entry_filled_from_206s_says_that_it_accepts_ranges() {
    let file = Pattern::new("file", 1, 3 * MIB);
    let origin = Origin::start(move |request| Reply::file(request, file).without("Accept-Ranges"));
    let larder = Larder::start(&origin);
    larder.get_hit(ranged("0-9"));
    assert_eq!(
        larder.send(head()).assert_hit().header("accept-ranges"),
        Some("bytes")
    );
}

#[test]
fn later_heads_hit_and_a_get_still_gets_its_body() {
    for status in [200, 404] {
        let origin = Origin::always(
            Reply::status(status)
                .cache_control("max-age=3600")
                .with_body("body"),
        );
        let mut larder = Larder::start(&origin);
        assert!(larder.send(head()).is_stored());
        larder.restart();
        for _ in 0..2 {
            let response = larder.send(head());
            assert_eq!(
                response
                    .assert_hit()
                    .assert_status(status)
                    .header("content-length"),
                Some("4")
            );
        }
        larder.get("/file").assert_miss().assert_body("body");
        larder.get_hit("/file").assert_body("body");
        assert_eq!(origin.total(), 2);
    }
}

#[test]
fn a_head_refreshes_a_stale_copy_and_its_refusal_does_not_touch_one() {
    let file = Pattern::new("file", 1, 100);
    let origin = Origin::start(move |request| Reply::file(request, file).with("Age", 4000));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    client.send("/file");
    origin.switch_to(|_| Reply::status(404).cache_control("max-age=3600"));
    client.send(head()).assert_status(404);
    origin.switch_to(move |request| Reply::file(request, file));
    client.send(head()).assert_status(200);
    client.send("/file").assert_hit().assert_body(file);
    assert_eq!(origin.body_bytes(), 100);
}

#[test]
fn a_tag_that_gains_its_coding_is_still_revalidated() {
    // Jetty takes its suffix off before it compares; Apache compares before it adds one.
    for (sent, matched) in [("\"v1--gzip\"", "\"v1--gzip\""), ("\"v1-gzip\"", "\"v1\"")] {
        let origin =
            Origin::start(
                move |request| match request.headers.lists("if-none-match", matched) {
                    true => Reply::status(304)
                        .with("ETag", "\"v1\"")
                        .cache_control("max-age=3600"),
                    false => Reply::fresh("zipped").with("ETag", sent).with("Age", 4000),
                },
            );
        let larder = Larder::start(&origin);
        larder.get("/file");
        assert_eq!(
            larder.get_hit("/file").assert_body("zipped").header("etag"),
            Some(sent)
        );
        assert_eq!(origin.body_bytes(), 6);
    }
}

#[test]
fn an_unquoted_tag_holds_in_if_range() {
    let (file, tag) = (Pattern::new("file", 1, 3 * MIB), "0x8D4BCC2E4835CD0");
    let origin =
        Origin::start(move |request| Reply::fresh(file).with("ETag", tag).honouring(request));
    let larder = Larder::start(&origin);
    for _ in 0..2 {
        let resumed = larder.send(ranged("2000000-2000009").with("If-Range", tag));
        resumed
            .assert_status(206)
            .assert_body(file.part(2_000_000..2_000_010));
    }
    assert_eq!(origin.body_bytes(), MIB);
    larder
        .send(ranged("5-9").with("If-Range", "0x1"))
        .assert_body(file);
}

#[test]
fn an_origin_that_refuses_validators_is_asked_without_them() {
    let origin = Origin::start(|request| match request.header("if-none-match") {
        Some(_) => Reply::status(400),
        None => Reply::ok("page").with("ETag", "\"1\""),
    });
    let larder = Larder::start(&origin);
    for _ in 0..3 {
        larder.get("/file").assert_body("page");
    }
}

#[test]
fn force_ttl_stores_what_is_private_only_to_larders_own_credentials() {
    let origin = Origin::always(Reply::ok("object").cache_control("private, max-age=0"));
    let signed = "s3 = { region = 'a' }\n";
    for (keys, is_hit) in [
        (format!("{signed}force_ttl = '1h'"), true),
        (signed.into(), false),
        ("force_ttl = '1h'".into(), false),
    ] {
        let setup = Setup::new()
            .env("AWS_ACCESS_KEY_ID", "id")
            .env("AWS_SECRET_ACCESS_KEY", "secret");
        let larder = setup
            .route(&format!("{}/bucket", origin.url()), &keys)
            .start();
        let mut client = larder.connect();
        client.send("/file");
        assert_eq!(
            client.send("/file").assert_body("object").is_hit(),
            is_hit,
            "{keys}"
        );
    }
}

#[test]
fn browsers_with_the_same_image_formats_share_a_copy() {
    let origin = Origin::start(|request| {
        let accept = request.header("accept").unwrap();
        let best = ["jxl", "avif", "webp"]
            .into_iter()
            .find(|it| accept.contains(it));
        Reply::fresh(best.unwrap_or(accept)).with("Vary", "Accept")
    });
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for (accept, format, is_hit) in [
        (
            "image/avif,image/webp,image/apng,image/svg+xml,image/*,*/*;q=0.8",
            "avif",
            false,
        ),
        (
            "image/avif,image/webp,image/png,image/svg+xml,image/*;q=0.8,*/*;q=0.5",
            "avif",
            true,
        ),
        ("image/avif,image/webp,*/*", "avif", true),
        (
            "image/webp,image/avif,image/jxl,image/heic,image/heic-sequence,video/*;q=0.8,image/png,image/svg+xml,image/*;q=0.8,*/*;q=0.5",
            "jxl",
            false,
        ),
        ("image/webp,*/*", "webp", false),
        ("image/png,*/*;q=0.1", "image/png,*/*;q=0.1", false),
    ] {
        let response = client.send(Request::get("/file").with("Accept", accept));
        assert_eq!(response.assert_body(format).is_hit(), is_hit, "{accept}");
    }
}

#[test]
fn a_part_of_the_same_version_confirms_a_whole_copy_where_conditions_are_ignored() {
    let body = Pattern::new("file", 1, 5 * MIB);
    let origin = Origin::start(move |request| {
        let mut plain = Request::get("/file");
        if let Some(range) = request.header("range") {
            plain = plain.with("Range", range);
        }
        Reply::file(&plain, body)
    });
    let larder = Larder::start(&origin);
    larder.get_hit("/file");
    larder.run(["purge", "--soft", "/file"]).assert_success();
    larder
        .send(Request::get("/file").with("Range", "bytes=0-1"))
        .assert_body(body.part(0..2));
    larder.get("/file").assert_hit().assert_body(body);
    assert_eq!(origin.total(), 2);
}

#[test]
fn a_head_with_the_same_tag_and_a_length_of_zero_costs_no_copy() {
    let body = Pattern::new("file", 1, 5000);
    let origin = Origin::start(move |request| Reply::file(request, body));
    let larder = Larder::start(&origin);
    larder.get_hit("/file");
    origin.switch_to(move |_| Reply::fresh("").with("ETag", body.etag()));
    larder
        .send(Request::new("HEAD", "/file").with("Cache-Control", "no-cache"))
        .assert_status(200);
    larder.get("/file").assert_hit().assert_body(body);
}
