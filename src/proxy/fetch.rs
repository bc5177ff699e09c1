//! The steps of one fetch for the cache. `flow` puts them in order.

use std::rc::Rc;

use http::header::{HeaderMap, IF_RANGE, RANGE};
use http::{Method, Response, StatusCode};

use super::context::RequestContext;
use super::request::outbound;
use super::response::cache_status::{CacheStatus, Forward};
use super::response::reply::Reply;
use crate::cache::{
    self, CacheError, FetchOutcome, Found, HeadRef, InFlight, OriginResponse, Representation,
    StoredCopy, UrlMark, WritePermit,
};
use crate::clock::Timestamp;
use crate::metrics::Outcome;
use crate::origin::Download;
use crate::policy::{self, Answer, ByteRange, Reason, Trouble, Update};

pub(super) struct Fetch {
    context: Rc<RequestContext>,
    found: Found,
    /// What a 304 would admit the client to.
    stale: Option<StoredCopy>,
    /// The client's, widened to whole chunks.
    range: Option<ByteRange>,
    forward: Forward,
    permit: WritePermit,
    requested: Timestamp,
    is_conditional: bool,
}

/// What a fetch has made of the origin's response.
pub(super) enum Verdict {
    Store,
    /// For its own client alone.
    Relay(Reason),
    /// A part that could not be joined to others. The range has been given up.
    AskAgain,
}

impl Fetch {
    pub fn new(
        context: &Rc<RequestContext>,
        found: Found,
        mut stale: Option<StoredCopy>,
        forward: Forward,
        permit: WritePermit,
    ) -> Fetch {
        let request = context.for_cache();
        // A purge between the lookup and the permit would escape both.
        stale.take_if(|stale| !request.store().is_current(&stale.object.version));
        let is_ranged =
            request.directives.range && !request.is_marked(UrlMark::WholeOnly(request.name));
        let range = is_ranged.then(|| policy::requested_range(request.headers));
        Fetch {
            context: context.clone(),
            found,
            stale,
            range: range.flatten().map(cache::chunk_aligned),
            forward,
            permit,
            requested: Timestamp::default(),
            is_conditional: false,
        }
    }

    pub async fn send(&mut self) -> Result<Response<Download>, CacheError> {
        self.requested = self.context.now();
        let mut response = outbound::read(&self.context, Method::GET, |headers| {
            self.is_conditional = (self.stale.as_ref())
                .is_some_and(|stale| stale.object.head.add_conditionals(headers));
            if let Some(range) = self.range {
                headers.insert(RANGE, range.into());
            }
        })
        .await?;
        if self.range.is_some() {
            cache::read_part_as_206(&mut response);
        }
        Ok(response)
    }

    pub fn fail(mut self, error: CacheError) -> Reply {
        self.permit.release(FetchOutcome::Failed(error.clone()));
        Reply::Failed(
            error.into(),
            CacheStatus::forwarded(Outcome::Miss, self.forward),
        )
    }

    pub fn is_not_modified(&self, response: &Response<Download>) -> bool {
        response.status() == StatusCode::NOT_MODIFIED && self.is_conditional
    }

    /// The copy and its new head, if the 304 vouches for it. The next request has no validators.
    pub async fn confirm(&mut self, not_modified: HeaderMap) -> Option<(StoredCopy, Update)> {
        let (context, stale) = (&self.context, self.stale.take()?);
        let head = &stale.object.head;
        let is_proved = !head.needs_check(&context.directives, context.settings())
            || head.is_proved_by(&not_modified, || context.requester());
        let update = head.updated(
            not_modified,
            &context.directives,
            self.requested,
            context.now(),
        );
        // Under other `Vary` fields it would belong to another key.
        let update = update.filter(|update| update.head.vary() == head.vary())?;
        if !is_proved {
            let own = outbound::read(context, Method::HEAD, |_| {}).await.ok()?;
            (head.is_described_by(own.status(), own.headers(), stale.object.length()))
                .then_some(())?;
        }
        Some((stale, update))
    }

    pub async fn refresh(
        mut self,
        StoredCopy { object, content }: StoredCopy,
        update: Update,
    ) -> Reply {
        let context = self.context.clone();
        let (request, status) = (context.for_cache(), StatusCode::NOT_MODIFIED);
        let updated = InFlight::new(
            update.head,
            content,
            status,
            request.headers,
            request.directives,
        );
        let mut refusal = request.storability(&updated.head).err();
        if let Some(reason) = refusal {
            self.refuse(status, reason);
        } else if updated.head.is_always_checked(request.settings) {
            // The next client gets a 304 of its own, and must not see this one's fields.
            self.permit.release(FetchOutcome::Confirmed);
        } else {
            let writing = cache::refresh(
                request,
                &mut self.permit,
                &object,
                &updated,
                update.only_dates_moved,
            );
            refusal = writing.await.err();
        }
        let status = CacheStatus::forwarded(Outcome::Revalidated, self.forward).answered(status);
        let (content, head) = (updated.content.clone(), HeadRef::InFlight(updated));
        Reply::Object(
            Representation {
                head,
                content,
                reader: None,
            },
            status.because(refusal),
        )
    }

