//! This process's own cache as a destination. A URL is stored by a fill like any other, whose body no client reads.

use std::rc::Rc;

use http::{HeaderMap, Method};
use http_body::Body;
use http_body_util::BodyExt;

use super::destination::{CachedObject, Destination, Fetched, origins_error, unstored};
use crate::cache::{self, CacheError, Content, Lookup, Representation};
use crate::metrics::Outcome;
use crate::policy::{self, Head, Reason, Reuse};
use crate::proxy::response::reply::Reply;
use crate::proxy::{self, Proxy, ProxyError, RequestContext, Response, ResponseBody};
use crate::store::{Purge, Target};

/// Reading an unwanted body this small costs less than a new connection.
const WORTH_DRAINING: u64 = 64 << 10;

/// One request of a warming run.
pub struct WarmRequest(Rc<RequestContext>);

impl WarmRequest {
    /// What a client would get from the stored copy, at any age.
    async fn read(mut self, only_if_cached: bool) -> Result<Response, String> {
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

    /// What the store has for it. Contacts no origin.
    async fn cached(&self) -> Result<Option<CachedObject>, ProxyError> {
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
    async fn fetch(&self) -> Fetched {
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

impl Destination for Rc<Proxy> {
    type Request = WarmRequest;
    type Body = ResponseBody;

    fn request(
        &self,
        method: Method,
        url: &str,
        headers: HeaderMap,
    ) -> Result<WarmRequest, String> {
        let mut context = self
            .context_for(url, headers)
            .map_err(|bad| bad.to_string())?;
        context.request.method = method;
        // Asked for only when what is stored will not do, so no stale copy may stand in.
        context.directives.no_cache = true;
        Ok(WarmRequest(Rc::new(context)))
    }

    fn origin(&self, request: &WarmRequest) -> usize {
        request.0.route().index
    }

    fn refusal(&self, request: &WarmRequest) -> Option<Reason> {
        proxy::bypass_reason(&request.0, false)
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

    async fn with_site(&self, url: &str, headers: &HeaderMap) -> String {
        self.with_usual_site(url, headers).await
    }

    async fn document(
        &self,
        url: &str,
        headers: HeaderMap,
        refresh: bool,
    ) -> Result<Response, String> {
        let context = self.context_for_reading(url, headers);
        let mut context = context.map_err(|bad| bad.to_string())?;
        (context.directives.no_store, context.directives.no_cache) = (true, refresh);
        Ok(proxy::serve(Rc::new(context)).await)
    }

    async fn read(&self, request: WarmRequest, only_if_cached: bool) -> Result<Response, String> {
        request.read(only_if_cached).await
    }

    async fn discard(&self, request: &WarmRequest) -> Result<(), String> {
        let (disks, targets) = (
            self.engine.disks.clone(),
            vec![Target::Name(request.0.name[..].into())],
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
