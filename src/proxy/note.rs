//! What became of a request, and how `Cache-Status` says it (RFC 9211).

use std::cell::{OnceCell, RefCell};
use std::net::IpAddr;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode};

use super::engine::Engine;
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
}

/// Header values that one worker sends again and again. Its own copies keep their reference
/// counts on its own core.
pub(super) struct Labels {
    name: Box<str>,
    loop_token: OnceCell<HeaderValue>,
    last_address: RefCell<Option<(IpAddr, HeaderValue)>>,
}

impl Labels {
    pub fn new(name: &str) -> Labels {
        Labels {
            name: name.into(),
            loop_token: OnceCell::new(),
            last_address: RefCell::new(None),
        }
    }

    pub fn loop_token(&self, engine: &Engine) -> HeaderValue {
        self.loop_token
            .get_or_init(|| value(engine.loop_token.as_bytes().to_vec()))
            .clone()
    }

    pub fn address(&self, address: IpAddr) -> HeaderValue {
        let mut last = self.last_address.borrow_mut();
        last.take_if(|(known, _)| *known != address);
        last.get_or_insert_with(|| (address, value(address.to_string().into_bytes())))
            .1
            .clone()
    }

    /// `ttl` is the seconds of freshness left, for an answer from the store.
    pub fn cache_status(&self, note: &Note, ttl: Option<i64>) -> HeaderValue {
        let mut text = Vec::with_capacity(self.name.len() + 80);
        let mut say = |parts: &[&str]| {
            parts
                .iter()
                .for_each(|part| text.extend_from_slice(part.as_bytes()))
        };
        say(&[&self.name]);
        match note.forward {
            Some(forward) => say(&["; fwd=", forward.into()]),
            None if matches!(note.outcome, Outcome::Hit | Outcome::Stale) => say(&["; hit"]),
            None => {}
        }
        if let Some(status) = note.origin_status {
            say(&["; fwd-status=", status.as_str()]);
        }
        if let Some(ttl) = ttl {
            say(&["; ttl=", itoa::Buffer::new().format(ttl)]);
        }
        match (note.reason, note.outcome) {
            (Some(reason), _) => say(&["; detail=", reason.as_str()]),
            (None, Outcome::Collapsed) => say(&["; collapsed"]),
            (None, Outcome::Miss | Outcome::Revalidated | Outcome::Partial)
                if note.forward.is_some() =>
            {
                say(&["; stored"]);
            }
            (None, _) => {}
        }
        value(text)
    }
}

fn value(text: Vec<u8>) -> HeaderValue {
    HeaderValue::from_maybe_shared(Bytes::from(text))
        .expect("tokens and numbers are valid in a header")
}
