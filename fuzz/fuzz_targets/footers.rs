//! Footers are written soundly, damaged, and then read twice: as they are, when the damage must be
//! noticed, and with their checksums made good, so that the parser itself is tried.

#![no_main]

use larder::internals::store::fuzzing::catalog::{Catalog, ENTRY, Parts, TRAILER};
use larder::internals::store::fuzzing::checksum;
use larder_fuzz::segments::*;
use larder_fuzz::{Damage, damaged, shaped};
use zerocopy::FromBytes;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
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
