//! The hot hit: fresh, in this worker's RAM tier or the page cache, and answered with no future.

use std::ops::Range;
use std::rc::Rc;

use super::entry::{Entry, Object, Outline};
use super::inbound::Peer;
use super::note::Note;
use super::reply::HeadOf;
use super::respond;
use super::visit::Visit;
use super::{Response, lookup, obtain};
use crate::metrics::ReadSource;
use crate::policy::{Head, Reuse};
use crate::store::{Body, BodyRef, LONGEST_VIEW, NotAtHand};

// A segment holds many objects, so no slow client may keep one from being freed. The outbox lets
// go of a view of this size at once, if the connection has caught up.
const _: () = assert!(crate::store::INLINE_LIMIT <= crate::outbox::LARGEST_TAIL);

pub(super) fn hit(visit: &Rc<Visit>, peer: &Peer) -> Result<Response, NotAtHand> {
    let (entry, source) = lookup::at_once(visit)?;
    let (response, source) = match entry {
        Entry::Object(object)
            if is_fresh(visit, &object.head, object.length(), object.soft_purged) =>
        {
            visit.key_hash.set(object.version.key().hash());
            match object.body.clone() {
                Body::Inline(bytes) => {
                    let head = HeadOf::Stored(object);
                    (
                        Some(respond::from_bytes(visit, head, bytes, Note::HIT)),
                        source,
                    )
                }
                Body::File(body) => (from_file(visit, object, body), ReadSource::Inline),
            }
        }
        Entry::Outline(outline)
            if is_fresh(
                visit,
                &outline.head,
                outline.body.length(),
                outline.soft_purged,
            ) =>
        {
            visit.key_hash.set(outline.key_hash);
            (from_segment(visit, outline, peer), ReadSource::Inline)
        }
        _ => (None, source),
    };
    let response = response.ok_or(NotAtHand::Unknown)?;
    visit.proxy.recorder.read(source);
    Ok(response)
}

/// For a record that the kernel has begun to read. On a busy worker, one turn of the event loop
/// outlasts a fast disk, and spares the post to the pool.
pub(super) async fn hit_soon(visit: Rc<Visit>, peer: Peer) -> Response {
    tokio::task::yield_now().await;
    match hit(&visit, &peer) {
        Ok(response) => response,
        Err(_) => Box::pin(obtain::serve(visit)).await,
    }
}

fn from_file(visit: &Rc<Visit>, object: Rc<Object>, body: BodyRef) -> Option<Response> {
    let file = (visit.store().body_at_hand(body)).filter(|file| file.is_whole())?;
    let view = |part: Range<u64>| {
        let length = part.end - part.start;
        let view = || file.view(part.start, length, visit.pool());
        let view = (visit.zero_copy && length <= LONGEST_VIEW).then(view)??;
        (view.len() as u64 == length).then_some(view)
    };
    respond::from_view(visit, HeadOf::Stored(object), body.length, view)
}

fn from_segment(visit: &Rc<Visit>, outline: Rc<Outline>, peer: &Peer) -> Option<Response> {
    let (head, body) = (HeadOf::Outlined(outline.clone()), &outline.body);
    let view = |part| (peer.zero_copy && peer.is_caught_up).then(|| body.view(part))?;
    respond::from_view(visit, head, body.length(), view)
}

fn is_fresh(visit: &Visit, head: &Head, length: u64, soft_purged: bool) -> bool {
    visit.reuse_stored(head, length, soft_purged) == Reuse::Fresh
}
