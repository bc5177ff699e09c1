//! Whether an answer is stored, under which key, and with what room.

use std::rc::Rc;
use std::sync::Arc;

use http_body::Body;

use super::READ_AHEAD;
use super::fetch::Errand;
use super::heard::Heard;
use super::keeper::stored;
use crate::metrics::Limit;
use crate::origin::Download;
use crate::policy::{self, Head, Reason};
use crate::proxy::entry::{Marker, cors_variant};
use crate::proxy::lookup;
use crate::proxy::visit::Visit;
use crate::store::{BodyFile, INLINE_LIMIT, Key, Kind, NewBody, NewRecord, Refusal};

impl Errand {
    /// The key under which the answer will be stored.
    pub(super) async fn admit(&self, heard: &Heard) -> Result<Key, Reason> {
        let visit = &self.visit;
        keepability(visit, &heard.head, &heard.download)?;
        let root = match visit.asked.cors && !heard.head.grants_all_sites() {
            true => cors_variant(visit),
            false => Vec::new(),
        };
        let key = match heard.head.vary() {
            Some(vary) => {
                let marker = Box::pin(self.marker_for(vary, &root)).await?;
                visit.key(&marker.variant(visit)).into_owned()
            }
            None => visit.key(&root).into_owned(),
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
    async fn marker_for(&self, vary: policy::Vary, root: &[u8]) -> Result<Rc<Marker>, Reason> {
        let visit = &self.visit;
        let (key, current) = lookup::marker(visit, root)
            .await
            .map_err(|_| Reason::Busy)?;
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
    pub(super) async fn make_room(
        &mut self,
        heard: &Heard,
    ) -> Result<Option<Arc<BodyFile>>, Reason> {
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
}

/// Whether the rules and the framing let an answer be stored.
pub(in crate::proxy) fn keepability(
    visit: &Visit,
    head: &Head,
    download: &Download,
) -> Result<(), Reason> {
    policy::storability(&visit.asked, head, visit.settings())?;
    if !policy::covers_whole(&head.headers, download.size_hint().exact()) {
        return Err(Reason::ContentRange);
    }
    download.is_framed().then_some(()).ok_or(Reason::Unframed)
}

pub(in crate::proxy) fn reason_for(refusal: Refusal) -> Reason {
    match refusal {
        Refusal::TooLarge => Reason::TooLarge,
        Refusal::NotAdmitted => Reason::NotAdmitted,
        Refusal::NoSpace => Reason::NoSpace,
        Refusal::Busy => Reason::Busy,
        Refusal::DiskError => Reason::DiskError,
        Refusal::Purged => Reason::Purged,
    }
}
