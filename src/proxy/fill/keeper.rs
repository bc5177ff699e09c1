//! Writes a transfer to the store as it arrives, and commits its record.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use super::admit::reason_for;
use super::chunk_end;
use super::table::{Arrival, Seat, Verdict};
use super::transfer::Feed;
use crate::policy::Reason;
use crate::proxy::deadline::within;
use crate::proxy::entry;
use crate::proxy::visit::Visit;
use crate::store::{BodyFile, CHUNK, INLINE_LIMIT, Key, Kind, NewBody, NewRecord, Pin, Refusal};

/// Clients wait on a fill's writes, so a disk that takes longer than this loses the entry instead.
const WRITE_DEADLINE: Duration = Duration::from_secs(10);

pub(super) struct Keeper {
    /// `None` for the gap of an object that is already in the store.
    draft: Option<Draft>,
    /// `None` while the body may still fit in its record.
    file: Option<(Arc<BodyFile>, Pin)>,
    /// Where the next chunk starts.
    written: u64,
    length_was_known: bool,
}

/// A record, and the fill that is to commit it.
pub(super) struct Draft {
    pub seat: Seat,
    pub key: Key,
    pub arrival: Arc<Arrival>,
    /// It is for the whole body, and so stays joinable to the end.
    pub whole: bool,
    pub committed: bool,
}

pub(super) fn stored<T>(
    write: impl Future<Output = Result<T, Refusal>>,
) -> impl Future<Output = Result<T, Reason>> {
    within(WRITE_DEADLINE, write).map(|written| written.ok_or(Reason::Busy)?.map_err(reason_for))
}

impl Keeper {
    pub fn new(feed: &Feed, draft: Option<Draft>) -> Keeper {
        Keeper {
            draft,
            file: feed.0.file().map(pinned),
            // Only whole chunks are stored.
            written: chunk_end(feed.0.start()),
            length_was_known: feed.0.length().is_some(),
        }
    }

    pub async fn catch_up(
        &mut self,
        visit: &Visit,
        feed: &Feed,
        ended: bool,
    ) -> Result<(), Reason> {
        let received = feed.0.received();
        match &self.file {
            None if received > INLINE_LIMIT as u64 => {
                let file = Box::pin(stored(visit.store().create_body(None, visit.pool()))).await?;
                feed.set_file(file.clone());
                self.file = Some(pinned(file));
            }
            None if ended => {
                return self
                    .commit(visit, NewBody::Inline(&feed.pieces(0..received)))
                    .await;
            }
            None => return Ok(()),
            Some(_) => {}
        }
        // Boxed, so that small objects do not carry this future's size.
        Box::pin(self.write_chunks(visit, feed, received, ended)).await
    }

    async fn write_chunks(
        &mut self,
        visit: &Visit,
        feed: &Feed,
        received: u64,
        ended: bool,
    ) -> Result<(), Reason> {
        let Some(file) = self.file.as_ref().map(|(file, _)| file.clone()) else {
            return Ok(());
        };
        let length = feed.0.length().unwrap_or(u64::MAX);
        while let end = self.written.saturating_add(CHUNK).min(length)
            && self.written < end
            && end <= received
        {
            if let Some(draft) = self.draft.as_ref().filter(|_| !self.length_was_known) {
                let admitted = visit.store().admits_more(&draft.key, end, visit.warming);
                admitted.map_err(reason_for)?;
            }
            let pieces = feed.pieces(self.written..end);
            stored(file.write_chunk(self.written / CHUNK, pieces, visit.pool())).await?;
            self.written = end;
            // With a strong validator the rest can be fetched later, so a part is worth keeping.
            let resumable = |draft: &Draft| draft.arrival.head.strong_validator().is_some();
            if self.length_was_known && self.draft.as_ref().is_some_and(resumable) {
                self.commit(visit, NewBody::File(&file)).await?;
            }
            feed.forget_before(end);
        }
        if !ended {
            return Ok(());
        }
        if !self.length_was_known {
            stored(file.finish(length, visit.pool())).await?;
        }
        self.commit(visit, NewBody::File(&file)).await
    }

    async fn commit(&mut self, visit: &Visit, body: NewBody<'_>) -> Result<(), Reason> {
        let Some(draft) = self.draft.as_mut().filter(|draft| !draft.committed) else {
            return Ok(());
        };
        let record = NewRecord {
            key: &draft.key,
            head: &entry::encode_object(&draft.arrival.head),
            tags: &draft.arrival.tags,
            body,
            kind: Kind::Object,
            warmed: visit.warming,
        };
        stored(visit.store().put(&draft.seat.fill.ticket, record)).await?;
        draft.committed = true;
        if !draft.whole {
            draft.seat.release(Verdict::Abandoned);
        }
        Ok(())
    }
}

fn pinned(file: Arc<BodyFile>) -> (Arc<BodyFile>, Pin) {
    let pin = file.pin();
    (file, pin)
}
