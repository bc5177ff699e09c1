//! What `warm` reads of a mirror's answers with more than serde: project pages, and modules' zips.

#![no_main]

use larder::internals::warm::package::{Hash, hash_of_zip, read_page};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for file in read_page(input).unwrap_or_default() {
        for hash in file.hashes {
            assert_eq!(hash.to_string().parse::<Hash>(), Ok(hash));
        }
    }
    assert!(hash_of_zip(input).is_err() || input.windows(4).any(|it| it == b"PK\x05\x06"));
});
