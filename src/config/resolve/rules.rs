//! Resolves a route's rules.

use globset::GlobBuilder;

use super::{KeyResolver, mirror};
use crate::config::globs::{Globs, literal_start};
use crate::config::headers::Direction;
use crate::config::keys::{RouteKeys, Treatment};
use crate::config::{ConfigError, Period, RouteRule};
use crate::policy::{Query, Settings};

/// A compiled glob takes about 10 KiB.
const MOST_GLOBS: usize = 20_000;

impl KeyResolver<'_> {
    pub(super) fn count_globs(&self) -> Result<(), ConfigError> {
        let cause = format!("the rules of one file take at most {MOST_GLOBS} globs");
        let mut globs = 0;
        for (index, route) in self.keys.route.iter().enumerate() {
            globs += route
                .rule
                .iter()
                .map(|rule| rule.path.0.len())
                .sum::<usize>();
            self.require(globs <= MOST_GLOBS, &format!("/route/{index}"), &cause)?;
        }
        Ok(())
    }

    /// The route's rules, and a first form of [`Route::cautious`](crate::config::Route::cautious).
    /// `prefix` is its decoded path.
    pub(super) fn rules(
        &self,
        route: &RouteKeys,
        prefix: &[u8],
        at: &str,
    ) -> Result<(Vec<RouteRule>, RouteRule), ConfigError> {
        self.check_private(route, at)?;
        let mut plain = RouteRule::default();
        plain.policy.offline = self.keys.offline;
        // On a mirror, each of the user's rules stands once for each sort of path.
        let mut owns = Vec::new();
        for (base, keys) in mirror::bases(route, plain) {
            owns.push(self.treat(&base, &keys, at)?);
        }
        let mut rules = Vec::new();
        for (index, keys) in route.rule.iter().enumerate() {
            let at = format!("{at}/rule/{index}");
            let globs = compile(&keys.path.0, prefix)
                .map_err(|cause| self.source.error(&format!("{at}/path"), cause))?;
            for own in &owns {
                let sort = own.pattern.as_ref().map(|sort| format!(" ({sort})"));
                rules.push(RouteRule {
                    globs: globs.clone(),
                    pattern: Some(keys.path.0.join(", ") + &sort.unwrap_or_default()),
                    ..self.treat(own, &keys.treatment, &at)?
                });
            }
        }
        rules.extend(owns);
        for (index, rule) in rules.iter_mut().enumerate() {
            rule.index = index;
            mirror::cap_lifetime(rule);
        }
        let (index, own) = (rules.len(), rules[rules.len() - 1].clone());
        Ok((rules, RouteRule { index, ..own }))
    }

    /// `outer` with whatever the table at `at` sets.
    fn treat(
        &self,
        outer: &RouteRule,
        keys: &Treatment,
        at: &str,
    ) -> Result<RouteRule, ConfigError> {
        let time = |period: Option<Period>| period.map(|period| period.0);
        let old = &outer.policy;
        let mut status_ttl = old.status_ttl.clone();
        for (statuses, ttl) in keys.status_ttl.iter().flatten() {
            let statuses = statuses.first..=statuses.last;
            status_ttl.retain(|(earlier, _)| *earlier != statuses);
            status_ttl.push((statuses, ttl.0));
        }
        let mut rule = RouteRule {
            line: self.source.line(at),
            policy: Settings {
                default_ttl: keys.default_ttl.map(|ttl| ttl.0).or(old.default_ttl),
                // A rule that asks for the origin's lifetimes must not have its route's forced on it.
                force_ttl: time(keys.force_ttl)
                    .or(old.force_ttl.filter(|_| keys.default_ttl.is_none())),
                max_ttl: None,
                status_ttl,
                stale_while_revalidate: time(keys.stale_while_revalidate)
                    .or(old.stale_while_revalidate),
                stale_if_error: time(keys.stale_if_error).or(old.stale_if_error),
                stale_if_unreachable: time(keys.stale_if_unreachable).or(old.stale_if_unreachable),
                stale_after: time(keys.stale_after).unwrap_or(old.stale_after),
                same_for_everyone: keys.same_for_everyone.unwrap_or(old.same_for_everyone),
                ignore_client_no_cache: keys
                    .ignore_client_no_cache
                    .unwrap_or(old.ignore_client_no_cache),
                ..old.clone()
            },
            bypass: keys.bypass.unwrap_or(outer.bypass),
            query: keys
                .query
                .as_ref()
                .map_or_else(|| outer.query.clone(), Query::from),
            strip_cookies: keys.strip_cookies.unwrap_or(outer.strip_cookies),
            refetch_anonymously: keys
                .refetch_anonymously
                .unwrap_or(outer.refetch_anonymously),
            compress: keys.compress.unwrap_or(outer.compress),
            ..outer.clone()
        };
        self.treat_private(&mut rule, keys, at)?;
        self.treat_site(&mut rule, keys, at)?;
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
                    .map_err(|cause| self.source.error(&format!("{at}/{key}/{name}"), cause))?;
            }
        }
        self.check_credentials_pass(&rule, keys, at)?;
        Ok(rule)
    }
}

fn compile(patterns: &[String], prefix: &[u8]) -> Result<Globs, String> {
    if patterns.is_empty() {
        return Err("`path` is an empty list, which matches nothing".to_owned());
    }
    let globs = patterns.iter().map(|pattern| {
        // Compiling recurses on braces.
        if pattern.len() > 4096 || pattern.matches('{').count() > 16 {
            return Err("a glob is at most 4KiB, with at most 16 `{`; `path` also takes a list".to_owned());
        }
        let literal = literal_start(pattern);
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
    Globs::new(&globs.collect::<Result<Vec<_>, _>>()?).map_err(|error| error.kind().to_string())
}
