//! All that the index knows of an entry besides its hash, in 64 bits.
//!
//! ```text
//! | segment 20 | offset 28 | length 11 | marker | lazy | soft | hits 2 |
//! ```

use crate::eviction::MAX_HITS;
use crate::store::format::record::{self, RecordInfo};

pub const MAX_SEGMENTS: u32 = 1 << 20;
pub const MAX_OFFSET: u64 = 1 << 28;

const SOFT: u64 = 1 << 2;
const LAZY: u64 = 1 << 3;
const MARKER: u64 = 1 << 4;
const STATE_BITS: u32 = 5;
const MANTISSA_BITS: u32 = 7;

/// Never zero for an entry, because no record is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot(u64);

impl Slot {
    /// `segment` is the segment's number in this run, not its id.
    pub fn new(segment: u32, offset: u32, info: &RecordInfo) -> Slot {
        // A tiny floating-point number, rounded up: a read takes at most 2% too much.
        let length = info.record_length();
        let exponent = (u64::BITS - (length - 1).leading_zeros()).saturating_sub(MANTISSA_BITS);
        let mantissa = (length - 1) >> exponent;
        let length = u64::from(exponent) << MANTISSA_BITS | mantissa;
        Slot(u64::from(segment) << 44 | u64::from(offset) << 16 | length << STATE_BITS)
            .with(MARKER, info.has(record::MARKER))
            .with(SOFT, info.has(record::SOFT))
    }

    pub fn segment(self) -> u32 {
        (self.0 >> 44) as u32
    }

    pub fn offset(self) -> u32 {
        ((self.0 >> 16) % MAX_OFFSET) as u32
    }

    /// At least the record's length.
    pub fn length(self) -> u64 {
        let length = u64::from(self.0 as u16 >> STATE_BITS);
        (length % (1 << MANTISSA_BITS) + 1) << (length >> MANTISSA_BITS)
    }

    /// Whether both stand for the same record, whatever has happened to it in between.
    pub fn is_at(self, other: Slot) -> bool {
        self.0 >> STATE_BITS == other.0 >> STATE_BITS
    }

    pub fn hits(self) -> u8 {
        self.0 as u8 & MAX_HITS
    }

    pub fn is_soft(self) -> bool {
        self.0 & SOFT != 0
    }

    /// Whether a newer head waits in memory.
    pub fn is_lazy(self) -> bool {
        self.0 & LAZY != 0
    }

    pub fn is_marker(self) -> bool {
        self.0 & MARKER != 0
    }

    pub fn with_hits(self, hits: u8) -> Slot {
        Slot(self.0 & !u64::from(MAX_HITS) | u64::from(hits.min(MAX_HITS)))
    }

    pub fn softened(self) -> Slot {
        self.with(SOFT, true)
    }

    pub fn with_lazy_head(self) -> Slot {
        self.with(LAZY, true)
    }

    fn with(self, flag: u64, is_set: bool) -> Slot {
        Slot(self.0 | if is_set { flag } else { 0 })
    }
}
