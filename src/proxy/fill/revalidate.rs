//! What a 304 does to a stored object.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};

use super::fetch::Errand;
use super::keeper::stored;
use super::table::{Arrival, Verdict};
use crate::clock::Timestamp;
use crate::metrics::Outcome;
use crate::policy::{self, Reason};
use crate::proxy::note::Note;
use crate::proxy::reply::{HeadOf, Reply};
use crate::proxy::stale::Stale;
use crate::proxy::{entry, outbound};

impl Errand {
    /// `None` if the 304 does not vouch for what is stored, which must then be fetched afresh.
    pub(super) async fn revalidated(
        &mut self,
        headers: HeaderMap,
        requested: Timestamp,
    ) -> Option<Reply> {
        let visit = self.visit.clone();
        let Stale { object, content } = self.stale.take()?;
        let is_proved = !object.head.needs_check(&visit.asked, visit.settings())
            || object.head.is_proved_by(&headers, || visit.requester());
        let update = object
            .head
            .updated(headers, &visit.asked, requested, visit.now())?;
        // Under other `Vary` fields it would belong to another key.
        if update.head.vary() != object.head.vary() {
            return None;
        }
        if !is_proved {
            let answer = outbound::head(&visit).await.ok()?;
            (object.head)
                .is_described_by(answer.status(), answer.headers(), object.length())
                .then_some(())?;
        }
        let arrival = Arc::new(Arrival::new(
            &visit,
            update.head,
            content.clone(),
            StatusCode::NOT_MODIFIED,
        ));
        let mut refusal = policy::storability(&visit.asked, &arrival.head, visit.settings()).err();
        if let Some(reason) = refusal {
            self.unshared(StatusCode::NOT_MODIFIED, reason);
        } else if arrival.head.is_always_checked(visit.settings()) {
            // The next client gets a 304 of its own, and must not see this one's fields.
            self.seat.release(Verdict::Confirmed);
        } else {
            let head = entry::encode_object(&arrival.head);
            let ticket = &self.seat.fill.ticket;
            // A lost lazy head costs one more 304, but would bring a soft purge's mark back.
            let lazy = update.only_dates_moved && !object.soft_purged;
            let refresh = visit.store().refresh(
                ticket,
                &object.version,
                &object.body,
                &head,
                &arrival.tags,
                lazy,
            );
            refusal = stored(refresh).await.err();
            if refusal != Some(Reason::Purged) {
                self.seat.share(object.version.key(), &arrival);
            }
        }
        let note = Note::forwarded(Outcome::Revalidated, self.forward)
            .answered(StatusCode::NOT_MODIFIED)
            .because(refusal);
        Some(Reply::Object {
            head: HeadOf::Arrival(arrival),
            content,
            tap: None,
            note,
        })
    }
}
