//! Headers that a rule sets or removes.

use http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, CACHE_CONTROL};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::lifetime_headers::{Audience, is_lifetime_header, restrict};
use crate::policy;

/// Sorted by name, each name once. No value means that the header is removed. A name that ends in
/// `*` removes all that start with the rest, but for those that have an edit of their own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeaderEdits(Vec<Edit>);

type Edit = (HeaderName, Option<HeaderValue>);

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
        self.apply_for(Audience::Everyone, headers);
    }

    /// `is_for_a_user` means that the origin gave this answer to a cookie or a credential.
    pub fn apply_to_response(
        &self,
        status: StatusCode,
        headers: &mut HeaderMap,
        is_for_a_user: bool,
    ) {
        let may_edit_lifetime =
            |(name, _): &Edit| is_lifetime_header(name) || prefix_of(name).is_some();
        let audience = if self.0.iter().any(may_edit_lifetime) {
            Audience::of(status, headers, is_for_a_user)
        } else {
            Audience::Everyone
        };
        self.apply_for(audience, headers);
    }

    fn apply_for(&self, audience: Audience, headers: &mut HeaderMap) {
        let edit =
            |headers: &mut HeaderMap, name: &HeaderName, value: Option<&HeaderValue>| match value {
                _ if audience != Audience::Everyone && is_lifetime_header(name) => {
                    restrict(headers, name, value, audience)
                }
                Some(value) => drop(headers.insert(name, value.clone())),
                None => drop(headers.remove(name)),
            };
        for (name, value) in &self.0 {
            let Some(prefix) = prefix_of(name) else {
                edit(headers, name, value.as_ref());
                continue;
            };
            let is_covered = |name: &&HeaderName| {
                name.as_str().starts_with(prefix)
                    && !is_fixed(name)
                    && !self.0.iter().any(|(own, _)| own == *name)
            };
            let covered: Vec<_> = headers.keys().filter(is_covered).cloned().collect();
            covered.iter().for_each(|name| edit(headers, name, None));
        }
    }

    /// These edits, for a response that may fall under `one` or `other`. Where the two differ on
    /// who may read it or for how long, nobody else may.
    pub(super) fn between(&self, one: &Self, other: &Self) -> Self {
        let is_cors = |name: &HeaderName| name == ACCESS_CONTROL_ALLOW_ORIGIN;
        let mut edits = self
            .with(is_lifetime_header, one.only(is_lifetime_header))
            .with(is_cors, one.only(is_cors));
        if one.only(is_cors) != other.only(is_cors) {
            edits = edits.with(is_cors, vec![(ACCESS_CONTROL_ALLOW_ORIGIN, None)]);
        }
        edits.without_lifetimes_unless_in(other)
    }

    /// These edits if `other` has the same for lifetimes, and otherwise with `no-store` for those.
    fn without_lifetimes_unless_in(&self, other: &Self) -> Self {
        if self.only(is_lifetime_header) == other.only(is_lifetime_header) {
            return self.clone();
        }
        let no_store = Some(HeaderValue::from_static("no-store"));
        let mut bans = [
            self.only(is_lifetime_header),
            other.only(is_lifetime_header),
        ]
        .concat();
        bans.retain(|(name, _)| name != CACHE_CONTROL);
        bans.iter_mut().for_each(|(_, value)| *value = None);
        bans.push((CACHE_CONTROL, no_store));
        self.with(is_lifetime_header, bans)
    }

    fn only(&self, kind: fn(&HeaderName) -> bool) -> Vec<Edit> {
        self.0
            .iter()
            .filter(|(name, _)| kind(name))
            .cloned()
            .collect()
    }

    /// With `edits` in place of those of one kind.
    fn with(&self, kind: impl Fn(&HeaderName) -> bool, mut edits: Vec<Edit>) -> Self {
        edits.extend(self.0.iter().filter(|(name, _)| !kind(name)).cloned());
        edits.sort_by(|one, other| one.0.as_str().cmp(other.0.as_str()));
        edits.dedup();
        Self(edits)
    }

    pub fn edits(&self, name: &HeaderName) -> bool {
        self.0.iter().any(|(edited, _)| edited == name)
    }

    /// Whether what the message had under this name, if anything, is replaced or removed.
    pub fn overrides(&self, name: &HeaderName) -> bool {
        self.0.iter().any(|(edited, _)| match prefix_of(edited) {
            Some(prefix) => name.as_str().starts_with(prefix) && !is_fixed(name),
            None => edited == name,
        })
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
        if direction == Direction::Request && policy::is_secret(&header) && !value.is_empty() {
            return Err(format!(
                "`{name}` looks like a credential, and a secret is never written in this file; use `auth_header`"
            ));
        }
        let value = HeaderValue::try_from(value.trim()).map_err(|_| {
            format!("the value of `{name}` has a line break or another control character")
        })?;
        let edit = (
            header.clone(),
            Some(value).filter(|value| !value.is_empty()),
        );
        *self = self.with(|earlier| *earlier == header, vec![edit]);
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

fn prefix_of(name: &HeaderName) -> Option<&str> {
    name.as_str().strip_suffix('*')
}

/// What a wildcard leaves alone. `CDN-Loop` is all that stops a request from going round for ever.
fn is_fixed(name: &HeaderName) -> bool {
    matches!(name.as_str(), "host" | "cdn-loop") || STRUCTURAL.contains(&name.as_str())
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
