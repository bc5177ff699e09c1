//! One non-blocking write to a socket, with file views going by `sendfile`.

use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;

use rustix::net::{SendAncillaryBuffer, SendFlags, send, sendmsg};

use super::view::{self, Found};

/// Sends `buffers` up to the end of the first file view, or as much as the socket takes, and
/// returns the number of bytes sent. A view whose file has become too short is an error.
pub fn send_vectored(socket: BorrowedFd, buffers: &[IoSlice]) -> io::Result<usize> {
    let Some(found) = view::find(buffers) else {
        return send_plain(socket, buffers, SendFlags::empty());
    };
    let (ahead, length) = (&buffers[..found.index], buffers[found.index].len());
    let ahead_length: usize = ahead.iter().map(|buffer| buffer.len()).sum();
    if ahead_length == 0 {
        return send_file(socket, found, length);
    }
    // The head and the start of the body then share a packet.
    let sent = send_plain(socket, ahead, SendFlags::MORE)?;
    if sent < ahead_length {
        return Ok(sent);
    }
    // What was sent must be reported. A failure will recur on the caller's next write.
    Ok(sent + send_file(socket, found, length).unwrap_or(0))
}

fn send_plain(socket: BorrowedFd, buffers: &[IoSlice], flags: SendFlags) -> io::Result<usize> {
    let flags = flags | SendFlags::NOSIGNAL;
    Ok(match buffers {
        [buffer] => send(socket, buffer, flags)?,
        _ => sendmsg(socket, buffers, &mut SendAncillaryBuffer::default(), flags)?,
    })
}

fn send_file(socket: BorrowedFd, found: Found, length: usize) -> io::Result<usize> {
    let mut offset = found.offset;
    match rustix::fs::sendfile(socket, found.view.file(), Some(&mut offset), length)? {
        0 => Err(io::Error::new(
            io::ErrorKind::UnexpectedEof,
            format!("a body file ends before offset {offset}"),
        )),
        sent => Ok(sent),
    }
}
