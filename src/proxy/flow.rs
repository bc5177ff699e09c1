//! The way a request takes: every state, and every move between them.
//!
//! [`State`] is a client's way. [`FetchState`] is the way of a fetch for the cache, which goes on
//! for its waiters if its client leaves. `docs/architecture.md` draws both.

use std::future::{Ready, ready};
use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{Either, LocalBoxFuture};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use hyper::body::Incoming;

use super::context::RequestContext;
use super::decision::{Decision, bypass_reason, decide, decide_on};
use super::detach::Detachable;
use super::fetch::{Fetch, Verdict};
use super::request::inbound::Peer;
use super::request::route::route;
use super::response::body::Response;
use super::response::cache_status::{CacheStatus, Forward};
use super::response::deliver;
use super::response::reply::Reply;
use super::worker::Proxy;
use super::{anonymous, hot, pass, tunnel};
use crate::cache::{
    CacheError, CacheLock, FetchOutcome, Found, InFlight, Lookup, OriginResponse, StoredCopy, Turn,
    WritePermit,
};
use crate::metrics::Outcome;
use crate::policy::{self, Reason, Trouble};
use crate::store::NotAtHand;

/// A request that has been sent round this often stops queueing and fetches for itself.
const MOST_WAITS: u8 = 5;

enum State {
    /// The cache has no part in it: the origin gets the request, with its body.
    Bypass(Reason, Option<Incoming>),
    /// This node has yet to apply some of its fleet's purges.
    CatchUp,
    /// Finds what is stored, and decides on it.
    Lookup(Lookup),
    /// Nothing stored will do: takes the cache lock, or queues behind it.
    Lock(Found),
    /// Another request is fetching.
    Wait(Arc<CacheLock>),
    /// Asks the origin for the cache, with the validators of any stale copy.
    Fetch(Found, WritePermit),
    /// Asks the origin just as the client did, and stores nothing.
    Pass(Reason),
    /// Sends the response.
    Deliver(Reply),
}

enum FetchState {
    Send,
    /// The origin answered 304. Does that vouch for the copy?
    Revalidate(HeaderMap),
    /// Any other answer: what becomes of it?
    Judge(OriginResponse),
    Store(OriginResponse),
    /// It goes to its own client alone.
    Relay(OriginResponse, Reason),
}

/// A hot hit is ready at once, and so pays for no future.
pub type Responding = Either<Ready<Response>, LocalBoxFuture<'static, Response>>;

impl Proxy {
    /// Answers one request. `body` is `None` if the request has none.
    pub fn handle(
        self: &Rc<Self>,
        request: Parts,
        body: Option<Incoming>,
        peer: &Peer,
    ) -> Responding {
        let line = self.request_line(&request, peer);
        let is_head = request.method == http::Method::HEAD;
        let context = match route(self, request, peer) {
            Ok(context) => Rc::new(context.logged_as(line)),
            Err(error) => return Either::Left(ready(self.refuse(&error, line, is_head))),
        };
        let fleet = self.engine.fleet.get();
        let state = if let Some(reason) = bypass_reason(&context, body.is_some()) {
            State::Bypass(reason, body)
        } else if fleet.is_some_and(|fleet| fleet.is_behind(&context.request.headers)) {
            State::CatchUp
        } else {
            let mut lookup = Lookup::new(context.for_cache());
            match hot::hit(&context, &mut lookup, peer) {
                Ok(response) => return Either::Left(ready(response)),
                Err(NotAtHand::OnItsWay) => {
                    return Either::Right(
                        Flow::new(context).serve_soon(lookup, *peer).boxed_local(),
                    );
                }
                Err(NotAtHand::Unknown) => State::Lookup(lookup),
            }
        };
        Either::Right(Flow::new(context).serve(state).boxed_local())
    }
}

/// The response to a request of larder's own.
pub async fn serve(context: Rc<RequestContext>) -> Response {
    let flow = Flow::new(context);
    let state = flow.start();
    flow.serve(state).await
}

/// What such a request obtains, for a caller that does not want the body.
pub async fn obtain(context: Rc<RequestContext>) -> Reply {
    let mut flow = Flow::new(context);
    flow.obtain(flow.start()).await
}

