//! The checksums of a body file.
//!
//! ```text
//! data    at its natural offset, with holes for absent chunks
//! zeros   up to a multiple of 4096 (format 1 has none)
//! slots   36 bytes a chunk:
//!           8 x u32   a checksum for each eighth of the chunk, a piece
//!           u32       of the body's id, its length, the chunk's index (u64 each), and those 8
//! ```
//!
//! A slot of zeros is an absent chunk. Pieces let a small read be checked without its whole chunk.

use std::io;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::checksum;
use crate::store::disk::damaged;

pub const PIECES: usize = 8;
pub const SLOT: u64 = size_of::<ChecksumSlot>() as u64;
const _: () = assert!(SLOT == 36);

pub type Checksums = [u32; PIECES];

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct ChecksumSlot {
    pieces: [U32; PIECES],
    checksum: U32,
}

impl ChecksumSlot {
    pub fn new(id: u64, length: u64, index: u64, pieces: Checksums) -> ChecksumSlot {
        let pieces = pieces.map(U32::new);
        let place = [id, length, index].map(u64::to_le_bytes);
        let checksum = checksum([place.as_flattened(), pieces.as_bytes()]).into();
        ChecksumSlot { pieces, checksum }
    }
}

/// Each chunk's checksums, or `None` where it is absent.
pub fn decode(id: u64, length: u64, table: &[u8]) -> io::Result<Vec<Option<Checksums>>> {
    let bad = || damaged("the body's checksums are damaged");
    let slots = <[ChecksumSlot]>::ref_from_bytes(table).map_err(|_| bad())?;
    let decode = |(slot, index): (&ChecksumSlot, u64)| {
        let pieces = slot.pieces.map(U32::get);
        if slot.as_bytes() == [0; SLOT as usize] {
            Ok(None)
        } else if slot.checksum == ChecksumSlot::new(id, length, index, pieces).checksum {
            Ok(Some(pieces))
        } else {
            Err(bad())
        }
    };
    slots.iter().zip(0..).map(decode).collect()
}

/// Adds bytes to the checksums of a chunk, of which they cover `done` bytes so far.
pub fn extend(checksums: &mut Checksums, mut done: usize, parts: &[&[u8]], piece: usize) {
    for mut part in parts.iter().copied() {
        while !part.is_empty() {
            let (now, later) = part.split_at(part.len().min(piece - done % piece));
            let mut hasher = crc32fast::Hasher::new_with_initial(checksums[done / piece]);
            hasher.update(now);
            checksums[done / piece] = hasher.finalize();
            done += now.len();
            part = later;
        }
    }
}
