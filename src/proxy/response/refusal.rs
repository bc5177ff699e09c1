//! Requests that are turned away before they have a route, and are still counted and logged.

use http::StatusCode;
use http::request::Parts;

use super::body::Response;
use crate::metrics::{Exchange, Outcome, RequestLine};
use crate::policy::Reason;
use crate::proxy::error::ProxyError;
use crate::proxy::request::inbound::{self, Peer};
use crate::proxy::worker::Proxy;

impl Proxy {
    /// Refuses a request without routing it.
    pub fn turn_away(&self, request: &Parts, peer: &Peer, error: &ProxyError) -> Response {
        self.refuse(
            error,
            self.request_line(request, peer),
            request.method == http::Method::HEAD,
        )
    }

    pub(in crate::proxy) fn refuse(
        &self,
        error: &ProxyError,
        line: Option<RequestLine>,
        is_head: bool,
    ) -> Response {
        self.recorder.refused(error.limit());
        self.log_unrouted(line, error.status(), error.reason());
        error.response(is_head).map(Into::into)
    }

    pub(in crate::proxy) fn log_unrouted(
        &self,
        line: Option<RequestLine>,
        status: StatusCode,
        reason: Option<Reason>,
    ) {
        if let Some((log, line)) = self.log.as_ref().zip(line) {
            let exchange = Exchange {
                outcome: Outcome::Bypass,
                reason,
                is_personal: false,
                is_private: false,
                status,
                cache_bytes: 0,
                origin_bytes: 0,
                first_byte: Default::default(),
                name: &[],
                path_start: 0,
                key_hash: 0,
                object_size: None,
            };
            log.line(&line, &exchange, "", line.started);
        }
    }

    /// What the access log, if there is one, says of a request as it came.
    pub(in crate::proxy) fn request_line(
        &self,
        request: &Parts,
        peer: &Peer,
    ) -> Option<RequestLine> {
        self.log.as_ref()?;
        let config = &self.lanes().setup.config;
        let (client, https) = match inbound::Sender::read(request, peer, config) {
            Ok(sender) => (sender.address, sender.https),
            Err(_) => (
                inbound::client_address(&request.headers, peer, config),
                peer.tls,
            ),
        };
        Some(RequestLine::new(
            request,
            client,
            https,
            self.engine.clock.now(),
        ))
    }
}
