//! What the rules need from a response, parsed once and stored with it.

use http::header::{CONTENT_ENCODING, DATE, ETAG, EXPIRES, LAST_MODIFIED};
use http::{HeaderMap, StatusCode};

use super::asked::says_no_cache;
use super::date::date_field;
use super::directives::Directives;
use super::syntax::{EntityTag, field_members, members, only, seconds, strip_prefix_in_any_case};
use super::{Asked, Vary};
use crate::clock::Timestamp;

const LONGEST_GUESS_MILLIS: i64 = 3_600_000;

/// How far our clock may be from that of an origin which sends no `Date`.
const CLOCK_SKEW_SECONDS: i64 = 60;

/// The positions are part of the disk format: add new ones at the end.
#[derive(Clone, Copy)]
pub enum Flag {
    FetchedWithCredentials,
    FetchedWithCookie,
    SetsCookie,
    Private,
    NoStore,
    NoCache,
    Public,
    MustRevalidate,
    ProxyRevalidate,
    Immutable,
    /// The stated lifetime is an `s-maxage`.
    SharedMaxAge,
    /// The stated lifetime is an `Expires`.
    Expires,
    /// The directives are those of `CDN-Cache-Control`.
    Targeted,
    /// `must-understand`, on a status that we do not know.
    NotUnderstood,
    Varies,
    Unmatchable,
    Streaming,
    /// It holds fields that are for the client that fetched it alone.
    Withholds,
    EntityTag,
    LastModified,
    /// The second of `Last-Modified` was over when the body was fetched, so an edit must move it.
    StrongLastModified,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    pub flags: u32,
    pub received: Timestamp,
    pub initial_age_millis: u64,
    pub guess_millis: Option<u32>,
    pub stated_seconds: Option<u32>,
    pub stale_while_revalidate: Option<u32>,
    pub stale_if_error: Option<u32>,
}

/// Fields that are seldom there, noted in one pass so that each costs no lookup.
#[derive(Default)]
struct Present {
    age: Option<u32>,
    targeted: bool,
    pragma_no_cache: bool,
    expires: bool,
    vary: bool,
    coding: bool,
}

impl Facts {
    pub fn has(&self, flag: Flag) -> bool {
        self.flags & 1 << flag as u32 != 0
    }

    pub fn set(&mut self, flag: Flag, on: bool) {
        self.flags = self.flags & !(1 << flag as u32) | u32::from(on) << flag as u32;
    }

    pub fn read(
        status: StatusCode,
        headers: &HeaderMap,
        asked: &Asked,
        requested: Timestamp,
        received: Timestamp,
    ) -> Facts {
        let mut facts = Facts {
            received,
            ..Facts::default()
        };
        facts.set(Flag::FetchedWithCredentials, asked.credentials);
        facts.set(Flag::FetchedWithCookie, asked.cookie);
        let present = facts.scan(headers);
        let directives = Directives::of_response(headers, present.targeted);
        facts.note_directives(status, headers, &directives);

        // RFC 9111 4.2.3. `Date` counts whole seconds, so only whole seconds of lag are age.
        let arrival = (received.0 / 1000) as i64;
        let origin_date = date_field(headers, DATE);
        let date = origin_date.unwrap_or(arrival);
        let apparent_age = ((arrival - date).max(0) as u64).saturating_mul(1000);
        let delay = received.0.saturating_sub(requested.0);
        let corrected_age = delay.saturating_add(u64::from(present.age.unwrap_or(0)) * 1000);
        facts.initial_age_millis = apparent_age.max(corrected_age);

        if facts.stated_seconds.is_none() && present.expires && !directives.targeted {
            let span = date_field(headers, EXPIRES).map_or(0, |expires| expires - date);
            facts.stated_seconds = Some(span.clamp(0, 1 << 31) as u32);
            facts.set(Flag::Expires, true);
        }
        if facts.stated_seconds.is_none() && present.pragma_no_cache {
            facts.set(Flag::NoCache, true);
        }
        if let Some(modified) = date_field(headers, LAST_MODIFIED) {
            let unchanged = date - modified;
            let margin = origin_date.map_or(CLOCK_SKEW_SECONDS, |_| 1);
            facts.guess_millis = Some((unchanged * 100).clamp(0, LONGEST_GUESS_MILLIS) as u32);
            facts.set(Flag::LastModified, true);
            facts.set(Flag::StrongLastModified, unchanged >= margin);
        }
        let tag = only(headers, ETAG).and_then(|tag| EntityTag::parse(tag.as_bytes()));
        facts.set(Flag::EntityTag, tag.is_some());
        facts.set(Flag::Varies, present.vary || present.coding);
        facts.set(
            Flag::Unmatchable,
            present.vary && !Vary::is_matchable(headers),
        );
        facts
    }

    fn scan(&mut self, headers: &HeaderMap) -> Present {
        let mut present = Present::default();
        let mut seen_age = false;
        for (name, value) in headers {
            let value = value.as_bytes();
            match name.as_str() {
                "set-cookie" => self.set(Flag::SetsCookie, true),
                "trailer" => self.set(Flag::Streaming, true),
                "content-type" if is_endless(value) => self.set(Flag::Streaming, true),
                "age" if !seen_age => {
                    seen_age = true;
                    present.age = members(value).next().and_then(seconds);
                }
                "cdn-cache-control" => present.targeted = true,
                "pragma" => present.pragma_no_cache |= says_no_cache(value),
                "expires" => present.expires = true,
                "vary" => present.vary = true,
                "content-encoding" => present.coding = true,
                _ => {}
            }
        }
        present
    }

    fn note_directives(&mut self, status: StatusCode, headers: &HeaderMap, said: &Directives) {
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
}

fn is_endless(content_type: &[u8]) -> bool {
    ["text/event-stream", "multipart/x-mixed-replace"]
        .iter()
        .any(|endless| strip_prefix_in_any_case(content_type, endless).is_some())
}

pub fn is_coded(headers: &HeaderMap) -> bool {
    field_members(headers, CONTENT_ENCODING).any(|coding| !coding.eq_ignore_ascii_case(b"identity"))
}
