//! How long a response stays fresh, and on whose word (RFC 9111 4.2.1, 4.2.2).

use std::time::Duration;

use http::StatusCode;
use http::header::LOCATION;

use super::facts::Flag;
use super::{BRIEFLY, DefaultTtl, Head, RequestDirectives, Settings, link_expiry};
use crate::clock::Timestamp;

/// A response is fresh while its age is less than `duration`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetime {
    pub duration: Duration,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    CdnCacheControl,
    SharedMaxAge,
    MaxAge,
    Expires,
    NoCache,
    /// Only `must-revalidate` lets it pass to or from a request with credentials.
    Credentials,
    SignedLink,
    AccelExpires,
    ForceTtl,
    Mirror,
    StatusTtl,
    DefaultTtl,
    AuthorizeTtl,
    Guess,
    Unstated,
    /// Unstated too, where no setting may fill in.
    Personal,
}

impl Source {
    /// Completes "The lifetime comes from ...".
    pub fn meaning(self) -> &'static str {
        match self {
            Source::CdnCacheControl => "the origin's CDN-Cache-Control",
            Source::SharedMaxAge => "the origin's s-maxage",
            Source::MaxAge => "the origin's max-age",
            Source::Expires => "the origin's Expires",
            Source::NoCache => "the origin's no-cache, or a Cache-Control that is malformed",
            Source::Credentials => {
                "the request's credentials: without public or s-maxage, the origin checks each client"
            }
            Source::SignedLink => "the expiry of its signed link",
            Source::AccelExpires => "the origin's X-Accel-Expires",
            Source::ForceTtl => "the setting force_ttl",
            Source::Mirror => "the mirror's limit for a path that moves, which default_ttl sets",
            Source::StatusTtl => "the setting status_ttl",
            Source::DefaultTtl => "the setting default_ttl",
            Source::AuthorizeTtl => "the setting authorize_ttl",
            Source::Guess => "a guess: a tenth of the time since Last-Modified, at most an hour",
            Source::Unstated => "nowhere: the origin states none, and no setting gives one",
            Source::Personal => {
                "nowhere: the origin states none, and default_ttl does not cover a request with a cookie or credentials, or its copy"
            }
        }
    }
}

impl Head {
    /// Its lifetime for an anonymous request.
    pub fn lifetime(&self, settings: &Settings) -> Lifetime {
        self.lifetime_for(&RequestDirectives::default(), settings)
    }

    pub fn lifetime_for(&self, directives: &RequestDirectives, settings: &Settings) -> Lifetime {
        let mut lifetime = self.uncapped_lifetime(directives, settings);
        let mut cap = |ttl: Option<Duration>, source| {
            if let Some(cap) = ttl.map(|ttl| self.configured(ttl, source))
                && cap.duration < lifetime.duration
            {
                lifetime = cap;
            }
        };
        let from_arrival = |expiry: Timestamp| expiry.since(self.facts.received);
        let proxy_limit = (self.facts.proxy_limit).map(|most| Duration::from_secs(most.into()));
        cap(
            settings.max_ttl.filter(|_| is_content(self.status)),
            match settings.is_mirror {
                true => Source::Mirror,
                false => Source::ForceTtl,
            },
        );
        if settings.is_mirror && self.status != StatusCode::OK {
            let ttl = settings.ttl_for_status(self.status).unwrap_or(BRIEFLY);
            cap(Some(ttl), Source::StatusTtl);
        }
        cap(proxy_limit, Source::AccelExpires);
        cap(
            self.link_expiry(directives).map(from_arrival),
            Source::SignedLink,
        );
        lifetime
    }

    /// When the request's signed URL expires, or the one to which this response redirects.
    pub(super) fn link_expiry(&self, directives: &RequestDirectives) -> Option<Timestamp> {
        if !self.status.is_redirection() {
            return directives.link_expiry;
        }
        let target = (self.headers.get(LOCATION)).and_then(|url| link_expiry(url.to_str().ok()?));
        target.into_iter().chain(directives.link_expiry).min()
    }

