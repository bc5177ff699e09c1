//! The hot hit: fresh, in this worker's RAM tier or the page cache, and answered with no future.

use std::ops::Range;
use std::rc::Rc;

use super::context::RequestContext;
use super::decision::{Decision, decide_on};
use super::derived::Recipe;
use super::digest;
use super::request::inbound::Peer;
use super::response::body::Response;
use super::response::cache_status::CacheStatus;
use super::response::deliver;
use crate::cache::{
    Derivation, Entry, HeadRef, Lookup, Object, Outline, derived_at_once, with_fallback,
};
use crate::metrics::ReadSource;
use crate::store::{Body, BodyRef, LONGEST_VIEW};

// A segment holds many objects, so no slow client may keep one from being freed. The write batch lets
// go of a view of this size at once, if the connection has caught up.
const _: () = assert!(crate::store::INLINE_LIMIT <= crate::write_batch::LARGEST_TAIL);

/// If it is no hot hit, `lookup` keeps what it has found.
pub(super) fn hit(
    context: &Rc<RequestContext>,
    lookup: &mut Lookup,
    peer: &Peer,
) -> Option<Response> {
    lookup.at_once(context.for_cache());
    let (entry, source) = lookup.found()?;
    let (head, length, soft_purged) = match entry {
        Entry::Object(it) if !it.is_head_only() => (&it.head, it.length(), it.soft_purged),
        Entry::Outline(it) => (&it.head, it.body.length(), it.soft_purged),
        _ => return None,
    };
    if decide_on(context, head, length, soft_purged) != Decision::Hit
        || digest::outstanding(context, head).is_some()
    {
        return None;
    }
    let derived = match Recipe::of(context, head, Some(length)) {
        Some(recipe) => derived_at_once(context.for_cache(), lookup, head, recipe.recipe())?,
        None => None,
    };
    let (entry, source) = derived.unwrap_or_else(|| (entry.clone(), *source));
    let (response, source) = match entry {
        Entry::Object(object) => {
            context.key_hash.set(object.version.key().hash());
            match object.body.clone() {
                Body::Inline(bytes) => {
                    // An object that the RAM tier did not take can then give up its headers uncopied.
                    lookup.forget();
                    let head = HeadRef::Stored(object);
                    (
                        deliver::bytes(context, head, bytes, CacheStatus::HIT),
                        source,
                    )
                }
                Body::File(body) => (from_file(context, &object, body)?, ReadSource::Inline),
            }
        }
        Entry::Outline(outline) => {
            context.key_hash.set(outline.key_hash);
            (from_segment(context, &outline, peer)?, ReadSource::Inline)
        }
        Entry::Marker(_) => return None,
    };
    context.proxy.recorder.read(source);
    Some(response)
}

fn from_file(context: &Rc<RequestContext>, object: &Rc<Object>, body: BodyRef) -> Option<Response> {
    let file = (context.store().body_at_hand(body)).filter(|file| file.is_whole())?;
    let view = |part: Range<u64>| {
        let length = part.end - part.start;
        let view = || file.view(part.start, length, &context.cache().pool);
        let view = (context.zero_copy && length <= LONGEST_VIEW).then(view)??;
        (view.length() as u64 == length)
            .then(|| with_fallback(view, context.clone(), &object.head, file.clone()))
    };
    deliver::view(context, HeadRef::Stored(object.clone()), body.length, view)
}

fn from_segment(
    context: &Rc<RequestContext>,
    outline: &Rc<Outline>,
    peer: &Peer,
) -> Option<Response> {
    let (head, body) = (HeadRef::Outline(outline.clone()), &outline.body);
    let view = |part| (peer.zero_copy && peer.is_caught_up).then(|| body.view(part))?;
    deliver::view(context, head, body.length(), view)
}
