//! What a warming run fills.

use std::error::Error;
use std::rc::Rc;

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body::Body;

use super::local::{CachedObject, Fetched, WarmRequest};
use crate::policy::Reason;
use crate::proxy::{Proxy, ResponseBody};

#[allow(async_fn_in_trait, reason = "a run stays on one thread")]
pub trait Destination {
    type Request;
    type Body: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>;

    /// An error says why this cache cannot hold `url`.
    fn request(&self, url: &str, headers: HeaderMap) -> Result<Self::Request, String>;

    /// A number that the requests to one origin share.
    fn origin(&self, request: &Self::Request) -> usize;

    /// A refusal that is known without asking the origin.
    fn refusal(&self, request: &Self::Request) -> Option<Reason>;

    /// Contacts no origin. An error says why the cache could not tell.
    async fn cached(&self, request: &Self::Request) -> Result<Option<CachedObject>, String>;

    async fn fetch(&self, request: &Self::Request) -> Fetched;

    /// The answer for a sitemap or playlist. Reading it stores nothing.
    async fn document(
        &self,
        url: &str,
        headers: HeaderMap,
        refresh: bool,
    ) -> Result<Response<Self::Body>, String>;

    /// In bytes, if it is known.
    fn capacity(&self) -> Option<u64>;

    /// A count that moves whenever anything is evicted.
    fn evictions(&self) -> u64;
}

impl Destination for Rc<Proxy> {
    type Request = WarmRequest;
    type Body = ResponseBody;

    fn request(&self, url: &str, headers: HeaderMap) -> Result<WarmRequest, String> {
        self.want(url, headers).map_err(|bad| bad.to_string())
    }

    fn origin(&self, request: &WarmRequest) -> usize {
        request.route()
    }

    fn refusal(&self, request: &WarmRequest) -> Option<Reason> {
        request.refusal()
    }

    async fn cached(&self, request: &WarmRequest) -> Result<Option<CachedObject>, String> {
        request
            .cached()
            .await
            .map_err(|failure| failure.to_string())
    }

    async fn fetch(&self, request: &WarmRequest) -> Fetched {
        request.fetch().await
    }

    async fn document(
        &self,
        url: &str,
        headers: HeaderMap,
        refresh: bool,
    ) -> Result<Response<ResponseBody>, String> {
        let answer = Proxy::document(self, url, headers, refresh).await;
        answer.map_err(|bad| bad.to_string())
    }

    fn capacity(&self) -> Option<u64> {
        Some(self.engine.disks.stats().capacity)
    }

    fn evictions(&self) -> u64 {
        self.engine.disks.stats().evictions
    }
}
