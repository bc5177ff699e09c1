//! The writes that wait on this thread.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::parcel::{Parcel, Tail};
use super::{Line, receipt};

/// A batch this large is sent at once, while its bytes are still in the processor's cache.
const FULL: usize = 128 << 10;

thread_local! {
    static BATCH: RefCell<Batch> = RefCell::default();
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    writes: Vec<Write>,
    has_courier: bool,
}

/// Some of the batch's bytes, and then a tail.
struct Write {
    line: Arc<Line>,
    bytes: Range<usize>,
    tail: Tail,
}

pub(super) fn post(line: &Arc<Line>, parcel: Parcel) {
    let (is_full, had_courier) = BATCH.with_borrow_mut(|batch| {
        batch.add(line, parcel);
        let had_courier = std::mem::replace(&mut batch.has_courier, true);
        (batch.bytes.len() >= FULL, had_courier)
    });
    if is_full {
        deliver();
    }
    if !had_courier {
        let courier = Courier;
        // A new task joins the back of the runtime's queue.
        tokio::task::spawn_local(async move {
            deliver();
            drop(courier);
        });
    }
}

pub(super) fn deliver() {
    BATCH.with_borrow_mut(|Batch { bytes, writes, .. }| {
        for write in writes.drain(..) {
            write.line.deliver(&bytes[write.bytes], &write.tail);
        }
        bytes.clear();
    });
    receipt::settle_batch();
}

impl Batch {
    fn add(&mut self, line: &Arc<Line>, parcel: Parcel) {
        let start = self.bytes.len();
        for buffer in parcel.plain {
            self.bytes.extend_from_slice(buffer);
        }
        let end = self.bytes.len();
        match self.writes.last_mut() {
            Some(last) if Arc::ptr_eq(&last.line, line) && last.tail.is_empty() => {
                (last.bytes.end, last.tail) = (end, parcel.tail);
            }
            _ => self.writes.push(Write {
                line: line.clone(),
                bytes: start..end,
                tail: parcel.tail,
            }),
        }
    }
}

/// Stands for the task that will deliver the batch. A runtime that stops drops it unrun.
struct Courier;

impl Drop for Courier {
    fn drop(&mut self) {
        BATCH.with_borrow_mut(|batch| {
            batch.writes.clear();
            batch.has_courier = false;
        });
        receipt::forget_batch();
    }
}
