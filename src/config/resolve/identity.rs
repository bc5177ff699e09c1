//! The first part of a route's cache keys. It is stored on disk: a change here empties users' caches.

use std::os::unix::ffi::OsStrExt;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sha2::{Digest, Sha256};

use super::is_word;
use crate::config::keys::RouteKeys;
use crate::config::origin::OriginUrl;
use crate::config::secret::SecretSource;
use crate::config::{OriginAddress, OriginConfig, RouteRule};

pub(super) fn identity(
    keys: &RouteKeys,
    origin: &OriginConfig,
    rules: &[RouteRule],
) -> Result<String, String> {
    let base = match &keys.namespace {
        None => spell(&origin.addresses[0]),
        Some(word) if is_word(word) => word.clone(),
        Some(text) => match text.parse::<OriginUrl>() {
            Ok(url) => spell(&url.address),
            Err(_) => {
                return Err("`namespace` takes one word, or the URL that the origin had".to_owned());
            }
        },
    };
    let differences = differences(keys, origin, rules);
    if differences.is_empty() {
        return Ok(base);
    }
    let mut digest = Sha256::new();
    for part in differences {
        digest.update((part.len() as u64).to_le_bytes());
        digest.update(part);
    }
    Ok(format!("{base}~{}", hex::encode(&digest.finalize()[..6])))
}

/// It has no slash after `://`, so that a key's path starts at the next one.
fn spell(address: &OriginAddress) -> String {
    match address {
        OriginAddress::Tcp { .. } => address.to_string(),
        OriginAddress::Unix(socket) => format!(
            "unix://{}",
            percent_encode(socket.as_os_str().as_bytes(), NON_ALPHANUMERIC)
        ),
    }
}

/// Whatever makes the origin answer this route otherwise than a plain one.
fn differences(keys: &RouteKeys, origin: &OriginConfig, rules: &[RouteRule]) -> Vec<Vec<u8>> {
    let mut parts = Vec::new();
    let mut add = |label: &str, bytes: &[u8]| parts.push([label.as_bytes(), b"=", bytes].concat());
    if keys.origin_host.is_some() {
        add("host", origin.host.as_bytes());
    }
    if let Some(kind) = keys.mirror {
        add("mirror", kind.to_string().as_bytes());
    }
    // Where credentials come from and not what they are, so that rotating them keeps the cache.
    if let Some(header) = &keys.auth_header {
        add("auth_header", source_name(&header.value));
    }
    if let Some(s3) = &keys.s3 {
        add("s3", s3.access_key.as_ref().map_or(b"", source_name));
    }
    if let Some((own, narrower)) = rules.split_last() {
        if !own.request_headers.is_empty() {
            add("headers", &own.request_headers.canonical());
        }
        // Earlier rules count too, since they decide which paths a later one gets.
        let last_different = narrower
            .iter()
            .rposition(|rule| rule.request_headers != own.request_headers);
        for rule in &narrower[..last_different.map_or(0, |last| last + 1)] {
            add(
                "rule",
                rule.pattern.as_deref().unwrap_or_default().as_bytes(),
            );
            add("headers", &rule.request_headers.canonical());
        }
    }
    parts
}

fn source_name(source: &SecretSource) -> &[u8] {
    match (&source.env, &source.file) {
        (Some(variable), _) => variable.as_bytes(),
        (None, Some(file)) => file.as_os_str().as_bytes(),
        (None, None) => b"",
    }
}
