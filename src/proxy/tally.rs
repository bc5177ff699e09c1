//! Counts one response, and reports it to the metrics when its body ends.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;

use super::body::Chunk;
use super::log_entry::LogEntry;
use super::note::Note;
use super::visit::Visit;
use crate::metrics::Exchange;
use crate::outbox::Meter;

/// Reports on drop, so that a response that its client left is counted too.
pub(super) struct Tally {
    pub visit: Rc<Visit>,
    /// With the bytes handed to hyper, which are what the response cost the cache and the origin.
    exchange: Exchange<'static>,
    /// Counts those of them that the socket takes. It outlives the visit, and must not hold it:
    /// hyper can reuse its read buffer only when the request's head is gone.
    meter: Option<Rc<dyn Meter>>,
}

impl Tally {
    /// Starts when the response's head is ready.
    pub fn new(
        visit: &Rc<Visit>,
        note: Note,
        status: StatusCode,
        object_size: Option<u64>,
    ) -> Tally {
        let exchange = Exchange {
            outcome: note.outcome,
            reason: note.reason,
            status,
            is_personal: visit.asked.credentials || visit.asked.cookie,
            cache_bytes: 0,
            origin_bytes: 0,
            first_byte: (visit.started.get()).map_or(Duration::ZERO, |started| started.elapsed()),
            name: &[],
            path_start: visit.path_start,
            key_hash: 0,
            object_size,
        };
        let meter = || -> Rc<dyn Meter> {
            match visit.line.take() {
                Some(line) => {
                    LogEntry::new(visit.proxy.clone(), visit.lane.clone(), line, exchange)
                }
                None => visit.lane.recorder.clone(),
            }
        };
        Tally {
            visit: visit.clone(),
            exchange,
            meter: (!visit.warming).then(meter),
        }
    }

    /// Makes `bytes` the next part of the body.
    pub fn chunk(&mut self, bytes: Bytes, from_origin: bool) -> Chunk {
        self.exchange.add_bytes(bytes.len() as u64, from_origin);
        Chunk {
            bytes,
            from_origin,
            meter: self.meter.clone(),
        }
    }

    /// Counts bytes that the caller has itself sent.
    pub fn count(&mut self, bytes: usize, from_origin: bool) {
        self.exchange.add_bytes(bytes as u64, from_origin);
        if let Some(meter) = &self.meter {
            meter.count(bytes as u64, from_origin);
        }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let visit = &self.visit;
        if visit.warming {
            return;
        }
        visit.lane.recorder.served(&Exchange {
            name: visit.name.as_bytes(),
            key_hash: visit.key_hash.get(),
            ..self.exchange
        });
        if let Some(reason) = self.exchange.reason {
            visit.lane.recorder.not_stored(reason);
        }
    }
}
