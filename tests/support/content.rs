//! Bodies: literal bytes, or a pattern of any size that checks itself.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use sha2::{Digest, Sha256};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

const BLOCK: u64 = 4096;
const WINDOWS: u64 = 1 << 16;

/// Each block of a pattern is a window on this noise, so that a debug build only copies memory.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; (WINDOWS + BLOCK) as usize];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    noise
});

/// A body in which every byte follows from a key, a version and its offset. Bytes of another
/// object, another version or another place do not match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    seed: u64,
    start: u64,
    end: u64,
}

impl Pattern {
    pub fn new(key: &str, version: u64, length: u64) -> Pattern {
        let mut hasher = DefaultHasher::new();
        (key, version).hash(&mut hasher);
        Pattern {
            seed: hasher.finish(),
            start: 0,
            end: length,
        }
    }

    pub fn length(&self) -> u64 {
        self.end - self.start
    }

    #[track_caller]
    pub fn part(&self, range: Range<u64>) -> Pattern {
        assert!(range.start <= range.end && range.end <= self.length());
        Pattern {
            seed: self.seed,
            start: self.start + range.start,
            end: self.start + range.end,
        }
    }

    /// A strong validator, with its quotes, that differs by key and version.
    pub fn etag(&self) -> String {
        format!("\"{:x}\"", self.seed)
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.length() as usize);
        let mut block = [0; BLOCK as usize];
        for index in self.start / BLOCK..self.end.div_ceil(BLOCK) {
            let stamp = fastrand::Rng::with_seed(self.seed ^ index).u64(..);
            let window = (stamp % WINDOWS) as usize;
            block.copy_from_slice(&NOISE[window..window + BLOCK as usize]);
            block[..8].copy_from_slice(&stamp.to_be_bytes());
            let from = self.start.saturating_sub(index * BLOCK);
            let to = (self.end - index * BLOCK).min(BLOCK);
            bytes.extend_from_slice(&block[from as usize..to as usize]);
        }
        bytes
    }
}

#[derive(Clone)]
pub enum Content {
    Literal(Arc<[u8]>),
    Pattern(Pattern),
}

impl Content {
    pub fn length(&self) -> u64 {
        match self {
            Content::Literal(bytes) => bytes.len() as u64,
            Content::Pattern(pattern) => pattern.length(),
        }
    }

    pub fn part(&self, range: Range<u64>) -> Content {
        match self {
            Content::Literal(bytes) => bytes[range.start as usize..range.end as usize].into(),
            Content::Pattern(pattern) => pattern.part(range).into(),
        }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        match self {
            Content::Literal(bytes) => bytes.to_vec(),
            Content::Pattern(pattern) => pattern.to_vec(),
        }
    }

    /// Panics unless `bytes` are this content's from `offset` on.
    #[track_caller]
    pub fn assert_at(&self, offset: u64, bytes: &[u8]) {
        let (end, length) = (offset + bytes.len() as u64, self.length());
        assert!(end <= length, "{end} bytes of a body that has {length}");
        let expected = self.part(offset..end).to_vec();
        if expected != bytes {
            let at = expected
                .iter()
                .zip(bytes)
                .take_while(|(a, b)| a == b)
                .count();
            let show = |bytes: &[u8]| {
                bytes[at..bytes.len().min(at + 40)]
                    .escape_ascii()
                    .to_string()
            };
            let (got, expected, at) = (show(bytes), show(&expected), offset + at as u64);
            panic!("wrong bytes at offset {at}: got \"{got}\", expected \"{expected}\"");
        }
    }
}

impl From<Pattern> for Content {
    fn from(pattern: Pattern) -> Content {
        Content::Pattern(pattern)
    }
}

impl<T: AsRef<[u8]>> From<T> for Content {
    fn from(bytes: T) -> Content {
        Content::Literal(bytes.as_ref().into())
    }
}

/// In hex.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
