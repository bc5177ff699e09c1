//! Maps the URLs that an operator types to names in the store, and back.
//!
//! A verb's URL may be a public URL, a bare path, or the URL at the origin or at a mirror's file host.
//! Each becomes the request that a client would send, and the routing of real requests takes it from there.

use super::address::{Address, BadAddress, Site};
use crate::config::{Config, FileHost, HostPattern, OriginAddress, Route};
use crate::policy::Settings;
use crate::proxy::ProxyError;

#[derive(Debug, thiserror::Error)]
pub enum BadUrl {
    #[error(transparent)]
    Address(#[from] BadAddress),
    #[error(transparent)]
    Refused(#[from] ProxyError),
    #[error("no route reaches this path of the origin")]
    OutsideRoutes,
    #[error("the routes {0} each serve this path; give the public URL, or a Host header")]
    Ambiguous(String),
    #[error(
        "route {0} keeps a copy for each host; say which, as in https://www.example.com/page, or with -H 'Host: www.example.com' and, for HTTPS, -H 'X-Forwarded-Proto: https'"
    )]
    NeedsHost(String),
}

/// A request as a client would send it.
pub(super) struct Located<'a> {
    pub route: &'a Route,
    /// If no host was stated, one that leads to the route.
    pub host: String,
    pub https: bool,
    pub is_stated: bool,
    pub target: String,
}

impl Located<'_> {
    /// Whether its key depends on a host that is not known.
    pub fn lacks_host(&self) -> bool {
        self.route.preserve_host && !self.is_stated
    }
}

fn path_of(target: &str) -> &str {
    target.split_once('?').map_or(target, |(path, _)| path)
}

pub(super) fn route_for<'a>(config: &'a Config, host: &str, target: &str) -> Option<&'a Route> {
    config.find(host, path_of(target)).map(|(route, _)| route)
}

/// A host that leads to `route` and, where there is one, a real one.
pub(super) fn sample_host(route: &Route) -> String {
    let exact = route
        .hosts
        .iter()
        .find(|host| matches!(host, HostPattern::Exact(_)));
    match exact.or(route.hosts.first()) {
        Some(HostPattern::Exact(name)) => name.clone(),
        Some(HostPattern::Below(suffix)) => format!("any{suffix}"),
        None => "any.invalid".to_owned(),
    }
}

pub(super) fn is_origin_of(route: &Route, site: &Site) -> bool {
    let is_site = |address: &OriginAddress| match address {
        OriginAddress::Tcp { host, .. } => {
            site.authority.contains(host.as_str()) && address.authority() == site.authority
        }
        OriginAddress::Unix(_) => false,
    };
    route.origin.addresses.iter().any(is_site)
}

/// Whether `site` is one of the names that clients use. A name that a route lists is, and so is any
/// other that is no origin's.
pub(super) fn is_public(config: &Config, site: &Site) -> bool {
    let lists = |route: &Route| route.hosts.iter().any(|host| host.matches(&site.authority));
    config.routes.iter().any(lists) || !config.routes.iter().any(|route| is_origin_of(route, site))
}

/// `target` as a request to `route`, if the router would send it there.
fn through<'a>(config: &Config, route: &'a Route, target: &str) -> Option<Located<'a>> {
    let host = sample_host(route);
    (route_for(config, &host, target)?.index == route.index).then(|| Located {
        route,
        host,
        https: false,
        is_stated: false,
        target: target.to_owned(),
    })
}

/// Every request that `target` at `site` may mean. A bare path means one for each route that serves it.
pub(super) fn every<'a>(
    config: &'a Config,
    site: Option<&Site>,
    target: &str,
) -> Result<Vec<Located<'a>>, BadUrl> {
    let routes = config.routes.iter();
    let (mut found, none): (Vec<_>, _) = match site {
        None => (
            routes
                .filter_map(|route| through(config, route, target))
                .collect(),
            ProxyError::NoRoute.into(),
        ),
        Some(site) if is_public(config, site) => {
            let located = route_for(config, &site.authority, target).map(|route| Located {
                route,
                host: site.authority.to_string(),
                https: site.https,
                is_stated: true,
                target: target.to_owned(),
            });
            (located.into_iter().collect(), ProxyError::NoRoute.into())
        }
        Some(site) => {
            let reach = |route: &'a Route| through(config, route, &route.client_path(target)?);
            (
                routes
                    .filter(|route| is_origin_of(route, site))
                    .filter_map(reach)
                    .collect(),
                BadUrl::OutsideRoutes,
            )
        }
    };
    if let Some(site) = site {
        add_files(config, site, target, &mut found);
    }
    if found.is_empty() {
        Err(none)
    } else {
        Ok(found)
    }
}

