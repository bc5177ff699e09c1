//! What an entry is stored under.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::spelling;

/// A variant's hash ends in these bits of its name's hash. That lets a purge of the name reach
/// the variants' stamps, and tell from a bitmap whether there can be any.
pub(super) const NAME_BITS: u64 = (1 << 24) - 1;

/// A name (the origin's identity, path and query) and a variant, which is empty but for `Vary`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    hash: u64,
    name_hash: u64,
    canonical_hash: u64,
    name_length: usize,
    text: Arc<[u8]>,
}

impl Key {
    pub fn hash(&self) -> u64 {
        self.hash
    }

    pub fn name(&self) -> &[u8] {
        &self.text[..self.name_length]
    }

    pub fn variant(&self) -> &[u8] {
        &self.text[self.name_length..]
    }

    pub(super) fn name_hash(&self) -> u64 {
        self.name_hash
    }

    /// What all spellings of its name share.
    pub(super) fn canonical_hash(&self) -> u64 {
        self.canonical_hash
    }

    /// The same, if its own spelling is not the canonical one.
    #[inline]
    pub(super) fn alias_hash(&self) -> Option<u64> {
        (self.canonical_hash != self.name_hash).then_some(self.canonical_hash)
    }
}

/// A directory's secret, without which nobody can aim names at one place in the index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Salt(pub [u8; 16]);

impl Salt {
    pub fn key(&self, name: &[u8], variant: &[u8]) -> Key {
        let name_hash = self.name_hash(name);
        let (hash, text) = if variant.is_empty() {
            (name_hash, Arc::from(name))
        } else {
            let own = self.digest(&[&name_hash.to_le_bytes(), variant]);
            let hash = own & !NAME_BITS | name_hash & NAME_BITS;
            (hash, [name, variant].concat().into())
        };
        Key {
            hash,
            name_hash,
            canonical_hash: self.alias_hash(name).unwrap_or(name_hash),
            name_length: name.len(),
            text,
        }
    }

    pub fn name_hash(&self, name: &[u8]) -> u64 {
        self.digest(&[name])
    }

    pub fn canonical_hash(&self, name: &[u8]) -> u64 {
        self.name_hash(&spelling::canonical(name))
    }

    /// The canonical hash of a name that is spelled otherwise.
    pub fn alias_hash(&self, name: &[u8]) -> Option<u64> {
        let canonical = spelling::canonical(name);
        (*canonical != *name).then(|| self.name_hash(&canonical))
    }

    fn digest(&self, parts: &[&[u8]]) -> u64 {
        let mut hasher = Sha256::new_with_prefix(self.0);
        parts.iter().for_each(|part| hasher.update(part));
        let digest = hasher.finalize();
        u64::from_le_bytes(std::array::from_fn(|index| digest[index]))
    }
}
