//! The journal. The input is what follows its checksums.

#![no_main]

use larder::internals::store::fuzzing::journal::{self, Decoded};
use larder::internals::store::fuzzing::{VERSION, checksum};
use larder_fuzz::damaged;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    journal::decode(input);
    let frame = [input.len() as u32, checksum([input])].map(u32::to_le_bytes);
    let file = [&journal::preamble(VERSION), frame.as_flattened(), input].concat();
    let Decoded::Sound(manifest, rules) = journal::decode(&file) else {
        return;
    };
    let file = journal::encode(&manifest, &rules);
    let Decoded::Sound(again, rules_again) = journal::decode(&file) else {
        panic!("a journal does not read back");
    };
    assert_eq!((again, rules_again), (manifest, rules));
    let place = checksum([input]) as u16;
    let cut = &file[..usize::from(place) % file.len()];
    for broken in [cut, &damaged(&file, &vec![(place, 1)])] {
        assert!(matches!(journal::decode(broken), Decoded::Damaged));
    }
}
