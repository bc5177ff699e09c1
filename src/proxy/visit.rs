//! One routed request, as every later step sees it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use http::request::Parts;
use http::{HeaderValue, Method};

use super::engine::Engine;
use super::worker::{Lane, Proxy};
use crate::clock::Timestamp;
use crate::config::{Config, Route, Rule};
use crate::metrics::RequestLine;
use crate::policy::{self, Answer, Asked, Head, Requester, Reuse, Settings, Why};
use crate::pool::Pool;
use crate::store::{Key, Store};

pub(super) struct Visit {
    pub proxy: Rc<Proxy>,
    pub lane: Rc<Lane>,
    pub rule_index: usize,
    /// In place of the route's, for a path whose readings fall under different rules.
    pub strictest_rule: Option<Box<Rule>>,
    /// Already free of all that must not reach the origin, so that `Vary` sees what the origin sees.
    pub request: Parts,
    pub asked: Asked,
    /// The key's name: the route's identity, then the path and query as the origin gets them.
    pub name: String,
    pub path_start: usize,
    /// The name's own, once it has been needed.
    pub own_key: OnceCell<Key>,
    pub client: IpAddr,
    /// The host that it was routed by, kept only where a `Location` has to be compared with it.
    pub host: Option<Box<str>>,
    /// The client's host and scheme, where the route tells them to the origin.
    pub public: Option<Public>,
    pub hop: Hop,
    pub zero_copy: bool,
    /// Made by `warm`: counts no hit, and its object skips probation.
    pub warming: bool,
    /// Until the response takes it.
    pub line: Cell<Option<RequestLine>>,
    /// Unset on a hot hit, which reads no precise clock.
    pub started: Cell<Option<Instant>>,
    /// Of the last key looked up.
    pub key_hash: Cell<u64>,
}

#[derive(Clone)]
pub(super) struct Public {
    pub host: HeaderValue,
    pub https: bool,
}

/// What the client asked of this hop, in headers that are not forwarded as they came.
#[derive(Default)]
pub struct Hop {
    pub upgrade: Option<(HeaderValue, Cell<Option<hyper::upgrade::OnUpgrade>>)>,
    pub accepts_trailers: bool,
}

impl Visit {
    pub fn logged_as(self, line: Option<RequestLine>) -> Visit {
        self.line.set(line);
        self
    }

    pub fn start_clock(&self) {
        self.started.set(Some(Instant::now()));
    }

    pub fn engine(&self) -> &Engine {
        &self.proxy.engine
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.engine().store
    }

    /// `variant` is empty but for `Vary`.
    pub fn key(&self, variant: &[u8]) -> Cow<'_, Key> {
        let make = || self.store().key(self.name.as_bytes(), variant);
        match variant {
            [] => Cow::Borrowed(self.own_key.get_or_init(make)),
            _ => Cow::Owned(make()),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.engine().clock.now()
    }

    pub fn pool(&self) -> &Pool {
        &self.lane.pool
    }

    pub fn config(&self) -> &Config {
        &self.lane.setup.config
    }

    pub fn route(&self) -> &Route {
        self.lane.route()
    }

    pub fn rule(&self) -> &Rule {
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

    /// Whether an object may serve this request now.
    pub fn reuse(&self, head: &Head, soft_purged: bool) -> Reuse {
        policy::reuse(&self.asked, head, self.settings(), soft_purged, self.now())
    }

    /// The same for a stored object, which cannot answer for bytes that it may have gained since.
    pub fn reuse_stored(&self, head: &Head, length: u64, soft_purged: bool) -> Reuse {
        let reuse = self.reuse(head, soft_purged);
        if !self.asked.range
            || self.asked.only_if_cached
            || matches!(reuse, Reuse::Revalidate(_) | Reuse::Unusable(_))
        {
            return reuse;
        }
        let lifetime = head.lifetime_for(&self.asked, self.settings()).source;
        match policy::reaches_past(&self.request.headers, head, length, lifetime) {
            true => Reuse::Revalidate(Why::Range),
            false => reuse,
        }
    }

    pub fn requester(&self) -> Requester {
        Requester::of(&self.request.headers, self.client)
    }

    /// What the client's conditions and range make of an object.
    pub fn answer(&self, head: &Head, length: Option<u64>) -> Answer {
        if self.asked.conditional || self.asked.range {
            policy::answer(&self.request.method, &self.request.headers, head, length)
        } else {
            Answer::Whole
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.proxy
            .scratch
            .recycle(std::mem::take(&mut self.request.headers));
    }
}
