//! Hands an answer to a fill's leader and, if it is to be stored, to its waiters.

use std::sync::Arc;

use http::header;
use http::{Response, StatusCode};

use super::fetch::{Errand, Led};
use super::gaps::Listing;
use super::heard::Heard;
use super::keeper::{Draft, Keeper};
use super::pump::Pump;
use super::table::{Arrival, Verdict};
use super::transfer::Transfer;
use crate::metrics::Outcome;
use crate::policy::{Answer, Reason};
use crate::proxy::body::Content;
use crate::proxy::hints::Hint;
use crate::proxy::note::Note;
use crate::proxy::reply::{HeadOf, Reply};
use crate::store::{BodyFile, Key};

impl Errand {
    pub(super) fn share(mut self, heard: Heard, key: Key, file: Option<Arc<BodyFile>>) -> Led {
        let visit = &self.visit;
        visit.engine().hints.clear(
            Hint::unstorable(self.found.key.hash(), &visit.asked),
            visit.now(),
        );
        // Left where it is, the old copy would hide the new one.
        if let Some(old) =
            (self.found.object.as_ref()).filter(|old| old.version.key().hash() != key.hash())
        {
            visit.store().remove(&old.version);
        }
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
        pump.start();
        Led::Reply(reply)
    }

    /// The answer goes to the leader alone.
    pub(super) fn keep_private(mut self, heard: Heard, reason: Reason) -> Led {
        self.unshared(heard.status, reason);
        match (self.visit.answer(&heard.head, heard.length), &heard.part) {
            // Only the origin can say which bytes of what these are.
            _ if reason == Reason::ContentRange
                && (self.visit.asked.range || self.visit.asked.conditional) =>
            {
                return Led::AskAsItCame(reason);
            }
            (Answer::Whole, None) => {
                let note = self.note(heard.status, Some(reason));
                let mut relayed = Response::new(heard.download);
                *relayed.status_mut() = heard.head.status;
                *relayed.headers_mut() = heard.head.headers;
                if let Some(age) = heard.age {
                    relayed.headers_mut().insert(header::AGE, age);
                }
                return Led::Reply(Reply::Relay(relayed, note));
            }
            (Answer::Whole, Some(_)) => return Led::AskAsItCame(reason),
            (Answer::Range(range), Some(part))
                if range.start < part.start || range.end > part.end =>
            {
                return Led::AskAsItCame(reason);
            }
            _ => {}
        }
        let (reply, _, pump) = self.transfer(heard, None, Some(reason));
        pump.start();
        Led::Reply(reply)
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
        if !matches!(
            reason,
            Reason::NotAdmitted | Reason::Purged | Reason::OriginError
        ) {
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
