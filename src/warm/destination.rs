//! What a warming run fills.

use std::error::Error;
use std::rc::Rc;

use bytes::Bytes;
use http::{HeaderMap, Method, Response};
use http_body::Body;

use super::local::{CachedObject, Fetched, WarmRequest};
use crate::policy::Reason;
use crate::proxy::{Proxy, ResponseBody};
use crate::store::{Purge, Target};

#[allow(async_fn_in_trait, reason = "a run stays on one thread")]
pub trait Destination {
    type Request;
    type Body: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>;

    /// An error says why this cache cannot hold `url`.
    fn request(
        &self,
        method: Method,
        url: &str,
        headers: HeaderMap,
    ) -> Result<Self::Request, String>;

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

    /// What a client would get from the stored copy, at any age.
    async fn read(
        &self,
        request: Self::Request,
        only_if_cached: bool,
    ) -> Result<Response<Self::Body>, String>;

    /// Purges what is stored, durably.
    async fn discard(&self, request: &Self::Request) -> Result<(), String>;

    /// Does long work where it holds up no other request.
    async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, String>;

    /// In bytes, if it is known.
    fn capacity(&self) -> Option<u64>;

    /// A count that moves whenever anything is evicted.
    fn evictions(&self) -> u64;
}

impl Destination for Rc<Proxy> {
    type Request = WarmRequest;
    type Body = ResponseBody;

    fn request(
        &self,
        method: Method,
        url: &str,
        headers: HeaderMap,
    ) -> Result<WarmRequest, String> {
        self.want(method, url, headers)
            .map_err(|bad| bad.to_string())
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

    async fn read(
        &self,
        request: WarmRequest,
        only_if_cached: bool,
    ) -> Result<Response<ResponseBody>, String> {
        request.read(only_if_cached).await
    }

    async fn discard(&self, request: &WarmRequest) -> Result<(), String> {
        let (disks, targets) = (
            self.engine.disks.clone(),
            vec![Target::Name(request.name().into())],
        );
        let purged = self.compute(move || {
            disks.purge_uncounted(&Purge {
                targets,
                soft: false,
            })
        });
        purged.await?.map_err(|error| error.to_string())
    }

    async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, String> {
        let posted = self
            .pool()
            .run(|| Ok(work()))
            .map_err(|overflow| overflow.to_string())?;
        posted.await.map_err(|error| error.to_string())
    }

    fn capacity(&self) -> Option<u64> {
        Some(self.engine.disks.stats().capacity)
    }

    fn evictions(&self) -> u64 {
        self.engine.disks.stats().evictions
    }
}
