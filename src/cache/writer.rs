//! Writes to the store: a stream as it arrives, or a new head for a stored body.

use std::sync::Arc;

use super::content::InFlight;
use super::deadline::stored;
use super::entry::{Object, encode_head_only, encode_object};
use super::gap_table::Listing;
use super::lock::{FetchOutcome, WritePermit};
use super::ranges::chunk_end;
use super::request::CacheRequest;
use super::stream::StreamWriter;
use crate::policy::Reason;
use crate::store::{BodyFile, CHUNK, INLINE_LIMIT, Key, Kind, NewBody, NewRecord, Pin};

pub(super) struct CacheWriter {
    /// `None` for the gap of an object that is already in the store.
    record: Option<PendingRecord>,
    /// `None` while the body may still fit in its record.
    file: Option<(Arc<BodyFile>, Pin)>,
    /// Where the next chunk starts.
    written: u64,
    length_was_known: bool,
    _listing: Option<Listing>,
}

pub(super) struct PendingRecord {
    pub permit: WritePermit,
    pub key: Key,
    pub in_flight: Arc<InFlight>,
    /// It is for the whole body, and so can be joined until that has arrived.
    pub is_whole: bool,
    pub is_committed: bool,
}

impl CacheWriter {
    pub fn new(
        stream: &StreamWriter,
        record: Option<PendingRecord>,
        listing: Option<Listing>,
    ) -> CacheWriter {
        CacheWriter {
            record,
            file: stream.file().map(pinned),
            // Only whole chunks are stored.
            written: chunk_end(stream.start()),
            length_was_known: stream.length().is_some(),
            _listing: listing,
        }
    }

    /// `None` for a gap.
    pub fn key(&self) -> Option<&Key> {
        self.record.as_ref().map(|record| &record.key)
    }

    pub async fn catch_up(
        &mut self,
        request: CacheRequest<'_>,
        stream: &StreamWriter,
        has_ended: bool,
    ) -> Result<(), Reason> {
        let received = stream.received();
        let file = match &self.file {
            Some((file, _)) => file.clone(),
            None if received > INLINE_LIMIT as u64 => {
                let file = Box::pin(stored(
                    request.store().create_body(None, &request.cache.pool),
                ))
                .await?;
                stream.set_file(file.clone());
                self.file.insert(pinned(file)).0.clone()
            }
            None if has_ended => {
                return (self.commit(request, NewBody::Inline(&stream.pieces(0..received)))).await;
            }
            None => return Ok(()),
        };
        // Boxed, so that small objects do not carry this future's size.
        Box::pin(self.write_chunks(request, stream, &file, has_ended)).await
    }

    async fn write_chunks(
        &mut self,
        request: CacheRequest<'_>,
        stream: &StreamWriter,
        file: &Arc<BodyFile>,
        has_ended: bool,
    ) -> Result<(), Reason> {
        let (pool, length) = (&request.cache.pool, stream.length().unwrap_or(u64::MAX));
        while let end = self.written.saturating_add(CHUNK).min(length)
            && self.written < end
            && end <= stream.received()
        {
            if let Some(record) = self.record.as_ref().filter(|_| !self.length_was_known) {
                (request.store()).admits_more(&record.key, end, request.is_internal)?;
            }
            stored(file.write_chunk(self.written / CHUNK, stream.pieces(self.written..end), pool))
                .await?;
            self.written = end;
            // With a strong validator the rest can be fetched later, so a part is worth keeping.
            let is_resumable = |it: &PendingRecord| it.in_flight.head.strong_validator().is_some();
            if self.length_was_known && self.record.as_ref().is_some_and(is_resumable) {
                self.commit(request, NewBody::File(file)).await?;
            }
            stream.forget_before(end);
        }
        if !has_ended {
            return Ok(());
        }
        if !self.length_was_known {
            stored(file.finish(length, pool)).await?;
        }
        self.commit(request, NewBody::File(file)).await
    }

    async fn commit(&mut self, request: CacheRequest<'_>, body: NewBody<'_>) -> Result<(), Reason> {
        let Some(pending) = self.record.as_mut().filter(|record| !record.is_committed) else {
            return Ok(());
        };
        let record = NewRecord {
            key: &pending.key,
            head: &encode_object(&pending.in_flight.head),
            tags: &pending.in_flight.tags,
            body,
            kind: Kind::Object,
            warmed: request.is_internal,
        };
        stored(request.store().put(&pending.permit.lock.ticket, record)).await?;
        pending.is_committed = true;
        if !pending.is_whole {
            pending.permit.release(FetchOutcome::Abandoned);
        }
        Ok(())
    }
}

fn pinned(file: Arc<BodyFile>) -> (Arc<BodyFile>, Pin) {
    let pin = file.pin();
    (file, pin)
}

/// Gives a stored object the head of `updated`, and shares that with the waiters.
pub async fn refresh(
    request: CacheRequest<'_>,
    permit: &mut WritePermit,
    old: &Object,
    updated: &Arc<InFlight>,
    only_dates_moved: bool,
) -> Result<(), Reason> {
    // A lost lazy head costs one more 304, but would bring a soft purge's mark back.
    let is_lazy = only_dates_moved && !old.soft_purged;
    let (ticket, head) = (&permit.lock.ticket, encode_object(&updated.head));
    let writing = (request.store()).refresh(
        ticket,
        &old.version,
        &old.body,
        &head,
        &updated.tags,
        is_lazy,
    );
    let result = stored(writing).await;
    if result != Err(Reason::Purged) {
        permit.share(old.version.key(), updated);
    }
    result
}

/// Stores the answer to a HEAD, and shares it with the waiters.
pub async fn store_head(
    request: CacheRequest<'_>,
    permit: &mut WritePermit,
    key: &Key,
    in_flight: &Arc<InFlight>,
) -> Result<(), Reason> {
    let record = NewRecord {
        key,
        head: &encode_head_only(&in_flight.head, in_flight.content.length()),
        tags: &in_flight.tags,
        body: NewBody::Inline(&[]),
        kind: Kind::Object,
        warmed: false,
    };
    stored(request.store().put(&permit.lock.ticket, record)).await?;
    permit.share(key, in_flight);
    Ok(())
}
