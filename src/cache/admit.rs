//! Finds a response its key and its room in the store.

use std::rc::Rc;
use std::sync::Arc;

use super::entry::{Entry, encode_marker};
use super::lock::WritePermit;
use super::lookup::{self, Found, StoredCopy};
use super::origin_response::OriginResponse;
use super::ranges::READ_AHEAD;
use super::request::CacheRequest;
use super::variant::{Marker, Partition};
use crate::metrics::Limit;
use crate::policy::{Reason, Sameness, Vary};
use crate::store::{BodyFile, FillRoom, INLINE_LIMIT, Key, Kind, NewBody, NewRecord};

pub struct Admission {
    pub key: Key,
    pub(super) room: FillRoom,
    /// For a body that is known to need one.
    pub(super) file: Option<Arc<BodyFile>>,
    /// The old copy's, for a body that states none. That much is fetched, read or not.
    pub(super) expected_length: Option<u64>,
    /// The old copy is whole, and is this very version or a mirror's cover for outages, so a part must not take its place.
    pub(super) is_repeat: bool,
}

pub async fn admit(
    request: CacheRequest<'_>,
    response: &OriginResponse,
    found: &Found,
    permit: &mut WritePermit,
) -> Result<Admission, Reason> {
    let partition = match response.is_head_only {
        true => Partition::HeadOnly,
        false => Partition::of(request.directives, &response.head),
    };
    let mut variant = partition.variant(request.headers, request.directives);
    if let Some(vary) = response.head.vary() {
        let marker = Box::pin(marker_for(request, &variant, vary, permit)).await?;
        variant = marker.variant(request.headers);
    }
    let key = match found.key.variant() == variant {
        true => found.key.clone(),
        false => request.key(&variant),
    };
    permit.list(&key);
    admit_under(request, key, response, found.copy.as_ref(), permit).await
}

/// Finds it room under `key`, where `old` is stored.
pub(super) async fn admit_under(
    request: CacheRequest<'_>,
    key: Key,
    response: &OriginResponse,
    old: Option<&StoredCopy>,
    permit: &mut WritePermit,
) -> Result<Admission, Reason> {
    // Parts of an object are kept even if the whole of it would not fit.
    let size = match &response.part {
        Some(part) => Some((part.end - part.start).min(READ_AHEAD)),
        None => response.length.filter(|_| !response.is_head_only),
    };
    let demand = request.demand(response.part.is_some());
    let room = request.store().admit(&key, size, demand)?;
    request.store().caught_up().await?;
    if !permit.start_storing(request.cache.fill_limit, request.now()) {
        request.cache.worker.recorder.refused(Limit::Fills);
        return Err(Reason::Busy);
    }
    let is_large = size.is_some_and(|length| length > INLINE_LIMIT as u64);
    let mut file = None;
    if is_large || response.part.is_some() {
        let creating = (request.store()).create_body(response.length, &request.cache.pool);
        file = Some(Box::pin(creating).await?);
    }
    let expected_length =
        (old.filter(|_| response.length.is_none())).map(|old| old.object.length());
    let is_repeat = response.part.is_none()
        && old.is_some_and(|old| {
            let (head, length) = (&old.object.head, old.content.length());
            !old.content.has_gaps()
                && !old.object.is_head_only()
                && (request.settings.is_mirror
                    || head.sameness_to(&response.head, length, response.length) == Sameness::Same)
        });
    Ok(Admission {
        is_repeat,
        key,
        room,
        file,
        expected_length,
    })
}

/// Stored before any waiter is released, so that those with other variants collapse in turn.
async fn marker_for(
    request: CacheRequest<'_>,
    partition: &[u8],
    vary: Vary,
    permit: &mut WritePermit,
) -> Result<Rc<Marker>, Reason> {
    let key = request.key(partition);
    let current = lookup::read(request, &key).await;
    if let Some((Entry::Marker(marker), _)) = current.map_err(|_| Reason::Busy)?
        && marker.vary == vary
    {
        return Ok(marker);
    }
    let marker = Marker::new(vary);
    // Whoever finds the marker queues under the variant's key, and must find this fetch there.
    permit.list(&request.key(&marker.variant(request.headers)));
    let record = NewRecord {
        key: &key,
        head: &encode_marker(&marker),
        tags: &[],
        body: NewBody::Inline(&[]),
        kind: Kind::Marker,
        warmed: request.is_internal,
    };
    request.store().put(&permit.lock.ticket, record).await?;
    Ok(Rc::new(marker))
}
