//! The journal, dead lists and chunk slots. The harness supplies their checksums.

use larder::store::fuzzing::journal::{self, Reading};
use larder::store::fuzzing::marks::{self, MARK, Mark};
use larder::store::fuzzing::slots::{self, Checksums, SLOT, Slot};
use larder::store::fuzzing::{VERSION, checksum};
use zerocopy::IntoBytes;

use crate::segments::{Damage, damaged, shaped};

/// The input is what follows the checksums.
pub fn journals(input: &[u8]) {
    journal::decode(input);
    let frame = [input.len() as u32, checksum([input])].map(u32::to_le_bytes);
    let file = [&journal::preamble(VERSION), frame.as_flattened(), input].concat();
    let Reading::Sound(manifest, rules) = journal::decode(&file) else {
        return;
    };
    let file = journal::encode(&manifest, &rules);
    let Reading::Sound(again, rules_again) = journal::decode(&file) else {
        panic!("a journal does not read back");
    };
    assert_eq!((again, rules_again), (manifest, rules));
    let place = checksum([input]) as u16;
    let cut = &file[..usize::from(place) % file.len()];
    for broken in [cut, &damaged(&file, &vec![(place, 1)])] {
        assert!(matches!(journal::decode(broken), Reading::Damaged));
    }
}

pub fn dead_lists(input: &[u8]) {
    let Some((segment, damage, drawn)) = shaped::<(u64, Damage, Vec<u32>)>(input) else {
        return;
    };
    marks::decode(segment, input);
    let kinds = [Mark::Dead, Mark::Soft, Mark::Hit, Mark::End];
    let written = Vec::from_iter(
        drawn
            .iter()
            .map(|bits| (kinds[*bits as usize % 4], bits >> 2)),
    );
    let (early, late) = written.split_at(written.len() / 2);
    let mut list = marks::encode(segment, 0, early);
    list.extend(marks::encode(segment, list.len() as u64, late));
    let bytes = damaged(&list, &damage);
    let sound = bytes.iter().zip(&list).take_while(|(a, b)| a == b).count();
    let survivors = &written[..sound / MARK as usize];
    assert_eq!(marks::decode(segment, &bytes), survivors);
    assert_eq!(marks::decode(segment ^ 1, &list), []);
    let shifted = list.get(MARK as usize..).unwrap_or_default();
    assert_eq!(marks::decode(segment, shifted), []);
}

pub fn chunk_slots(input: &[u8]) {
    let Some((id, length, damage, chunks)) =
        shaped::<(u64, u64, Damage, Vec<Option<Checksums>>)>(input)
    else {
        return;
    };
    drop(slots::decode(id, length, input));
    let mut table = Vec::new();
    for (chunk, index) in chunks.iter().zip(0..) {
        match chunk {
            Some(pieces) => table.extend(Slot::new(id, length, index, *pieces).as_bytes()),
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
    for (found, piece) in slots::checksums(&parts, piece)
        .iter()
        .zip(input.chunks(piece))
    {
        assert_eq!(*found, checksum([piece]));
    }
}
