//! Pooled connections to an origin: reuse, retries, deadlines and the cap.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use crate::support::*;

/// Answers the first request on each connection, and meets the second with `then`.
fn forgetful(then: Reply) -> Origin {
    let seen = parking_lot::Mutex::new(std::collections::HashSet::new());
    Origin::start(
        move |request| match seen.lock().insert(request.connection) {
            true => Reply::ok("answer"),
            false => then.clone(),
        },
    )
}

#[test]
fn one_connection_serves_every_kind_of_framing_in_turn() {
    let large = Pattern::new("large", 1, 2 * MIB);
    let origin = Origin::start(move |request| match request.path() {
        "/chunked" => Reply::ok("chunks").chunked(),
        "/empty" => Reply::status(204),
        "/large" => Reply::ok(large),
        _ => Reply::ok("plain"),
    });
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for _ in 0..2 {
        client.send("/plain").assert_body("plain");
        client.send("/chunked").assert_body("chunks");
        client.send("/empty").assert_status(204);
        client.send("/large").assert_body(large);
        client
            .send(Request::new("POST", "/plain"))
            .assert_body("plain");
    }
    assert_eq!(origin.connections(), 1);
}

#[test]
fn a_get_is_retried_once_when_an_idle_connection_closes_as_it_is_reused() {
    for farewell in [Reply::hang_up(), Reply::status(408).then_close()] {
        let origin = forgetful(farewell);
        let larder = Larder::start(&origin);
        let mut client = larder.connect();
        client.send("/first").assert_status(200);
        client.send("/second").assert_body("answer");
        assert_eq!(origin.count("/second"), 2);

        origin.switch_to(|_| Reply::hang_up());
        client.send("/third").assert_status(502);
        assert_eq!(origin.count("/third"), 2);
    }
}

#[test]
fn a_post_is_not_retried_when_an_idle_connection_closes_as_it_is_reused() {
    for body in ["", "order"] {
        let origin = forgetful(Reply::hang_up());
        let larder = Larder::start(&origin);
        let mut client = larder.connect();
        client.send("/first").assert_status(200);
        let post = Request::new("POST", "/pay").with_body(body);
        client.send(post).assert_status(502);
        assert_eq!(origin.count("/pay"), 1);
    }
}

#[test]
fn a_post_never_meets_a_connection_that_closed_while_idle() {
    let origin = Origin::always(Reply::ok("answer"));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    client.send("/first").assert_status(200);
    origin.close_connections();
    // A round trip with no origin in it, so that the event loop has seen the close.
    client.send(Request::get("/none").with("Cache-Control", "only-if-cached"));
    let post = Request::new("POST", "/pay").with_body("order");
    client.send(post).assert_body("answer");
    assert_eq!(origin.last_request().body, b"order");
}

#[test]
fn bytes_after_a_response_are_never_the_next_answer() {
    let two = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\none".repeat(2);
    let talkative = Reply::script(move |wire| {
        wire.write(&two)?;
        wire.await_close();
        Ok(())
    });
    let origin = Origin::in_turn([talkative, Reply::ok("right")]);
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    client.send("/a").assert_body("one");
    client.send("/b").assert_body("right");
}

#[test]
fn silence_is_504_before_the_head_and_a_cut_after_it() {
    let body = Pattern::new("stalls", 1, 8 * KIB);
    let origin = Origin::start(move |request| match request.path() {
        "/head" => Reply::hang(),
        _ => Reply::ok(body).stall_at(KIB),
    });
    let larder = Setup::new()
        .route(&origin.url(), "timeout = '500ms'")
        .start();
    larder.get("/head").assert_status(504);
    assert_eq!(origin.count("/head"), 1);
    let mut client = larder.connect();
    client.begin("/body").assert_status(200);
    client.expect_cut(body);
}

