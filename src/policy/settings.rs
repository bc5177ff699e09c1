//! What a rule may change about the caching rules.

use std::ops::RangeInclusive;
use std::time::Duration;

use http::StatusCode;

/// Stands for `stale_if_unreachable` where that is not set.
pub const DEFAULT_OUTAGE_WINDOW: Duration = Duration::from_secs(3600);

/// How long a mirror keeps a 404, or any other answer that is not the file.
pub const BRIEFLY: Duration = Duration::from_secs(10);

/// Applied at each lookup and never stored, so a reload reaches the entries already there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The lifetime of a successful response or permanent redirect that states none.
    pub default_ttl: Option<DefaultTtl>,
    /// The lifetime of a successful response or permanent redirect, whatever it states.
    pub force_ttl: Option<Duration>,
    /// A `force_ttl` that may only shorten a lifetime, for a path that may or may not fall under it.
    pub max_ttl: Option<Duration>,
    /// The lifetime of a response that states none, by status. The narrowest range wins.
    pub status_ttl: Vec<(RangeInclusive<u16>, Duration)>,
    /// For responses that do not state their own.
    pub stale_while_revalidate: Option<Duration>,
    /// For responses that do not state their own.
    pub stale_if_error: Option<Duration>,
    /// How long past its lifetime a copy serves while the origin gives no answer at all.
    pub stale_if_unreachable: Option<Duration>,
    /// How long a client waits for the origin before it gets a copy that a stated window allows.
    pub stale_after: Duration,
    /// Requests count as anonymous, whatever credentials and cookies they carry.
    pub same_for_everyone: bool,
    /// One copy serves every client whom the origin admits.
    pub authorize: bool,
    /// How long an admission is remembered.
    pub authorize_ttl: Duration,
    /// How much longer it holds while the origin is in trouble.
    pub authorize_stale: Duration,
    /// Clients cannot force a request to the origin, nor keep a response out of the cache.
    pub ignore_client_no_cache: bool,
    /// The stale windows hold whatever the origin says, and only a 200 is kept for long.
    pub is_mirror: bool,
    /// No origin is asked, and a copy serves at any age.
    pub offline: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefaultTtl {
    /// A tenth of the time since `Last-Modified`, and at most an hour.
    Guess,
    Fixed(Duration),
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            default_ttl: None,
            force_ttl: None,
            max_ttl: None,
            status_ttl: Vec::new(),
            stale_while_revalidate: None,
            stale_if_error: None,
            stale_if_unreachable: None,
            stale_after: Duration::from_secs(3),
            same_for_everyone: false,
            authorize: false,
            authorize_ttl: Duration::from_secs(60),
            authorize_stale: Duration::ZERO,
            ignore_client_no_cache: false,
            is_mirror: false,
            offline: false,
        }
    }
}

impl Settings {
    pub fn ttl_for_status(&self, status: StatusCode) -> Option<Duration> {
        self.status_ttl
            .iter()
            .filter(|(statuses, _)| statuses.contains(&status.as_u16()))
            .min_by_key(|(statuses, _)| statuses.len())
            .map(|(_, ttl)| *ttl)
    }
}
