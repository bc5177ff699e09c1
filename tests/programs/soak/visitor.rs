//! A client that asks in every way, and judges each head and byte that it gets.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use socket2::SockRef;

use super::object::{Kind, Object};
use super::requests::any_request;
use super::user::User;
use super::{Soak, text};
use crate::support::*;

pub const UNEXPLAINED: &str = "visible failures: unexplained";

/// Longer than the daemon waits for a stalled origin.
const FAULT_REACH: Duration = Duration::from_secs(6);

/// Longer than an admission is remembered, after the slowest check that could have granted it.
const ADMISSION_REACH: Duration = Duration::from_secs(6);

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
            request: any_request(object, soak.site.age()),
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
        if self.object.kind == Kind::Authorized && response.status < 500 {
            self.judge_admission(&response);
        }
        match response.status {
            200 | 206 | 304 => self.judge_body(client, &response, self.judge_head(&response)),
            403 if self.object.kind == Kind::Authorized => {
                assert_eq!(client.wire.read_body()?, b"", "a refusal with a body");
                Ok(())
            }
            416 => {
                let (_, length) = content_range(&response);
                assert!(self.asked_range(length).is_empty(), "a wrong 416");
                client.wire.read_body().map(drop)
            }
            502..=504 => Err(io::Error::other("an error status")),
            _ => panic!("a status that nothing called for"),
        }
    }

    fn judge_admission(&self, response: &Response) {
        let (user, age, tally) = (
            User::of(&self.request),
            self.soak.site.age(),
            &self.soak.tally,
        );
        if response.status == 403 {
            assert!(!user.is_admitted_at(age), "another client's refusal");
            return tally.count(match user {
                User::Stranger => "private: strangers refused",
                _ => "private: revoked guests refused",
            });
        }
        let earliest = age.saturating_sub(self.started.elapsed() + ADMISSION_REACH);
        assert!(user.is_admitted_at(earliest), "leaked private content");
        tally.count(match user {
            User::Member => "private: members admitted",
            _ => "private: guests admitted",
        });
        if response.is_hit() {
            tally.count("private: admitted from memory");
        } else if response.cache_status("fwd-status") == Some("304") {
            tally.count("private: admitted by a 304");
        }
    }

    /// Gives the bytes that must follow, once they are decoded.
    fn judge_head(&self, response: &Response) -> Content {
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
        if !self.soak.disks.is_away() && object.missed_a_purge.swap(false, SeqCst) {
            (self.soak.tally).count("disks: purged while one was away, and checked since");
        }
        let body = object.body(audience, version);
        let (etag, coding) = (response.header("ETag"), response.header("Content-Encoding"));
        let is_allowed = coding.is_none() || coding == request.header("Accept-Encoding");
        assert!(is_allowed, "a coding that was not asked for");
        let is_the_origins = etag == object.etag(body).as_deref();
        if !object.kind.may_be_derived() {
            assert!(is_the_origins, "another object's head");
        } else if let Some(etag) =
            etag.filter(|_| response.status != 304 && request.method == "GET")
        {
            let host = request
                .header("Host")
                .filter(|_| object.kind == Kind::Index);
            assert_eq!(is_the_origins, host.or(coding).is_none(), "a wrong ETag");
            object.assert_tag_means(etag, format!("{version} {host:?} {coding:?}"));
        }
        let body = object.content(body, request);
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

    fn judge_body(
        &self,
        client: &mut Client,
        response: &Response,
        expected: Content,
    ) -> io::Result<()> {
        let (kind, tally) = (self.object.kind, &self.soak.tally);
        let is_whole = response.status == 200 && self.request.method == "GET";
        let coding = response.header("Content-Encoding").filter(|_| is_whole);
        // A flaky blob's bytes may be wrong until the last, and so may a part of it.
        let is_judged_at_end = coding.is_some() || kind == Kind::FlakyBlob;
        let mut held = Vec::new();
        let read = self.read_body(
            client,
            expected.length(),
            |offset, piece| match is_judged_at_end {
                true => held.extend_from_slice(piece),
                false => expected.assert_at(offset, piece),
            },
        );
        let is_wrong = || {
            !held.is_empty()
                && is_whole
                && self.object.blob(0).part(0..held.len() as u64).to_vec() != held
        };
        if read.is_err() && kind == Kind::FlakyBlob && is_wrong() {
            tally.count("mirror: wrong blobs cut");
        }
        let Some(mut length) = read? else {
            return Ok(());
        };
        if let Some(coding) = coding {
            held = text::decode(coding, &held);
            length = held.len() as u64;
        }
        assert_eq!(length, expected.length(), "a short body that looks whole");
        tally.add("bytes in whole bodies", length);
        if !is_whole {
            return Ok(());
        }
        expected.assert_at(0, &held);
        let is_hit = u64::from(response.is_hit());
        if let Some(coding) = coding {
            tally.count(&format!("compression: {coding} decoded"));
            tally.add("compression: hits", is_hit);
        }
        if kind == Kind::Index {
            tally.count("mirror: rewritten indexes");
            tally.add("mirror: index hits", is_hit);
        } else if kind.is_blob() {
            tally.count("mirror: whole blobs");
            tally.add("mirror: blob hits", is_hit);
        }
        Ok(())
    }

    /// Gives the body's length, unless this client vanishes first.
    fn read_body(
        &self,
        client: &mut Client,
        about: u64,
        mut take: impl FnMut(u64, &[u8]),
    ) -> io::Result<Option<u64>> {
        let turning_point = fastrand::u64(..=about);
        let (mut manner, mut offset) = (self.manner, 0);
        loop {
            match manner {
                Manner::Slow if offset >= turning_point / 4 => {
                    thread::sleep(Duration::from_millis(fastrand::u64(..3000)));
                    manner = Manner::Prompt;
                }
                Manner::Vanishing if offset >= turning_point => return Ok(None),
                _ => {}
            }
            let piece = client.wire.read_piece(u64::MAX)?;
            if piece.is_empty() {
                return Ok(Some(offset));
            }
            take(offset, &piece);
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
        } else if self.object.was_spoiled.load(SeqCst) {
            "visible failures: wrong blob"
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
