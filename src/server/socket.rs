//! A client's socket. It closes so that a whole response arrives whole, and a cut one looks cut.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::connection_queue::ConnectionSlot;
use crate::write_batch::BatchedStream;

/// The kernel sends a response this small at once, so a close cannot discard it.
const SENT_AT_ONCE: usize = 16 << 10;

/// Only one thread uses it. It is atomic because hyper's upgrades want a `Send` socket.
#[derive(Default)]
pub(super) struct SocketFlags {
    /// Bytes have come since the last response ended.
    pub has_read: AtomicBool,
    /// The last request was read to its end.
    pub read_all: AtomicBool,
    /// Only the close will mark this body's end, so any other ending must be a reset.
    pub unframed: AtomicBool,
    /// After a 101: one direction may end while the other is still read.
    pub tunnel: AtomicBool,
    pub lingering: AtomicBool,
    /// hyper's last read found nothing, so it has no whole head in its buffer.
    pub awaits_input: AtomicBool,
    /// hyper has written since its last finished flush.
    pub has_output: AtomicBool,
}

pub(super) struct ClientSocket {
    stream: BatchedStream,
    flags: Arc<SocketFlags>,
    written: usize,
    resets_on_close: bool,
    _slot: ConnectionSlot,
}

impl ClientSocket {
    pub fn new(
        stream: BatchedStream,
        flags: Arc<SocketFlags>,
        slot: ConnectionSlot,
    ) -> ClientSocket {
        ClientSocket {
            stream,
            flags,
            written: 0,
            resets_on_close: false,
            _slot: slot,
        }
    }

    /// Set before the body starts, so that it holds even if the process is killed.
    fn reset_on_close(&mut self, reset: bool) -> io::Result<()> {
        if self.resets_on_close != reset {
            let linger = reset.then_some(Duration::ZERO);
            self.stream.0.options().set_linger(linger)?;
            self.resets_on_close = reset;
        }
        Ok(())
    }

    fn may_just_close(&self) -> bool {
        self.flags.read_all.load(Relaxed)
            && !self.flags.has_read.load(Relaxed)
            && !self.flags.tunnel.load(Relaxed)
            && !self.resets_on_close
            && self.written <= SENT_AT_ONCE
    }

    fn poll_discard_input(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let mut unwanted = [MaybeUninit::uninit(); 16 << 10];
        loop {
            let mut buffer = ReadBuf::uninit(&mut unwanted);
            let read = ready!(self.stream.0.poll_read(context, &mut buffer));
            if read.is_err() || buffer.filled().is_empty() {
                return Poll::Ready(());
            }
        }
    }
}

impl AsyncRead for ClientSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.stream.0.poll_read(context, buffer))?;
        if buffer.filled().len() > before {
            self.flags.has_read.store(true, Relaxed);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ClientSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buffer)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.flags.unframed.load(Relaxed) {
            self.reset_on_close(true)?;
        }
        let taken = ready!(self.stream.0.poll_write(context, buffers))?;
        self.written = self.written.saturating_add(taken);
        Poll::Ready(Ok(taken))
    }

    /// Without this hyper would copy buffers, and so touch file views.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.0.poll_caught_up(context)
    }

    /// Waits for the client to close. Closing on unread input sends a reset, which would destroy
    /// what the client has yet to receive.
    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.flags.lingering.load(Relaxed) {
            if self.may_just_close() {
                return Poll::Ready(Ok(()));
            }
            ready!(self.stream.0.poll_all_sent(context))?;
            self.reset_on_close(false)?;
            ready!(Pin::new(&mut self.stream).poll_shutdown(context))?;
            if self.flags.tunnel.load(Relaxed) {
                return Poll::Ready(Ok(()));
            }
            self.flags.lingering.store(true, Relaxed);
        }
        self.poll_discard_input(context).map(Ok)
    }
}
