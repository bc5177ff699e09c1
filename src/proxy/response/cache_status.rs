//! What became of a request, and how `Cache-Status` says it (RFC 9211).

use bytes::BytesMut;
use http::{HeaderName, HeaderValue, StatusCode};

use crate::metrics::Outcome;
use crate::policy::{Reason, Trouble};
use crate::proxy::context::RequestContext;

pub const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");

/// Why a request went to the origin.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Forward {
    Bypass,
    Method,
    UriMiss,
    VaryMiss,
    Request,
    Stale,
    Partial,
}

#[derive(Clone, Copy)]
pub struct CacheStatus {
    pub outcome: Outcome,
    /// `None` if the cache answered alone.
    pub forward: Option<Forward>,
    pub origin_status: Option<StatusCode>,
    /// Why the answer was not stored.
    pub reason: Option<Reason>,
    /// There is no reason yet, but it may still not be stored.
    pub is_undecided: bool,
}

impl CacheStatus {
    pub const HIT: CacheStatus = CacheStatus::local(Outcome::Hit);
    pub const STALE: CacheStatus = CacheStatus::local(Outcome::Stale);

    pub const fn local(outcome: Outcome) -> CacheStatus {
        CacheStatus {
            outcome,
            forward: None,
            origin_status: None,
            reason: None,
            is_undecided: false,
        }
    }

    pub fn forwarded(outcome: Outcome, forward: Forward) -> CacheStatus {
        CacheStatus {
            outcome,
            forward: Some(forward),
            ..CacheStatus::HIT
        }
    }

    pub fn bypassed(reason: Reason) -> CacheStatus {
        let forward = match reason {
            Reason::Method => Forward::Method,
            _ => Forward::Bypass,
        };
        CacheStatus::forwarded(Outcome::Bypass, forward).because(Some(reason))
    }

    /// A stale copy that stands in for an origin in trouble.
    pub fn covering(trouble: Trouble, forward: Forward) -> CacheStatus {
        let stale =
            CacheStatus::forwarded(Outcome::Stale, forward).because(Some(Reason::OriginError));
        match trouble {
            Trouble::Status(status) => stale.answered(status),
            _ => stale,
        }
    }

    pub fn answered(self, status: StatusCode) -> CacheStatus {
        CacheStatus {
            origin_status: Some(status),
            ..self
        }
    }

    pub fn because(self, reason: Option<Reason>) -> CacheStatus {
        CacheStatus { reason, ..self }
    }

    /// `ttl` is the seconds of freshness left, for an answer from the store.
    pub fn header(&self, context: &RequestContext, ttl: Option<i64>) -> HeaderValue {
        let mut told = *self;
        // A client that is refused must not learn whether others have fetched the object.
        if context.directives.authorize && self.outcome == Outcome::Miss && self.reason.is_some() {
            told.forward = self.forward.map(|_| Forward::Request);
        }
        context
            .proxy
            .scratch
            .value(|text| told.write(&context.config().name, ttl, text))
    }

    fn write(&self, name: &str, ttl: Option<i64>, text: &mut BytesMut) {
        let mut say = |words: &str| text.extend_from_slice(words.as_bytes());
        say(name);
        match self.forward {
            Some(forward) => ["; fwd=", forward.into()].into_iter().for_each(&mut say),
            None if matches!(self.outcome, Outcome::Hit | Outcome::Stale) => say("; hit"),
            None => {}
        }
        if let Some(status) = self.origin_status {
            say("; fwd-status=");
            say(status.as_str());
        }
        if let Some(ttl) = ttl {
            say("; ttl=");
            say(itoa::Buffer::new().format(ttl));
        }
        match (self.reason, self.outcome) {
            (Some(reason), _) => ["; detail=", reason.as_str()].into_iter().for_each(say),
            (None, Outcome::Collapsed) => say("; collapsed"),
            (None, Outcome::Miss | Outcome::Revalidated | Outcome::Partial)
                if self.forward.is_some() && !self.is_undecided =>
            {
                say("; stored")
            }
            (None, _) => {}
        }
    }
}
