//! A body arrives whole and exact, or the client can tell that it did not.

use std::time::Duration;

use crate::support::*;

/// Whether the client could see the failure, be it an error status or a cut.
fn fails_visibly(larder: &Larder, request: Request) -> bool {
    larder
        .try_send(request)
        .map_or(true, |response| response.status == 502)
}

#[test]
fn a_body_that_the_origin_cuts_fails_visibly_and_is_not_stored() {
    let origin = Origin::always(Reply::status(500));
    let larder = Larder::start(&origin);
    for (length, cut) in [(100, 0), (100, 99), (3 * MIB, 0), (3 * MIB, 2 * MIB + 5)] {
        let body = Pattern::new("a", 1, length);
        let whole = Reply::fresh(body);
        let faults = [
            whole.clone().cut_at(cut),
            whole.clone().reset_at(cut),
            whole.clone().chunked().cut_at(cut),
            whole.clone().chunked().cut_at(length),
            whole
                .clone()
                .chunked()
                .cache_control("no-store")
                .cut_at(cut),
        ];
        for (index, fault) in faults.into_iter().enumerate() {
            let path = format!("/{length}/{cut}/{index}");
            origin.switch_to(move |_| fault.clone());
            assert!(fails_visibly(&larder, Request::get(&path)), "{path}");
            assert!(
                fails_visibly(&larder, Request::get(&path).http_1_0()),
                "{path} in HTTP/1.0"
            );
            origin.switch_to(move |_| Reply::fresh(body));
            larder.get(&path).assert_miss().assert_body(body);
        }
    }
}

#[test]
fn every_client_of_a_cut_fill_sees_the_cut() {
    let (body, gate) = (Pattern::new("a", 1, 3 * MIB), Gate::new());
    let origin = Origin::always(
        Reply::fresh(body)
            .chunked()
            .pause_at(KIB, &gate)
            .cut_at(2 * MIB),
    );
    let larder = Larder::start(&origin);
    let mut clients = larder.crowd(6, "/a");
    for client in &mut clients {
        client.head().assert_status(200);
    }
    gate.open();
    for client in &mut clients {
        assert!(client.expect_cut(body) <= 2 * MIB);
    }
}

#[test]
fn a_body_that_ends_only_by_close_is_passed_on_and_not_stored() {
    let origin = Origin::always(Reply::fresh("body").until_close());
    let larder = Larder::start(&origin);
    for _ in 0..2 {
        assert_eq!(
            larder.get("/a").assert_body("body").detail(),
            Some("unframed")
        );
    }
}

#[test]
fn a_transfer_coding_that_larder_cannot_undo_is_not_passed_off_as_the_body() {
    let origin = Origin::start(|request| {
        let coding = request.target[1..].replace('+', ", ");
        let head =
            format!("HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\nTransfer-Encoding: {coding}");
        Reply::raw(format!("{head}\r\n\r\n5\r\ncoded\r\n0\r\n\r\n"))
    });
    let larder = Larder::start(&origin);
    larder.get("/gzip+chunked").assert_status(502);
    larder.get("/gzip").assert_status(502);
    larder.get("/Chunked").assert_body("coded");
}

#[test]
fn a_length_beside_chunked_framing_is_not_believed() {
    let origin = Origin::always(
        Reply::fresh("the whole body")
            .with("Content-Length", 3)
            .chunked(),
    );
    let larder = Larder::start(&origin);
    larder.get("/a").assert_body("the whole body");
    larder.get_hit("/a").assert_body("the whole body");
}

#[test]
fn a_compressed_answer_to_a_gap_is_not_joined_to_plain_bytes() {
    let (plain, coded) = (
        Pattern::new("plain", 1, 3 * MIB),
        Pattern::new("coded", 1, 2 * MIB + 9),
    );
    let origin = Origin::start(move |request| match request.header("accept-encoding") {
        // As compressing middleware does: the range is ignored and the tag left as it was.
        Some("gzip") => Reply::fresh(coded)
            .with("ETag", plain.etag())
            .with("Content-Encoding", "gzip")
            .chunked(),
        _ => Reply::file(request, plain),
    });
    let larder = Larder::start(&origin);
    larder.get_hit(Request::get("/a").with("Range", "bytes=0-9"));
    if let Ok(response) = larder.try_send(Request::get("/a").with("Accept-Encoding", "gzip")) {
        response.assert_body(response.header("content-encoding").map_or(plain, |_| coded));
    }
    larder.get("/a").assert_body(plain);
}

#[test]
fn a_slow_reader_on_a_closing_connection_gets_every_byte() {
    let body = Pattern::new("a", 1, 14 * MIB);
    let origin = Origin::start(move |request| {
        Reply::ok(body)
            .cache_control(&request.target[1..])
            .then_close()
    });
    let larder = Larder::start(&origin);
    for path in ["/max-age=3600", "/max-age=3600", "/no-store"] {
        let mut client = larder.connect();
        client.begin(Request::get(path).with("Connection", "close"));
        // Bytes left unread at a close make the kernel reset the connection and drop its queue.
        client.wire.write("\r\n").unwrap();
        for piece in 0..28 {
            std::thread::sleep(Duration::from_millis(5));
            client.expect(body.part(piece * MIB / 2..(piece + 1) * MIB / 2));
        }
        client.expect_close();
    }
}

