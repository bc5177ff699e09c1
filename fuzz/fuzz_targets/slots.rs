//! The checksums of a body file's chunks.

#![no_main]

use larder::internals::store::fuzzing::checksum;
use larder::internals::store::fuzzing::slots::{self, ChecksumSlot, Checksums, SLOT};
use larder_fuzz::{Damage, damaged, shaped};
use zerocopy::IntoBytes;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let Some((id, length, damage, chunks)) =
        shaped::<(u64, u64, Damage, Vec<Option<Checksums>>)>(input)
    else {
        return;
    };
    drop(slots::decode(id, length, input));
    let mut table = Vec::new();
    for (chunk, index) in chunks.iter().zip(0..) {
        match chunk {
            Some(pieces) => table.extend(ChecksumSlot::new(id, length, index, *pieces).as_bytes()),
            None => table.extend([0; SLOT as usize]),
        }
    }
    assert_eq!(slots::decode(id, length, &table).unwrap(), chunks);
    let is_empty = chunks.iter().all(Option::is_none);
    assert_eq!(slots::decode(id ^ 1, length, &table).is_ok(), is_empty);
    assert_eq!(slots::decode(id, length ^ 1, &table).is_ok(), is_empty);
    // Damage may lose a chunk, but never changes one.
    let found = slots::decode(id, length, &damaged(&table, &damage)).unwrap_or_default();
    for (found, written) in found.iter().zip(&chunks) {
        assert!(found.is_none() || found == written);
    }

    let piece = input.len() / slots::PIECES + 1;
    let parts = Vec::from_iter(input.chunks(id as usize % 64 + 1));
    let (mut checksums, (first, rest)) = (Checksums::default(), parts.split_at(parts.len() / 2));
    slots::extend(&mut checksums, 0, first, piece);
    slots::extend(&mut checksums, first.concat().len(), rest, piece);
    for (found, piece) in checksums.iter().zip(input.chunks(piece)) {
        assert_eq!(*found, checksum([piece]));
    }
}
