//! A request that nothing stored will serve: it leads a fill, waits on one, or asks for itself.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use super::body::Content;
use super::failure::Failure;
use super::fill::{Arrival, Errand, Fill, Led, Place, Seat, Verdict};
use super::hints::Hint;
use super::lookup::Found;
use super::note::{Forward, Note};
use super::pass;
use super::reply::{HeadOf, Reply};
use super::stale::Stale;
use super::visit::Visit;
use crate::metrics::Outcome;
use crate::policy::{self, Head, Reason, Reuse};

/// A request that has been sent round this often stops queueing and fetches for itself.
const ROUNDS: usize = 5;

/// How a request has fared as a waiter.
pub(super) struct Queue {
    rounds_left: usize,
    saw_failure: bool,
}

impl Default for Queue {
    fn default() -> Queue {
        Queue {
            rounds_left: ROUNDS,
            saw_failure: false,
        }
    }
}

pub(super) struct Miss<'a> {
    pub visit: &'a Rc<Visit>,
    pub stale: Option<Stale>,
    pub forward: Forward,
}

impl Miss<'_> {
    /// `None` means look again.
    pub async fn resolve(self, found: Found, endings: u32, queue: &mut Queue) -> Option<Reply> {
        let (visit, asked) = (self.visit, &self.visit.asked);
        if asked.only_if_cached {
            return Some(Reply::Failed(
                Failure::NotCached,
                Note::local(Outcome::Miss),
            ));
        }
        if visit.is_head() || asked.no_store {
            let reason = if asked.no_store {
                Reason::RequestNoStore
            } else {
                Reason::Method
            };
            return Some(Box::pin(self.ask_as_it_came(reason)).await);
        }
        let (hints, hint) = (
            &visit.engine().hints,
            Hint::unstorable(found.key.hash(), asked),
        );
        let unstorable = hints.reason(hint, visit.now());
        if let Some(reason) =
            unstorable.filter(|_| (asked.conditional || asked.range) && self.stale.is_none())
        {
            let reply = Box::pin(self.ask_as_it_came(reason)).await;
            // One passing error must not keep a URL that only gets ranges out of the cache.
            if reason == Reason::Status
                && matches!(&reply, Reply::Relay(answer, _) if answer.status().is_success())
            {
                hints.clear(hint, visit.now());
            }
            return Some(reply);
        }
        let errand = |found, seat| Errand {
            visit: visit.clone(),
            found,
            stale: self.stale.clone(),
            forward: self.forward,
            seat,
        };
        let led = if unstorable.is_some() || queue.rounds_left == 0 {
            let seat = Seat::alone(visit, &found.key);
            errand(found, seat).run().await
        } else {
            queue.rounds_left -= 1;
            match visit
                .engine()
                .fills
                .join_or_lead(visit, &found.key, endings)
            {
                Place::Leader(seat) => errand(found, seat).lead().await,
                Place::Waiter(fill) => return self.wait_on(&fill, queue).await,
                Place::LookAgain => return None,
            }
        };
        Some(match led {
            Led::Reply(reply) => reply,
            Led::UseStale(status) => return self.stale_for(policy::Failure::Status(status)),
            Led::AskAsItCame(reason) => Box::pin(self.ask_as_it_came(reason)).await,
            Led::Failed(failure) => self.failed(failure),
        })
    }

    /// Has no deadline of its own: the fill answers, fails or times out.
    async fn wait_on(self, fill: &Fill, queue: &mut Queue) -> Option<Reply> {
        // Only the last write is outstanding, so this request waits for nothing.
        let all_here = matches!(fill.verdict.get(), Some(Verdict::Shared(arrival)) if arrival.content.has_arrived());
        let (asked, settings) = (&self.visit.asked, self.visit.settings());
        let is_late = fill.verdict.initialized();
        let verdict = fill.verdict.wait().await;
        let now = self.visit.now();
        match verdict {
            Verdict::Shared(_) if fill.is_purged(self.visit.store()) => None,
            Verdict::Shared(arrival) if !arrival.is_variant_for(self.visit) => None,
            // That response has ended, so it serves this request only as a stored one would.
            Verdict::Shared(arrival)
                if all_here
                    && self.visit.reuse(&arrival.head, false) != Reuse::Fresh
                    && let Content::Arriving(transfer) = &arrival.content =>
            {
                transfer.kept.wait().await;
                None
            }
            Verdict::Shared(arrival)
                if policy::may_share(asked, &arrival.head, settings, now)
                    && !(is_late && self.reloads_past(&arrival.head)) =>
            {
                Some(self.collapsed(arrival, all_here))
            }
            Verdict::Shared(_) | Verdict::Confirmed => {
                queue.rounds_left = 0;
                None
            }
            Verdict::Unshared(status) => self.stale_for(policy::Failure::Status(*status)),
            // One hang-up may be the leader's doing. A timeout is not worth waiting out twice.
            Verdict::Failed(failure)
                if queue.saw_failure || failure.status() == StatusCode::GATEWAY_TIMEOUT =>
            {
                Some(self.failed(failure.clone()))
            }
            Verdict::Failed(failure) => {
                queue.saw_failure = true;
                self.stale_for(kind_of(failure))
            }
            Verdict::Abandoned => None,
        }
    }

    /// A reload shares a fetch that has only just been answered, and no older one.
    fn reloads_past(&self, head: &Head) -> bool {
        let (visit, now) = (self.visit, self.visit.now());
        (visit.asked.no_cache || visit.asked.max_age.is_some())
            && head.age(now) > Duration::from_secs(1)
            && visit.reuse(head, false) != Reuse::Fresh
    }

    fn collapsed(&self, arrival: &Arc<Arrival>, all_here: bool) -> Reply {
        let collapsed =
            Note::forwarded(Outcome::Collapsed, self.forward).answered(arrival.origin_status);
        let note = if all_here { Note::HIT } else { collapsed };
        let tap = match &arrival.content {
            Content::Arriving(transfer) => Some(transfer.tap()),
            _ => None,
        };
        Reply::Object {
            head: HeadOf::Arrival(arrival.clone()),
            content: arrival.content.clone(),
            tap,
            note,
        }
    }

    /// Sends the client's own conditions and range, and stores nothing.
    pub async fn ask_as_it_came(self, reason: Reason) -> Reply {
        match pass::send(self.visit, None).await {
            Ok(answer) => self
                .stale_for(policy::Failure::Status(answer.status()))
                .unwrap_or_else(|| {
                    Reply::Relay(
                        answer,
                        Note::forwarded(Outcome::Miss, self.forward).because(Some(reason)),
                    )
                }),
            Err(failure) => self.failed(failure),
        }
    }

    fn failed(&self, failure: Failure) -> Reply {
        (self.stale_for(kind_of(&failure)))
            .unwrap_or_else(|| Reply::Failed(failure, Note::forwarded(Outcome::Miss, self.forward)))
    }

    fn stale_for(&self, failure: policy::Failure) -> Option<Reply> {
        let stale = self
            .stale
            .as_ref()
            .filter(|stale| stale.stands_in(self.visit, failure))?;
        let mut note =
            Note::forwarded(Outcome::Stale, self.forward).because(Some(Reason::OriginError));
        if let policy::Failure::Status(status) = failure {
            note = note.answered(status);
        }
        Some(stale.clone().reply(note))
    }
}

fn kind_of(failure: &Failure) -> policy::Failure {
    match failure {
        Failure::Origin(error) if error.is_unreachable() => policy::Failure::Unreachable,
        other => policy::Failure::Status(other.status()),
    }
}
