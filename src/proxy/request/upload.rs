//! A request body on its way to the origin, under the client's deadline and `max_upload`.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use tokio::time::Sleep;

use crate::BoxError;
use crate::proxy::error::ProxyError;

pub struct TimedUpload {
    body: Incoming,
    limit: Duration,
    received: u64,
    max_upload: u64,
    /// Runs only while the client is the one awaited.
    waiting: Option<Pin<Box<Sleep>>>,
    /// Tells the sender that a failed exchange was not the origin's fault.
    fault: Arc<OnceLock<ProxyError>>,
}

impl TimedUpload {
    pub fn new(
        body: Incoming,
        limit: Duration,
        max_upload: Option<u64>,
    ) -> (TimedUpload, Arc<OnceLock<ProxyError>>) {
        let fault = Arc::new(OnceLock::new());
        (
            TimedUpload {
                body,
                limit,
                received: 0,
                max_upload: max_upload.unwrap_or(u64::MAX),
                waiting: None,
                fault: fault.clone(),
            },
            fault,
        )
    }

    fn fail(&self, error: ProxyError) -> BoxError {
        Box::new(self.fault.get_or_init(|| error).clone())
    }
}

impl Body for TimedUpload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.waiting = None;
            let data = frame.as_ref().and_then(|it| it.as_ref().ok()?.data_ref());
            self.received += data.map_or(0, |data| data.len() as u64);
            if self.received > self.max_upload {
                let too_large = ProxyError::UploadTooLarge(self.max_upload);
                return Poll::Ready(Some(Err(self.fail(too_large))));
            }
            return Poll::Ready(
                frame.map(|frame| frame.map_err(|_| self.fail(ProxyError::CutUpload))),
            );
        }
        let limit = self.limit;
        ready!(
            self.waiting
                .get_or_insert_with(|| Box::pin(tokio::time::sleep(limit)))
                .as_mut()
                .poll(context)
        );
        Poll::Ready(Some(Err(self.fail(ProxyError::SlowUpload))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
