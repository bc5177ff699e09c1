//! What larder does not cache passes through unbuffered, and `Cache-Status` says why.

use crate::support::*;

#[test]
fn a_websocket_carries_bytes_both_ways_until_one_end_closes() {
    let origin = Origin::always(Reply::script(|wire| {
        wire.write("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nhello")?;
        loop {
            let message = wire.read_raw(4)?;
            wire.write(message.to_ascii_uppercase())?;
        }
    }));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    let request = Request::get("/chat").with("Connection", "keep-alive, Upgrade");
    let head = client.begin(
        request
            .with("Upgrade", "websocket")
            .with("Sec-WebSocket-Key", "a2V5"),
    );
    assert_eq!(
        (head.assert_status(101).header("upgrade"), head.detail()),
        (Some("websocket"), Some("upgrade"))
    );
    let seen = origin.last_request();
    assert!(
        seen.headers.lists("connection", "upgrade")
            && seen.header("sec-websocket-key") == Some("a2V5")
    );

    assert_eq!(client.wire.read_raw(5).unwrap(), b"hello");
    for (message, echo) in [("ping", b"PING"), ("pong", b"PONG")] {
        client.wire.write(message).unwrap();
        assert_eq!(client.wire.read_raw(4).unwrap(), echo);
    }
    drop(client);
    wait_until("the origin's end to close", || {
        origin.open_connections() == 0
    });
}

#[test]
fn a_tunnel_ends_when_its_client_writes_to_an_origin_that_has_gone() {
    let switch = "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n";
    let origin = Origin::always(Reply::raw(switch));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    let request = Request::get("/").with("Connection", "upgrade");
    client.begin(request.with("Upgrade", "chat"));
    client.expect_close();
    wait_until("a write to fail", || client.wire.write("ping").is_err());
}

#[test]
fn each_client_gets_its_own_event_stream_event_by_event() {
    let (opened, first) = (Gate::new(), Gate::new());
    let events = Reply::fresh("data: 1\n\ndata: 2\n\n").with("Content-Type", "text/event-stream");
    let origin = Origin::always(events.chunked().pause_at(0, &opened).pause_at(9, &first));
    let larder = Larder::start(&origin);
    let mut clients = larder.crowd(3, "/events");
    for client in &mut clients {
        assert_eq!(client.head().detail(), Some("streaming"));
    }
    for (gate, event) in [(opened, "data: 1\n\n"), (first, "data: 2\n\n")] {
        gate.open();
        clients.iter_mut().for_each(|client| client.expect(event));
    }
    assert_eq!(origin.total(), 3);
}

#[test]
fn trailers_reach_a_client_that_accepts_them() {
    let origin = Origin::always(
        Reply::fresh("body")
            .with("Trailer", "X-Sum")
            .with_trailer("X-Sum", 7),
    );
    let larder = Larder::start(&origin);
    for method in ["GET", "GET", "POST"] {
        let response = larder.send(Request::new(method, "/a").with("TE", "trailers"));
        assert_eq!(
            response.assert_body("body").trailers.get("x-sum"),
            Some("7")
        );
        assert_eq!(origin.last_request().header("te"), Some("trailers"));
    }
}

#[test]
fn an_upload_streams_after_the_origins_own_100_continue_and_keeps_its_trailers() {
    let received = Gate::new();
    let signal = received.clone();
    received.open();
    let origin = Origin::always(Reply::script(move |wire| {
        wire.write("HTTP/1.1 100 Continue\r\n\r\n")?;
        let mut body = wire.read_piece(5)?;
        signal.pass();
        body.extend(wire.read_body()?);
        body.extend(wire.trailers.get("x-sum").unwrap_or_default().bytes());
        wire.write(format!(
            "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n",
            body.len()
        ))?;
        wire.write(body)
    }));
    let origin = origin.leaving_bodies_unread();
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    let request = Request::new("PUT", "/a").with("Transfer-Encoding", "chunked");
    client
        .begin(
            request
                .with("Expect", "100-continue")
                .with("Trailer", "X-Sum"),
        )
        .assert_status(100);
    client.wire.write_chunk("first").unwrap();
    received.await_arrivals(1);
    client
        .wire
        .write("5\r\n rest\r\n0\r\nX-Sum: 7\r\n\r\n")
        .unwrap();
    client.response().assert_body("first rest7");
    assert_eq!(origin.last_request().header("expect"), Some("100-continue"));
}

#[test]
fn an_upload_that_the_origin_refuses_is_never_invited() {
    let origin = Origin::always(Reply::status(413).then_close()).leaving_bodies_unread();
    let larder = Larder::start(&origin);
    let request = Request::new("PUT", "/a").with("Content-Length", GIB);
    larder
        .connect()
        .begin(request.with("Expect", "100-continue"))
        .assert_status(413);
}

