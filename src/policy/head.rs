//! A response's status and headers, with what the rules have read from them.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AGE, CONTENT_LENGTH, DATE, ETAG, LAST_MODIFIED};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::facts::{Facts, Flag};
use super::survey::Survey;
use super::syntax::{EntityTag, only};
use super::{RequestDirectives, Vary};
use crate::clock::Timestamp;

/// In a response they give its tags, and in a `PURGE` the tags to purge.
pub const TAG_HEADERS: [&str; 5] = [
    "surrogate-key",
    "cache-tag",
    "cache-tags",
    "x-cache-tags",
    "xkey",
];

/// Changing `headers` afterwards does not change how the rules treat it.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub(super) facts: Facts,
}

impl Head {
    /// Takes the origin's headers, less the hop-by-hop ones. `Age` and `Content-Length` are taken
    /// out, since each response states its own.
    pub fn new(
        status: StatusCode,
        mut headers: HeaderMap,
        directives: &RequestDirectives,
        requested: Timestamp,
        received: Timestamp,
    ) -> Head {
        let survey = Survey::of(&headers);
        let facts = Facts::read(status, &headers, &survey, directives, requested, received);
        let (has_age, has_date) = (survey.age.is_some(), survey.date.is_present());
        if has_age {
            headers.remove(AGE);
        }
        headers.remove(CONTENT_LENGTH);
        if !has_date
            && let Ok(date) = HeaderValue::try_from(httpdate::fmt_http_date(received.into()))
        {
            headers.insert(DATE, date);
        }
        Head {
            status,
            headers,
            facts,
        }
    }

    pub fn age(&self, now: Timestamp) -> Duration {
        let resident = now.0.saturating_sub(self.facts.received.0);
        Duration::from_millis(self.facts.initial_age_millis.saturating_add(resident))
    }

    pub(super) fn has(&self, flag: Flag) -> bool {
        self.facts.has(flag)
    }

    /// Whether it says outright that a shared cache may give it to anyone.
    pub(super) fn is_public(&self) -> bool {
        self.has(Flag::Public) || self.has(Flag::SharedMaxAge)
    }

    pub(super) fn entity_tag(&self) -> Option<EntityTag<'_>> {
        let value = self.field_if(Flag::EntityTag, ETAG)?;
        EntityTag::parse(value.as_bytes())
    }

    /// An `ETag` without its quotes, as Azure sends.
    pub(super) fn bare_tag(&self) -> Option<&HeaderValue> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
        only(&self.headers, ETAG)
            .filter(|tag| !tag.is_empty() && tag.as_bytes().iter().all(is_plain))
    }

    pub(super) fn field_if(&self, flag: Flag, name: http::HeaderName) -> Option<&HeaderValue> {
        self.has(flag).then(|| self.headers.get(name))?
    }

    /// What `If-Range` may carry (RFC 9110 8.8.2.2, 13.1.5).
    pub fn strong_validator(&self) -> Option<&HeaderValue> {
        match self.entity_tag() {
            Some(tag) if tag.weak => None,
            Some(_) => self.headers.get(ETAG),
            None => {
                (self.field_if(Flag::StrongLastModified, LAST_MODIFIED)).or_else(|| self.bare_tag())
            }
        }
    }

    pub fn is_digest_checked(&self) -> bool {
        self.has(Flag::DigestChecked)
    }

    pub fn set_digest_checked(&mut self, is_checked: bool) {
        self.facts.set(Flag::DigestChecked, is_checked);
    }

    /// Whether a range from the origin may stand in for a part of its body. Not if the origin never
    /// had those bytes, or if they would escape the digest's check.
    pub fn may_be_patched(&self) -> bool {
        !self.has(Flag::Derived) && !self.is_digest_checked()
    }

    /// The names under which it can be purged, sorted, each once.
    pub fn tags(&self) -> Vec<Bytes> {
        let mut tags: Vec<Bytes> = (self.headers.iter())
            .filter(|(name, _)| TAG_HEADERS.contains(&name.as_str()))
            .flat_map(|(_, line)| line.as_bytes().split(|byte| b", \t".contains(byte)))
            .filter(|tag| !tag.is_empty())
            .map(Bytes::copy_from_slice)
            .collect();
        tags.sort_unstable();
        tags.dedup();
        tags
    }

    /// The request fields that select this response. A compressed response varies on
    /// `Accept-Encoding` whether or not it says so. A private one is the same for all credentials.
    pub fn vary(&self) -> Option<Vary> {
        let vary = self.has(Flag::Varies).then(|| Vary::of(&self.headers))??;
        match self.is_private() {
            true => vary.without_secrets(),
            false => Some(vary),
        }
    }
}
