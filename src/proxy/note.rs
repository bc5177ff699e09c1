//! What became of a request, and how `Cache-Status` says it (RFC 9211).

use bytes::BytesMut;
use http::{HeaderName, HeaderValue, StatusCode};

use super::visit::Visit;
use crate::metrics::Outcome;
use crate::policy::Reason;

pub(super) const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");

/// Why a request went to the origin.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Forward {
    Bypass,
    Method,
    UriMiss,
    VaryMiss,
    Request,
    Stale,
    Partial,
}

#[derive(Clone, Copy)]
pub(super) struct Note {
    pub outcome: Outcome,
    /// `None` if the cache answered alone.
    pub forward: Option<Forward>,
    pub origin_status: Option<StatusCode>,
    /// Why the answer was not stored.
    pub reason: Option<Reason>,
}

impl Note {
    pub const HIT: Note = Note::local(Outcome::Hit);
    pub const STALE: Note = Note::local(Outcome::Stale);

    pub const fn local(outcome: Outcome) -> Note {
        Note {
            outcome,
            forward: None,
            origin_status: None,
            reason: None,
        }
    }

    pub fn forwarded(outcome: Outcome, forward: Forward) -> Note {
        Note {
            outcome,
            forward: Some(forward),
            ..Note::HIT
        }
    }

    pub fn answered(self, status: StatusCode) -> Note {
        Note {
            origin_status: Some(status),
            ..self
        }
    }

    pub fn because(self, reason: Option<Reason>) -> Note {
        Note { reason, ..self }
    }

    /// `ttl` is the seconds of freshness left, for an answer from the store.
    pub fn cache_status(&self, visit: &Visit, ttl: Option<i64>) -> HeaderValue {
        visit
            .proxy
            .scratch
            .value(|text| self.write(&visit.config().name, ttl, text))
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
                if self.forward.is_some() =>
            {
                say("; stored")
            }
            (None, _) => {}
        }
    }
}
