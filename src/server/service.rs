//! Hands hyper's requests to the proxy, and tells the watchdog how each one is getting on.

use std::convert::Infallible;
use std::future::ready;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::Either;
use http::{HeaderValue, Request, Response, StatusCode, Version, header};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::context::WorkerContext;
use super::metered::Metered;
use super::watchdog::{ActiveRequest, Watched};
use crate::head_limits::MOST_HEADER_LINES;
use crate::proxy::{Peer, ProxyError, Responding, ResponseBody};
use crate::sys::Payload;
use crate::write_batch;

pub(super) struct Service {
    pub worker: Rc<WorkerContext>,
    pub watched: Rc<Watched>,
    pub peer: Peer,
    /// The connection is over the limit, so its request gets a 503.
    pub is_over_limit: bool,
}

impl hyper::service::Service<Request<Incoming>> for Service {
    type Response = Response<WatchedBody>;
    type Error = Infallible;
    type Future = ResponseFuture;

    fn call(&self, request: Request<Incoming>) -> ResponseFuture {
        let (request, body) = request.into_parts();
        let body = (!body.is_end_stream()).then_some(body);
        self.watched.flags.read_all.store(body.is_none(), Relaxed);
        let version = request.version;
        let proxy = &self.worker.proxy;
        let response = if self.is_over_limit {
            self.watched.finish();
            Either::Left(ready(proxy.turn_away(
                &request,
                &self.peer,
                &ProxyError::TooManyConnections,
            )))
        } else if request.headers.len() > MOST_HEADER_LINES {
            // Only over HTTP/2, where hyper does not count them.
            Either::Left(ready(proxy.turn_away(
                &request,
                &self.peer,
                &ProxyError::TooManyHeaderLines,
            )))
        } else {
            let peer = Peer {
                is_caught_up: self
                    .watched
                    .socket()
                    .is_some_and(|socket| socket.is_clear()),
                ..self.peer
            };
            proxy.handle(request, body, &peer)
        };
        ResponseFuture {
            response,
            in_flight: Some(ActiveRequest::new(&self.watched)),
            version,
            zero_copy: self.peer.zero_copy,
            is_last: self.is_over_limit || self.worker.watchdog.draining.get(),
        }
    }
}

pub(super) struct ResponseFuture {
    response: Responding,
    in_flight: Option<ActiveRequest>,
    version: Version,
    /// The connection closes after this response.
    is_last: bool,
    zero_copy: bool,
}

impl Future for ResponseFuture {
    type Output = Result<Response<WatchedBody>, Infallible>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let polled = self.response.poll_unpin(context);
        let mut in_flight = self.in_flight.take().expect("not polled after its end");
        in_flight.polled(polled.is_pending());
        let Poll::Ready(mut response) = polled else {
            self.in_flight = Some(in_flight);
            return Poll::Pending;
        };
        let flags = &in_flight.watched.flags;
        let length = response.body().size_hint().exact();
        let unframed = self.version == Version::HTTP_10 && length.is_none();
        if unframed {
            flags.unframed.store(true, Relaxed);
        }
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            flags.tunnel.store(true, Relaxed);
        } else if unframed || (self.is_last && self.version != Version::HTTP_2) {
            response
                .headers_mut()
                .insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Poll::Ready(Ok(response.map(|body| WatchedBody {
            body,
            in_flight,
            zero_copy: self.zero_copy,
        })))
    }
}

pub(super) struct WatchedBody {
    body: ResponseBody,
    in_flight: ActiveRequest,
    zero_copy: bool,
}

impl Body for WatchedBody {
    type Data = Metered;
    type Error = ProxyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Metered>, ProxyError>>> {
        // This wait is for the client, so the watchdog is not told of it.
        std::task::ready!(self.body.poll_window(context));
        let polled = self.body.poll_chunk(context);
        self.in_flight.polled(polled.is_pending());
        if let Poll::Ready(Some(Ok(frame))) = &polled
            && let Some(chunk) = frame.data_ref().filter(|_| self.zero_copy)
            && let Payload::Memory(bytes) = &chunk.payload
        {
            write_batch::lend(bytes);
        }
        let watched = &self.in_flight.watched;
        polled.map_ok(|frame| frame.map_data(|chunk| Metered::new(chunk, watched)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
