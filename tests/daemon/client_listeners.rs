//! Where clients connect, and who they are taken to be.

use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::support::*;

const BINARY_PREFIX: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

/// Answers with the client's address as it was told it.
fn mirror() -> Origin {
    Origin::start(|request| Reply::ok(request.headers.all("x-forwarded-for").join("|")))
}

fn listening(origin: &Origin, config: &str) -> Larder {
    Setup::new()
        .origin(origin)
        .without("--listen")
        .config(config)
        .start()
}

#[test]
fn several_listeners_share_one_cache() {
    let origin = Origin::always(Reply::fresh("page"));
    let larder = listening(&origin, "listen = ['127.0.0.1:0', '127.0.0.2:0']");
    larder.get_hit("/");
    Client::connect(larder.listeners[1]).send("/").assert_hit();
}

#[test]
fn a_proxy_header_names_the_client() {
    let origin = mirror();
    let larder = listening(&origin, "listen = '127.0.0.1:0 proxy_protocol'");
    let binary = |rest: &[u8]| [BINARY_PREFIX, rest].concat();
    let with_extension = b"\x21\x11\x00\x10\xc0\x00\x02\x09\x7f\0\0\x01\0\x01\0\x02\x04\0\x01x";
    for (header, client) in [
        (
            b"PROXY TCP4 192.0.2.1 127.0.0.1 1 2\r\n".to_vec(),
            "192.0.2.1",
        ),
        (
            b"PROXY TCP6 2001:db8::1 ::1 1 2\r\n".to_vec(),
            "2001:db8::1",
        ),
        (b"PROXY UNKNOWN\r\n".to_vec(), "127.0.0.1"),
        (binary(with_extension), "192.0.2.9"),
        (binary(b"\x20\0\0\0"), "127.0.0.1"),
    ] {
        // In one packet with the request, and a byte at a time.
        let bytes = [&header[..], b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"].concat();
        for piece in [bytes.len(), 1] {
            let mut connection = larder.connect();
            bytes
                .chunks(piece)
                .for_each(|piece| connection.wire.write(piece).unwrap());
            connection.response().assert_body(client);
        }
    }
}

#[test]
fn a_missing_or_bad_proxy_header_closes_the_connection() {
    let origin = mirror();
    let larder = listening(&origin, "listen = '127.0.0.1:0 proxy_protocol'");
    for header in [
        Vec::new(),
        b"PROXY TCP4 nowhere 127.0.0.1 1 2\r\n".to_vec(),
        format!("PROXY {}", "a".repeat(200)).into_bytes(),
        [BINARY_PREFIX, b"\x21\x11\x00\x02ab"].concat(),
    ] {
        let mut client = larder.connect();
        client
            .wire
            .write([&header[..], b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"].concat())
            .unwrap();
        assert!(client.wire.await_close().is_empty());
    }
    assert_eq!(origin.total(), 0);
}

#[test]
fn a_proxy_header_is_taken_only_from_trusted_proxies() {
    let origin = mirror();
    let start = |trusted| {
        let config =
            format!("listen = '127.0.0.1:0 proxy_protocol'\ntrusted_proxies = '{trusted}'");
        let larder = listening(&origin, &config);
        let mut client = larder.connect();
        let header = "PROXY TCP4 192.0.2.1 127.0.0.1 1 2\r\n";
        (client
            .wire
            .write(format!("{header}GET / HTTP/1.1\r\nHost: a\r\n\r\n")))
        .unwrap();
        (larder, client)
    };
    // What counts is who connects, not whom the header names.
    let (larder, mut client) = start("192.0.2.0/24");
    assert!(client.wire.await_close().is_empty());
    larder.await_log("is not in trusted_proxies");
    assert_eq!(origin.total(), 0);

    let (_larder, mut client) = start("127.0.0.0/8");
    client.response().assert_body("192.0.2.1");
}

#[test]
fn a_proxy_header_comes_before_tls() {
    let (origin, authority, setup) = (mirror(), Authority::new(), Setup::new());
    let table = authority.issue(&["site.example"]).install(&setup, "site");
    let config = format!("listen = '127.0.0.1:0 tls proxy_protocol'\n{table}");
    let larder = setup
        .origin(&origin)
        .without("--listen")
        .config(config)
        .start();
    let mut socket = TcpStream::connect(larder.address).unwrap();
    std::io::Write::write_all(&mut socket, b"PROXY TCP4 192.0.2.1 127.0.0.1 1 2\r\n").unwrap();
    let stream = handshake(&authority.client_config(&[]), socket, "site.example").unwrap();
    let mut client = Client::over(stream.sock.try_clone().unwrap(), |_| Box::new(stream));
    client.send("/").assert_body("192.0.2.1");
}

#[test]
fn only_a_trusted_proxys_word_is_taken() {
    let origin = mirror();
    let request = Request::get("/")
        .with("Host", "direct.example")
        .with("X-Forwarded-For", "203.0.113.9, 192.0.2.1, 10.1.1.1")
        .with("X-Forwarded-Host", "public.example")
        .with("X-Forwarded-Proto", "https");
    for (trusted, client, host, scheme) in [
        (
            "['127.0.0.1', '10.0.0.0/8']",
            "192.0.2.1",
            "public.example",
            "https",
        ),
        ("'10.0.0.0/8'", "127.0.0.1", "direct.example", "http"),
    ] {
        let config = format!("trusted_proxies = {trusted}\n[[route]]\npreserve_host = true");
        let larder = Setup::new().origin(&origin).config(config).start();
        larder.send(request.clone()).assert_body(client);
        let sent = origin.last_request();
        assert_eq!(sent.header("host"), Some(host));
        assert_eq!(sent.header("x-forwarded-proto"), Some(scheme));
    }
}

#[test]
fn a_forwarded_address_may_come_with_a_port_brackets_quotes_or_a_zone() {
    let origin = mirror();
    let config = "trusted_proxies = ['127.0.0.1', '10.0.0.0/8']";
    let larder = Setup::new().origin(&origin).config(config).start();
    for (forwarded, client) in [
        ("192.0.2.1:4711", "192.0.2.1"),
        ("203.0.113.9, 192.0.2.1:4711, 10.1.1.1:80", "192.0.2.1"),
        ("[2001:db8::1]:4711", "2001:db8::1"),
        ("[2001:db8::1]", "2001:db8::1"),
        ("\"[2001:db8::1]:4711\"", "2001:db8::1"),
        ("[::ffff:192.0.2.1]:4711, [::ffff:10.1.1.1]:80", "192.0.2.1"),
        ("[fe80::1%eth0]:4711", "fe80::1"),
        ("2001:db8::1:54711", "2001:db8::1"),
        ("2001:db8::1:4711", "2001:db8::1:4711"),
        // What lies behind a hop that cannot be read is the client's own word.
        ("203.0.113.9, unknown", "127.0.0.1"),
        ("203.0.113.9, 192.0.2.1:http", "127.0.0.1"),
    ] {
        let request = Request::get("/").with("X-Forwarded-For", forwarded);
        assert_eq!(larder.send(request).text(), client, "{forwarded}");
    }
}

#[test]
fn a_restart_under_socket_activation_refuses_no_connection_and_keeps_the_cache() {
    let origin = Origin::always(Reply::fresh("page"));
    let socket = Port::reserve().listen();
    let address = socket.local_addr().unwrap();
    let setup = Setup::new()
        .origin(&origin)
        .flags(["--listen", &address.to_string()]);
    let mut larder = setup.start_activated(&socket);
    larder.get_hit("/");

    let (served, done) = (AtomicUsize::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let visitor = scope.spawn(|| {
            let started = std::time::Instant::now();
            while !done.load(SeqCst) && started.elapsed() < DEADLINE {
                Client::connect(address)
                    .send("/")
                    .assert_hit()
                    .assert_body("page");
                served.fetch_add(1, SeqCst);
            }
        });
        for _ in 0..3 {
            larder.stop();
            let mut queued = Client::connect(address);
            queued.write("/");
            larder = setup.start_activated(&socket);
            queued.response().assert_hit();
            let before = served.load(SeqCst);
            wait_until("more visits", || {
                served.load(SeqCst) > before || visitor.is_finished()
            });
        }
        done.store(true, SeqCst);
    });
    assert_eq!(origin.total(), 1);
}
