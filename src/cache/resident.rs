//! An entry in the RAM tier.
//!
//! A set of objects outgrows the processor's caches, and each pointer followed is then a wait for
//! main memory. So the tier keeps the addresses of an entry's parts, and they are all fetched at once.

use std::hint::black_box;
use std::rc::Rc;

use bytes::Bytes;
use http::HeaderValue;

use super::entry::{Entry, Object, Outline, decode_object};
use crate::store::{Record, Resident};
use crate::sys;

/// What a `HeaderMap` takes for a field.
const FIELD_SIZE: usize = 104;
/// What an `Rc` keeps ahead of its value.
const COUNTS: usize = 2 * size_of::<usize>();
/// The processor fetches the rest of a body by itself, once it is being copied.
const BODY_START: usize = 1024;

pub(super) struct ResidentEntry {
    entry: Entry,
    /// The first of the head's fields, and their number. Never read through.
    fields: (*const HeaderValue, usize),
    /// The encoded head, which holds the fields' values. An inline body follows it.
    text: Bytes,
    body_length: usize,
}

impl ResidentEntry {
    pub fn whole(entry: Entry, record: &Record, body_length: usize) -> ResidentEntry {
        ResidentEntry::new(entry, record.head.clone(), body_length)
    }

    /// The head alone, for a body that goes by `sendfile`.
    pub fn outline(record: &Record) -> Option<ResidentEntry> {
        let body = record.checked.clone()?;
        // A copy, or the head would keep the whole record in memory.
        let text = Bytes::copy_from_slice(&record.head);
        let outline = Outline {
            body,
            head: decode_object(&text)?,
            soft_purged: record.soft_purged,
            key_hash: record.version.key().hash(),
        };
        Some(ResidentEntry::new(Entry::Outline(outline.into()), text, 0))
    }

    fn new(entry: Entry, text: Bytes, body_length: usize) -> ResidentEntry {
        let fields = (entry.head())
            .and_then(|head| Some((head.headers.values().next()? as _, head.headers.keys_len())));
        ResidentEntry {
            fields: fields.unwrap_or((std::ptr::null(), 0)),
            entry,
            text,
            body_length,
        }
    }
}

impl Resident for ResidentEntry {
    type Value = Entry;

    #[inline]
    fn prefetch(&self) {
        match &self.entry {
            Entry::Object(object) => prefetch_rc::<Object>(object),
            Entry::Outline(outline) => prefetch_rc::<Outline>(outline),
            Entry::Marker(marker) => return prefetch_rc(marker),
        }
        sys::prefetch(self.fields.0, self.fields.1 * FIELD_SIZE);
        let length = self.text.len() + self.body_length.min(BODY_START);
        sys::prefetch(self.text.as_ptr(), length);
        // Loads the count that each field's clone will raise, whose address `Bytes` does not give.
        black_box(self.text.is_unique());
    }

    fn value(&self) -> Entry {
        self.entry.clone()
    }
}

fn prefetch_rc<T>(value: &Rc<T>) {
    let start = Rc::as_ptr(value).wrapping_byte_sub(COUNTS);
    sys::prefetch(start, COUNTS + size_of::<T>());
}
