//! Whether a stored or arriving response may answer a request (RFC 9111 4, RFC 5861, RFC 8246).

use std::time::Duration;

use http::StatusCode;

use super::facts::Flag;
use super::{DEFAULT_OUTAGE_WINDOW, Head, Reason, RequestDirectives, Settings, Source, is_trouble};
use crate::clock::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Fresh,
    /// Stale, within the client's `max-stale`.
    Stale,
    /// Serve it now, and refresh it in the background.
    StaleWhileRevalidate,
    Revalidate(Why),
    /// Fetch as if nothing were stored.
    Unusable(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    Stale,
    Request,
    /// The range lies past the stored length, and the object may have grown.
    Range,
    /// It is fresh, but private: the origin must admit this client, or have lately done so.
    Unchecked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The origin refused, timed out or hung up with no answer.
    Unreachable,
    /// It has yet to answer, after `stale_after`.
    Slow,
    Status(StatusCode),
}

pub fn reuse(
    directives: &RequestDirectives,
    head: &Head,
    settings: &Settings,
    soft_purged: bool,
    now: Timestamp,
) -> Reuse {
    if let Err(reason) = visibility(directives, head, settings, now) {
        return Reuse::Unusable(reason);
    }
    let lifetime = head.lifetime_for(directives, settings).duration;
    let age = head.age(now);
    let is_fresh = age < lifetime && !soft_purged;
    if settings.offline {
        return match head.is_mirrored_for_all(directives, settings) {
            _ if head.is_private() => Reuse::Revalidate(Why::Stale),
            _ if is_fresh => Reuse::Fresh,
            false if head.needs_check(directives, settings) => Reuse::Revalidate(Why::Stale),
            _ => Reuse::Stale,
        };
    }
    let too_old = directives.max_age.is_some_and(|most| age >= span(most));
    let ends_too_soon = (directives.min_fresh).is_some_and(|least| age + span(least) >= lifetime);
    if is_fresh {
        // A reload does not reach past an immutable response; a forced reload does.
        let reloaded = too_old && !head.has(Flag::Immutable);
        return if directives.no_cache || reloaded || ends_too_soon {
            Reuse::Revalidate(Why::Request)
        } else if head.is_private() {
            Reuse::Revalidate(Why::Unchecked)
        } else {
            Reuse::Fresh
        };
    }
    if let Err(reason) = head.usefulness(settings) {
        return Reuse::Unusable(reason);
    }
    if directives.no_cache || too_old || directives.min_fresh.is_some() {
        return Reuse::Revalidate(Why::Stale);
    }
    let staleness = age.saturating_sub(lifetime);
    let asked = Windows {
        asked: directives.max_stale.map(span),
        ..Windows::default()
    };
    if staleness < head.refresh_window(directives, settings) {
        Reuse::StaleWhileRevalidate
    } else if !soft_purged && staleness < asked.longest(directives, head, settings) {
        Reuse::Stale
    } else {
        Reuse::Revalidate(Why::Stale)
    }
}

/// Whether a waiter may take an answer that is still arriving for another client. The caller
/// compares their variants.
pub fn may_share(
    waiter: &RequestDirectives,
    head: &Head,
    settings: &Settings,
    now: Timestamp,
) -> bool {
    if !is_open_to(waiter, head, settings, now) || head.needs_check(waiter, settings) {
        return false;
    }
    !head.is_personal(waiter, settings)
        || head.age(now) < head.lifetime_for(waiter, settings).duration
}

/// Whether a 304 to the waiter's own request would admit it to that answer.
pub fn may_check(
    waiter: &RequestDirectives,
    head: &Head,
    settings: &Settings,
    now: Timestamp,
) -> bool {
    is_open_to(waiter, head, settings, now)
        && head.tag_condition().or(head.date_condition()).is_some()
}

fn is_open_to(
    waiter: &RequestDirectives,
    head: &Head,
    settings: &Settings,
    now: Timestamp,
) -> bool {
    visibility(waiter, head, settings, now)
        .and(head.usefulness(settings))
        .is_ok()
        && !head.has(Flag::Withholds)
}

