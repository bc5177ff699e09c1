//! The steps of one fetch for the cache. `flow` puts them in order.

use std::rc::Rc;

use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap, HeaderValue, IF_RANGE, RANGE};
use http::{Method, Response, StatusCode};

use super::alias::{self, MovedTag};
use super::context::RequestContext;
use super::derived;
use super::request::outbound;
use super::response::cache_status::{CacheStatus, Forward};
use super::response::reply::Reply;
use crate::cache::{
    self, Admission, CacheError, FetchOutcome, Found, HeadRef, InFlight, OriginResponse,
    Representation, UrlMark, WritePermit,
};
use crate::clock::Timestamp;
use crate::metrics::Outcome;
use crate::origin::Download;
use crate::policy::{
    self, Answer, ByteRange, CopyKind, Effect, Head, OriginAnswer, Reason, RequestKind, Sameness,
    Trouble, Update,
};

pub(super) struct Fetch {
    context: Rc<RequestContext>,
    kind: RequestKind,
    found: Found,
    /// What a 304 would admit the client to: the stale copy, or a fill under way.
    candidate: Option<Representation>,
    /// The client's, widened to whole chunks.
    range: Option<ByteRange>,
    forward: Forward,
    permit: WritePermit,
    requested: Timestamp,
    is_conditional: bool,
    /// Its candidate was a fill under way, which others are still to join.
    is_check: bool,
    /// We asked for gzip in the hope of an index, and got something else.
    wants_identity: bool,
}

/// What a fetch makes of the origin's response.
pub(super) enum Reading {
    /// A 304, or a HEAD's answer that names the candidate's version.
    NotModified(HeaderMap),
    Other(Box<OriginResponse>),
    /// Our own range or validators may have spoiled it, and have been made plainer.
    AskAgain,
    /// The same, with nothing left to make plainer.
    AskAsClientDid,
    /// It must not take the copy's place.
    Unusable(CacheError),
}

impl Fetch {
    pub fn new(
        context: &Rc<RequestContext>,
        kind: RequestKind,
        found: Found,
        mut candidate: Option<Representation>,
        forward: Forward,
        permit: WritePermit,
    ) -> Fetch {
        let request = context.for_cache();
        // A purge between the lookup and the permit would escape both.
        candidate.take_if(|it| match &it.head {
            HeadRef::Stored(object) => {
                object.is_head_only() || !request.store().is_current(&object.version)
            }
            _ => false,
        });
        let is_ranged = kind == RequestKind::Get
            && request.directives.range
            && !context.is_rewritten()
            && !request.is_marked(UrlMark::WholeOnly(request.name));
        let range = is_ranged.then(|| policy::requested_range(request.headers));
        Fetch {
            context: context.clone(),
            kind,
            is_check: (candidate.as_ref()).is_some_and(|it| !matches!(it.head, HeadRef::Stored(_))),
            found,
            candidate,
            range: range.flatten().map(cache::chunk_aligned),
            forward,
            permit,
            requested: Timestamp::default(),
            is_conditional: false,
            wants_identity: false,
        }
    }

    pub async fn send(&mut self) -> Result<Response<Download>, CacheError> {
        self.requested = self.context.now();
        let is_get = self.kind == RequestKind::Get;
        let method = if is_get { Method::GET } else { Method::HEAD };
        outbound::read(&self.context, method, |headers| {
            self.is_conditional = is_get
                && (self.candidate.as_ref()).is_some_and(|it| it.head.add_conditionals(headers));
            if let Some(range) = self.range {
                headers.insert(RANGE, range.into());
            }
            if self.wants_identity {
                headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            }
        })
        .await
    }

    /// If `answer` moves a tag whose stale copy could stand in for the origin.
    pub fn moved_tag(&self, answer: &Response<Download>) -> Option<Box<MovedTag>> {
        let is_resolved = self.kind == RequestKind::Head && answer.status().is_success();
        let copy = self.found.copy.as_ref().filter(|_| is_resolved)?;
        let limited = Trouble::Status(StatusCode::TOO_MANY_REQUESTS);
        alias::moved(&self.context, &copy.object.head.headers, answer.headers())
            .filter(|_| self.context.may_serve_stale(copy, limited))
    }

    pub fn fail(mut self, error: CacheError) -> Reply {
        self.permit.release(FetchOutcome::Failed(error.clone()));
        Reply::Failed(
            error.into(),
            CacheStatus::forwarded(Outcome::Miss, self.forward),
        )
    }

