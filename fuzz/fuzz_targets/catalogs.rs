//! A segment too long to be scanned in one read, and cut anywhere. An input is where it is cut, and
//! the lengths of its bodies.

#![no_main]

use larder::internals::store::fuzzing::catalog::{Catalog, Parts};
use larder_fuzz::segments::*;
use larder_fuzz::shaped;
use zerocopy::IntoBytes;

static BODY: [u8; (1 << 20) - 100] = [0; _];

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let Some((cut, lengths)) = shaped::<(u32, [u32; 10])>(input) else {
        return;
    };
    let parcels = lengths.map(|length| {
        let body = &BODY[length as usize % BODY.len()..];
        ([b"name", &b""[..], b"head", body], Vec::new(), false)
    });
    let (mut segment, catalog) = written(&parcels);
    segment.truncate(segment.len() - cut as usize % segment.len());
    let (length, file) = (segment.len() as u64, Memory(segment.into()));

    let found = Catalog::scan(&file, length, &SALT);
    let ends = (catalog.entries().iter())
        .map(|entry| u64::from(entry.offset.get()) + entry.info.record_length());
    let whole = ends.take_while(|end| *end <= length).count();
    assert_eq!(listing(&found), listing(&catalog)[..whole]);

    let read = || Catalog::read(&file, &SALT, ID, Parts::Entries);
    assert!(read().is_err(), "records pass for a footer");
    found.write(&file, found.end(), &SALT, ID).unwrap();
    assert_eq!(
        read().unwrap().entries().as_bytes(),
        found.entries().as_bytes()
    );
}
