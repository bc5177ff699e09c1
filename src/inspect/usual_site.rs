//! Under `preserve_host`, the site for a URL that names none. Only for requests that store nothing,
//! since a wrong guess would fill the cache with copies that no client asks for.

use std::collections::HashMap;
use std::io;
use std::ops::ControlFlow;
use std::rc::Rc;

use http::HeaderMap;
use http::header::HOST;

use super::address::Address;
use super::introduce;
use super::locate::{self, BadUrl, Located};
use crate::config::{Config, HostPattern};
use crate::proxy::{Engine, Proxy, RequestContext};

/// How many stored names are asked for their site.
const SAMPLE_SIZE: usize = 10_000;

fn lacking_host<'a>(config: &'a Config, url: &str, headers: &HeaderMap) -> Option<Located<'a>> {
    let address = Address::parse(url).ok()?;
    let is_stated = address.site.is_none() && headers.contains_key(HOST);
    let located = locate::one(config, &address).ok()?;
    (located.lacks_host() && !is_stated).then_some(located)
}

impl Proxy {
    /// `url` at the site that most of its route's stored objects have, if it needs one and there is one.
    pub(crate) async fn with_usual_site(&self, url: &str, headers: &HeaderMap) -> String {
        let setup = self.setup();
        let at_usual_site = async {
            let Located { route, target, .. } = lacking_host(&setup.config, url, headers)?;
            let (engine, identity) = (self.engine.clone(), route.identity.clone());
            let site = self.pool().run(move || engine.usual_site(&identity));
            let site = site.ok()?.await.ok()??;
            // Routes to one origin share their names, so the site may be another route's.
            let found = locate::route_for(&setup.config, site.split_once("://")?.1, &target)?;
            (found.index == route.index).then(|| site + &target)
        };
        at_usual_site.await.unwrap_or_else(|| url.to_owned())
    }

    /// As `context_for`, for a sitemap. Its entries name their own site, so where no host is known
    /// it is asked for under the route's, or else the origin's own.
    pub(crate) fn context_for_reading(
        self: &Rc<Self>,
        url: &str,
        mut headers: HeaderMap,
    ) -> Result<RequestContext, BadUrl> {
        let setup = self.setup();
        let Some(mut located) = lacking_host(&setup.config, url, &headers) else {
            return self.context_for(url, headers);
        };
        let route = located.route;
        if route.hosts.is_empty() {
            located.host = String::from_utf8_lossy(route.origin.host.as_bytes()).into_owned();
        }
        let is_real = route.hosts.is_empty()
            || (route.hosts.iter()).any(|host| matches!(host, HostPattern::Exact(_)));
        let found = locate::route_for(&setup.config, &located.host, &located.target);
        if !is_real || found.is_none_or(|found| found.index != route.index) {
            return Err(BadUrl::NeedsHost(route.name.clone()));
        }
        // A site that wants HTTPS would redirect plain HTTP to this same name.
        located.https = true;
        introduce(&mut headers);
        self.context(&located, headers)
    }
}

impl Engine {
    /// May block.
    fn usual_site(&self, identity: &str) -> io::Result<Option<String>> {
        let (mut counts, mut total) = (HashMap::<String, usize>::new(), 0);
        self.disks.list(
            |name| name.starts_with(identity.as_bytes()),
            |listed| {
                let name = str::from_utf8(listed.name).unwrap_or_default();
                let halves = locate::split_name(identity, name);
                if let Some((site, _)) = halves.filter(|(site, _)| !site.is_empty()) {
                    *counts.entry(site.to_owned()).or_default() += 1;
                    total += 1;
                }
                match total {
                    SAMPLE_SIZE => ControlFlow::Break(()),
                    _ => ControlFlow::Continue(()),
                }
            },
        )?;
        let usual = counts.into_iter().find(|(_, count)| count * 2 > total);
        Ok(usual.map(|(site, _)| site))
    }
}
