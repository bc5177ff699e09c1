//! Finds settings that are well formed, but cannot do what they seem to.
//!
//! One that is surely wrong stops a start, though not a look at the directory. One that may be meant
//! as it stands, or that does no harm, is a warning.

use http::StatusCode;
use serde_json::Value;

use super::{KeyResolver, shadows};
use crate::config::keys::Treatment;
use crate::config::{ConfigError, Route, RouteRule, variables};
use crate::policy::{Query, describes_one_exchange};

/// Each warning keeps a line of the file in memory, and nobody reads more than this many.
const MOST_WARNINGS: usize = 100;

struct Review<'a> {
    resolver: &'a KeyResolver<'a>,
    warnings: Vec<ConfigError>,
}

impl KeyResolver<'_> {
    /// Gives the warnings.
    pub(super) fn review(&self, routes: &[Route]) -> Vec<ConfigError> {
        let mut review = Review {
            resolver: self,
            warnings: Vec::new(),
        };
        review.variables(&serde_json::to_value(self.keys).unwrap_or_default(), "");
        for (index, (route, resolved)) in self.keys.route.iter().zip(routes).enumerate() {
            let at = format!("/route/{index}");
            if has_alternation(&route.path) {
                let cause = "a route's `path` is a plain prefix, not a regular expression; write a route for each";
                review.refuse(&format!("{at}/path"), cause);
            }
            if (route.auth_header.as_ref())
                .is_some_and(|header| header.name.contains(PATTERN_MARKS))
            {
                review.refuse(
                    &format!("{at}/auth_header/name"),
                    "`name` is one header's whole name, not a pattern",
                );
            }
            review.treatment(&route.treatment, &at);
            review.uploads(&route.treatment, resolved.own_rule(), &at);
            // On a mirror, each rule stands once for each sort of path.
            let sorts = resolved.rules.len() / (route.rule.len() + 1);
            let rules = Vec::from_iter(resolved.rules.iter().step_by(sorts));
            for (index, cause) in shadows::find(route, &rules) {
                review.warn(&format!("{at}/rule/{index}/path"), cause);
            }
            for (index, rule) in route.rule.iter().enumerate() {
                let at = format!("{at}/rule/{index}");
                for (index, glob) in rule.path.0.iter().enumerate() {
                    review.glob(glob, &rule.path.0, &format!("{at}/path/{index}"));
                }
                review.treatment(&rule.treatment, &at);
                review.uploads(&rule.treatment, rules[index], &at);
            }
        }
        review.warnings
    }
}

/// Legal in the name of a header or a parameter, but more likely meant as a pattern.
const PATTERN_MARKS: [char; 3] = ['*', '^', '|'];

