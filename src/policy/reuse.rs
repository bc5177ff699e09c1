//! Whether a stored or arriving response may answer a request (RFC 9111 4, RFC 5861, RFC 8246).

use std::time::Duration;

use http::StatusCode;

use super::facts::Flag;
use super::{Asked, Head, Reason, Settings, Source};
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The origin refused, timed out or hung up with no answer.
    Unreachable,
    Status(StatusCode),
}

pub fn reuse(
    asked: &Asked,
    head: &Head,
    settings: &Settings,
    soft_purged: bool,
    now: Timestamp,
) -> Reuse {
    if let Err(reason) = visibility(asked, head, settings) {
        return Reuse::Unusable(reason);
    }
    let lifetime = head.lifetime_for(asked, settings).duration;
    let age = head.age(now);
    let too_old = asked.max_age.is_some_and(|most| age >= span(most));
    let ends_too_soon = (asked.min_fresh).is_some_and(|least| age + span(least) >= lifetime);
    if age < lifetime && !soft_purged {
        // A reload does not reach past an immutable response; a forced reload does.
        let reloaded = too_old && !head.has(Flag::Immutable);
        return if asked.no_cache || reloaded || ends_too_soon {
            Reuse::Revalidate(Why::Request)
        } else {
            Reuse::Fresh
        };
    }
    if let Err(reason) = head.usefulness(settings) {
        return Reuse::Unusable(reason);
    }
    if asked.no_cache || too_old || asked.min_fresh.is_some() {
        return Reuse::Revalidate(Why::Stale);
    }
    let staleness = age.saturating_sub(lifetime);
    let within = |stated, others| staleness < window(stated, others, asked, head, settings);
    let stated = head.facts.stale_while_revalidate;
    if within(stated, settings.stale_while_revalidate) {
        Reuse::StaleWhileRevalidate
    } else if !soft_purged && within(None, asked.max_stale.map(span)) {
        Reuse::Stale
    } else {
        Reuse::Revalidate(Why::Stale)
    }
}

/// Whether a waiter may take an answer that is still arriving for another client. The caller
/// compares their variants.
pub fn may_share(waiter: &Asked, head: &Head, settings: &Settings, now: Timestamp) -> bool {
    if visibility(waiter, head, settings).is_err()
        || head.usefulness(settings).is_err()
        || head.has(Flag::Withholds)
    {
        return false;
    }
    let lifetime = head.lifetime_for(waiter, settings);
    if is_personal(waiter, head, settings) {
        head.age(now) < lifetime.duration
    } else {
        lifetime.source != Source::NoCache
    }
}

/// Whether the stored response stands in for a failed revalidation.
pub fn serves_stale(
    failure: Failure,
    asked: &Asked,
    head: &Head,
    settings: &Settings,
    soft_purged: bool,
    now: Timestamp,
) -> bool {
    let usable = visibility(asked, head, settings).and_then(|()| head.usefulness(settings));
    if usable.is_err() || asked.no_cache && asked.stale_if_error.is_none() {
        return false;
    }
    let lifetime = head.lifetime_for(asked, settings).duration;
    let age = head.age(now);
    let configured = match failure {
        Failure::Unreachable if age < lifetime && !soft_purged => return true,
        Failure::Unreachable => (settings.stale_if_error).max(Some(settings.stale_if_unreachable)),
        Failure::Status(status) if matches!(status.as_u16(), 500 | 502..=504) => {
            settings.stale_if_error
        }
        Failure::Status(_) => return false,
    };
    let others = configured.max(asked.stale_if_error.map(span));
    age.saturating_sub(lifetime) < window(head.facts.stale_if_error, others, asked, head, settings)
}

impl Head {
    pub(super) fn forbids_stale(&self) -> bool {
        self.has(Flag::NoCache) || self.has(Flag::MustRevalidate) || self.has(Flag::ProxyRevalidate)
    }
}

/// A request with credentials sees only what could have been stored for it. A cookie alone
/// hides nothing: origins that differ by cookie say so in `Vary`.
fn visibility(asked: &Asked, head: &Head, settings: &Settings) -> Result<(), Reason> {
    let without_cookie = Asked {
        cookie: false,
        ..*asked
    };
    head.shareability(&without_cookie, settings)
}

/// Between users, a response that was never fresh passes only through the origin's own check.
fn is_personal(asked: &Asked, head: &Head, settings: &Settings) -> bool {
    asked.is_identified(settings) || head.was_fetched_for_someone(settings)
}

/// How long past its lifetime a response may serve. The origin's own window comes first, and holds
/// even beside `s-maxage`, which bars those that a setting or a client would grant.
fn window(
    stated: Option<u32>,
    others: Option<Duration>,
    asked: &Asked,
    head: &Head,
    settings: &Settings,
) -> Duration {
    if head.forbids_stale() {
        return Duration::ZERO;
    }
    if let Some(seconds) = stated {
        return span(seconds);
    }
    let never_fresh = || head.lifetime_for(asked, settings).duration.is_zero();
    if head.has(Flag::SharedMaxAge) || is_personal(asked, head, settings) && never_fresh() {
        return Duration::ZERO;
    }
    others.unwrap_or_default()
}

fn span(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into())
}
