//! Kinds of header field: those that carry credentials, and those that belong to one connection.

use http::header::{AUTHORIZATION, CONNECTION, COOKIE};
use http::{HeaderMap, HeaderName};

use super::syntax::{members, strip_prefix_in_any_case};

/// Whether the name marks a credential. A wrong yes costs a miss and a wrong no leaks, so a mark
/// counts anywhere in the name, and the exceptions are exact.
pub fn is_credential(name: &HeaderName) -> bool {
    let name = name.as_str();
    (0..name.len()).any(|start| starts_with_mark(&name.as_bytes()[start..])) && !is_harmless(name)
}

/// A credential or a cookie.
pub fn is_secret(name: &HeaderName) -> bool {
    name == COOKIE || is_credential(name)
}

fn starts_with_mark(text: &[u8]) -> bool {
    match text[0] {
        b'a' => text.starts_with(b"auth"),
        b'c' => text.starts_with(b"credential") || text.starts_with(b"client-cert"),
        b'j' => text.starts_with(b"jwt"),
        b'k' => text.starts_with(b"key"),
        b'p' => text.starts_with(b"passw"),
        b'r' => text.starts_with(b"remote-user"),
        b's' => text.starts_with(b"secret") || text.starts_with(b"session"),
        b't' => text.starts_with(b"token"),
        _ => false,
    }
}

/// Names that browsers, video players and package managers send for every user, logged in or not.
fn is_harmless(name: &str) -> bool {
    matches!(
        name,
        "sec-websocket-key"
            | "x-playback-session-id"
            | "cmcd-session"
            | "npm-session"
            | "npm-auth-type"
            | "idempotency-key"
            | "authority"
    )
}

/// NTLM and Negotiate authenticate the connection, so later requests on it act as that user.
pub fn logs_in_connection(request: &HeaderMap) -> bool {
    request.get_all(AUTHORIZATION).iter().any(|value| {
        let has_scheme = |scheme| strip_prefix_in_any_case(value.as_bytes(), scheme).is_some();
        has_scheme("NTLM") || has_scheme("Negotiate")
    })
}

/// Removes the fields that are not forwarded or stored (RFC 9110 7.6.1, RFC 9111 3.1).
pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    // Most messages have one such field or none, which takes no allocation.
    let (mut first, mut others) = (None, Vec::new());
    for (name, value) in headers.iter().filter(|(name, _)| is_hop_by_hop(name)) {
        others.extend(first.replace(name.clone()));
        if name == CONNECTION {
            let fields = members(value.as_bytes()).filter(|option| !is_about_persistence(option));
            others.extend(fields.flat_map(HeaderName::from_bytes));
        }
    }
    for name in first.into_iter().chain(others) {
        headers.remove(name);
    }
}

fn is_about_persistence(option: &[u8]) -> bool {
    option.eq_ignore_ascii_case(b"keep-alive") || option.eq_ignore_ascii_case(b"close")
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "te"
            | "transfer-encoding"
            | "upgrade"
            | "proxy-authenticate"
            | "proxy-authentication-info"
            | "proxy-authorization"
    )
}
