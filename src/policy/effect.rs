//! What an origin's answer does to the stored copy. Nothing else decides that.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};

use super::date::parse_date;
use super::syntax::{only, seconds};
use super::{Head, Reason, RequestDirectives, Settings};
use crate::clock::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The answer is stored, in place of any copy.
    Replace,
    /// The copy keeps its body, and takes the answer's fields.
    Refresh,
    Keep,
    /// The origin is in trouble: the copy is kept, and refreshed less often.
    BackOff,
    Drop,
}

/// What the origin was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    Get,
    Head,
    /// For a missing part of the copy.
    Gap,
}

/// What is at stake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyKind {
    /// No copy, or only a stored server error.
    None,
    /// None for this request, but other variants, which an answer with another `Vary` would replace.
    Variants,
    /// It may be served without asking the origin: while fresh, or in an outage.
    Shared,
    /// The origin confirms each use, so one client's answer seldom says anything against it.
    Checked,
}

/// Which version of the object an answer shows, beside the copy's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sameness {
    Same,
    Other,
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct OriginAnswer {
    pub status: StatusCode,
    pub sameness: Sameness,
    /// For a 304, these two are those of the copy with the 304's fields.
    pub refusal: Option<Reason>,
    pub is_checked: bool,
}

impl CopyKind {
    pub fn of(head: &Head, directives: &RequestDirectives, settings: &Settings) -> CopyKind {
        if is_trouble(head.status, directives) {
            CopyKind::None
        } else if head.is_always_checked(settings) {
            CopyKind::Checked
        } else {
            CopyKind::Shared
        }
    }
}

pub fn effect(
    answer: OriginAnswer,
    kind: RequestKind,
    directives: &RequestDirectives,
    copy: CopyKind,
) -> Effect {
    let (status, is_storable) = (answer.status.as_u16(), answer.refusal.is_none());
    let is_anonymous = !directives.credentials && !directives.cookie;
    // What one user is told says nothing about the copy that others get.
    let drop_if = |is_outdated: bool| match is_outdated && is_anonymous && copy == CopyKind::Shared
    {
        true => Effect::Drop,
        false => Effect::Keep,
    };
    let is_withdrawn = matches!(
        answer.refusal,
        Some(Reason::Private | Reason::NoStore | Reason::Accel)
    );
    let has_copy = matches!(copy, CopyKind::Shared | CopyKind::Checked);
    // A refusal, or a redirect to a login page, may be for that one client.
    let is_about_object = matches!(status, 200..=299 | 301 | 308 | 410);
    match (kind, answer.sameness) {
        (RequestKind::Gap, _) if copy == CopyKind::None => Effect::Keep,
        _ if copy == CopyKind::Variants && !is_about_object => Effect::Keep,
        _ if !has_copy && is_storable => Effect::Replace,
        _ if !has_copy => Effect::Keep,
        _ if is_trouble(answer.status, directives) => Effect::BackOff,
        // Whoever finds it out, parts of two versions cannot be joined.
        (RequestKind::Gap, Sameness::Other) => Effect::Drop,
        (RequestKind::Gap, _) => drop_if(matches!(status, 301 | 308 | 404 | 410)),
        (_, Sameness::Same) if !is_storable => drop_if(is_withdrawn),
        (_, Sameness::Same) if status == 304 || kind == RequestKind::Head => {
            // The next client gets a 304 of its own, and must not see this one's fields.
            match answer.is_checked && (copy == CopyKind::Checked || !is_anonymous) {
                true => Effect::Keep,
                false => Effect::Refresh,
            }
        }
        // Origins refuse HEAD where they allow GET, so only another version counts.
        (RequestKind::Head, Sameness::Other) if is_storable && copy == CopyKind::Shared => {
            Effect::Replace
        }
        // By date, an origin that was rolled back would go on confirming it.
        (RequestKind::Head, Sameness::Other)
            if copy == CopyKind::Checked && !directives.authorize =>
        {
            Effect::Drop
        }
        (RequestKind::Head, sameness) => drop_if(sameness == Sameness::Other),
        _ if copy == CopyKind::Checked && !is_about_object => Effect::Keep,
        _ if is_storable => Effect::Replace,
        // The origin has moved on, so the old copy must not come back as stale.
        _ => drop_if(matches!(status, 200..400 | 404 | 410)),
    }
}

/// Whether the status says that the origin cannot answer now, and nothing about the object.
pub fn is_trouble(status: StatusCode, directives: &RequestDirectives) -> bool {
    status.is_server_error()
        || status == StatusCode::TOO_MANY_REQUESTS
        || directives.is_refused_by(status)
}

/// Whether the next answer will most likely be refused too, so that requests should not queue for it.
pub fn is_lasting(refusal: Reason, status: StatusCode) -> bool {
    use Reason::{
        Busy, DiskError, LinkExpired, NoSpace, NotAdmitted, OriginError, Purged, RequestNoStore,
    };
    let is_passing = matches!(
        refusal,
        Busy | DiskError | NoSpace | NotAdmitted | OriginError | Purged | RequestNoStore
    );
    let is_about_request = matches!(
        status.as_u16(),
        304 | 400 | 401 | 403 | 408 | 412 | 416 | 429 | 500..
    );
    refusal == LinkExpired || !is_passing && !is_about_request
}

/// How long the origin asks to be left alone.
pub fn retry_after(response: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let value = only(response, RETRY_AFTER)?.as_bytes();
    let until_date = || {
        u64::try_from(parse_date(value)?)
            .ok()?
            .checked_sub(now.0 / 1000)
    };
    (seconds(value).map(u64::from).or_else(until_date)).map(Duration::from_secs)
}
