//! Access logs. One file a family of formats, each of which makes a [`LoggedRequest`] of a line.

mod balancers;
mod combined;
mod json;
mod others;
mod w3c;

use std::borrow::Cow;

use memchr::memmem::Finder;

use super::text::{NOT_UTF8, Text};
use super::{Emit, SourceItem, Stop};
use crate::metrics::REDACTED;
use crate::terminal::counted;
pub use others::refusal;

/// A log may start with a cut line, or with the NULs of a truncation.
const SAMPLED_LINES: usize = 50;

type LineParser = fn(&[u8]) -> Option<LoggedRequest<'_>>;

/// The formats whose lines can be read by themselves.
const PARSERS: [LineParser; 8] = [
    combined::parse,
    json::flat,
    json::caddy,
    json::traefik,
    json::cloudfront,
    balancers::haproxy,
    balancers::elb,
    w3c::cloudfront_row,
];

struct LoggedRequest<'a> {
    is_get: bool,
    status: u16,
    /// This and the next, where the log records them.
    is_https: bool,
    host: Option<Cow<'a, str>>,
    /// As the client sent it.
    target: Cow<'a, [u8]>,
}

impl LoggedRequest<'_> {
    fn is_successful_get(&self) -> bool {
        self.is_get && matches!(self.status, 200 | 203 | 206 | 304)
    }

    fn write_url(&self, url: &mut Vec<u8>) {
        url.clear();
        let host = self.host.as_deref().filter(|it| !matches!(*it, "" | "-"));
        if let Some(host) = host.filter(|_| self.target.starts_with(b"/")) {
            url.extend_from_slice(if self.is_https { b"https" } else { b"http" });
            url.extend_from_slice(b"://");
            url.extend_from_slice(host.as_bytes());
        }
        url.extend_from_slice(&self.target);
    }
}

/// Where a request got no answer, servers log `-`, `-1` or `000`.
fn status(text: &[u8]) -> Option<u16> {
    match text {
        b"-" | b"-1" => Some(0),
        _ => str::from_utf8(text).ok()?.parse().ok(),
    }
}

/// Reads a log's lines in order.
#[derive(Default)]
struct Parser {
    directives: w3c::Directives,
    /// Which of [`PARSERS`] fitted last, and so most likely fits again.
    likeliest: usize,
}

impl Parser {
    fn parse<'a>(&mut self, line: &'a [u8]) -> Option<LoggedRequest<'a>> {
        self.directives.parse(line).or_else(|| {
            (0..PARSERS.len()).find_map(|step| {
                let index = (self.likeliest + step) % PARSERS.len();
                PARSERS[index](line).inspect(|_| self.likeliest = index)
            })
        })
    }
}

pub fn is_log<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let mut parser = Parser::default();
    let mut others = 0;
    for line in lines.map(str::as_bytes) {
        if w3c::is_header(line) || parser.parse(line).is_some() {
            return true;
        }
        others += usize::from(!others::is_servers_message(line));
        if others == SAMPLED_LINES {
            break;
        }
    }
    false
}

pub fn read(text: Text, emit: Emit) -> Result<(), Stop> {
    let (mut parser, mut url) = (Parser::default(), Vec::new());
    let (mut redacted, mut messages) = (0_u64, 0_u64);
    let mut is_in_message = false;
    let secret = Finder::new(REDACTED);
    text.lines(|number, line| {
        // Joined files keep their byte-order marks.
        let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line);
        let line = line.trim_ascii();
        if line.starts_with(b"#") {
            return (parser.directives.read(line)).map_err(|cause| Stop::at(number, cause));
        }
        let request = parser.parse(line);
        // A message may go on for more lines.
        is_in_message = request.is_none()
            && (is_in_message && !line.contains(&b'"') || others::is_servers_message(line));
        match request {
            Some(request) if !request.is_successful_get() => {}
            Some(request) if secret.find(&request.target).is_some() => redacted += 1,
            Some(request) => {
                request.write_url(&mut url);
                let url = str::from_utf8(&url);
                emit(
                    number,
                    url.map_or(SourceItem::Bad(NOT_UTF8), SourceItem::Request),
                )?;
            }
            None if is_in_message => messages += 1,
            None => emit(number, SourceItem::Bad(parser.directives.misfit()))?,
        }
        Ok(())
    })?;
    for (count, noun, why) in [
        (redacted, "request", "whose secrets were not logged"),
        (messages, "line", "of the server's own messages"),
    ] {
        if count > 0 {
            let note = format!("left out {} {why}", counted(count, noun));
            emit(0, SourceItem::Note(&note))?;
        }
    }
    Ok(())
}
