//! Bounds what one response has in hyper's queue, where nothing can take it back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::task::AtomicWaker;

use super::{Budget, Charge, LARGE, Purpose, SMALL};

/// While clients hold little, a response's pieces go to hyper as fast as it takes them, which is up
/// to 400 KiB and one more. Otherwise they go one at a time.
#[derive(Clone, Default)]
pub struct SendWindow(Arc<QueuedPieces>);

#[derive(Default)]
struct QueuedPieces {
    pieces: AtomicUsize,
    sender: AtomicWaker,
}

struct Queued {
    bytes: Bytes,
    _charge: Option<Charge>,
    /// `None` if the next piece need not wait for it.
    unsent: Option<Arc<QueuedPieces>>,
}

impl SendWindow {
    /// Ready when the last piece has been written.
    pub fn poll_open(&self, context: &mut Context) -> Poll<()> {
        let is_open = || self.0.pieces.load(Acquire) == 0;
        if !is_open() {
            self.0.sender.register(context.waker());
        }
        if is_open() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    /// For bytes that lie in one of the budget's buffers. If clients hold all that they may, the
    /// result is a copy of only the first few.
    pub fn send_buffer(&self, budget: &Arc<Budget>, bytes: Bytes) -> Bytes {
        let charge = (bytes.len() > SMALL).then(|| budget.try_charge(Purpose::Client, LARGE));
        match charge.flatten() {
            Some(charge) => self.queue(bytes, Some(charge), !is_plentiful(budget)),
            None => {
                let copy = Bytes::copy_from_slice(&bytes[..bytes.len().min(SMALL)]);
                self.queue(copy, None, true)
            }
        }
    }

    /// For bytes in an origin connection's read buffer, which hyper uses again if they have been
    /// sent by its next read.
    pub fn send(&self, budget: &Arc<Budget>, bytes: Bytes) -> Bytes {
        let may_go_on = bytes.len() > SMALL && is_plentiful(budget);
        let charge = may_go_on
            .then(|| budget.try_charge(Purpose::Client, bytes.len()))
            .flatten();
        let closes = charge.is_none();
        self.queue(bytes, charge, closes)
    }

    fn queue(&self, bytes: Bytes, charge: Option<Charge>, closes: bool) -> Bytes {
        let unsent = closes.then(|| {
            self.0.pieces.fetch_add(1, Relaxed);
            Arc::clone(&self.0)
        });
        Bytes::from_owner(Queued {
            bytes,
            _charge: charge,
            unsent,
        })
    }
}

fn is_plentiful(budget: &Budget) -> bool {
    budget.clients.free() > budget.clients.size / 3
}

impl AsRef<[u8]> for Queued {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        if let Some(unsent) = &self.unsent {
            unsent.pieces.fetch_sub(1, Release);
            unsent.sender.wake();
        }
    }
}
