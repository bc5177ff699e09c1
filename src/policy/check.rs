//! Responses that a client gets only once the origin has confirmed them for that client.
//!
//! The origin may admit by a header that we do not know as a credential, or by the client's address.
//! A response that is never fresh is how it asks to see every request.

use std::net::IpAddr;
use std::num::NonZeroU64;

use http::header::ETAG;
use http::{HeaderMap, StatusCode};
use sha2::{Digest, Sha256};

use super::facts::Flag;
use super::syntax::content_length;
use super::{Head, RequestDirectives, Sameness, Settings};

/// A digest of everything in a request by which the origin could tell its sender from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Requester(pub(super) NonZeroU64);

impl Requester {
    /// `query` is for a request whose key does not have all of it.
    pub fn of(request: &HeaderMap, address: IpAddr, query: &str) -> Requester {
        let mut lines: Vec<_> = (request.iter())
            .filter(|(name, _)| could_identify(name.as_str()))
            .collect();
        lines.sort_by_key(|(name, _)| name.as_str());
        let mut digest = Sha256::new_with_prefix(address.to_string());
        digest.update(query);
        for (name, value) in lines {
            for part in [&b"\n"[..], name.as_ref(), b":", value.as_bytes()] {
                digest.update(part);
            }
        }
        let short = (digest.finalize().first_chunk()).map(|bytes| u64::from_le_bytes(*bytes));
        Requester(short.and_then(NonZeroU64::new).unwrap_or(NonZeroU64::MIN))
    }
}

/// It lists the headers that cannot, so that an unknown header is never taken for harmless.
fn could_identify(name: &str) -> bool {
    let describes_request = matches!(
        name,
        "host" | "user-agent" | "accept" | "range" | "cache-control" | "pragma" | "priority"
    );
    let prefixes = ["accept-", "if-", "sec-fetch-", "sec-ch-", "upgrade-"];
    !describes_request && !prefixes.iter().any(|prefix| name.starts_with(prefix))
}

impl Head {
    /// Whether this client may have it only on the origin's own word, and never on another client's.
    pub fn needs_check(&self, directives: &RequestDirectives, settings: &Settings) -> bool {
        self.is_private()
            || self.lifetime_for(directives, settings).duration.is_zero()
                && self.refresh_window(directives, settings).is_zero()
    }

    /// Records who fetched it, if its date may have to vouch for it later.
    pub fn note_requester(&mut self, requester: impl FnOnce() -> Requester) {
        let is_always_shared = self.facts.stated_seconds.is_some_and(|seconds| seconds > 0)
            && !self.has(Flag::NoCache);
        if self.has(Flag::StrongLastModified)
            && !is_always_shared
            && !self.has(Flag::NoStore)
            && !self.is_private()
        {
            self.facts.set_requester(Some(requester()));
        }
    }

    /// Whether a 304 shows that the requester's own response is this very one. By date it shows only
    /// that theirs is no newer, and this may be another user's.
    pub fn is_proved_by(
        &self,
        not_modified: &HeaderMap,
        requester: impl FnOnce() -> Requester,
    ) -> bool {
        self.date_condition().is_none()
            || self.headers.contains_key(ETAG) && not_modified.contains_key(ETAG)
            || (self.facts.requester).is_some_and(|fetcher| fetcher == requester())
    }

    /// Whether the answer to a HEAD describes this very response, whose body has `length` bytes.
    pub fn is_described_by(&self, status: StatusCode, answer: &HeaderMap, length: u64) -> bool {
        content_length(answer).is_some()
            && self.sameness(status, answer, Some(length)) == Sameness::Same
    }
}
