//! Reads into a buffer's spare capacity, which saves zeroing it first.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::net::RecvFlags;
use tokio::io::ReadBuf;

/// Appends exactly `length` bytes from `offset`, or fails and leaves `buffer` as it was.
pub fn read_exact_at(
    file: BorrowedFd,
    offset: u64,
    length: usize,
    buffer: &mut Vec<u8>,
) -> io::Result<()> {
    let start = buffer.len();
    let mut filled = 0;
    while filled < length {
        let error = match append(file, offset + filled as u64, length - filled, buffer, 0) {
            Ok(0) => ended_early(filled, length, offset),
            Ok(count) => {
                filled += count;
                continue;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => error,
        };
        buffer.truncate(start);
        return Err(error);
    }
    Ok(())
}

pub(super) fn ended_early(filled: usize, length: usize, offset: u64) -> io::Error {
    let cause = format!("read only {filled} of {length} bytes at offset {offset}");
    io::Error::new(io::ErrorKind::UnexpectedEof, cause)
}

/// Like [`read_exact_at`], but only if every byte is in the page cache. Ask `mincore` first: for a
/// page that is absent this starts a read, and sleeps if the device's queue is full.
///
/// Any failure is `false`: the blocking read that follows will name the cause, if there is one.
pub fn read_resident(file: BorrowedFd, offset: u64, length: usize, buffer: &mut Vec<u8>) -> bool {
    let start = buffer.len();
    let whole = append(file, offset, length, buffer, libc::RWF_NOWAIT).is_ok_and(|n| n == length);
    if !whole {
        buffer.truncate(start);
    }
    whole
}

/// One read from a socket.
pub fn receive(socket: BorrowedFd, buffer: &mut ReadBuf) -> io::Result<usize> {
    // SAFETY: the kernel only writes to the spare bytes, and so makes none of them uninitialised.
    let spare = unsafe { buffer.unfilled_mut() };
    let count = rustix::net::recv(socket, spare, RecvFlags::empty())?
        .0
        .0
        .len();
    // SAFETY: it has initialised the first `count` of them.
    unsafe { buffer.assume_init(count) };
    buffer.advance(count);
    Ok(count)
}

/// Lets `read` fill at most `limit` more bytes of `buffer`.
pub fn read_at_most<T>(
    buffer: &mut ReadBuf,
    limit: usize,
    read: impl FnOnce(&mut ReadBuf) -> T,
) -> T {
    let mut limited = buffer.take(limit);
    let start = limited.filled().as_ptr();
    let result = read(&mut limited);
    assert_eq!(limited.filled().as_ptr(), start, "the buffer was swapped");
    let count = limited.filled().len();
    // SAFETY: `limited` is the start of the spare bytes, and `count` of those are filled.
    unsafe { buffer.assume_init(count) };
    buffer.advance(count);
    result
}

fn append(
    file: BorrowedFd,
    offset: u64,
    length: usize,
    buffer: &mut Vec<u8>,
    flags: libc::c_int,
) -> io::Result<usize> {
    let offset = libc::off_t::try_from(offset).map_err(|_| io::ErrorKind::InvalidInput)?;
    buffer.try_reserve_exact(length)?;
    let target = libc::iovec {
        iov_base: buffer.spare_capacity_mut().as_mut_ptr().cast(),
        iov_len: length,
    };
    // SAFETY: `target` describes `length` bytes of spare capacity, reserved above.
    let count = unsafe { libc::preadv2(file.as_raw_fd(), &target, 1, offset, flags) };
    let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
    // SAFETY: the kernel has initialised the first `count` spare bytes.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}
