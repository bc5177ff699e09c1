//! The log and the metrics count the bytes that a client's socket took.
//!
//! Each client here stops reading until larder closes, and then reads what the kernel still holds.
//! So it knows exactly what the socket took.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use http_body_util::Empty;
use hyper_util::rt::{TokioExecutor, TokioIo};
use socket2::{Domain, SockRef, Socket, Type};

use crate::support::*;

const HOST: &str = "site.example";

fn origin() -> Origin {
    Origin::start(|request| {
        let body = |length| Pattern::new(request.path(), 1, length);
        match request.path() {
            "/inline" => Reply::fresh(body(250 * KIB)),
            "/small" => Reply::fresh(body(20 * KIB)),
            "/relayed" => Reply::ok(body(4 * MIB)).cache_control("no-store"),
            _ => Reply::fresh(body(4 * MIB)),
        }
    })
}

/// With a plain listener, and then one with TLS. The first is handed over as systemd would, so that
/// its connections have a small send buffer, whatever the kernel has learnt of loopback.
fn start(origin: &Origin, authority: &Authority) -> Larder {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    SockRef::from(&listener)
        .set_send_buffer_size(16 << 10)
        .unwrap();
    let setup = Setup::new().origin(origin).without("--listen");
    let table = authority.issue(&[HOST]).install(&setup, "site");
    let setup = setup.config(format!(
        "listen = ['{}', '127.0.0.2:0 tls']\naccess_log = 'access.log'\n\
         access_log_format = 'json'\n{table}[limits]\nclient_timeout = '1s'",
        listener.local_addr().unwrap()
    ));
    setup.start_activated(&listener)
}

/// Small segments and a small window keep the sender's buffer small too.
fn narrow(address: std::net::SocketAddr) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_tcp_mss(1000).unwrap();
    socket.set_recv_buffer_size(8192).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.connect(&address.into()).unwrap();
    socket.into()
}

/// The bytes logged for the client that names itself `stalled`, once it has a line and is closed.
fn logged(larder: &Larder) -> u64 {
    let sum = |only_stalled: bool| {
        let text = std::fs::read_to_string(larder.path("access.log")).ok()?;
        let lines = text
            .lines()
            .filter(|it| !only_stalled || it.contains("stalled"));
        let bytes = |line| {
            let line: serde_json::Value = serde_json::from_str(line).ok()?;
            Some(line["cache_bytes"].as_u64()? + line["origin_bytes"].as_u64()?)
        };
        lines.filter_map(bytes).reduce(|sum, more| sum + more)
    };
    wait_until("the close", || {
        larder.metric("larder_connections", &[]) == 0.0
    });
    eventually("the log and the metrics to agree", || {
        let counted = larder.metric("larder_response_bytes_total", &[]) as u64;
        sum(true).filter(|_| sum(false) == Some(counted))
    })
}

/// Asks `times` at once and stalls. Gives the bytes logged, and the body bytes received.
fn stall(larder: &Larder, mut stream: impl Read + Write, path: &str, times: usize) -> (u64, u64) {
    let request = format!("GET {path} HTTP/1.1\r\nHost: {HOST}\r\nUser-Agent: stalled\r\n\r\n");
    stream.write_all(request.repeat(times).as_bytes()).unwrap();
    wait_until("it to be given up", || {
        larder.metric("larder_refused_total", &[("limit", "slow_client")]) == 1.0
    });
    // The unsent bytes are kept for one more second, and a read in that time would get them.
    logged(larder);
    let mut received = Vec::new();
    // TLS reports the cut as an error.
    let _ = stream.read_to_end(&mut received);
    let head = |start| memchr::memmem::find(&received[start..], b"\r\n\r\n").unwrap_or(0) + 4;
    let heads: usize = memchr::memmem::find_iter(&received, b"HTTP/1.1 200")
        .map(head)
        .sum();
    (logged(larder), (received.len() - heads) as u64)
}

#[test]
fn a_stalled_client_is_charged_what_its_socket_took() {
    let (origin, authority) = (origin(), Authority::new());
    let cases = [
        ("/view", true),
        ("/inline", true),
        ("/fill", false),
        ("/relayed", false),
    ];
    in_parallel(cases.len(), |index| {
        let (larder, (path, is_stored)) = (start(&origin, &authority), cases[index]);
        if is_stored {
            (0..4).for_each(|_| drop(larder.get_hit(path)));
        }
        let (logged, received) = stall(&larder, narrow(larder.address), path, 1);
        let length = if path == "/inline" {
            250 * KIB
        } else {
            4 * MIB
        };
        assert!(received < length, "{path} was not held up");
        assert_eq!(logged, received, "{path}");
    });
}

#[test]
fn pipelined_hits_that_never_left_are_not_counted() {
    let (origin, authority) = (origin(), Authority::new());
    let larder = start(&origin, &authority);
    larder.get_hit("/small");
    let mut socket = narrow(larder.address);
    let (_, received) = stall(&larder, &mut socket, "/small", 40);
    assert!(received < 40 * 20 * KIB);
    // The heads among the unsent bytes are taken for body bytes.
    wait_until("the count", || logged(&larder).abs_diff(received) < 4 * KIB);
}

#[test]
fn over_tls_the_count_is_off_by_no_more_than_the_sessions_buffer() {
    let (origin, authority) = (origin(), Authority::new());
    let larder = start(&origin, &authority);
    larder.get_hit("/film");
    let config = authority.client_config(&[]);
    let stream = handshake(&config, narrow(larder.listeners[1]), HOST).unwrap();
    let (logged, received) = stall(&larder, stream, "/film", 1);
    assert!(logged.abs_diff(received) <= 80 * KIB, "{logged} {received}");
}

#[test]
fn an_http2_stream_is_charged_what_its_window_let_through() {
    const WINDOW: u32 = 5000;
    let (origin, authority) = (origin(), Authority::new());
    let larder = start(&origin, &authority);
    larder.get_hit("/inline");
    let talk = async {
        let socket = tokio::net::TcpStream::connect(larder.listeners[1]).await;
        let connector = tokio_rustls::TlsConnector::from(authority.client_config(&["h2"]));
        let stream = connector.connect(HOST.try_into().unwrap(), socket.unwrap());
        let (mut sender, connection) =
            hyper::client::conn::http2::Builder::new(TokioExecutor::new())
                .initial_stream_window_size(WINDOW)
                .handshake(TokioIo::new(stream.await.unwrap()))
                .await
                .unwrap();
        tokio::spawn(connection);
        let request = http::Request::get(format!("https://{HOST}/inline"));
        let request = request.header("user-agent", "stalled");
        let request = request.body(Empty::<bytes::Bytes>::new()).unwrap();
        let _unread = sender.send_request(request).await.unwrap();
        let counted = || larder.metric("larder_response_bytes_total", &[]) as u64;
        // This blocks the client's runtime too, so it cannot widen the window.
        wait_until("the window to be used", || {
            counted() % (250 * KIB) == u64::from(WINDOW)
        });
    };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(talk);
    assert_eq!(logged(&larder), u64::from(WINDOW));
}
