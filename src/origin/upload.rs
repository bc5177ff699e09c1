//! A request's body on its way to the origin.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING};
use http::{HeaderValue, Method, Request, StatusCode, Version};
use http_body::{Body, Frame, SizeHint};
use tokio::sync::Notify;

use crate::BoxError;

/// Not every origin answers `Expect: 100-continue` (RFC 9110 10.1.1).
const CONTINUE_WAIT: Duration = Duration::from_secs(1);

type UploadBody = Pin<Box<dyn Body<Data = Bytes, Error = BoxError>>>;

#[derive(Default)]
pub enum Upload {
    #[default]
    Empty,
    /// Brings its own deadline: the origin's does not run while this is what we wait for.
    Stream(UploadBody),
}

/// What the connection knows of the upload that hyper holds.
#[derive(Default)]
pub struct Progress {
    pub moved: Cell<bool>,
    pub awaits_client: Cell<bool>,
}

/// The body as hyper takes it.
#[derive(Default)]
pub struct Outgoing(Option<Box<Streaming>>);

struct Streaming {
    body: UploadBody,
    progress: Rc<Progress>,
    /// Polling the body sends the client its 100, so that waits for the origin's.
    go_ahead: Option<Pin<Box<dyn Future<Output = ()>>>>,
}

impl Outgoing {
    /// Frames the request by the body that it really has, whatever its headers said.
    pub fn frame(request: Request<Upload>) -> Request<Outgoing> {
        let (mut head, upload) = request.into_parts();
        head.version = Version::HTTP_11;
        head.headers.remove(CONTENT_LENGTH);
        let body = match upload {
            Upload::Stream(body) if !body.is_end_stream() => body,
            _ => {
                if matches!(head.method, Method::POST | Method::PUT | Method::PATCH) {
                    head.headers.insert(CONTENT_LENGTH, 0.into());
                }
                return Request::from_parts(head, Outgoing(None));
            }
        };
        match body.size_hint().exact() {
            Some(_) => head.headers.remove(TRANSFER_ENCODING),
            // Left to itself, hyper would send a GET without its body.
            None => (head.headers).insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        };
        let mut request = Request::from_parts(head, ());
        let streaming = Streaming {
            body,
            progress: Rc::default(),
            go_ahead: go_ahead(&mut request),
        };
        request.map(|()| Outgoing(Some(Box::new(streaming))))
    }

    pub fn progress(&self) -> Option<Rc<Progress>> {
        self.0.as_ref().map(|upload| upload.progress.clone())
    }
}

fn go_ahead(request: &mut Request<()>) -> Option<Pin<Box<dyn Future<Output = ()>>>> {
    let expectation = request.headers().get(EXPECT)?;
    if !expectation.as_bytes().eq_ignore_ascii_case(b"100-continue") {
        return None;
    }
    let said = Arc::new(Notify::new());
    let heard = said.clone();
    hyper::ext::on_informational(request, move |response| {
        if response.status() == StatusCode::CONTINUE {
            said.notify_one();
        }
    });
    Some(Box::pin(async move {
        let _ = tokio::time::timeout(CONTINUE_WAIT, heard.notified()).await;
    }))
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(upload) = &mut self.0 else {
            return Poll::Ready(None);
        };
        upload.progress.awaits_client.set(true);
        if let Some(go_ahead) = &mut upload.go_ahead {
            ready!(go_ahead.as_mut().poll(cx));
            upload.go_ahead = None;
        }
        let frame = ready!(Pin::new(&mut upload.body).poll_frame(cx));
        upload.progress.awaits_client.set(false);
        upload.progress.moved.set(true);
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        (self.0.as_ref()).is_none_or(|upload| upload.body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        (self.0.as_ref()).map_or(SizeHint::with_exact(0), |upload| upload.body.size_hint())
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        self.progress.awaits_client.set(false);
    }
}
