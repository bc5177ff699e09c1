//! The way a request takes: every state, and every move between them.
//!
//! [`State`] is a client's way. [`FetchState`] is the way of a fetch for the cache, which goes on
//! for its waiters if its client leaves. `docs/architecture.md` draws both.

use std::future::{Ready, ready};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, LocalBoxFuture};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use hyper::body::Incoming;

use super::alias::MovedTag;
use super::context::RequestContext;
use super::decision::{Decision, bypass_reason, decide, decide_on, refusal};
use super::detach::Detachable;
use super::error::ProxyError;
use super::fetch::{Fetch, Reading};
use super::request::inbound::Peer;
use super::request::mirror;
use super::request::route::route;
use super::response::body::Response;
use super::response::cache_status::{CacheStatus, Forward};
use super::response::reply::Reply;
use super::response::{deliver, restricted};
use super::worker::Proxy;
use super::{alias, anonymous, derived, digest, hot, pass, purge, tunnel};
use crate::cache::{
    CacheError, CacheLock, Content, FetchOutcome, Found, InFlight, Lookup, OriginResponse,
    Representation, StoredCopy, Turn, WritePermit, within,
};
use crate::metrics::Outcome;
use crate::mirror::Life;
use crate::origin::{Download, OriginError};
use crate::policy::{self, Reason, RequestKind, Trouble, Why};

/// A request that has been sent round this often stops queueing and fetches for itself.
const MOST_WAITS: u8 = 5;

enum State {
    /// The rule turns it away.
    Refuse(Reason),
    /// The cache has no part in it: the origin gets the request, with its body.
    Bypass(Reason, Option<Incoming>),
    /// This node has yet to apply some of its fleet's purges.
    CatchUp,
    /// A mirror's moving name: a HEAD says for which fixed one it stands.
    Resolve,
    /// Finds what is stored, and decides on it.
    Lookup(Lookup),
    /// Nothing stored will do: takes the cache lock, or queues behind it.
    Lock(Found),
    /// Another request is fetching.
    Wait(Found, Arc<CacheLock>),
    /// The checked join: the origin must admit this very client to that request's fill.
    Check(Found, Arc<InFlight>),
    /// Asks the origin for the cache, with the validators of any stale copy.
    Fetch(Found, WritePermit),
    /// Asks the origin just as the client did, and stores nothing.
    Pass(Reason),
    /// A mirror's new index is arriving. Until it is whole, the stale copy may yet stand in.
    Receive(Representation, CacheStatus),
    /// The origin is in trouble or slow, and the stale copy stands in.
    Stale(Trouble),
    /// Sends the response.
    Deliver(Reply),
}

const SLOW: State = State::Stale(Trouble::Slow);

enum FetchState {
    Send,
    /// The origin answered 304. Does that vouch for the copy?
    Revalidate(HeaderMap),
    /// Any other answer: what becomes of it?
    Judge(OriginResponse),
    /// A mirror's new index replaces the old one only if its links can be rewritten.
    Parse(OriginResponse),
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
        if purge::is_ours(&request.method, || self.setup()) {
            return Either::Right(purge::answer(self.clone(), request, *peer, line).boxed_local());
        }
        let context = match route(self, request, peer) {
            Ok(context) => Rc::new(context.logged_as(line)),
            Err(error) => return Either::Left(ready(self.refuse(&error, line, is_head))),
        };
        let fleet = self.engine.fleet.get();
        let state = if let Some(reason) = refusal(&context) {
            State::Refuse(reason)
        } else if let Some(reason) = bypass_reason(&context, body.is_some()) {
            State::Bypass(reason, body)
        } else if fleet.is_some_and(|fleet| fleet.is_behind(&context.request.headers)) {
            State::CatchUp
        } else if let Some(state) = mirror_state(&context) {
            state
        } else {
            let mut lookup = Lookup::new(context.for_cache());
            match hot::hit(&context, &mut lookup, peer) {
                Some(response) => return Either::Left(ready(response)),
                None => State::Lookup(lookup),
            }
        };
        Either::Right(Flow::new(context).serve(state).boxed_local())
    }
}