/// One request on its way, with what the states hand on.
struct Flow {
    context: Rc<RequestContext>,
    /// The copy that is being revalidated.
    stale: Option<StoredCopy>,
    forward: Forward,
    waits_left: u8,
    saw_failure: bool,
}

impl Flow {
    fn new(context: Rc<RequestContext>) -> Flow {
        context.start_clock();
        Flow {
            context,
            stale: None,
            forward: Forward::UriMiss,
            waits_left: MOST_WAITS,
            saw_failure: false,
        }
    }

    /// For a record that the kernel has begun to read. On a busy worker, one turn of the event loop
    /// outlasts a fast disk, and spares the post to the pool.
    async fn serve_soon(self, mut lookup: Lookup, peer: Peer) -> Response {
        tokio::task::yield_now().await;
        match hot::hit(&self.context, &mut lookup, &peer) {
            Ok(response) => response,
            Err(_) => Box::pin(self.serve(State::Lookup(lookup))).await,
        }
    }

    async fn serve(mut self, mut state: State) -> Response {
        let mut has_failed = false;
        loop {
            let reply = self.obtain(state).await;
            if let Some(anonymous) = anonymous::twin(&self.context, &reply) {
                (self.context.cache().worker).spawn(async {
                    if let Some(context) = anonymous.await {
                        obtain(context).await;
                    }
                });
            }
            let error = match reply {
                Reply::Relay(response, status)
                    if response.status() == StatusCode::SWITCHING_PROTOCOLS =>
                {
                    return tunnel::switch(&self.context, response, status);
                }
                reply => match deliver::reply(&self.context, reply).await {
                    Ok(response) => return response,
                    Err(error) => error,
                },
            };
            // The object's bytes were not to be had, and nothing has been sent yet.
            (self.stale, self.forward) = (None, Forward::Partial);
            state = match error {
                // A damaged or outdated body has been dropped, so this is now a plain miss.
                CacheError::Changed | CacheError::Unavailable if !has_failed => self.look_up(),
                CacheError::Changed | CacheError::Unavailable | CacheError::BadAnswer(_) => {
                    State::Pass(Reason::OriginError)
                }
                error => State::Deliver(self.failed(error)),
            };
            has_failed = true;
        }
    }

    async fn obtain(&mut self, mut state: State) -> Reply {
        loop {
            state = match state {
                State::Bypass(reason, body) => {
                    let status = CacheStatus::bypassed(reason);
                    State::Deliver(Box::pin(pass::pass(&self.context, body, status)).await)
                }
                State::CatchUp => Box::pin(self.catch_up()).await,
                State::Lookup(lookup) => match lookup.finish(self.context.for_cache()).await {
                    Ok(found) => self.decide(found),
                    Err(error) => State::Deliver(Reply::Failed(
                        error.into(),
                        CacheStatus::local(Outcome::Miss),
                    )),
                },
                State::Lock(found) => self.lock(found),
                State::Wait(lock) => Box::pin(self.wait(lock)).await,
                State::Fetch(found, permit) => self.fetch(found, permit).await,
                State::Pass(reason) => Box::pin(self.pass(reason)).await,
                State::Deliver(reply) => return reply,
            }
        }
    }

    fn start(&self) -> State {
        bypass_reason(&self.context, false)
            .map_or_else(|| self.look_up(), |reason| State::Bypass(reason, None))
    }

    fn look_up(&self) -> State {
        State::Lookup(Lookup::new(self.context.for_cache()))
    }

    /// Waits a little for the purges, and otherwise leaves the store out of it.
    async fn catch_up(&self) -> State {
        match self.context.engine().fleet.get() {
            Some(fleet) if !fleet.catch_up(&self.context.request.headers).await => {
                State::Bypass(Reason::Purged, None)
            }
            _ => self.look_up(),
        }
    }