#[test]
fn the_timeout_counts_neither_a_slow_body_nor_idle_time() {
    let body = Pattern::new("slow", 1, 15);
    let pace = std::time::Duration::from_millis(100);
    let origin = Origin::always(Reply::ok(body).trickle(1, pace));
    let larder = Setup::new().route(&origin.url(), "timeout = '1s'").start();
    let mut client = larder.connect();
    client.send("/slow").assert_body(body);
    origin.switch_to(|_| Reply::ok("quick"));
    thread::sleep(11 * pace);
    client.send("/quick").assert_body("quick");
    assert_eq!(origin.connections(), 1);
}

#[test]
fn an_answer_that_is_not_plain_http_is_502() {
    for answer in [
        "SSH-2.0-OpenSSH\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
    ] {
        let origin = Origin::always(Reply::raw(answer));
        Larder::start(&origin).get("/").assert_status(502);
    }
}

#[test]
fn a_unix_socket_is_an_origin() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("app.sock");
    let listener = UnixListener::bind(&path).unwrap();
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        let answer = "HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\nContent-Length: 2\r\n\r\nhi";
        stream.write_all(answer.as_bytes()).unwrap();
    });
    let url = format!("unix:{}", path.display());
    let larder = Setup::new().flags(["--origin", &url]).start();
    larder.get("/page").assert_body("hi");
    larder.get_hit("/page").assert_body("hi");
}

#[test]
fn the_cap_holds_over_all_workers_and_every_waiter_is_served() {
    static BUSY: AtomicUsize = AtomicUsize::new(0);
    let gate = Gate::new();
    let origin = Origin::start({
        let gate = gate.clone();
        move |request| {
            assert!(BUSY.fetch_add(1, SeqCst) < 3, "over the cap");
            gate.pass();
            BUSY.fetch_sub(1, SeqCst);
            Reply::ok(request.target.clone())
        }
    });
    let keys = "max_connections = 3\nconnect_timeout = '20s'";
    let larder = Setup::new().route(&origin.url(), keys).start();
    let mut clients: Vec<_> = (0..24).map(|_| larder.connect()).collect();
    for (number, client) in clients.iter_mut().enumerate() {
        client.write(format!("/{number}"));
    }
    gate.await_arrivals(3);
    gate.open();
    for (number, client) in clients.iter_mut().enumerate() {
        client.response().assert_body(format!("/{number}"));
    }
}

#[test]
fn one_workers_idle_connection_does_not_starve_another() {
    let origin = Origin::always(Reply::ok("answer"));
    let larder = Setup::new()
        .route(&origin.url(), "max_connections = 1")
        .start();
    let mut clients: Vec<_> = (0..8).map(|_| larder.connect()).collect();
    for client in &mut clients {
        client.send("/").assert_status(200);
    }
    assert!(origin.connections() > 1, "only one worker was used");
}

#[test]
fn an_origin_that_accepts_and_hangs_affects_neither_hits_nor_other_origins() {
    let hanging = Origin::always(Reply::fresh("stored"));
    let healthy = Origin::always(Reply::ok("healthy"));
    let keys = format!(
        "max_connections = 4\nconnect_timeout = '1s'\n[[route]]\npath = '/other'\norigin = '{}'",
        healthy.url()
    );
    let larder = Setup::new().route(&hanging.url(), &keys).start();
    larder.get_hit("/stored");
    hanging.switch_to(|_| Reply::hang());
    let before = hanging.total();
    let mut stuck: Vec<_> = (0..4).map(|_| larder.connect()).collect();
    for (number, client) in stuck.iter_mut().enumerate() {
        client.write(format!("/hang/{number}"));
    }
    hanging.await_total(before + 4);

    for _ in 0..8 {
        larder.get("/stored").assert_hit().assert_body("stored");
        larder.get("/other/page").assert_body("healthy");
    }
    let refused = larder.get("/hang/more");
    assert!(refused.assert_status(503).header("retry-after").is_some());
    assert_eq!(hanging.total(), before + 4);
}
