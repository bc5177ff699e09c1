//! One end of an HTTP/1 connection. Written apart from hyper, so that it can judge hyper's work.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use socket2::SockRef;

use super::{Headers, Request};

/// A TCP stream, or TLS over one.
pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub struct Wire {
    stream: BufReader<Box<dyn Stream>>,
    socket: TcpStream,
    unread: Unread,
    /// Those of the last chunked body.
    pub trailers: Headers,
}

/// What is left of the body that is being read.
#[derive(Clone, Copy, PartialEq)]
enum Unread {
    Length(u64),
    Chunk(u64),
    UntilClose,
}

impl Wire {
    /// `wrap` may put TLS over the socket.
    pub fn new(socket: TcpStream, wrap: impl FnOnce(TcpStream) -> Box<dyn Stream>) -> Wire {
        socket.set_nodelay(true).unwrap();
        Wire {
            stream: BufReader::new(wrap(socket.try_clone().unwrap())),
            socket,
            unread: Unread::Length(0),
            trailers: Headers::default(),
        }
    }

    pub fn socket(&self) -> &TcpStream {
        &self.socket
    }

    /// Makes the close, when this is dropped, a TCP reset.
    pub fn reset_on_drop(&self) {
        let socket = SockRef::from(&self.socket);
        socket.set_linger(Some(Duration::ZERO)).unwrap();
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        let stream = self.stream.get_mut();
        in_time(
            stream
                .write_all(bytes.as_ref())
                .and_then(|()| stream.flush()),
        )
    }

    /// Writes one chunk of a chunked body. An empty one ends the body.
    pub fn write_chunk(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        let bytes = bytes.as_ref();
        self.write([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    /// Reads exactly `length` bytes, whatever their framing.
    pub fn read_raw(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        in_time(self.stream.read_exact(&mut bytes)).map(|()| bytes)
    }

    /// Waits for the peer to close or reset, and gives what it sent before.
    pub fn await_close(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _ = in_time(self.stream.read_to_end(&mut bytes));
        bytes
    }

    /// Reads a request's head, and leaves its body to be read.
    pub fn read_request(&mut self) -> io::Result<Request> {
        let (line, headers) = self.read_head()?;
        let [method, target, version] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("not a request line: {line:?}");
        };
        self.start_body(&headers, false);
        Ok(Request {
            version: version.to_owned(),
            headers,
            ..Request::new(method, target)
        })
    }

    /// Reads at most `limit` bytes of the body: none at its proper end, an error if it is cut.
    pub fn read_piece(&mut self, limit: u64) -> io::Result<Vec<u8>> {
        if self.unread == Unread::Chunk(0) {
            self.start_chunk()?;
        }
        let limit = match self.unread {
            Unread::Length(0) => return Ok(Vec::new()),
            Unread::Length(left) | Unread::Chunk(left) => left.min(limit),
            Unread::UntilClose => limit,
        };
        let mut piece = vec![0; limit.min(256 << 10) as usize];
        let count = in_time(self.stream.read(&mut piece))?;
        piece.truncate(count);
        match &mut self.unread {
            Unread::UntilClose => {}
            _ if count == 0 => return Err(cut()),
            Unread::Length(left) | Unread::Chunk(left) => *left -= count as u64,
        }
        Ok(piece)
    }

    /// Reads the rest of the body.
    pub fn read_body(&mut self) -> io::Result<Vec<u8>> {
        let mut body = Vec::new();
        loop {
            match self.read_piece(u64::MAX)? {
                piece if piece.is_empty() => return Ok(body),
                piece => body.extend_from_slice(&piece),
            }
        }
    }

    pub(super) fn read_head(&mut self) -> io::Result<(String, Headers)> {
        Ok((self.read_line()?, self.read_headers()?))
    }

    pub(super) fn start_body(&mut self, headers: &Headers, may_end_by_close: bool) {
        self.trailers = Headers::default();
        self.unread = match headers.get("content-length") {
            _ if headers.lists("transfer-encoding", "chunked") => Unread::Chunk(0),
            Some(length) => Unread::Length(length.parse().expect("a numeric Content-Length")),
            None if may_end_by_close => Unread::UntilClose,
            None => Unread::Length(0),
        };
    }

    fn start_chunk(&mut self) -> io::Result<()> {
        let mut line = self.read_line()?;
        if line.is_empty() {
            // That was the end of the chunk before.
            line = self.read_line()?;
        }
        self.unread = match u64::from_str_radix(&line, 16).expect("a chunk size") {
            0 => {
                self.trailers = self.read_headers()?;
                Unread::Length(0)
            }
            size => Unread::Chunk(size),
        };
        Ok(())
    }

    fn read_headers(&mut self) -> io::Result<Headers> {
        let mut headers = Headers::default();
        loop {
            let line = self.read_line()?;
            if line.is_empty() {
                return Ok(headers);
            }
            let (name, value) = line.split_once(':').expect("a header line");
            headers.add(name, value.trim());
        }
    }

    fn read_line(&mut self) -> io::Result<String> {
        let mut line = Vec::new();
        in_time(self.stream.read_until(b'\n', &mut line))?;
        let line = line.strip_suffix(b"\r\n").ok_or_else(cut)?;
        Ok(String::from_utf8_lossy(line).into_owned())
    }
}

fn cut() -> io::Error {
    io::Error::new(
        ErrorKind::UnexpectedEof,
        "the connection closed mid-message",
    )
}

/// A socket's timeout is a hang, which no test expects.
fn in_time<T>(result: io::Result<T>) -> io::Result<T> {
    let is_hang = matches!(&result, Err(error) if error.kind() == ErrorKind::WouldBlock);
    assert!(!is_hang, "timed out waiting for the peer");
    result
}
