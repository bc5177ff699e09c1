//! The record that a fill will write, once its body or enough of it is stored.

use std::sync::Arc;

use super::content::InFlight;
use super::entry::encode_object;
use super::lock::{FetchOutcome, WritePermit};
use super::request::CacheRequest;
use crate::policy::{Head, Reason};
use crate::store::{BodyFile, FillRoom, Key, Kind, NewBody, NewRecord};

pub(super) struct PendingRecord {
    pub permit: WritePermit,
    pub key: Key,
    pub room: FillRoom,
    pub in_flight: Arc<InFlight>,
    /// It is for the whole body, and so can be joined until that has arrived.
    pub is_whole: bool,
    /// See `Admission`.
    pub is_repeat: bool,
    pub is_committed: bool,
}

impl PendingRecord {
    /// Stores a body of which only parts are here, if that is of use: with a strong validator, the rest
    /// can be fetched later. One that awaits its digest stays unseen unless its fill is cut.
    pub async fn commit_part(
        &mut self,
        request: CacheRequest<'_>,
        file: &Arc<BodyFile>,
        is_cut: bool,
    ) -> Result<(), Reason> {
        let in_flight = self.in_flight.clone();
        let head = &in_flight.head;
        if self.is_committed || self.is_repeat || head.strong_validator().is_none() {
            Ok(())
        } else if head.may_be_patched() {
            self.put(request, head, NewBody::File(file)).await
        } else if is_cut && head.is_digest_checked() {
            let mut head = head.clone();
            head.set_digest_checked(false);
            self.put(request, &head, NewBody::File(file)).await
        } else {
            Ok(())
        }
    }

    /// Only the first call that succeeds does anything.
    pub async fn commit(
        &mut self,
        request: CacheRequest<'_>,
        body: NewBody<'_>,
    ) -> Result<(), Reason> {
        self.put(request, &self.in_flight.clone().head, body).await
    }

    async fn put(
        &mut self,
        request: CacheRequest<'_>,
        head: &Head,
        body: NewBody<'_>,
    ) -> Result<(), Reason> {
        if self.is_committed {
            return Ok(());
        }
        let record = NewRecord {
            key: &self.key,
            head: &encode_object(head),
            tags: &self.in_flight.tags,
            body,
            kind: Kind::Object,
            warmed: request.is_internal,
        };
        request
            .store()
            .put(&self.permit.lock.ticket, record)
            .await?;
        self.is_committed = true;
        if !self.is_whole {
            self.permit.release(FetchOutcome::Abandoned);
        }
        Ok(())
    }
}
