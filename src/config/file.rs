//! Reads a small text file that a person wrote.

#![allow(
    clippy::disallowed_methods,
    reason = "read at start, or on a pool thread"
)]

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!(
            "it is larger than {}",
            super::Size(limit)
        )));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