    /// larder's own changes to a request must never make it fail, or miss for ever.
    pub fn read(&mut self, mut response: Response<Download>) -> Reading {
        if self.range.is_some() {
            cache::read_part_as_206(&mut response);
        }
        let (status, headers) = (response.status(), response.headers());
        let is_named = |it: &Representation| {
            it.head.sameness(status, headers, it.content.length()) == Sameness::Same
        };
        if status == StatusCode::NOT_MODIFIED && self.is_conditional
            || self.kind == RequestKind::Head && self.candidate.as_ref().is_some_and(is_named)
        {
            return Reading::NotModified(response.into_parts().0.headers);
        }
        if let Some(reading) =
            (self.without_our_changes(&response)).or_else(|| self.in_place_of_index(&response))
        {
            return reading;
        }
        let request = self.context.for_cache();
        match OriginResponse::new(request, self.kind, response, self.range, self.requested) {
            Some(response) if self.range.is_some() && !response.is_joinable(request) => {
                self.give_up_ranges()
            }
            // An origin that ignores conditions. The part must not take the place of the whole.
            Some(response)
                if response.part.is_some()
                    && self.is_conditional
                    && !self.is_check
                    && self.sameness(&response) == Sameness::Same =>
            {
                Reading::NotModified(response.head.headers.clone())
            }
            // The same, where the whole point of the request was the origin's yes.
            Some(response) if self.is_private_candidate(&response) => {
                Reading::NotModified(response.head.headers.clone())
            }
            Some(mut response) => {
                response.head.note_requester(|| self.context.requester());
                Reading::Other(response.into())
            }
            None => Reading::AskAsClientDid,
        }
    }

    fn is_private_candidate(&self, response: &OriginResponse) -> bool {
        (self.candidate.as_ref().filter(|it| it.head.is_private())).is_some_and(|it| {
            (it.head).sameness_to(&response.head, it.content.length(), response.length)
                == Sameness::Same
        })
    }

    /// What to do about an error that the client's own request might not have met.
    fn without_our_changes(&mut self, response: &Response<Download>) -> Option<Reading> {
        let (request, status) = (self.context.for_cache(), response.status());
        let own_range = self
            .range
            .and_then(|_| policy::requested_range(request.headers));
        // The client's conditions come before its range, and the origin has not seen them.
        let has_conditions =
            || request.directives.conditional || request.headers.contains_key(IF_RANGE);
        match (status.as_u16(), self.range.zip(own_range)) {
            (416, Some((range, own))) => {
                let length = policy::unsatisfied_length(response.headers());
                let may_hold = length.is_none_or(|length| own.within(length).is_some());
                // Some origins refuse a range that ends past the file.
                self.range = match range {
                    ByteRange::Span(first, _) if may_hold => Some(ByteRange::From(first)),
                    ByteRange::Suffix(_) if may_hold => None,
                    _ if may_hold && range != own || has_conditions() => {
                        return Some(Reading::AskAsClientDid);
                    }
                    _ => return None,
                };
                Some(Reading::AskAgain)
            }
            _ if request.directives.is_refused_by(status) => None,
            (_, Some(_)) if policy::may_refuse_ranges(status) => Some(self.give_up_ranges()),
            (400 | 412 | 501, _) if self.is_conditional => {
                self.candidate = None;
                Some(Reading::AskAgain)
            }
            // A signature may cover the range.
            (403, Some((range, own))) if range != own => Some(Reading::AskAsClientDid),
            // Or the conditions, which we answer ourselves.
            (403, _) if request.directives.credentials && has_conditions() => {
                Some(Reading::AskAsClientDid)
            }
            // We cut `Accept` and `Accept-Encoding` down.
            (406, _) => Some(Reading::AskAsClientDid),
            _ => None,
        }
    }

    /// What to do about an answer that is no index, where a mirror expects one.
    fn in_place_of_index(&mut self, response: &Response<Download>) -> Option<Reading> {
        let links = self.context.rule().row?.links.filter(|it| !it.is_rare)?;
        let (status, headers) = (response.status(), response.headers());
        let is_index = |status, headers| status == StatusCode::OK && links.applies_to(headers);
        let old = self.found.copy.as_ref().map(|copy| &copy.object.head);
        if is_index(status, headers) || policy::is_trouble(status, &self.context.directives) {
            None
        } else if status == StatusCode::OK
            && old.is_some_and(|old| is_index(old.status, &old.headers))
        {
            // Most likely a maintenance page.
            Some(Reading::Unusable(CacheError::BadAnswer(
                "it is not the index that it was",
            )))
        } else {
            // Only an index is decoded, and the client may not take gzip.
            let is_coded = headers.contains_key(CONTENT_ENCODING);
            (is_coded && !std::mem::replace(&mut self.wants_identity, true))
                .then_some(Reading::AskAgain)
        }
    }

    fn give_up_ranges(&mut self) -> Reading {
        let request = self.context.for_cache();
        request.mark(UrlMark::WholeOnly(request.name));
        self.range = None;
        Reading::AskAgain
    }

