//! Writes to the store: a stream as it arrives, or a new head for a stored body.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::content::InFlight;
use super::entry::{Object, encode_head_only, encode_object};
use super::file_writer::FileWriter;
use super::gap_table::Listing;
use super::lock::WritePermit;
use super::record::PendingRecord;
use super::request::{CacheRequest, Fetcher};
use super::stream::StreamWriter;
use crate::buffers::{Charge, SMALL};
use crate::policy::Reason;
use crate::store::{INLINE_LIMIT, Key, Kind, NewBody, NewRecord};

/// While the budget is tight, a small body that takes this long to arrive goes to a file instead
/// of waiting in memory for its record.
const SLOW_ARRIVAL: Duration = Duration::from_secs(1);

pub(super) struct CacheWriter {
    /// Until `file` takes it. `None` for the gap of an object that is already in the store.
    record: Option<PendingRecord>,
    /// For the body in the stream's window, with when it was made.
    charge: Option<(Charge, Instant)>,
    /// `None` while the body may still fit in its record.
    file: Option<(FileWriter, Option<Key>)>,
}

impl CacheWriter {
    pub fn new(
        fetcher: &Rc<dyn Fetcher>,
        stream: &StreamWriter,
        mut record: Option<PendingRecord>,
        listing: Option<Listing>,
    ) -> CacheWriter {
        let file = stream.file().map(|file| {
            let key = record.as_ref().map(|record| record.key.clone());
            (
                FileWriter::start(fetcher, stream, file, record.take(), listing),
                key,
            )
        });
        CacheWriter {
            record,
            charge: None,
            file,
        }
    }

    /// `None` for a gap.
    pub fn key(&self) -> Option<&Key> {
        match &self.file {
            Some((_, key)) => key.as_ref(),
            None => self.record.as_ref().map(|record| &record.key),
        }
    }

    /// Adds the next bytes to the stream, once there is memory for them. After an error the stream
    /// may lack some.
    pub async fn append(
        &mut self,
        fetcher: &Rc<dyn Fetcher>,
        stream: &StreamWriter,
        bytes: &Bytes,
    ) -> Result<(), Reason> {
        let offset = stream.received();
        let end = offset + bytes.len() as u64;
        // Boxed, so that small objects do not carry these futures' size.
        if self.file.is_none() && (end > INLINE_LIMIT as u64 || self.holds_too_long(fetcher)) {
            Box::pin(self.move_to_file(fetcher, stream)).await?;
        }
        if let Some((file, _)) = &self.file {
            return Box::pin(file.append(stream, offset, bytes.clone())).await;
        }
        if end > SMALL as u64 && self.charge.is_none() {
            let size = stream
                .length()
                .map_or(INLINE_LIMIT, |length| length as usize);
            self.charge = Some((
                fetcher.request().store().charge_fill(size).await?,
                Instant::now(),
            ));
        }
        stream.push(bytes.clone());
        Ok(())
    }

    fn holds_too_long(&self, fetcher: &Rc<dyn Fetcher>) -> bool {
        let is_old = |(_, since): &(Charge, Instant)| since.elapsed() >= SLOW_ARRIVAL;
        self.charge.as_ref().is_some_and(is_old) && fetcher.request().store().buffers().is_tight()
    }

    /// Resolves when `append` should be called although nothing has come, to give memory back.
    pub async fn until_in_the_way(&self, fetcher: &Rc<dyn Fetcher>) {
        if self.charge.is_none() {
            return std::future::pending().await;
        }
        while !self.holds_too_long(fetcher) {
            Box::pin(tokio::time::sleep(SLOW_ARRIVAL / 4)).await;
        }
    }

    async fn move_to_file(
        &mut self,
        fetcher: &Rc<dyn Fetcher>,
        stream: &StreamWriter,
    ) -> Result<(), Reason> {
        let request = fetcher.request();
        let file = (request
            .store()
            .create_body(stream.length(), &request.cache.pool))
        .await?;
        stream.set_file(file);
        let pieces = stream.pieces(0..stream.received());
        *self = CacheWriter::new(fetcher, stream, self.record.take(), None);
        let (mut offset, (file, _)) = (0, self.file.as_ref().ok_or(Reason::DiskError)?);
        for piece in pieces {
            let length = piece.len() as u64;
            file.append(stream, offset, piece).await?;
            offset += length;
        }
        Ok(())
    }

    /// Waits until all that has come is stored. Of a body that was cut, that is its whole chunks.
    pub async fn finish(
        &mut self,
        request: CacheRequest<'_>,
        stream: &StreamWriter,
        is_complete: bool,
    ) -> Result<(), Reason> {
        match (&self.file, &mut self.record) {
            (Some((file, _)), _) => Box::pin(file.finish(is_complete)).await,
            (None, Some(record)) if is_complete => {
                let body = stream.pieces(0..stream.received());
                record.commit(request, NewBody::Inline(&body)).await
            }
            (None, _) => Err(Reason::CutShort),
        }
    }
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
    let result = writing.await.map_err(Reason::from);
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
    request.store().put(&permit.lock.ticket, record).await?;
    permit.share(key, in_flight);
    Ok(())
}
