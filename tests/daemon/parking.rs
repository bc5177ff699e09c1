//! Idle connections that have been parked. With this many on one worker, most are parked at once.

use crate::support::*;

const MANY: usize = 400;

fn crowded(origin: &Origin) -> (Larder, Vec<Client>) {
    let larder = Setup::new()
        .origin(origin)
        .flags(["--workers", "1"])
        .start();
    let mut clients = Vec::from_iter((0..MANY).map(|_| larder.connect()));
    for client in &mut clients {
        client.send("/a").assert_status(200);
    }
    (larder, clients)
}

#[test]
fn a_parked_connection_goes_on_with_whole_and_half_sent_requests() {
    let origin =
        Origin::start(|request| Reply::fresh([request.target.as_bytes(), &request.body].concat()));
    let (_larder, mut clients) = crowded(&origin);
    for client in &mut clients {
        client.send("/b").assert_body("/b");
    }
    let client = &mut clients[MANY - 1];
    for _ in 0..40 {
        client.write("/a");
    }
    for _ in 0..40 {
        client.response().assert_body("/a");
    }
    client
        .send(Request::new("POST", "/c").with_body("+"))
        .assert_body("/c+");

    client
        .wire
        .write(b"GET /a HTTP/1.1\r\nHost: a\r\n\r\nGET /b HTTP/1.1\r\nHo")
        .unwrap();
    client.response().assert_body("/a");
    client.wire.write(b"st: a\r\n\r\n").unwrap();
    client.response().assert_body("/b");
}

#[test]
fn a_response_that_waits_for_its_client_is_not_lost_to_parking() {
    let origin = Origin::start(|request| match request.path() {
        "/a" => Reply::fresh("a"),
        path => Reply::file(request, Pattern::new(path, 1, 3 * MIB)),
    });
    let (larder, mut clients) = crowded(&origin);
    larder.get_hit("/large");
    let last = &mut clients[MANY - 4..];
    for client in &mut *last {
        client.write("/large");
        client.write(Request::get("/large").with("Connection", "close"));
    }
    larder.get("/a");
    for client in last {
        client
            .response()
            .assert_body(Pattern::new("/large", 1, 3 * MIB));
        client
            .response()
            .assert_body(Pattern::new("/large", 1, 3 * MIB));
        client.expect_close();
    }
}

#[test]
fn parked_connections_take_little_memory_and_end_with_their_clients() {
    let origin = Origin::always(Reply::fresh("a"));
    let (larder, mut clients) = crowded(&origin);
    let before = larder.process.memory("RssAnon");
    for _ in 0..MANY {
        let mut client = larder.connect();
        client.send("/a");
        clients.push(client);
    }
    let each = larder.process.memory("RssAnon").saturating_sub(before) / MANY as u64;
    assert!(each < 4 * KIB, "{each}");
    drop(clients);
    wait_until("all are closed", || {
        larder.metric("larder_connections", &[]) == 0.0
    });
}
