//! Which request fields select a response, and the key of the variant that they select (RFC 9111 4.1).

use std::borrow::Cow;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, VARY};
use http::{HeaderMap, HeaderName};
use sha2::{Digest, Sha256};

use super::is_secret;
use super::negotiation::normal_value;
use super::syntax::{combined, field_members, is_token, members};

/// A longer value is hashed, so that a client cannot choose the size of a key.
const LONGEST_PLAIN_VALUE: usize = 256;

/// Sorted field names, each once, and at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vary(Vec<HeaderName>);

impl Vary {
    pub(super) fn of(response: &HeaderMap) -> Option<Vary> {
        let is_coded = field_members(response, CONTENT_ENCODING)
            .any(|coding| !coding.eq_ignore_ascii_case(b"identity"));
        let implied = is_coded.then_some(ACCEPT_ENCODING);
        let named = field_members(response, VARY).flat_map(HeaderName::from_bytes);
        Vary::from_fields(named.chain(implied).collect())
    }

    pub(super) fn on(field: HeaderName) -> Vary {
        Vary(vec![field])
    }

    pub(super) fn without_secrets(mut self) -> Option<Vary> {
        self.0.retain(|name| !is_secret(name));
        Vary::from_fields(self.0)
    }

    /// In any letter case.
    pub(super) fn includes(&self, name: &[u8]) -> bool {
        let lowered = || name.iter().map(u8::to_ascii_lowercase);
        (self
            .0
            .binary_search_by(|field| field.as_str().bytes().cmp(lowered())))
        .is_ok()
    }

    /// The origin gets `X-Forwarded-For` from us, so what a client sends in it selects nothing.
    pub(super) fn is_matchable(response: &HeaderMap) -> bool {
        field_members(response, VARY).all(|name| {
            is_token(name) && name != b"*" && !name.eq_ignore_ascii_case(b"x-forwarded-for")
        })
    }

    fn from_fields(mut fields: Vec<HeaderName>) -> Option<Vary> {
        fields.sort_unstable_by(|one, other| one.as_str().cmp(other.as_str()));
        fields.dedup();
        (!fields.is_empty()).then_some(Vary(fields))
    }

    pub fn fields(&self) -> &[HeaderName] {
        &self.0
    }

    /// The names, for a message.
    pub fn joined(&self, separator: &str) -> String {
        Vec::from_iter(self.0.iter().map(HeaderName::as_str)).join(separator)
    }

    /// Appends the names, each followed by a comma.
    pub fn encode(&self, out: &mut Vec<u8>) {
        for name in &self.0 {
            out.extend_from_slice(name.as_ref());
            out.push(b',');
        }
    }

    pub fn decode(bytes: &[u8]) -> Option<Vary> {
        let fields = members(bytes).map(|name| HeaderName::from_bytes(name).ok());
        Vary::from_fields(fields.collect::<Option<_>>()?)
    }

    /// Appends the variant's key: a line for each field, as `name=value`, as `name:digest` for a
    /// secret or long value, or as `name` if the request lacks it. No value can hold a line break.
    pub fn select(&self, request: &HeaderMap, out: &mut Vec<u8>) {
        self.select_by(|name| normal_value(request, name), out);
    }

    /// The same with `Accept` as the client sent it, which is how 0.1.0 keyed its variants.
    pub fn select_by_raw_accept(&self, request: &HeaderMap, out: &mut Vec<u8>) {
        let value = |name: &HeaderName| match name == ACCEPT {
            true => combined(request, name),
            false => normal_value(request, name),
        };
        self.select_by(value, out);
    }

    fn select_by<'a>(
        &self,
        value: impl Fn(&HeaderName) -> Option<Cow<'a, [u8]>>,
        out: &mut Vec<u8>,
    ) {
        for name in &self.0 {
            out.extend_from_slice(name.as_ref());
            match value(name) {
                Some(value) if value.len() > LONGEST_PLAIN_VALUE || is_secret(name) => {
                    out.push(b':');
                    out.extend_from_slice(hex::encode(Sha256::digest(&value)).as_bytes());
                }
                Some(value) => {
                    out.push(b'=');
                    out.extend_from_slice(&value);
                }
                None => {}
            }
            out.push(b'\n');
        }
    }
}

/// Names `field` in a response's `Vary`, unless it is there.
pub fn add_vary(response: &mut HeaderMap, field: HeaderName) {
    if !field_members(response, VARY).any(|name| name.eq_ignore_ascii_case(field.as_ref())) {
        response.append(VARY, field.into());
    }
}

pub(super) fn names_secret(member: &[u8]) -> bool {
    HeaderName::from_bytes(member).is_ok_and(|name| is_secret(&name))
}
