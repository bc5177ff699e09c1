//! What the cache keeps under a key. The store sees only a record's head bytes:
//!
//! | First byte | Then |
//! |---|---|
//! | 0, an object | its `policy::Head` |
//! | 1, a `Vary` marker | a generation (8 bytes), then the `policy::Vary` |
//! | 2, the answer to a HEAD | its `Content-Length` (8 bytes, all ones for none), then its `policy::Head` |

use std::rc::Rc;

use bytes::Bytes;

use super::variant::Marker;
use crate::policy::{self, Head, Vary};
use crate::store::{Body, CheckedBody, Record, Version};

const OBJECT: u8 = 0;
const MARKER: u8 = 1;
const HEAD_ONLY: u8 = 2;
const NO_LENGTH: u64 = u64::MAX;

#[derive(Clone)]
pub enum Entry {
    Object(Rc<Object>),
    Marker(Rc<Marker>),
    /// Only in the RAM tier.
    Outline(Rc<Outline>),
}

pub struct Object {
    pub version: Version,
    pub head: Head,
    pub body: Body,
    /// For the answer to a HEAD, which has no body: the length that it stated, if any.
    pub head_only: Option<Option<u64>>,
    pub soft_purged: bool,
}

/// An object whose body is left in the page cache, for `sendfile`.
pub struct Outline {
    pub head: Head,
    pub body: CheckedBody,
    pub soft_purged: bool,
    pub key_hash: u64,
}

impl Object {
    pub fn is_head_only(&self) -> bool {
        self.head_only.is_some()
    }

    pub fn length(&self) -> u64 {
        match &self.body {
            Body::Inline(bytes) => bytes.len() as u64,
            Body::File(file) => file.length,
        }
    }
}

impl Entry {
    pub fn head(&self) -> Option<&Head> {
        match self {
            Entry::Object(object) => Some(&object.head),
            Entry::Outline(outline) => Some(&outline.head),
            Entry::Marker(_) => None,
        }
    }

    pub fn decode(record: &Record) -> Option<Entry> {
        match record.head.split_first()? {
            (&kind @ (OBJECT | HEAD_ONLY), rest) => {
                let stated =
                    || Some(u64::from_le_bytes(*rest.first_chunk()?)).filter(|it| *it != NO_LENGTH);
                let object = Object {
                    version: record.version.clone(),
                    head: decode_object(&record.head)?,
                    body: record.body.clone(),
                    head_only: (kind == HEAD_ONLY).then(stated),
                    soft_purged: record.soft_purged,
                };
                // 0.1.0 stored a part as the whole if the origin sent it with a 200.
                policy::covers_whole(
                    &object.head.headers,
                    object.head_only.unwrap_or(Some(object.length())),
                )
                .then(|| Entry::Object(Rc::new(object)))
            }
            (&MARKER, rest) => {
                let (generation, vary) = rest.split_first_chunk()?;
                Some(Entry::Marker(Rc::new(Marker {
                    generation: *generation,
                    vary: Vary::decode(vary)?,
                })))
            }
            _ => None,
        }
    }
}

pub(super) fn encode_object(head: &Head) -> Vec<u8> {
    let mut out = Vec::with_capacity(512);
    out.push(OBJECT);
    head.encode(&mut out);
    out
}

pub(super) fn encode_head_only(head: &Head, length: Option<u64>) -> Vec<u8> {
    let mut out = vec![HEAD_ONLY];
    out.extend(length.unwrap_or(NO_LENGTH).to_le_bytes());
    head.encode(&mut out);
    out
}

/// False for a marker, and for the answer to a HEAD.
pub fn has_body(record: &[u8]) -> bool {
    record.first() == Some(&OBJECT)
}

pub fn decode_object(record: &Bytes) -> Option<Head> {
    let head = match record.split_first()? {
        (&OBJECT, head) => head,
        (&HEAD_ONLY, rest) => rest.get(size_of::<u64>()..)?,
        _ => return None,
    };
    Head::decode(record.slice_ref(head))
}

pub(super) fn encode_marker(marker: &Marker) -> Vec<u8> {
    let mut out = vec![MARKER];
    out.extend_from_slice(&marker.generation);
    marker.vary.encode(&mut out);
    out
}
