//! What a scripted origin does with a request: a response, and the faults on its way.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::{Content, Gate, Headers, Pattern, Request, Wire};

type Script = dyn Fn(&mut Wire) -> io::Result<()> + Send + Sync;

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: Headers,
    body: Content,
    trailers: Headers,
    framing: Framing,
    /// By offset in the body that is sent.
    events: Vec<(u64, Event)>,
    piece: u64,
    interval: Duration,
    closes: bool,
    script: Option<Arc<Script>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    Length,
    Chunked,
    UntilClose,
}

#[derive(Clone)]
enum Event {
    Pause(Gate),
    Cut,
    Reset,
    Stall,
}

impl Reply {
    /// No headers and an empty body.
    pub fn status(status: u16) -> Reply {
        Reply {
            status,
            headers: Headers::default(),
            body: "".into(),
            trailers: Headers::default(),
            framing: Framing::Length,
            events: Vec::new(),
            piece: 256 << 10,
            interval: Duration::ZERO,
            closes: false,
            script: None,
        }
    }

    /// A 200 that says nothing about caching.
    pub fn ok(body: impl Into<Content>) -> Reply {
        Reply::status(200).with_body(body)
    }

    /// A 200 that is fresh for an hour.
    pub fn fresh(body: impl Into<Content>) -> Reply {
        Reply::ok(body).with("Cache-Control", "max-age=3600")
    }

    /// A 200 with an `ETag` and no lifetime.
    pub fn tagged(body: Pattern) -> Reply {
        Reply::ok(body).with("ETag", body.etag())
    }

    /// As a file server would answer: fresh, with an `ETag`, and a 304 or 206 if asked.
    pub fn file(request: &Request, body: Pattern) -> Reply {
        let reply = Reply::fresh(body).with("ETag", body.etag());
        reply.with("Accept-Ranges", "bytes").honouring(request)
    }

    /// Hands over the connection, which is closed afterwards.
    pub fn script(script: impl Fn(&mut Wire) -> io::Result<()> + Send + Sync + 'static) -> Reply {
        Reply {
            script: Some(Arc::new(script)),
            ..Reply::status(0)
        }
    }

    /// These bytes and a close.
    pub fn raw(bytes: impl Into<Content>) -> Reply {
        let bytes = bytes.into().to_vec();
        Reply::script(move |wire| wire.write(&bytes))
    }

    /// A close with no answer.
    pub fn hang_up() -> Reply {
        Reply::raw("")
    }

    /// No answer, until the peer gives up.
    pub fn hang() -> Reply {
        Reply::script(|wire| {
            wire.await_close();
            Ok(())
        })
    }

    /// Adds a header line.
    pub fn with(mut self, name: &str, value: impl Display) -> Reply {
        self.headers.add(name, value);
        self
    }

    pub fn without(mut self, name: &str) -> Reply {
        self.headers.remove(name);
        self
    }

    /// Replaces `Cache-Control`.
    pub fn cache_control(self, value: &str) -> Reply {
        self.without("Cache-Control").with("Cache-Control", value)
    }

    pub fn with_body(mut self, body: impl Into<Content>) -> Reply {
        self.body = body.into();
        self
    }

    pub fn with_trailer(mut self, name: &str, value: impl Display) -> Reply {
        self.trailers.add(name, value);
        self.chunked()
    }

    pub fn chunked(mut self) -> Reply {
        self.framing = Framing::Chunked;
        self
    }

    /// The body has no framing but the connection's close.
    pub fn until_close(mut self) -> Reply {
        self.framing = Framing::UntilClose;
        self.then_close()
    }

    /// Closes the connection after the whole response, without having said so.
    pub fn then_close(mut self) -> Reply {
        self.closes = true;
        self
    }

    /// Sends the body in pieces of this size, with a wait before each.
    pub fn trickle(mut self, piece: u64, interval: Duration) -> Reply {
        (self.piece, self.interval) = (piece, interval);
        self
    }

    /// Waits at `gate` after the head and `offset` bytes of the body.
    pub fn pause_at(self, offset: u64, gate: &Gate) -> Reply {
        self.at(offset, Event::Pause(gate.clone()))
    }

    /// Closes the connection after the head and `offset` bytes of the body.
    pub fn cut_at(self, offset: u64) -> Reply {
        self.at(offset, Event::Cut)
    }

    /// The same, with a TCP reset.
    pub fn reset_at(self, offset: u64) -> Reply {
        self.at(offset, Event::Reset)
    }

