//! The purges that one disk has yet to apply. A name that was replaced elsewhere counts as purged.

use std::collections::BTreeSet;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use crate::store::format::journal::Scope;
use crate::store::format::roster::MissedPurge;
use crate::store::share::{Lot, Share};

/// About 800,000 names. Past it, the disk is emptied instead.
const MOST_BYTES: usize = if cfg!(test) { 1 << 10 } else { 8 << 20 };
/// Finished parts are shared, so that no lock is held over a longer copy than this.
const PART: usize = MOST_BYTES / 512;

#[derive(Default)]
pub struct Missed {
    parts: Vec<Bytes>,
    last_part: Vec<u8>,
    hashes: BTreeSet<u64>,
    /// Offsets among all the bytes that it has ever held.
    start: usize,
    end: usize,
    /// The disk will drop whatever lies outside this, so no other name concerns it.
    share: Option<Share>,
    is_everything: bool,
}

impl Missed {
    /// False if that was known.
    pub fn add(&mut self, purge: &MissedPurge) -> bool {
        let bytes = purge.encode();
        if self.is_everything || !self.hashes.insert(xxh3_64(&bytes)) {
            return false;
        }
        if *purge == MissedPurge::EVERYTHING {
            self.clear();
            self.is_everything = true;
        } else if self.len() + bytes.len() > MOST_BYTES {
            return self.add(&MissedPurge::EVERYTHING);
        }
        if let Scope::Outside(share) = &purge.scope {
            self.share = Some(share.clone());
        }
        self.end += bytes.len();
        self.last_part.extend(bytes);
        if self.last_part.len() >= PART {
            self.parts.push(std::mem::take(&mut self.last_part).into());
        }
        true
    }

    pub fn clear(&mut self) {
        *self = Missed {
            start: self.end,
            end: self.end,
            ..Missed::default()
        };
    }

    pub fn len(&self) -> usize {
        self.end - self.start
    }

    pub fn end(&self) -> usize {
        self.end
    }

    pub fn is_everything(&self) -> bool {
        self.is_everything
    }

    pub fn share(&self) -> Option<&Share> {
        self.share.as_ref()
    }

    pub fn concerns(&self, lot: Lot) -> bool {
        !self.is_everything && self.share.as_ref().is_none_or(|share| share.contains(lot))
    }

    /// What was added since `end` was this, encoded. No purge spans two parts.
    pub fn since(&self, offset: usize) -> Vec<Bytes> {
        let mut skip = offset.saturating_sub(self.start);
        let all = (self.parts.iter().cloned()).chain([Bytes::copy_from_slice(&self.last_part)]);
        let rest = all.map(|mut part| {
            skip -= part.split_to(skip.min(part.len())).len();
            part
        });
        rest.filter(|part| !part.is_empty()).collect()
    }
}

pub fn purges_in(parts: &[Bytes]) -> impl Iterator<Item = MissedPurge> {
    parts.iter().flat_map(|part| MissedPurge::decode_all(part))
}
