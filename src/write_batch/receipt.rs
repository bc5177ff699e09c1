//! Counts a body's bytes when the kernel has them, which may be after a socket has accepted them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::Socket;

/// The counter for the bytes sent of one response. It is kept until no more of them can be sent.
pub trait Meter {
    fn count(&self, bytes: u64, from_origin: bool);
}

/// Body bytes that have just been written to a socket, or to TLS or HTTP/2 above it.
pub struct Receipt {
    pub meter: Rc<dyn Meter>,
    pub bytes: u64,
    pub from_origin: bool,
}

thread_local! {
    static IN_BATCH: RefCell<Vec<(Arc<Socket>, Receipt)>> = RefCell::default();
    /// Oldest first. A backlog holds up its socket's writes, which bounds these.
    static IN_BACKLOG: RefCell<HashMap<*const Socket, Vec<Receipt>>> = RefCell::default();
}

impl Receipt {
    /// Counts the bytes once `socket` has sent them, or as many as it has sent when it ends.
    pub fn count_when_sent(self, socket: Arc<Socket>) {
        if socket.is_in_batch() {
            IN_BATCH.with_borrow_mut(|receipts| receipts.push((socket, self)));
        } else if let Some(failed) = self.count_or_keep(socket) {
            settle(&failed);
        }
    }

    /// Gives the socket back if it has failed, and so must be settled.
    fn count_or_keep(self, socket: Arc<Socket>) -> Option<Arc<Socket>> {
        if socket.unsent() == 0 {
            self.meter.count(self.bytes, self.from_origin);
            return None;
        }
        IN_BACKLOG.with_borrow_mut(|all| all.entry(Arc::as_ptr(&socket)).or_default().push(self));
        socket.has_failed().then_some(socket)
    }
}

/// Call when the batch has been flushed.
pub(super) fn settle_batch() {
    let failed: Vec<_> = IN_BATCH.with_borrow_mut(|receipts| {
        let receipts = receipts.drain(..);
        (receipts.filter_map(|(socket, receipt)| receipt.count_or_keep(socket))).collect()
    });
    failed.iter().for_each(|socket| settle(socket));
}

/// Call when a socket's backlog has been sent or given up. What is unsent was written last.
pub(super) fn settle(socket: &Socket) {
    let receipts = IN_BACKLOG.with_borrow_mut(|all| all.remove(&std::ptr::from_ref(socket)));
    let mut receipts = receipts.unwrap_or_default();
    let mut unsent = socket.unsent();
    for receipt in receipts.iter_mut().rev() {
        let lost = unsent.min(receipt.bytes);
        receipt.bytes -= lost;
        unsent -= lost;
    }
    for receipt in receipts {
        receipt.meter.count(receipt.bytes, receipt.from_origin);
    }
}

/// Call when the batch is dropped unsent.
pub(super) fn forget_batch() {
    IN_BATCH.with_borrow_mut(Vec::clear);
}
