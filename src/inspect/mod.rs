//! What the verbs ask of the proxy. They go through its own routing, keys and rules, and count no hit.
//!
//! `address` reads what was typed, `locate` makes a client's request of it, and `scope` the names that
//! it covers. `stored` describes an object, and `explain` a request's fate. `usual_site`
//! stands in for a host that was not typed.

pub mod address;
pub mod explain;
mod judgement;
mod locate;
mod mirrors;
mod scope;
mod stored;
mod usual_site;

use std::net::Ipv4Addr;
use std::rc::Rc;

use http::header::{ACCEPT, HOST, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request};

pub use locate::BadUrl;
pub use mirrors::MirrorSummary;
pub use scope::NameMatch;
pub use stored::ListedObject;

use crate::proxy::request::inbound::FORWARDED_PROTO;
use crate::proxy::request::route;
use crate::proxy::{Peer, Proxy, ProxyError, RequestContext};
use address::Address;
use locate::Located;

/// Adds the headers that any client would send, unless the user gave them.
pub fn introduce(headers: &mut HeaderMap) {
    let agent = concat!("larder/", env!("CARGO_PKG_VERSION"));
    for (name, value) in [(USER_AGENT, agent), (ACCEPT, "*/*")] {
        headers
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
}

impl Proxy {
    /// The request that a verb's URL and headers stand for. `Host` gives a bare path its host, and
    /// `X-Forwarded-Proto` the scheme where the URL's is a guess, as in a log.
    pub(crate) fn context_for(
        self: &Rc<Self>,
        url: &str,
        mut headers: HeaderMap,
    ) -> Result<RequestContext, BadUrl> {
        let with_host;
        let mut address = Address::parse(url)?;
        if let Some(host) = headers.get(HOST).filter(|_| address.site.is_none()) {
            with_host = format!(
                "http://{}{}",
                String::from_utf8_lossy(host.as_bytes()),
                address.target
            );
            address = Address::parse(&with_host)?;
        }
        let setup = self.setup();
        let mut located = locate::one(&setup.config, &address)?;
        if located.lacks_host() {
            return Err(BadUrl::NeedsHost(located.route.name.clone()));
        }
        if let Some(scheme) = headers.remove(FORWARDED_PROTO) {
            located.https = scheme.as_bytes().eq_ignore_ascii_case(b"https");
        }
        introduce(&mut headers);
        self.context(&located, headers)
    }

    fn context(
        self: &Rc<Self>,
        located: &Located,
        headers: HeaderMap,
    ) -> Result<RequestContext, BadUrl> {
        let (mut request, ()) = Request::new(()).into_parts();
        let (target, host) = (located.target.parse().ok(), located.host.parse().ok());
        let (target, host) = target
            .zip(host)
            .ok_or(ProxyError::BadRequest("the URL is not valid"))?;
        (request.uri, request.headers) = (target, headers);
        request.headers.insert(HOST, host);
        let peer = Peer {
            address: Ipv4Addr::LOCALHOST.into(),
            tls: located.https,
            zero_copy: false,
            is_caught_up: true,
        };
        let mut context = route::route(self, request, &peer)?;
        context.is_internal = true;
        Ok(context)
    }
}
