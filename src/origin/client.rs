//! A request's way to the origin: credentials, a connection, one retry, redirects.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body;

use super::connection::ExchangeError;
use super::keep_alive::KeepAlivePool;
use super::redirect::{Destination, RedirectChain, Redirects};
use super::silence::Silence;
use super::token::{self, Renewal, Tokens};
use super::upload::Outgoing;
use super::{Download, Origin, OriginError, Upload};

/// A wildcard in `follow_redirects` allows any number of hosts; this many keep their connections.
const MOST_TARGETS: usize = 64;

/// One worker's handle on an origin.
#[derive(Clone)]
pub struct Client(Rc<Shared>);

struct Shared {
    origin: Arc<Origin>,
    pool: Rc<KeepAlivePool>,
    /// Where redirects have led.
    targets: RefCell<HashMap<url::Origin, Rc<KeepAlivePool>>>,
}

impl Client {
    pub fn new(origin: Arc<Origin>) -> Client {
        Client(Rc::new(Shared {
            pool: KeepAlivePool::new(origin.upstream.clone()),
            targets: RefCell::default(),
            origin,
        }))
    }

    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    /// Sends what `make` makes, and calls it again for a retry. The request has an origin-form
    /// target and its `Host`, or the whole URL of a file on one of a mirror's hosts.
    /// On a route with credentials it has passed [`permits`](super::permits).
    pub async fn send(
        &self,
        mut make: impl FnMut() -> Request<Upload>,
    ) -> Result<Response<Download>, OriginError> {
        let origin = &self.0.origin;
        if origin.credentials.is_none() && origin.redirects.is_none() {
            return exchange(&self.0.pool, &mut make).await;
        }
        Box::pin(self.sign_and_follow(make())).await
    }

    /// Whether a request on any worker is waiting for a connection to this origin.
    pub fn is_contended(&self) -> bool {
        self.0.origin.upstream.dialer.cap.waiting() > 0
    }

    /// How long a mirror's origin has answered none of the reads that wait for it. Zero for others.
    pub fn silence(&self) -> Duration {
        (self.0.origin.silence.as_ref()).map_or(Duration::ZERO, Silence::length)
    }

    async fn sign_and_follow(
        &self,
        request: Request<Upload>,
    ) -> Result<Response<Download>, OriginError> {
        let redirects = self.0.origin.redirects.as_ref();
        let Some((redirects, mut chain)) = redirects.and_then(|it| Some((it, it.chain(&request)?)))
        else {
            return self.ask_origin(request).await;
        };
        let mut response = match request.uri().authority() {
            Some(_) => self.hop(redirects, &chain).await?,
            None => {
                let waiting = self.0.origin.silence.as_ref().map(Silence::wait);
                let response = self.ask_origin(request).await?;
                if let Some(waiting) = waiting {
                    waiting.answered();
                }
                response
            }
        };
        while chain.follow(redirects, &response)? {
            // Frees its place under the cap for the next hop.
            drop(response);
            response = self.hop(redirects, &chain).await?;
        }
        chain.adjust(&mut response);
        Ok(response)
    }

    async fn hop(
        &self,
        redirects: &Redirects,
        chain: &RedirectChain,
    ) -> Result<Response<Download>, OriginError> {
        let (request, destination) = chain.request(redirects)?;
        match destination {
            Destination::InScope => return self.ask_origin(request).await,
            Destination::Origin => return exchange(&self.0.pool, copies_of(request)).await,
            Destination::OtherHost => {}
        }
        let is_head = request.method() == Method::HEAD;
        let (pool, mut make) = (self.pool_for(redirects, chain.url()), copies_of(request));
        let response = exchange(&pool, &mut make).await?;
        if !(is_head && response.status() == StatusCode::FORBIDDEN) {
            return Ok(response);
        }
        // A link's signature may hold for GET alone.
        let as_get = || {
            let mut request = make();
            *request.method_mut() = Method::GET;
            request
        };
        Ok(exchange(&pool, as_get).await?.map(|_| Download::default()))
    }

    /// With the route's credentials, or the token that they earn.
    async fn ask_origin(
        &self,
        mut request: Request<Upload>,
    ) -> Result<Response<Download>, OriginError> {
        let origin = &self.0.origin;
        if let Some(credentials) = &origin.credentials {
            credentials.add_to(&mut request);
        }
        let target = request.uri().clone();
        let mut response = match origin.tokens.as_ref().zip(origin.redirects.as_ref()) {
            Some((tokens, redirects)) => self.with_token(tokens, redirects, request).await?,
            None => exchange(&self.0.pool, copies_of(request)).await?,
        };
        if let Some(credentials) = &origin.credentials {
            credentials.screen(target.path(), &mut response)?;
        }
        Ok(response)
    }

