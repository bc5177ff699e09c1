//! A response's line in the access log, which waits for the last of its bytes to be sent or lost.

use std::cell::Cell;
use std::rc::Rc;

use crate::metrics::{Exchange, RequestLine};
use crate::proxy::worker::{Lane, Proxy};
use crate::write_batch::Meter;

/// Writes the line when dropped.
pub(super) struct LogEntry {
    proxy: Rc<Proxy>,
    lane: Rc<Lane>,
    request: RequestLine,
    /// With the bytes sent so far.
    exchange: Cell<Exchange<'static>>,
}

impl LogEntry {
    pub fn new(
        proxy: Rc<Proxy>,
        lane: Rc<Lane>,
        request: RequestLine,
        exchange: Exchange<'static>,
    ) -> Rc<LogEntry> {
        Rc::new(LogEntry {
            proxy,
            lane,
            request,
            exchange: Cell::new(exchange),
        })
    }
}

impl Meter for LogEntry {
    fn count(&self, bytes: u64, from_origin: bool) {
        self.lane.caches[0].recorder.count(bytes, from_origin);
        self.exchange.update(|mut exchange| {
            exchange.add_bytes(bytes, from_origin);
            exchange
        });
    }
}

impl Drop for LogEntry {
    fn drop(&mut self) {
        if let Some(log) = &self.proxy.log {
            let (route, now) = (&self.lane.route().name, self.proxy.engine.clock.now());
            log.line(&self.request, self.exchange.get_mut(), route, now);
        }
    }
}
