//! Request bodies on their way to the origin.

use std::thread::sleep;
use std::time::Duration;

use crate::support::*;

fn put(length: u64) -> Request {
    Request::new("PUT", "/file").with("Content-Length", length)
}

fn scripted(script: impl Fn(&mut Wire) -> std::io::Result<()> + Send + Sync + 'static) -> Origin {
    Origin::always(Reply::script(script)).leaving_bodies_unread()
}

#[test]
fn an_upload_slower_than_the_origins_timeout_arrives() {
    let origin = Origin::always(Reply::status(201));
    let larder = Setup::new().route(&origin.url(), "timeout = '1s'").start();
    let mut client = larder.connect();
    client.write(put(3));
    for (byte, pause) in [("a", 300), ("b", 1100), ("c", 0)] {
        client.wire.write(byte).unwrap();
        sleep(Duration::from_millis(pause));
    }
    client.response().assert_status(201);
    assert_eq!(origin.last_request().body, b"abc");
}

#[test]
fn an_origin_that_stops_reading_an_upload_times_out() {
    let done = Gate::new();
    let origin = scripted({
        let done = done.clone();
        move |_| {
            done.pass();
            Ok(())
        }
    });
    let larder = Setup::new()
        .route(&origin.url(), "timeout = '500ms'")
        .start();
    let mut client = larder.connect();
    client.write(put(GIB));
    flood(&client);
    client.head().assert_status(504);
    done.open();
}

/// Sends zeros from another thread until the connection closes.
fn flood(client: &Client) {
    let mut socket = client.wire.socket().try_clone().unwrap();
    std::thread::spawn(move || {
        std::io::copy(
            &mut std::io::Read::take(std::io::repeat(0), GIB),
            &mut socket,
        )
    });
}

#[test]
fn an_early_refusal_is_delivered_though_the_origin_then_resets() {
    let origin = scripted(|wire| {
        wire.read_piece(KIB)?;
        wire.write("HTTP/1.1 413 Too Large\r\nContent-Length: 3\r\n\r\nbig")?;
        wire.reset_on_drop();
        Ok(())
    });
    let larder = Larder::start(&origin);
    for _ in 0..10 {
        let mut client = larder.connect();
        client.write(put(GIB));
        flood(&client);
        client.response().assert_status(413).assert_body("big");
    }
}

#[test]
fn an_upload_that_is_accepted_early_is_still_sent_whole() {
    let arrived = Gate::new();
    let origin = scripted({
        let arrived = arrived.clone();
        move |wire| {
            wire.write("HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")?;
            assert_eq!(wire.read_body()?, b"first last");
            arrived.pass();
            Ok(())
        }
    });
    arrived.open();
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    client.send(put(10).with_body("first")).assert_status(202);
    client.wire.write(" last").unwrap();
    arrived.await_arrivals(1);
}

#[test]
fn the_client_hears_100_only_from_an_origin_that_wants_the_body() {
    let expecting = || put(4).with("Expect", "100-continue");
    let refusing = Origin::always(Reply::status(401)).leaving_bodies_unread();
    let larder = Larder::start(&refusing);
    larder.connect().begin(expecting()).assert_status(401);

    let willing = Origin::always(Reply::status(201));
    let silent = scripted(|wire| {
        wire.read_body()?;
        wire.write("HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")
    });
    for origin in [&willing, &silent] {
        let larder = Larder::start(origin);
        let mut client = larder.connect();
        client.begin(expecting()).assert_status(100);
        client.wire.write("data").unwrap();
        client.response().assert_status(201);
    }
    assert_eq!(willing.last_request().body, b"data");
}

#[test]
fn trailers_pass_both_ways() {
    let origin = scripted(|wire| {
        assert_eq!(wire.read_body()?, b"data");
        let sum = wire.trailers.get("checksum").unwrap().to_owned();
        wire.write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: Echo\r\n\r\n")?;
        wire.write(format!("2\r\nok\r\n0\r\nEcho: {sum}\r\n\r\n"))
    });
    let larder = Larder::start(&origin);
    let request = Request::new("POST", "/")
        .with("TE", "trailers")
        .with("Trailer", "Checksum")
        .with("Transfer-Encoding", "chunked")
        .with_body("4\r\ndata\r\n0\r\nChecksum: 42\r\n\r\n");
    let response = larder.send(request);
    assert_eq!(response.assert_body("ok").trailers.get("echo"), Some("42"));
}

#[test]
fn a_chunked_upload_survives_an_origin_that_answers_in_http_1_0() {
    let old = Reply::script(|wire| {
        wire.write("HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n")?;
        wire.await_close();
        Ok(())
    });
    let origin = Origin::in_turn([old, Reply::status(201)]);
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    client.send("/").assert_status(200);
    let upload = Request::new("POST", "/").with("Transfer-Encoding", "chunked");
    client.send(upload.with_body("4\r\ndata\r\n0\r\n\r\n"));
    assert_eq!(origin.last_request().body, b"data");
}
