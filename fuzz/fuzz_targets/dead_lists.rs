//! A dead list holds up to its first damage, and only in its own place.

#![no_main]

use larder::internals::store::fuzzing::marks::{self, MARK, Mark};
use larder_fuzz::{Damage, damaged, shaped};

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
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
