//! A client that asks in every way, and judges each head and byte that it gets.

use std::io;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use socket2::SockRef;

use super::Soak;
use super::object::{Kind, Object};
use crate::support::*;

pub const UNEXPLAINED: &str = "visible failures: unexplained";

/// Longer than the daemon waits for a stalled origin.
const FAULT_REACH: Duration = Duration::from_secs(6);

pub fn run(soak: &Soak) {
    while soak.goes_on() {
        let (mut client, life) = soak.connect(|larder| larder.address);
        while soak.goes_on() && Visit::new(soak, life).make(&mut client) {
            thread::sleep(Duration::from_millis(fastrand::u64(..200)));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Manner {
    Prompt,
    Slow,
    Vanishing,
}

struct Visit<'a> {
    soak: &'a Soak,
    life: u64,
    object: &'a Object,
    oldest_allowed: u64,
    started: Instant,
    request: Request,
    manner: Manner,
    response: Option<Response>,
}

impl<'a> Visit<'a> {
    fn new(soak: &'a Soak, life: u64) -> Visit<'a> {
        let object = soak.site.pick();
        Visit {
            soak,
            life,
            object,
            oldest_allowed: object.oldest_allowed(life),
            started: Instant::now(),
            request: any_request(object),
            manner: match fastrand::u8(..50) {
                0 => Manner::Slow,
                1..4 => Manner::Vanishing,
                _ => Manner::Prompt,
            },
            response: None,
        }
    }

    /// Gives whether the connection can take another request.
    fn make(mut self, client: &mut Client) -> bool {
        let tally = &self.soak.tally;
        tally.count("requests");
        tally.count(&format!("requests: {:?}", self.manner).to_lowercase());
        let outcome = self.exchange(client);
        if let Err(error) = &outcome {
            let excuse = self.excuse();
            if excuse == UNEXPLAINED {
                eprintln!("unexplained: {error}\n{}", self.describe());
            }
            tally.count(excuse);
        }
        outcome.is_ok() && self.manner == Manner::Prompt && self.request.version == "HTTP/1.1"
    }

    fn exchange(&mut self, client: &mut Client) -> io::Result<()> {
        if self.manner != Manner::Prompt {
            // Or the kernel would take the whole body, and the daemon would never notice.
            SockRef::from(client.wire.socket()).set_recv_buffer_size(64 << 10)?;
        }
        client.try_write(self.request.clone())?;
        if self.manner == Manner::Vanishing && fastrand::bool() {
            return Ok(());
        }
        let response = client.try_head()?;
        self.response = Some(response.clone());
        let tally = &self.soak.tally;
        tally.count(&format!("status: {}", response.status));
        let source = match response.forwarded() {
            _ if response.is_collapsed() => "collapsed",
            _ if response.is_hit() => "hit",
            reason => reason.unwrap_or("no answer"),
        };
        tally.count(&format!("cache: {source}"));
        if let Some(reason) = response.detail() {
            tally.count(&format!("not stored: {reason}"));
        }
        match response.status {
            200 | 206 | 304 => self.read_body(client, self.judge_head(&response)),
            416 => {
                let (_, length) = content_range(&response);
                assert!(self.asked_range(length).is_empty(), "a wrong 416");
                client.wire.read_body().map(drop)
            }
            502..=504 => Err(io::Error::other("an error status")),
            _ => panic!("a status that nothing called for"),
        }
    }

    /// Gives the bytes that must follow.
    fn judge_head(&self, response: &Response) -> Pattern {
        let (object, request) = (self.object, &self.request);
        let audience = response.header("X-Audience").expect("the origin's head");
        let is_anonymous_copy = object.kind == Kind::ByCookie && audience.is_empty();
        assert!(
            audience == object.audience(request) || is_anonymous_copy,
            "another client's response"
        );
        if let Some(cookie) = response.header("Set-Cookie") {
            assert_eq!(Some(cookie), request.header("X-Visit"), "a leaked cookie");
        }
        let version = self.version().expect("the origin's head");
        assert!(version >= self.oldest_allowed, "a purged version");
        let body = object.body(audience, version);
        let etag = response.header("ETag");
        assert_eq!(etag, object.etag(body).as_deref(), "another object's head");
        body.part(match response.status {
            304 => {
                assert_eq!(etag, request.header("If-None-Match"), "a wrong 304");
                0..0
            }
            206 => {
                let condition = request.header("If-Range");
                assert!(condition.is_none() || condition == etag, "joined versions");
                let (range, length) = (self.asked_range(body.length()), body.length());
                let stated = format!("{}-{}", range.start, range.end - 1);
                assert_eq!(content_range(response), (&stated[..], length));
                range
            }
            _ if request.method == "HEAD" => 0..0,
            _ => 0..body.length(),
        })
    }

    fn read_body(&self, client: &mut Client, expected: Pattern) -> io::Result<()> {
        let (expected, mut offset) = (Content::from(expected), 0);
        let turning_point = fastrand::u64(..=expected.length());
        let mut manner = self.manner;
        loop {
            match manner {
                Manner::Slow if offset >= turning_point / 4 => {
                    thread::sleep(Duration::from_millis(fastrand::u64(..3000)));
                    manner = Manner::Prompt;
                }
                Manner::Vanishing if offset >= turning_point => return Ok(()),
                _ => {}
            }
            let piece = client.wire.read_piece(u64::MAX)?;
            if piece.is_empty() {
                assert_eq!(offset, expected.length(), "a short body that looks whole");
                self.soak.tally.add("bytes in whole bodies", offset);
                return Ok(());
            }
            expected.assert_at(offset, &piece);
            offset += piece.len() as u64;
        }
    }

    fn version(&self) -> Option<u64> {
        self.response.as_ref()?.header("X-Version")?.parse().ok()
    }

    fn asked_range(&self, length: u64) -> Range<u64> {
        let header = self.request.header("Range").expect("a range was asked for");
        single_range(header, length).unwrap()
    }

    fn excuse(&self) -> &'static str {
        let last_fault = *self.object.last_fault.lock();
        let is_outdated = |version| version < self.object.version();
        if self.soak.was_killed(self.life) {
            "visible failures: killed"
        } else if last_fault.is_some_and(|fault| fault + FAULT_REACH > self.started) {
            "visible failures: origin fault"
        } else if self.version().is_some_and(is_outdated) {
            "visible failures: changed under way"
        } else {
            UNEXPLAINED
        }
    }

    fn describe(&self) -> String {
        let (request, response, object) = (&self.request, &self.response, self.object);
        let (manner, oldest, taken) = (self.manner, self.oldest_allowed, self.started.elapsed());
        format!(
            "{manner:?} for {taken:?}, version {oldest} or later of {object:?}\n{request:?}\n{response:?}"
        )
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.describe());
        }
    }
}

