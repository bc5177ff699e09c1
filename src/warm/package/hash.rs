//! A file's hash, in the notations of lockfiles.

use std::fmt::{self, Display};
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use sha2::digest::DynDigest;

use crate::inspect::address::excerpt;

/// Weakest first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::EnumString, strum::Display,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Algorithm {
    Sha1,
    Sha256,
    Sha384,
    Sha512,
    /// Go's: the SHA-256 of a list of files and their SHA-256s.
    H1,
}

impl Algorithm {
    pub fn hasher(self) -> Box<dyn DynDigest> {
        match self {
            Algorithm::Sha1 => Box::<sha1::Sha1>::default(),
            Algorithm::Sha256 | Algorithm::H1 => Box::<sha2::Sha256>::default(),
            Algorithm::Sha384 => Box::<sha2::Sha384>::default(),
            Algorithm::Sha512 => Box::<sha2::Sha512>::default(),
        }
    }
}

/// `sha256:HEX`, `sha512-BASE64` or `h1:BASE64`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hash {
    pub algorithm: Algorithm,
    bytes: Box<[u8]>,
    /// Written as in Subresource Integrity.
    is_integrity: bool,
}

impl Hash {
    /// The hashes of an `integrity` value that count: those of its strongest algorithm.
    pub fn from_integrity(text: &str) -> Result<Vec<Hash>, String> {
        let without_options = |word: &str| word.split('?').next().unwrap_or_default().parse();
        let hashes = text.split_whitespace().map(without_options);
        let mut hashes: Vec<Hash> = hashes.collect::<Result<_, _>>()?;
        let strongest = hashes.iter().map(|hash| hash.algorithm).max();
        hashes.retain(|hash| Some(hash.algorithm) == strongest);
        Ok(hashes)
    }

    /// Another hash by the same algorithm, written in the same way.
    pub fn with_bytes(&self, bytes: impl Into<Box<[u8]>>) -> Hash {
        Hash {
            bytes: bytes.into(),
            ..*self
        }
    }

    /// However each is written.
    pub fn matches(&self, other: &Hash) -> bool {
        (self.algorithm, &self.bytes) == (other.algorithm, &other.bytes)
    }
}

impl FromStr for Hash {
    type Err = String;

    fn from_str(text: &str) -> Result<Hash, String> {
        let bad = |cause: &str| format!("the hash {:?} {cause}", excerpt(text));
        let (name, value) = text.split_once([':', '-']).unwrap_or_default();
        let algorithm: Algorithm = (name.parse())
            .map_err(|_| bad("does not start with sha1, sha256, sha384, sha512 or h1"))?;
        let is_integrity = text[name.len()..].starts_with('-');
        let bytes = if is_integrity || algorithm == Algorithm::H1 {
            STANDARD.decode(value).ok()
        } else {
            hex::decode(value).ok()
        };
        let bytes = bytes.filter(|bytes| bytes.len() == algorithm.hasher().output_size());
        Ok(Hash {
            algorithm,
            bytes: bytes.ok_or_else(|| bad("is cut short or damaged"))?.into(),
            is_integrity,
        })
    }
}

impl Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (mark, value) = match self.algorithm {
            _ if self.is_integrity => ('-', STANDARD.encode(&self.bytes)),
            Algorithm::H1 => (':', STANDARD.encode(&self.bytes)),
            _ => (':', hex::encode(&self.bytes)),
        };
        write!(formatter, "{}{mark}{value}", self.algorithm)
    }
}

impl TryFrom<String> for Hash {
    type Error = String;

    fn try_from(text: String) -> Result<Hash, String> {
        text.parse()
    }
}

impl From<Hash> for String {
    fn from(hash: Hash) -> String {
        hash.to_string()
    }
}
