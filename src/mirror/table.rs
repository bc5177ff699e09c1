//! What a kind says of its format.

use std::borrow::Cow;

use http::{HeaderMap, HeaderValue};
use regex::bytes::{Regex, RegexBuilder};

use super::Links;
use crate::digest::{Algorithm, Digest};

pub struct Table {
    /// The first that matches applies. The last matches every path.
    pub rows: Vec<Row>,
    /// One spelling for the rests that mean the same.
    pub canonical: fn(&str) -> Cow<str>,
    /// The origin's spelling of a canonical rest, where that differs.
    pub for_origin: fn(&str) -> Option<String>,
    /// The host and path in a rest that belongs to another server.
    pub names_host: fn(&str) -> Option<&str>,
    /// Its files lie beside its index on the origin, and need the same credentials.
    pub files_lie_beside: bool,
    /// Each file's path starts `_files/sha256-HEX/`, wherever the file lies.
    pub links_name_digests: bool,
    /// It lives under `/v2/`, gives out bearer tokens, and is chosen by containerd's `ns`.
    pub is_registry: bool,
    /// Fields of a redirect that clients need on the final answer.
    pub kept_headers: &'static [&'static str],
}

impl Table {
    pub(super) fn of(rows: impl Into<Vec<Row>>) -> Table {
        Table {
            rows: rows.into(),
            canonical: |rest| Cow::Borrowed(rest),
            for_origin: |_| None,
            names_host: |_| None,
            files_lie_beside: false,
            links_name_digests: false,
            is_registry: false,
            kept_headers: &[],
        }
    }

    pub(super) fn has_links(&self) -> bool {
        self.rows.iter().any(|row| row.links.is_some())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// It never changes under its name.
    Fixed,
    Moving,
    /// It must match its neighbours, so the origin confirms each use.
    Matched,
}

/// One sort of path.
#[derive(Debug)]
pub struct Row {
    /// In words, for `check` and `explain`.
    pub name: &'static str,
    pub life: Life,
    /// For the decoded rest. A group that is named for an algorithm holds the body's digest.
    paths: Option<Regex>,
    /// The `Accept` that the origin gets, where the answer depends on it.
    pub form: Option<fn(&HeaderMap) -> HeaderValue>,
    pub links: Option<Links>,
    /// A response's field that may hold the body's SHA-256.
    pub(super) digest_header: Option<&'static str>,
    /// Given its rest and the answer to its HEAD, the rest of the fixed path that it stands for now.
    pub alias: Option<fn(&str, &HeaderMap) -> Option<String>>,
    /// Its `Link` leads to the next page.
    pub has_pages: bool,
    /// Clients send it by POST, though it changes nothing.
    pub is_query: bool,
    /// Asks only whether the service is there, so larder answers.
    pub is_probe: bool,
    /// No install needs it, and with the route's login it could hand out a token.
    pub is_refused: bool,
    /// Response fields that would lead a client around the cache.
    pub dropped_headers: &'static [&'static str],
}

impl Row {
    /// An empty pattern matches every path.
    pub(super) fn new(name: &'static str, life: Life, pattern: &str) -> Row {
        let compile = || RegexBuilder::new(pattern).unicode(false).build();
        Row {
            name,
            life,
            paths: (!pattern.is_empty()).then(|| compile().expect("a test builds every table")),
            form: None,
            links: None,
            digest_header: None,
            alias: None,
            has_pages: false,
            is_query: false,
            is_probe: false,
            is_refused: false,
            dropped_headers: &[],
        }
    }

    pub(super) fn refused(name: &'static str, pattern: &str) -> Row {
        Row::new(name, Life::Moving, pattern).with(|row| row.is_refused = true)
    }

    pub(super) fn with(mut self, change: impl FnOnce(&mut Row)) -> Row {
        change(&mut self);
        self
    }

    /// What is done on its paths, in words.
    pub fn mechanisms(&self) -> impl Iterator<Item = &'static str> + use<> {
        let names_digest = self.paths.as_ref().is_some_and(|it| it.captures_len() > 1);
        let all = [
            (
                names_digest || self.digest_header.is_some(),
                "digest checked",
            ),
            (self.links.is_some() || self.has_pages, "links rewritten"),
            (self.alias.is_some(), "resolved by HEAD"),
            (self.is_query, "POST forwarded"),
        ];
        all.into_iter()
            .filter_map(|(holds, words)| holds.then_some(words))
    }

    pub fn matches(&self, rest: &[u8]) -> bool {
        self.paths.as_ref().is_none_or(|paths| paths.is_match(rest))
    }

    /// What the body at `rest` must hash to, if that is known.
    pub fn digest(&self, rest: &str, response: &HeaderMap) -> Option<Digest> {
        if let Some(name) = self.digest_header {
            let value = response.get(name)?.to_str().ok()?;
            return Digest::new(Algorithm::Sha256, value.trim_matches('"').as_bytes());
        }
        let paths = self.paths.as_ref().filter(|it| it.captures_len() > 1)?;
        let path = rest.split('?').next()?;
        let path = Cow::from(percent_encoding::percent_decode_str(path));
        let groups = paths.captures(&path)?;
        paths.capture_names().flatten().find_map(|name| {
            let mut hex = groups.name(name)?.as_bytes().to_vec();
            hex.retain(|byte| *byte != b'/');
            Digest::new(name.parse().ok()?, &hex)
        })
    }
}

/// Whether the client names this media type in `Accept`.
pub(super) fn accepts(request: &HeaderMap, kind: &str) -> bool {
    crate::policy::accepted_types(request).any(|it| it.eq_ignore_ascii_case(kind.as_bytes()))
}
