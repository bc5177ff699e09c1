//! This thread's write batch: small writes that wait to be sent together.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::pending_write::{PendingWrite, WriteTail};
use super::{Socket, receipt};

/// A batch this large is sent at once, while its bytes are still in the processor's cache.
const FULL: usize = 128 << 10;

thread_local! {
    static BATCH: RefCell<WriteBatch> = RefCell::default();
}

#[derive(Default)]
struct WriteBatch {
    bytes: Vec<u8>,
    writes: Vec<BatchedWrite>,
    has_flush_task: bool,
}

/// A range of the batch's bytes, followed by a tail that was not copied.
struct BatchedWrite {
    socket: Arc<Socket>,
    bytes: Range<usize>,
    tail: WriteTail,
}

pub(super) fn push(socket: &Arc<Socket>, write: PendingWrite) {
    let (is_full, had_flush_task) = BATCH.with_borrow_mut(|batch| {
        batch.add(socket, write);
        let had_flush_task = std::mem::replace(&mut batch.has_flush_task, true);
        (batch.bytes.len() >= FULL, had_flush_task)
    });
    if is_full {
        flush();
    }
    if !had_flush_task {
        let task = FlushTask;
        // A new task joins the back of the runtime's queue.
        tokio::task::spawn_local(async move {
            flush();
            drop(task);
        });
    }
}

pub(super) fn flush() {
    BATCH.with_borrow_mut(|WriteBatch { bytes, writes, .. }| {
        for write in writes.drain(..) {
            write.socket.send_batched(&bytes[write.bytes], &write.tail);
        }
        bytes.clear();
    });
    receipt::settle_batch();
}

impl WriteBatch {
    fn add(&mut self, socket: &Arc<Socket>, write: PendingWrite) {
        let start = self.bytes.len();
        for buffer in write.plain {
            self.bytes.extend_from_slice(buffer);
        }
        let end = self.bytes.len();
        match self.writes.last_mut() {
            Some(last) if Arc::ptr_eq(&last.socket, socket) && last.tail.is_empty() => {
                (last.bytes.end, last.tail) = (end, write.tail);
            }
            _ => self.writes.push(BatchedWrite {
                socket: socket.clone(),
                bytes: start..end,
                tail: write.tail,
            }),
        }
    }
}

/// Owned by the task that will flush the batch. It resets the batch even if the runtime stops
/// before that task runs.
struct FlushTask;

impl Drop for FlushTask {
    fn drop(&mut self) {
        BATCH.with_borrow_mut(|batch| {
            batch.writes.clear();
            batch.has_flush_task = false;
        });
        receipt::forget_batch();
    }
}
