//! Heads that are long or oddly written, from clients and from origins.

use crate::support::*;

fn reply_with_lines(reply: Reply, lines: usize, value: &str) -> Reply {
    (0..lines).fold(reply, |reply, line| reply.with(&format!("h{line}"), value))
}

fn request_with_lines(request: Request, lines: usize) -> Request {
    (0..lines).fold(request, |request, line| {
        request.with(&format!("h{line}"), "v")
    })
}

fn with_header_size(origin: &Origin, size: &str) -> Larder {
    let config = format!("[limits]\nheader_size = '{size}'");
    Setup::new().origin(origin).config(config).start()
}

fn send_raw(larder: &Larder, request: impl AsRef<[u8]>) -> Response {
    let mut client = larder.connect();
    client.wire.write(request).unwrap();
    client.response()
}

#[test]
fn a_response_with_many_lines_is_served_and_stored() {
    for lines in [120, 5000] {
        let origin = Origin::always(reply_with_lines(Reply::fresh("page"), lines, "v"));
        let mut larder = Larder::start(&origin);
        let check = |response: Response| {
            response.assert_status(200).assert_body("page");
            for line in [0, lines / 2, lines - 1] {
                assert_eq!(response.header(&format!("h{line}")), Some("v"));
            }
        };
        check(larder.get("/"));
        check(larder.get_hit("/"));
        larder.restart();
        check(larder.get_hit("/"));
        assert_eq!(origin.total(), 1);
        check(larder.send(Request::new("POST", "/form").with_body("a=1")));
    }
}

#[test]
fn a_304_with_many_lines_updates_a_head_with_many() {
    let origin = Origin::start(|request| {
        let (reply, value) = match request.header("If-None-Match") {
            None => (Reply::ok("page").cache_control("no-cache"), "1"),
            Some(_) => (Reply::status(304).cache_control("max-age=600"), "2"),
        };
        reply_with_lines(reply.with("ETag", "\"a\""), 4000, value)
    });
    let larder = Larder::start(&origin);
    assert!(larder.get("/").assert_body("page").is_stored());
    assert_eq!(
        larder.get("/").assert_body("page").header("h3999"),
        Some("2")
    );
    assert_eq!(larder.get_hit("/").header("h3999"), Some("2"));
    assert_eq!(origin.body_bytes(), 4);
}

#[test]
fn a_request_with_many_lines_is_served_on_any_turn_of_its_connection() {
    let origin = Origin::always(Reply::ok("page"));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for lines in [1, 120, 5000] {
        for request in [
            Request::get("/"),
            Request::new("POST", "/").with_body("a=1"),
        ] {
            client
                .send(request_with_lines(request, lines))
                .assert_body("page");
            assert_eq!(
                origin.last_request().header(&format!("h{}", lines - 1)),
                Some("v")
            );
        }
    }
    larder
        .admin(request_with_lines(Request::get("/healthz"), 120))
        .assert_status(200);
}

#[test]
fn header_size_bounds_heads_in_both_directions() {
    let origin = Origin::start(|request| {
        let size: usize = request.path()[1..].parse().unwrap();
        Reply::ok("page").with("Padding", "a".repeat(size << 10))
    });
    let larder = with_header_size(&origin, "600KiB");
    let padded = |size: usize| Request::get("/1").with("Padding", "a".repeat(size << 10));
    larder.send(padded(590)).assert_body("page");
    larder.send(padded(610)).assert_status(431);
    larder.get("/590").assert_body("page");
    larder.get("/610").assert_status(502);
    larder.await_log("its head is over header_size");

    let strict = with_header_size(&origin, "1KiB");
    strict.send(padded(2)).assert_status(431);
    strict.get("/60").assert_body("page");
    strict.get("/70").assert_status(502);
}

#[test]
fn more_lines_than_a_header_map_holds_are_refused_without_a_panic() {
    let lines = "a:\r\n".repeat(40_000);
    let response = format!("HTTP/1.1 200 OK\r\n{lines}Content-Length: 0\r\n\r\n");
    let origin = Origin::always(Reply::raw(response));
    let larder = with_header_size(&origin, "1MiB");
    send_raw(&larder, format!("GET / HTTP/1.1\r\nHost: a\r\n{lines}\r\n")).assert_status(431);
    larder.get("/").assert_status(502);
    assert!(!larder.process.stderr().contains("panicked"));
}

#[test]
fn a_space_before_a_colon_and_a_folded_line_are_repaired_in_a_response() {
    let origin = Origin::always(Reply::raw(
        "HTTP/1.1 200 OK\r\nX-Old : v\r\nX-Folded: a\r\n \t b\r\n\tc\r\nX-Late:\r\n d\r\n\
         Cache-Control\t: public,\r\n max-age=600\r\nContent-Length : 4\r\n\r\npage",
    ));
    let larder = Larder::start(&origin);
    for response in [larder.get("/"), larder.get_hit("/")] {
        response.assert_status(200).assert_body("page");
        assert_eq!(response.header("X-Old"), Some("v"));
        assert_eq!(response.header("X-Folded"), Some("a b c"));
        assert_eq!(response.header("X-Late"), Some("d"));
    }
}

#[test]
fn a_repaired_line_still_keeps_a_response_out_of_the_cache() {
    for lines in [
        "Cache-Control: max-age=600,\r\n private",
        "Cache-Control: max-age=600\r\nSet-Cookie : a=1",
    ] {
        let response = format!("HTTP/1.1 200 OK\r\n{lines}\r\nContent-Length: 4\r\n\r\npage");
        let origin = Origin::always(Reply::raw(response));
        let larder = Larder::start(&origin);
        for _ in 0..2 {
            assert!(!larder.get("/").assert_body("page").is_stored(), "{lines}");
        }
        assert_eq!(origin.total(), 2);
    }
}

#[test]
fn a_space_before_a_colon_and_a_folded_line_are_refused_in_a_request() {
    let origin = Origin::always(Reply::ok("page"));
    let larder = Larder::start(&origin);
    for line in [
        "X-Old : v",
        "Transfer-Encoding\t: chunked",
        "X-Folded: a\r\n b",
    ] {
        let request = format!("POST / HTTP/1.1\r\nHost: a\r\n{line}\r\n\r\n");
        send_raw(&larder, request).assert_status(400);
    }
    assert_eq!(origin.total(), 0);
}

#[test]
fn a_target_is_passed_on_unchanged_unless_it_has_one_of_the_documented_characters() {
    let origin = Origin::always(Reply::ok("page"));
    let larder = Larder::start(&origin);
    // `#` ends a target.
    let marks = ('!'..='~').filter(|mark| mark.is_ascii_punctuation() && *mark != '#');
    for mark in marks.chain(['é']) {
        for (start, refused) in [("/a", "<>`"), ("/?a", "\"<>")] {
            let mut target = format!("{start}{mark}z");
            if refused.contains(mark) {
                larder.get(&target).assert_status(400);
                assert_eq!(origin.count(&target), 0);
                target = format!("{start}%{:02X}z", u32::from(mark));
            }
            larder.get(&target).assert_status(200);
            assert_eq!(origin.count(&target), 1, "{target}");
        }
    }
    send_raw(&larder, b"GET /\xe9 HTTP/1.1\r\nHost: a\r\n\r\n").assert_status(400);
}
