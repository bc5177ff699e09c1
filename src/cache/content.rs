//! A response's head and body, wherever they are: in the store, or still arriving.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use super::entry::{Object, Outline};
use super::stream::{BodyStream, StreamReader};
use super::variant::selection;
use crate::policy::{Head, RequestDirectives};
use crate::store::BodyFile;

/// Where an object's bytes are.
#[derive(Clone)]
pub enum Content {
    Bytes(Bytes),
    /// With the object's length. Chunks may be missing.
    File(Arc<BodyFile>, u64),
    Stream(Arc<BodyStream>),
    /// Nowhere: only a HEAD was asked. With the length that its answer stated.
    HeadOnly(Option<u64>),
}

impl Content {
    pub fn length(&self) -> Option<u64> {
        match self {
            Content::Bytes(bytes) => Some(bytes.len() as u64),
            Content::File(_, length) => Some(*length),
            Content::Stream(stream) => stream.length(),
            Content::HeadOnly(length) => *length,
        }
    }

    pub fn has_gaps(&self) -> bool {
        matches!(self, Content::File(file, _) if !file.is_whole())
    }

    pub fn stream(&self) -> Option<&Arc<BodyStream>> {
        match self {
            Content::Stream(stream) => Some(stream),
            _ => None,
        }
    }
}

/// An origin's response as requests on any worker share it. Its body may still be arriving.
pub struct InFlight {
    pub head: Head,
    pub content: Content,
    pub origin_status: StatusCode,
    pub(super) tags: Vec<Bytes>,
    selection: Vec<u8>,
}

impl InFlight {
    pub fn new(
        head: Head,
        content: Content,
        origin_status: StatusCode,
        request: &HeaderMap,
        directives: &RequestDirectives,
    ) -> Arc<InFlight> {
        Arc::new(InFlight {
            tags: head.tags(),
            selection: selection(&head, request, directives),
            head,
            content,
            origin_status,
        })
    }

    pub fn is_variant_for(&self, request: &HeaderMap, directives: &RequestDirectives) -> bool {
        selection(&self.head, request, directives) == self.selection
    }

    /// Whether its whole body has just come from the origin.
    pub fn has_arrived(&self) -> bool {
        self.content.stream().is_some_and(|it| it.is_whole())
    }

    /// Waits until its body is in the store or never will be.
    pub async fn until_stored(&self) {
        if let Some(stream) = self.content.stream() {
            stream.stored.wait().await;
        }
    }

    /// For one more client.
    pub fn join(self: &Arc<Self>) -> Representation {
        let reader = self.content.stream().map(BodyStream::reader);
        Representation {
            reader,
            ..self.clone().into()
        }
    }
}

impl From<Arc<InFlight>> for Representation {
    fn from(in_flight: Arc<InFlight>) -> Representation {
        Representation {
            content: in_flight.content.clone(),
            head: HeadRef::InFlight(in_flight),
            reader: None,
        }
    }
}

/// A whole object, from which a client's conditions and range can be answered.
pub struct Representation {
    pub head: HeadRef,
    pub content: Content,
    /// This client's hold on a body that is arriving.
    pub reader: Option<StreamReader>,
}

impl Representation {
    /// Another hold on it, if all of it is in the store.
    pub fn whole_copy(&self) -> Option<Representation> {
        let HeadRef::Stored(object) = &self.head else {
            return None;
        };
        (!self.content.has_gaps()).then(|| Representation {
            head: HeadRef::Stored(object.clone()),
            content: self.content.clone(),
            reader: None,
        })
    }

    /// Its bytes cost the origin nothing, although this client's request started their stream.
    pub fn count_as_cached(&mut self) {
        if let Some(reader) = &mut self.reader {
            reader.caused = 0..0;
        }
    }
}

/// A head, held through whatever owns it.
pub enum HeadRef {
    Stored(Rc<Object>),
    Outline(Rc<Outline>),
    InFlight(Arc<InFlight>),
}

impl Deref for HeadRef {
    type Target = Head;

    fn deref(&self) -> &Head {
        match self {
            HeadRef::Stored(object) => &object.head,
            HeadRef::Outline(outline) => &outline.head,
            HeadRef::InFlight(in_flight) => &in_flight.head,
        }
    }
}

impl HeadRef {
    /// Calls `copy` only if someone else holds the head too.
    pub fn into_headers(self, copy: impl FnOnce(&HeaderMap) -> HeaderMap) -> HeaderMap {
        match self {
            HeadRef::Stored(object) => Rc::try_unwrap(object)
                .map_or_else(|held| copy(&held.head.headers), |own| own.head.headers),
            HeadRef::Outline(outline) => copy(&outline.head.headers),
            HeadRef::InFlight(in_flight) => Arc::try_unwrap(in_flight)
                .map_or_else(|held| copy(&held.head.headers), |own| own.head.headers),
        }
    }
}