    /// The candidate and its new head, if the origin has vouched for it. If not, the next request
    /// has no validators.
    pub async fn confirm(&mut self, not_modified: HeaderMap) -> Option<(Representation, Update)> {
        let (context, candidate) = (&self.context, self.candidate.take()?);
        let head = &candidate.head;
        let is_proved = self.kind == RequestKind::Head
            || !head.needs_check(&context.directives, context.settings())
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
            let length = candidate.content.length()?;
            let own = outbound::read(context, Method::HEAD, |_| {}).await.ok()?;
            (head.is_described_by(own.status(), own.headers(), length)).then_some(())?;
        }
        Some((candidate, update))
    }

    pub async fn refresh(mut self, candidate: Representation, update: Update) -> Reply {
        let context = self.context.clone();
        let request = context.for_cache();
        let status = match self.kind {
            RequestKind::Head => update.head.status,
            _ => StatusCode::NOT_MODIFIED,
        };
        let mut refusal = request.storability(&update.head).err();
        if refusal.is_none() {
            context.remember_admission(&update.head, self.requested);
        }
        let updated = InFlight::new(
            update.head,
            candidate.content,
            status,
            request.headers,
            request.directives,
        );
        let mut cache_status = CacheStatus::forwarded(Outcome::Collapsed, self.forward);
        if let HeadRef::Stored(object) = &candidate.head {
            if self.apply(status, Sameness::Same, &updated.head, refusal) == Effect::Refresh {
                let writing = cache::refresh(
                    request,
                    &mut self.permit,
                    object,
                    &updated,
                    update.only_dates_moved,
                );
                refusal = writing.await.err();
            }
            cache_status =
                CacheStatus::forwarded(Outcome::Revalidated, self.forward).because(refusal);
        }
        self.permit.release(match refusal {
            Some(reason) => FetchOutcome::Unshared(status, reason),
            None => FetchOutcome::Confirmed,
        });
        let object = Representation {
            reader: candidate.reader,
            ..updated.into()
        };
        Reply::Object(object, cache_status.answered(status))
    }

    /// Why the response is not to be stored, if it is not.
    pub fn judge(&self, response: &OriginResponse) -> Result<(), Reason> {
        let request = self.context.for_cache();
        let is_endless = response.length.is_none()
            && !request.is_internal
            && request.hit_for_miss(&self.found.key) == Some(Reason::TooLarge);
        let is_login_page =
            (self.candidate.as_ref()).is_some_and(|it| response.head.is_page_in_place_of(&it.head));
        let refusal = (response.storability(request).err())
            .or(is_login_page.then_some(Reason::NotAuthorized))
            .or(is_endless.then_some(Reason::TooLarge));
        match self.effect(
            response.status,
            self.sameness(response),
            &response.head,
            refusal,
        ) {
            Effect::Replace => Ok(()),
            Effect::BackOff => Err(Reason::OriginError),
            _ => Err(refusal.unwrap_or(Reason::Status)),
        }
    }

    /// Whether its answer may be a mirror's index, in place of a stored one.
    pub fn replaces_index(&self) -> bool {
        self.found.copy.is_some() && self.context.is_rewritten()
    }

    pub async fn check_index(&self, response: &mut OriginResponse) -> Result<(), CacheError> {
        derived::check_index(&self.context, response).await
    }

    pub async fn admit(&mut self, response: &OriginResponse) -> Result<Admission, Reason> {
        cache::admit(
            self.context.for_cache(),
            response,
            &self.found,
            &mut self.permit,
        )
        .await
    }

    pub async fn store(mut self, response: OriginResponse, admission: Admission) -> Reply {
        let request = self.context.for_cache();
        self.context.key_hash.set(admission.key.hash());
        self.context
            .remember_admission(&response.head, self.requested);
        request.set_hit_for_miss(&self.found.key, None);
        request.unmark(UrlMark::Refetched(request.name));
        // Replaced under another key, the old copy would hide the new one.
        if let Some(old) = (self.found.copy.as_ref()).filter(|_| self.found.key != admission.key) {
            request.store().remove(&old.object.version);
        }
        let cache_status =
            CacheStatus::forwarded(Outcome::Miss, self.forward).answered(response.status);
        if self.kind == RequestKind::Head {
            let head = cache::head_only(request, response);
            let stored = Box::pin(cache::store_head(
                request,
                &mut self.permit,
                &admission.key,
                &head,
            ))
            .await;
            return Reply::Object(head.into(), cache_status.because(stored.err()));
        }
        Reply::Object(
            cache::start_fill(self.context, response, Some((admission, self.permit))),
            cache_status,
        )
    }

    /// `None` if the response does not hold what the client asked for.
    pub fn relay(mut self, response: OriginResponse, reason: Reason) -> Option<Reply> {
        self.apply(
            response.status,
            self.sameness(&response),
            &response.head,
            Some(reason),
        );
        self.release(&response, reason);
        let (request, directives) = (self.context.for_cache(), &self.context.directives);
        // Only the origin can say which bytes of what these are.
        if reason == Reason::ContentRange && (directives.range || directives.conditional) {
            return None;
        }
        let cache_status = CacheStatus::forwarded(Outcome::Miss, self.forward);
        let cache_status = cache_status.answered(response.status).because(Some(reason));
        let object = match (
            self.context.answer(&response.head, response.length),
            &response.part,
        ) {
            (Answer::Whole, None) => {
                return Some(Reply::Relay(response.into_response(), cache_status));
            }
            _ if self.kind == RequestKind::Head => cache::head_only(request, response).into(),
            (Answer::Whole, Some(_)) => return None,
            (Answer::Range(range), Some(part))
                if range.start < part.start || range.end > part.end =>
            {
                return None;
            }
            _ => cache::start_fill(self.context, response, None),
        };
        Some(Reply::Object(object, cache_status))
    }

    /// Frees the waiters, having noted whether later requests should queue at all.
    fn release(&mut self, response: &OriginResponse, reason: Reason) {
        let (request, status) = (self.context.for_cache(), response.status);
        // A copy that is kept goes on being revalidated, and an endless body gets a new trial in time.
        let is_personal = request.directives.credentials || request.directives.cookie;
        let is_news = (is_personal || self.copy_kind(&response.head) != CopyKind::Checked)
            && (self.kind == RequestKind::Get || self.found.copy.is_none())
            && (reason != Reason::TooLarge || response.length.is_some());
        // Under `authorize`, clients with good and bad credentials share the key.
        let is_about_client = request.directives.authorize
            && (!status.is_success()
                || matches!(reason, Reason::NotAuthorized | Reason::LinkExpired));
        if is_news && !is_about_client && policy::is_lasting(reason, status) {
            request.set_hit_for_miss(&self.found.key, Some(reason));
        }
        self.permit.release(match status.as_u16() {
            401 | 403 if reason != Reason::OriginError => {
                FetchOutcome::Refused(self.context.requester())
            }
            _ => FetchOutcome::Unshared(status, reason),
        });
    }

    fn sameness(&self, response: &OriginResponse) -> Sameness {
        let copy = self.found.copy.as_ref();
        copy.map_or(Sameness::Unknown, |it| {
            it.object
                .head
                .sameness_to(&response.head, it.content.length(), response.length)
        })
    }

    fn copy_kind(&self, answer: &Head) -> CopyKind {
        if self.is_check {
            return CopyKind::Checked;
        }
        // A stored HEAD gives way to any answer but trouble.
        let is_trouble = policy::is_trouble(answer.status, &self.context.directives);
        let copy = (self.found.copy.as_ref()).filter(|it| is_trouble || !it.object.is_head_only());
        let marker = self
            .found
            .marker
            .as_ref()
            .filter(|_| self.kind == RequestKind::Get);
        let others = match marker {
            Some(marker) if answer.vary().as_ref() != Some(&marker.vary) => CopyKind::Variants,
            _ => CopyKind::None,
        };
        let own = copy.map(|it| {
            CopyKind::of(
                &it.object.head,
                &self.context.directives,
                self.context.settings(),
            )
        });
        own.filter(|own| *own != CopyKind::None).unwrap_or(others)
    }

    fn effect(
        &self,
        status: StatusCode,
        sameness: Sameness,
        head: &Head,
        refusal: Option<Reason>,
    ) -> Effect {
        let (settings, now) = (self.context.settings(), self.context.now());
        let is_checked = self.found.copy.as_ref().is_some_and(|copy| {
            head.is_always_checked(settings)
                && !(copy.object.head).needs_renewal(settings, copy.object.soft_purged, now)
        });
        let answer = OriginAnswer {
            status,
            sameness,
            refusal,
            is_checked,
        };
        policy::effect(
            answer,
            self.kind,
            &self.context.directives,
            self.copy_kind(head),
        )
    }

    /// Does to the copy what an answer that does not replace it calls for.
    fn apply(
        &self,
        status: StatusCode,
        sameness: Sameness,
        head: &Head,
        refusal: Option<Reason>,
    ) -> Effect {
        let (request, effect) = (
            self.context.for_cache(),
            self.effect(status, sameness, head, refusal),
        );
        match (&self.found.copy, effect) {
            (Some(copy), Effect::Drop) => request.store().remove(&copy.object.version),
            (Some(copy), Effect::BackOff) => request.back_off(
                &copy.object,
                policy::retry_after(&head.headers, request.now()),
            ),
            _ => {}
        }
        effect
    }
}
