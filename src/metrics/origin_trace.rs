//! What one client's request did at the origin: how long that took, and whether its body was stored.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::policy::Reason;

#[derive(Default)]
pub struct OriginTrace {
    /// Why storing stopped, if it did so after the response's head had gone out.
    pub unstored: Cell<Option<Reason>>,
    /// The connect and first-byte time of the first answer.
    first_answer: Cell<Option<(Duration, Duration)>>,
    open: Cell<u32>,
    /// Unset until the origin is asked.
    open_since: Cell<Option<Instant>>,
    earlier: Cell<Duration>,
}

/// In whole milliseconds. The first two are absent if no answer came.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OriginTimes {
    /// DNS, TCP and TLS. Zero on a connection that was already open.
    pub connect_ms: Option<u64>,
    /// Until the response's head, connecting included.
    pub first_byte_ms: Option<u64>,
    /// For how long any request to the origin was open.
    pub total_ms: u64,
}

/// A request to the origin, which is open until this is dropped.
pub struct OpenRequest(Rc<OriginTrace>);

impl OriginTrace {
    pub fn open(self: &Rc<Self>, now: Instant) -> OpenRequest {
        if self.open.replace(self.open.get() + 1) == 0 {
            self.open_since.set(Some(now));
        }
        OpenRequest(self.clone())
    }

    pub fn answered(&self, connect: Duration, first_byte: Duration) {
        (self.first_answer).update(|first| first.or(Some((connect, first_byte))));
    }

    /// So far. `None` if the origin was not asked.
    pub fn times(&self) -> Option<OriginTimes> {
        let since = self.open_since.get()?;
        let running = (self.open.get() > 0).then(|| since.elapsed());
        let millis = |time: Duration| time.as_millis() as u64;
        let (connect, first_byte) = self.first_answer.get().unzip();
        Some(OriginTimes {
            connect_ms: connect.map(millis),
            first_byte_ms: first_byte.map(millis),
            total_ms: millis(self.earlier.get() + running.unwrap_or_default()),
        })
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let trace = &self.0;
        trace.open.update(|open| open - 1);
        if let (0, Some(since)) = (trace.open.get(), trace.open_since.get()) {
            trace.earlier.update(|earlier| earlier + since.elapsed());
        }
    }
}