impl Review<'_> {
    fn refuse(&self, at: &str, cause: impl AsRef<str>) {
        (self.resolver.unready).get_or_init(|| self.resolver.source.error(at, cause.as_ref()));
    }

    fn warn(&mut self, at: &str, cause: String) {
        if self.warnings.len() < MOST_WARNINGS {
            self.warnings.push(self.resolver.source.error(at, cause));
        }
    }

    /// nginx's own have been refused already. These may come from a `map`, a capture or a shell.
    fn variables(&mut self, value: &Value, at: &str) {
        match value {
            Value::String(text) if variables::names(text).next().is_some() => {
                let cause = "larder has no variables, so this `$` is plain text; if it stands for something, write that out";
                self.warn(at, cause.to_owned());
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.variables(item, &format!("{at}/{index}"));
                }
            }
            // URLs do have names such as `$metadata` and `$filter`.
            Value::Object(table) => {
                for (key, item) in table
                    .iter()
                    .filter(|(key, _)| !matches!(key.as_str(), "path" | "query"))
                {
                    self.variables(item, &format!("{at}/{key}"));
                }
            }
            _ => {}
        }
    }

    fn treatment(&mut self, keys: &Treatment, at: &str) {
        for (key, edits) in [
            ("request_headers", &keys.request_headers),
            ("response_headers", &keys.response_headers),
        ] {
            for (name, value) in edits {
                let at = format!("{at}/{key}/{name}");
                if is_unknown_pattern(name) {
                    self.refuse(&at, format!("{name:?} matches no header; write a whole name, or its start and one `*`, as in \"X-Amz-*\""));
                } else if name.ends_with('*') && !value.trim().is_empty() {
                    self.refuse(&at, format!("{name:?} can only remove headers, with \"\"; to set one, write its whole name"));
                }
            }
        }
        if let Some(Query::Only(names) | Query::Without(names)) =
            keys.query.as_ref().map(Query::from)
        {
            for name in names
                .iter()
                .filter(|name| is_unknown_pattern(name) || name.contains(['=', '?', ',']))
            {
                let cause = format!(
                    "{name:?} is taken letter for letter; `query` takes a list of whole names, or of starts with one `*`, as in \"utm_*\""
                );
                self.warn(&format!("{at}/query"), cause);
            }
        }
        let is_never_stored =
            |status| StatusCode::from_u16(status).is_ok_and(describes_one_exchange);
        for statuses in keys.status_ttl.iter().flat_map(|ttls| ttls.keys()) {
            if (statuses.first..=statuses.last).all(is_never_stored) {
                let why = match statuses.first {
                    206 | 304 => {
                        "lives as long as its 200; set that with `default_ttl`, and remove this"
                    }
                    _ => "answers one client's request, and is never stored; remove it",
                };
                self.warn(
                    &format!("{at}/status_ttl/{statuses}"),
                    format!("status {statuses} {why}"),
                );
            }
        }
    }

    fn uploads(&mut self, keys: &Treatment, rule: &RouteRule, at: &str) {
        if keys.buffer_uploads == Some(true) && rule.restrictions.max_upload.is_none() {
            let cause = "with no `max_upload`, one upload may take all of the cache's spare room; set it beside `buffer_uploads`";
            self.warn(&format!("{at}/buffer_uploads"), cause.to_owned());
        }
    }

    fn glob(&mut self, glob: &str, list: &[String], at: &str) {
        let has = |marks: &[&str]| marks.iter().any(|mark| glob.contains(mark));
        let not_a_regex = "a rule takes globs, not regular expressions";
        if has_alternation(glob) {
            let meant = glob
                .replace("(?:", "(")
                .replace('(', "{")
                .replace(')', "}")
                .replace('|', ",");
            let meant = meant
                .trim_end_matches('$')
                .replace("\\.", ".")
                .replace("/.*.", "/*.");
            self.refuse(at, format!("{not_a_regex}; for {glob:?} write {meant:?}"));
        } else if has(&["\\d", "\\w", "\\s", "(?", "(.*)", "(.+)"]) {
            self.refuse(
                at,
                format!(
                    "{not_a_regex}; in {glob:?} write `*` for any text, and `[0-9]` for a digit"
                ),
            );
        } else if glob.ends_with('$') || has(&["/.*", "/.+", "]+", "|", ")?"]) {
            self.warn(at, format!("{not_a_regex}, so `.`, `+`, `|`, `(` and `$` in {glob:?} match themselves; write `*` for any text, and `{{a,b}}` for either"));
        } else if glob
            .split_once('?')
            .is_some_and(|(_, rest)| rest.contains('='))
        {
            self.warn(at, format!("a rule never sees the query, so the `?` in {glob:?} is any one byte; match the path alone"));
        } else if glob.contains('{') && glob.contains(", ") {
            self.warn(
                at,
                format!(
                    "spaces count in a glob; for {glob:?} write {:?}",
                    glob.replace(", ", ",")
                ),
            );
        } else if looks_like_a_prefix(glob) && !list.iter().any(|other| is_below(other, glob)) {
            let below = if glob.ends_with('/') { "*" } else { "{,/*}" };
            self.warn(at, format!("{glob:?} matches only itself; write \"{glob}{below}\" for all below it too, or \"{{{glob}}}\" if that is meant"));
        }
    }
}

fn is_unknown_pattern(name: &str) -> bool {
    name.strip_suffix('*')
        .unwrap_or(name)
        .contains(PATTERN_MARKS)
        || name.ends_with(".*")
}

/// `(a|b)`.
fn has_alternation(text: &str) -> bool {
    let mut groups = text
        .split('(')
        .skip(1)
        .filter_map(|rest| rest.split_once(')'));
    groups.any(|(inside, _)| inside.contains('|'))
}

/// A directory, or a plain path whose last segment is no file's name.
fn looks_like_a_prefix(glob: &str) -> bool {
    let last = glob.rsplit('/').next().unwrap_or_default();
    let is_plain = !glob.contains(['*', '?', '[', '{']);
    last.is_empty() || is_plain && !last.trim_start_matches('.').contains('.')
}

fn is_below(other: &str, glob: &str) -> bool {
    (other.strip_prefix(glob.trim_end_matches('/'))).is_some_and(|rest| rest.starts_with("/*"))
}
