//! A segment's dead list: what has happened to its records since they were written.
//!
//! ```text
//! mark      u32   the kind in the top 2 bits, a record's offset in the rest
//! checksum  u32   of the segment's id (u64), the mark's place in the file (u64), and the mark
//! ```
//!
//! The list only grows, and is read up to its first bad mark. The journal says how much of it
//! must be there, so a list that has lost a purge is noticed.

use super::checksum;

pub const MARK: u64 = 8;
const OFFSET_BITS: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// Replaced, moved, evicted or purged.
    Dead,
    /// Soft-purged.
    Soft,
    /// Hit at least once, so that eviction spares it after a restart too.
    Hit,
    /// A start found no record from here on. Later starts ignore any that they find there, since
    /// purges have missed them.
    End,
}

fn seal(segment: u64, place: u64, mark: u32) -> u32 {
    let mut covered = [0; 20];
    covered[..8].copy_from_slice(&segment.to_le_bytes());
    covered[8..16].copy_from_slice(&place.to_le_bytes());
    covered[16..].copy_from_slice(&mark.to_le_bytes());
    checksum([&covered[..]])
}

/// The bytes to write at `start`.
pub fn encode(segment: u64, start: u64, marks: &[(Mark, u32)]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(marks.len() * MARK as usize);
    for &(kind, offset) in marks {
        let mark = (kind as u32) << OFFSET_BITS | offset;
        let checksum = seal(segment, start + bytes.len() as u64, mark);
        bytes.extend_from_slice(&(u64::from(checksum) << 32 | u64::from(mark)).to_le_bytes());
    }
    bytes
}

pub fn decode(segment: u64, bytes: &[u8]) -> Vec<(Mark, u32)> {
    let places = (0..).step_by(MARK as usize);
    let marks = bytes.as_chunks().0.iter().zip(places);
    marks
        .map_while(|(bytes, place)| {
            let both = u64::from_le_bytes(*bytes);
            let mark = both as u32;
            let kinds = [Mark::Dead, Mark::Soft, Mark::Hit, Mark::End];
            let kind = kinds[(mark >> OFFSET_BITS) as usize];
            let is_sound = (both >> 32) as u32 == seal(segment, place, mark);
            is_sound.then_some((kind, mark & ((1 << OFFSET_BITS) - 1)))
        })
        .collect()
}
