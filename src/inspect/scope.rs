//! The stored names that an operator's URL or prefix covers.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::ops::ControlFlow;
use std::rc::Rc;

use http::HeaderMap;

use super::address::{Address, Site};
use super::locate::{self, BadUrl};
use crate::config::{Config, Route};
use crate::proxy::{Engine, Proxy, ProxyError};
use crate::store::spelling;

/// A purge covers a public host under either scheme, with or without its usual port. Behind a TLS
/// proxy, a client's port 443 arrives over plain HTTP.
const SAME_SITE: [(&str, &str); 5] = [
    ("http", ""),
    ("https", ""),
    ("http", ":80"),
    ("https", ":443"),
    ("http", ":443"),
];

/// A name or the start of names.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum NameMatch {
    Known(String),
    /// Under `preserve_host` a name is `IDENTITY SITE/path`. This is the path at whatever site.
    AnySite {
        identity: String,
        path: String,
    },
}

impl NameMatch {
    pub(super) fn starts(&self, name: &[u8]) -> bool {
        match self {
            NameMatch::Known(start) => spelling::starts_with(name, start.as_bytes()),
            NameMatch::AnySite { identity, path } => {
                let halves = str::from_utf8(name)
                    .ok()
                    .and_then(|name| locate::split_name(identity, name));
                halves.is_some_and(|(_, stored)| {
                    spelling::starts_with(stored.as_bytes(), path.as_bytes())
                })
            }
        }
    }

    fn of(route: &Route, host: Option<&str>, path: &str) -> Vec<NameMatch> {
        let identity = route.identity.clone();
        match host {
            _ if !route.preserve_host => vec![NameMatch::Known(identity + path)],
            Some(host) => {
                let has_port = host.contains(':') && !host.ends_with(']');
                let name = |(scheme, port)| format!("{identity} {scheme}://{host}{port}{path}");
                SAME_SITE
                    .into_iter()
                    .filter(|(_, port)| !has_port || port.is_empty())
                    .map(|site| NameMatch::Known(name(site)))
                    .collect()
            }
            None => vec![NameMatch::AnySite {
                identity,
                path: path.to_owned(),
            }],
        }
    }
}

/// Routes to one origin share their names. Each repeat would be spelled out for every host again.
fn distinct(mut names: Vec<NameMatch>) -> Vec<NameMatch> {
    names.sort_unstable();
    names.dedup();
    names
}

impl Proxy {
    /// The names under which `url` may be stored. The store adds their other spellings.
    pub fn names_of(self: &Rc<Self>, url: &str) -> Result<Vec<NameMatch>, BadUrl> {
        let (address, setup) = (Address::parse(url)?, self.setup());
        let mut names = Vec::new();
        for located in locate::every(&setup.config, address.site.as_ref(), &address.target)? {
            let context = self.context(&located, HeaderMap::new())?;
            let host = Some(&located.host[..]).filter(|_| located.is_stated);
            names.extend(NameMatch::of(located.route, host, context.origin_path()));
        }
        Ok(distinct(names))
    }

    /// How the names of the URLs that start with `prefix` start.
    pub fn names_under(&self, prefix: &str) -> Result<Vec<NameMatch>, BadUrl> {
        let (address, setup) = (Address::parse(prefix)?, self.setup());
        let under =
            |route| route_under(&setup.config, route, address.site.as_ref(), &address.target);
        let files = |route| files_under(route, address.site.as_ref()?, &address.target);
        let routes = || setup.config.routes.iter();
        let starts = routes().filter_map(under).flatten();
        let starts = Vec::from_iter(starts.chain(routes().filter_map(files)));
        if starts.is_empty() {
            Err(ProxyError::NoRoute.into())
        } else {
            Ok(distinct(starts))
        }
    }
}

impl Engine {
    /// The scopes as names or their starts, with each site that is in use filled in. None if
    /// that makes over `most`. May block.
    pub fn spell_out(
        &self,
        scopes: Vec<NameMatch>,
        most: usize,
    ) -> io::Result<Option<Vec<Vec<u8>>>> {
        let (mut names, mut sites) = (Vec::new(), HashMap::new());
        for scope in scopes {
            match scope {
                NameMatch::Known(name) => names.push(name.into()),
                NameMatch::AnySite { identity, path } => {
                    if !sites.contains_key(&identity) {
                        sites.insert(identity.clone(), self.sites_of(&identity)?);
                    }
                    names.extend(
                        sites[&identity]
                            .iter()
                            .map(|site| format!("{identity} {site}{path}").into()),
                    );
                    names.push((identity + &path).into());
                }
            }
            if names.len() > most {
                return Ok(None);
            }
        }
        Ok(Some(names))
    }

    fn sites_of(&self, identity: &str) -> io::Result<BTreeSet<String>> {
        let mut sites = BTreeSet::new();
        let mut note = |name: &[u8]| {
            let halves = str::from_utf8(name)
                .ok()
                .and_then(|name| locate::split_name(identity, name));
            if let Some((site, _)) =
                halves.filter(|(site, _)| !site.is_empty() && !sites.contains(*site))
            {
                sites.insert(site.to_owned());
            }
        };
        // Fills first, so that one which ends meanwhile is met in the store.
        for fill in self.cache.locks.progress(usize::MAX) {
            note(fill.key.name());
        }
        self.disks.list(
            |name| name.starts_with(identity.as_bytes()),
            |listed| {
                note(listed.name);
                ControlFlow::Continue(())
            },
        )?;
        Ok(sites)
    }
}

fn route_under(
    config: &Config,
    route: &Route,
    site: Option<&Site>,
    prefix: &str,
) -> Option<Vec<NameMatch>> {
    if let Some(site) = site.filter(|site| !locate::is_public(config, site)) {
        return locate::is_origin_of(route, site).then(|| NameMatch::of(route, None, prefix));
    }
    let stated = site.map(|site| &*site.authority);
    let host = stated.map_or_else(|| locate::sample_host(route), str::to_owned);
    let leads_here = |target| {
        locate::route_for(config, &host, target).is_some_and(|found| found.index == route.index)
    };
    if leads_here(prefix) {
        Some(NameMatch::of(route, stated, &route.origin_path(prefix)))
    } else if spelling::starts_with(route.path.as_bytes(), prefix.as_bytes())
        && leads_here(&route.path)
    {
        Some(NameMatch::of(route, stated, route.origin_prefix()))
    } else {
        None
    }
}

/// Where `site` is one of the mirror's file hosts.
fn files_under(route: &Route, site: &Site, prefix: &str) -> Option<NameMatch> {
    let path = (route.mirror.as_ref()?).path_of_file(&site.url(prefix)?, true)?;
    NameMatch::of(route, None, &route.origin_path(&path)).pop()
}
