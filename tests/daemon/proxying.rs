//! The proxy itself: methods, versions, streaming, origin connections and failures.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crate::support::*;

/// Far more than every buffer on the way can hold.
const FLOOD: u64 = 128 * MIB;

#[test]
fn every_method_reaches_the_origin_with_its_target_and_body() {
    let origin = Origin::start(|request| Reply::fresh(&request.body).with("Echo", &request.method));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    let methods = [
        "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "PROPFIND", "PURGE",
    ];
    for (method, length) in methods
        .into_iter()
        .flat_map(|m| [(m, 0), (m, 70_000), (m, 0)])
    {
        let (target, body) = ("/a%20b//c?x=%2F&x=1", Pattern::new(method, 1, length));
        let response = client.send(Request::new(method, target).with_body(body));
        response.assert_status(200).assert_body(body);
        assert_eq!(response.header("echo"), Some(method));
        assert_eq!(response.forwarded(), Some("method"));
        assert_eq!(origin.last_request().target, target);
    }
    assert_eq!(origin.total(), 3 * methods.len());
}

#[test]
fn options_for_the_whole_server_is_answered_and_connect_is_refused() {
    let origin = Origin::always(Reply::status(204).with("Allow", "GET"));
    let larder = Larder::start(&origin);
    larder.send(Request::new("OPTIONS", "*")).assert_status(204);
    assert_eq!(origin.last_request().target, "*");
    let tunnel = Request::new("CONNECT", &origin.address().to_string());
    larder.send(tunnel).assert_status(501);
    assert_eq!(origin.total(), 1);
}

#[test]
fn answers_without_a_body_leave_the_connection_in_step() {
    let origin = Origin::start(|request| match request.path() {
        "/none" => Reply::status(204),
        "/empty" => Reply::fresh(""),
        "/chunked" => Reply::fresh("chunks").chunked(),
        _ => Reply::fresh("twelve bytes").with("ETag", "\"1\""),
    });
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for _miss_then_hit in 0..2 {
        let head = client.send(Request::new("HEAD", "/file"));
        assert_eq!(head.header("content-length"), Some("12"));
        client
            .send(Request::new("HEAD", "/chunked"))
            .assert_status(200);
        client.send("/none").assert_status(204);
        client.send("/empty").assert_status(200).assert_body("");
        client
            .send(Request::get("/file").with("If-None-Match", "\"1\""))
            .assert_status(304);
        client.send("/file").assert_body("twelve bytes");
        client.send("/chunked").assert_body("chunks");
    }
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let body = |path: &str| Pattern::new(path, 1, path[1..].parse().unwrap());
    let origin = Origin::start(move |request| Reply::fresh(body(request.path())));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    // Misses, hits from memory, and hits that go by sendfile.
    let paths = ["/10", "/2000000", "/0", "/2000000", "/10", "/300000"].repeat(3);
    paths.iter().for_each(|path| client.write(path));
    for path in paths {
        client.response().assert_body(body(path));
    }
}

#[test]
fn an_http_1_0_client_gets_no_chunks_and_a_close() {
    let body = Pattern::new("a", 1, 600 * KIB);
    let origin = Origin::start(move |request| match request.path() {
        "/stored" => Reply::fresh(body).chunked(),
        _ => Reply::ok(body).chunked(),
    });
    let larder = Larder::start(&origin);
    for path in ["/stored", "/passed"] {
        let mut client = larder.connect();
        let response = client.send(Request::get(path).http_1_0());
        assert_eq!(response.assert_body(body).header("transfer-encoding"), None);
        client.expect_close();
        let forwarded = origin.last_request();
        assert_eq!(forwarded.version, "HTTP/1.1");
        assert_eq!(
            forwarded.header("host"),
            Some(&*origin.address().to_string())
        );
    }
    larder
        .get_hit(Request::get("/stored").http_1_0())
        .assert_body(body);
}

#[test]
fn an_http_1_0_client_can_keep_its_connection() {
    let origin = Origin::always(Reply::fresh("kept"));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for _ in 0..4 {
        let response = client.send(
            Request::get("/")
                .http_1_0()
                .with("Connection", "keep-alive"),
        );
        assert!(
            response
                .assert_body("kept")
                .headers
                .lists("connection", "keep-alive")
        );
    }
}

