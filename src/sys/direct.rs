//! Vectored file I/O, through the page cache or past it.
#![allow(clippy::disallowed_methods, reason = "runs on pool and store threads")]

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, ReadWriteFlags, retry_on_intr};

/// Runs `io` on a descriptor of the same file that has `O_DIRECT`. Where the file system refuses
/// that flag or the alignment, or no descriptor is free, runs it on `file` itself.
///
/// The flag belongs to a descriptor. Opening one for each call costs far less than the I/O, and
/// keeps open files at one descriptor each.
pub fn directly(
    file: BorrowedFd,
    access: OFlags,
    mut io: impl FnMut(BorrowedFd, bool) -> io::Result<()>,
) -> io::Result<()> {
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let flags = access | OFlags::DIRECT | OFlags::CLOEXEC | OFlags::NOATIME;
    match rustix::fs::open(path, flags, Mode::empty()).map(|direct| io(direct.as_fd(), true)) {
        Ok(Err(error)) if Errno::from_io_error(&error) == Some(Errno::INVAL) => io(file, false),
        Ok(result) => result,
        Err(_) => io(file, false),
    }
}

/// Writes all the parts, one after the other.
pub fn write_all_at(file: BorrowedFd, mut offset: u64, parts: &[&[u8]]) -> io::Result<()> {
    let parts = parts.iter().filter(|part| !part.is_empty());
    let mut slices = Vec::from_iter(parts.map(|part| IoSlice::new(part)));
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        let written = retry_on_intr(|| rustix::io::pwritev(file, rest, offset))?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        offset += written as u64;
        IoSlice::advance_slices(&mut rest, written);
    }
    Ok(())
}

/// Reads at least `length` bytes into the parts, one after the other.
pub fn read_parts_at(
    file: BorrowedFd,
    offset: u64,
    length: usize,
    parts: &mut [&mut [u8]],
    flags: ReadWriteFlags,
) -> io::Result<()> {
    let mut slices = Vec::from_iter(parts.iter_mut().map(|part| IoSliceMut::new(part)));
    let (mut rest, mut filled) = (&mut slices[..], 0);
    while filled < length {
        let at = offset + filled as u64;
        let count = retry_on_intr(|| rustix::io::preadv2(file, rest, at, flags))?;
        if count == 0 {
            return Err(super::read::ended_early(filled, length, offset));
        }
        filled += count;
        IoSliceMut::advance_slices(&mut rest, count);
    }
    Ok(())
}
