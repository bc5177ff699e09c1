//! The admin API's answers: text, JSON, a stream of JSON lines, or a failure.

use std::fmt::Display;
use std::io;
use std::task::{Poll, ready};

use bytes::Bytes;
use futures_util::stream::poll_fn;
use http::header::{ALLOW, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, Response, StatusCode};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;
pub type Reply = Response<Body>;

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into())
        .map_err(|never| match never {})
        .boxed_unsync()
}

fn typed(content_type: &'static str, body: Body) -> Reply {
    let mut reply = Response::new(body);
    let content_type = HeaderValue::from_static(content_type);
    reply.headers_mut().insert(CONTENT_TYPE, content_type);
    reply
}

pub fn content(content_type: &'static str, bytes: impl Into<Bytes>) -> Reply {
    typed(content_type, whole(bytes))
}

pub fn text(text: &'static str) -> Reply {
    content("text/plain; charset=utf-8", text)
}

pub fn json(value: &impl Serialize) -> Reply {
    let mut line = Vec::new();
    write_line(&mut line, value);
    content("application/json", line)
}

pub(super) fn write_line(buffer: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(&mut *buffer, value).expect("the API's types are all valid JSON");
    buffer.push(b'\n');
}

/// How a failure looks on the wire, as a whole answer or as a stream's last line.
#[derive(Serialize, Deserialize)]
pub(super) struct ErrorBody {
    pub error: String,
}

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    pub(super) message: String,
    allow: Option<Method>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Failure {
        Failure {
            status,
            message: message.to_string(),
            allow: None,
        }
    }

    pub fn bad_request(message: impl Display) -> Failure {
        Failure::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn internal(message: impl Display) -> Failure {
        Failure::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub(super) fn wrong_method(allow: Method) -> Failure {
        Failure {
            status: StatusCode::METHOD_NOT_ALLOWED,
            message: format!("this endpoint takes {allow}"),
            allow: Some(allow),
        }
    }

    pub(super) fn into_reply(self) -> Reply {
        let mut reply = json(&ErrorBody {
            error: self.message,
        });
        *reply.status_mut() = self.status;
        let headers = reply.headers_mut();
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if let Some(Ok(allow)) = self.allow.map(|method| method.as_str().parse()) {
            headers.insert(ALLOW, allow);
        }
        reply
    }
}

/// The writing end of a streamed answer. Dropped before [`Lines::finish`], it cuts the answer, so that
/// half a listing never looks like a whole one.
///
/// Sending waits for the reader, and fails once it has gone. The listener's socket deadline bounds the wait.
pub struct Lines {
    /// An empty piece marks the end.
    sender: mpsc::Sender<Bytes>,
    buffer: Vec<u8>,
}

pub fn lines() -> (Lines, Reply) {
    let (sender, mut receiver) = mpsc::channel::<Bytes>(4);
    let frames = poll_fn(move |context| {
        Poll::Ready(match ready!(receiver.poll_recv(context)) {
            Some(piece) if piece.is_empty() => None,
            Some(piece) => Some(Ok(Frame::data(piece))),
            None => Some(Err(io::Error::other("the answer was cut short"))),
        })
    });
    let buffer = Vec::new();
    let reply = typed(
        "application/x-ndjson",
        StreamBody::new(frames).boxed_unsync(),
    );
    (Lines { sender, buffer }, reply)
}

impl Lines {
    pub fn push(&mut self, value: &impl Serialize) {
        write_line(&mut self.buffer, value);
    }

    /// Whether enough is waiting to be worth a write.
    pub fn is_full(&self) -> bool {
        self.buffer.len() >= 64 << 10
    }

    pub fn is_abandoned(&self) -> bool {
        self.sender.is_closed()
    }

    /// False if the reader has gone.
    pub async fn flush(&mut self) -> bool {
        match self.take() {
            Some(piece) => self.sender.send(piece).await.is_ok(),
            None => !self.is_abandoned(),
        }
    }

    /// [`Lines::flush`] for a thread that may block.
    pub fn blocking_flush(&mut self) -> bool {
        match self.take() {
            Some(piece) => self.sender.blocking_send(piece).is_ok(),
            None => !self.is_abandoned(),
        }
    }

    /// Ends the answer. An error becomes its last line.
    pub async fn finish(mut self, outcome: io::Result<()>) {
        self.note(outcome);
        if self.flush().await {
            drop(self.sender.send(Bytes::new()).await);
        }
    }

    /// [`Lines::finish`] for a thread that may block.
    pub fn blocking_finish(mut self, outcome: io::Result<()>) {
        self.note(outcome);
        if self.blocking_flush() {
            drop(self.sender.blocking_send(Bytes::new()));
        }
    }

    fn note(&mut self, outcome: io::Result<()>) {
        if let Err(error) = outcome.map_err(|error| error.to_string()) {
            self.push(&ErrorBody { error });
        }
    }

    fn take(&mut self) -> Option<Bytes> {
        (!self.buffer.is_empty()).then(|| std::mem::take(&mut self.buffer).into())
    }
}
