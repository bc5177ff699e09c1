//! `Cache-Control`, `Pragma` and `CDN-Cache-Control` (RFC 9111 5.2, 5.4, RFC 9213).
//!
//! What cannot be read grants nothing: it forces revalidation, and any ban in it still holds.

use http::{HeaderName, HeaderValue};
use sfv::{BareItem, Dictionary, ListEntry, Parser};

use super::proxy_fields::is_proxy_field;
use super::syntax::{is_token, members, seconds, split_once};

pub const CDN_CACHE_CONTROL: HeaderName = HeaderName::from_static("cdn-cache-control");

/// The directives of a request or a response. Of a repeated count, the stricter one holds.
#[derive(Debug, Default, PartialEq)]
pub struct CacheControl {
    pub max_age: Option<u32>,
    pub shared_max_age: Option<u32>,
    pub stale_while_revalidate: Option<u32>,
    pub stale_if_error: Option<u32>,
    pub max_stale: Option<u32>,
    pub min_fresh: Option<u32>,
    pub public: bool,
    pub private: bool,
    pub no_store: bool,
    pub no_cache: bool,
    pub must_revalidate: bool,
    pub proxy_revalidate: bool,
    pub must_understand: bool,
    pub immutable: bool,
    pub only_if_cached: bool,
    /// Fields that `private="..."` or `no-cache="..."` keeps from other clients.
    pub withheld: Vec<HeaderName>,
    /// These came from `CDN-Cache-Control`, which also sets `Expires` aside.
    pub targeted: bool,
}

