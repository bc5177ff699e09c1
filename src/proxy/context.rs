//! One routed request, as every later step sees it.

use std::cell::{Cell, OnceCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use http::request::Parts;
use http::{HeaderValue, Method};

use super::engine::Engine;
use super::request::inbound::Hop;
use super::worker::{Lane, Proxy};
use crate::cache::{CacheRequest, RouteCache};
use crate::clock::Timestamp;
use crate::config::{Config, Route, RouteRule};
use crate::derive::Coding;
use crate::metrics::{OriginTrace, RequestLine};
use crate::mirror::{Mirror, Row};
use crate::policy::{self, Answer, Head, RequestDirectives, Requester, Settings};
use crate::store::Store;

pub struct RequestContext {
    pub proxy: Rc<Proxy>,
    pub(super) lane: Rc<Lane>,
    /// Which of the lane's caches has its name.
    pub(super) disk: usize,
    pub rule_index: usize,
    /// In place of the route's, for a path whose readings fall under different rules.
    pub strictest_rule: Option<Box<RouteRule>>,
    /// Already free of all that must not reach the origin, so that `Vary` sees what the origin sees.
    pub request: Parts,
    pub directives: RequestDirectives,
    /// The key's name: the route's identity, then the path and query as the origin gets them.
    pub name: String,
    pub path_start: usize,
    pub client: IpAddr,
    /// False if that is the address of a proxy which could not name its client.
    pub is_client_known: bool,
    /// The client's scheme, as `trusted_proxies` resolves it.
    pub https: bool,
    /// The host that it was routed by, kept only where a `Location` has to be made or compared with it.
    pub host: Option<Box<str>>,
    /// The client's host and scheme, where the route tells them to the origin.
    pub public: Option<Public>,
    /// What a mirror has to know of the client, where it has to know anything.
    pub mirror: Option<Box<MirrorClient>>,
    /// What the client gets text in, under `compress`.
    pub coding: Option<Coding>,
    pub(super) hop: Hop,
    pub zero_copy: bool,
    /// Made by a verb such as `warm`: counts no hit, and its object skips probation.
    pub is_internal: bool,
    /// Until the response takes it.
    pub line: Cell<Option<RequestLine>>,
    /// Unset on a hot hit, which reads no precise clock.
    pub started: Cell<Option<Instant>>,
    /// Unset on a hot hit too.
    pub(super) trace: OnceCell<Rc<OriginTrace>>,
    /// Of the last key looked up.
    pub key_hash: Cell<u64>,
}

#[derive(Clone)]
pub struct Public {
    pub host: HeaderValue,
    pub https: bool,
}

#[derive(Clone, Default)]
pub struct MirrorClient {
    /// The mirror's URL for this client, where links lead.
    pub base: String,
    /// The registry that containerd named.
    pub namespace: Option<HeaderValue>,
    /// It asked by a moving name, which stands for this one.
    pub is_aliased: bool,
}

impl RequestContext {
    /// The same request again, for one that larder makes on its behalf. It has no line in the log.
    pub(super) fn duplicate(&self) -> RequestContext {
        let (mut request, ()) = http::Request::new(()).into_parts();
        (request.method, request.version) = (self.request.method.clone(), self.request.version);
        (request.uri, request.headers) = (self.request.uri.clone(), self.request.headers.clone());
        RequestContext {
            proxy: self.proxy.clone(),
            lane: self.lane.clone(),
            strictest_rule: self.strictest_rule.clone(),
            request,
            name: self.name.clone(),
            host: self.host.clone(),
            public: self.public.clone(),
            mirror: self.mirror.clone(),
            hop: Hop::default(),
            line: Cell::new(None),
            started: self.started.clone(),
            trace: self.trace().clone().into(),
            key_hash: Cell::new(0),
            ..*self
        }
    }

    /// Finds the disk that has its name.
    pub(super) fn place(&mut self) {
        self.disk = (self.engine().disks).place(&self.lane.placement, self.name.as_bytes());
    }

    /// On a mirror: the mirror, this path's row in its table, and the path after the route's prefix.
    pub fn mirrored(&self) -> Option<(&Arc<Mirror>, &'static Row, &str)> {
        let mirror = self.route().mirror.as_ref()?;
        Some((mirror, self.rule().row?, mirror.rest(self.origin_path())))
    }

    /// Whether the client gets other bytes than the origin's, so that only the whole body is of use.
    pub fn is_rewritten(&self) -> bool {
        self.rule().row.is_some_and(|row| row.links.is_some())
    }

    pub fn logged_as(self, line: Option<RequestLine>) -> RequestContext {
        self.line.set(line);
        self
    }

    pub fn start_clock(&self) {
        self.started.set(Some(Instant::now()));
    }

    pub fn trace(&self) -> &Rc<OriginTrace> {
        self.trace.get_or_init(Rc::default)
    }

    pub fn engine(&self) -> &Engine {
        &self.proxy.engine
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.cache().placed.store
    }

    pub fn cache(&self) -> &RouteCache {
        &self.lane.caches[self.disk]
    }

    #[inline]
    pub fn for_cache(&self) -> CacheRequest<'_> {
        CacheRequest {
            cache: self.cache(),
            name: &self.name,
            headers: &self.request.headers,
            directives: &self.directives,
            settings: self.settings(),
            is_head: self.is_head(),
            zero_copy: self.zero_copy,
            is_internal: self.is_internal,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.engine().clock.now()
    }

    pub fn config(&self) -> &Config {
        &self.lane.setup.config
    }

    pub fn route(&self) -> &Route {
        self.lane.route()
    }

    pub fn rule(&self) -> &RouteRule {
        let route = self.route();
        (route.rules.get(self.rule_index))
            .or(self.strictest_rule.as_deref())
            .unwrap_or(&route.cautious)
    }

    pub fn settings(&self) -> &Settings {
        &self.rule().policy
    }

    pub fn is_head(&self) -> bool {
        self.request.method == Method::HEAD
    }

    pub fn origin_path(&self) -> &str {
        &self.name[self.path_start..]
    }

    pub fn requester(&self) -> Requester {
        let query = self.request.uri.query().filter(|_| self.directives.signed);
        Requester::of(
            &self.request.headers,
            self.client,
            query.unwrap_or_default(),
        )
    }

    /// What the client's conditions and range make of an object.
    pub fn answer(&self, head: &Head, length: Option<u64>) -> Answer {
        if self.directives.conditional || self.directives.range {
            policy::answer(&self.request.method, &self.request.headers, head, length)
        } else {
            Answer::Whole
        }
    }
}

impl Drop for RequestContext {
    fn drop(&mut self) {
        self.proxy
            .scratch
            .recycle(std::mem::take(&mut self.request.headers));
    }
}
