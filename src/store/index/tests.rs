use std::collections::HashMap;

use zerocopy::FromZeros;

use super::*;
use crate::store::format::record::{HEADER, MAX_LENGTH, RecordInfo};

fn slot(offset: u32, length: u64) -> Slot {
    let body_length = (length - HEADER as u64).into();
    Slot::new(
        MAX_SEGMENTS - 1,
        offset,
        &RecordInfo {
            body_length,
            ..RecordInfo::new_zeroed()
        },
    )
}

#[test]
fn a_slot_keeps_its_place_and_rounds_its_length_up_a_little() {
    for length in (HEADER as u64..MAX_LENGTH).step_by(97).chain([MAX_LENGTH]) {
        let plain = slot(MAX_OFFSET as u32 - 1, length);
        let slot = plain.softened().with_lazy_head().with_hits(9);
        assert!(slot.is_at(plain) && slot.hits() == MAX_HITS && !slot.is_marker());
        assert_eq!(
            (slot.segment() + 1, slot.offset() + 1),
            (MAX_SEGMENTS, MAX_OFFSET as u32)
        );
        assert!((length..=length + length / 60).contains(&slot.length()));
    }
}

#[test]
fn a_table_agrees_with_a_map_and_stays_under_28_bytes_an_entry_as_it_grows_and_shrinks() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut table, mut map, mut hashes) = (Table::default(), HashMap::new(), Vec::new());
    for step in 0..60_000 {
        let is_growing = step < 25_000;
        if hashes.is_empty() || is_growing == (rng.u8(..4) > 0) {
            let hash = rng.u64(..);
            assert_eq!(
                table.insert(hash, slot(step, 100)),
                map.insert(hash, slot(step, 100))
            );
            hashes.push(hash);
        } else {
            let hash = hashes.swap_remove(rng.usize(..hashes.len()));
            assert_eq!(table.get(hash).copied(), map.remove(&hash));
            table.remove(hash);
            table.shrink_if_sparse();
            assert_eq!(table.get(hash), None);
        }
        assert!(table.memory() <= 27 * map.len() + 64);
    }
    assert_eq!(table.iter().collect::<HashMap<_, _>>(), map);
}