/// Where a request to a mirror starts, if not with a lookup.
#[inline]
fn mirror_state(context: &RequestContext) -> Option<State> {
    context.route().mirror.as_ref()?;
    match mirror::is_answered_here(context) {
        true => Some(State::Deliver(Reply::Object(
            mirror::present(context),
            CacheStatus::HIT,
        ))),
        false => alias::is_alias(context).then_some(State::Resolve),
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
    /// How the name was resolved, if by a stale answer. The client is told that, and not of a hit.
    stale_alias: Option<CacheStatus>,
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
            stale_alias: None,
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
                reply => match self.deliver(reply).await {
                    Ok(response) => return response,
                    Err(error) => error,
                },
            };
            // The object's bytes were not to be had, and nothing has been sent yet.
            (self.stale, self.forward) = (None, Forward::Partial);
            state = match error {
                // A damaged or outdated body has been dropped, so this is now a plain miss.
                CacheError::Changed | CacheError::Unavailable if !has_failed => self.look_up(),
                CacheError::Changed
                | CacheError::Unavailable
                | CacheError::BadAnswer(_)
                | CacheError::Refused(_) => State::Pass(Reason::OriginError),
                error => State::Deliver(self.failed(error)),
            };
            has_failed = true;
        }
    }

    /// Checks the body against its digest, or derives the client's from it, where that is called for.
    async fn deliver(&self, mut reply: Reply) -> Result<Response, CacheError> {
        let context = &self.context;
        if context.rule().row.is_some() || context.coding.is_some() {
            reply = match reply {
                Reply::Object(object, status) => match digest::outstanding(context, &object.head) {
                    Some(digest) => {
                        let checking = digest::check_stored(context, object, digest, status);
                        let (object, status) = Box::pin(checking).await?;
                        Reply::Object(object, status)
                    }
                    None => Box::pin(derived::of_object(context, object, status)).await?,
                },
                Reply::Relay(response, status) if context.is_rewritten() => {
                    Box::pin(derived::of_relayed(context, response, status)).await?
                }
                other => other,
            };
        }
        deliver::reply(context, reply).await
    }

    async fn obtain(&mut self, mut state: State) -> Reply {
        loop {
            state = match state {
                State::Refuse(reason) => State::Deliver(restricted::reply(&self.context, reason)),
                State::Bypass(reason, body) => {
                    State::Deliver(Box::pin(self.bypass(reason, body)).await)
                }
                State::CatchUp => Box::pin(self.catch_up()).await,
                State::Resolve => Box::pin(self.resolve()).await,
                State::Lookup(lookup) => match lookup.finish(self.context.for_cache()).await {
                    Ok(found) => self.decide(found),
                    Err(error) => State::Deliver(Reply::Failed(
                        error.into(),
                        CacheStatus::local(Outcome::Miss),
                    )),
                },
                State::Lock(found) => self.lock(found),
                State::Wait(found, lock) => {
                    let patience = self.patience(self.context.now().since(lock.started));
                    let next = within(patience, Box::pin(self.wait(found, lock))).await;
                    next.unwrap_or_else(|| self.stop_waiting())
                }
                State::Check(found, fill) => {
                    let permit = self.own_permit(&found);
                    self.fetch(found, Some(fill.join()), permit).await
                }
                State::Fetch(found, permit) => self.fetch(found, self.candidate(), permit).await,
                State::Pass(reason) => {
                    (within(self.patience(Duration::ZERO), Box::pin(self.pass(reason))).await)
                        .unwrap_or(SLOW)
                }
                State::Stale(trouble) => State::Deliver(match self.candidate() {
                    Some(stale) => {
                        Reply::Object(stale, CacheStatus::covering(trouble, self.forward))
                    }
                    None => self.failed(CacheError::Unavailable),
                }),
                State::Receive(index, status) => Box::pin(self.receive(index, status)).await,
                State::Deliver(reply) => return reply,
            }
        }
    }

    fn start(&self) -> State {
        bypass_reason(&self.context, false)
            .map_or_else(|| self.begin(), |reason| State::Bypass(reason, None))
    }

    fn begin(&self) -> State {
        mirror_state(&self.context).unwrap_or_else(|| self.look_up())
    }

    /// A mirror's query is given up while its origin hangs: npm would wait out its audit.
    async fn bypass(&self, reason: Reason, body: Option<Incoming>) -> Reply {
        let (context, status) = (&self.context, CacheStatus::bypassed(reason));
        let passing = pass::pass(context, body, status);
        if !context.rule().row.is_some_and(|row| row.is_query) {
            return passing.await;
        }
        tokio::select! {
            biased;
            reply = passing => reply,
            () = Box::pin(pass::until_origin_hangs(context)) => {
                Reply::Failed(CacheError::Origin(OriginError::Timeout).into(), status)
            }
        }
    }

    /// Goes on under the fixed name. If the origin gives none, it is asked for the moving one.
    async fn resolve(&mut self) -> State {
        let mut question = Flow::new(Rc::new(alias::question(&self.context)));
        let reply = question.obtain(question.look_up()).await;
        let (status, fields, cache_status) = match &reply {
            Reply::Object(it, cache_status) => (it.head.status, &it.head.headers, cache_status),
            Reply::Relay(it, cache_status) => (it.status(), it.headers(), cache_status),
            // Offline, the moving name may have a copy of its own.
            Reply::Failed(..) if self.context.directives.only_if_cached => return self.look_up(),
            Reply::Failed(..) => return State::Deliver(reply),
        };
        if let Some(fixed) = status
            .is_success()
            .then(|| alias::resolved(&self.context, fields))
            .flatten()
        {
            self.context = Rc::new(fixed);
            self.stale_alias = Some(*cache_status).filter(|it| it.outcome == Outcome::Stale);
            return self.start();
        }
        self.look_up()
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
            _ => self.begin(),
        }
    }

    fn decide(&mut self, found: Found) -> State {
        let (context, request) = (&self.context, self.context.for_cache());
        let decision = decide(context, &found);
        context.key_hash.set(found.key.hash());
        self.forward = decision.forward(&found);
        self.stale = (found.copy.clone()).filter(|_| !matches!(decision, Decision::Miss(_)));
        let cache_status = match decision {
            Decision::Hit => Some(self.stale_alias.unwrap_or(CacheStatus::HIT)),
            Decision::Stale | Decision::StaleWhileRevalidate => Some(CacheStatus::STALE),
            Decision::Paused => Some(CacheStatus::STALE.because(Some(Reason::OriginError))),
            Decision::Revalidate(_) | Decision::Miss(_) => None,
        };
        if let Some((cache_status, copy)) = cache_status.zip(self.candidate()) {
            if decision == Decision::StaleWhileRevalidate {
                self.refresh_in_background(found);
            }
            return State::Deliver(Reply::Object(copy, cache_status));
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
            let error = match request.settings.offline {
                true => CacheError::Offline,
                false => CacheError::NotCached,
            };
            State::Deliver(Reply::Failed(
                error.into(),
                CacheStatus::local(Outcome::Miss),
            ))
        } else if request.directives.no_store {
            State::Pass(Reason::RequestNoStore)
        } else if decision == Decision::Revalidate(Why::Unchecked) {
            // No other client's check is of any use to this one.
            self.fetch_alone(found)
        } else {
            State::Lock(found)
        }
    }

    fn refresh_in_background(&self, found: Found) {
        let is_head_only = (self.stale.as_ref()).is_some_and(|copy| copy.object.is_head_only());
        let kind = if is_head_only {
            RequestKind::Head
        } else {
            RequestKind::Get
        };
        // The answer to `no-store` could not be stored, and would take the stale copy with it.
        if !self.context.directives.no_store
            && let State::Fetch(found, permit) = self.take_lock(found)
        {
            let fetch = Fetch::new(
                &self.context,
                kind,
                found,
                self.candidate(),
                self.forward,
                permit,
            );
            self.context
                .cache()
                .worker
                .spawn(run_fetch(fetch).map(drop));
        }
    }

    fn lock(&mut self, found: Found) -> State {
        let request = self.context.for_cache();
        let is_narrow = request.directives.conditional || request.directives.range;
        match request.hit_for_miss(&found.key) {
            // The parts of a body that is too large may still be kept.
            Some(reason)
                if is_narrow
                    && self.stale.is_none()
                    && !(reason == Reason::TooLarge && request.directives.range) =>
            {
                State::Pass(reason)
            }
            Some(reason @ (Reason::NoStore | Reason::Private))
                if found.copy.is_none() && self.context.lane.has_many_unstorable() =>
            {
                State::Pass(reason)
            }
            None if self.waits_left > 0 => {
                self.waits_left -= 1;
                self.take_lock(found)
            }
            _ => self.fetch_alone(found),
        }
    }

    fn take_lock(&self, found: Found) -> State {
        let request = self.context.for_cache();
        match (request.cache.shared.locks).lock(&request.cache.placed, &found.key, request.now()) {
            Turn::Wait(lock) => State::Wait(found, lock),
            Turn::Fetch(permit) if found.is_current(request.store()) => State::Fetch(found, permit),
            // The fetch that it would have waited for ended while it looked.
            Turn::Fetch(_) => self.look_up(),
        }
    }

    fn fetch_alone(&self, found: Found) -> State {
        let permit = self.own_permit(&found);
        State::Fetch(found, permit)
    }

    fn own_permit(&self, found: &Found) -> WritePermit {
        let request = self.context.for_cache();
        (request.cache.shared.locks).permit(&request.cache.placed, &found.key, request.now())
    }

    /// Under `authorize`, only trouble with its own check lets a client have the stale copy.
    fn stop_waiting(&mut self) -> State {
        if !self.context.directives.authorize {
            return SLOW;
        }
        self.waits_left = 0;
        self.look_up()
    }

    /// Has no deadline of its own: the fetch answers, fails or times out.
    async fn wait(&mut self, found: Found, lock: Arc<CacheLock>) -> State {
        let is_late = lock.outcome.initialized();
        // Only the last write is outstanding, so this request waits for nothing.
        let had_arrived = lock.in_flight().is_some_and(|it| it.has_arrived());
        match lock.outcome.wait().await {
            FetchOutcome::Shared(_) if lock.is_purged(self.context.store()) => self.look_up(),
            // That response has ended, so it serves this request only as a stored one would.
            FetchOutcome::Shared(fill) if had_arrived && !self.is_hit(fill) => {
                fill.until_stored().await;
                self.look_up()
            }
            FetchOutcome::Shared(fill) => self.join(found, fill, is_late, had_arrived),
            FetchOutcome::Confirmed => self.fetch_alone(found),
            FetchOutcome::Failed(_) if self.context.directives.authorize => self.fetch_alone(found),
            // Refused clients would otherwise take the lock in turn, ahead of this one.
            _ if (self.stale.as_ref()).is_some_and(|it| it.object.head.is_private()) => {
                self.fetch_alone(found)
            }
            FetchOutcome::Refused(other) if *other == self.context.requester() => {
                self.fetch_alone(found)
            }
            // Another client's error does not spare this one its own check.
            FetchOutcome::Unshared(status, _)
                if !self.context.directives.authorize && self.covers(Trouble::Status(*status)) =>
            {
                State::Stale(Trouble::Status(*status))
            }
            // The next answer may be stored: it is another client's, or the object's second request.
            FetchOutcome::Unshared(
                _,
                Reason::Authorization
                | Reason::RequestCookie
                | Reason::NotAdmitted
                | Reason::Purged,
            )
            | FetchOutcome::Refused(_)
            | FetchOutcome::Abandoned => self.look_up(),
            FetchOutcome::Unshared(status, reason) if policy::is_lasting(*reason, *status) => {
                self.look_up()
            }
            FetchOutcome::Unshared(..) => self.fetch_alone(found),
            FetchOutcome::Failed(error) => {
                // One hang-up may be the leader's doing. A timeout is not worth waiting out twice.
                let is_final = self.saw_failure || error.status() == StatusCode::GATEWAY_TIMEOUT;
                self.saw_failure = true;
                match self.deliver_or_stale(self.failed(error.clone())) {
                    State::Deliver(_) if !is_final => self.look_up(),
                    next => next,
                }
            }
        }
    }

    /// What a waiter does about the response that another request has shared.
    fn join(
        &mut self,
        found: Found,
        fill: &Arc<InFlight>,
        is_late: bool,
        had_arrived: bool,
    ) -> State {
        let (request, head) = (self.context.for_cache(), &fill.head);
        let (directives, settings, now) = (request.directives, request.settings, request.now());
        let lacks_body = matches!(fill.content, Content::HeadOnly(_)) && !request.is_head;
        if lacks_body || !fill.is_variant_for(request.headers, directives) {
            return self.look_up();
        }
        // A reload shares a fetch that has only just been answered, and no older one.
        let is_reload = directives.no_cache || directives.max_age.is_some();
        let is_too_old =
            is_late && is_reload && head.age(now).as_millis() > 1000 && !self.is_hit(fill);
        if !is_too_old && policy::may_share(directives, head, settings, now) {
            let collapsed = CacheStatus::forwarded(Outcome::Collapsed, self.forward)
                .answered(fill.origin_status);
            let cache_status = if had_arrived {
                CacheStatus::HIT
            } else {
                collapsed
            };
            self.deliver_or_stale(Reply::Object(fill.join(), cache_status))
        } else if policy::may_check(directives, head, settings, now) {
            State::Check(found, fill.clone())
        } else {
            self.waits_left = 0;
            self.look_up()
        }
    }

    fn is_hit(&self, fill: &InFlight) -> bool {
        decide_on(&self.context, &fill.head, u64::MAX, false) == Decision::Hit
    }

    /// If the client leaves, or gets the stale copy first, the fetch goes on by itself.
    async fn fetch(
        &self,
        found: Found,
        candidate: Option<Representation>,
        permit: WritePermit,
    ) -> State {
        let kind = if self.context.is_head() && !self.context.is_rewritten() {
            RequestKind::Head
        } else {
            RequestKind::Get
        };
        let fetch = Fetch::new(&self.context, kind, found, candidate, self.forward, permit);
        let (worker, work) = (
            &self.context.cache().worker,
            Some(run_fetch(fetch).boxed_local()),
        );
        match within(self.patience(Duration::ZERO), Detachable { worker, work }).await {
            Some(Some(State::Deliver(reply))) => self.deliver_or_stale(reply),
            Some(Some(next)) => next,
            Some(None) => self.deliver_or_stale(self.failed(CacheError::Unavailable)),
            None => SLOW,
        }
    }

    async fn pass(&self, reason: Reason) -> State {
        let cache_status =
            CacheStatus::forwarded(Outcome::Miss, self.forward).because(Some(reason));
        let reply = pass::pass(&self.context, None, cache_status).await;
        let has_changed = |answer: &http::Response<Download>| match reason {
            // A 404 or a redirect that has ended must not keep a URL that only gets ranges out of the cache.
            Reason::Status | Reason::NoFreshness => answer.status().is_success(),
            Reason::NoStore | Reason::Private => !policy::forbids_storing(answer.headers()),
            _ => false,
        };
        if matches!(&reply, Reply::Relay(answer, _) if has_changed(answer)) {
            let request = self.context.for_cache();
            request.set_hit_for_miss(&request.key(&[]), None);
            self.context.lane.unstorable.set(0);
        }
        self.deliver_or_stale(reply)
    }

    fn deliver_or_stale(&self, reply: Reply) -> State {
        let moves = || (self.context.rule().row).is_some_and(|row| row.life == Life::Moving);
        match (
            reply.trouble().filter(|trouble| self.covers(*trouble)),
            reply,
        ) {
            (Some(trouble), _) => State::Stale(trouble),
            (None, Reply::Object(index, status))
                if moves() && status.reason.is_none() && self.covers(Trouble::Slow) =>
            {
                State::Receive(index, status)
            }
            (None, reply) => State::Deliver(reply),
        }
    }

    async fn receive(&self, index: Representation, status: CacheStatus) -> State {
        let Some(reader) = &index.reader else {
            return State::Deliver(Reply::Object(index, status));
        };
        match within(self.patience(Duration::ZERO), reader.ended()).await {
            Some(true) => State::Deliver(Reply::Object(index, status)),
            Some(false) => State::Stale(Trouble::Unreachable),
            None => {
                // With no reader, a long body of unknown length would be given up.
                (self.context.cache().worker).spawn(async move {
                    if let Some(reader) = index.reader {
                        let _ = reader.until_stored().await;
                    }
                });
                SLOW
            }
        }
    }

    /// Whether the stale copy may stand in for an origin in this trouble.
    fn covers(&self, trouble: Trouble) -> bool {
        (self.stale.as_ref()).is_some_and(|stale| self.context.may_serve_stale(stale, trouble))
    }

    /// How much longer to wait for a fetch that is `age` old, if the stale copy may then be served.
    fn patience(&self, age: Duration) -> Option<Duration> {
        self.covers(Trouble::Slow).then(|| {
            let waited =
                (self.context.started.get()).map_or(age, |started| started.elapsed().max(age));
            let stale_after = self.context.settings().stale_after;
            // Other clients' requests may hang, and that must not cut this one's check short.
            if self.context.directives.authorize {
                return stale_after.saturating_sub(age);
            }
            // An install asks for a hundred indexes in turn, and must not wait that long for each.
            let left = stale_after.saturating_sub(self.context.lane.client.silence());
            left.max((stale_after / 10).saturating_sub(waited))
                .min(stale_after.saturating_sub(waited))
        })
    }

    fn candidate(&self) -> Option<Representation> {
        self.stale.clone().map(Into::into)
    }

    fn failed(&self, error: CacheError) -> Reply {
        Reply::Failed(
            error.into(),
            CacheStatus::forwarded(Outcome::Miss, self.forward),
        )
    }
}

