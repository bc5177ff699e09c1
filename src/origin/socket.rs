//! The stream under a connection to an origin.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::cap::Permit;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub struct Socket {
    pub stream: Box<dyn Stream>,
    /// Kept here so that an upgraded connection still counts.
    pub _permit: Permit,
}

/// An origin may answer an upload early and close. hyper would report the failed write and lose
/// that answer, so the write waits instead; the read side then wakes with the answer or the error.
fn leave_to_reader<T>(written: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
    match &written {
        Poll::Ready(Err(error)) => match error.kind() {
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Poll::Pending,
            _ => written,
        },
        _ => written,
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        leave_to_reader(Pin::new(&mut self.stream).poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        leave_to_reader(Pin::new(&mut self.stream).poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
