//! The response fields that the rules read, gathered in one pass so that none costs a lookup.

use http::HeaderMap;

use super::cache_control::{CDN_CACHE_CONTROL, CacheControl, says_no_cache};
use super::proxy_fields::is_proxy_field;
use super::syntax::{combined, strip_prefix_in_any_case};

#[derive(Default)]
pub struct Survey<'a> {
    pub cache_control: CacheControl,
    pub date: Single<'a>,
    pub expires: Single<'a>,
    pub last_modified: Single<'a>,
    pub entity_tag: Single<'a>,
    /// Its first line.
    pub age: Option<&'a [u8]>,
    pub pragma_no_cache: bool,
    pub sets_cookie: bool,
    pub is_streaming: bool,
    pub has_vary: bool,
    pub has_coding: bool,
    pub has_proxy_field: bool,
}

impl<'a> Survey<'a> {
    pub fn of(response: &'a HeaderMap) -> Survey<'a> {
        let mut survey = Survey::default();
        let mut has_targeted = false;
        for (name, value) in response {
            let value = value.as_bytes();
            match name.as_str() {
                "cache-control" => survey.cache_control.read(value),
                "cdn-cache-control" => has_targeted = true,
                "date" => survey.date.add(value),
                "expires" => survey.expires.add(value),
                "last-modified" => survey.last_modified.add(value),
                "etag" => survey.entity_tag.add(value),
                "age" => survey.age = survey.age.or(Some(value)),
                "pragma" => survey.pragma_no_cache |= says_no_cache(value),
                "set-cookie" => survey.sets_cookie = true,
                "trailer" => survey.is_streaming = true,
                "content-type" => survey.is_streaming |= is_endless(value),
                "vary" => survey.has_vary = true,
                "content-encoding" => survey.has_coding = true,
                other => survey.has_proxy_field |= is_proxy_field(other),
            }
        }
        if has_targeted && let Some(field) = combined(response, CDN_CACHE_CONTROL) {
            survey.cache_control = survey.cache_control.with_targeted(&field);
        }
        survey
    }
}

/// A field that has one value or none: its repeats must agree.
#[derive(Clone, Copy, Default)]
pub enum Single<'a> {
    #[default]
    Absent,
    Value(&'a [u8]),
    Contradictory,
}

impl<'a> Single<'a> {
    fn add(&mut self, line: &'a [u8]) {
        match *self {
            Single::Absent => *self = Single::Value(line),
            Single::Value(first) if first == line => {}
            _ => *self = Single::Contradictory,
        }
    }

    pub fn is_present(self) -> bool {
        !matches!(self, Single::Absent)
    }

    pub fn parse<T>(self, parser: impl FnOnce(&'a [u8]) -> Option<T>) -> Option<T> {
        match self {
            Single::Value(value) => parser(value),
            _ => None,
        }
    }
}

fn is_endless(content_type: &[u8]) -> bool {
    ["text/event-stream", "multipart/x-mixed-replace"]
        .iter()
        .any(|endless| strip_prefix_in_any_case(content_type, endless).is_some())
}
