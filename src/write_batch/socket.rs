//! One TCP connection, shared by its owner, the batch, and the task that sends its backlog.

use std::io::{self, ErrorKind, IoSlice};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::{Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::pending_write::{PendingWrite, WriteTail};
use super::unsent_limit::{UNSENT_LIMIT, UnsentLimit};
use super::{batch, receipt};
use crate::sys;

/// A backlog whose owner has gone is given up when the socket takes nothing for this long.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(1);

/// Only one thread uses it. It is atomic because hyper's upgrades want a `Send` socket.
pub struct Socket {
    stream: TcpStream,
    sent: AtomicU64,
    /// Bytes that have been accepted, and that the kernel has not taken.
    unsent: AtomicU64,
    is_in_batch: AtomicBool,
    has_backlog: AtomicBool,
    is_socket_full: AtomicBool,
    /// Why a write that had been accepted could not be sent.
    failure: OnceLock<ErrorKind>,
    backlog: Mutex<Vec<u8>>,
    pub(super) unsent_limit: Mutex<UnsentLimit>,
    writer: AtomicWaker,
}

/// Owned by the task that sends a socket's backlog. It counts the bytes that were sent, however
/// that task ends.
struct BacklogTask(Arc<Socket>);

impl Drop for BacklogTask {
    fn drop(&mut self) {
        receipt::settle(&self.0);
    }
}

impl Socket {
    pub fn new(stream: TcpStream) -> Arc<Socket> {
        Arc::new(Socket {
            stream,
            sent: AtomicU64::new(0),
            unsent: AtomicU64::new(0),
            is_in_batch: AtomicBool::new(false),
            has_backlog: AtomicBool::new(false),
            is_socket_full: AtomicBool::new(false),
            failure: OnceLock::new(),
            backlog: Mutex::default(),
            unsent_limit: Mutex::default(),
            writer: AtomicWaker::new(),
        })
    }

    pub fn options(&self) -> SockRef<'_> {
        SockRef::from(&self.stream)
    }

    /// The bytes that the kernel has taken.
    pub fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    /// Grows while the peer reads from a full socket. Under a raised limit, writes are too far
    /// apart to show that, so the kernel is asked.
    pub fn progress(&self) -> u64 {
        let was_raised = self.unsent_limit.lock().was_ever_raised;
        let held = was_raised.then(|| sys::unacknowledged(self.stream.as_fd()).ok());
        let taken = (held.flatten()).map_or(0, |held| self.sent().saturating_sub(held));
        self.sent() + taken / u64::from(UNSENT_LIMIT / 2)
    }

    pub(super) fn unsent(&self) -> u64 {
        self.unsent.load(Relaxed)
    }

    pub(super) fn is_in_batch(&self) -> bool {
        self.is_in_batch.load(Relaxed)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    /// Whether bytes wait for the peer to read.
    pub fn is_blocked(&self) -> bool {
        self.is_socket_full.load(Relaxed)
    }

    /// Whether the kernel has all that was written.
    pub fn is_clear(&self) -> bool {
        !self.is_in_batch.load(Relaxed) && !self.is_blocked()
    }

    /// Whether the peer has closed, or only finished sending: TCP does not say which.
    pub fn is_read_closed(&self) -> bool {
        let readiness = tokio::task::unconstrained(self.stream.ready(Interest::READABLE));
        (readiness.now_or_never()).is_some_and(|ready| ready.is_ok_and(|it| it.is_read_closed()))
    }

    pub fn poll_readable(&self, context: &mut Context) -> Poll<io::Result<()>> {
        self.stream.poll_read_ready(context)
    }

    pub fn poll_read(&self, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let (room, mut read) = (buffer.remaining(), 0);
        loop {
            ready!(self.stream.poll_read_ready(context))?;
            let outcome = self.stream.try_io(Interest::READABLE, || {
                read = sys::receive(self.stream.as_fd(), buffer)?;
                // A short read has emptied the socket. Reporting `WouldBlock` now saves a call that
                // would fail.
                match (1..room).contains(&read) {
                    true => Err(ErrorKind::WouldBlock.into()),
                    false => Ok(()),
                }
            });
            match outcome {
                Err(error) if error.kind() == ErrorKind::WouldBlock && read == 0 => {}
                Err(error) if read == 0 => return Poll::Ready(Err(error)),
                _ => return Poll::Ready(Ok(())),
            }
        }
    }

    /// Takes `buffers` up to the end of the first file view, or as much as the socket does.
    pub fn poll_write(
        self: &Arc<Self>,
        context: &mut Context,
        buffers: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let write = match PendingWrite::of(buffers) {
            Ok(write) => write,
            Err(evicted) => {
                // The wait is now the disk's, and not the peer's.
                self.is_socket_full
                    .store(self.has_backlog.load(Relaxed), Relaxed);
                let bytes = ready!(evicted.poll_bytes(context))?;
                return self.poll_write(context, &[IoSlice::new(&bytes)]);
            }
        };
        let suits_a_batch = write.suits_a_batch();
        // A large write must not overtake the batch, and a backlog holds one tail at most.
        if !(suits_a_batch && write.tail.is_empty()) && self.is_in_batch.load(Relaxed) {
            batch::flush();
        }
        ready!(self.poll_caught_up(context))?;
        if suits_a_batch {
            let length = write.length();
            self.unsent.store(self.unsent() + length as u64, Relaxed);
            self.is_in_batch.store(true, Relaxed);
            batch::push(self, write);
            return Poll::Ready(Ok(length));
        }
        let send = |fd: BorrowedFd| match &write.tail {
            WriteTail::File(span) => sys::send(fd, write.plain, Some(span)),
            WriteTail::Memory(tail) if tail.is_empty() => sys::send(fd, write.plain, None),
            WriteTail::Memory(_) => sys::send(fd, buffers, None),
        };
        loop {
            match self.try_send(send) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.unsent_limit.lock().note_full(Instant::now());
                    ready!(self.stream.poll_write_ready(context))?;
                }
                sent => {
                    let is_file = matches!(write.tail, WriteTail::File(_));
                    let limit = self.unsent_limit.lock().note_write(is_file, Instant::now);
                    if let Some(limit) = limit {
                        // If it is refused, the old limit serves.
                        let _ = self.options().set_tcp_notsent_lowat(limit);
                    }
                    return Poll::Ready(sent);
                }
            }
        }
    }

    /// Resolves when there is no backlog. What is in the batch needs nothing more of the caller.
    pub fn poll_caught_up(&self, context: &mut Context) -> Poll<io::Result<()>> {
        if let Some(&failure) = self.failure.get() {
            return Poll::Ready(Err(failure.into()));
        }
        if self.has_backlog.load(Relaxed) {
            self.writer.register(context.waker());
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }

    /// Resolves when the kernel has all that was written.
    pub fn poll_all_sent(&self, context: &mut Context) -> Poll<io::Result<()>> {
        if self.is_in_batch.load(Relaxed) {
            batch::flush();
        }
        self.poll_caught_up(context)
    }

    /// Sends one write of the batch. What the kernel does not take goes to the backlog.
    pub(super) fn send_batched(self: Arc<Self>, bytes: &[u8], tail: &WriteTail) {
        self.is_in_batch.store(false, Relaxed);
        if self.failure.get().is_none()
            && let Err(error) = self.send_or_keep(bytes, tail)
        {
            self.fail(&error);
        }
    }

    fn send_or_keep(self: &Arc<Self>, bytes: &[u8], tail: &WriteTail) -> io::Result<()> {
        let had_backlog = self.has_backlog.load(Relaxed);
        let sent = match had_backlog {
            true => 0,
            false => self.send_some(bytes, tail)?,
        };
        if sent == bytes.len() + tail.length() {
            return Ok(());
        }
        let mut backlog = self.backlog.lock();
        backlog.extend_from_slice(bytes.get(sent..).unwrap_or_default());
        tail.copy_from(sent.saturating_sub(bytes.len()), &mut backlog)?;
        if !had_backlog {
            self.has_backlog.store(true, Relaxed);
            self.is_socket_full.store(true, Relaxed);
            let backlog = BacklogTask(self.clone());
            tokio::task::spawn_local(async move { backlog.0.catch_up().await });
        }
        Ok(())
    }

    async fn catch_up(self: &Arc<Self>) {
        while self.has_backlog.load(Relaxed) {
            let waited = timeout(ORPHAN_TIMEOUT, self.stream.writable()).await;
            if waited.is_err() && Arc::strong_count(self) == 1 {
                return;
            }
            if let Err(error) = waited.unwrap_or(Ok(())).and_then(|()| self.send_backlog()) {
                self.fail(&error);
            }
        }
        self.writer.wake();
    }

    fn send_backlog(&self) -> io::Result<()> {
        if let Some(&failure) = self.failure.get() {
            return Err(failure.into());
        }
        let mut backlog = self.backlog.lock();
        let sent = self.send_some(&backlog, &WriteTail::NONE)?;
        *backlog = backlog.split_off(sent);
        self.has_backlog.store(!backlog.is_empty(), Relaxed);
        self.is_socket_full.store(!backlog.is_empty(), Relaxed);
        Ok(())
    }

    fn send_some(&self, bytes: &[u8], tail: &WriteTail) -> io::Result<usize> {
        match self.try_send(|fd| tail.send_after(fd, bytes)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
            sent => sent.inspect(|&sent| self.unsent.store(self.unsent() - sent as u64, Relaxed)),
        }
    }

    fn try_send(&self, send: impl Fn(BorrowedFd) -> io::Result<usize>) -> io::Result<usize> {
        let sent = (self.stream).try_io(Interest::WRITABLE, || send(self.stream.as_fd()));
        let is_full = matches!(&sent, Err(error) if error.kind() == ErrorKind::WouldBlock);
        self.is_socket_full.store(is_full, Relaxed);
        sent.inspect(|&sent| self.sent.store(self.sent() + sent as u64, Relaxed))
    }

    /// The owner may have finished writing and be waiting to read, so the read side is shut to wake
    /// it. The write side stays open: the peer must not see what looks like a clean end.
    fn fail(&self, error: &io::Error) {
        self.failure.get_or_init(|| error.kind());
        self.has_backlog.store(false, Relaxed);
        let _ = self.options().shutdown(Shutdown::Read);
        self.writer.wake();
    }
}
