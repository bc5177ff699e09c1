//! All that the cache knows of a request.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use http::{HeaderMap, Response, StatusCode};

use super::entry::Object;
use super::error::CacheError;
use super::marks::UrlMark;
use super::shared::RouteCache;
use crate::clock::Timestamp;
use crate::origin::Download;
use crate::policy::{self, Head, Reason, RequestDirectives, Settings};
use crate::store::{Demand, Key, Store};

/// An error that names no pause causes a short one, if this many came in the time before it.
const ERRORS_BEFORE_PAUSE: u8 = 2;
const SHORT_PAUSE: Duration = Duration::from_secs(2);
const TROUBLE_MEMORY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct CacheRequest<'a> {
    pub cache: &'a RouteCache,
    /// The first part of its key: the route's identity, then the path and query at the origin.
    pub name: &'a str,
    pub headers: &'a HeaderMap,
    pub directives: &'a RequestDirectives,
    pub settings: &'a Settings,
    pub is_head: bool,
    /// Its body may be sent with `sendfile`.
    pub zero_copy: bool,
    /// Made by a verb such as `warm`: it counts no hit, and its object skips probation.
    pub is_internal: bool,
}

/// A request on whose behalf parts of a body are fetched, also after its client has left.
pub trait Fetcher {
    /// A fill has given up storing its body.
    fn stopped_storing(&self, _: Reason) {}

    fn request(&self) -> CacheRequest<'_>;

    /// Whether another request is waiting for a connection to its origin.
    fn is_origin_contended(&self) -> bool;

    /// Sends a GET for its URL, with `fields` in place of the client's conditions and range.
    fn get(&self, fields: HeaderMap) -> LocalBoxFuture<'_, Result<Response<Download>, CacheError>>;

    /// Under `authorize`, has the origin check this client again before it is served.
    fn doubt(&self) {}
}

impl<'a> CacheRequest<'a> {
    pub fn store(self) -> &'a Arc<Store> {
        &self.cache.placed.store
    }

    pub fn now(self) -> Timestamp {
        self.cache.shared.clock.now()
    }

    pub fn key(self, variant: &[u8]) -> Key {
        self.store().key(self.name.as_bytes(), variant)
    }

    /// What a fill on its behalf is for.
    pub(super) fn demand(self, is_part: bool) -> Demand {
        match (self.is_internal, is_part) {
            (true, _) => Demand::Warm,
            (false, true) => Demand::Part,
            (false, false) => Demand::Whole,
        }
    }

    pub fn storability(self, head: &Head) -> Result<(), Reason> {
        policy::storability(self.directives, head, self.settings)
    }

    /// Call with the length of each piece of a body, which counts if it came from the origin.
    pub fn note_read(self, download: &mut Download, length: usize) {
        if !download.is_local() {
            self.cache.recorder.origin_bytes(length as u64);
        }
        download.note_read(length, self.store().buffers());
    }

    /// A 206 to `If-Range` may leave out headers, but what it does say still counts.
    pub(super) fn may_store_part(self, headers: &HeaderMap) -> bool {
        let head = Head::new(
            StatusCode::OK,
            headers.clone(),
            self.directives,
            self.now(),
            self.now(),
        );
        matches!(self.storability(&head), Ok(()) | Err(Reason::NoFreshness))
    }

    /// Pauses the refreshes of a copy for as long as the origin asks, or briefly if it keeps failing.
    pub fn back_off(self, object: &Object, retry_after: Option<Duration>) {
        let (marks, now) = (&self.cache.shared.marks, self.now());
        let error = |count| UrlMark::Troubled(object.version.key().hash(), count);
        let mut earlier = 0..ERRORS_BEFORE_PAUSE;
        let keeps_failing = earlier.clone().all(|count| self.is_marked(error(count)));
        if let Some(pause) = retry_after.or(keeps_failing.then_some(SHORT_PAUSE)) {
            marks.set_for(self.pause_mark(object), None, pause, now);
        }
        if let Some(count) = earlier.find(|count| !self.is_marked(error(*count))) {
            marks.set_for(error(count), None, TROUBLE_MEMORY, now);
        }
    }

    pub fn is_paused(self, object: &Object) -> bool {
        self.is_marked(self.pause_mark(object))
    }

    fn pause_mark(self, object: &Object) -> UrlMark<'a> {
        UrlMark::Paused {
            key: object.version.key().hash(),
            personal: self.directives.credentials || self.directives.cookie,
            soft_purged: object.soft_purged,
        }
    }

    pub fn mark(self, mark: UrlMark) {
        self.cache.shared.marks.set(mark, None, self.now());
    }

    pub fn is_marked(self, mark: UrlMark) -> bool {
        self.cache.shared.marks.has(mark, self.now())
    }

    pub fn unmark(self, mark: UrlMark) {
        self.cache.shared.marks.clear(mark, self.now());
    }

    /// Why the last answer to a request like this one was not stored, if that is remembered.
    pub fn hit_for_miss(self, key: &Key) -> Option<Reason> {
        let mark = UrlMark::hit_for_miss(key, self.directives);
        self.cache.shared.marks.reason(mark, self.now())
    }

    /// `None` forgets it.
    pub fn set_hit_for_miss(self, key: &Key, reason: Option<Reason>) {
        let mark = UrlMark::hit_for_miss(key, self.directives);
        match reason {
            Some(_) => self.cache.shared.marks.set(mark, reason, self.now()),
            None => self.unmark(mark),
        }
    }
}
