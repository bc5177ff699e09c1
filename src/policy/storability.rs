//! What may be stored, and for whom (RFC 9111 3).

use http::header::{
    CACHE_CONTROL, CONTENT_RANGE, CONTENT_TYPE, COOKIE, ETAG, SET_COOKIE, TRAILER, UPGRADE, VARY,
};
use http::{HeaderMap, HeaderName, StatusCode};

use super::cache_control::CDN_CACHE_CONTROL;
use super::facts::Flag;
use super::lifetime::{is_cacheable_by_default, is_content};
use super::proxy_fields::is_proxy_field;
use super::survey::Survey;
use super::syntax::combined;
use super::{Head, Reason, RequestDirectives, Settings, Source, is_credential};
use crate::clock::Timestamp;

/// Whether the response to a GET may be stored. A 206 is judged by the 200 that it is part of.
pub fn storability(
    directives: &RequestDirectives,
    head: &Head,
    settings: &Settings,
) -> Result<(), Reason> {
    head.shareability(directives, settings)?;
    head.link_validity(directives, head.facts.received)?;
    head.usefulness(settings)?;
    refuse_if(directives.no_store, Reason::RequestNoStore)
}

impl Head {
    /// Whether others may see it, and what `fetcher` adds to it. Asked again at each lookup, since
    /// the setting under which it was stored may be gone.
    pub(super) fn shareability(
        &self,
        fetcher: &RequestDirectives,
        settings: &Settings,
    ) -> Result<(), Reason> {
        refuse_if(self.has(Flag::Streaming), Reason::Streaming)?;
        refuse_if(self.has(Flag::NoStore), Reason::NoStore)?;
        refuse_if(self.facts.proxy_limit == Some(0), Reason::Accel)?;
        refuse_if(
            self.is_private() != settings.authorize,
            Reason::AuthorizeChanged,
        )?;
        if self.is_private() {
            return self.private_shareability();
        }
        // With larder's own credentials, the one user whom `private` speaks of is larder.
        let is_forced = || {
            fetcher.own_credentials
                && (settings.force_ttl.is_some() || settings.is_mirror)
                && is_content(self.status)
        };
        refuse_if(self.has(Flag::Private) && !is_forced(), Reason::Private)?;
        refuse_if(self.has(Flag::SetsCookie), Reason::SetCookie)?;
        if !settings.same_for_everyone {
            let credentials = fetcher.credentials || self.has(Flag::FetchedWithCredentials);
            refuse_if(
                credentials && !self.allows_credentials(),
                Reason::Authorization,
            )?;
            let cookie = fetcher.cookie || self.has(Flag::FetchedWithCookie);
            refuse_if(cookie && !self.allows_cookies(), Reason::RequestCookie)?;
        }
        refuse_if(self.has(Flag::Unmatchable), Reason::VaryStar)?;
        let never = describes_one_exchange(self.status) || self.has(Flag::NotUnderstood);
        refuse_if(never, Reason::Status)
    }

    /// Whether a stored copy could ever be used.
    pub(super) fn usefulness(&self, settings: &Settings) -> Result<(), Reason> {
        let lifetime = self.lifetime(settings);
        let covers_outages = settings.is_mirror
            && matches!(self.status.as_u16(), 200 | 404 | 410)
            && !self.was_fetched_for_someone(settings);
        if !lifetime.duration.is_zero() || covers_outages {
            return Ok(());
        }
        refuse_if(!is_cacheable_by_default(self.status), Reason::Status)?;
        let window = (self.facts.stale_while_revalidate).max(self.facts.stale_if_error);
        let usable_stale = window.is_some_and(|seconds| seconds > 0) && !self.forbids_stale();
        let has_validator =
            self.has(Flag::EntityTag) || self.has(Flag::LastModified) || self.bare_tag().is_some();
        let reason = match lifetime.source {
            Source::Credentials => Reason::Authorization,
            _ => Reason::NoFreshness,
        };
        refuse_if(!has_validator && !usable_stale, reason)
    }

    pub(super) fn link_validity(
        &self,
        directives: &RequestDirectives,
        now: Timestamp,
    ) -> Result<(), Reason> {
        let has_expired = self
            .link_expiry(directives)
            .is_some_and(|expiry| expiry <= now);
        refuse_if(has_expired, Reason::LinkExpired)
    }

    /// RFC 9111 3.5.
    fn allows_credentials(&self) -> bool {
        self.is_public() || self.has(Flag::MustRevalidate)
    }

    fn allows_cookies(&self) -> bool {
        let targeted = self.has(Flag::Targeted) && self.facts.stated_seconds.is_some();
        self.is_public() || targeted
    }
}

fn refuse_if(refused: bool, reason: Reason) -> Result<(), Reason> {
    if refused { Err(reason) } else { Ok(()) }
}

/// Whether the response says `no-store` or `private`.
pub fn forbids_storing(response: &HeaderMap) -> bool {
    let said = Survey::of(response).cache_control;
    said.no_store || said.private
}

/// Statuses that answer something outside the key: a condition, a range, a connection, a rate.
pub fn describes_one_exchange(status: StatusCode) -> bool {
    matches!(
        status.as_u16(),
        ..200 | 206 | 226 | 304 | 407 | 408 | 411..=413 | 416 | 417 | 421 | 425 | 426 | 428 | 429 | 431 | 511 | 600..
    )
}

/// The header behind a refusal, as `name: value`, or the name alone where the value is a secret.
pub fn deciding_header(reason: Reason, request: &HeaderMap, head: &Head) -> Option<String> {
    let shown = |headers: &HeaderMap, name: HeaderName| {
        let value = combined(headers, &name)?;
        Some(format!("{name}: {}", String::from_utf8_lossy(&value)))
    };
    let response = |name| shown(&head.headers, name);
    match reason {
        Reason::SetCookie => Some(SET_COOKIE.to_string()),
        Reason::RequestCookie | Reason::BypassCookie => Some(COOKIE.to_string()),
        Reason::Authorization => (request.keys())
            .find(|name| is_credential(name))
            .map(HeaderName::to_string),
        Reason::Private | Reason::NoStore | Reason::NoFreshness => {
            let lines = [CDN_CACHE_CONTROL, CACHE_CONTROL].map(response);
            let lines: Vec<String> = lines.into_iter().flatten().collect();
            (!lines.is_empty()).then(|| lines.join("; "))
        }
        Reason::RequestNoStore => shown(request, CACHE_CONTROL),
        Reason::Upgrade => shown(request, UPGRADE),
        Reason::Accel => (head.headers.keys())
            .find(|name| is_proxy_field(name.as_str()))
            .map(HeaderName::to_string),
        Reason::ContentRange => response(CONTENT_RANGE),
        Reason::NoStrongEtag => response(ETAG),
        Reason::VaryStar => response(VARY),
        Reason::Streaming => response(TRAILER).or_else(|| response(CONTENT_TYPE)),
        _ => None,
    }
}
