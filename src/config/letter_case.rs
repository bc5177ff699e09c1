//! Express, IIS and some file systems read `/Admin` as `/admin`, so capitals dodge no restriction.

use super::path::RequestPath;
use super::readings::readings;
use super::{Config, Route, RouteRule, RuleMatch};
use crate::policy::Restrictions;

/// Whether any restriction covers only some of a host's paths.
pub(super) fn restricts_paths(routes: &[Route]) -> bool {
    routes.iter().any(|route| {
        let own = &route.own_rule().restrictions;
        route.path != "/" && *own != Restrictions::default()
            || route.rules.iter().any(|rule| rule.restrictions != *own)
    })
}

impl Config {
    /// `rule`, with the restrictions of any narrower one that the path would get in lower case.
    pub(super) fn in_any_case<'a>(
        &'a self,
        host: &str,
        route: &Route,
        (path, read): (&str, &RequestPath),
        rule: RuleMatch<'a>,
    ) -> RuleMatch<'a> {
        let mut restrictions = None;
        let mut tighten = |read: &RequestPath| {
            if let Some(other) = self.narrower_in_lower_case(host, route, read) {
                let so_far = restrictions.as_ref().unwrap_or(&rule.restrictions);
                restrictions = Some(so_far.stricter(&other.restrictions));
            }
        };
        tighten(read);
        if read.is_ambiguous() {
            let others = readings(path).unwrap_or_default();
            (others.iter()).for_each(|it| tighten(&RequestPath::read(it)));
        }
        match restrictions.filter(|it| *it != rule.restrictions) {
            Some(restrictions) => RuleMatch::Strictest(Box::new(RouteRule {
                index: route.cautious.index,
                restrictions,
                ..rule.clone()
            })),
            None => rule,
        }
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