#[test]
fn hop_by_hop_headers_cross_in_neither_direction() {
    let hop_by_hop = [
        ("Connection", "x-hop"),
        ("X-Hop", "1"),
        ("Keep-Alive", "timeout=5"),
        ("Proxy-Connection", "keep-alive"),
        ("Proxy-Authenticate", "Basic"),
        ("TE", "gzip"),
        ("Upgrade", "h2c"),
    ];
    let reply = Reply::fresh("body").with("X-End", 1);
    let origin = Origin::always(
        hop_by_hop
            .iter()
            .fold(reply, |reply, (name, value)| reply.with(name, value)),
    );
    let larder = Larder::start(&origin);
    for method in ["GET", "GET", "POST"] {
        let request = Request::new(method, "/a")
            .with("X-End", 1)
            .with("Proxy-Authorization", "Basic a");
        let request = hop_by_hop
            .iter()
            .fold(request, |request, (name, value)| request.with(name, value));
        for headers in [larder.send(request).headers, origin.last_request().headers] {
            assert!(
                hop_by_hop
                    .iter()
                    .all(|(name, _)| headers.get(name).is_none()),
                "{headers}"
            );
            assert_eq!(
                (headers.get("x-end"), headers.get("proxy-authorization")),
                (Some("1"), None)
            );
        }
    }
    assert_eq!(origin.total(), 2);
}

#[test]
fn a_location_that_names_the_origin_is_made_relative_on_misses_and_hits() {
    let origin = Origin::start(|request| {
        let host = if request.path() == "/own" {
            request.header("host").unwrap()
        } else {
            "other.test"
        };
        Reply::status(301)
            .cache_control("max-age=3600")
            .with("Location", format!("http://{host}/new?a"))
    });
    let larder = Larder::start(&origin);
    for (path, location) in [("/own", "/new?a"), ("/foreign", "http://other.test/new?a")] {
        for response in [
            larder.get(path),
            larder.get_hit(path),
            larder.send(Request::new("POST", path)),
        ] {
            assert_eq!(
                response.assert_status(301).header("location"),
                Some(location)
            );
        }
    }
}

#[test]
fn cache_status_names_each_reason_that_is_known_by_the_head() {
    let origin = Origin::start(|request| {
        let fresh = Reply::fresh("body");
        match &request.target[1..] {
            "set_cookie" => fresh.with("Set-Cookie", "a=b"),
            "private" => fresh.cache_control("private"),
            "no_store" => fresh.cache_control("no-store"),
            "no_freshness" => Reply::ok("body"),
            "vary_star" => fresh.with("Vary", "*"),
            "status" => Reply::status(500),
            "streaming" => fresh.with("Content-Type", "text/event-stream"),
            "unframed" => fresh.until_close(),
            "too_large" => Reply::fresh(Pattern::new("a", 1, GIB)),
            "origin_error" => Reply::hang_up(),
            _ => fresh,
        }
    });
    let config = "max_size = '64MiB'\n[[route]]\n[[route.rule]]\npath = '/bypass'\nbypass = true";
    let larder = Setup::new().origin(&origin).config(config).start();
    let reasons = "set_cookie authorization request_cookie private no_store request_no_store no_freshness \
                   vary_star status method request_body bypass upgrade streaming unframed too_large origin_error";
    for reason in reasons.split_whitespace() {
        let request = Request::get(&format!("/{reason}"));
        let (request, forwarded) = match reason {
            "authorization" => (request.with("Authorization", "a"), "uri-miss"),
            "request_cookie" => (request.with("Cookie", "a=b"), "uri-miss"),
            "request_no_store" => (request.with("Cache-Control", "no-store"), "uri-miss"),
            "method" => (Request::new("POST", "/method"), "method"),
            "request_body" => (request.with_body("a"), "bypass"),
            "upgrade" => (
                request
                    .with("Connection", "upgrade")
                    .with("Upgrade", "websocket"),
                "bypass",
            ),
            "bypass" => (request, "bypass"),
            _ => (request, "uri-miss"),
        };
        for _ in 0..2 {
            let head = larder.connect().begin(request.clone());
            assert_eq!(
                (head.detail(), head.forwarded(), head.is_stored()),
                (Some(reason), Some(forwarded), false)
            );
        }
    }
}

#[test]
fn cache_status_names_a_full_disk_and_too_many_fills() {
    let gate = Gate::new();
    let origin = Origin::always(Reply::fresh("body").pause_at(1, &gate));
    let start = |config| Setup::new().origin(&origin).config(config).start();
    let (full, busy) = (start("min_free = '1000TiB'"), start("[limits]\nfills = 1"));
    let mut clients = [&full, &busy, &busy].map(Larder::connect);
    for (index, reason) in [Some("no_space"), None, Some("busy")]
        .into_iter()
        .enumerate()
    {
        assert_eq!(clients[index].begin(format!("/{index}")).detail(), reason);
    }
    gate.open();
    clients
        .iter_mut()
        .for_each(|client| client.expect_rest("body"));
}

#[test]
fn our_cache_status_follows_that_of_a_cache_upstream() {
    let origin = Origin::always(Reply::fresh("body").with("Cache-Status", "upstream; hit"));
    let larder = Larder::start(&origin);
    let expected = [
        "upstream; hit",
        "larder; fwd=uri-miss; fwd-status=200; stored",
    ];
    assert_eq!(larder.get("/a").headers.all("cache-status"), expected);
    assert_eq!(larder.get_hit("/a").headers.all("cache-status").len(), 2);
}
