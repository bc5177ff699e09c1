//! A stored object, held while its request finds out whether it may be used.

use std::rc::Rc;

use super::body::Content;
use super::entry::Object;
use super::note::Note;
use super::reply::{HeadOf, Reply};
use super::visit::Visit;
use crate::policy;

#[derive(Clone)]
pub(super) struct Stale {
    pub object: Rc<Object>,
    pub content: Content,
}

impl Stale {
    pub fn reply(self, note: Note) -> Reply {
        Reply::Object {
            head: HeadOf::Stored(self.object),
            content: self.content,
            tap: None,
            note,
        }
    }

    pub fn stands_in(&self, visit: &Visit, failure: policy::Failure) -> bool {
        let Object {
            head, soft_purged, ..
        } = &*self.object;
        policy::serves_stale(
            failure,
            &visit.asked,
            head,
            visit.settings(),
            *soft_purged,
            visit.now(),
        )
    }
}