fn content_range(response: &Response) -> (&str, u64) {
    let value = response.header("Content-Range").expect("a Content-Range");
    let (range, length) = value["bytes ".len()..].split_once('/').unwrap();
    (range, length.parse().unwrap())
}

fn any_request(object: &Object) -> Request {
    let one_in = |count: u8| fastrand::u8(..count) == 0;
    let language = fastrand::choice(["en", "de", "ja"]).unwrap();
    let mut request = Request::new(if one_in(25) { "HEAD" } else { "GET" }, &object.path)
        .with("X-Visit", format!("visit={}", fastrand::u64(..)))
        .with("Accept-Language", language);
    if one_in(4) {
        request = request.with("Authorization", format!("Bearer {}", fastrand::u8(..3)));
    }
    if one_in(3) {
        request = request.with("Cookie", format!("user={}", fastrand::u8(..3)));
    }
    if one_in(20) {
        let directive = fastrand::choice(["no-cache", "no-store", "max-stale"]).unwrap();
        request = request.with("Cache-Control", directive);
    }
    if one_in(25) {
        request = request.http_1_0();
    }
    let known = object.version().saturating_sub(fastrand::u64(..2));
    let known = object.etag(object.body(object.audience(&request), known));
    if let Some(etag) = known.as_ref().filter(|_| one_in(10)) {
        request = request.with("If-None-Match", etag);
    }
    if request.method == "GET" && one_in(if object.size() > MIB { 2 } else { 8 }) {
        let first = fastrand::u64(..=object.size() + object.size() / 16);
        let range = match fastrand::u8(..4) {
            0 => format!("bytes={first}-"),
            1 => format!("bytes=-{}", first + 1),
            _ => format!("bytes={first}-{}", first + fastrand::u64(..2 * MIB)),
        };
        request = request.with("Range", range);
        if let Some(etag) = known.filter(|_| one_in(3)) {
            request = request.with("If-Range", etag);
        }
    }
    request
}
