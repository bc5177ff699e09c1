//! What a warming run fills.

use std::error::Error;
use std::rc::Rc;

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body::Body;

use super::local::{Fetched, Kept, Wanted};
use crate::policy::Reason;
use crate::proxy::{Proxy, ResponseBody};

#[allow(async_fn_in_trait, reason = "a run stays on one thread")]
pub trait Cache {
    type Request;
    type Body: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>;

    /// An error says why this cache cannot hold `url`.
    fn request(&self, url: &str, headers: HeaderMap) -> Result<Self::Request, String>;

    /// A number that the requests to one origin share.
    fn origin(&self, request: &Self::Request) -> usize;

    /// A refusal that is known without asking the origin.
    fn refusal(&self, request: &Self::Request) -> Option<Reason>;

    /// Contacts no origin. An error says why the cache could not tell.
    async fn kept(&self, request: &Self::Request) -> Result<Option<Kept>, String>;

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

impl Cache for Rc<Proxy> {
    type Request = Wanted;
    type Body = ResponseBody;

    fn request(&self, url: &str, headers: HeaderMap) -> Result<Wanted, String> {
        self.want(url, headers).map_err(|bad| bad.to_string())
    }

    fn origin(&self, request: &Wanted) -> usize {
        request.route()
    }

    fn refusal(&self, request: &Wanted) -> Option<Reason> {
        request.refusal()
    }

    async fn kept(&self, request: &Wanted) -> Result<Option<Kept>, String> {
        request.kept().await.map_err(|failure| failure.to_string())
    }

    async fn fetch(&self, request: &Wanted) -> Fetched {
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
        Some(self.engine.store.stats().capacity)
    }

    fn evictions(&self) -> u64 {
        self.engine.store.stats().evictions
    }
}
