//! A response's body on its way from the origin.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{LocalBoxStream, StreamExt};
use http::header::TRANSFER_ENCODING;
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::OriginError;
use super::connection::Connection;
use super::keep_alive::KeepAlivePool;
use crate::buffers::Budget;
use crate::digest::{Digest, DigestCheck};
use crate::metrics::OpenRequest;

type Next = Option<Result<Frame<Bytes>, OriginError>>;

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
    /// In place of `body`.
    local: Option<Box<LocalBody>>,
    check: Option<Box<Check>>,
    connect_time: Duration,
    /// Dropped with `source`, which ends the origin's total time.
    timed: Option<OpenRequest>,
}

/// A body that larder makes or reads itself, and then treats as it would an origin's.
struct LocalBody {
    pieces: LocalBoxStream<'static, Result<Bytes, OriginError>>,
    remaining: Option<u64>,
}

struct Check {
    digest: DigestCheck,
    /// The latest piece of a body of unknown length, which may prove to be the last.
    held: Bytes,
    on_verdict: Box<dyn FnOnce(bool)>,
}

impl Download {
    pub fn local(
        pieces: LocalBoxStream<'static, Result<Bytes, OriginError>>,
        remaining: Option<u64>,
    ) -> Download {
        Download {
            local: Some(Box::new(LocalBody { pieces, remaining })),
            ..Download::default()
        }
    }

    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// Holds the last bytes back until the body matches `digest`, and fails if it does not.
    /// `on_verdict` is told which. An empty body fails here.
    pub fn check(
        &mut self,
        digest: Digest,
        on_verdict: impl FnOnce(bool) + 'static,
    ) -> Result<(), OriginError> {
        self.check = Some(Box::new(Check {
            digest: digest.start(),
            held: Bytes::new(),
            on_verdict: Box::new(on_verdict),
        }));
        match self.size_hint().exact() {
            Some(0) => self.conclude().map(drop),
            _ => Ok(()),
        }
    }

    /// Whether its end will vouch for its digest.
    pub fn is_checked(&self) -> bool {
        self.check.is_some()
    }

    /// Gives the bytes that were held back.
    fn conclude(&mut self) -> Result<Bytes, OriginError> {
        let Some(check) = self.check.take() else {
            return Ok(Bytes::new());
        };
        let matches = check.digest.matches();
        (check.on_verdict)(matches);
        self.body = None;
        (self.local.iter_mut()).for_each(|local| local.remaining = Some(0));
        (matches.then_some(check.held)).ok_or_else(|| self.fail(OriginError::Digest))
    }

    fn hold_back(&mut self, next: Next) -> Next {
        let remaining = self.size_hint().exact();
        let Some(check) = &mut self.check else {
            return next;
        };
        let bytes = match next.map(|frame| frame.map(Frame::into_data)) {
            Some(Err(error)) => return Some(Err(error)),
            Some(Ok(Ok(bytes))) if bytes.is_empty() => return Some(Ok(Frame::data(bytes))),
            Some(Ok(Ok(bytes))) => bytes,
            Some(Ok(Err(_))) | None => return Some(self.conclude().map(Frame::data)),
        };
        check.digest.update(&bytes);
        let free = match remaining {
            Some(0) => self.conclude().map(|_| bytes),
            Some(_) => Ok(bytes),
            None => Ok(std::mem::replace(&mut check.held, bytes)),
        };
        Some(free.map(Frame::data))
    }

    pub(super) fn start(
        response: Response<Incoming>,
        mut connection: Box<Connection>,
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
            connect_time: std::mem::take(&mut connection.connect_time),
            source: Some((connection, pool.clone())),
            ends_by_close,
            is_accepted: head.status < StatusCode::MULTIPLE_CHOICES,
            ..Download::default()
        };
        download.release(download.is_end_stream());
        Ok(Response::from_parts(head, download))
    }

    /// Zero if its connection was already open.
    pub fn connect_time(&self) -> Duration {
        self.connect_time
    }

    /// Keeps `request` open until the last byte has arrived.
    pub fn time(&mut self, request: OpenRequest) {
        self.timed = self.source.is_some().then_some(request);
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

    fn has_ended(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
            && (self.local.as_ref()).is_none_or(|it| it.remaining == Some(0))
    }

    fn release(&mut self, has_ended: bool) {
        let is_done = |source: &mut (Box<Connection>, _)| has_ended || source.0.is_finished();
        let Some((mut connection, pool)) = self.source.take_if(is_done) else {
            return;
        };
        self.timed = None;
        if !connection.has_upload() {
            return pool.put_back(connection);
        }
        // The origin may not have read the upload, so the connection serves nobody else.
        if self.is_accepted && !connection.is_finished() {
            tokio::task::spawn_local(async move { connection.finish_upload().await });
        }
    }

    fn fail(&mut self, error: OriginError) -> OriginError {
        (self.source, self.timed) = (None, None);
        self.failure.insert(error).clone()
    }

    fn poll_unchecked(&mut self, cx: &mut Context) -> Poll<Next> {
        if let Some(error) = &self.failure {
            return Poll::Ready(Some(Err(error.clone())));
        }
        if let Some(local) = self.local.as_mut().filter(|it| it.remaining != Some(0)) {
            return Poll::Ready(match ready!(local.pieces.poll_next_unpin(cx)) {
                Some(Ok(bytes)) => {
                    local.remaining =
                        (local.remaining).map(|it| it.saturating_sub(bytes.len() as u64));
                    Some(Ok(Frame::data(bytes)))
                }
                Some(Err(error)) => Some(Err(self.fail(error))),
                None => None,
            });
        }
        let Some(body) = &mut self.body else {
            return Poll::Ready(None);
        };
        let mut next = |cx: &mut Context| Pin::new(&mut *body).poll_frame(cx);
        let frame = match &mut self.source {
            Some((connection, _)) => ready!(connection.poll(cx, next)),
            None => Ok(ready!(next(cx))),
        };
        Poll::Ready(match frame {
            Ok(Some(Ok(frame))) => {
                self.release(frame.is_trailers() || self.has_ended());
                Some(Ok(frame))
            }
            Ok(None) => {
                self.release(true);
                None
            }
            Ok(Some(Err(_))) => Some(Err(self.fail(OriginError::CutShort))),
            Err(timeout) => Some(Err(self.fail(timeout))),
        })
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = OriginError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Next> {
        let next = ready!(self.poll_unchecked(cx));
        Poll::Ready(match self.check {
            Some(_) => self.hold_back(next),
            None => next,
        })
    }

    fn is_end_stream(&self) -> bool {
        self.check.is_none() && self.failure.is_none() && self.has_ended()
    }

    fn size_hint(&self) -> SizeHint {
        if let Some(local) = &self.local {
            return (local.remaining).map_or_else(SizeHint::default, SizeHint::with_exact);
        }
        (self.body.as_ref()).map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}
