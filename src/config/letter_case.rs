//! Express, IIS and some file systems read `/Admin` as `/admin`, so capitals dodge no restriction.

use super::path::RequestPath;
use super::readings::readings;
use super::{Config, Route, RouteRule, RuleMatch};

/// Whether any restriction, or `authorize`, covers only some of a host's paths.
pub(super) fn restricts_paths(routes: &[Route]) -> bool {
    let differ = |one: &RouteRule, other: &RouteRule| {
        one.restrictions != other.restrictions || one.policy.authorize != other.policy.authorize
    };
    routes.iter().any(|route| {
        route.path != "/" && differ(route.own_rule(), &RouteRule::default())
            || route
                .rules
                .iter()
                .any(|rule| differ(rule, route.own_rule()))
    })
}

impl Config {
    /// `rule`, with the restrictions of any narrower one that the path would get in lower case.
    /// If only that one has `authorize`, the cache is left out of it.
    pub(super) fn in_any_case<'a>(
        &'a self,
        host: &str,
        route: &Route,
        (path, read): (&str, &RequestPath),
        rule: RuleMatch<'a>,
    ) -> RuleMatch<'a> {
        // Cloning the restrictions writes counts that all workers share.
        if !read.is_ambiguous() && self.narrower_in_lower_case(host, route, read).is_none() {
            return rule;
        }
        let (mut restrictions, mut bypass) = (rule.restrictions.clone(), rule.bypass);
        let mut tighten = |read: &RequestPath| {
            if let Some(other) = self.narrower_in_lower_case(host, route, read) {
                restrictions = restrictions.stricter(&other.restrictions);
                bypass |= other.policy.authorize && !rule.policy.authorize;
            }
        };
        tighten(read);
        if read.is_ambiguous() {
            let others = readings(path).unwrap_or_default();
            (others.iter()).for_each(|it| tighten(&RequestPath::read(it)));
        }
        if (&restrictions, bypass) == (&rule.restrictions, rule.bypass) {
            return rule;
        }
        RuleMatch::Strictest(Box::new(RouteRule {
            index: route.cautious.index,
            restrictions,
            bypass,
            ..rule.clone()
        }))
    }

    /// A wider one does not count: a rule for `/Public/*` may lift its route's restrictions.
    fn narrower_in_lower_case(
        &self,
        host: &str,
        route: &Route,
        path: &RequestPath,
    ) -> Option<&RouteRule> {
        let lower = path.in_lower_case()?;
        let other = &self.routes[self.router.find(host, lower.decoded())?];
        let rule = other.rule_for(&lower);
        let is_narrower = match other.index == route.index {
            true => rule.index < route.rule_for(path).index,
            false => {
                other.path.len() > route.path.len()
                    && other.origin.addresses[0] == route.origin.addresses[0]
            }
        };
        is_narrower.then_some(rule)
    }
}
