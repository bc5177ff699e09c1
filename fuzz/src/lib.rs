//! What several fuzz targets share. The targets themselves are in `fuzz_targets`.

pub mod headers;
pub mod mirrors;
pub mod segments;
pub mod warm;

use http::Uri;
use larder::internals::inspect::address::Address;
use libfuzzer_sys::arbitrary::{Arbitrary, Unstructured};

pub fn shaped<'a, T: Arbitrary<'a>>(input: &'a [u8]) -> Option<T> {
    T::arbitrary_take_rest(Unstructured::new(input)).ok()
}

/// Places, counted round the file, and the bits to flip there.
pub type Damage = Vec<(u16, u8)>;

pub fn damaged(bytes: &[u8], damage: &Damage) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for (place, bits) in damage {
        if let Some(place) = usize::from(*place).checked_rem(bytes.len()) {
            bytes[place] ^= bits;
        }
    }
    bytes
}

/// A URL that larder has spelled is a valid request target, and is not spelled differently again.
pub fn assert_can_be_requested(url: &str) {
    let address = Address::parse(url).unwrap_or_else(|error| panic!("{url:?}: {error}"));
    assert_eq!(address.spelled(), url);
    let target = address.target.parse::<Uri>();
    let target = target.unwrap_or_else(|error| panic!("{url:?}: {error}"));
    assert_eq!(target.path_and_query().unwrap().as_str(), address.target);
    assert!(url.parse::<Uri>().is_ok(), "the host of {url:?}");
}
