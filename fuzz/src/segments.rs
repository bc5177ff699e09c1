//! Records and footers. Each is written soundly, damaged, and then read twice: as it is, when the
//! damage must be noticed, and with its checksums made good, so that the parser itself is tried.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use larder::pool::CacheFile;
use larder::store::fuzzing::catalog::{Catalog, ENTRY, Parts, TRAILER};
use larder::store::fuzzing::record::*;
use larder::store::fuzzing::{Salt, checksum};
use larder::store::{DiskFile, Stamp};
use libfuzzer_sys::arbitrary::{Arbitrary, Unstructured};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

const SALT: Salt = Salt([7; 16]);
const ID: u64 = 42;

/// Places, counted round the file, and the bits to flip there.
pub type Damage = Vec<(u16, u8)>;

pub fn damaged(bytes: &[u8], damage: &Damage) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for (place, bits) in damage {
        if let Some(place) = usize::from(*place).checked_rem(bytes.len()) {
            bytes[place] ^= bits;
        }
    }
    bytes
}

pub fn shaped<'a, T: Arbitrary<'a>>(input: &'a [u8]) -> Option<T> {
    T::arbitrary_take_rest(Unstructured::new(input)).ok()
}

/// A name, a variant, a head and a body; tags; and whether the body is in a file.
type Parcel<'a> = ([&'a [u8]; 4], Vec<&'a [u8]>, bool);

fn append(parcel: &Parcel, segment: &mut Vec<u8>, catalog: &mut Catalog) {
    let ([name, variant, head, body], tags, is_in_file) = parcel;
    let copied = |part: &&[u8]| Bytes::copy_from_slice(part);
    let encoded = encode_tags(&Vec::from_iter(tags.iter().map(copied)));
    assert_eq!(&Vec::from_iter(decode_tags(&encoded)), tags);
    let mut facts = Facts::new_zeroed();
    facts.body_id = u64::from(*is_in_file).into();
    facts.body_length = (body.len() as u64).into();
    let inline = Vec::from_iter((!is_in_file).then(|| copied(body)));
    let tags = &encoded;
    let draft = Draft::new(
        facts,
        Labels {
            name,
            variant,
            tags,
        },
        head,
        &inline,
    );
    let (hash, offset) = (SALT.key(name, variant).hash(), segment.len() as u32);
    catalog.push(hash, offset, draft.facts(), draft.labels);
    draft.write(segment);
}

fn written(parcels: &[Parcel]) -> (Vec<u8>, Catalog) {
    let (mut segment, mut catalog) = Default::default();
    for parcel in parcels {
        append(parcel, &mut segment, &mut catalog);
    }
    (segment, catalog)
}

/// An entry's bytes, and its labels.
type Listed<'a> = (&'a [u8], Option<[&'a [u8]; 3]>);

fn listing(catalog: &Catalog) -> Vec<Listed<'_>> {
    let entries = catalog.entries().iter();
    Vec::from_iter(
        entries.map(|entry| (entry.as_bytes(), catalog.labels(entry).map(|l| l.parts()))),
    )
}

fn put_checksum(bytes: &mut [u8], place: usize, checksum: u32) {
    bytes[place..place + 4].copy_from_slice(&checksum.to_le_bytes());
}

