//! Resolves a route's `mirror`: its hosts, and a rule for each row of its kind.

use std::sync::Arc;
use std::time::Duration;

use super::KeyResolver;
use crate::config::keys::{RouteKeys, Treatment};
use crate::config::{ConfigError, OriginAddress, OriginConfig, RouteRule};
use crate::mirror::{Kind, Life, Mirror, Reach, Row};
use crate::policy::{BRIEFLY, DefaultTtl, Settings};

const MOVING: Duration = Duration::from_secs(60);
const FIXED: Duration = Duration::from_secs(365 * 86_400);
const OUTAGE: Duration = Duration::from_secs(30 * 86_400);

impl KeyResolver<'_> {
    /// `path` is the route's, and `prefix` what the origin has in its place.
    pub(super) fn mirror(
        &self,
        keys: &RouteKeys,
        name: &str,
        (path, prefix): (&str, &str),
        origin: &OriginConfig,
        at: &str,
    ) -> Result<Option<Arc<Mirror>>, ConfigError> {
        let key = |key: &str| format!("{at}/{key}");
        let Some(kind) = keys.mirror else {
            let cause =
                "`file_hosts` belongs to a `mirror`; another route takes `follow_redirects`";
            self.require(keys.file_hosts.is_empty(), &key("file_hosts"), cause)?;
            let cause = "`public_url` belongs to a `mirror`; a site's origin is told its host by `preserve_host`";
            self.require(keys.public_url.is_none(), &key("public_url"), cause)?;
            return Ok(None);
        };
        let cause =
            "a `mirror` rewrites links itself, and takes `public_url` in place of `preserve_host`";
        self.require(!keys.preserve_host, &key("preserve_host"), cause)?;
        let doubles_root = kind.table().is_registry && path == "/" && prefix.starts_with("/v2/");
        let cause = "an origin below /v2/ needs a `path` that takes its place, such as \"/v2/\"";
        self.require(!doubles_root, &key("origin"), cause)?;
        let own = (keys.public_url.as_ref()).map(|url| (url, key("public_url")));
        let public_url =
            own.or((self.keys.public_url.as_ref()).map(|url| (url, "/public_url".to_owned())));
        if let Some((url, at)) = &public_url {
            let is_web = matches!(url.address, OriginAddress::Tcp { .. });
            self.require(
                is_web,
                at,
                "`public_url` must start with http:// or https://",
            )?;
        }
        let reach = Reach::new(
            kind.table(),
            origin,
            prefix,
            keys.file_hosts.0.clone(),
            keys.authorizes(),
        )
        .ok_or_else(|| {
            self.source.error(
                &key("origin"),
                "this origin has no URL that links could name",
            )
        })?;
        let public_url = public_url.map(|(url, _)| url.to_string());
        Ok(Some(Mirror::new(
            kind,
            name,
            path,
            public_url.as_deref(),
            reach,
        )))
    }
}

/// What stands in for a mirror's `path` at an origin whose URL has the path `base`. A registry gets
/// its `/v2` once, whichever of the two has it.
pub(super) fn prefix(kind: Kind, path: &str, base: &str) -> String {
    let root = base.strip_suffix("/v2").unwrap_or(base);
    match path {
        _ if !kind.table().is_registry => base.to_owned(),
        "/" => root.to_owned(),
        _ if (path == "/v2" || path.starts_with("/v2/")) && !base.starts_with("/v2/") => {
            format!("{root}/v2")
        }
        _ => base.to_owned(),
    }
}

/// The rules that a route starts from, each with the route's keys that apply to it: one for each row
/// of a mirror, and otherwise just `plain`. The last is for every path.
pub(super) fn bases(route: &RouteKeys, plain: RouteRule) -> Vec<(RouteRule, Treatment)> {
    let Some(kind) = route.mirror else {
        return vec![(plain, route.treatment.clone())];
    };
    let base = |row: &'static Row| {
        let rule = RouteRule {
            pattern: Some(format!("{kind}: {}", row.name)),
            policy: Settings {
                default_ttl: Some(DefaultTtl::Fixed(MOVING)),
                force_ttl: match row.life {
                    Life::Fixed => Some(FIXED),
                    Life::Moving => None,
                    Life::Matched => Some(Duration::ZERO),
                },
                status_ttl: vec![(404..=404, BRIEFLY), (410..=410, BRIEFLY)],
                stale_if_error: Some(OUTAGE),
                stale_if_unreachable: Some(OUTAGE),
                ignore_client_no_cache: true,
                is_mirror: true,
                ..plain.policy.clone()
            },
            strip_cookies: true,
            row: Some(row),
            ..plain.clone()
        };
        let mut keys = route.treatment.clone();
        keys.default_ttl.take_if(|_| row.life != Life::Moving);
        (rule, keys)
    };
    kind.table().rows.iter().map(base).collect()
}

/// On a mirror, `default_ttl` also bounds the lifetime that the origin states.
pub(super) fn cap_lifetime(rule: &mut RouteRule) {
    if rule.row.is_some() && rule.policy.force_ttl.is_none() {
        rule.policy.max_ttl = Some(match rule.policy.default_ttl {
            Some(DefaultTtl::Fixed(ttl)) => ttl,
            _ => MOVING,
        });
    }
}