/// Adds the requests by which mirrors serve `target` at `site` as a file. They come first only where
/// `file_hosts` names that very host and no route does: a wildcard may also cover the cache's own names.
fn add_files<'a>(config: &'a Config, site: &Site, target: &str, found: &mut Vec<Located<'a>>) {
    if config.mirrors.is_empty() {
        return;
    }
    let Some(url) = site.url(target) else {
        return;
    };
    let is_guess = |it: &Located| it.is_stated && it.route.hosts.is_empty();
    let is_named = |host: &FileHost| !host.is_wildcard() && host.matches(&url);
    let mut first = found.iter().all(is_guess).then_some(0);
    for route in config.mirrors.iter().map(|&index| &config.routes[index]) {
        if let Some(mirror) = &route.mirror
            && let Some(path) = mirror.path_of_file(&url, false)
            && let Some(file) = through(config, route, &path)
        {
            let place = first.take_if(|_| mirror.reach.file_hosts.iter().any(is_named));
            found.insert(place.unwrap_or(found.len()), file);
        }
    }
}

/// The one request that `address` means. It may lack its host.
pub(super) fn one<'a>(config: &'a Config, address: &Address) -> Result<Located<'a>, BadUrl> {
    let mut found = every(config, address.site.as_ref(), &address.target)?;
    let shares_keys = |a: &Located, b: &Located| {
        a.route.identity == b.route.identity
            && a.route.origin_path(&a.target) == b.route.origin_path(&b.target)
    };
    let chosen = match found
        .iter()
        .position(|located| located.route.hosts.is_empty())
    {
        Some(for_any_host) => for_any_host,
        None if found.iter().all(|other| shares_keys(&found[0], other)) => 0,
        None => {
            let names: Vec<_> = found
                .iter()
                .map(|located| &located.route.name[..])
                .collect();
            return Err(BadUrl::Ambiguous(names.join(", ")));
        }
    };
    Ok(found.swap_remove(chosen))
}

/// A name's site and its path at the origin, if it has this identity. The site is `scheme://host`
/// under `preserve_host`, and otherwise empty.
pub(super) fn split_name<'a>(identity: &str, name: &'a str) -> Option<(&'a str, &'a str)> {
    let rest = name.strip_prefix(identity)?;
    match rest.strip_prefix(' ') {
        Some(public) => {
            let host_start = public.find("://")? + "://".len();
            Some(public.split_at(host_start + public[host_start..].find('/')?))
        }
        None => rest.starts_with('/').then_some(("", rest)),
    }
}

/// How a verb would be asked for a stored name, and the request that this is.
pub(super) fn url_of<'a>(config: &'a Config, name: &str) -> Option<(String, Located<'a>)> {
    config.routes.iter().find_map(|route| {
        let (site, origin_path) = split_name(&route.identity, name)?;
        let host = site.split_once("://").map(|(_, host)| host);
        // The router would say the same below, but a listing asks this of every route for each object.
        let serves = |host| route.hosts.is_empty() || route.hosts.iter().any(|it| it.matches(host));
        if !host.is_none_or(serves) {
            return None;
        }
        let mut located = through(config, route, &route.client_path(origin_path)?)?;
        let url = match host {
            Some(host) => {
                located.host = host.to_owned();
                route_for(config, host, &located.target)
                    .filter(|found| found.index == route.index)?;
                format!("{site}{}", located.target)
            }
            None if route.hosts.is_empty() => located.target.clone(),
            None => format!("http://{}{}", located.host, located.target),
        };
        Some((url, located))
    })
}

pub(super) fn settings_for(config: &Config, located: &Located) -> Option<Settings> {
    config
        .find(&located.host, path_of(&located.target))
        .map(|(_, rule)| rule.policy.clone())
}