pub fn records(input: &[u8]) {
    let Some((damage, parcels)) = shaped::<(Damage, Vec<Parcel>)>(input) else {
        return;
    };
    let scan = |bytes: &[u8]| Catalog::scan(&Memory::of(bytes), bytes.len() as u64, &SALT);
    let (segment, catalog) = written(&parcels);
    let mut bytes = damaged(&segment, &damage);
    let sound = bytes
        .iter()
        .zip(&segment)
        .take_while(|(a, b)| a == b)
        .count() as u64;
    let ends = catalog.entries().iter();
    let ends = ends.map(|entry| u64::from(entry.offset.get()) + entry.facts.record_length());
    let survivors = ends.take_while(|end| *end <= sound).count();
    assert_eq!(listing(&scan(&bytes)), listing(&catalog)[..survivors]);

    let mut rest = &mut bytes[..];
    while let Some(&Header { facts, .. }) = Header::peek(rest)
        && facts.record_length() <= rest.len() as u64
    {
        let (record, after) = rest.split_at_mut(facts.record_length() as usize);
        put_checksum(record, 4, checksum([&record[facts.head().end..]]));
        put_checksum(record, 0, checksum([&record[4..facts.head().end]]));
        assert!(Header::check(record).is_some());
        rest = after;
    }
    if let Some(header) = Header::peek(rest)
        && let Some(front) = rest.get(4..header.facts.head().end)
    {
        put_checksum(rest, 0, checksum([front]));
    }
    let unread = rest.len();
    let found = scan(&bytes);
    assert_eq!(found.end() as usize, bytes.len() - unread);
    for entry in found.entries() {
        let tags = found.labels(entry).expect("a found record's labels").tags;
        assert!(decode_tags(tags).map(|tag| 4 + tag.len()).sum::<usize>() <= tags.len());
    }
}

pub fn footers(input: &[u8]) {
    let Some((damage, parcels)) = shaped::<(Damage, Vec<Parcel>)>(input) else {
        return;
    };
    let read = |bytes: &[u8], id| Catalog::read(&Memory::of(bytes), &SALT, id, Parts::WithLabels);
    let (catalog, file) = (written(&parcels).1, Memory::of(&[]));
    catalog.write(&file, 0, &SALT, ID).unwrap();
    let footer = file.0.into_inner().unwrap();
    assert_eq!(footer.len() as u64, catalog.footer_length());
    assert!(read(&footer, ID + 1).is_err(), "another segment's footer");
    let mut bytes = damaged(&footer, &damage);
    match read(&bytes, ID) {
        Ok(found) => assert!(bytes == footer && listing(&found) == listing(&catalog)),
        Err(_) => assert_ne!(bytes, footer),
    }

    let (mut parts, trailer) = bytes
        .split_last_chunk_mut::<TRAILER>()
        .map(|(a, b)| (&*a, b))
        .unwrap();
    let [labels, entries] = <[u32; 2]>::read_from_prefix(trailer)
        .unwrap()
        .0
        .map(u32::from_le);
    let mut fits = true;
    for (length, place) in [(entries, 12), (labels, 8)] {
        let start = parts.len().checked_sub(length as usize);
        fits &= start.is_some();
        let part;
        (parts, part) = parts.split_at(start.unwrap_or(0));
        put_checksum(trailer, place, checksum([part]));
    }
    let seal = checksum([&SALT.0[..], &ID.to_le_bytes(), &trailer[..16]]);
    put_checksum(trailer, 16, seal);
    let found = read(&bytes, ID);
    assert_eq!(found.is_ok(), fits);
    assert!(found.map_or(0, |found| listing(&found).len()) <= entries as usize / ENTRY);
}

struct Memory(Mutex<Vec<u8>>);

impl Memory {
    fn of(bytes: &[u8]) -> Memory {
        Memory(Mutex::new(bytes.to_vec()))
    }
}

impl CacheFile for Memory {
    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        buffer.extend_from_slice(&self.0.lock().unwrap()[offset as usize..][..length]);
        Ok(())
    }

    fn read_resident(&self, _: u64, _: usize, _: &mut Vec<u8>) -> bool {
        false
    }
}

impl DiskFile for Memory {
    fn write_at(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        self.set_length(offset)?;
        self.0.lock().unwrap().extend(parts.concat());
        Ok(())
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.0.lock().unwrap().resize(length as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn stamp(&self) -> io::Result<Stamp> {
        Ok(Stamp {
            length: self.0.lock().unwrap().len() as u64,
            ..Stamp::default()
        })
    }

    fn try_lock(&self) -> io::Result<bool> {
        Ok(true)
    }

    fn descriptor(self: Arc<Self>) -> Option<Arc<dyn AsFd + Send + Sync>> {
        None
    }
}
