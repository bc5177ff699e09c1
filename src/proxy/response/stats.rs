//! Counts one response, and reports it to the metrics when its body ends.

use std::rc::Rc;
use std::time::Duration;

use http::StatusCode;

use super::cache_status::CacheStatus;
use super::log_entry::LogEntry;
use super::miss;
use crate::metrics::Exchange;
use crate::proxy::context::RequestContext;
use crate::sys::Payload;
use crate::write_batch::Meter;

/// Part of a body, with what its bytes are to be counted on as they are sent.
#[derive(Default)]
pub struct MeteredPiece {
    pub payload: Payload,
    pub from_origin: bool,
    pub meter: Option<Rc<dyn Meter>>,
}

/// Reports on drop, so that a response that its client left is counted too.
pub struct RequestStats {
    pub context: Rc<RequestContext>,
    /// With the bytes handed to hyper, which are what the response cost the cache and the origin.
    exchange: Exchange<'static>,
    /// Counts those of them that the socket takes. It outlives the context, and must not hold it:
    /// hyper can reuse its read buffer only when the request's head is gone.
    meter: Option<Rc<dyn Meter>>,
}

impl RequestStats {
    /// Starts when the response's head is ready.
    pub fn new(
        context: &Rc<RequestContext>,
        cache_status: CacheStatus,
        status: StatusCode,
        object_size: Option<u64>,
    ) -> RequestStats {
        let exchange = Exchange {
            outcome: cache_status.outcome,
            reason: cache_status.reason,
            status,
            is_personal: context.directives.credentials || context.directives.cookie,
            is_private: context.directives.authorize,
            cache_bytes: 0,
            origin_bytes: 0,
            first_byte: (context.started.get()).map_or(Duration::ZERO, |started| started.elapsed()),
            name: &[],
            path_start: 0,
            key_hash: 0,
            object_size,
        };
        let meter = || -> Rc<dyn Meter> {
            match context.line.take() {
                Some(mut line) => {
                    if context.started.get().is_some() {
                        line.trace = Some(context.trace().clone());
                    }
                    LogEntry::new(context.proxy.clone(), context.lane.clone(), line, exchange)
                }
                None => context.cache().recorder.clone(),
            }
        };
        RequestStats {
            context: context.clone(),
            exchange,
            meter: (!context.is_internal).then(meter),
        }
    }

    /// Makes `payload` the next part of the body.
    pub fn chunk(&mut self, payload: Payload, from_origin: bool) -> MeteredPiece {
        self.exchange
            .add_bytes(payload.length() as u64, from_origin);
        MeteredPiece {
            payload,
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

impl Drop for RequestStats {
    fn drop(&mut self) {
        let context = &self.context;
        if context.is_internal {
            return;
        }
        let exchange = Exchange {
            key_hash: context.key_hash.get(),
            ..self.exchange
        };
        match exchange.outcome.is_hit() {
            true => context.cache().recorder.served(&exchange),
            false => miss::report(context, exchange),
        }
        if let Some(reason) = self.exchange.reason {
            context.cache().recorder.not_stored(reason);
        }
    }
}
