//! The thread that reads the sources, and the request body that it fills.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::admin::Body;
use crate::cli::output::printable;
use crate::metrics::redact_query;
use crate::warm::source::{self, Place, Sink};

/// Some 250,000 URLs. Within this, the progress bar knows its end.
const READ_AHEAD: usize = 16 << 20;
const PIECE: usize = 32 << 10;
/// Well within the API's patience.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// Takes a document's body, or why there is none.
pub type Answer = oneshot::Sender<Result<Bytes, String>>;

pub enum Message {
    Fault(String),
    Note(String),
    Fetch(String, Answer),
}

#[derive(Default)]
pub struct Found {
    pub urls: AtomicU64,
    /// The sources have been read to their end.
    pub is_all: AtomicBool,
}

pub struct Feed {
    messages: mpsc::Receiver<Message>,
    pub found: Arc<Found>,
}

impl Feed {
    /// The thread is never joined: it may be waiting for standard input when the verb is interrupted.
    pub fn start(sources: Vec<String>, top: Option<u64>) -> io::Result<(Feed, Body)> {
        let (lines, far_end) = duplex(READ_AHEAD);
        let (sender, messages) = mpsc::channel(256);
        let found = Arc::<Found>::default();
        let mut sink = Channels {
            lines,
            runtime: Handle::current(),
            messages: sender,
            found: found.clone(),
            source: Default::default(),
        };
        let read = move || {
            source::read(&sources, top, &mut sink);
            sink.found.is_all.store(true, Ordering::Release);
        };
        std::thread::Builder::new()
            .name("sources".to_owned())
            .spawn(read)?;
        Ok((Feed { messages, found }, body(far_end)))
    }

    pub async fn next(&mut self) -> Option<Message> {
        self.messages.recv().await
    }
}

fn body(lines: DuplexStream) -> Body {
    let frames = stream::try_unfold(lines, async |mut lines| {
        let mut piece = Vec::with_capacity(PIECE);
        match timeout(KEEP_ALIVE, lines.read_buf(&mut piece)).await {
            Ok(read) => _ = read?,
            Err(_) => piece.push(b'\n'),
        }
        Ok((!piece.is_empty()).then(|| (Frame::data(piece.into()), lines)))
    });
    StreamBody::new(frames).boxed_unsync()
}

struct Channels {
    lines: DuplexStream,
    runtime: Handle,
    messages: mpsc::Sender<Message>,
    found: Arc<Found>,
    /// The last source's name, and that name made fit to show.
    source: (String, String),
}

impl Channels {
    fn shown<'a>(&'a mut self, place: Place) -> Place<'a> {
        if self.source.0 != place.source {
            let shown = printable(&redact_query(place.source)).into_owned();
            self.source = (place.source.to_owned(), shown);
        }
        Place {
            source: &self.source.1,
            line: place.line,
        }
    }

    fn tell(&mut self, message: Message) {
        // The verb has gone only if it was interrupted.
        drop(self.messages.blocking_send(message));
    }
}

impl Sink for Channels {
    fn url(&mut self, url: &str, place: Place) -> bool {
        self.found.urls.fetch_add(1, Ordering::Relaxed);
        let line = format!("{url}\t{}\n", self.shown(place));
        let sent = self.runtime.block_on(self.lines.write_all(line.as_bytes()));
        sent.is_ok()
    }

    fn fault(&mut self, place: Place, message: &str) {
        let text = format!("{}: {message}", self.shown(place));
        self.tell(Message::Fault(text));
    }

    fn note(&mut self, place: Place, message: &str) {
        let text = format!("{}: {message}", self.shown(place));
        self.tell(Message::Note(text));
    }

    fn fetch(&mut self, url: &str) -> Result<Bytes, String> {
        let (sender, answer) = oneshot::channel();
        self.tell(Message::Fetch(url.to_owned(), sender));
        answer.blocking_recv().map_err(|_| "interrupted")?
    }
}
