//! The logs of HAProxy, and of AWS's application and classic load balancers.

use memchr::{memchr, memmem};

use super::combined::{request_line, until_closing_quote};
use super::{LoggedRequest, status};

fn words(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (text.split(|&byte| byte == b' ')).filter(|word| !word.is_empty())
}

/// `option httplog` and `httpslog`, after any prefix of syslog's:
/// `CLIENT [TIME] FRONTEND BACKEND/SERVER 0/0/1/2/3 STATUS ... "GET /path HTTP/1.1" ...`
pub fn haproxy(line: &[u8]) -> Option<LoggedRequest<'_>> {
    let (code, rest) = memmem::find_iter(line, b"] ").find_map(|at| {
        let mut words = words(&line[at + 1..]).skip(2);
        let (timers, code) = (words.next()?, words.next()?);
        let is_timers = timers.iter().all(|it| b"0123456789/+-".contains(it))
            && timers.iter().filter(|&&it| it == b'/').count() == 4;
        Some((status(code).filter(|_| is_timers)?, &line[at..]))
    })?;
    let request = &rest[memchr(b'"', rest)? + 1..];
    let request = &request[..memchr(b'"', request)?];
    let Some(target) = request.strip_prefix(b"GET ") else {
        return Some(request_line(b"", code));
    };
    // A long request line is cut, and then has no version.
    let target = &target[..memmem::rfind(target, b" HTTP/")?];
    // An odd byte is logged as `#HH`.
    let escaped = |&byte| if byte == b'#' { b'%' } else { byte };
    Some(LoggedRequest {
        is_get: true,
        target: target.iter().map(escaped).collect(),
        ..request_line(b"", code)
    })
}

/// `[TYPE] TIME NAME CLIENT TARGET 0.1 0.2 0.3 STATUS TARGET_STATUS BYTES BYTES "GET URL HTTP/1.1" ...`
pub fn elb(line: &[u8]) -> Option<LoggedRequest<'_>> {
    let open = memchr(b'"', line)?;
    let mut backwards = words(&line[..open]).rev();
    let (code, time) = (backwards.nth(3)?, backwards.nth(6)?);
    let is_time = time.get(10) == Some(&b'T') && time.ends_with(b"Z");
    let (request, _) = until_closing_quote(&line[open + 1..]).filter(|_| is_time)?;
    Some(request_line(request, status(code)?))
}
