//! What the rules need from a response, parsed once and stored with it.

use http::{HeaderMap, StatusCode};

use super::cache_control::CacheControl;
use super::date::parse_date;
use super::proxy_fields::proxy_limit;
use super::survey::Survey;
use super::syntax::{EntityTag, members, seconds};
use super::{RequestDirectives, Requester, Vary};
use crate::clock::Timestamp;

const LONGEST_GUESS_MILLIS: i64 = 3_600_000;

/// How far our clock may be from that of an origin which sends no `Date`.
const CLOCK_SKEW_SECONDS: i64 = 60;

/// The numbers are bit positions in the disk format, and never change.
#[derive(Clone, Copy)]
pub enum Flag {
    FetchedWithCredentials = 0,
    FetchedWithCookie = 1,
    SetsCookie = 2,
    Private = 3,
    NoStore = 4,
    NoCache = 5,
    Public = 6,
    MustRevalidate = 7,
    ProxyRevalidate = 8,
    Immutable = 9,
    /// The stated lifetime is an `s-maxage`.
    SharedMaxAge = 10,
    /// The stated lifetime is an `Expires`.
    Expires = 11,
    /// The directives are those of `CDN-Cache-Control`.
    Targeted = 12,
    /// `must-understand`, on a status that we do not know.
    NotUnderstood = 13,
    Varies = 14,
    Unmatchable = 15,
    Streaming = 16,
    /// It holds fields that are for the client that fetched it alone.
    Withholds = 17,
    EntityTag = 18,
    LastModified = 19,
    /// The second of `Last-Modified` was over when the body was fetched, so an edit must move it.
    StrongLastModified = 20,
    /// A `Requester` follows the fields.
    Requester = 21,
    /// Its body's id follows the fields.
    BodyId = 22,
    /// Its body matches the digest that its URL names, or is held back until it does.
    DigestChecked = 23,
    /// Its body was made from a stored one.
    Derived = 24,
    /// Fetched under `authorize`.
    Authorized = 25,
}

/// The bits of the flags above.
pub const KNOWN_FLAGS: u32 = (2 << Flag::Authorized as u32) - 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    pub flags: u32,
    pub received: Timestamp,
    /// Tells its body from the URL's others. A head that was given none has the time at which its body came.
    pub body_id: u64,
    pub initial_age_millis: u64,
    pub guess_millis: Option<u32>,
    pub stated_seconds: Option<u32>,
    pub stale_while_revalidate: Option<u32>,
    pub stale_if_error: Option<u32>,
    /// Who fetched it.
    pub requester: Option<Requester>,
    /// From `X-Accel-Expires` and its kin. Read from the fields again when a head is decoded.
    pub proxy_limit: Option<u32>,
}

impl Facts {
    pub fn has(&self, flag: Flag) -> bool {
        self.flags & 1 << flag as u32 != 0
    }

    pub fn set(&mut self, flag: Flag, on: bool) {
        self.flags = self.flags & !(1 << flag as u32) | u32::from(on) << flag as u32;
    }

    pub fn set_requester(&mut self, requester: Option<Requester>) {
        self.set(Flag::Requester, requester.is_some());
        self.requester = requester;
    }

    pub fn read(
        status: StatusCode,
        headers: &HeaderMap,
        survey: &Survey,
        directives: &RequestDirectives,
        requested: Timestamp,
        received: Timestamp,
    ) -> Facts {
        let mut facts = Facts {
            received,
            body_id: received.0,
            ..Facts::default()
        };
        facts.set(Flag::FetchedWithCredentials, directives.credentials);
        facts.set(Flag::FetchedWithCookie, directives.cookie);
        facts.set(Flag::Authorized, directives.authorize);
        facts.set(Flag::SetsCookie, survey.sets_cookie);
        facts.set(Flag::Streaming, survey.is_streaming);
        facts.set(Flag::Varies, survey.has_vary || survey.has_coding);
        let is_unmatchable = survey.has_vary && !Vary::is_matchable(headers);
        facts.set(Flag::Unmatchable, is_unmatchable);
        let tag = survey.entity_tag.parse(EntityTag::parse);
        facts.set(Flag::EntityTag, tag.is_some());
        facts.note_directives(status, headers, &survey.cache_control);
        facts.note_times(survey, requested);
        if survey.has_proxy_field {
            facts.proxy_limit = proxy_limit(headers, received);
        }
        if facts.stated_seconds.is_none() && survey.pragma_no_cache {
            facts.set(Flag::NoCache, true);
        }
        facts
    }

    fn note_directives(&mut self, status: StatusCode, headers: &HeaderMap, said: &CacheControl) {
        let understood = said.must_understand && status.canonical_reason().is_some();
        let withholds = said.withheld.iter().any(|name| headers.contains_key(name));
        self.set(Flag::NotUnderstood, said.must_understand && !understood);
        self.set(Flag::NoStore, said.no_store && !understood);
        self.set(Flag::Private, said.private);
        self.set(Flag::NoCache, said.no_cache);
        self.set(Flag::Public, said.public);
        self.set(Flag::MustRevalidate, said.must_revalidate);
        self.set(Flag::ProxyRevalidate, said.proxy_revalidate);
        self.set(Flag::Immutable, said.immutable);
        self.set(Flag::SharedMaxAge, said.shared_max_age.is_some());
        self.set(Flag::Targeted, said.targeted);
        self.set(Flag::Withholds, withholds);
        self.stated_seconds = said.lifetime();
        self.stale_while_revalidate = said.stale_while_revalidate;
        self.stale_if_error = said.stale_if_error;
    }

    fn note_times(&mut self, survey: &Survey, requested: Timestamp) {
        // RFC 9111 4.2.3. `Date` counts whole seconds, so only whole seconds of lag are age.
        let arrival = (self.received.0 / 1000) as i64;
        let origin_date = survey.date.parse(parse_date);
        let date = origin_date.unwrap_or(arrival);
        let apparent_age = ((arrival - date).max(0) as u64).saturating_mul(1000);
        let stated_age = survey.age.and_then(|line| seconds(members(line).next()?));
        let delay = self.received.0.saturating_sub(requested.0);
        let corrected_age = delay.saturating_add(u64::from(stated_age.unwrap_or(0)) * 1000);
        self.initial_age_millis = apparent_age.max(corrected_age);

        let has_directive = self.stated_seconds.is_some() || survey.cache_control.targeted;
        if !has_directive && survey.expires.is_present() {
            let span = (survey.expires.parse(parse_date)).map_or(0, |expires| expires - date);
            self.stated_seconds = Some(span.clamp(0, 1 << 31) as u32);
            self.set(Flag::Expires, true);
        }
        if let Some(modified) = survey.last_modified.parse(parse_date) {
            let unchanged = date - modified;
            let margin = origin_date.map_or(CLOCK_SKEW_SECONDS, |_| 1);
            self.guess_millis = Some((unchanged * 100).clamp(0, LONGEST_GUESS_MILLIS) as u32);
            self.set(Flag::LastModified, true);
            self.set(Flag::StrongLastModified, unchanged >= margin);
        }
    }
}