/// Gives the next state of the fetch's own client.
async fn run_fetch(mut fetch: Fetch) -> State {
    let mut state = FetchState::Send;
    loop {
        state = match state {
            FetchState::Send => match send(&mut fetch).await.map(|response| fetch.read(response)) {
                Ok(Reading::NotModified(fields)) => FetchState::Revalidate(fields),
                Ok(Reading::Other(response)) => FetchState::Judge(*response),
                // Each time it gives up something of its own, so this ends.
                Ok(Reading::AskAgain) => FetchState::Send,
                Ok(Reading::Unusable(error)) => return State::Deliver(fetch.fail(error)),
                Ok(Reading::AskAsClientDid) => return State::Pass(Reason::Status),
                Err(error) => return State::Deliver(fetch.fail(error)),
            },
            FetchState::Revalidate(fields) => match Box::pin(fetch.confirm(fields)).await {
                Some((candidate, update)) => {
                    return State::Deliver(Box::pin(fetch.refresh(candidate, update)).await);
                }
                None => FetchState::Send,
            },
            FetchState::Judge(response) => match fetch.judge(&response) {
                Ok(()) if fetch.replaces_index() => FetchState::Parse(response),
                Ok(()) => FetchState::Store(response),
                Err(reason) => FetchState::Relay(response, reason),
            },
            FetchState::Parse(mut response) => {
                match Box::pin(fetch.check_index(&mut response)).await {
                    Ok(()) => FetchState::Store(response),
                    Err(error) => return State::Deliver(fetch.fail(error)),
                }
            }
            FetchState::Store(response) => match fetch.admit(&response).await {
                Ok(admission) => return State::Deliver(fetch.store(response, admission).await),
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

async fn send(fetch: &mut Fetch) -> Result<http::Response<Download>, CacheError> {
    let answer = fetch.send().await?;
    match fetch.moved_tag(&answer) {
        Some(tag) => Box::pin(follow_tag(tag, answer)).await,
        None => Ok(answer),
    }
}

/// A registry that limits pulls still answers HEAD. So a tag leaves a stored image only once its new
/// manifest has come, and trouble with that counts as the HEAD's own.
async fn follow_tag(
    tag: Box<MovedTag>,
    answer: http::Response<Download>,
) -> Result<http::Response<Download>, CacheError> {
    let MovedTag { old, new } = *tag;
    let found = Lookup::new(old.for_cache()).finish(old.for_cache()).await;
    if !found.is_ok_and(|found| found.copy.is_some()) {
        return Ok(answer);
    }
    let is_trouble = |status| policy::is_trouble(status, &old.directives);
    match obtain(Rc::new(new)).await {
        Reply::Relay(it, _) if is_trouble(it.status()) => Ok(it.map(|_| Download::default())),
        Reply::Object(it, _) if is_trouble(it.head.status) => {
            Err(CacheError::Refused(it.head.status))
        }
        Reply::Failed(ProxyError::Cache(error), _) => Err(error),
        _ => Ok(answer),
    }
}
