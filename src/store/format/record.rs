//! One stored response.
//!
//! ```text
//! checksum       u32   of all that follows, up to the end of the head
//! body checksum  u32   of an inline body
//! info          48 bytes, see `RecordInfo`
//! name, variant, tags (each a u32 length and its bytes), head, inline body
//! ```

use std::ops::Range;

use bytes::Bytes;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::checksum;

pub const HEADER: usize = size_of::<Header>();
const _: () = assert!(HEADER == 56);

/// With head, labels and inline body.
pub const MAX_LENGTH: u64 = 1 << 20;

/// A `Vary` marker rather than an object.
pub const MARKER: u32 = 1;
/// Soft-purged before it was copied here.
pub const SOFT: u32 = 2;
/// Its body file lacked chunks when the record was written.
pub const SPARSE: u32 = 4;
/// Its body file has the layout of format 2, with the checksums in blocks of their own.
pub const ALIGNED: u32 = 8;

/// What a record says of itself, and its segment's catalog repeats.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct RecordInfo {
    pub sequence: U64,
    /// Zero for an inline body.
    pub body_id: U64,
    pub body_length: U64,
    /// In seconds since the epoch.
    pub stored: U32,
    pub flags: U32,
    pub name_length: U32,
    pub variant_length: U32,
    pub tags_length: U32,
    pub head_length: U32,
}

impl RecordInfo {
    pub fn has(&self, flag: u32) -> bool {
        self.flags.get() & flag != 0
    }

    pub fn body_file(&self) -> Option<u64> {
        Some(self.body_id.get()).filter(|&id| id != 0)
    }

    pub fn labels_length(&self) -> usize {
        let lengths = [self.name_length, self.variant_length, self.tags_length];
        lengths.iter().map(|length| length.get() as usize).sum()
    }

    /// Where the head lies in the record. An inline body follows it.
    pub fn head(&self) -> Range<usize> {
        let start = HEADER + self.labels_length();
        start..start + self.head_length.get() as usize
    }

    pub fn record_length(&self) -> u64 {
        let inline = self.body_file().map_or(self.body_length.get(), |_| 0);
        inline.saturating_add(self.head().end as u64)
    }

    /// Splits bytes that begin with this record's labels.
    pub fn labels<'a>(&self, bytes: &'a [u8]) -> Option<Labels<'a>> {
        let (name, rest) = bytes.split_at_checked(self.name_length.get() as usize)?;
        let (variant, rest) = rest.split_at_checked(self.variant_length.get() as usize)?;
        let tags = rest.get(..self.tags_length.get() as usize)?;
        Some(Labels {
            name,
            variant,
            tags,
        })
    }
}

/// What lookups and purges find a record by.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    pub name: &'a [u8],
    pub variant: &'a [u8],
    /// As `encode_tags` makes them.
    pub tags: &'a [u8],
}

impl<'a> Labels<'a> {
    pub fn parts(&self) -> [&'a [u8]; 3] {
        [self.name, self.variant, self.tags]
    }
}

pub fn encode_tags(tags: &[Bytes]) -> Vec<u8> {
    let mut encoded = Vec::new();
    for tag in tags {
        encoded.extend_from_slice(&(tag.len() as u32).to_le_bytes());
        encoded.extend_from_slice(tag);
    }
    encoded
}

pub fn decode_tags(mut encoded: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = encoded.split_first_chunk()?;
        let (tag, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        encoded = rest;
        Some(tag)
    })
}

#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Header {
    checksum: U32,
    body_checksum: U32,
    pub info: RecordInfo,
}

impl Header {
    /// Unchecked: good for learning how much to read, and for the parts of a checked record.
    pub fn peek(bytes: &[u8]) -> Option<&Header> {
        Some(Header::ref_from_prefix(bytes).ok()?.0)
    }

    /// Checks a record up to the end of its head.
    pub fn check_front(bytes: &[u8]) -> Option<&Header> {
        let header = Header::peek(bytes)?;
        let covered = bytes.get(size_of::<U32>()..header.info.head().end)?;
        (checksum([covered]) == header.checksum.get()).then_some(header)
    }

    /// Checks a whole record. Other bytes may follow it.
    pub fn check(bytes: &[u8]) -> Option<&Header> {
        let header = Header::check_front(bytes)?;
        let info = &header.info;
        let body = bytes.get(info.head().end..info.record_length() as usize)?;
        (checksum([body]) == header.body_checksum.get()).then_some(header)
    }
}

/// A record with its checksums, ready to be copied into a batch.
pub struct Draft<'a> {
    header: Header,
    pub labels: Labels<'a>,
    head: &'a [u8],
    pub body: &'a [Bytes],
}

impl<'a> Draft<'a> {
    /// Fills in the lengths of the labels and the head.
    pub fn new(info: RecordInfo, labels: Labels<'a>, head: &'a [u8], body: &'a [Bytes]) -> Self {
        let body_checksum = checksum(body.iter().map(|part| &part[..])).into();
        let header = Header {
            checksum: U32::ZERO,
            body_checksum,
            info,
        };
        Draft::with_header(header, labels, head, body)
    }

    /// For the body that `header` was made for, which is not summed again.
    pub fn with_header(
        mut header: Header,
        labels: Labels<'a>,
        head: &'a [u8],
        body: &'a [Bytes],
    ) -> Self {
        let info = &mut header.info;
        let length = |part: &[u8]| U32::new(u32::try_from(part.len()).unwrap_or(u32::MAX));
        [info.name_length, info.variant_length, info.tags_length] = labels.parts().map(length);
        info.head_length = length(head);
        let rest = &header.as_bytes()[size_of::<U32>()..];
        header.checksum = checksum([rest, labels.name, labels.variant, labels.tags, head]).into();
        Draft {
            header,
            labels,
            head,
            body,
        }
    }

    pub fn info(&self) -> &RecordInfo {
        &self.header.info
    }

    /// The bytes before the body, in order.
    pub fn front(&self) -> [&[u8]; 5] {
        let [name, variant, tags] = self.labels.parts();
        [self.header.as_bytes(), name, variant, tags, self.head]
    }

    /// The record's bytes, in order.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.front()
            .into_iter()
            .chain(self.body.iter().map(|part| &part[..]))
    }
}