    /// Sends no more after `offset` bytes of the body, until the peer gives up.
    pub fn stall_at(self, offset: u64) -> Reply {
        self.at(offset, Event::Stall)
    }

    /// Turns a 200 into the 304, 206 or 416 that `request` asks for, going by this reply's
    /// validators. Dates are compared as text, and several ranges get the whole body.
    pub fn honouring(mut self, request: &Request) -> Reply {
        let (etag, modified) = (self.headers.get("etag"), self.headers.get("last-modified"));
        let is_unchanged = match request.header("if-none-match") {
            Some(_) => etag.is_some_and(|etag| request.headers.lists("if-none-match", etag)),
            None => modified.is_some() && request.header("if-modified-since") == modified,
        };
        if is_unchanged {
            self.status = 304;
            return self;
        }
        let condition = request.header("if-range");
        let may_split = condition.is_none() || condition == etag || condition == modified;
        let length = self.body.length();
        let range = request.header("range").filter(|_| may_split);
        match range.and_then(|range| single_range(range, length)) {
            None => self,
            Some(range) if range.is_empty() => {
                Reply::status(416).with("Content-Range", format!("bytes */{length}"))
            }
            Some(Range { start, end }) => {
                (self.status, self.body) = (206, self.body.part(start..end));
                self.with(
                    "Content-Range",
                    format!("bytes {start}-{}/{length}", end - 1),
                )
            }
        }
    }

    fn at(mut self, offset: u64, event: Event) -> Reply {
        self.events.push((offset, event));
        self.events.sort_by_key(|(offset, _)| *offset);
        self
    }

    /// Sends the reply, telling `sent` of each piece of the body. Gives whether the connection
    /// can take another request.
    pub fn send(&self, request: &Request, wire: &mut Wire, sent: impl Fn(u64)) -> io::Result<bool> {
        if let Some(script) = &self.script {
            return script(wire).map(|()| false);
        }
        let keeps_alive = !self.closes && !self.headers.lists("connection", "close");
        wire.write(self.head())?;
        if request.method == "HEAD" || self.is_bodiless() {
            return Ok(keeps_alive);
        }
        let (mut offset, length) = (0, self.body.length());
        for (at, event) in self.events.iter().filter(|(at, _)| *at <= length) {
            self.send_part(offset..*at, wire, &sent)?;
            offset = *at;
            match event {
                Event::Pause(gate) => {
                    gate.pass();
                    continue;
                }
                Event::Cut => {}
                Event::Reset => wire.reset_on_drop(),
                Event::Stall => drop(wire.await_close()),
            }
            return Ok(false);
        }
        self.send_part(offset..length, wire, &sent)?;
        if self.framing == Framing::Chunked {
            wire.write(format!("0\r\n{}", self.trailers))?;
        }
        Ok(keeps_alive)
    }

    fn is_bodiless(&self) -> bool {
        matches!(self.status, ..200 | 204 | 304)
    }

    fn head(&self) -> String {
        let mut headers = self.headers.clone();
        match self.framing {
            _ if self.is_bodiless() => {}
            Framing::Length if headers.get("content-length").is_none() => {
                headers.add("Content-Length", self.body.length());
            }
            Framing::Chunked => headers.add("Transfer-Encoding", "chunked"),
            Framing::Length | Framing::UntilClose => {}
        }
        let status = http::StatusCode::from_u16(self.status).unwrap();
        let phrase = status.canonical_reason().unwrap_or("Unknown");
        format!("HTTP/1.1 {} {phrase}\r\n{headers}", self.status)
    }

    fn send_part(&self, part: Range<u64>, wire: &mut Wire, sent: &impl Fn(u64)) -> io::Result<()> {
        for start in part.clone().step_by(self.piece as usize) {
            std::thread::sleep(self.interval);
            let piece = self.body.part(start..part.end.min(start + self.piece));
            sent(piece.length());
            match self.framing {
                Framing::Chunked => wire.write_chunk(piece.to_vec())?,
                _ => wire.write(piece.to_vec())?,
            }
        }
        Ok(())
    }
}

/// Empty if it cannot be satisfied.
pub fn single_range(header: &str, length: u64) -> Option<Range<u64>> {
    Some(match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", suffix) => length.saturating_sub(suffix.parse().ok()?)..length,
        (first, "") => first.parse().ok()?..length,
        (first, last) => {
            let end = last.parse::<u64>().ok()?.saturating_add(1);
            first.parse().ok()?..length.min(end)
        }
    })
}
