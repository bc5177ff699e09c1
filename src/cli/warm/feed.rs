//! The thread that reads the sources, and the request body that it fills.

use std::fmt::Write;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::admin::Body;
use crate::cli::output::printable;
use crate::metrics::redact_query;
use crate::warm::source::{self, Place, Sink};

/// How many URLs are read ahead. Within this, the progress bar knows its end.
const READ_AHEAD: usize = 1 << 20;
const BATCH: usize = 512;
/// Well within the API's patience.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub enum Message {
    Fault(String),
    Note(String),
    Fetch(String, oneshot::Sender<Result<Bytes, String>>),
}

pub struct Feed {
    messages: mpsc::Receiver<Message>,
    count: Arc<AtomicU64>,
}

impl Feed {
    /// The thread is never joined: it may be waiting for standard input when the verb is interrupted.
    pub fn start(sources: Vec<String>, top: Option<u64>) -> io::Result<(Feed, Body)> {
        let (lines, line_receiver) = mpsc::channel(READ_AHEAD);
        let (sender, messages) = mpsc::channel(256);
        let count = Arc::new(AtomicU64::new(0));
        let mut sink = Channels {
            lines,
            messages: sender,
            count: count.clone(),
            source: Default::default(),
        };
        let thread = std::thread::Builder::new().name("sources".to_owned());
        thread.spawn(move || source::read(&sources, top, &mut sink))?;
        Ok((Feed { messages, count }, body(line_receiver)))
    }

    /// The number of URLs found so far.
    pub fn counter(&self) -> Arc<AtomicU64> {
        self.count.clone()
    }

    pub async fn next(&mut self) -> Option<Message> {
        self.messages.recv().await
    }
}

fn body(lines: mpsc::Receiver<String>) -> Body {
    let frames = stream::unfold(lines, async |mut lines| {
        let mut batch = Vec::new();
        let text = match timeout(KEEP_ALIVE, lines.recv_many(&mut batch, BATCH)).await {
            Ok(0) => return None,
            Ok(_) => batch.concat(),
            Err(_) => "\n".to_owned(),
        };
        Some((Ok(Frame::data(text.into())), lines))
    });
    StreamBody::new(frames).boxed_unsync()
}

struct Channels {
    lines: mpsc::Sender<String>,
    messages: mpsc::Sender<Message>,
    count: Arc<AtomicU64>,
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
        self.count.fetch_add(1, Ordering::Relaxed);
        let mut line = String::with_capacity(url.len() + place.source.len() + 12);
        writeln!(line, "{url}\t{}", self.shown(place)).is_ok()
            && self.lines.blocking_send(line).is_ok()
    }

    fn fault(&mut self, place: Place, message: &str) {
        let text = format!("{}: {}", self.shown(place), redact_query(message));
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
