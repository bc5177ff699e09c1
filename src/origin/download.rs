//! A response's body on its way from the origin.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::TRANSFER_ENCODING;
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::OriginError;
use super::connection::Connection;
use super::keep_alive::KeepAlivePool;
use crate::buffers::Budget;

/// A cut or a stall is always an error. The deadline runs only while the body is polled and
/// pending, so a slow reader is never taken for a slow origin. The default is an empty body.
#[derive(Default)]
pub struct Download {
    body: Option<Incoming>,
    /// Given back as soon as hyper has read the whole response, which may be before we have.
    source: Option<(Box<Connection>, Rc<KeepAlivePool>)>,
    ends_by_close: bool,
    /// The origin accepted the request, so the rest of the upload must still be sent.
    is_accepted: bool,
    failure: Option<OriginError>,
}

impl Download {
    pub(super) fn start(
        response: Response<Incoming>,
        connection: Box<Connection>,
        pool: &Rc<KeepAlivePool>,
    ) -> Result<Response<Download>, OriginError> {
        let (head, body) = response.into_parts();
        let mut ends_by_close = false;
        if body.size_hint().exact().is_none() {
            let mut codings = head.headers.get_all(TRANSFER_ENCODING).iter();
            match (codings.next(), codings.next()) {
                (None, _) => ends_by_close = true,
                (Some(only), None) if only.as_bytes().eq_ignore_ascii_case(b"chunked") => {}
                // hyper would leave the coding on, and nothing would tell the client.
                _ => return Err(OriginError::Malformed("unknown Transfer-Encoding".into())),
            }
        }
        let mut download = Download {
            body: Some(body),
            source: Some((connection, pool.clone())),
            ends_by_close,
            is_accepted: head.status < StatusCode::MULTIPLE_CHOICES,
            failure: None,
        };
        download.release(download.is_end_stream());
        Ok(Response::from_parts(head, download))
    }

    /// False if only the connection's close ends the body, so that a cut would go unnoticed.
    pub fn is_framed(&self) -> bool {
        !self.ends_by_close
    }

    /// Call with the length of each piece, so that a fast body gets longer reads.
    pub fn note_read(&mut self, length: usize, budget: &Arc<Budget>) {
        if let Some((connection, _)) = &mut self.source {
            connection.read_limit.note_read(length, budget);
        }
    }

    fn release(&mut self, has_ended: bool) {
        let is_done = |source: &mut (Box<Connection>, _)| has_ended || source.0.is_finished();
        let Some((mut connection, pool)) = self.source.take_if(is_done) else {
            return;
        };
        if !connection.has_upload() {
            return pool.put_back(connection);
        }
        // The origin may not have read the upload, so the connection serves nobody else.
        if self.is_accepted && !connection.is_finished() {
            tokio::task::spawn_local(async move { connection.finish_upload().await });
        }
    }

    fn fail(&mut self, error: OriginError) -> OriginError {
        self.source = None;
        self.failure.insert(error).clone()
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = OriginError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, OriginError>>> {
        let this = self.get_mut();
        if let Some(error) = &this.failure {
            return Poll::Ready(Some(Err(error.clone())));
        }
        let Some(body) = &mut this.body else {
            return Poll::Ready(None);
        };
        let mut next = |cx: &mut Context| Pin::new(&mut *body).poll_frame(cx);
        let frame = match &mut this.source {
            Some((connection, _)) => ready!(connection.poll(cx, next)),
            None => Ok(ready!(next(cx))),
        };
        Poll::Ready(match frame {
            Ok(Some(Ok(frame))) => {
                this.release(frame.is_trailers() || this.is_end_stream());
                Some(Ok(frame))
            }
            Ok(None) => {
                this.release(true);
                None
            }
            Ok(Some(Err(_))) => Some(Err(this.fail(OriginError::CutShort))),
            Err(timeout) => Some(Err(this.fail(timeout))),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        (self.body.as_ref()).map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}
