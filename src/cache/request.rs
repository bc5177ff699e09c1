//! All that the cache knows of a request.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use http::{HeaderMap, Response};

use super::error::CacheError;
use super::marks::UrlMark;
use super::shared::RouteCache;
use crate::clock::Timestamp;
use crate::origin::Download;
use crate::policy::{self, Head, Reason, RequestDirectives, Settings};
use crate::store::{Key, Store};

#[derive(Clone, Copy)]
pub struct CacheRequest<'a> {
    pub cache: &'a RouteCache,
    /// The first part of its key: the route's identity, then the path and query at the origin.
    pub name: &'a str,
    pub headers: &'a HeaderMap,
    pub directives: &'a RequestDirectives,
    pub settings: &'a Settings,
    /// Its body may be sent with `sendfile`.
    pub zero_copy: bool,
    /// Made by a verb such as `warm`: it counts no hit, and its object skips probation.
    pub is_internal: bool,
}

/// A request on whose behalf parts of a body are fetched, also after its client has left.
pub trait Fetcher {
    fn request(&self) -> CacheRequest<'_>;

    /// Sends a GET for its URL, with `fields` in place of the client's conditions and range.
    fn get(&self, fields: HeaderMap) -> LocalBoxFuture<'_, Result<Response<Download>, CacheError>>;
}

impl<'a> CacheRequest<'a> {
    pub fn store(self) -> &'a Arc<Store> {
        &self.cache.shared.store
    }

    pub fn now(self) -> Timestamp {
        self.cache.shared.clock.now()
    }

    pub fn key(self, variant: &[u8]) -> Key {
        self.store().key(self.name.as_bytes(), variant)
    }

    pub fn storability(self, head: &Head) -> Result<(), Reason> {
        policy::storability(self.directives, head, self.settings)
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
