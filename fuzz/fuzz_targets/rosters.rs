//! A disk's roster, and the record of the purges that another has missed.

#![no_main]

use larder::internals::store::fuzzing::roster::{self, MissedPurge};

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    check_missed(input);
    let Some(found) = roster::decode(input) else {
        return;
    };
    for (_, missed) in &found.members {
        check_missed(&missed.concat());
    }
    let written = roster::encode(found).concat();
    assert_eq!(roster::decode(&written), roster::decode(input));
    assert_eq!(roster::decode(&written[..written.len() - 1]), None);
}

/// A purge that is cut short must not be forgotten.
fn check_missed(input: &[u8]) {
    let purges = Vec::from_iter(MissedPurge::decode_all(input));
    assert_eq!(purges.is_empty(), input.is_empty());
    for purge in purges {
        let written = purge.encode();
        assert!(MissedPurge::decode_all(&written).eq([purge]));
        let mut cut = MissedPurge::decode_all(&written[..written.len() - 1]);
        assert_eq!(cut.next(), Some(MissedPurge::EVERYTHING));
    }
}