#[test]
fn a_response_reaches_the_client_before_the_origin_has_finished_it() {
    let body = Pattern::new("a", 1, 2 * MIB);
    let replies = [Reply::fresh(body), Reply::ok(body)];
    for reply in replies
        .into_iter()
        .flat_map(|reply| [reply.clone().chunked(), reply])
    {
        let (after_head, after_first) = (Gate::new(), Gate::new());
        let origin = Origin::always(reply.pause_at(0, &after_head).pause_at(10, &after_first));
        let larder = Larder::start(&origin);
        let mut client = larder.connect();
        client.begin("/").assert_status(200);
        after_head.open();
        client.expect(body.part(0..10));
        after_first.open();
        client.expect_rest(body.part(10..2 * MIB));
    }
}

#[test]
fn an_origin_that_reads_slowly_holds_an_upload_back() {
    let (body, reading) = (Pattern::new("upload", 1, FLOOD), Gate::new());
    let gate = reading.clone();
    let check_upload = Reply::script(move |wire| {
        let mut offset = 0;
        while offset < FLOOD {
            let piece = wire.read_piece(u64::MAX)?;
            Content::from(body).assert_at(offset, &piece);
            offset += piece.len() as u64;
            gate.pass();
        }
        wire.write("HTTP/1.1 204 No Content\r\n\r\n")
    });
    let origin = Origin::always(check_upload).leaving_bodies_unread();
    let larder = Larder::start(&origin);
    let (mut client, sent, before) = (larder.connect(), Arc::new(AtomicU64::new(0)), larder.rss());
    client.write(Request::new("PUT", "/").with("Content-Length", FLOOD));
    let progress = sent.clone();
    let upload = thread::spawn(move || {
        for start in (0..FLOOD).step_by(MIB as usize) {
            client
                .wire
                .write(body.part(start..start + MIB).to_vec())
                .unwrap();
            progress.fetch_add(MIB, SeqCst);
        }
        client.response()
    });
    reading.await_arrivals(1);
    wait_until("the upload to stand still", || {
        let earlier = sent.load(SeqCst);
        thread::sleep(Duration::from_millis(200));
        sent.load(SeqCst) == earlier
    });
    assert!(sent.load(SeqCst) < FLOOD / 2);
    reading.open();
    upload.join().unwrap().assert_status(204);
    assert!(larder.peak_rss() < before + FLOOD / 4);
}

#[test]
fn a_slow_client_costs_little_memory_whether_its_body_is_passed_filled_or_a_hit() {
    let body = Pattern::new("download", 1, FLOOD);
    let origin = Origin::start(move |request| match request.path() {
        "/stored" => Reply::fresh(body),
        _ => Reply::ok(body),
    });
    let larder = Larder::start(&origin);
    let before = larder.rss();
    for path in ["/passed", "/stored", "/stored"] {
        let mut client = larder.connect();
        client.begin(path);
        let fetched = origin.await_standstill();
        assert!(path == "/stored" || fetched < FLOOD / 2);
        client.expect_rest(body);
        let growth = larder.peak_rss() - before;
        assert!(growth < FLOOD / 3, "{path}: grew by {growth} bytes");
    }
    assert_eq!(origin.count("/stored"), 1);
}

#[test]
fn a_client_that_leaves_releases_the_origin() {
    let origin = Origin::always(Reply::ok(Pattern::new("endless", 1, 1 << 40)));
    let larder = Larder::start(&origin);
    larder.connect().begin("/").assert_status(200);
    wait_until("the origin connection to close", || {
        origin.open_connections() == 0
    });
}

#[test]
fn an_upload_that_the_client_cuts_never_looks_whole_to_the_origin() {
    for framing in [
        "Content-Length: 100\r\n\r\npart",
        "Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n",
    ] {
        let origin = Origin::always(Reply::status(204));
        let larder = Larder::start(&origin);
        let mut client = larder.connect();
        client
            .wire
            .write(format!("PUT / HTTP/1.1\r\nHost: a\r\n{framing}"))
            .unwrap();
        wait_until("the upload to start", || origin.open_connections() == 1);
        drop(client);
        wait_until("the origin connection to close", || {
            origin.open_connections() == 0
        });
        assert_eq!(origin.total(), 0);
    }
}

