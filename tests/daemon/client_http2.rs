//! HTTP/2 towards clients: hyper's client for what is allowed, bare frames for the limits.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};

use crate::support::*;

const HOST: &str = "site.example";

fn start(origin: &Origin, limits: &str) -> (Larder, Authority) {
    let (setup, authority) = (Setup::new().origin(origin), Authority::new());
    let table = authority.issue(&[HOST]).install(&setup, "site");
    let config = format!("listen = '127.0.0.1:0 tls'\n{table}[limits]\n{limits}");
    (setup.without("--listen").config(config).start(), authority)
}

type Answer = Result<http::Response<Bytes>, hyper::Error>;

fn get(target: &str) -> http::request::Builder {
    http::Request::get(format!("https://{HOST}{target}"))
}

/// Sends all the requests at once on one connection.
fn exchange<const N: usize>(
    (larder, authority): &(Larder, Authority),
    requests: [(http::request::Builder, Vec<u8>); N],
) -> Vec<Answer> {
    let talk = async {
        let socket = tokio::net::TcpStream::connect(larder.address)
            .await
            .unwrap();
        let connector = tokio_rustls::TlsConnector::from(authority.client_config(&["h2"]));
        let stream = connector.connect(HOST.try_into().unwrap(), socket).await;
        let io = TokioIo::new(stream.unwrap());
        let opening = hyper::client::conn::http2::handshake(TokioExecutor::new(), io);
        let (mut sender, connection) = opening.await.unwrap();
        tokio::spawn(connection);
        let answers = requests.map(|(head, body)| {
            let answer = sender.send_request(head.body(Full::new(Bytes::from(body))).unwrap());
            async {
                let (head, body) = answer.await?.into_parts();
                Ok(http::Response::from_parts(
                    head,
                    body.collect().await?.to_bytes(),
                ))
            }
        });
        futures_util::future::join_all(answers).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let in_time = async { tokio::time::timeout(DEADLINE, talk).await };
    runtime.unwrap().block_on(in_time).unwrap()
}

#[test]
fn streams_share_a_connection_and_the_cache() {
    let film = Pattern::new("film", 1, 3 * MIB);
    let origin = Origin::start(move |request| Reply::file(request, film));
    let site = start(&origin, "");
    for _ in 0..2 {
        let requests = [
            get("/film"),
            get("/film"),
            get("/film").method("HEAD"),
            get("/film").header("range", "bytes=10-19"),
        ];
        let answers = exchange(&site, requests.map(|head| (head, vec![])));
        let answers: Vec<_> = answers.into_iter().map(Result::unwrap).collect();
        assert!(
            answers[..2]
                .iter()
                .all(|answer| *answer.body() == film.to_vec())
        );
        assert!(answers[2].body().is_empty());
        assert_eq!(answers[2].headers()["content-length"], "3145728");
        assert_eq!(*answers[3].body(), film.part(10..20).to_vec());
    }
    let total = origin.total();
    let mut client = site.1.connect(site.0.address, HOST);
    client.send("/film").assert_body(film);
    assert_eq!(origin.total(), total);
}

#[test]
fn a_request_reaches_the_origin_as_http_1() {
    let (origin, upload) = (
        Origin::always(Reply::status(201)),
        Pattern::new("up", 1, 3 * MIB),
    );
    let head = (get("/file").method("PUT"))
        .header("cookie", "a=1")
        .header("cookie", "b=2");
    let answers = exchange(&start(&origin, ""), [(head, upload.to_vec())]);
    assert_eq!(answers[0].as_ref().unwrap().status(), 201);
    let sent = origin.last_request();
    assert_eq!((&*sent.target, &*sent.version), ("/file", "HTTP/1.1"));
    assert_eq!(sent.headers.all("cookie"), ["a=1; b=2"]);
    assert!(sent.body == upload.to_vec());
}

#[test]
fn a_cut_body_fails_its_own_stream_only() {
    let origin = Origin::start(|request| match request.path() {
        "/cut" => Reply::fresh("half of it").chunked().cut_at(4),
        _ => Reply::fresh("whole"),
    });
    let requests = [get("/cut"), get("/whole")].map(|head| (head, vec![]));
    let answers = exchange(&start(&origin, ""), requests);
    assert!(
        !answers[0]
            .as_ref()
            .is_ok_and(|answer| answer.status() == 200)
    );
    assert_eq!(answers[1].as_ref().unwrap().body(), "whole");
}

#[test]
fn oversized_headers_get_431() {
    let origin = Origin::always(Reply::ok("page"));
    let head = get("/").header("padding", "a".repeat(20_000));
    let answers = exchange(&start(&origin, "header_size = '16KiB'"), [(head, vec![])]);
    assert_eq!(answers[0].as_ref().unwrap().status(), 431);
    assert_eq!(origin.total(), 0);
}

#[test]
fn a_request_may_have_thousands_of_header_lines() {
    let origin = Origin::always(Reply::ok("page"));
    let site = start(&origin, "header_size = '1MiB'");
    let status = |lines| {
        let head = (0..lines).fold(get("/"), |head, line| head.header(format!("x-{line}"), "v"));
        exchange(&site, [(head, vec![])])
            .remove(0)
            .unwrap()
            .status()
    };
    assert_eq!(status(5000), 200);
    assert_eq!(origin.last_request().header("x-4999"), Some("v"));
    assert_eq!(status(6001), 431);
    assert_eq!(origin.total(), 1);
}

// Frame types and error codes of RFC 9113.
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RESET: u8 = 3;
const SETTINGS: u8 = 4;
const GO_AWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const NO_ERROR: [u8; 4] = [0; 4];
const REFUSED_STREAM: [u8; 4] = [0, 0, 0, 7];
const CANCEL: [u8; 4] = [0, 0, 0, 8];
const ENHANCE_YOUR_CALM: [u8; 4] = [0, 0, 0, 11];

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A whole `GET /`, from HPACK's static table.
fn request(stream: u32) -> Vec<u8> {
    let block = [&[0x82, 0x87, 0x84, 0x01, HOST.len() as u8], HOST.as_bytes()].concat();
    frame(HEADERS, 0b101, stream, &block)
}

struct Frames(Box<dyn Stream>);

impl Frames {
    fn open((larder, authority): &(Larder, Authority)) -> Frames {
        let socket = TcpStream::connect(larder.address).unwrap();
        let config = authority.client_config(&["http/1.1", "h2"]);
        let mut frames = Frames(Box::new(handshake(&config, socket, HOST).unwrap()));
        frames.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec());
        frames.send(frame(SETTINGS, 0, 0, &[]));
        frames.next(SETTINGS).unwrap();
        frames.send(frame(SETTINGS, 1, 0, &[]));
        frames
    }

    fn send(&mut self, bytes: Vec<u8>) {
        self.0
            .write_all(&bytes)
            .and_then(|()| self.0.flush())
            .unwrap();
    }

    /// The stream and payload of the next frame of this kind, or None at a close.
    fn next(&mut self, kind: u8) -> Option<(u32, Vec<u8>)> {
        loop {
            let mut head = [0; 9];
            if let Err(error) = self.0.read_exact(&mut head) {
                assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "still open");
                return None;
            }
            let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
            self.0.read_exact(&mut payload).ok()?;
            if head[3] == kind {
                return Some((u32::from_be_bytes(head[5..].try_into().unwrap()), payload));
            }
        }
    }
}

