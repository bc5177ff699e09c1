//! A mirror as `warm` and `clients` see it: where it is reached, and what it stands for.

use std::net::{Ipv4Addr, SocketAddr};

use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::locate::sample_host;
use crate::config::{Config, Listener, Route};
use crate::mirror::Kind;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MirrorSummary {
    /// Its route's.
    pub name: String,
    pub kind: Kind,
    /// Ends in a slash.
    pub path: String,
    /// A name that leads to it, unless any does.
    pub host: Option<String>,
    /// This and the next have no final slash.
    pub public_url: Option<String>,
    pub listener: String,
    /// With its path, which ends in a slash.
    pub origin: String,
    pub file_hosts: Vec<String>,
}

/// The listener that a client on this machine would use.
fn listener_url(listeners: &[Listener]) -> String {
    // Only a balancer speaks the PROXY protocol, and no certificate is likely to name an address.
    let best = listeners
        .iter()
        .min_by_key(|it| (it.proxy_protocol, it.tls));
    let Some(&Listener {
        mut address, tls, ..
    }) = best
    else {
        return "http://localhost".to_owned();
    };
    if address.ip().is_unspecified() {
        address = SocketAddr::from((Ipv4Addr::LOCALHOST, address.port()));
    }
    format!("{}://{address}", if tls { "https" } else { "http" })
}

impl MirrorSummary {
    pub fn all(config: &Config, listeners: &[Listener]) -> Vec<MirrorSummary> {
        let summary = |route: &Route| {
            let mirror = route.mirror.as_ref()?;
            Some(MirrorSummary {
                name: route.name.clone(),
                kind: mirror.kind,
                path: mirror.path.clone(),
                host: (!route.hosts.is_empty()).then(|| sample_host(route)),
                public_url: mirror.public_url.clone(),
                listener: listener_url(listeners),
                origin: mirror.reach.base.to_string(),
                file_hosts: mirror
                    .reach
                    .file_hosts
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
            })
        };
        config.routes.iter().filter_map(summary).collect()
    }

    /// The listener, under the route's host if it has one.
    pub fn direct_site(&self) -> String {
        let Ok(mut url) = Url::parse(&self.listener) else {
            return self.listener.clone();
        };
        if let Some(host) = &self.host {
            // A route's host has been checked.
            let _ = url.set_host(Some(host));
        }
        url[..Position::BeforePath].to_owned()
    }

    /// Where clients find the cache.
    pub fn site(&self) -> String {
        self.public_url
            .clone()
            .unwrap_or_else(|| self.direct_site())
    }

    pub fn base(&self) -> String {
        self.site() + &self.path
    }

    pub fn direct_base(&self) -> String {
        self.direct_site() + &self.path
    }

    /// What images' names start with at a registry whose path lies within the API: `hub/` for `/v2/hub/`.
    pub fn repository_prefix(&self) -> Option<&str> {
        self.path.strip_prefix("/v2/")
    }

    /// The origin's host, and its port if that is not the usual one.
    pub fn origin_authority(&self) -> &str {
        self.origin.split('/').nth(2).unwrap_or_default()
    }
}
