//! One write, split into what a batch must copy and what it can hold on to.
//!
//! hyper shows a socket only the addresses of its buffers. A file view is known by its address, and
//! so is a body that was given to [`lend`] just before.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;

use bytes::Bytes;

use crate::sys::{self, Evicted, FilePart, FileSpan};

/// A shorter body costs less to copy than to send as a buffer of its own.
const WORTH_LENDING: usize = 2 << 10;
/// Beyond this, copying a write costs more than batching it saves.
const LARGEST_COPY: usize = 32 << 10;
/// What the socket leaves of a batched tail is copied, so that a slow client holds no file.
pub const LARGEST_TAIL: usize = 256 << 10;
/// A view that can wait for its client need never be copied. Batching is worth that risk only for a
/// short one that follows its head, when the socket is likely to be empty.
const LARGEST_RANGE: usize = 128 << 10;

thread_local! {
    static LENT: Cell<Bytes> = const { Cell::new(Bytes::new()) };
}

/// Lets the batch hold `body` by reference, if it is the last buffer of this thread's next write.
pub fn lend(body: &Bytes) {
    if (WORTH_LENDING..=LARGEST_COPY * 2).contains(&body.len()) {
        LENT.set(body.clone());
    }
}

pub(super) struct PendingWrite<'a> {
    pub plain: &'a [IoSlice<'a>],
    pub tail: WriteTail,
}

pub(super) enum WriteTail {
    /// Empty if there is no tail.
    Memory(Bytes),
    File(FileSpan),
}

impl<'a> PendingWrite<'a> {
    /// Takes `buffers` up to the end of the first file view. Fails if they start with one that
    /// has been evicted.
    pub fn of(buffers: &'a [IoSlice<'a>]) -> Result<PendingWrite<'a>, Evicted> {
        let lent = LENT.take();
        let (plain, tail) = match (sys::split_at_view(buffers), buffers) {
            ((plain, Some(FilePart::Span(span))), _) => (plain, WriteTail::File(span)),
            (([], Some(FilePart::Evicted(slice))), _) => return Err(slice),
            ((plain, Some(FilePart::Evicted(_))), _) => (plain, WriteTail::NONE),
            (_, [plain @ .., last]) if std::ptr::eq(&**last, &*lent) => {
                (plain, WriteTail::Memory(lent))
            }
            _ => (buffers, WriteTail::NONE),
        };
        Ok(PendingWrite { plain, tail })
    }

    pub fn length(&self) -> usize {
        self.plain_length() + self.tail.length()
    }

    pub fn suits_a_batch(&self) -> bool {
        let largest_tail = match &self.tail {
            WriteTail::File(span) if span.can_wait() && self.plain.is_empty() => LARGEST_COPY,
            WriteTail::File(span) if span.can_wait() => LARGEST_RANGE,
            _ => LARGEST_TAIL,
        };
        self.plain_length() <= LARGEST_COPY && self.tail.length() <= largest_tail
    }

    fn plain_length(&self) -> usize {
        self.plain.iter().map(|buffer| buffer.len()).sum()
    }
}

impl WriteTail {
    pub const NONE: WriteTail = WriteTail::Memory(Bytes::new());

    pub fn length(&self) -> usize {
        match self {
            WriteTail::Memory(bytes) => bytes.len(),
            WriteTail::File(span) => span.length(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.length() == 0
    }

    pub fn send_after(&self, socket: BorrowedFd, bytes: &[u8]) -> io::Result<usize> {
        match self {
            WriteTail::Memory(tail) if tail.is_empty() => {
                sys::send(socket, &[IoSlice::new(bytes)], None)
            }
            WriteTail::Memory(tail) => sys::send(socket, &[bytes, tail].map(IoSlice::new), None),
            WriteTail::File(span) => sys::send(socket, &[IoSlice::new(bytes)], Some(span)),
        }
    }

    /// Appends all but its first `skipped` bytes.
    pub fn copy_from(&self, skipped: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        match self {
            WriteTail::Memory(bytes) => buffer.extend_from_slice(&bytes[skipped..]),
            WriteTail::File(span) => span.copy_from(skipped, buffer)?,
        }
        Ok(())
    }
}
