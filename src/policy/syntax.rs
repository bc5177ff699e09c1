//! The small grammars that many fields share (RFC 9110 5.6).

use std::borrow::Cow;

use http::header::AsHeaderName;
use http::{HeaderMap, HeaderValue};

/// What RFC 9111 1.2.2 makes of any larger count of seconds.
const MOST_SECONDS: u64 = 1 << 31;

/// Digits and nothing else. A number too large to hold saturates.
pub fn number(text: &[u8]) -> Option<u64> {
    if text.is_empty() {
        return None;
    }
    text.iter().try_fold(0u64, |sum, byte| {
        let digit = char::from(*byte).to_digit(10)?;
        Some(sum.saturating_mul(10).saturating_add(digit.into()))
    })
}

pub fn seconds(text: &[u8]) -> Option<u32> {
    number(text).map(|count| count.min(MOST_SECONDS) as u32)
}

pub fn is_token(text: &[u8]) -> bool {
    let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.!#$%&'*+^`|~".contains(byte);
    !text.is_empty() && text.iter().all(allowed)
}

pub fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|byte| *byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

pub fn strip_prefix_in_any_case<'a>(text: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start
        .eq_ignore_ascii_case(prefix.as_bytes())
        .then_some(rest)
}

pub fn contains_in_any_case(text: &[u8], word: &str) -> bool {
    (text.windows(word.len())).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}

/// A listed name that ends in `*` stands for all that start with the rest.
pub fn is_listed(names: &[String], name: &[u8]) -> bool {
    names.iter().any(|listed| match listed.strip_suffix('*') {
        Some(start) => name.starts_with(start.as_bytes()),
        None => name == listed.as_bytes(),
    })
}

/// Of a query's `name=value`.
pub fn name_of(parameter: &str) -> &str {
    let length = parameter.bytes().position(|byte| byte == b'=');
    &parameter[..length.unwrap_or(parameter.len())]
}

/// The trimmed, non-empty members of a list that has no quoted strings.
pub fn members(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == b',')
        .map(<[u8]>::trim_ascii)
        .filter(|member| !member.is_empty())
}

/// The members of all the lines of a field.
pub fn field_members(headers: &HeaderMap, name: impl AsHeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| members(line.as_bytes()))
}

/// All the lines of a field as one value.
pub fn combined(headers: &HeaderMap, name: impl AsHeaderName) -> Option<Cow<'_, [u8]>> {
    let mut lines = headers.get_all(name).into_iter();
    let mut value = Cow::Borrowed(lines.next()?.as_bytes());
    for line in lines {
        value.to_mut().extend_from_slice(b", ");
        value.to_mut().extend_from_slice(line.as_bytes());
    }
    Some(value)
}

/// A field that may appear only once, if it does, or if its repeats agree.
pub fn only(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&HeaderValue> {
    let mut lines = headers.get_all(name).into_iter();
    let first = lines.next()?;
    lines.all(|line| line == first).then_some(first)
}

pub fn content_length(headers: &HeaderMap) -> Option<u64> {
    number(only(headers, http::header::CONTENT_LENGTH)?.as_bytes())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntityTag<'a> {
    pub weak: bool,
    pub opaque: &'a [u8],
}

impl<'a> EntityTag<'a> {
    pub fn parse(text: &'a [u8]) -> Option<EntityTag<'a>> {
        let (tag, rest) = EntityTag::split_first(text)?;
        rest.is_empty().then_some(tag)
    }

    /// The tags of a list, up to its first malformed member. A tag may hold commas.
    pub fn list(mut text: &'a [u8]) -> impl Iterator<Item = EntityTag<'a>> {
        std::iter::from_fn(move || {
            let start = text.iter().position(|byte| !b", \t".contains(byte))?;
            let (tag, rest) = EntityTag::split_first(&text[start..])?;
            text = rest;
            Some(tag)
        })
    }

    fn split_first(text: &'a [u8]) -> Option<(EntityTag<'a>, &'a [u8])> {
        let after_mark = text.strip_prefix(b"W/");
        let quoted = after_mark.unwrap_or(text).strip_prefix(b"\"")?;
        let (opaque, rest) = split_once(quoted, b'"')?;
        let weak = after_mark.is_some();
        Some((EntityTag { weak, opaque }, rest))
    }

    pub fn matches_strongly(self, other: EntityTag) -> bool {
        !self.weak && self == other
    }

    pub fn matches_weakly(self, other: EntityTag) -> bool {
        self.opaque == other.opaque
    }
}
