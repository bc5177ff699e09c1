//! Bodies of any length, written and read a line at a time.

use std::io;
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::stream::poll_fn;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::error::ErrorBody;
use super::response::{ApiBody, ApiResponse, typed, write_line};

pub const LINE_LIMIT: usize = 1 << 20;

/// The writing end of a streamed answer. Dropped before [`LineWriter::finish`], it cuts the answer, so that
/// half a listing never looks like a whole one.
///
/// Sending waits for the reader, and fails once it has gone. The listener's socket deadline bounds the wait.
pub struct LineWriter {
    /// An empty piece marks the end.
    sender: mpsc::Sender<Bytes>,
    buffer: Vec<u8>,
}

pub fn answer() -> (LineWriter, ApiResponse) {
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
    (LineWriter { sender, buffer }, reply)
}

impl LineWriter {
    pub fn push(&mut self, value: &impl Serialize) {
        write_line(&mut self.buffer, value);
    }

    /// Whether enough is waiting to be worth a write.
    pub fn is_full(&self) -> bool {
        self.buffer.len() >= 64 << 10
    }

    /// Resolves when the reader has gone.
    pub async fn abandoned(&self) {
        self.sender.closed().await;
    }

    /// False if the reader has gone.
    pub async fn flush(&mut self) -> bool {
        match self.take() {
            Some(piece) => self.sender.send(piece).await.is_ok(),
            None => !self.sender.is_closed(),
        }
    }

    /// [`LineWriter::flush`] for a thread that may block.
    pub fn blocking_flush(&mut self) -> bool {
        match self.take() {
            Some(piece) => self.sender.blocking_send(piece).is_ok(),
            None => !self.sender.is_closed(),
        }
    }

    /// Ends the answer. An error becomes its last line.
    pub async fn finish(mut self, outcome: io::Result<()>) {
        self.note(outcome);
        if self.flush().await {
            drop(self.sender.send(Bytes::new()).await);
        }
    }

    /// [`LineWriter::finish`] for a thread that may block.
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

/// Splits a body of any length into lines.
pub struct LineReader {
    body: Option<ApiBody>,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    patience: Duration,
}

impl LineReader {
    /// Fails if the body is silent for `patience`.
    pub fn new(body: ApiBody, patience: Duration) -> LineReader {
        LineReader {
            body: Some(body),
            buffer: BytesMut::new(),
            searched: 0,
            patience,
        }
    }

    /// The next line, with its line end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            let unsearched = &self.buffer[self.searched..];
            if let Some(end) = memchr::memchr(b'\n', unsearched) {
                let length = std::mem::take(&mut self.searched) + end + 1;
                return Ok(Some(self.buffer.split_to(length).freeze()));
            }
            let Some(body) = &mut self.body else {
                self.searched = 0;
                return Ok(Some(self.buffer.split().freeze()).filter(|rest| !rest.is_empty()));
            };
            self.searched = self.buffer.len();
            if self.searched > LINE_LIMIT {
                return Err(io::Error::other("a line is over 1 MiB"));
            }
            let silent = |_| {
                let message = format!("nothing came for {} s", self.patience.as_secs());
                io::Error::new(io::ErrorKind::TimedOut, message)
            };
            let frame = timeout(self.patience, body.frame()).await.map_err(silent)?;
            match frame.transpose()? {
                Some(frame) => {
                    let data = frame.into_data().unwrap_or_default();
                    self.buffer.extend_from_slice(&data);
                }
                None => self.body = None,
            }
        }
    }
}