#[test]
fn clients_that_come_and_go_share_one_origin_connection() {
    let origin = Origin::always(Reply::fresh("pooled"));
    let larder = Setup::new()
        .origin(&origin)
        .flags(["--workers", "1"])
        .start();
    for index in 0..10 {
        let path = format!("/{index}");
        larder
            .send(Request::get(&path).with("Connection", "close"))
            .assert_body("pooled");
        larder
            .send(Request::new("DELETE", &path).http_1_0())
            .assert_body("pooled");
    }
    assert_eq!((origin.total(), origin.connections()), (20, 1));
}

#[test]
fn hop_by_hop_headers_are_neither_forwarded_by_a_fill_nor_replayed_by_a_hit() {
    let hop = [
        ("Connection", "X-Hop"),
        ("X-Hop", "1"),
        ("Keep-Alive", "timeout=5"),
        ("Proxy-Connection", "keep-alive"),
    ];
    let reply = Reply::fresh("body").with("X-End", "1").with("X-End", "2");
    let origin = Origin::always(
        hop.iter()
            .fold(reply, |reply, (name, value)| reply.with(name, value)),
    );
    let larder = Larder::start(&origin);
    let request = Request::get("/").with("X-End", "1").with("X-End", "2");
    let request = hop
        .iter()
        .fold(request, |request, (name, value)| request.with(name, value));
    let (miss, hit) = (larder.send(request), larder.get_hit("/"));
    for headers in [&origin.last_request().headers, &miss.headers, &hit.headers] {
        assert!(
            hop.iter().all(|(name, _)| headers.get(name).is_none()),
            "{headers}"
        );
        assert_eq!(headers.all("x-end"), ["1", "2"]);
    }
}

#[test]
fn a_hit_has_the_origins_headers_and_says_its_age() {
    let reply = Reply::fresh("body")
        .with("Age", 100)
        .with("Content-Type", "text/plain");
    let origin = Origin::always(reply);
    let larder = Larder::start(&origin);
    let miss = larder.get("/");
    assert_eq!(
        miss.header("cache-status"),
        Some("larder; fwd=uri-miss; fwd-status=200; stored")
    );
    let hit = larder.get_hit("/");
    let number = |text: Option<&str>| text.unwrap().parse::<u64>().unwrap();
    let (age, ttl) = (number(hit.header("age")), number(hit.cache_status("ttl")));
    assert!(
        (100..160).contains(&age) && (3599..=3600).contains(&(age + ttl)),
        "{hit:?}"
    );
    for name in ["content-type", "cache-control", "date", "content-length"] {
        assert!(
            hit.header(name).is_some() && hit.header(name) == miss.header(name),
            "{name}"
        );
    }
}

#[test]
fn a_dead_origin_is_502_a_silent_one_504_and_neither_is_remembered() {
    let origin = Origin::always(Reply::hang_up());
    let setup = Setup::new()
        .origin(&origin)
        .config("[[route]]\ntimeout = '1s'");
    let larder = setup.start();
    let mut client = larder.connect();
    client.send("/").assert_status(502);
    origin.switch_to(|_| Reply::hang());
    client.send("/").assert_status(504);
    origin.stop();
    let refused = client.send("/");
    assert_eq!(
        refused.assert_status(502).header("cache-control"),
        Some("no-store")
    );
    origin.switch_to(|_| Reply::fresh("back"));
    origin.resume();
    client.send("/").assert_body("back");
    larder.get_hit("/").assert_body("back");
}

#[test]
fn a_malformed_request_gets_400_and_reaches_no_origin() {
    let origin = Origin::always(Reply::ok("fine"));
    let larder = Larder::start(&origin);
    for request in [
        "nonsense\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nBad Name: 1\r\n\r\n",
        "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: -1\r\n\r\n",
    ] {
        let mut client = larder.connect();
        client.wire.write(request).unwrap();
        client.response().assert_status(400);
    }
    assert_eq!(origin.total(), 0);
    larder.get("/").assert_body("fine");
}
