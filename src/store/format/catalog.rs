//! The list of a segment's records: in memory while it is open, its footer once it is sealed.
//!
//! ```text
//! labels    each record's name, variant and tags
//! entries   64 bytes a record, see `CatalogEntry`
//! trailer   the last 20 bytes of the file, see `Trailer`
//! ```
//!
//! Start-up reads only the entries. Purges read the labels too.

use std::io;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::checksum;
use super::record::{HEADER, Header, Labels, MAX_LENGTH, RecordInfo};
use crate::store::disk::{self, DiskFile, damaged};
use crate::store::key::Salt;

pub const ENTRY: usize = size_of::<CatalogEntry>();
pub const TRAILER: usize = size_of::<Trailer>();
const _: () = assert!(ENTRY == 64 && TRAILER == 20);

/// How much of an unsealed segment is read at a time.
const SCAN_WINDOW: u64 = 4 << 20;

#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct CatalogEntry {
    pub hash: U64,
    pub offset: U32,
    labels_offset: U32,
    pub info: RecordInfo,
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Trailer {
    labels_length: U32,
    entries_length: U32,
    labels_checksum: U32,
    entries_checksum: U32,
    /// Covers the salt and the segment's id too. An unsealed segment ends in bytes that an
    /// origin chose, which must not pass for a trailer.
    checksum: U32,
}

impl Trailer {
    fn expected_checksum(&self, salt: &Salt, id: u64) -> u32 {
        let fields = &self.as_bytes()[..TRAILER - size_of::<U32>()];
        checksum([&salt.0[..], &id.to_le_bytes(), fields])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Parts {
    Entries,
    WithLabels,
}

#[derive(Clone, Default)]
pub struct Catalog {
    entries: Vec<u8>,
    labels: Vec<u8>,
}

impl Catalog {
    pub fn push(&mut self, hash: u64, offset: u32, info: &RecordInfo, labels: Labels) {
        let entry = CatalogEntry {
            hash: hash.into(),
            offset: offset.into(),
            labels_offset: (self.labels.len() as u32).into(),
            info: *info,
        };
        self.entries.extend_from_slice(entry.as_bytes());
        for part in labels.parts() {
            self.labels.extend_from_slice(part);
        }
    }

    /// Goes on copying a catalog that may be growing, by at most `limit` bytes of each part. True
    /// once this one has it all.
    pub fn catch_up_with(&mut self, source: &Catalog, limit: usize) -> bool {
        let extend = |own: &mut Vec<u8>, source: &[u8]| {
            let rest = source.get(own.len()..).unwrap_or_default();
            own.reserve(rest.len());
            own.extend_from_slice(&rest[..rest.len().min(limit)]);
            rest.len() <= limit
        };
        extend(&mut self.entries, &source.entries) & extend(&mut self.labels, &source.labels)
    }

    pub fn entries(&self) -> &[CatalogEntry] {
        <[CatalogEntry]>::ref_from_bytes(&self.entries).unwrap_or_default()
    }

    /// `None` if the catalog was read without its labels.
    pub fn labels(&self, entry: &CatalogEntry) -> Option<Labels<'_>> {
        let bytes = self.labels.get(entry.labels_offset.get() as usize..)?;
        entry.info.labels(bytes)
    }

    /// Where the last record ends.
    pub fn end(&self) -> u64 {
        let end = |last: &CatalogEntry| u64::from(last.offset.get()) + last.info.record_length();
        self.entries().last().map_or(0, end)
    }

    pub fn footer_length(&self) -> u64 {
        (self.labels.len() + self.entries.len() + TRAILER) as u64
    }

    pub fn write(&self, file: &dyn DiskFile, offset: u64, salt: &Salt, id: u64) -> io::Result<()> {
        let mut trailer = Trailer {
            labels_length: (self.labels.len() as u32).into(),
            entries_length: (self.entries.len() as u32).into(),
            labels_checksum: checksum([&self.labels[..]]).into(),
            entries_checksum: checksum([&self.entries[..]]).into(),
            checksum: U32::ZERO,
        };
        trailer.checksum = trailer.expected_checksum(salt, id).into();
        file.write_at(offset, &[&self.labels, &self.entries, trailer.as_bytes()])
    }

    pub fn read(file: &dyn DiskFile, salt: &Salt, id: u64, parts: Parts) -> io::Result<Catalog> {
        let bad = || damaged("the segment's footer is damaged");
        let mut end = file.stamp()?.length;
        let mut read_back = |length: usize| {
            end = end.checked_sub(length as u64).ok_or_else(bad)?;
            disk::read(file, end, length)
        };
        let trailer = Trailer::read_from_bytes(&read_back(TRAILER)?).map_err(|_| bad())?;
        if trailer.checksum.get() != trailer.expected_checksum(salt, id) {
            return Err(bad());
        }
        let mut read_part = |length: U32, expected: U32| {
            let bytes = read_back(length.get() as usize)?;
            let is_sound = checksum([&bytes[..]]) == expected.get();
            is_sound.then_some(bytes).ok_or_else(bad)
        };
        let entries = read_part(trailer.entries_length, trailer.entries_checksum)?;
        let labels = match parts {
            Parts::Entries => Vec::new(),
            Parts::WithLabels => read_part(trailer.labels_length, trailer.labels_checksum)?,
        };
        Ok(Catalog { entries, labels })
    }

    /// Rebuilds the catalog of a segment without a sound footer, up to its first bad record.
    pub fn scan(file: &dyn DiskFile, length: u64, salt: &Salt) -> Catalog {
        let mut catalog = Catalog::default();
        loop {
            let start = catalog.end();
            let wanted = (length - start).min(SCAN_WINDOW);
            let Ok(window) = disk::read(file, start, wanted as usize) else {
                return catalog;
            };
            let mut rest = &window[..];
            while let Some(Header { info, .. }) = Header::check(rest)
                && let Some(labels) = info.labels(&rest[HEADER..])
            {
                let hash = salt.key(labels.name, labels.variant).hash();
                catalog.push(hash, catalog.end() as u32, info, labels);
                rest = &rest[info.record_length() as usize..];
            }
            let may_be_cut_by_window = start + wanted < length && (rest.len() as u64) < MAX_LENGTH;
            if !may_be_cut_by_window {
                return catalog;
            }
        }
    }
}
