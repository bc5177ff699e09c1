//! The stream under a connection to an origin.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::cap::Permit;
use super::read_limit::LongestRead;
use crate::sys;

pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Transport for S {}

pub struct OriginSocket {
    stream: Box<dyn Transport>,
    longest_read: LongestRead,
    has_read_all: bool,
    /// A writer whose failure is being held back.
    writer: Option<Waker>,
    /// Kept here so that an upgraded connection still counts.
    _permit: Permit,
}

impl OriginSocket {
    pub fn new(
        stream: Box<dyn Transport>,
        permit: Permit,
        longest_read: LongestRead,
    ) -> OriginSocket {
        OriginSocket {
            stream,
            longest_read,
            has_read_all: false,
            writer: None,
            _permit: permit,
        }
    }

    /// An origin may answer an upload early and close. hyper would report the failed write and
    /// lose that answer, so the write waits until all that the origin sent has been read.
    fn leave_to_reader<T>(
        &mut self,
        cx: &Context,
        written: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if let Poll::Ready(Err(error)) = &written
            && let ErrorKind::BrokenPipe | ErrorKind::ConnectionReset = error.kind()
            && !self.has_read_all
        {
            self.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        written
    }
}

impl AsyncRead for OriginSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let limit = self.longest_read.get();
        let read = ready!(sys::read_at_most(buffer, limit, |buffer| Pin::new(
            &mut self.stream
        )
        .poll_read(cx, buffer)));
        if buffer.remaining() == room {
            self.has_read_all = true;
            if let Some(writer) = self.writer.take() {
                writer.wake();
            }
        }
        Poll::Ready(read)
    }
}

impl AsyncWrite for OriginSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.leave_to_reader(cx, written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let written = Pin::new(&mut self.stream).poll_flush(cx);
        self.leave_to_reader(cx, written)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