impl CacheControl {
    pub fn of<'a>(lines: impl IntoIterator<Item = &'a HeaderValue>) -> CacheControl {
        let mut directives = CacheControl::default();
        for line in lines {
            directives.read(line.as_bytes());
        }
        directives
    }

    /// What holds for a response that has this `CDN-Cache-Control` beside its `Cache-Control`.
    pub fn with_targeted(mut self, field: &[u8]) -> CacheControl {
        if field.is_empty() {
            return self;
        }
        if let Some(mut targeted) = CacheControl::structured(field) {
            // Only a lifetime meant for us shows that `private` was meant for others.
            if targeted.lifetime().is_none() {
                targeted.add_bans(self);
            }
            return targeted;
        }
        let mut malformed = CacheControl::default();
        malformed.read(field);
        self.no_cache |= malformed.lifetime().is_some();
        self.add_bans(malformed);
        self
    }

    pub fn lifetime(&self) -> Option<u32> {
        self.shared_max_age.or(self.max_age)
    }

    /// Adds the directives of one field line.
    pub fn read(&mut self, mut line: &[u8]) {
        while !line.is_empty() {
            let (member, rest) = line.split_at(member_length(line));
            line = rest.get(1..).unwrap_or_default();
            let member = member.trim_ascii();
            if !member.is_empty() && self.read_member(member).is_none() {
                self.salvage_bans(member);
            }
        }
    }

    fn read_member(&mut self, member: &[u8]) -> Option<()> {
        let (name, argument) = match split_once(member, b'=') {
            Some((name, argument)) => (name, Some(unquoted(argument)?)),
            None => (member, None),
        };
        is_token(name).then(|| self.apply(name, argument))?
    }

    fn salvage_bans(&mut self, member: &[u8]) {
        self.no_cache = true;
        for word in member.split(|byte| !byte.is_ascii_alphabetic() && *byte != b'-') {
            self.private |= word.eq_ignore_ascii_case(b"private");
            self.no_store |= word.eq_ignore_ascii_case(b"no-store");
        }
    }

    fn add_bans(&mut self, other: CacheControl) {
        self.private |= other.private;
        self.no_store |= other.no_store;
        self.no_cache |= other.no_cache;
        self.proxy_revalidate |= other.proxy_revalidate || other.must_revalidate;
        self.withheld.extend(other.withheld);
    }

    fn structured(field: &[u8]) -> Option<CacheControl> {
        let dictionary: Dictionary = Parser::new(field).parse().ok()?;
        let mut directives = CacheControl {
            targeted: true,
            ..CacheControl::default()
        };
        for (name, entry) in &dictionary {
            let ListEntry::Item(item) = entry else {
                directives.apply(name.as_str().as_bytes(), Some(b""))?;
                continue;
            };
            let argument = match &item.bare_item {
                BareItem::Boolean(false) => continue,
                BareItem::Boolean(true) => None,
                BareItem::Integer(count) => Some(count.to_string()),
                // A string is no count, even if it holds digits.
                BareItem::String(text) => Some(format!("{},", text.as_str())),
                _ => Some(String::new()),
            };
            let argument = argument.as_ref().map(String::as_bytes);
            directives.apply(name.as_str().as_bytes(), argument)?;
        }
        Some(directives)
    }

    /// `None` if a directive that we know has the wrong kind of argument.
    fn apply(&mut self, name: &[u8], argument: Option<&[u8]>) -> Option<()> {
        let mut lowered = [0; "stale-while-revalidate".len()];
        let Some(lowered) = lowered.get_mut(..name.len()) else {
            return Some(());
        };
        lowered.copy_from_slice(name);
        lowered.make_ascii_lowercase();
        let shorten = |count: &mut Option<u32>, new: u32| {
            *count = Some(count.map_or(new, |old| old.min(new)));
        };
        let count = || seconds(argument?);
        let bare = || argument.is_none().then_some(true);
        match &*lowered {
            b"max-age" => shorten(&mut self.max_age, count()?),
            b"s-maxage" => shorten(&mut self.shared_max_age, count()?),
            b"stale-while-revalidate" => shorten(&mut self.stale_while_revalidate, count()?),
            b"stale-if-error" => shorten(&mut self.stale_if_error, count()?),
            b"max-stale" if argument.is_none() => shorten(&mut self.max_stale, u32::MAX),
            b"max-stale" => shorten(&mut self.max_stale, count()?),
            b"min-fresh" => self.min_fresh = self.min_fresh.max(Some(count()?)),
            b"public" => self.public = bare()?,
            b"private" => self.private |= !self.withhold(argument),
            b"no-cache" => self.no_cache |= !self.withhold(argument),
            b"no-store" => self.no_store = true,
            b"must-revalidate" => self.must_revalidate = bare()?,
            b"proxy-revalidate" => self.proxy_revalidate = true,
            b"must-understand" => self.must_understand = bare()?,
            b"immutable" => self.immutable = bare()?,
            b"only-if-cached" => self.only_if_cached = true,
            _ => {}
        }
        Some(())
    }

    /// False if the directive has to cover the whole response.
    fn withhold(&mut self, fields: Option<&[u8]>) -> bool {
        let names: Option<Vec<HeaderName>> = members(fields.unwrap_or_default())
            .map(|name| HeaderName::from_bytes(name).ok().filter(is_dispensable))
            .collect();
        let names = names.unwrap_or_default();
        self.withheld.extend_from_slice(&names);
        !names.is_empty()
    }
}

pub fn says_no_cache(pragma: &[u8]) -> bool {
    members(pragma).any(|member| member.eq_ignore_ascii_case(b"no-cache"))
}

/// Whether a stored response means the same without this field. `private=true` names no field.
fn is_dispensable(name: &HeaderName) -> bool {
    let name = name.as_str();
    let essential = matches!(
        name,
        "vary" | "date" | "expires" | "etag" | "last-modified" | "location" | "true" | "yes"
    );
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && !(essential
            || is_proxy_field(name)
            || name.starts_with("content-")
            || name.ends_with("cache-control"))
}

/// The distance to the first comma outside quotes.
fn member_length(line: &[u8]) -> usize {
    let (mut quoted, mut escaped) = (false, false);
    let ends_member = |byte: &u8| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = quoted,
            b'"' => quoted = !quoted,
            b',' => return !quoted,
            _ => {}
        }
        false
    };
    line.iter().position(ends_member).unwrap_or(line.len())
}

/// A token, or the inside of one quoted string with its escapes left in.
fn unquoted(argument: &[u8]) -> Option<&[u8]> {
    let Some(opened) = argument.strip_prefix(b"\"") else {
        return is_token(argument).then_some(argument);
    };
    let inside = opened.strip_suffix(b"\"")?;
    let mut bytes = inside.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => return None,
            b'\\' => _ = bytes.next()?,
            _ => {}
        }
    }
    Some(inside)
}