    fn decide(&mut self, found: Found) -> State {
        let (context, request) = (&self.context, self.context.for_cache());
        let decision = decide(context, &found);
        context.key_hash.set(found.key.hash());
        self.forward = decision.forward(&found);
        self.stale = (found.copy.clone()).filter(|_| !matches!(decision, Decision::Miss(_)));
        let status = match decision {
            Decision::Hit => Some(CacheStatus::HIT),
            Decision::Stale | Decision::StaleWhileRevalidate => Some(CacheStatus::STALE),
            Decision::Revalidate(_) | Decision::Miss(_) => None,
        };
        if let Some((status, copy)) = status.zip(self.stale.clone()) {
            // The answer to `no-store` could not be stored, and would take the stale copy with it.
            if decision == Decision::StaleWhileRevalidate
                && !request.directives.no_store
                && let State::Fetch(found, permit) = self.take_lock(found)
            {
                request
                    .cache
                    .worker
                    .spawn(self.start_fetch(found, permit).map(drop));
            }
            return State::Deliver(Reply::Object(copy.into(), status));
        }
        let lacks_lifetime = |it: &StoredCopy| {
            it.object
                .head
                .lacks_lifetime(request.directives, request.settings)
        };
        if self.waits_left == MOST_WAITS
            && !request.is_internal
            && self.stale.as_ref().is_some_and(lacks_lifetime)
        {
            request.cache.recorder.lacked_lifetime();
        }
        if request.directives.only_if_cached {
            let status = CacheStatus::local(Outcome::Miss);
            State::Deliver(Reply::Failed(CacheError::NotCached.into(), status))
        } else if request.directives.no_store {
            State::Pass(Reason::RequestNoStore)
        } else if context.is_head() {
            State::Pass(Reason::Method)
        } else {
            State::Lock(found)
        }
    }

    fn lock(&mut self, found: Found) -> State {
        let request = self.context.for_cache();
        let hit_for_miss = request.hit_for_miss(&found.key);
        let is_narrow = request.directives.conditional || request.directives.range;
        if let Some(reason) = hit_for_miss.filter(|_| is_narrow && self.stale.is_none()) {
            return State::Pass(reason);
        }
        if hit_for_miss.is_some() || self.waits_left == 0 {
            let permit =
                (request.cache.shared.locks).permit(request.store(), &found.key, request.now());
            return State::Fetch(found, permit);
        }
        self.waits_left -= 1;
        self.take_lock(found)
    }

    fn take_lock(&self, found: Found) -> State {
        let request = self.context.for_cache();
        match (request.cache.shared.locks).lock(request.store(), &found.key, request.now()) {
            Turn::Wait(lock) => State::Wait(lock),
            Turn::Fetch(permit) if found.is_current(request.store()) => State::Fetch(found, permit),
            // The fetch that it would have waited for ended while it looked.
            Turn::Fetch(_) => self.look_up(),
        }
    }

    /// Has no deadline of its own: the fetch answers, fails or times out.
    async fn wait(&mut self, lock: Arc<CacheLock>) -> State {
        let request = self.context.for_cache();
        let is_late = lock.outcome.initialized();
        // Only the last write is outstanding, so this request waits for nothing.
        let had_arrived = lock.in_flight().is_some_and(|it| it.has_arrived());
        match lock.outcome.wait().await {
            FetchOutcome::Shared(_) if lock.is_purged(request.store()) => {}
            FetchOutcome::Shared(it) if !it.is_variant_for(request.headers, request.directives) => {
            }
            // That response has ended, so it serves this request only as a stored one would.
            FetchOutcome::Shared(it) if had_arrived && !self.is_hit(it) => it.until_stored().await,
            FetchOutcome::Shared(it) if self.may_join(it, is_late) => {
                let collapsed = CacheStatus::forwarded(Outcome::Collapsed, self.forward);
                let status = if had_arrived {
                    CacheStatus::HIT
                } else {
                    collapsed.answered(it.origin_status)
                };
                return State::Deliver(Reply::Object(it.join(), status));
            }
            FetchOutcome::Shared(_) | FetchOutcome::Confirmed => self.waits_left = 0,
            FetchOutcome::Unshared(status) => {
                if let Some(reply) = self.stale_for(Trouble::Status(*status)) {
                    return State::Deliver(reply);
                }
            }
            FetchOutcome::Failed(error) => {
                // One hang-up may be the leader's doing. A timeout is not worth waiting out twice.
                let is_final = self.saw_failure || error.status() == StatusCode::GATEWAY_TIMEOUT;
                self.saw_failure = true;
                match self.or_stale(self.failed(error.clone())) {
                    Reply::Failed(..) if !is_final => {}
                    reply => return State::Deliver(reply),
                }
            }
            FetchOutcome::Abandoned => {}
        }
        self.look_up()
    }

