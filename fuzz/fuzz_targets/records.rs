//! Records are written soundly, damaged, and then read twice: as they are, when the damage must be
//! noticed, and with their checksums made good, so that the parser itself is tried.

#![no_main]

use larder::internals::store::fuzzing::catalog::Catalog;
use larder::internals::store::fuzzing::checksum;
use larder::internals::store::fuzzing::record::*;
use larder_fuzz::segments::*;
use larder_fuzz::{Damage, damaged, shaped};

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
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
    let ends = ends.map(|entry| u64::from(entry.offset.get()) + entry.info.record_length());
    let survivors = ends.take_while(|end| *end <= sound).count();
    assert_eq!(listing(&scan(&bytes)), listing(&catalog)[..survivors]);

    let mut rest = &mut bytes[..];
    while let Some(&Header { info, .. }) = Header::peek(rest)
        && info.record_length() <= rest.len() as u64
    {
        let (record, after) = rest.split_at_mut(info.record_length() as usize);
        put_checksum(record, 4, checksum([&record[info.head().end..]]));
        put_checksum(record, 0, checksum([&record[4..info.head().end]]));
        assert!(Header::check(record).is_some());
        rest = after;
    }
    if let Some(header) = Header::peek(rest)
        && let Some(front) = rest.get(4..header.info.head().end)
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