    fn uncapped_lifetime(&self, directives: &RequestDirectives, settings: &Settings) -> Lifetime {
        // The origin checks each client apart from the lifetime, so credentials do not shorten it.
        if self.is_private() {
            return (settings
                .force_ttl
                .map(|ttl| self.configured(ttl, Source::ForceTtl)))
            .or_else(|| self.stated_lifetime())
            .or_else(|| self.fallback_lifetime(settings))
            .unwrap_or_else(|| self.configured(settings.authorize_ttl, Source::AuthorizeTtl));
        }
        if self.is_checked_for_credentials(directives, settings) {
            let (duration, source) = (Duration::ZERO, Source::Credentials);
            return Lifetime { duration, source };
        }
        let stated = self.stated_lifetime();
        let fetched_for_someone = self.was_fetched_for_someone(settings);
        if let Some(ttl) = settings.force_ttl.filter(|_| is_content(self.status)) {
            let forced = self.configured(ttl, Source::ForceTtl);
            // A short lifetime may be all that makes the origin check each user's access.
            let guarded =
                fetched_for_someone || directives.credentials && !settings.same_for_everyone;
            if !guarded || stated.is_some_and(|stated| forced.duration < stated.duration) {
                return forced;
            }
        }
        let none = |source| Lifetime {
            duration: Duration::ZERO,
            source,
        };
        if self.is_personal(directives, settings) {
            return stated.unwrap_or(none(Source::Personal));
        }
        (stated.or_else(|| self.fallback_lifetime(settings))).unwrap_or(none(Source::Unstated))
    }

    /// RFC 9111 3.5 lets `must-revalidate` stand for `public`, but origins send it on personal pages.
    fn is_checked_for_credentials(
        &self,
        directives: &RequestDirectives,
        settings: &Settings,
    ) -> bool {
        (directives.credentials || self.has(Flag::FetchedWithCredentials))
            && !settings.same_for_everyone
            && !self.is_public()
    }

    pub(super) fn was_fetched_for_someone(&self, settings: &Settings) -> bool {
        (self.has(Flag::FetchedWithCredentials) || self.has(Flag::FetchedWithCookie))
            && !settings.same_for_everyone
    }

    fn stated_lifetime(&self) -> Option<Lifetime> {
        let (seconds, source) = match self.facts.stated_seconds {
            _ if self.has(Flag::NoCache) => (0, Source::NoCache),
            Some(seconds) if self.has(Flag::Targeted) => (seconds, Source::CdnCacheControl),
            Some(seconds) if self.has(Flag::SharedMaxAge) => (seconds, Source::SharedMaxAge),
            Some(seconds) if self.has(Flag::Expires) => (seconds, Source::Expires),
            seconds => (seconds?, Source::MaxAge),
        };
        let duration = Duration::from_secs(seconds.into());
        Some(Lifetime { duration, source })
    }

    fn fallback_lifetime(&self, settings: &Settings) -> Option<Lifetime> {
        if let Some(ttl) = settings.ttl_for_status(self.status) {
            return Some(self.configured(ttl, Source::StatusTtl));
        }
        if let Some(DefaultTtl::Fixed(ttl)) = settings.default_ttl
            && is_content(self.status)
        {
            return Some(self.configured(ttl, Source::DefaultTtl));
        }
        let allowed = settings.default_ttl == Some(DefaultTtl::Guess)
            && (is_cacheable_by_default(self.status) || self.has(Flag::Public));
        let millis = self.facts.guess_millis.filter(|_| allowed)?;
        Some(Lifetime {
            duration: Duration::from_millis(millis.into()),
            source: Source::Guess,
        })
    }

    /// A setting counts from arrival, or a response that had aged in another cache would never be fresh.
    fn configured(&self, ttl: Duration, source: Source) -> Lifetime {
        let earlier = Duration::from_secs(self.facts.initial_age_millis / 1000);
        let duration = if ttl.is_zero() {
            ttl
        } else {
            ttl.saturating_add(earlier)
        };
        Lifetime { duration, source }
    }
}

/// What `default_ttl` and `force_ttl` cover. An error kept for as long as content would outlive its cause.
pub(super) fn is_content(status: StatusCode) -> bool {
    matches!(status.as_u16(), 200 | 203 | 204 | 300 | 301 | 308)
}

/// RFC 9110 15.1.
pub(super) fn is_cacheable_by_default(status: StatusCode) -> bool {
    is_content(status) || matches!(status.as_u16(), 404 | 405 | 410 | 414 | 501)
}
