//! The bytes on disk, one module a structure. Integers are little-endian; checksums are CRC-32.
//!
//! Any change here needs a new [`VERSION`], and a change to `docs/disk-format.md`.

pub mod catalog;
pub mod journal;
pub mod marks;
pub mod names;
pub mod record;
pub mod roster;
pub mod slots;

pub const VERSION: u32 = 2;
/// Format 1 differs only in its body files, and each record says which kind it has.
pub const OLDEST_VERSION: u32 = 1;

/// The block of direct I/O, to which body files are laid out.
pub const ALIGNMENT: u64 = 4096;

pub fn checksum<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    let parts = parts.into_iter().filter(|part| !part.is_empty());
    parts.for_each(|part| hasher.update(part));
    hasher.finalize()
}
