//! Headers that a rule sets or removes.

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::policy;

/// Sorted by name, each name once. No value means that the header is removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeaderEdits(Vec<(HeaderName, Option<HeaderValue>)>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Request,
    Response,
}

/// Editing these would break a message's framing, or pass other bytes off as the origin's.
const STRUCTURAL: &[&str] = &[
    "connection",
    "content-encoding",
    "content-length",
    "content-range",
    "expect",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "keep-alive",
    "range",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

impl HeaderEdits {
    pub fn apply(&self, headers: &mut HeaderMap) {
        for (name, value) in &self.0 {
            match value {
                Some(value) => headers.insert(name, value.clone()),
                None => headers.remove(name),
            };
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds an edit in place of any for the same header. An empty value removes the header.
    pub(super) fn set(
        &mut self,
        name: &str,
        value: &str,
        direction: Direction,
    ) -> Result<(), String> {
        let header = editable_name(name)?;
        let is_secret = policy::is_credential(&header) || header == http::header::COOKIE;
        if direction == Direction::Request && is_secret && !value.is_empty() {
            return Err(format!(
                "`{name}` looks like a credential, and a secret is never written in this file; use `auth_header`"
            ));
        }
        let value = HeaderValue::try_from(value.trim()).map_err(|_| {
            format!("the value of `{name}` has a line break or another control character")
        })?;
        self.0.retain(|(earlier, _)| *earlier != header);
        self.0
            .push((header, Some(value).filter(|value| !value.is_empty())));
        self.0
            .sort_by(|one, other| one.0.as_str().cmp(other.0.as_str()));
        Ok(())
    }

    /// The same bytes for the same edits, in every version: cache keys depend on it.
    pub(super) fn canonical(&self) -> Vec<u8> {
        let lines = self.0.iter().map(|(name, value)| {
            let value = value.as_ref().map_or(&[][..], HeaderValue::as_bytes);
            [name.as_str().as_bytes(), b":", value, b"\n"].concat()
        });
        lines.flatten().collect()
    }
}

pub(super) fn editable_name(name: &str) -> Result<HeaderName, String> {
    let header = HeaderName::try_from(name)
        .map_err(|_| "a header's name has only letters, digits and hyphens".to_owned())?;
    match header.as_str() {
        "host" => Err("`Host` cannot be edited; use `origin_host` or `preserve_host`".to_owned()),
        lower if STRUCTURAL.contains(&lower) => Err(format!(
            "`{name}` says how a message is sent, and cannot be edited"
        )),
        _ => Ok(header),
    }
}
