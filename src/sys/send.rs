//! One non-blocking write to a socket, with a file's bytes going by `sendfile`.

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::net::{SendAncillaryBuffer, SendFlags};

use super::{FileSpan, read_exact_at, refusal};

/// What is read for one write, where `sendfile` is refused.
const COPIED_AT_ONCE: usize = 64 << 10;

/// Sends `plain` and then `file`, or as much as the socket takes, and returns the number of bytes
/// sent. A file that has become too short is an error.
pub fn send(socket: BorrowedFd, plain: &[IoSlice], file: Option<&FileSpan>) -> io::Result<usize> {
    let Some(file) = file else {
        return send_plain(socket, plain, SendFlags::empty());
    };
    let plain_length: usize = plain.iter().map(|buffer| buffer.len()).sum();
    if plain_length == 0 {
        return send_file(socket, file);
    }
    // The head and the start of the body then share a packet.
    let sent = send_plain(socket, plain, SendFlags::MORE)?;
    if sent < plain_length {
        return Ok(sent);
    }
    // What was sent must be reported. A failure will recur on the caller's next write.
    Ok(sent + send_file(socket, file).unwrap_or(0))
}

/// The bytes that a TCP socket has taken and its peer has not.
pub fn unacknowledged(socket: BorrowedFd) -> io::Result<u64> {
    let mut count: libc::c_uint = 0;
    // SAFETY: on a socket this request is `SIOCOUTQ`, which writes one `int`.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut count) } {
        0 => Ok(count.into()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn send_plain(socket: BorrowedFd, buffers: &[IoSlice], flags: SendFlags) -> io::Result<usize> {
    let flags = flags | SendFlags::NOSIGNAL;
    Ok(match buffers {
        [buffer] => rustix::net::send(socket, buffer, flags)?,
        _ => rustix::net::sendmsg(socket, buffers, &mut SendAncillaryBuffer::default(), flags)?,
    })
}

fn send_file(socket: BorrowedFd, span: &FileSpan) -> io::Result<usize> {
    let mut offset = span.offset;
    let sent = rustix::fs::sendfile(socket, span.file(), Some(&mut offset), span.length());
    match sent.map_err(io::Error::from) {
        Ok(0) => Err(io::Error::new(
            io::ErrorKind::UnexpectedEof,
            format!("a cache file ends before offset {offset}"),
        )),
        Err(error) if refusal::note_failure("sendfile", &error) => send_copy(socket, span),
        sent => sent,
    }
}

/// Finishes the views that were made before the refusal was known.
fn send_copy(socket: BorrowedFd, span: &FileSpan) -> io::Result<usize> {
    let (mut bytes, length) = (Vec::new(), span.length().min(COPIED_AT_ONCE));
    read_exact_at(span.file(), span.offset, length, &mut bytes)?;
    send_plain(socket, &[IoSlice::new(&bytes)], SendFlags::empty())
}