    /// `None` if the response does not hold what the client asked for.
    pub fn read(&mut self, response: Response<Download>) -> Option<OriginResponse> {
        let (request, status) = (self.context.for_cache(), response.status());
        // The client's conditions come before its range, and the origin has not seen them.
        let is_premature = status == StatusCode::RANGE_NOT_SATISFIABLE
            && (request.directives.conditional || request.headers.contains_key(IF_RANGE));
        let response = OriginResponse::new(request, response, self.range.is_some(), self.requested);
        let Some(mut response) = response.filter(|_| !is_premature) else {
            self.refuse(status, Reason::Status);
            return None;
        };
        response.head.note_requester(|| self.context.requester());
        Some(response)
    }

    pub fn judge(&mut self, response: &OriginResponse) -> Verdict {
        let (request, status) = (self.context.for_cache(), response.status);
        let is_refused = request.directives.is_refused_by(status)
            && (self.found.copy.as_ref()).is_some_and(|old| old.object.head.status.is_success());
        if is_refused {
            (request.cache).warn(format_args!(
                "the origin answers {status} to larder's own credentials"
            ));
        }
        let is_covered = |stale| self.context.may_serve_stale(stale, Trouble::Status(status));
        if is_refused || self.stale.as_ref().is_some_and(is_covered) {
            return Verdict::Relay(Reason::OriginError);
        }
        match response.storability(request) {
            Err(Reason::ContentRange) if self.range.is_some() && status == StatusCode::OK => {}
            Err(reason) => return Verdict::Relay(reason),
            Ok(()) if response.part.is_none() || response.head.strong_validator().is_some() => {
                return Verdict::Store;
            }
            Ok(()) => request.mark(UrlMark::WholeOnly(request.name)),
        }
        self.range = None;
        Verdict::AskAgain
    }

    pub async fn admit(&mut self, response: &OriginResponse) -> Result<cache::Admission, Reason> {
        cache::admit(
            self.context.for_cache(),
            response,
            &self.found,
            &mut self.permit,
        )
        .await
    }

    pub fn store(self, response: OriginResponse, admission: cache::Admission) -> Reply {
        let request = self.context.for_cache();
        self.context.key_hash.set(admission.key.hash());
        request.set_hit_for_miss(&self.found.key, None);
        request.unmark(UrlMark::Refetched(request.name));
        // Left where it is, the old copy would hide the new one.
        if let Some(old) = (self.found.copy.as_ref()).filter(|_| self.found.key != admission.key) {
            request.store().remove(&old.object.version);
        }
        let status = CacheStatus::forwarded(Outcome::Miss, self.forward).answered(response.status);
        Reply::Object(
            cache::start_fill(self.context, response, Some((admission, self.permit))),
            status,
        )
    }

    /// `None` if the response does not hold what the client asked for.
    pub fn relay(mut self, response: OriginResponse, reason: Reason) -> Option<Reply> {
        self.refuse(response.status, reason);
        let directives = &self.context.directives;
        // Only the origin can say which bytes of what these are.
        if reason == Reason::ContentRange && (directives.range || directives.conditional) {
            return None;
        }
        let status = CacheStatus::forwarded(Outcome::Miss, self.forward);
        let status = status.answered(response.status).because(Some(reason));
        match (
            self.context.answer(&response.head, response.length),
            &response.part,
        ) {
            (Answer::Whole, None) => Some(Reply::Relay(response.into_response(), status)),
            (Answer::Whole, Some(_)) => None,
            (Answer::Range(range), Some(part))
                if range.start < part.start || range.end > part.end =>
            {
                None
            }
            _ => Some(Reply::Object(
                cache::start_fill(self.context, response, None),
                status,
            )),
        }
    }

    /// Releases the waiters, having noted whether they should queue again.
    fn refuse(&mut self, status: StatusCode, reason: Reason) {
        let request = self.context.for_cache();
        if !matches!(
            reason,
            Reason::NotAdmitted | Reason::Purged | Reason::OriginError
        ) {
            request.set_hit_for_miss(&self.found.key, Some(reason));
        }
        // The origin has moved on, so the old copy must not come back as stale. An error, or what
        // one user is told, says nothing about it.
        let is_superseded = matches!(status.as_u16(), 200..400 | 404 | 410)
            && !(request.directives.credentials || request.directives.cookie);
        if let Some(old) = self.found.copy.as_ref().filter(|_| is_superseded) {
            request.store().remove(&old.object.version);
        }
        self.permit.release(FetchOutcome::Unshared(status));
    }
}