    async fn with_token(
        &self,
        tokens: &Tokens,
        redirects: &Redirects,
        request: Request<Upload>,
    ) -> Result<Response<Download>, OriginError> {
        let (origin, slot) = (&self.0.origin, tokens.slot(request.uri().path()));
        let mut make = copies_of(request);
        let mut bearing = |token: Option<&HeaderValue>| {
            let mut request = make();
            if let Some(token) = token {
                request.headers_mut().insert(AUTHORIZATION, token.clone());
            }
            request
        };
        let old = slot.current();
        let mut response = exchange(&self.0.pool, || bearing(old.as_ref())).await?;
        if let Some(service) = token::service(&response) {
            drop(response);
            let getting = slot.renew(old.as_ref(), async {
                let login = origin
                    .credentials
                    .as_ref()
                    .and_then(|it| it.authorization());
                let request = redirects.token_request(&service, login)?;
                let pool = match redirects.is_origin(&service) {
                    true => self.0.pool.clone(),
                    false => self.pool_for(redirects, &service),
                };
                exchange(&pool, copies_of(request)).await
            });
            let renewed = tokio::time::timeout(origin.upstream.dialer.timeout, getting).await;
            response = match renewed.map_err(|_| OriginError::Timeout)?? {
                Renewal::Token(new) => exchange(&self.0.pool, || bearing(Some(&new))).await?,
                Renewal::Refused(refusal) => *refusal,
            };
        }
        // The challenge would send the client for a token of its own, which the mirror drops.
        response.headers_mut().remove(WWW_AUTHENTICATE);
        Ok(response)
    }

    fn pool_for(&self, redirects: &Redirects, url: &url::Url) -> Rc<KeepAlivePool> {
        let mut targets = self.0.targets.borrow_mut();
        if targets.len() > MOST_TARGETS {
            targets.clear();
        }
        let pool = targets.entry(url.origin());
        (pool.or_insert_with(|| KeepAlivePool::new(redirects.upstream(url)))).clone()
    }
}

/// For [`Client::send`]. Only the first copy has the body.
pub fn copies_of(request: Request<Upload>) -> impl FnMut() -> Request<Upload> {
    let (head, mut upload) = request.into_parts();
    move || Request::from_parts(head.clone(), std::mem::take(&mut upload))
}

/// Sends the request. If that is safe and no answer came, it is sent once more: on a new
/// connection if an idle one had gone stale, otherwise to another address.
async fn exchange(
    pool: &Rc<KeepAlivePool>,
    mut make: impl FnMut() -> Request<Upload>,
) -> Result<Response<Download>, OriginError> {
    let mut connection = pool.take().await?;
    let mut unsent: Option<Box<Request<Outgoing>>> = None;
    let mut has_repeated = false;
    loop {
        let (answer, may_repeat) = {
            let request = (unsent.take()).map_or_else(|| Outgoing::frame(make()), |unsent| *unsent);
            let is_repeatable = request.method().is_idempotent() && request.body().is_end_stream();
            (connection.exchange(request), is_repeatable && !has_repeated)
        };
        let failure = match answer.await {
            // Some servers say 408 as they close an idle connection.
            Ok(response)
                if response.status() == StatusCode::REQUEST_TIMEOUT
                    && connection.is_reused
                    && may_repeat =>
            {
                ExchangeError {
                    error: OriginError::HungUp,
                    unsent: None,
                }
            }
            Ok(response) => {
                connection.endpoint.answered();
                return Download::start(response, connection, pool);
            }
            Err(failure) => failure,
        };
        let error = failure.error;
        let was_stale = connection.is_reused && matches!(error, OriginError::HungUp);
        let endpoint = connection.endpoint.clone();
        drop(connection);
        if !error.is_unreachable() {
            return Err(error);
        }
        if !was_stale {
            endpoint.failed(&error);
        }
        unsent = failure.unsent.filter(|_| was_stale);
        if unsent.is_none() && !may_repeat {
            return Err(error);
        }
        has_repeated |= unsent.is_none();
        let failed = (!was_stale).then_some((&endpoint, &error));
        connection = Box::pin(pool.open(failed)).await?;
    }
}