#[test]
fn an_unstored_body_and_a_slow_client_hold_the_origin_back() {
    let body = Pattern::new("a", 1, GIB);
    let origin = Origin::always(Reply::ok(body).cache_control("no-store"));
    let larder = Larder::start(&origin);
    let before = larder.rss();
    let mut client = larder.connect();
    client.begin("/a");
    for read in [0, 64 * MIB] {
        client.expect(body.part(0..read));
        // What the two sockets' buffers can hold.
        assert!(origin.await_standstill() < read + 64 * MIB);
    }
    assert!(
        larder.peak_rss() < before + 32 * MIB,
        "{before} grew to {}",
        larder.peak_rss()
    );
    drop(client);
    wait_until("the origin to be let go", || origin.open_connections() == 0);
}

#[test]
fn a_get_is_retried_once_on_a_connection_that_the_origin_closed_and_a_post_is_not() {
    let origin = Origin::always(Reply::ok("body"));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for (method, closes_all, status, attempts) in [
        ("GET", false, 200, 2),
        ("GET", true, 502, 2),
        ("POST", false, 502, 1),
    ] {
        origin.switch_to(|_| Reply::ok("body"));
        client.send("/warm-up").assert_status(200);
        let idle = origin.last_request().connection;
        origin.switch_to(
            move |request| match request.connection == idle || closes_all {
                true => Reply::hang_up(),
                false => Reply::ok("body"),
            },
        );
        let path = format!("/{method}/{closes_all}");
        client
            .send(Request::new(method, &path))
            .assert_status(status);
        assert_eq!(origin.count(&path), attempts, "{path}");
    }
}

#[test]
fn the_body_of_a_get_is_never_read_as_a_request() {
    let origin =
        Origin::start(|request| Reply::fresh([request.target.as_bytes(), &request.body].concat()));
    let larder = Larder::start(&origin);
    larder.get_hit("/a");
    let hidden = "GET /hidden HTTP/1.1\r\nHost: a\r\n\r\n";
    let chunks = format!("{:x}\r\n{hidden}\r\n0\r\n\r\n", hidden.len());
    let mut client = larder.connect();
    for request in [
        Request::get("/a").with_body(hidden),
        Request::get("/a")
            .with("Transfer-Encoding", "chunked")
            .with_body(chunks),
        Request::get("/a")
            .with("Connection", "content-length")
            .with_body(hidden),
    ] {
        client.send(request).assert_body(format!("/a{hidden}"));
        client.send("/a").assert_hit().assert_body("/a");
    }
    assert_eq!(origin.count("/hidden"), 0);
}

#[test]
fn an_origin_that_reads_a_body_as_a_request_cannot_answer_the_next_client_with_it() {
    for method in ["GET", "OPTIONS", "POST", "PUT"] {
        let gate = Gate::new();
        let held = gate.clone();
        let origin = Origin::start(move |request| {
            if request.target == "/hidden" {
                held.pass();
            }
            match &*request.method {
                "POST" => Reply::status(405),
                _ => Reply::fresh(&request.target),
            }
        });
        let origin = origin.leaving_bodies_unread();
        let larder = Setup::new()
            .origin(&origin)
            .flags(["--workers", "1"])
            .start();
        larder
            .send(Request::new(method, "/a").with_body("GET /hidden HTTP/1.1\r\nHost: a\r\n\r\n"));
        let mut next = larder.crowd(1, "/next");
        gate.open();
        next[0].response().assert_body("/next");
    }
}

#[test]
fn bytes_past_the_end_of_a_response_are_not_taken_for_the_next() {
    const HEAD: &str = "HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\nContent-Length: 5\r\n\r\n";
    for (method, body, is_late) in [
        ("GET", "first", false),
        ("GET", "first", true),
        ("HEAD", "", false),
    ] {
        let (answered, written) = (Gate::new(), Gate::new());
        written.open();
        let gates = (answered.clone(), written.clone());
        let overlong = Reply::script(move |wire| {
            let (response, surplus) = (format!("{HEAD}{body}"), format!("{HEAD}extra"));
            if is_late {
                wire.write(response)?;
                gates.0.pass();
                let _ = wire.write(surplus);
            } else {
                wire.write(response + &surplus)?;
            }
            gates.1.pass();
            wire.await_close();
            Ok(())
        });
        let origin = Origin::in_turn([overlong, Reply::fresh("right")]);
        let larder = Larder::start(&origin);
        let mut client = larder.connect();
        client.send(Request::new(method, "/a")).assert_body(body);
        answered.open();
        written.await_arrivals(1);
        client.send("/b").assert_body("right");
    }
}
