//! Keeps a request from dodging a path's restrictions or `authorize` by naming that path another way.
//!
//! Express, IIS and some file systems read `/Admin`, `/admin/` and `/admin.` as `/admin`: these are
//! its lookalikes. A mirror's `_files` link is one more way to name a path of the origin.

use super::path::RequestPath;
use super::readings::readings;
use super::{Config, Route, RouteRule, RuleMatch};

/// Whether any restriction, or `authorize`, covers only some of a host's paths.
pub(super) fn restricts_paths(routes: &[Route]) -> bool {
    routes.iter().any(|route| {
        route.path != "/" && differ(route.own_rule(), &RouteRule::default())
            || route
                .rules
                .iter()
                .any(|rule| differ(rule, route.own_rule()))
    })
}

impl Config {
    /// `rule`, with the restrictions of any narrower one that a lookalike of the path would get.
    /// If only that one has `authorize`, the cache is left out of it.
    pub(super) fn restricted_as_lookalikes<'a>(
        &'a self,
        host: &str,
        route: &Route,
        (path, read): (&str, &RequestPath),
        rule: RuleMatch<'a>,
    ) -> RuleMatch<'a> {
        // Cloning the restrictions writes counts that all workers share.
        if !read.is_ambiguous()
            && self
                .narrower_for_lookalikes(host, route, read)
                .next()
                .is_none()
        {
            return rule;
        }
        let (mut restrictions, mut bypass) = (rule.restrictions.clone(), rule.bypass);
        let mut tighten = |read: &RequestPath| {
            for other in self.narrower_for_lookalikes(host, route, read) {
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
    fn narrower_for_lookalikes<'a>(
        &'a self,
        host: &'a str,
        route: &'a Route,
        path: &'a RequestPath,
    ) -> impl Iterator<Item = &'a RouteRule> {
        path.lookalikes().into_iter().filter_map(move |lookalike| {
            let other = &self.routes[self.router.find(host, lookalike.decoded())?];
            let rule = other.rule_for(&lookalike);
            let is_narrower = match other.index == route.index {
                true => rule.index < route.rule_for(path).index,
                false => {
                    other.path.len() > route.path.len()
                        && other.origin.addresses[0] == route.origin.addresses[0]
                }
            };
            is_narrower.then_some(rule)
        })
    }

    /// Whether a request under `rule` would dodge another's restrictions or `authorize` by fetching
    /// this path of the route's origin, as a mirror's `_files` link can.
    pub fn is_guarded_otherwise(
        &self,
        host: &str,
        route: &Route,
        rule: &RouteRule,
        origin_path: &str,
    ) -> bool {
        let is_guarded = |origin_path: &str| {
            route.client_path(origin_path).is_some_and(|path| {
                let below =
                    (self.find(host, &path)).filter(|(it, _)| it.path.len() > route.path.len());
                let own = below
                    .map(|(_, own)| own)
                    .or_else(|| self.rule_in(host, route, &path));
                own.is_none_or(|own| differ(&own, rule))
            })
        };
        self.restricts_paths
            && readings(origin_path).is_none_or(|all| {
                (all.iter()).any(|it| is_guarded(it) || is_guarded(&it.to_ascii_lowercase()))
            })
    }
}

fn differ(one: &RouteRule, other: &RouteRule) -> bool {
    one.restrictions != other.restrictions || one.policy.authorize != other.policy.authorize
}
