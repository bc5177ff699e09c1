//! `authorize = "origin"`: one copy for all the clients whom the origin admits.
//!
//! The rules alone never serve such a copy. At best they say [`Why::Unchecked`](super::Why), which
//! only a 304 to the client's own request, or a remembered one, turns into a response.

use std::time::Duration;

use http::StatusCode;
use http::header::{CONTENT_TYPE, ETAG};

use super::facts::Flag;
use super::syntax::strip_prefix_in_any_case;
use super::{Head, Reason, RequestDirectives, Settings, Trouble, is_trouble};
use crate::clock::Timestamp;

impl Head {
    /// Whether it was fetched under `authorize`. No setting takes that back.
    pub fn is_private(&self) -> bool {
        self.has(Flag::Authorized)
    }

    /// Its `ETag`, if that is strong. An admission holds for this one version.
    pub fn strong_tag(&self) -> Option<&[u8]> {
        let is_strong = match self.entity_tag() {
            Some(tag) => !tag.weak,
            None => self.bare_tag().is_some(),
        };
        Some(self.headers.get(ETAG).filter(|_| is_strong)?.as_bytes())
    }

    /// In place of the rules about `private`, credentials and cookies.
    pub(super) fn private_shareability(&self) -> Result<(), Reason> {
        match () {
            () if self.status != StatusCode::OK => Err(Reason::NotAuthorized),
            () if self.has(Flag::SetsCookie) => Err(Reason::SetCookie),
            () if self.has(Flag::Unmatchable) => Err(Reason::VaryStar),
            () if self.strong_tag().is_none() => Err(Reason::NoStrongEtag),
            () => Ok(()),
        }
    }

    /// Some origins refuse with a 200 and a login page, which must not displace the file.
    pub fn is_page_in_place_of(&self, copy: &Head) -> bool {
        let is_page = |head: &Head| {
            (head.headers.get(CONTENT_TYPE))
                .is_some_and(|it| strip_prefix_in_any_case(it.as_bytes(), "text/html").is_some())
        };
        self.is_private() && copy.is_private() && is_page(self) && !is_page(copy)
    }

    /// Whether a check should also write the copy's head again, so that admissions can be used.
    pub fn needs_renewal(&self, settings: &Settings, soft_purged: bool, now: Timestamp) -> bool {
        let lifetime = self.lifetime(settings).duration;
        self.is_private() && !lifetime.is_zero() && (soft_purged || self.age(now) >= lifetime)
    }
}

/// Whether an admission of this age spares its client the check.
pub fn is_admitted(age: Duration, settings: &Settings) -> bool {
    age < settings.authorize_ttl
}

/// Whether an admission of this age lets its client have the copy while the origin is in this trouble.
pub fn outlasts(
    trouble: Trouble,
    age: Duration,
    directives: &RequestDirectives,
    head: &Head,
    settings: &Settings,
    now: Timestamp,
) -> bool {
    let is_outage = match trouble {
        Trouble::Status(status) => is_trouble(status, directives),
        _ => true,
    };
    is_outage
        && !settings.authorize_stale.is_zero()
        && age
            < settings
                .authorize_ttl
                .saturating_add(settings.authorize_stale)
        && !directives.no_cache
        && !head.forbids_stale()
        && head.shareability(directives, settings).is_ok()
        && head.link_validity(directives, now).is_ok()
}

/// Whether an answer with this status casts doubt on its client's remembered admission. A 200 may
/// be a login page, and earns a new one if it is not.
pub fn ends_admission(status: StatusCode, directives: &RequestDirectives) -> bool {
    !matches!(status.as_u16(), 206 | 304 | 412 | 416) && !is_trouble(status, directives)
}