    fn is_hit(&self, in_flight: &InFlight) -> bool {
        decide_on(&self.context, &in_flight.head, u64::MAX, false) == Decision::Hit
    }

    fn may_join(&self, in_flight: &InFlight, is_late: bool) -> bool {
        let (request, head) = (self.context.for_cache(), &in_flight.head);
        let is_reload = request.directives.no_cache || request.directives.max_age.is_some();
        // A reload shares a fetch that has only just been answered, and no older one.
        let is_too_old = is_late && is_reload && head.age(request.now()).as_millis() > 1000;
        policy::may_share(request.directives, head, request.settings, request.now())
            && (!is_too_old || self.is_hit(in_flight))
    }

    fn start_fetch(&self, found: Found, permit: WritePermit) -> LocalBoxFuture<'static, State> {
        Box::pin(run_fetch(Fetch::new(
            &self.context,
            found,
            self.stale.clone(),
            self.forward,
            permit,
        )))
    }

    async fn fetch(&self, found: Found, permit: WritePermit) -> State {
        let (worker, work) = (
            &self.context.cache().worker,
            Some(self.start_fetch(found, permit)),
        );
        match (Detachable { worker, work }).await {
            Some(State::Deliver(reply)) => State::Deliver(self.or_stale(reply)),
            Some(next) => next,
            None => State::Deliver(self.or_stale(self.failed(CacheError::Unavailable))),
        }
    }

    async fn pass(&self, reason: Reason) -> State {
        let status = CacheStatus::forwarded(Outcome::Miss, self.forward).because(Some(reason));
        let reply = pass::pass(&self.context, None, status).await;
        // One passing error must not keep a URL that only gets ranges out of the cache.
        if reason == Reason::Status
            && matches!(&reply, Reply::Relay(it, _) if it.status().is_success())
        {
            let request = self.context.for_cache();
            request.set_hit_for_miss(&request.key(&[]), None);
        }
        State::Deliver(self.or_stale(reply))
    }

    fn failed(&self, error: CacheError) -> Reply {
        Reply::Failed(
            error.into(),
            CacheStatus::forwarded(Outcome::Miss, self.forward),
        )
    }

    fn or_stale(&self, reply: Reply) -> Reply {
        (reply.trouble().and_then(|trouble| self.stale_for(trouble))).unwrap_or(reply)
    }

    /// The stale copy, if it may stand in for an origin in this trouble.
    fn stale_for(&self, trouble: Trouble) -> Option<Reply> {
        let stale = (self.stale.as_ref()).filter(|it| self.context.may_serve_stale(it, trouble))?;
        Some(Reply::Object(
            stale.clone().into(),
            CacheStatus::covering(trouble, self.forward),
        ))
    }
}

/// Gives the next state of the fetch's own client.
async fn run_fetch(mut fetch: Fetch) -> State {
    let mut state = FetchState::Send;
    loop {
        state = match state {
            FetchState::Send => match fetch.send().await {
                Ok(response) if fetch.is_not_modified(&response) => {
                    FetchState::Revalidate(response.into_parts().0.headers)
                }
                Ok(response) => match fetch.read(response) {
                    Some(response) => FetchState::Judge(response),
                    None => return State::Pass(Reason::Status),
                },
                Err(error) => return State::Deliver(fetch.fail(error)),
            },
            FetchState::Revalidate(not_modified) => {
                match Box::pin(fetch.confirm(not_modified)).await {
                    Some((copy, update)) => {
                        return State::Deliver(Box::pin(fetch.refresh(copy, update)).await);
                    }
                    None => FetchState::Send,
                }
            }
            FetchState::Judge(response) => match fetch.judge(&response) {
                Verdict::Store => FetchState::Store(response),
                Verdict::Relay(reason) => FetchState::Relay(response, reason),
                Verdict::AskAgain => FetchState::Send,
            },
            FetchState::Store(response) => match fetch.admit(&response).await {
                Ok(admission) => return State::Deliver(fetch.store(response, admission)),
                Err(reason) => FetchState::Relay(response, reason),
            },
            FetchState::Relay(response, reason) => {
                return fetch
                    .relay(response, reason)
                    .map_or(State::Pass(reason), State::Deliver);
            }
        }
    }
}
