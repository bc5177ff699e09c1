//! A fill's first half: ask the origin, judge its head, and tell the leader and the waiters.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use http::header::{self, HeaderMap, HeaderValue};
use http::{Response, StatusCode};
use http_body::Body;

use super::gaps::{Listing, range_header};
use super::keeper::{Draft, Keeper, stored};
use super::pump::Pump;
use super::table::{Arrival, Seat, Verdict};
use super::transfer::Transfer;
use super::{READ_AHEAD, chunk_end, chunk_start, reason_for};
use crate::clock::Timestamp;
use crate::metrics::{Limit, Outcome};
use crate::origin::Download;
use crate::policy::{self, Answer, ByteRange, Head, Reason};
use crate::proxy::body::Content;
use crate::proxy::entry::{Marker, Object};
use crate::proxy::failure::Failure;
use crate::proxy::hints::Hint;
use crate::proxy::lookup::{self, Found};
use crate::proxy::note::{Forward, Note};
use crate::proxy::outbound;
use crate::proxy::respond::{HeadOf, Reply, drop_part_headers};
use crate::proxy::visit::Visit;
use crate::store::{BodyFile, CHUNK, INLINE_LIMIT, Key, Kind, NewBody, NewRecord};

/// A stored object that the request may use once the origin has confirmed it, or cannot.
#[derive(Clone)]
pub(in crate::proxy) struct Stale {
    pub object: Rc<Object>,
    pub content: Content,
}

pub(in crate::proxy) struct Errand {
    pub visit: Rc<Visit>,
    pub found: Found,
    pub stale: Option<Stale>,
    pub forward: Forward,
    pub seat: Seat,
}

/// What a fill tells the request that started it.
pub(in crate::proxy) enum Led {
    Reply(Reply),
    /// The origin answered with this error, and the stale copy may stand in.
    UseStale(StatusCode),
    /// The answer is not stored, and does not hold what the client asked for.
    AskAsItCame(Reason),
    Failed(Failure),
}

/// The origin's answer, with a 206 read as the 200 that it is a part of.
struct Heard {
    head: Head,
    status: StatusCode,
    age: Option<HeaderValue>,
    /// `None` for the whole body.
    part: Option<Range<u64>>,
    length: Option<u64>,
    ignored_range: bool,
    download: Download,
}