#[test]
fn a_stream_past_the_limit_is_refused() {
    let origin = Origin::always(Reply::hang());
    let site = start(&origin, "http2_streams = 2");
    let mut frames = Frames::open(&site);
    frames.send([1, 3, 5].map(request).concat());
    assert_eq!(frames.next(RESET), Some((5, REFUSED_STREAM.to_vec())));
}

#[test]
fn a_burst_of_resets_closes_the_connection() {
    let origin = Origin::always(Reply::ok("page"));
    let site = start(&origin, "http2_resets = 10");
    let mut frames = Frames::open(&site);
    let cancelled = |stream| [request(stream), frame(RESET, 0, stream, &CANCEL)].concat();
    frames.send((1..40).step_by(2).flat_map(cancelled).collect());
    assert_eq!(frames.next(GO_AWAY).unwrap().1[4..8], ENHANCE_YOUR_CALM);
}

#[test]
fn an_idle_connection_is_told_to_go_and_then_closed() {
    let origin = Origin::always(Reply::ok("page"));
    let site = start(&origin, "idle_timeout = '300ms'");
    let mut frames = Frames::open(&site);
    frames.send(request(1));
    assert_eq!(frames.next(GO_AWAY).unwrap().1[4..8], NO_ERROR);
    assert_eq!(frames.next(HEADERS), None);
}

#[test]
fn a_client_that_opens_no_window_is_dropped() {
    let origin = Origin::always(Reply::ok(Pattern::new("large", 1, 64 * MIB)));
    let site = start(&origin, "client_timeout = '300ms'");
    let mut frames = Frames::open(&site);
    frames.send(request(1));
    frames.next(HEADERS).unwrap();
    assert_eq!(frames.next(HEADERS), None);
    wait_until("the origin's release", || origin.open_connections() == 0);
}

#[test]
fn a_drain_waits_for_the_window_that_the_end_of_a_response_needs() {
    let body = Pattern::new("page", 1, 100 * KIB);
    let origin = Origin::always(Reply::fresh(body));
    let mut site = start(&origin, "");
    wait_until("a hit", || {
        site.1.connect(site.0.address, HOST).send("/").is_hit()
    });
    let mut frames = Frames::open(&site);
    frames.send(request(1));
    let mut received = Vec::new();
    let mut receive = |frames: &mut Frames, length| {
        while received.len() < length {
            received.extend(frames.next(DATA).expect("more of the body").1);
        }
    };
    receive(&mut frames, 65_535);
    site.0.process.signal(Signal::TERM);
    frames.next(GO_AWAY).unwrap();
    // Longer than a drain keeps an idle HTTP/1 connection.
    std::thread::sleep(std::time::Duration::from_millis(400));
    let widen = |stream| frame(WINDOW_UPDATE, 0, stream, &65_535u32.to_be_bytes());
    frames.send([0, 1].map(widen).concat());
    receive(&mut frames, 100 << 10);
    assert!(received == body.to_vec());
    drop(frames);
    site.0.process.wait().assert_success();
}
