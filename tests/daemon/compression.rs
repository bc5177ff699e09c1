//! `compress = true`.

use std::io::Read;

use crate::support::*;

fn text(lines: usize) -> String {
    (0..lines)
        .map(|nth| format!(".rule-{nth} {{ margin: {}px }}\n", nth % 7))
        .collect()
}

fn css(body: impl Into<Content>) -> Reply {
    Reply::fresh(body)
        .with("Content-Type", "text/css")
        .with("ETag", "\"v1\"")
}

fn asking(codings: &str, target: &str) -> Request {
    Request::get(target).with("Accept-Encoding", codings)
}

pub fn decoded(response: &Response) -> Vec<u8> {
    let (body, mut plain) = (&response.body[..], Vec::new());
    match response.header("content-encoding") {
        Some("zstd") => zstd::Decoder::new(body).unwrap().read_to_end(&mut plain),
        Some("br") => brotli::Decompressor::new(body, 4096).read_to_end(&mut plain),
        Some("gzip") => flate2::read::GzDecoder::new(body).read_to_end(&mut plain),
        _ => return response.body.clone(),
    }
    .unwrap();
    plain
}

fn compressing(origin: &Origin) -> Larder {
    Setup::new().route(&origin.url(), "compress = true").start()
}

#[test]
fn every_coding_comes_from_one_plain_copy_and_has_its_own_tag() {
    for body in [text(100), text(20_000)] {
        let origin = Origin::always(css(&body).chunked());
        let larder = compressing(&origin);
        larder.get_hit("/a");
        let mut tags = std::collections::HashSet::new();
        for (codings, expected) in [
            ("gzip, deflate, br, zstd", Some("zstd")),
            ("gzip, br, zstd;q=0", Some("br")),
            ("gzip", Some("gzip")),
            ("deflate", None),
        ] {
            for response in [
                larder.send(asking(codings, "/a")),
                larder.get_hit(asking(codings, "/a")),
            ] {
                assert_eq!(response.header("content-encoding"), expected);
                assert!(decoded(&response) == body.as_bytes());
                assert!(expected.is_none() || response.body.len() < body.len() / 4);
                assert_eq!(response.headers.all("vary"), ["accept-encoding"]);
                tags.insert(response.header("etag").unwrap().to_owned());
            }
        }
        assert_eq!((tags.len(), origin.total()), (4, 1));
        assert_eq!(
            origin.last_request().header("accept-encoding"),
            Some("identity")
        );
    }
}

#[test]
fn a_range_is_of_the_plain_body_and_never_continues_a_compressed_one() {
    let body = text(100);
    let origin = Origin::always(css(&body));
    let larder = compressing(&origin);
    larder.get_hit("/a");
    let tag = larder
        .send(asking("gzip", "/a"))
        .header("etag")
        .unwrap()
        .to_owned();
    let range = asking("gzip", "/a").with("Range", "bytes=10-");
    larder
        .send(range.clone())
        .assert_status(206)
        .assert_body(&body[10..]);
    larder
        .send(range.with("If-Range", &tag))
        .assert_status(200)
        .assert_body(&body);
    larder
        .send(asking("gzip", "/a").with("If-None-Match", &tag))
        .assert_status(304);
}

#[test]
fn nothing_personal_packed_small_or_forbidden_is_compressed() {
    let body = text(100);
    let noise = Pattern::new("noise", 1, 2 * KIB);
    for (reply, cookie) in [
        (css(&body).cache_control("private, max-age=60"), false),
        (css(&body).with("Set-Cookie", "a=1"), false),
        (css(&body), true),
        (
            css(&body)
                .cache_control("public, max-age=60")
                .with("Vary", "Cookie"),
            true,
        ),
        (css(&body).cache_control("max-age=60, no-transform"), false),
        (css(&body).with("Content-Encoding", "compress"), false),
        (
            css(&body)
                .without("Content-Type")
                .with("Content-Type", "image/png"),
            false,
        ),
        (css("a {}"), false),
        (css(noise), false),
    ] {
        let origin = Origin::always(reply);
        let larder = compressing(&origin);
        let request = asking("gzip", "/a");
        let request = if cookie {
            request.with("Cookie", "id=1")
        } else {
            request
        };
        for response in [larder.send(request.clone()), larder.send(request)] {
            assert_eq!(response.header("etag"), Some("\"v1\""), "{response:?}");
            assert_ne!(response.header("content-encoding"), Some("gzip"));
        }
    }
}

#[test]
fn a_compressed_body_goes_with_its_source_and_follows_its_304s() {
    let origin =
        Origin::start(|request| css(text(100)).with("Cache-Tag", "css").honouring(request));
    let larder = compressing(&origin);
    larder.get_hit(asking("gzip", "/a"));
    origin.switch_to(|_| Reply::status(304).cache_control("max-age=99"));
    larder.send(asking("gzip", "/a").with("Cache-Control", "no-cache"));
    let hit = larder.get_hit(asking("gzip", "/a"));
    assert_eq!(hit.header("cache-control"), Some("max-age=99"));

    origin.switch_to(|_| css(text(200)).with("Cache-Tag", "css"));
    larder.send(Request::get("/a").with("Cache-Control", "no-cache"));
    assert!(decoded(&larder.get_hit(asking("gzip", "/a"))) == text(200).as_bytes());
    origin.switch_to(|_| css(text(300)));
    larder.purge(serde_json::json!({"tags": ["css"]}));
    assert!(decoded(&larder.send(asking("gzip", "/a"))) == text(300).as_bytes());
}

#[test]
fn a_cut_source_cuts_the_compressed_body_and_leaves_none_stored() {
    let body = text(2000);
    let origin = Origin::in_turn([css(&body).cut_at(9000), css(&body)]);
    let larder = compressing(&origin);
    assert!(
        larder
            .try_send(asking("gzip", "/a"))
            .map_or(true, |it| it.status == 502)
    );
    assert!(decoded(&larder.send(asking("gzip", "/a"))) == body.as_bytes());
}

#[test]
fn a_page_that_is_flushed_in_parts_is_not_held_back() {
    let (body, gate) = (text(1000), Gate::new());
    let origin = Origin::always(css(&body).chunked().pause_at(9000, &gate));
    let larder = compressing(&origin);
    let mut client = larder.connect();
    client.begin(asking("gzip", "/a"));
    client.expect(&body[..9000]);
    gate.open();
    client.expect_rest(&body[9000..]);
    assert_eq!(
        larder
            .get_hit(asking("gzip", "/a"))
            .header("content-encoding"),
        Some("gzip")
    );
}

#[test]
fn finished_encoders_leave_little_memory_behind_in_the_pools_threads() {
    let origin = Origin::always(css(text(10_000)));
    // As on a machine with many cores, where glibc gives each thread an arena of its own.
    let setup = Setup::new().env("MALLOC_ARENA_MAX", "512");
    let setup = setup.flags(["--workers", "1", "--memory", "0"]);
    let larder = setup.route(&origin.url(), "compress = true").start();
    let before = larder.process.memory("RssAnon");
    for nth in 0..64 {
        let response = larder.get_hit(asking("zstd", &format!("/{nth}")));
        assert_eq!(response.header("content-encoding"), Some("zstd"));
    }
    wait_until("the memory to be given back", || {
        larder.process.memory("RssAnon") < before + 40 * MIB
    });
}