impl Errand {
    /// Runs as a task of its own, so that it goes on for the waiters if its client leaves.
    pub fn spawn(self) -> impl Future<Output = Led> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        self.visit.proxy.clone().spawn(async move {
            let (led, pump) = self.fetch().await;
            drop(sender.send(led));
            if let Some(pump) = pump {
                pump.run().await;
            }
        });
        async { receiver.await.unwrap_or(Led::Failed(Failure::Unavailable)) }
    }

    /// With no waiters, only a body needs a task.
    pub async fn run_alone(self) -> Led {
        let proxy = self.visit.proxy.clone();
        let (led, pump) = self.fetch().await;
        if let Some(pump) = pump {
            proxy.spawn(pump.run());
        }
        led
    }

    async fn fetch(mut self) -> (Led, Option<Pump>) {
        // A purge between the lookup and the ticket would escape both.
        self.stale
            .take_if(|stale| !self.visit.store().is_current(&stale.object.version));
        let mut range = self.aligned_range();
        // Each round gives up the validators or the range, so there are three at most.
        loop {
            let requested = self.visit.now();
            let (answer, conditional) = match self.ask(range.as_ref()).await {
                Ok(asked) => asked,
                Err(failure) => {
                    self.seat.release(Verdict::Failed(failure.clone()));
                    return (Led::Failed(failure), None);
                }
            };
            let status = answer.status();
            if status == StatusCode::NOT_MODIFIED && conditional {
                match Box::pin(self.revalidated(answer.into_parts().0.headers, requested)).await {
                    Some(reply) => return (Led::Reply(reply), None),
                    None => continue,
                }
            }
            if self
                .stale
                .as_ref()
                .is_some_and(|stale| stale.stands_in(&self.visit, policy::Failure::Status(status)))
            {
                self.seat.release(Verdict::Unshared(status));
                return (Led::UseStale(status), None);
            }
            // The client's conditions come before its range, and the origin has not seen them.
            let is_premature = status == StatusCode::RANGE_NOT_SATISFIABLE
                && (self.visit.asked.conditional
                    || self.visit.request.headers.contains_key(header::IF_RANGE));
            let heard = self.hear(answer, range.is_some(), requested);
            let Some(heard) = heard.filter(|_| !is_premature) else {
                self.unshared(status, Reason::Status);
                return (Led::AskAsItCame(Reason::Status), None);
            };
            let key = match self.admit(&heard).await {
                Ok(key) => key,
                Err(reason) => return self.keep_private(heard, reason),
            };
            if heard.part.is_some() && heard.head.strong_validator().is_none() {
                self.visit
                    .engine()
                    .hints
                    .set(Hint::WholeOnly(&self.visit.name), None, requested);
                range = None;
                continue;
            }
            return match self.make_room(&heard).await {
                Ok(file) => self.share(heard, key, file),
                Err(reason) => self.keep_private(heard, reason),
            };
        }
    }

    /// The client's range, widened to whole chunks.
    fn aligned_range(&self) -> Option<HeaderValue> {
        let visit = &self.visit;
        if !visit.asked.range
            || visit
                .engine()
                .hints
                .has(Hint::WholeOnly(&visit.name), visit.now())
        {
            return None;
        }
        Some(match policy::requested_range(&visit.request.headers)? {
            ByteRange::Span(first, last) => {
                range_header(chunk_start(first), Some(chunk_end(last.saturating_add(1))))
            }
            ByteRange::From(first) => range_header(chunk_start(first), None),
            // Where its chunk starts depends on the length, which is not known yet.
            ByteRange::Suffix(count) => {
                HeaderValue::try_from(format!("bytes=-{}", count.saturating_add(CHUNK - 1))).ok()?
            }
        })
    }

    /// Also says whether the request was conditional.
    async fn ask(
        &self,
        range: Option<&HeaderValue>,
    ) -> Result<(Response<Download>, bool), Failure> {
        let mut request = outbound::for_cache(&self.visit)?;
        let headers = request.headers_mut();
        let conditional = self
            .stale
            .as_ref()
            .is_some_and(|stale| stale.object.head.add_conditionals(headers));
        if let Some(range) = range {
            headers.insert(header::RANGE, range.clone());
        }
        Ok((outbound::send(&self.visit, request).await?, conditional))
    }

    /// `None` for a 206 that does not say which part of what it is.
    fn hear(
        &self,
        answer: Response<Download>,
        ranged: bool,
        requested: Timestamp,
    ) -> Option<Heard> {
        let (parts, download) = answer.into_parts();
        let (status, mut headers): (_, HeaderMap) = (parts.status, parts.headers);
        let (mut whole_status, mut part, mut length) = (status, None, download.size_hint().exact());
        if ranged && status == StatusCode::PARTIAL_CONTENT {
            let (range, total) = policy::content_range(&headers)?;
            if length.is_some_and(|length| length != range.end - range.start) {
                return None;
            }
            part = (range != (0..total?)).then_some(range);
            (whole_status, length) = (StatusCode::OK, total);
            drop_part_headers(&mut headers);
        }
        Some(Heard {
            age: headers.get(header::AGE).cloned(),
            head: Head::new(
                whole_status,
                headers,
                &self.visit.asked,
                requested,
                self.visit.now(),
            ),
            ignored_range: ranged && status == StatusCode::OK,
            status,
            part,
            length,
            download,
        })
    }

    /// The key under which the answer will be stored.
    async fn admit(&self, heard: &Heard) -> Result<Key, Reason> {
        let visit = &self.visit;
        super::keepability(visit, &heard.head, &heard.download)?;
        let key = match heard.head.vary() {
            Some(vary) => {
                let marker = Box::pin(self.marker_for(vary)).await?;
                visit
                    .store()
                    .key(visit.name.as_bytes(), &marker.variant(visit))
            }
            None if self.found.marker.is_some() => visit.store().key(visit.name.as_bytes(), &[]),
            None => self.found.key.clone(),
        };
        visit.key_hash.set(key.hash());
        // Parts of an object are kept even if the whole of it would not fit.
        let size = match &heard.part {
            Some(part) => Some((part.end - part.start).min(READ_AHEAD)),
            None => heard.length,
        };
        visit
            .store()
            .admits(&key, size, visit.warming)
            .map_err(reason_for)?;
        Ok(key)
    }

    /// Stored before any waiter is released, so that those with other variants collapse in turn.
    async fn marker_for(&self, vary: policy::Vary) -> Result<Rc<Marker>, Reason> {
        let visit = &self.visit;
        let (key, current) = lookup::marker(visit).await.map_err(|_| Reason::Busy)?;
        if let Some(marker) = current.filter(|marker| marker.vary == vary) {
            return Ok(marker);
        }
        let marker = Marker::new(vary);
        let record = NewRecord {
            key: &key,
            head: &marker.encode(),
            tags: &[],
            body: NewBody::Inline(&[]),
            kind: Kind::Marker,
            warmed: visit.warming,
        };
        stored(visit.store().put(&self.seat.fill.ticket, record)).await?;
        Ok(Rc::new(marker))
    }

    /// A place among the fills and, for a body that is known to need one, a file.
    async fn make_room(&mut self, heard: &Heard) -> Result<Option<Arc<BodyFile>>, Reason> {
        let visit = &self.visit;
        (self.seat.start_storing(visit.config().limits.fills))
            .inspect_err(|_| visit.proxy.recorder.refused(Limit::Fills))?;
        if heard.part.is_none()
            && heard
                .length
                .is_none_or(|length| length <= INLINE_LIMIT as u64)
        {
            return Ok(None);
        }
        Box::pin(stored(
            visit.store().create_body(heard.length, visit.pool()),
        ))
        .await
        .map(Some)
    }

    fn share(mut self, heard: Heard, key: Key, file: Option<Arc<BodyFile>>) -> (Led, Option<Pump>) {
        let visit = &self.visit;
        visit.engine().hints.clear(
            Hint::unstorable(self.found.key.hash(), &visit.asked),
            visit.now(),
        );
        let whole = heard.part.is_none() && heard.status != StatusCode::PARTIAL_CONTENT;
        let (reply, arrival, mut pump) = self.transfer(heard, file.clone(), None);
        self.seat.share(&key, &arrival);
        pump.whole = whole;
        pump.listing = file.map(|file| Listing::new(&self.visit.proxy.engine, &file, &pump.feed.0));
        let draft = Draft {
            seat: self.seat,
            key,
            arrival,
            whole,
            committed: false,
        };
        pump.keeper = Some(Keeper::new(&pump.feed, Some(draft)));
        (Led::Reply(reply), Some(pump))
    }

    /// The answer goes to the leader alone.
    fn keep_private(mut self, heard: Heard, reason: Reason) -> (Led, Option<Pump>) {
        self.unshared(heard.status, reason);
        match (self.visit.answer(&heard.head, heard.length), &heard.part) {
            (Answer::Whole, None) => {
                let note = self.note(heard.status, Some(reason));
                let mut relayed = Response::new(heard.download);
                *relayed.status_mut() = heard.head.status;
                *relayed.headers_mut() = heard.head.headers;
                if let Some(age) = heard.age {
                    relayed.headers_mut().insert(header::AGE, age);
                }
                return (Led::Reply(Reply::Relay(relayed, note)), None);
            }
            (Answer::Whole, Some(_)) => return (Led::AskAsItCame(reason), None),
            (Answer::Range(range), Some(part))
                if range.start < part.start || range.end > part.end =>
            {
                return (Led::AskAsItCame(reason), None);
            }
            _ => {}
        }
        let (reply, _, pump) = self.transfer(heard, None, Some(reason));
        (Led::Reply(reply), Some(pump))
    }

    fn transfer(
        &self,
        heard: Heard,
        file: Option<Arc<BodyFile>>,
        reason: Option<Reason>,
    ) -> (Reply, Arc<Arrival>, Pump) {
        let (start, end) = heard
            .part
            .map_or((0, heard.length), |part| (part.start, Some(part.end)));
        let (feed, tap) = Transfer::open(start, end, heard.length, file);
        feed.flow(start, end, heard.length, heard.ignored_range);
        let content = Content::Arriving(feed.0.clone());
        let arrival = Arc::new(Arrival::new(
            &self.visit,
            heard.head,
            content.clone(),
            heard.status,
        ));
        let note = self.note(heard.status, reason);
        let reply = Reply::Object {
            head: HeadOf::Arrival(arrival.clone()),
            content,
            tap: Some(tap),
            note,
        };
        let visit = self.visit.clone();
        (
            reply,
            arrival,
            Pump {
                visit,
                download: heard.download,
                keeper: None,
                whole: false,
                listing: None,
                feed,
            },
        )
    }

    fn note(&self, status: StatusCode, reason: Option<Reason>) -> Note {
        Note::forwarded(Outcome::Miss, self.forward)
            .answered(status)
            .because(reason)
    }

    /// Releases the waiters, having noted whether they should queue again.
    pub(super) fn unshared(&mut self, status: StatusCode, reason: Reason) {
        let visit = &self.visit;
        if !matches!(reason, Reason::NotAdmitted | Reason::Purged) {
            visit.engine().hints.set(
                Hint::unstorable(self.found.key.hash(), &visit.asked),
                Some(reason),
                visit.now(),
            );
        }
        // The origin has moved on, so the old copy must not come back as stale. An error, or what
        // one user is told, says nothing about it.
        let superseded = matches!(status.as_u16(), 200..400 | 404 | 410)
            && !visit.asked.credentials
            && !visit.asked.cookie;
        if let Some(object) = self.found.object.as_ref().filter(|_| superseded) {
            visit.store().remove(&object.version);
        }
        self.seat.release(Verdict::Unshared(status));
    }
}

impl Stale {
    pub fn stands_in(&self, visit: &Visit, failure: policy::Failure) -> bool {
        let Object {
            head, soft_purged, ..
        } = &*self.object;
        policy::serves_stale(
            failure,
            &visit.asked,
            head,
            visit.settings(),
            *soft_purged,
            visit.now(),
        )
    }
}