/// Whether the stored response stands in for a failed revalidation.
pub fn serves_stale(
    trouble: Trouble,
    directives: &RequestDirectives,
    head: &Head,
    settings: &Settings,
    soft_purged: bool,
    now: Timestamp,
) -> bool {
    let usable =
        visibility(directives, head, settings, now).and_then(|()| head.usefulness(settings));
    if usable.is_err()
        || head.is_private()
        || directives.no_cache && directives.stale_if_error.is_none()
    {
        return false;
    }
    let lifetime = head.lifetime_for(directives, settings).duration;
    let age = head.age(now);
    let either = settings.stale_if_error.max(settings.stale_if_unreachable);
    let (configured, by_default) = match trouble {
        Trouble::Unreachable if age < lifetime && !soft_purged => return true,
        Trouble::Unreachable if settings.stale_if_unreachable.is_none() => {
            (either, Some(DEFAULT_OUTAGE_WINDOW))
        }
        Trouble::Unreachable | Trouble::Slow => (either, None),
        Trouble::Status(status) if is_trouble(status, directives) => {
            (settings.stale_if_error, None)
        }
        Trouble::Status(_) => return false,
    };
    let windows = Windows {
        stated: head.facts.stale_if_error,
        configured,
        asked: by_default.max(directives.stale_if_error.map(span)),
    };
    age.saturating_sub(lifetime) < windows.in_trouble(directives, head, settings)
}

impl Head {
    pub(super) fn forbids_stale(&self) -> bool {
        self.has(Flag::NoCache) || self.has(Flag::MustRevalidate) || self.has(Flag::ProxyRevalidate)
    }

    /// How long past its lifetime it is served while it is refreshed in the background.
    pub(super) fn refresh_window(
        &self,
        directives: &RequestDirectives,
        settings: &Settings,
    ) -> Duration {
        let windows = Windows {
            stated: self.facts.stale_while_revalidate,
            configured: settings.stale_while_revalidate,
            asked: None,
        };
        windows.longest(directives, self, settings)
    }

    /// Whether no client ever gets it unchecked: not while it is refreshed, nor in an outage.
    pub fn is_always_checked(&self, settings: &Settings) -> bool {
        let anyone = RequestDirectives::default();
        let outage = Windows {
            stated: self.facts.stale_if_error,
            configured: settings.stale_if_error.max(settings.stale_if_unreachable),
            asked: Some(Duration::MAX),
        };
        self.needs_check(&anyone, settings) && outage.in_trouble(&anyone, self, settings).is_zero()
    }

    /// Without `authorize`, a mirror's origin sees no client's credentials, so it has no client to check.
    fn is_mirrored_for_all(&self, directives: &RequestDirectives, settings: &Settings) -> bool {
        settings.is_mirror && !self.is_private() && !self.is_personal(directives, settings)
    }

    /// Whether it passes to or from a request with credentials or cookies.
    pub(super) fn is_personal(&self, directives: &RequestDirectives, settings: &Settings) -> bool {
        directives.is_identified(settings) || self.was_fetched_for_someone(settings)
    }
}

/// A request with credentials sees only what could have been stored for it. A cookie alone
/// hides nothing: origins that differ by cookie say so in `Vary`.
fn visibility(
    directives: &RequestDirectives,
    head: &Head,
    settings: &Settings,
    now: Timestamp,
) -> Result<(), Reason> {
    let without_cookie = RequestDirectives {
        cookie: false,
        ..*directives
    };
    head.shareability(&without_cookie, settings)?;
    head.link_validity(directives, now)
}

/// How long past its lifetime a response may serve, by who says so.
#[derive(Default)]
struct Windows {
    stated: Option<u32>,
    configured: Option<Duration>,
    /// By the client, or by a default.
    asked: Option<Duration>,
}

impl Windows {
    /// A mirror is there for outages, so its window holds whatever the origin says.
    fn in_trouble(
        self,
        directives: &RequestDirectives,
        head: &Head,
        settings: &Settings,
    ) -> Duration {
        match self.configured {
            Some(window) if head.is_mirrored_for_all(directives, settings) => window,
            _ => self.longest(directives, head, settings),
        }
    }

    /// The origin's own window comes first, and holds even beside `s-maxage`, which bars the others.
    fn longest(self, directives: &RequestDirectives, head: &Head, settings: &Settings) -> Duration {
        if head.forbids_stale() || head.is_private() {
            return Duration::ZERO;
        }
        if let Some(seconds) = self.stated {
            return span(seconds);
        }
        let lifetime = head.lifetime_for(directives, settings);
        let is_unknown = matches!(
            lifetime.source,
            Source::Unstated | Source::Guess | Source::Expires
        );
        let window = match lifetime.duration.is_zero() {
            _ if head.has(Flag::SharedMaxAge) => None,
            // The origin may be checking each client, by something that we do not know as a credential.
            true if is_unknown || head.is_personal(directives, settings) => None,
            true => self.configured,
            false => self.configured.max(self.asked),
        };
        window.unwrap_or_default()
    }
}

fn span(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into())
}
