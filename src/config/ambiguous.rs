//! The rule for a path that origins read in different ways: never looser than any reading's.

use std::collections::HashMap;
use std::ptr;

use super::path::RequestPath;
use super::readings::readings;
use super::{Config, Route, RouteRule, RuleMatch};
use crate::policy::{DEFAULT_OUTAGE_WINDOW, DefaultTtl, Query, Settings};

impl Config {
    pub(super) fn rule_for_ambiguous<'a>(
        &'a self,
        host: &str,
        route: &'a Route,
        path: &str,
    ) -> RuleMatch<'a> {
        match self.rules_of_readings(host, route, path).as_deref() {
            Some([only]) => RuleMatch::Listed(only),
            Some([first, others @ ..]) => {
                RuleMatch::Strictest(Box::new(strictest(route, first, others)))
            }
            _ => RuleMatch::Listed(&route.cautious),
        }
    }

    /// The rules that the readings would get if they were asked for plainly, each once. The first
    /// is of `route`. `None` if no plain request would take some reading to this origin.
    fn rules_of_readings<'a>(
        &'a self,
        host: &str,
        route: &'a Route,
        path: &str,
    ) -> Option<Vec<&'a RouteRule>> {
        let mut rules = vec![route.rule_for(&RequestPath::read(path))];
        for reading in readings(&route.origin_path(path))? {
            let plain = route.client_path(&reading)?;
            let plain = RequestPath::read(&plain);
            let other = &self.routes[self.router.find(host, plain.decoded())?];
            let is_same_place = other.origin.addresses[0] == route.origin.addresses[0]
                && (ptr::eq(other, route) || other.rewrite.is_none() && route.rewrite.is_none());
            let rule = is_same_place.then(|| other.rule_for(&plain))?;
            if !rules.iter().any(|known| ptr::eq(*known, rule)) {
                rules.push(rule);
            }
        }
        Some(rules)
    }
}

/// A path whose readings are unknown may be any path of its origin, so it gets the strictest rule
/// of all routes to that origin.
pub(super) fn settle_cautious_rules(routes: &mut [Route]) {
    let mut agreed: HashMap<_, RouteRule> = HashMap::new();
    for route in &*routes {
        let common = agreed
            .entry(route.origin.addresses[0].clone())
            .or_insert_with(|| route.cautious.clone());
        (route.rules.iter()).for_each(|rule| tighten(common, rule, route.own_rule()));
    }
    for route in routes {
        let common = &agreed[&route.origin.addresses[0]];
        let own = route.own_rule();
        route.cautious = RouteRule {
            request_headers: own.request_headers.clone(),
            ..strictest(route, own, &[common])
        };
    }
}

fn strictest(route: &Route, first: &RouteRule, others: &[&RouteRule]) -> RouteRule {
    let mut rule = RouteRule {
        index: route.cautious.index,
        line: route.line,
        pattern: None,
        policy: first.policy.clone(),
        query: first.query.clone(),
        signature_parameters: first.signature_parameters.clone(),
        cookies: first.cookies.clone(),
        restrictions: first.restrictions.clone(),
        request_headers: first.request_headers.clone(),
        response_headers: first.response_headers.clone(),
        globs: Default::default(),
        ..*first
    };
    (others.iter()).for_each(|other| tighten(&mut rule, other, route.own_rule()));
    rule
}

/// Makes `rule` as strict as `other` in each setting. Header edits that differ fall back on `own`'s.
fn tighten(rule: &mut RouteRule, other: &RouteRule, own: &RouteRule) {
    // Neither setting of `authorize` is safe for a path that falls under the other.
    rule.bypass |= rule.policy.authorize != other.policy.authorize
        || other.policy.authorize && rule.signature_parameters != other.signature_parameters;
    rule.policy = stricter(&rule.policy, &other.policy);
    rule.bypass |= other.bypass;
    rule.strip_cookies &= other.strip_cookies;
    rule.cookies = rule.cookies.stricter(&other.cookies);
    rule.restrictions = rule.restrictions.stricter(&other.restrictions);
    rule.buffer_uploads |= other.buffer_uploads;
    rule.refetch_anonymously &= other.refetch_anonymously;
    rule.compress &= other.compress;
    if rule.row.map(ptr::from_ref) != other.row.map(ptr::from_ref) {
        let refused = [rule.row, other.row]
            .into_iter()
            .flatten()
            .find(|row| row.is_refused);
        rule.row = own.row.and(refused.or(own.row));
    }
    if rule.query != other.query {
        rule.query = Query::Keep;
    }
    if rule.request_headers != other.request_headers {
        rule.request_headers = own.request_headers.clone();
    }
    if rule.response_headers != other.response_headers {
        rule.response_headers =
            (own.response_headers).between(&rule.response_headers, &other.response_headers);
    }
}

fn stricter(one: &Settings, other: &Settings) -> Settings {
    // `None` is less than any time, so `min` keeps a setting only if both have it.
    let force_ttl = one.force_ttl.min(other.force_ttl);
    let bounds = [one.force_ttl, one.max_ttl, other.force_ttl, other.max_ttl];
    let same_statuses = one.status_ttl == other.status_ttl;
    Settings {
        force_ttl,
        max_ttl: bounds
            .into_iter()
            .flatten()
            .min()
            .filter(|_| force_ttl.is_none()),
        default_ttl: match (
            unstated_ttl(one, same_statuses),
            unstated_ttl(other, same_statuses),
        ) {
            (Some(DefaultTtl::Fixed(one)), Some(DefaultTtl::Fixed(other))) => {
                Some(DefaultTtl::Fixed(one.min(other)))
            }
            (one, other) => one.filter(|_| one == other),
        },
        status_ttl: if same_statuses {
            one.status_ttl.clone()
        } else {
            Vec::new()
        },
        stale_while_revalidate: one.stale_while_revalidate.min(other.stale_while_revalidate),
        stale_if_error: one.stale_if_error.min(other.stale_if_error),
        stale_if_unreachable: match (one.stale_if_unreachable, other.stale_if_unreachable) {
            (Some(window), None) | (None, Some(window)) => {
                Some(window).filter(|it| *it < DEFAULT_OUTAGE_WINDOW)
            }
            (one, other) => one.min(other),
        },
        stale_after: one.stale_after.max(other.stale_after),
        same_for_everyone: one.same_for_everyone && other.same_for_everyone,
        authorize: one.authorize && other.authorize,
        authorize_ttl: one.authorize_ttl.min(other.authorize_ttl),
        authorize_stale: one.authorize_stale.min(other.authorize_stale),
        ignore_client_no_cache: one.ignore_client_no_cache && other.ignore_client_no_cache,
        is_mirror: one.is_mirror && other.is_mirror,
        offline: one.offline,
    }
}

/// The lifetime that these settings give content which states none. Without their `status_ttl`,
/// `default_ttl` would reach the statuses which that one held to less.
fn unstated_ttl(settings: &Settings, keeps_status_ttl: bool) -> Option<DefaultTtl> {
    if let Some(forced) = settings.force_ttl {
        return Some(DefaultTtl::Fixed(forced));
    }
    let is_guess = settings.default_ttl == Some(DefaultTtl::Guess);
    let overlaps =
        (settings.status_ttl.iter()).any(|(statuses, _)| is_guess || *statuses.start() < 400);
    settings
        .default_ttl
        .filter(|_| keeps_status_ttl || !overlaps)
}
