//! What a warming run fills.

use std::rc::Rc;

use http::HeaderMap;

use crate::policy::Reason;
use crate::proxy::{Fetched, Kept, Proxy, Wanted};

#[allow(async_fn_in_trait, reason = "a run stays on one thread")]
pub trait Cache {
    type Request;

    /// An error says why this cache cannot hold `url`.
    fn request(&self, url: &str, headers: HeaderMap) -> Result<Self::Request, String>;

    /// A number that the requests to one origin share.
    fn origin(&self, request: &Self::Request) -> usize;

    /// A refusal that is known without asking the origin.
    fn refusal(&self, request: &Self::Request) -> Option<Reason>;

    /// Contacts no origin.
    async fn kept(&self, request: &Self::Request) -> Option<Kept>;

    async fn fetch(&self, request: &Self::Request) -> Fetched;

    /// In bytes, if it is known.
    fn capacity(&self) -> Option<u64>;

    /// A count that moves whenever anything is evicted.
    fn evictions(&self) -> u64;
}

impl Cache for Rc<Proxy> {
    type Request = Wanted;

    fn request(&self, url: &str, headers: HeaderMap) -> Result<Wanted, String> {
        self.want(url, headers).map_err(|bad| bad.to_string())
    }

    fn origin(&self, request: &Wanted) -> usize {
        request.route()
    }

    fn refusal(&self, request: &Wanted) -> Option<Reason> {
        request.refusal()
    }

    async fn kept(&self, request: &Wanted) -> Option<Kept> {
        request.kept().await
    }

    async fn fetch(&self, request: &Wanted) -> Fetched {
        request.fetch().await
    }

    fn capacity(&self) -> Option<u64> {
        Some(self.engine.store.stats().capacity)
    }

    fn evictions(&self) -> u64 {
        self.engine.store.stats().evictions
    }
}
