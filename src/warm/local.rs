//! Stores a URL for `warm`: a fill like any other, whose body no client reads.

use std::rc::Rc;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;

use crate::cache::{self, CacheError, Content, Lookup, Representation};
use crate::clock::Timestamp;
use crate::inspect::BadUrl;
use crate::metrics::Outcome;
use crate::policy::{self, Head, Reason, Reuse, Vary};
use crate::proxy::response::reply::Reply;
use crate::proxy::{self, Proxy, ProxyError, RequestContext, Response};

/// Reading an unwanted body this small costs less than a new connection.
const WORTH_DRAINING: u64 = 64 << 10;

/// One request of a warming run.
pub struct WarmRequest(Rc<RequestContext>);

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

impl Proxy {
    pub fn want(
        self: &Rc<Self>,
        method: Method,
        url: &str,
        headers: HeaderMap,
    ) -> Result<WarmRequest, BadUrl> {
        let mut context = self.context_for(url, headers)?;
        context.request.method = method;
        // Asked for only when what is stored will not do, so no stale copy may stand in.
        context.directives.no_cache = true;
        Ok(WarmRequest(Rc::new(context)))
    }

    /// Answers for a sitemap or playlist, and stores nothing.
    pub async fn document(
        self: &Rc<Self>,
        url: &str,
        headers: HeaderMap,
        refresh: bool,
    ) -> Result<Response, BadUrl> {
        let mut context = self.context_for(url, headers)?;
        (context.directives.no_store, context.directives.no_cache) = (true, refresh);
        Ok(proxy::serve(Rc::new(context)).await)
    }
}

impl WarmRequest {
    /// Tells one origin from another.
    pub fn route(&self) -> usize {
        self.0.route().index
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What a client would get from the stored copy, at any age.
    pub async fn read(mut self, only_if_cached: bool) -> Result<Response, String> {
        if self.0.is_head() {
            // `only-if-cached` would ask for the body.
            let request = self.0.for_cache();
            let found = Lookup::new(request).finish(request).await;
            let copy = found.map_err(|error| error.to_string())?.copy;
            let mut response = Response::default();
            *response.headers_mut() =
                (copy.ok_or("it has been evicted")?.object.head.headers).clone();
            return Ok(response);
        }
        let directives = &mut Rc::get_mut(&mut self.0)
            .ok_or("it is being fetched")?
            .directives;
        directives.no_cache = false;
        directives.max_stale = Some(u32::MAX);
        directives.only_if_cached = only_if_cached;
        Ok(proxy::serve(self.0).await)
    }

    /// Why nothing is ever stored for it, whatever the origin says.
    pub fn refusal(&self) -> Option<Reason> {
        proxy::bypass_reason(&self.0, false)
    }

    /// What the store has for it. Contacts no origin.
    pub async fn cached(&self) -> Result<Option<CachedObject>, ProxyError> {
        let request = self.0.for_cache();
        let copy = Lookup::new(request).finish(request).await?.copy;
        let object = copy
            .filter(|copy| !copy.content.has_gaps())
            .map(|copy| copy.object);
        Ok(object.map(|it| self.describe(&it.head, it.length(), it.soft_purged)))
    }

    fn describe(&self, head: &Head, length: u64, soft_purged: bool) -> CachedObject {
        let context = &self.0;
        let mut directives = context.directives;
        directives.no_cache = false;
        CachedObject {
            status: head.status,
            length,
            vary: head.vary(),
            lacks_lifetime: head.lacks_lifetime(&directives, context.settings()),
            // A private copy is as warm as it gets, though each client is still checked.
            is_fresh: matches!(
                policy::reuse(
                    &directives,
                    head,
                    context.settings(),
                    soft_purged,
                    context.now(),
                ),
                Reuse::Fresh | Reuse::Revalidate(policy::Why::Unchecked)
            ),
        }
    }

    /// Asks the origin, and resolves once the whole answer is in the store or never will be.
    pub async fn fetch(&self) -> Fetched {
        // A second try follows a part that proved outdated, or a client's range that this joined.
        for _ in 0..2 {
            if let Some(fetched) = self.try_fetch().await {
                return fetched;
            }
        }
        Fetched::Failed(CacheError::Changed.to_string())
    }

    async fn try_fetch(&self) -> Option<Fetched> {
        let (
            Representation {
                head,
                content,
                reader,
            },
            cache_status,
        ) = match proxy::obtain(self.0.clone()).await {
            Reply::Object(object, cache_status) => (object, cache_status),
            Reply::Relay(answer, cache_status) => {
                let error = origins_error(answer.status(), answer.headers(), self.0.now());
                if answer
                    .body()
                    .size_hint()
                    .upper()
                    .is_some_and(|length| length <= WORTH_DRAINING)
                {
                    drop(answer.into_body().collect().await);
                }
                return Some(
                    error.unwrap_or(unstored(cache_status.reason.unwrap_or(Reason::Status))),
                );
            }
            Reply::Failed(ProxyError::Cache(CacheError::Overflow), _) => {
                return Some(Fetched::Refused(Reason::Busy));
            }
            Reply::Failed(error, _) => return Some(Fetched::Failed(error.to_string())),
        };
        let cached = match (cache_status.reason, &content, &reader) {
            (Some(reason), ..) => Err(reason),
            (None, _, Some(reader)) => {
                (reader.until_stored().await).map(|()| reader.stream.is_whole())
            }
            (None, Content::File(file, length), _) => {
                cache::fill_gaps(self.0.clone(), &head, file, *length).await
            }
            (None, ..) => Ok(true),
        };
        match (
            origins_error(head.status, &head.headers, self.0.now()),
            cached,
        ) {
            (Some(error), _) => Some(error),
            (None, Err(reason)) => Some(unstored(reason)),
            (None, Ok(is_whole)) => is_whole.then(|| Fetched::Stored {
                cached: self.describe(&head, content.length().unwrap_or(0), false),
                was_revalidated: cache_status.outcome == Outcome::Revalidated,
            }),
        }
    }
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
