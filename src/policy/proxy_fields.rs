//! Response fields that address the proxy in front of an application, as nginx's `X-Accel-*` do.
//!
//! They can only shorten a lifetime here: an origin that moved from nginx relies on their bans.

use http::HeaderMap;

use super::cache_control::CacheControl;
use super::syntax::{number, seconds};
use crate::clock::Timestamp;

/// Each asks the proxy to send a file in place of the body, after a check of that one client.
const HAND_OVERS: [&str; 4] = [
    "x-accel-redirect",
    "x-sendfile",
    "x-lighttpd-send-file",
    "x-litespeed-location",
];

pub(super) fn is_proxy_field(name: &str) -> bool {
    matches!(name, "x-accel-expires" | "surrogate-control") || HAND_OVERS.contains(&name)
}

/// The most seconds after its arrival for which the response may be used. Zero forbids storing it.
pub(super) fn proxy_limit(response: &HeaderMap, received: Timestamp) -> Option<u32> {
    let limits = response
        .iter()
        .filter_map(|(name, value)| match name.as_str() {
            "x-accel-expires" => Some(expires(value.as_bytes(), received).unwrap_or(0)),
            "surrogate-control" => CacheControl::of([value]).no_store.then_some(0),
            name => HAND_OVERS.contains(&name).then_some(0),
        });
    limits.min()
}

/// Seconds, or `@` and a Unix time.
fn expires(value: &[u8], received: Timestamp) -> Option<u32> {
    match value.strip_prefix(b"@") {
        Some(time) => {
            let left = number(time)?.saturating_sub(received.0 / 1000);
            Some(left.try_into().unwrap_or(u32::MAX))
        }
        None => seconds(value),
    }
}
