//! What a warming run fills.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Response, StatusCode};
use http_body::Body;

use crate::clock::Timestamp;
use crate::policy::{self, Reason, Vary};

/// A whole object in the store.
pub struct CachedObject {
    pub status: StatusCode,
    pub length: u64,
    pub vary: Option<Vary>,
    pub is_fresh: bool,
    /// `default_ttl` would make it fresh.
    pub lacks_lifetime: bool,
}

pub enum Fetched {
    Stored {
        cached: CachedObject,
        was_revalidated: bool,
    },
    Refused(Reason),
    /// 429 or 503, with its `Retry-After`.
    Busy(StatusCode, Option<Duration>),
    /// The origin's own error, such as a 404.
    Status(StatusCode),
    Failed(String),
}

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

    /// `url`, with a site if the cache needs one and can tell which.
    async fn with_site(&self, url: &str, _headers: &HeaderMap) -> String {
        url.to_owned()
    }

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

pub fn origins_error(status: StatusCode, headers: &HeaderMap, now: Timestamp) -> Option<Fetched> {
    match status.as_u16() {
        429 | 503 => Some(Fetched::Busy(status, policy::retry_after(headers, now))),
        400.. => Some(Fetched::Status(status)),
        _ => None,
    }
}

pub fn unstored(reason: Reason) -> Fetched {
    match reason {
        Reason::CutShort | Reason::OriginError => Fetched::Failed(reason.meaning().to_owned()),
        _ => Fetched::Refused(reason),
    }
}
