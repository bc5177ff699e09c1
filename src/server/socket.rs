//! The socket under hyper: it sends file views with `sendfile`, shows the watchdog its progress,
//! and closes so that the client sees what really happened.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

use super::accept::Place;
use crate::sys;

/// An answer this small has left with its write, so closing cannot take it back.
const SENT_AT_ONCE: u64 = 16 << 10;

/// Only one thread uses it. It is atomic because hyper's upgrades want a `Send` socket.
#[derive(Default)]
pub(super) struct SocketState {
    pub written: AtomicU64,
    pub write_blocked: AtomicBool,
    /// Bytes have come since the last response ended.
    pub has_read: AtomicBool,
    /// The last request was read to its end.
    pub read_all: AtomicBool,
    /// Only the close will mark this body's end, so any other ending must be a reset.
    pub unframed: AtomicBool,
    /// After a 101: one direction may end while the other is still read.
    pub tunnel: AtomicBool,
    pub lingering: AtomicBool,
    /// The next write waits until the other ready connections have had their turn. Writes then go
    /// out in a run, which keeps our code and the kernel's from displacing each other in the
    /// processor's caches, and wakes a peer once.
    pub gives_way: AtomicBool,
}

pub(super) struct Socket {
    stream: TcpStream,
    state: Arc<SocketState>,
    resets_on_close: bool,
    _place: Place,
}

impl Socket {
    pub fn new(stream: TcpStream, state: Arc<SocketState>, place: Place) -> Socket {
        Socket {
            stream,
            state,
            resets_on_close: false,
            _place: place,
        }
    }

    /// Set before the body starts, so that it holds even if the process is killed.
    fn reset_on_close(&mut self, reset: bool) -> io::Result<()> {
        if self.resets_on_close != reset {
            SockRef::from(&self.stream).set_linger(reset.then_some(Duration::ZERO))?;
            self.resets_on_close = reset;
        }
        Ok(())
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if buffer.filled().len() > before {
            self.state.has_read.store(true, Relaxed);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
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
        if self.state.gives_way.load(Relaxed) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        if self.state.unframed.load(Relaxed) {
            self.reset_on_close(true)?;
        }
        let Socket { stream, state, .. } = &*self;
        loop {
            match stream.try_io(Interest::WRITABLE, || {
                sys::send_vectored(stream.as_fd(), buffers)
            }) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    state.write_blocked.store(true, Relaxed);
                    ready!(stream.poll_write_ready(context))?;
                }
                sent => {
                    let sent = sent?;
                    state.write_blocked.store(false, Relaxed);
                    state
                        .written
                        .store(state.written.load(Relaxed) + sent as u64, Relaxed);
                    return Poll::Ready(Ok(sent));
                }
            }
        }
    }

    /// Without this hyper would copy buffers, and so touch file views.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Waits for the client to close. Closing on unread input sends a reset, which would destroy
    /// what the client has yet to receive.
    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.state.lingering.load(Relaxed) {
            self.reset_on_close(false)?;
            let state = self.state.clone();
            if state.read_all.load(Relaxed)
                && !state.has_read.load(Relaxed)
                && state.written.load(Relaxed) <= SENT_AT_ONCE
                && !state.tunnel.load(Relaxed)
            {
                return Poll::Ready(Ok(()));
            }
            ready!(Pin::new(&mut self.stream).poll_shutdown(context))?;
            if state.tunnel.load(Relaxed) {
                return Poll::Ready(Ok(()));
            }
            state.lingering.store(true, Relaxed);
        }
        let mut unwanted = [MaybeUninit::uninit(); 16 << 10];
        loop {
            let mut buffer = ReadBuf::uninit(&mut unwanted);
            if ready!(Pin::new(&mut self.stream).poll_read(context, &mut buffer)).is_err()
                || buffer.filled().is_empty()
            {
                return Poll::Ready(Ok(()));
            }
        }
    }
}
