//! Sound segments, on a disk in memory.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use larder::internals::pool::{CacheFile, ReadMode};
use larder::internals::store::fuzzing::Salt;
use larder::internals::store::fuzzing::catalog::Catalog;
use larder::internals::store::fuzzing::record::*;
use larder::internals::store::{DiskFile, Stamp};
use zerocopy::{FromZeros, IntoBytes};

pub const SALT: Salt = Salt([7; 16]);
pub const ID: u64 = 42;

/// A name, a variant, a head and a body; tags; and whether the body is in a file.
pub type Parcel<'a> = ([&'a [u8]; 4], Vec<&'a [u8]>, bool);

fn append(parcel: &Parcel, segment: &mut Vec<u8>, catalog: &mut Catalog) {
    let ([name, variant, head, body], tags, is_in_file) = parcel;
    let copied = |part: &&[u8]| Bytes::copy_from_slice(part);
    let encoded = encode_tags(&Vec::from_iter(tags.iter().map(copied)));
    assert_eq!(&Vec::from_iter(decode_tags(&encoded)), tags);
    let mut info = RecordInfo::new_zeroed();
    info.body_id = u64::from(*is_in_file).into();
    info.body_length = (body.len() as u64).into();
    let inline = Vec::from_iter((!is_in_file).then(|| copied(body)));
    let tags = &encoded;
    let draft = Draft::new(
        info,
        Labels {
            name,
            variant,
            tags,
        },
        head,
        &inline,
    );
    let (hash, offset) = (SALT.key(name, variant).hash(), segment.len() as u32);
    catalog.push(hash, offset, draft.info(), draft.labels);
    draft.parts().for_each(|part| segment.extend(part));
}

pub fn written(parcels: &[Parcel]) -> (Vec<u8>, Catalog) {
    let (mut segment, mut catalog) = Default::default();
    for parcel in parcels {
        append(parcel, &mut segment, &mut catalog);
    }
    (segment, catalog)
}

/// An entry's bytes, and its labels.
pub type Listed<'a> = (&'a [u8], Option<[&'a [u8]; 3]>);

pub fn listing(catalog: &Catalog) -> Vec<Listed<'_>> {
    let entries = catalog.entries().iter();
    Vec::from_iter(
        entries.map(|entry| (entry.as_bytes(), catalog.labels(entry).map(|l| l.parts()))),
    )
}

pub fn put_checksum(bytes: &mut [u8], place: usize, checksum: u32) {
    bytes[place..place + 4].copy_from_slice(&checksum.to_le_bytes());
}

pub struct Memory(pub Mutex<Vec<u8>>);

impl Memory {
    pub fn of(bytes: &[u8]) -> Memory {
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

    fn read_parts(&self, _: u64, _: usize, _: &mut [&mut [u8]], _: ReadMode) -> io::Result<()> {
        unreachable!("only bodies are read in parts")
    }
}

impl DiskFile for Memory {
    fn write_at(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        self.set_length(offset)?;
        self.0.lock().unwrap().extend(parts.concat());
        Ok(())
    }

    fn write_direct(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        self.write_at(offset, parts)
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
