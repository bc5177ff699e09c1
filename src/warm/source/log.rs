//! Access logs: the common and combined formats of nginx and Apache, and JSON lines.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memchr2, memrchr};
use serde::Deserialize;

use super::text::{NOT_UTF8, Text};
use super::{Emit, SourceItem, Stop};
use crate::metrics::REDACTED;

struct LoggedRequest<'a> {
    is_get: bool,
    status: u16,
    /// Where the log records it.
    is_https: bool,
    host: Option<Cow<'a, str>>,
    target: Cow<'a, [u8]>,
}

pub fn is_entry(line: &[u8]) -> bool {
    parse(line).is_some()
}

pub fn read(text: Text, emit: Emit) -> Result<(), Stop> {
    let (mut url, mut redacted) = (Vec::new(), 0_u64);
    let secret = memchr::memmem::Finder::new(REDACTED);
    text.lines(|number, line| {
        let line = line.trim_ascii();
        let Some(entry) = parse(line) else {
            return match line {
                [b'#', ..] => Ok(()),
                _ => emit(
                    number,
                    SourceItem::Bad("this is not a line of a combined or JSON access log"),
                ),
            };
        };
        if !entry.is_get || !matches!(entry.status, 200 | 203 | 206 | 304) {
            return Ok(());
        }
        if secret.find(&entry.target).is_some() {
            redacted += 1;
            return Ok(());
        }
        url.clear();
        if let Some(host) = entry.host.filter(|host| !matches!(&**host, "" | "-"))
            && entry.target.starts_with(b"/")
        {
            url.extend_from_slice(if entry.is_https {
                b"https://"
            } else {
                b"http://"
            });
            url.extend_from_slice(host.as_bytes());
        }
        url.extend_from_slice(&entry.target);
        emit(
            number,
            str::from_utf8(&url).map_or(SourceItem::Bad(NOT_UTF8), SourceItem::Request),
        )
    })?;
    if redacted > 0 {
        let note = format!("left out {redacted} requests that were logged without their secrets");
        emit(0, SourceItem::Note(&note))?;
    }
    Ok(())
}

fn parse(line: &[u8]) -> Option<LoggedRequest<'_>> {
    if line.starts_with(b"{") {
        json(line)
    } else {
        combined(line)
    }
}

/// larder's JSON format, with its own field names or those of nginx's variables.
fn json(line: &[u8]) -> Option<LoggedRequest<'_>> {
    #[derive(Deserialize)]
    struct JsonLine<'a> {
        #[serde(borrow, alias = "request_method")]
        method: Cow<'a, str>,
        #[serde(borrow)]
        host: Option<Borrowed<'a>>,
        #[serde(borrow)]
        scheme: Option<Borrowed<'a>>,
        #[serde(borrow, alias = "request_uri")]
        path: Cow<'a, str>,
        status: serde_json::Value,
    }
    /// Serde borrows a `Cow` only where it is a field itself.
    #[derive(Deserialize)]
    struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

    let line: JsonLine = serde_json::from_slice(line).ok()?;
    let quoted = || line.status.as_str()?.parse().ok();
    Some(LoggedRequest {
        is_get: line.method.trim().eq_ignore_ascii_case("GET"),
        status: line.status.as_u64().or_else(quoted)?.try_into().ok()?,
        is_https: line
            .scheme
            .is_some_and(|scheme| scheme.0.eq_ignore_ascii_case("https")),
        host: line.host.map(|host| host.0),
        target: match line.path {
            Cow::Borrowed(path) => path.as_bytes().into(),
            Cow::Owned(path) => path.into_bytes().into(),
        },
    })
}

/// `[HOST:PORT] CLIENT - USER [TIME] "GET /path HTTP/1.1" STATUS ... [[scheme="SCHEME"] host="HOST"]`
fn combined(line: &[u8]) -> Option<LoggedRequest<'_>> {
    let open = memchr_iter(b'"', line).find(|&at| line[..at].ends_with(b"] "))?;
    let rest = &line[open + 1..];
    let (request, after) = rest.split_at(closing_quote(rest)?);
    let status = after.strip_prefix(b"\" ")?.get(..3)?;

    let target = request.strip_prefix(b"GET ");
    let is_get = target.is_some();
    let target = target.unwrap_or_default();
    let version = memrchr(b' ', target).filter(|&at| target[at..].starts_with(b" HTTP/"));
    let (is_https, host) = our_site(after)
        .or_else(|| apache_site(&line[..open]))
        .unzip();
    Some(LoggedRequest {
        is_get,
        status: str::from_utf8(status).ok()?.parse().ok()?,
        is_https: is_https == Some(true),
        host: host
            .and_then(|host| str::from_utf8(host).ok())
            .map(Cow::from),
        target: unescape(&target[..version.unwrap_or(target.len())]),
    })
}

fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

/// Whether the scheme is `https`, and the host.
type LoggedSite<'a> = (bool, &'a [u8]);

fn our_site(line: &[u8]) -> Option<LoggedSite<'_>> {
    let line = line.strip_suffix(b"\"")?;
    let open = memrchr(b'"', line)?;
    let before = line[..open].strip_suffix(b"\" host=")?;
    Some((before.ends_with(b" scheme=\"https"), &line[open + 1..]))
}

/// Apache's `vhost_combined` puts `HOST:PORT` before the client's address.
fn apache_site(start: &[u8]) -> Option<LoggedSite<'_>> {
    let (first, rest) = start.split_at(memchr(b' ', start)?);
    let colon = memchr(b':', first)?;
    let (host, port) = (&first[..colon], &first[colon + 1..]);
    let is_host = port.iter().all(u8::is_ascii_digit) && !rest.starts_with(b" - ");
    is_host.then_some((port == b"443", host))
}

/// Servers log an odd byte as `\xHH`. In a URL it is `%HH`.
fn unescape(target: &[u8]) -> Cow<'_, [u8]> {
    if memchr(b'\\', target).is_none() {
        return target.into();
    }
    let (mut plain, mut rest) = (Vec::new(), target);
    loop {
        rest = match rest {
            [] => return plain.into(),
            [b'\\', b'x', rest @ ..] => {
                plain.push(b'%');
                rest
            }
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                plain.push(*byte);
                rest
            }
        };
    }
}
