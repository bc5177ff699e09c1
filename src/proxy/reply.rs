//! What a request has obtained, before it is made into a response.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use http::header::HeaderMap;

use super::body::Content;
use super::entry::{Object, Outline};
use super::failure::Failure;
use super::fill::{Arrival, Tap};
use super::note::Note;
use super::visit::Visit;
use crate::origin::Download;
use crate::policy::Head;

pub(super) enum Reply {
    /// A whole object, from which the client's conditions and range are answered here.
    Object {
        head: HeadOf,
        content: Content,
        tap: Option<Tap>,
        note: Note,
    },
    /// The origin's own answer to the client's own question.
    Relay(http::Response<Download>, Note),
    Failed(Failure, Note),
}

pub(super) enum HeadOf {
    Stored(Rc<Object>),
    Outlined(Rc<Outline>),
    Arrival(Arc<Arrival>),
}

impl Deref for HeadOf {
    type Target = Head;

    fn deref(&self) -> &Head {
        match self {
            HeadOf::Stored(object) => &object.head,
            HeadOf::Outlined(outline) => &outline.head,
            HeadOf::Arrival(arrival) => &arrival.head,
        }
    }
}

impl HeadOf {
    /// Copies them only if someone else holds the head too.
    pub fn into_headers(self, visit: &Visit) -> HeaderMap {
        let copy = |head: &Head| {
            let mut copy = visit.proxy.scratch.headers();
            for (name, value) in &head.headers {
                copy.append(name, value.clone());
            }
            copy
        };
        match self {
            HeadOf::Stored(object) => {
                Rc::try_unwrap(object).map_or_else(|held| copy(&held.head), |own| own.head.headers)
            }
            HeadOf::Outlined(outline) => copy(&outline.head),
            HeadOf::Arrival(arrival) => Arc::try_unwrap(arrival)
                .map_or_else(|held| copy(&held.head), |own| own.head.headers),
        }
    }
}
