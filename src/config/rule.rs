//! How the paths that match a glob are treated.

use globset::{Candidate, GlobBuilder, GlobSet};

use super::headers::{Direction, HeaderEdits};
use super::keys::{RuleKeys, Treatment};
use super::source::Source;
use super::{ConfigError, Period};
use crate::policy::{Query, Settings};

/// Already merged with its route's settings.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    /// Its place in [`super::Route::rules`]; one past the end for the cautious rule.
    pub index: usize,
    pub line: Option<usize>,
    /// As written; none for the route's own settings.
    pub pattern: Option<String>,
    pub policy: Settings,
    pub bypass: bool,
    pub query: Query,
    pub strip_cookies: bool,
    pub request_headers: HeaderEdits,
    pub response_headers: HeaderEdits,
    globs: GlobSet,
}

impl Rule {
    pub(super) fn matches(&self, path: &Candidate<'_>) -> bool {
        self.globs.is_match_candidate(path)
    }

    /// This rule with whatever the table at `at` sets.
    pub(super) fn with(
        &self,
        keys: &Treatment,
        source: &Source,
        at: &str,
    ) -> Result<Rule, ConfigError> {
        let time = |period: Option<Period>| period.map(|period| period.0);
        let old = &self.policy;
        let mut status_ttl = old.status_ttl.clone();
        for (statuses, ttl) in keys.status_ttl.iter().flatten() {
            let statuses = statuses.first..=statuses.last;
            status_ttl.retain(|(earlier, _)| *earlier != statuses);
            status_ttl.push((statuses, ttl.0));
        }
        let mut rule = Rule {
            line: source.line(at),
            policy: Settings {
                default_ttl: time(keys.default_ttl).or(old.default_ttl),
                // A rule that asks for the origin's lifetimes must not have its route's forced on it.
                force_ttl: time(keys.force_ttl)
                    .or(old.force_ttl.filter(|_| keys.default_ttl.is_none())),
                status_ttl,
                stale_while_revalidate: time(keys.stale_while_revalidate)
                    .or(old.stale_while_revalidate),
                stale_if_error: time(keys.stale_if_error).or(old.stale_if_error),
                stale_if_unreachable: time(keys.stale_if_unreachable)
                    .unwrap_or(old.stale_if_unreachable),
                same_for_everyone: keys.same_for_everyone.unwrap_or(old.same_for_everyone),
                ignore_client_no_cache: keys
                    .ignore_client_no_cache
                    .unwrap_or(old.ignore_client_no_cache),
            },
            bypass: keys.bypass.unwrap_or(self.bypass),
            query: keys
                .query
                .as_ref()
                .map_or_else(|| self.query.clone(), Query::from),
            strip_cookies: keys.strip_cookies.unwrap_or(self.strip_cookies),
            ..self.clone()
        };
        for (key, written, edits, direction) in [
            (
                "request_headers",
                &keys.request_headers,
                &mut rule.request_headers,
                Direction::Request,
            ),
            (
                "response_headers",
                &keys.response_headers,
                &mut rule.response_headers,
                Direction::Response,
            ),
        ] {
            for (name, value) in written {
                edits
                    .set(name, value, direction)
                    .map_err(|cause| source.error(&format!("{at}/{key}/{name}"), cause))?;
            }
        }
        Ok(rule)
    }

    /// A rule of the route whose own settings are `self` and whose decoded path is `prefix`.
    pub(super) fn narrowed(
        &self,
        keys: &RuleKeys,
        prefix: &[u8],
        source: &Source,
        at: &str,
    ) -> Result<Rule, ConfigError> {
        let globs = compile(&keys.path.0, prefix)
            .map_err(|cause| source.error(&format!("{at}/path"), cause))?;
        Ok(Rule {
            globs,
            pattern: Some(keys.path.0.join(", ")),
            ..self.with(&keys.treatment, source, at)?
        })
    }

    /// Gives up each setting on which `other` differs, for the default or the stricter of the two.
    pub(super) fn yield_to(&mut self, other: &Rule) {
        fn agree<T: PartialEq + Default>(ours: &mut T, theirs: &T) {
            if ours != theirs {
                *ours = T::default();
            }
        }
        // Taken apart so that a new setting cannot be forgotten here.
        let Settings {
            default_ttl,
            force_ttl,
            status_ttl,
            stale_while_revalidate,
            stale_if_error,
            stale_if_unreachable,
            same_for_everyone,
            ignore_client_no_cache,
        } = &mut self.policy;
        agree(default_ttl, &other.policy.default_ttl);
        agree(force_ttl, &other.policy.force_ttl);
        agree(status_ttl, &other.policy.status_ttl);
        agree(stale_while_revalidate, &other.policy.stale_while_revalidate);
        agree(stale_if_error, &other.policy.stale_if_error);
        *stale_if_unreachable = other.policy.stale_if_unreachable.min(*stale_if_unreachable);
        agree(same_for_everyone, &other.policy.same_for_everyone);
        agree(ignore_client_no_cache, &other.policy.ignore_client_no_cache);
        agree(&mut self.query, &other.query);
        agree(&mut self.strip_cookies, &other.strip_cookies);
        self.bypass |= other.bypass;
    }
}

fn compile(patterns: &[String], prefix: &[u8]) -> Result<GlobSet, String> {
    if patterns.is_empty() {
        return Err("`path` is an empty list, which matches nothing".to_owned());
    }
    let globs = patterns.iter().map(|pattern| {
        // Compiling recurses on braces.
        if pattern.len() > 4096 || pattern.matches('{').count() > 16 {
            return Err("a glob is at most 4KiB, with at most 16 `{`; `path` also takes a list".to_owned());
        }
        let literal = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default().as_bytes();
        if !pattern.starts_with(['/', '*', '{']) {
            return Err(format!("{pattern:?} matches no path; write a glob such as \"/assets/*\" or \"*.{{css,js}}\""));
        }
        if !literal.starts_with(prefix) && !prefix.starts_with(literal) {
            let prefix = String::from_utf8_lossy(prefix);
            return Err(format!("{pattern:?} is outside its route; a rule matches the whole path, which starts with {prefix:?}"));
        }
        if percent_encoding::percent_decode_str(pattern).count() != pattern.len() {
            return Err(format!("{pattern:?} has a percent escape; a rule matches the decoded path, so write the character itself"));
        }
        let glob = GlobBuilder::new(pattern).empty_alternates(true).build();
        glob.map_err(|error| format!("{pattern:?} is not a glob: {}", error.kind()))
    });
    GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?).map_err(|error| error.kind().to_string())
}
