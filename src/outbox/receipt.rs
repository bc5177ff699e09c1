//! Counts a body's bytes when the kernel has them, which may be after a line has accepted them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::Line;

/// What a response's sent bytes are counted on. It is held for as long as more may be.
pub trait Meter {
    fn count(&self, bytes: u64, from_origin: bool);
}

/// Body bytes that have just been written to a line, or to TLS or HTTP/2 above it.
pub struct Receipt {
    pub meter: Rc<dyn Meter>,
    pub bytes: u64,
    pub from_origin: bool,
}

thread_local! {
    static IN_BATCH: RefCell<Vec<(Arc<Line>, Receipt)>> = RefCell::default();
    /// Oldest first. A backlog holds up its line's writes, which bounds these.
    static IN_BACKLOG: RefCell<HashMap<*const Line, Vec<Receipt>>> = RefCell::default();
}

impl Receipt {
    /// Counts the bytes once `line` has sent them, or as many as it has sent when it ends.
    pub fn count_when_sent(self, line: Arc<Line>) {
        if line.is_in_batch() {
            IN_BATCH.with_borrow_mut(|receipts| receipts.push((line, self)));
        } else if let Some(failed) = self.count_or_keep(line) {
            settle(&failed);
        }
    }

    /// Gives the line back if it has failed, and so must be settled.
    fn count_or_keep(self, line: Arc<Line>) -> Option<Arc<Line>> {
        if line.unsent() == 0 {
            self.meter.count(self.bytes, self.from_origin);
            return None;
        }
        IN_BACKLOG.with_borrow_mut(|all| all.entry(Arc::as_ptr(&line)).or_default().push(self));
        line.has_failed().then_some(line)
    }
}

/// Call when the batch has been delivered.
pub(super) fn settle_batch() {
    let failed: Vec<_> = IN_BATCH.with_borrow_mut(|receipts| {
        let receipts = receipts.drain(..);
        (receipts.filter_map(|(line, receipt)| receipt.count_or_keep(line))).collect()
    });
    failed.iter().for_each(|line| settle(line));
}

/// Call when a line's backlog has been sent or given up. What is unsent was written last.
pub(super) fn settle(line: &Line) {
    let receipts = IN_BACKLOG.with_borrow_mut(|all| all.remove(&std::ptr::from_ref(line)));
    let mut receipts = receipts.unwrap_or_default();
    let mut unsent = line.unsent();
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
