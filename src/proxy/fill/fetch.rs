//! A fill's first half: ask the origin, and decide what becomes of its answer.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use http::header::{self, HeaderValue};
use http::{Response, StatusCode};

use super::gaps::range_header;
use super::heard::{Heard, read_part_as_206};
use super::leading::Leading;
use super::table::{Seat, Verdict};
use super::{chunk_end, chunk_start};
use crate::origin::Download;
use crate::policy::{self, ByteRange, Reason};
use crate::proxy::failure::Failure;
use crate::proxy::hints::Hint;
use crate::proxy::lookup::Found;
use crate::proxy::note::Forward;
use crate::proxy::outbound;
use crate::proxy::reply::Reply;
use crate::proxy::stale::Stale;
use crate::proxy::visit::Visit;
use crate::store::CHUNK;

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

impl Errand {
    /// Boxed, so that the futures which wait on it stay small.
    pub fn run(self) -> LocalBoxFuture<'static, Led> {
        Box::pin(self.fetch())
    }

    /// Goes on for the waiters if its client leaves.
    pub fn lead(self) -> Leading {
        Leading::new(self.visit.proxy.clone(), self.run())
    }

    async fn fetch(mut self) -> Led {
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
                    return Led::Failed(failure);
                }
            };
            let status = answer.status();
            if status == StatusCode::NOT_MODIFIED && conditional {
                match Box::pin(self.revalidated(answer.into_parts().0.headers, requested)).await {
                    Some(reply) => return Led::Reply(reply),
                    None => continue,
                }
            }
            let is_refused = self.visit.asked.is_refused_by(status)
                && (self.found.object.as_ref()).is_some_and(|old| old.head.status.is_success());
            if is_refused {
                (self.visit.lane).warn(format_args!(
                    "the origin answers {status} to larder's own credentials"
                ));
            }
            if self
                .stale
                .as_ref()
                .is_some_and(|stale| stale.stands_in(&self.visit, policy::Failure::Status(status)))
            {
                self.seat.release(Verdict::Unshared(status));
                return Led::UseStale(status);
            }
            // The client's conditions come before its range, and the origin has not seen them.
            let is_premature = status == StatusCode::RANGE_NOT_SATISFIABLE
                && (self.visit.asked.conditional
                    || self.visit.request.headers.contains_key(header::IF_RANGE));
            let heard = Heard::new(&self.visit, answer, range.is_some(), requested);
            let Some(heard) = heard.filter(|_| !is_premature) else {
                self.unshared(status, Reason::Status);
                return Led::AskAsItCame(Reason::Status);
            };
            if is_refused {
                return self.keep_private(heard, Reason::OriginError);
            }
            if range.is_some()
                && !policy::covers_whole(&heard.head.headers, heard.length)
                && status == StatusCode::OK
            {
                range = None;
                continue;
            }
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
        let mut conditional = false;
        let answer = outbound::get(&self.visit, |headers| {
            conditional = (self.stale.as_ref())
                .is_some_and(|stale| stale.object.head.add_conditionals(headers));
            if let Some(range) = range {
                headers.insert(header::RANGE, range.clone());
            }
        });
        let mut answer = answer.await?;
        if range.is_some() {
            read_part_as_206(&mut answer);
        }
        Ok((answer, conditional))
    }
}
