//! A set of URLs that does not keep their text.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};

use foldhash::quality::RandomState;

/// Each is two independent hashes.
#[derive(Default)]
pub struct UrlSet {
    /// A hash table would need twice the room at each doubling.
    fingerprints: BTreeSet<[u64; 2]>,
    hashers: [RandomState; 2],
}

impl UrlSet {
    fn fingerprint(&self, url: impl Hash) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(&url))
    }

    pub fn contains(&self, url: impl Hash) -> bool {
        self.fingerprints.contains(&self.fingerprint(url))
    }

    /// False if it was there.
    pub fn insert(&mut self, url: impl Hash) -> bool {
        self.fingerprints.insert(self.fingerprint(url))
    }

    pub fn len(&self) -> usize {
        self.fingerprints.len()
    }
}
