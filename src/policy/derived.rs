//! The head of a derived body, and which responses may be compressed.

use http::header::{
    AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, COOKIE, ETAG, HeaderMap, HeaderName,
};
use http::{HeaderValue, StatusCode};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::facts::Flag;
use super::syntax::members;
use super::{Head, RequestDirectives, Settings, storability};

/// Fields that vouch for the source's bytes.
const DIGEST_FIELDS: [&str; 5] = [
    "content-md5",
    "content-digest",
    "repr-digest",
    "digest",
    "x-goog-hash",
];
/// Fields that a change of the body would leave false.
const SIGNATURE_FIELDS: [&str; 2] = ["signature", "docker-content-digest"];

/// A derived body's `ETag`: 16 hex digits for its source's body, and 16 for the recipe.
#[derive(Clone, Copy, PartialEq)]
pub struct DerivedTag([u8; 35]);

/// What a stored derived body is to a request.
#[derive(PartialEq)]
pub enum Kinship {
    Wanted,
    /// Made from the same source, by another recipe.
    Sibling,
    /// Made from an earlier version.
    Outdated,
}

impl DerivedTag {
    /// A 304 leaves it as it is. Any new body changes it, even under the same validators.
    pub fn of(source: &Head, recipe: u64) -> DerivedTag {
        let tag = source.headers.get(ETAG).map_or(&[][..], |it| it.as_bytes());
        let body = xxh3_64_with_seed(tag, source.facts.body_id);
        let mut text = *b"\"0000000000000000-0000000000000000\"";
        for (at, number) in [(1, body), (18, recipe)] {
            let _ = hex::encode_to_slice(number.to_be_bytes(), &mut text[at..at + 16]);
        }
        DerivedTag(text)
    }

    pub fn kinship(&self, stored: &Head) -> Kinship {
        match stored.headers.get(ETAG).map(HeaderValue::as_bytes) {
            Some(tag) if tag == self.0 => Kinship::Wanted,
            Some(tag) if tag.starts_with(&self.0[..17]) => Kinship::Sibling,
            _ => Kinship::Outdated,
        }
    }
}

impl Head {
    /// Each new body needs a random one. Its time will not do: two can come within a tick of the clock.
    pub fn set_body_id(&mut self, id: u64) {
        self.facts.set(Flag::BodyId, true);
        self.facts.body_id = id;
    }

    /// The head of a body that is derived from this one's. It has the same age, lifetime and checks.
    pub fn derived(&self, tag: DerivedTag) -> Head {
        let mut head = self.clone();
        let vouches = |name: &str| {
            DIGEST_FIELDS.contains(&name)
                || name.starts_with("x-amz-checksum")
                || name.starts_with("x-checksum")
        };
        for name in self.headers.keys().filter(|name| vouches(name.as_str())) {
            head.headers.remove(name);
        }
        let tag = HeaderValue::from_bytes(&tag.0).expect("hex digits are valid in a header");
        head.headers.insert(ETAG, tag);
        head.facts.set(Flag::EntityTag, true);
        head.facts.set(Flag::Derived, true);
        // The source has the same date, so a date cannot say which of the two a range continues.
        head.facts.set(Flag::StrongLastModified, false);
        head
    }

    /// Whether both come from the same answer of the origin, be that a 304.
    pub fn is_as_new_as(&self, other: &Head) -> bool {
        self.facts.received == other.facts.received
    }

    /// A page that holds a user's secret beside an attacker's text gives the secret away by its
    /// compressed length, so only what is shared is compressed.
    pub fn may_be_compressed(&self, directives: &RequestDirectives, settings: &Settings) -> bool {
        let is_one_users = || {
            let by_user = |field: &HeaderName| [COOKIE, AUTHORIZATION].contains(field);
            self.needs_check(directives, settings)
                || (self.vary()).is_some_and(|vary| vary.fields().iter().any(by_user))
        };
        self.status == StatusCode::OK
            && storability(directives, self, settings).is_ok()
            && !(self.is_personal(directives, settings) && is_one_users())
            && !self.headers.iter().any(forbids_change)
    }
}

fn forbids_change((name, value): (&HeaderName, &HeaderValue)) -> bool {
    match name.as_str() {
        "cache-control" => {
            members(value.as_bytes()).any(|it| it.eq_ignore_ascii_case(b"no-transform"))
        }
        other => SIGNATURE_FIELDS.contains(&other),
    }
}

/// Whether the body is of a type that gains from compression, and has none yet.
pub fn is_text(response: &HeaderMap) -> bool {
    if response.contains_key(CONTENT_ENCODING) {
        return false;
    }
    let kind = response
        .get(CONTENT_TYPE)
        .map_or(&[][..], |it| it.as_bytes());
    let kind = kind
        .split(|byte| *byte == b';')
        .next()
        .unwrap_or_default()
        .trim_ascii();
    let starts = |start: &str| {
        kind.get(..start.len())
            .is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
    };
    let ends = |end: &&str| {
        (kind.len().checked_sub(end.len()))
            .is_some_and(|at| kind[at..].eq_ignore_ascii_case(end.as_bytes()))
    };
    let endings = [
        "json",
        "xml",
        "javascript",
        "+html",
        "/wasm",
        "mpegurl",
        "yaml",
        "/toml",
        "/ttf",
        "/otf",
        "icon",
    ];
    starts("text/") || endings.iter().any(ends)
}
