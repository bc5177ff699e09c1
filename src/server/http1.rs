//! An HTTP/1 connection. Between requests it may be *parked*: hyper and its 16 KiB of buffers go, and
//! only the socket waits for the next byte.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::server::conn::http1::{Builder, UpgradeableConnection};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::service::Service;
use super::socket::SocketFlags;
use super::watchdog::Awake;
use crate::head_limits::{MOST_HEADER_LINES, buffer_size};
use crate::metrics::{Limit, Recorder};

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

/// `None` once it has ended.
pub(super) struct Http1<S: Stream>(Option<State<S>>);

enum State<S: Stream> {
    Parked(Tracked<S>, Service),
    Awake(Box<Serving<S>>),
}

struct Serving<S: Stream> {
    connection: UpgradeableConnection<TokioIo<Tracked<S>>, Service>,
    awake: Awake,
    recorder: Rc<Recorder>,
}

impl<S: Stream> Http1<S> {
    pub fn new(stream: S, service: Service) -> Http1<S> {
        let stream = Tracked {
            stream,
            flags: service.watched.flags.clone(),
            unread: None,
        };
        // TLS may have read the first request with its handshake, and the socket would not say so.
        Http1(Some(match service.peer.zero_copy {
            true => State::Parked(stream, service),
            false => State::Awake(Serving::new(stream, service)),
        }))
    }
}

impl<S: Stream> Serving<S> {
    fn new(stream: Tracked<S>, service: Service) -> Box<Serving<S>> {
        let awake = service.worker.watchdog.wake(&service.watched);
        let recorder = service.worker.proxy.recorder.clone();
        let header_size = service.worker.proxy.limits().header_size;
        let connection = Builder::new()
            .writev(true)
            .max_header_size(header_size)
            .max_headers(MOST_HEADER_LINES)
            .max_buf_size(buffer_size(header_size))
            .header_read_timeout(None)
            // The watchdog tells a client that has left from one that has only finished sending.
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        Box::new(Serving {
            connection,
            awake,
            recorder,
        })
    }

    fn park(self) -> Option<State<S>> {
        let parts = self.connection.into_parts()?;
        let mut stream = parts.io.into_inner();
        stream.unread =
            (!parts.read_buf.is_empty()).then(|| Box::new(parts.read_buf.to_vec().into()));
        Some(State::Parked(stream, parts.service))
    }

    fn failed(&self, error: hyper::Error) -> io::Error {
        if error.is_parse() {
            self.recorder.refused(match error.is_parse_too_large() {
                true => Limit::HeaderSize,
                false => Limit::BadRequest,
            });
        }
        io::Error::other(error)
    }
}

impl<S: Stream> Future for Http1<S> {
    type Output = io::Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(State::Parked(_, service)) = &self.0
            && let Some(socket) = service.watched.socket()
        {
            ready!(socket.poll_readable(context))?;
        }
        let mut serving = match self.0.take() {
            Some(State::Parked(stream, service)) => Serving::new(stream, service),
            Some(State::Awake(serving)) => serving,
            None => return Poll::Ready(Ok(())),
        };
        if let Poll::Ready(ended) = Pin::new(&mut serving.connection).poll(context) {
            return Poll::Ready(ended.map_err(|error| serving.failed(error)));
        }
        // hyper's last read has left this task's waker with the socket.
        self.0 = match serving.awake.should_park() {
            true => serving.park(),
            false => Some(State::Awake(serving)),
        };
        Poll::Pending
    }
}

/// What hyper reads and writes, above any TLS. It notes when hyper holds nothing that parking would lose.
struct Tracked<S> {
    stream: S,
    flags: Arc<SocketFlags>,
    /// The start of a head, which hyper had read when it was parked.
    unread: Option<Box<Bytes>>,
}

impl<S: Stream> AsyncRead for Tracked<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let polled = match self.unread.take() {
            Some(mut unread) => {
                let length = unread.len().min(buffer.remaining());
                buffer.put_slice(&unread.split_to(length));
                self.unread = Some(unread).filter(|rest| !rest.is_empty());
                Poll::Ready(Ok(()))
            }
            None => Pin::new(&mut self.stream).poll_read(context, buffer),
        };
        self.flags.awaits_input.store(polled.is_pending(), Relaxed);
        polled
    }
}

impl<S: Stream> AsyncWrite for Tracked<S> {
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
        self.flags.has_output.store(true, Relaxed);
        Pin::new(&mut self.stream).poll_write_vectored(context, buffers)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// hyper flushes only once it has written all that it holds.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_flush(context);
        self.flags.has_output.store(polled.is_pending(), Relaxed);
        polled
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.flags.awaits_input.store(false, Relaxed);
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
