//! Bounds what one response has in hyper's queue, where nothing can take it back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::task::AtomicWaker;

use super::{Budget, Charge, LARGE, Purpose, SMALL};

/// A response's pieces go to hyper one at a time. The socket's own buffer keeps the client busy
/// while the next is fetched.
#[derive(Clone, Default)]
pub struct SendWindow(Arc<Unsent>);

#[derive(Default)]
struct Unsent {
    pieces: AtomicUsize,
    sender: AtomicWaker,
}

struct Queued {
    bytes: Bytes,
    _charge: Option<Charge>,
    unsent: Arc<Unsent>,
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
            Some(charge) => self.queue(bytes, Some(charge)),
            None => self.send(Bytes::copy_from_slice(&bytes[..bytes.len().min(SMALL)])),
        }
    }

    /// For bytes that keep no buffer from a read or a fill.
    pub fn send(&self, bytes: Bytes) -> Bytes {
        self.queue(bytes, None)
    }

    fn queue(&self, bytes: Bytes, charge: Option<Charge>) -> Bytes {
        let unsent = Arc::clone(&self.0);
        unsent.pieces.fetch_add(1, Relaxed);
        Bytes::from_owner(Queued {
            bytes,
            _charge: charge,
            unsent,
        })
    }
}

impl AsRef<[u8]> for Queued {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.unsent.pieces.fetch_sub(1, Release);
        self.unsent.sender.wake();
    }
}
