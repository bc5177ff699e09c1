//! A client on one connection, which can stop at any point of an exchange.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpStream};

use super::{Content, DEADLINE, Headers, Request, Response, Stream, Wire};

pub struct Client {
    /// For raw bytes, chunked uploads and bodies piece by piece.
    pub wire: Wire,
    host: String,
    /// For each request that awaits its response, whether it is a HEAD.
    asked: VecDeque<bool>,
}

impl Client {
    #[track_caller]
    pub fn connect(address: SocketAddr) -> Client {
        let socket = TcpStream::connect_timeout(&address, DEADLINE).expect("a connection");
        Client::over(socket, |socket| Box::new(socket))
    }

    /// `wrap` may put TLS over the socket.
    pub fn over(socket: TcpStream, wrap: impl FnOnce(TcpStream) -> Box<dyn Stream>) -> Client {
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.set_write_timeout(Some(DEADLINE)).unwrap();
        let peer = socket.peer_addr();
        Client {
            host: peer.map(|peer| peer.to_string()).unwrap_or_default(),
            wire: Wire::new(socket, wrap),
            asked: VecDeque::new(),
        }
    }

    /// A whole exchange, which must not be cut.
    #[track_caller]
    pub fn send(&mut self, request: impl Into<Request>) -> Response {
        self.try_send(request).expect("a whole response")
    }

    /// A whole exchange. A cut at any point is an error.
    pub fn try_send(&mut self, request: impl Into<Request>) -> io::Result<Response> {
        self.try_write(request.into())?;
        self.try_response()
    }

    /// Sends a request and reads only the response's head.
    #[track_caller]
    pub fn begin(&mut self, request: impl Into<Request>) -> Response {
        self.write(request);
        self.head()
    }

    /// Sends a request and reads nothing.
    #[track_caller]
    pub fn write(&mut self, request: impl Into<Request>) {
        self.try_write(request.into()).expect("a sent request");
    }

    /// Reads the next head, which may be an interim one.
    #[track_caller]
    pub fn head(&mut self) -> Response {
        self.try_head().expect("a response head")
    }

    pub fn try_head(&mut self) -> io::Result<Response> {
        let (line, headers) = self.wire.read_head()?;
        let mut words = line.split(' ');
        let (version, status) = (words.next().unwrap(), words.next());
        let status = status.and_then(|status| status.parse().ok());
        let status = status.unwrap_or_else(|| panic!("not a status line: {line:?}"));
        if status < 200 || self.asked.pop_front() == Some(true) || matches!(status, 204 | 304) {
            self.wire.start_body(&Headers::default(), false);
        } else {
            self.wire.start_body(&headers, true);
        }
        Ok(Response {
            version: version.to_owned(),
            status,
            headers,
            body: Vec::new(),
            trailers: Headers::default(),
        })
    }

    /// Reads the next final response with its body.
    #[track_caller]
    pub fn response(&mut self) -> Response {
        self.try_response().expect("a whole response")
    }

    pub fn try_response(&mut self) -> io::Result<Response> {
        let mut response = self.try_head()?;
        while response.status == 100 {
            response = self.try_head()?;
        }
        response.body = self.wire.read_body()?;
        response.trailers = self.wire.trailers.clone();
        Ok(response)
    }

    /// Reads and checks the next bytes of the body, holding few in memory.
    #[track_caller]
    pub fn expect(&mut self, expected: impl Into<Content>) {
        let (expected, mut offset) = (expected.into(), 0);
        while offset < expected.length() {
            let piece = self.wire.read_piece(expected.length() - offset);
            let piece = piece.unwrap_or_else(|error| panic!("after {offset} bytes: {error}"));
            assert!(!piece.is_empty(), "the body ended after {offset} bytes");
            expected.assert_at(offset, &piece);
            offset += piece.len() as u64;
        }
    }

    /// The same, and the body must then end properly.
    #[track_caller]
    pub fn expect_rest(&mut self, expected: impl Into<Content>) {
        self.expect(expected);
        let extra = self.wire.read_body().expect("the body's proper end");
        assert!(extra.is_empty(), "{} bytes too many", extra.len());
    }

    /// The body must fail visibly, after any prefix of `rest`. Gives that prefix's length.
    #[track_caller]
    pub fn expect_cut(&mut self, rest: impl Into<Content>) -> u64 {
        let (rest, mut offset) = (rest.into(), 0);
        while let Ok(piece) = self.wire.read_piece(u64::MAX) {
            assert!(!piece.is_empty(), "the body looked whole at {offset} bytes");
            rest.assert_at(offset, &piece);
            offset += piece.len() as u64;
        }
        offset
    }

    /// The server must close the connection without another byte.
    #[track_caller]
    pub fn expect_close(&mut self) {
        assert_eq!(self.wire.await_close().escape_ascii().to_string(), "");
    }

    pub fn try_write(&mut self, request: Request) -> io::Result<()> {
        let mut headers = request.headers;
        if headers.get("host").is_none() && request.version != "HTTP/1.0" {
            headers.0.insert(0, ("Host".to_owned(), self.host.clone()));
        }
        let framing = headers
            .get("content-length")
            .or(headers.get("transfer-encoding"));
        if framing.is_none() && !request.body.is_empty() {
            headers.add("Content-Length", request.body.len());
        }
        self.asked.push_back(request.method == "HEAD");
        let (method, target, version) = (request.method, request.target, request.version);
        let head = format!("{method} {target} {version}\r\n{headers}");
        self.wire.write([head.as_bytes(), &request.body].concat())
    }
}
