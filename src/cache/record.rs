//! The record that a fill will write, once its body or enough of it is stored.

use std::sync::Arc;

use super::content::InFlight;
use super::entry::encode_object;
use super::lock::{FetchOutcome, WritePermit};
use super::request::CacheRequest;
use crate::policy::Reason;
use crate::store::{FillRoom, Key, Kind, NewBody, NewRecord};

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
    /// With a strong validator, the rest of its body can be fetched later.
    pub fn is_worth_a_part(&self) -> bool {
        !self.is_repeat && self.in_flight.head.strong_validator().is_some()
    }

    /// Only the first call that succeeds does anything.
    pub async fn commit(
        &mut self,
        request: CacheRequest<'_>,
        body: NewBody<'_>,
    ) -> Result<(), Reason> {
        if self.is_committed {
            return Ok(());
        }
        let record = NewRecord {
            key: &self.key,
            head: &encode_object(&self.in_flight.head),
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
