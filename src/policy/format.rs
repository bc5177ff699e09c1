//! A head on disk. Integers are little-endian, and `u32::MAX` stands for an absent count.
//!
//! ```text
//! version u8 | status u16 | flags u32 | received u64 (ms) | initial age u64 (ms)
//! guessed lifetime u32 (ms) | stated lifetime u32 | stale-while-revalidate u32 | stale-if-error u32
//! field count u16, then for each field line:
//!     name u8 (a place in COMMON_NAMES, or 255 and then: length u16, the name)
//!     length u32, the value
//! requester u64, if its flag is set
//! body id u64, if its flag is set
//! ```
//!
//! The parsed facts are stored, so that a hit parses nothing. Every later release must read these
//! bytes, and has three ways to add to them:
//!
//! - a new flag or common name, if its absence is right for older heads;
//! - new items after the last field;
//! - a new version, if a fact changes its meaning. An older head's facts can be read again from its
//!   fields, all but the two times and the flags for its fetcher and a strong `Last-Modified`.
//!
//! A head with any addition that this release does not know is a miss, so going back is safe.

use bytes::{Buf, BufMut, Bytes};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use super::facts::{Facts, Flag, KNOWN_FLAGS};
use super::proxy_fields::{is_proxy_field, proxy_limit};
use super::survey::Survey;
use super::{Head, Requester};
use crate::clock::Timestamp;

const VERSION: u8 = 1;
const SPELLED_OUT: u8 = u8::MAX;
const ABSENT: u32 = u32::MAX;

/// `Age`, `Content-Length` and `Cache-Status` join the stored fields in every response.
const ADDED_WHEN_SENT: usize = 3;

/// Part of the format: add new names at the end.
static COMMON_NAMES: [HeaderName; 28] = [
    header::DATE,
    header::CONTENT_TYPE,
    header::CACHE_CONTROL,
    header::ETAG,
    header::LAST_MODIFIED,
    header::SERVER,
    header::ACCEPT_RANGES,
    header::EXPIRES,
    header::VARY,
    header::CONTENT_ENCODING,
    header::CONTENT_LANGUAGE,
    header::CONTENT_DISPOSITION,
    header::LOCATION,
    header::LINK,
    header::VIA,
    header::ACCESS_CONTROL_ALLOW_ORIGIN,
    header::STRICT_TRANSPORT_SECURITY,
    header::CONTENT_SECURITY_POLICY,
    header::X_CONTENT_TYPE_OPTIONS,
    header::X_FRAME_OPTIONS,
    header::REFERRER_POLICY,
    HeaderName::from_static("cdn-cache-control"),
    HeaderName::from_static("surrogate-key"),
    HeaderName::from_static("cache-tag"),
    HeaderName::from_static("x-amz-request-id"),
    HeaderName::from_static("x-amz-id-2"),
    HeaderName::from_static("x-amz-server-side-encryption"),
    HeaderName::from_static("docker-content-digest"),
];

impl Head {
    /// Appends the head, less the fields that `private="..."` and `no-cache="..."` name.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut facts = self.facts;
        let withheld = if facts.has(Flag::Withholds) {
            Survey::of(&self.headers).cache_control.withheld
        } else {
            Vec::new()
        };
        facts.set(Flag::Withholds, false);
        out.put_u8(VERSION);
        out.put_u16_le(self.status.as_u16());
        out.put_u32_le(facts.flags);
        out.put_u64_le(facts.received.0);
        out.put_u64_le(facts.initial_age_millis);
        out.put_u32_le(facts.guess_millis.unwrap_or(ABSENT));
        out.put_u32_le(facts.stated_seconds.unwrap_or(ABSENT));
        out.put_u32_le(facts.stale_while_revalidate.unwrap_or(ABSENT));
        out.put_u32_le(facts.stale_if_error.unwrap_or(ABSENT));
        let (count_at, mut count) = (out.len(), 0u16);
        out.put_u16_le(0);
        for (name, value) in &self.headers {
            if !withheld.contains(name) {
                encode_field(name, value, out);
                count += 1;
            }
        }
        out[count_at..][..2].copy_from_slice(&count.to_le_bytes());
        if let Some(requester) = facts.requester {
            out.put_u64_le(requester.0.get());
        }
        if facts.has(Flag::BodyId) {
            out.put_u64_le(facts.body_id);
        }
    }

    /// The header values share `bytes`.
    pub fn decode(mut bytes: Bytes) -> Option<Head> {
        if bytes.try_get_u8().ok()? != VERSION {
            return None;
        }
        let status = StatusCode::from_u16(bytes.try_get_u16_le().ok()?).ok()?;
        let mut facts = Facts {
            flags: (bytes.try_get_u32_le().ok()).filter(|flags| flags & !KNOWN_FLAGS == 0)?,
            received: Timestamp(bytes.try_get_u64_le().ok()?),
            initial_age_millis: bytes.try_get_u64_le().ok()?,
            guess_millis: decode_count(&mut bytes)?,
            stated_seconds: decode_count(&mut bytes)?,
            stale_while_revalidate: decode_count(&mut bytes)?,
            stale_if_error: decode_count(&mut bytes)?,
            ..Facts::default()
        };
        let count = usize::from(bytes.try_get_u16_le().ok()?);
        let room = count.min(bytes.len()) + ADDED_WHEN_SENT;
        let mut headers = HeaderMap::try_with_capacity(room).ok()?;
        let mut has_proxy_field = false;
        for _ in 0..count {
            let is_rare = bytes.first() == Some(&SPELLED_OUT);
            let (name, value) = decode_field(&mut bytes)?;
            has_proxy_field |= is_rare && is_proxy_field(name.as_str());
            headers.try_append(name, value).ok()?;
        }
        if has_proxy_field {
            facts.proxy_limit = proxy_limit(&headers, facts.received);
        }
        if facts.has(Flag::Requester) {
            facts.requester = Some(Requester(bytes.try_get_u64_le().ok()?.try_into().ok()?));
        }
        facts.body_id = match facts.has(Flag::BodyId) {
            true => bytes.try_get_u64_le().ok()?,
            false => facts.received.0,
        };
        bytes.is_empty().then_some(Head {
            status,
            headers,
            facts,
        })
    }
}

fn encode_field(name: &HeaderName, value: &HeaderValue, out: &mut Vec<u8>) {
    match COMMON_NAMES.iter().position(|common| common == name) {
        Some(place) => out.put_u8(place as u8),
        None => {
            out.put_u8(SPELLED_OUT);
            out.put_u16_le(name.as_str().len() as u16);
            out.put_slice(name.as_ref());
        }
    }
    out.put_u32_le(value.len() as u32);
    out.put_slice(value.as_bytes());
}

fn decode_count(bytes: &mut Bytes) -> Option<Option<u32>> {
    let count = bytes.try_get_u32_le().ok()?;
    Some((count != ABSENT).then_some(count))
}

fn decode_field(bytes: &mut Bytes) -> Option<(HeaderName, HeaderValue)> {
    let name = match bytes.try_get_u8().ok()? {
        SPELLED_OUT => {
            let length = usize::from(bytes.try_get_u16_le().ok()?);
            let name = HeaderName::from_bytes(bytes.get(..length)?).ok()?;
            bytes.advance(length);
            name
        }
        place => COMMON_NAMES.get(usize::from(place))?.clone(),
    };
    let length = bytes.try_get_u32_le().ok()? as usize;
    let value = (length <= bytes.len()).then(|| bytes.split_to(length))?;
    Some((name, HeaderValue::from_maybe_shared(value).ok()?))
}
