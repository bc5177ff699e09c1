//! A host and path prefix, its origin and its rules.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use super::path::RequestPath;
use super::{HostPattern, OriginConfig, RouteRule};
use crate::mirror::Mirror;

#[derive(Clone, Debug)]
pub struct Route {
    /// Its place in [`super::Config::routes`].
    pub index: usize,
    pub name: String,
    pub line: Option<usize>,
    /// Empty means any.
    pub hosts: Vec<HostPattern>,
    /// Percent-encoded. A client may encode it otherwise, so cut it off with [`Route::origin_path`].
    pub path: String,
    /// What replaces `path` at the origin. It ends in a slash only if `path` does.
    pub rewrite: Option<String>,
    pub origin: OriginConfig,
    pub mirror: Option<Arc<Mirror>>,
    pub preserve_host: bool,
    pub thread_pool: String,
    /// The first part of its keys: the namespace or `scheme://authority`, then `~` and a digest of
    /// whatever else makes the origin answer differently, if anything does.
    pub identity: String,
    /// The last is the route's own settings, and matches everything.
    pub rules: Vec<RouteRule>,
    /// For a path that the origin might take for any other: the strictest of all its rules.
    pub cautious: RouteRule,
}

impl Route {
    /// Takes the path as it is spelled, however else it could be read.
    pub(super) fn rule_for(&self, path: &RequestPath<'_>) -> &RouteRule {
        let narrower = &self.rules[..self.rules.len() - 1];
        if narrower.is_empty() {
            return self.own_rule();
        }
        let (path, candidate) = (path.decoded(), OnceCell::new());
        let depth = self.path.trim_end_matches('/').matches('/').count() + 1;
        let rest = || path.splitn(depth + 1, |byte| *byte == b'/').nth(depth);
        narrower
            .iter()
            .find(|rule| {
                rule.row
                    .is_none_or(|row| row.matches(rest().unwrap_or_default()))
                    && rule.globs.is_match_with(path, &candidate)
            })
            .unwrap_or(self.own_rule())
    }

    pub(super) fn own_rule(&self) -> &RouteRule {
        &self.rules[self.rules.len() - 1]
    }

    /// The prefix of every path that this route sends to its origin.
    pub fn origin_prefix(&self) -> &str {
        match self.rewrite.as_deref() {
            Some("") => "/",
            Some(rewrite) => rewrite,
            None => &self.path,
        }
    }

    /// The origin's form of a path and query that this route matched.
    pub fn origin_path<'a>(&self, path_and_query: &'a str) -> Cow<'a, str> {
        let Some(rewrite) = self
            .rewrite
            .as_ref()
            .filter(|_| path_and_query.starts_with('/'))
        else {
            return Cow::Borrowed(path_and_query);
        };
        let segments = self.path.trim_end_matches('/').matches('/').count();
        let rest = (0..segments).fold(path_and_query, |rest, _| {
            let end = rest
                .bytes()
                .skip(1)
                .position(|byte| matches!(byte, b'/' | b'?'));
            end.map_or("", |end| &rest[end + 1..])
        });
        Cow::Owned(join(rewrite, rest))
    }

    /// The client's form of one of the origin's paths, if this route reaches it.
    pub fn client_path<'a>(&self, origin_path_and_query: &'a str) -> Option<Cow<'a, str>> {
        let rest =
            origin_path_and_query.strip_prefix(self.origin_prefix().trim_end_matches('/'))?;
        let is_bare = rest.is_empty() || rest.starts_with('?');
        if !(rest.starts_with('/') || is_bare && !self.path.ends_with('/')) {
            return None;
        }
        Some(match self.rewrite {
            Some(_) => Cow::Owned(join(&self.path, rest)),
            None => Cow::Borrowed(origin_path_and_query),
        })
    }
}

/// `rest` is empty, or starts with a slash or a question mark.
fn join(prefix: &str, rest: &str) -> String {
    match prefix.trim_end_matches('/') {
        "" if !rest.starts_with('/') => ["/", rest].concat(),
        prefix => [prefix, rest].concat(),
    }
}
