//! Counts one response, and reports it to the metrics and the access log when it ends.

use std::rc::Rc;
use std::time::Duration;

use http::StatusCode;

use super::note::Note;
use super::visit::Visit;
use crate::metrics::Exchange;

/// Reports on drop, so that a response that its client left is counted too.
pub(super) struct Tally {
    pub visit: Rc<Visit>,
    note: Note,
    status: StatusCode,
    first_byte: Duration,
    object_size: Option<u64>,
    pub cache_bytes: u64,
    pub origin_bytes: u64,
}

impl Tally {
    /// Starts when the response's head is ready.
    pub fn new(
        visit: &Rc<Visit>,
        note: Note,
        status: StatusCode,
        object_size: Option<u64>,
    ) -> Tally {
        Tally {
            first_byte: visit
                .started
                .get()
                .map_or(Duration::ZERO, |started| started.elapsed()),
            visit: visit.clone(),
            note,
            status,
            object_size,
            cache_bytes: 0,
            origin_bytes: 0,
        }
    }

    pub fn count(&mut self, bytes: usize, from_origin: bool) {
        *(if from_origin {
            &mut self.origin_bytes
        } else {
            &mut self.cache_bytes
        }) += bytes as u64;
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let visit = &self.visit;
        if visit.warming {
            return;
        }
        let exchange = Exchange {
            outcome: self.note.outcome,
            reason: self.note.reason,
            status: self.status,
            is_personal: visit.asked.credentials || visit.asked.cookie,
            cache_bytes: self.cache_bytes,
            origin_bytes: self.origin_bytes,
            first_byte: self.first_byte,
            name: visit.name.as_bytes(),
            path_start: visit.path_start,
            key_hash: visit.key_hash.get(),
            object_size: self.object_size,
        };
        visit.lane.recorder.served(&exchange);
        if let Some(reason) = self.note.reason {
            visit.lane.recorder.not_stored(reason);
        }
        if let Some((log, line)) = visit.proxy.log.as_ref().zip(visit.line.as_ref()) {
            log.line(line, &exchange, &visit.route().name, visit.now());
        }
    }
}
