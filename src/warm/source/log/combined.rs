//! The common and combined formats of nginx and Apache, which Traefik and Envoy write too.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memchr2, memrchr};

use super::{LoggedRequest, status};

/// `[HOST:PORT] CLIENT - USER [TIME] "GET /path HTTP/1.1" STATUS ... [[scheme="SCHEME"] host="HOST"]`
pub fn parse(line: &[u8]) -> Option<LoggedRequest<'_>> {
    let open = memchr_iter(b'"', line).find(|&at| line[..at].ends_with(b"] "))?;
    let (request, after) = until_closing_quote(&line[open + 1..])?;
    let code = after[1..]
        .split(|it| !matches!(it, b'0'..=b'9' | b'-'))
        .next()?;
    let (is_https, host) = our_site(after)
        .or_else(|| apache_site(&line[..open]))
        .unzip();
    Some(LoggedRequest {
        is_https: is_https == Some(true),
        host: host.and_then(|host| Some(str::from_utf8(host).ok()?.into())),
        ..request_line(request, status(code)?)
    })
}

/// `GET /path HTTP/1.1`, with backslash escapes.
pub fn request_line(request: &[u8], status: u16) -> LoggedRequest<'_> {
    let target = request.strip_prefix(b"GET ");
    let is_get = target.is_some();
    let target = target.unwrap_or_default();
    let version = memrchr(b' ', target).filter(|&at| target[at..].starts_with(b" HTTP/"));
    LoggedRequest {
        is_get,
        status,
        is_https: false,
        host: None,
        target: unescape(&target[..version.unwrap_or(target.len())]),
    }
}

/// What lies before the quote, and what after.
pub fn until_closing_quote(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut at = 0;
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        let after = &text[at + 1..];
        // Traefik does not escape a quote in a URL.
        let ends_field = after.starts_with(b" ") && !after.starts_with(b" HTTP/");
        match text[at] {
            b'"' if ends_field => return Some((&text[..at], after)),
            b'"' => at += 1,
            _ => at += 2,
        }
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
    let is_host =
        !port.is_empty() && port.iter().all(u8::is_ascii_digit) && !rest.starts_with(b" - ");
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
