//! The thread that reads the sources, and the request body that it fills.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, oneshot};
use tokio::time::timeout;

use super::{WantedPlatform, WarmArgs};
use crate::admin::ApiBody;
use crate::admin::lines::LINE_LIMIT;
use crate::cli::output::printable;
use crate::metrics::redact_query;
use crate::warm::package::{Form, Package, PackageRequest, Platform};
use crate::warm::source::{self, Document, Mirrors, SourceLine, UrlSink};

/// In bytes: some 200,000 URLs. Within this, the progress bar knows its end.
const READ_AHEAD: usize = 16 << 20;
/// What a line costs in the queue, beyond its text.
const LINE_OVERHEAD: usize = 32;
const BATCH: usize = 512;
/// Well within the API's patience.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// Takes a document, or why there is none.
pub type DocumentSender = oneshot::Sender<Result<Document, String>>;

pub enum Message {
    Fault(String),
    Note(String),
    LeftOut(String),
    Fetch(String, DocumentSender),
}

#[derive(Default)]
pub struct ReadProgress {
    /// A package counts as one.
    pub urls: AtomicU64,
    /// The sources have been read to their end.
    pub is_all: AtomicBool,
}

pub struct UrlFeed {
    messages: mpsc::Receiver<Message>,
    pub found: Arc<ReadProgress>,
}

impl UrlFeed {
    /// The thread is never joined: it may be waiting for standard input when the verb is interrupted.
    pub fn start(flags: &WarmArgs, mirrors: Mirrors) -> io::Result<(UrlFeed, ApiBody)> {
        let (lines, queue) = mpsc::unbounded_channel();
        let room = Arc::new(Semaphore::new(READ_AHEAD));
        let (sender, messages) = mpsc::channel(256);
        let found = Arc::<ReadProgress>::default();
        let mut sink = Channels {
            lines,
            room: room.clone(),
            runtime: Handle::current(),
            messages: sender,
            found: found.clone(),
            source: Default::default(),
            platforms: flags.platforms.clone(),
        };
        let (sources, top) = (flags.sources.clone(), flags.top);
        let read = move || {
            source::read(&sources, top, &mirrors, &mut sink);
            sink.found.is_all.store(true, Ordering::Release);
        };
        std::thread::Builder::new()
            .name("sources".to_owned())
            .spawn(read)?;
        Ok((UrlFeed { messages, found }, body(queue, room)))
    }

    pub async fn next(&mut self) -> Option<Message> {
        self.messages.recv().await
    }
}

fn body(queue: mpsc::UnboundedReceiver<Box<str>>, room: Arc<Semaphore>) -> ApiBody {
    let frames = stream::unfold((queue, room), async |(mut queue, room)| {
        let mut batch = Vec::new();
        let text = match timeout(KEEP_ALIVE, queue.recv_many(&mut batch, BATCH)).await {
            Ok(0) => return None,
            Ok(_) => batch.concat(),
            Err(_) => "\n".to_owned(),
        };
        room.add_permits(batch.iter().map(|line| cost(line)).sum());
        Some((Ok(Frame::data(text.into())), (queue, room)))
    });
    StreamBody::new(frames).boxed_unsync()
}

fn cost(line: &str) -> usize {
    line.len() + LINE_OVERHEAD
}

struct Channels {
    lines: mpsc::UnboundedSender<Box<str>>,
    /// Bounds `lines`.
    room: Arc<Semaphore>,
    runtime: Handle,
    messages: mpsc::Sender<Message>,
    found: Arc<ReadProgress>,
    /// The last source's name, and that name made fit to show.
    source: (String, String),
    platforms: Vec<WantedPlatform>,
}

impl Channels {
    fn shown<'a>(&'a mut self, place: SourceLine) -> SourceLine<'a> {
        if self.source.0 != place.source {
            let shown = printable(&redact_query(place.source)).into_owned();
            self.source = (place.source.to_owned(), shown);
        }
        SourceLine {
            source: &self.source.1,
            line: place.line,
        }
    }

    fn send(&mut self, line: &str) -> bool {
        self.found.urls.fetch_add(1, Ordering::Relaxed);
        let room = self
            .runtime
            .block_on(self.room.acquire_many(cost(line) as u32));
        room.map(SemaphorePermit::forget).is_ok() && self.lines.send(line.into()).is_ok()
    }

    /// Empty means all. An image is large, so by default only this machine's is taken.
    fn platforms_for(&self, package: &Package) -> Vec<Platform> {
        if self.platforms.is_empty() && package.form == Form::Image {
            return vec![Platform::of_this_machine()];
        }
        let each: Option<_> = self.platforms.iter().map(|it| it.0.clone()).collect();
        each.unwrap_or_default()
    }

    fn tell(&mut self, message: Message) {
        // The verb has gone only if it was interrupted.
        drop(self.messages.blocking_send(message));
    }
}

impl UrlSink for Channels {
    fn url(&mut self, url: &str, place: SourceLine) -> bool {
        let line = format!("{url}\t{}\n", self.shown(place));
        self.send(&line)
    }

    fn package(&mut self, mirror: &str, package: &Package, place: SourceLine) -> bool {
        let request = PackageRequest {
            mirror: mirror.to_owned(),
            label: self.shown(place).to_string(),
            platforms: self.platforms_for(package),
            package: package.clone(),
        };
        match serde_json::to_string(&request) {
            Ok(line) if line.len() < LINE_LIMIT => self.send(&(line + "\n")),
            _ => {
                self.fault(place, "the package's entry is over 1 MiB");
                true
            }
        }
    }

    fn left_out(&mut self, place: SourceLine, name: &str, why: &str) {
        let text = format!("{}: {name} is left out: it is {why}", self.shown(place));
        self.tell(Message::LeftOut(text));
    }

    fn fault(&mut self, place: SourceLine, message: &str) {
        let text = format!("{}: {message}", self.shown(place));
        self.tell(Message::Fault(text));
    }

    fn note(&mut self, place: SourceLine, message: &str) {
        let text = format!("{}: {message}", self.shown(place));
        self.tell(Message::Note(text));
    }

    fn fetch(&mut self, url: &str) -> Result<Document, String> {
        let (sender, answer) = oneshot::channel();
        self.tell(Message::Fetch(url.to_owned(), sender));
        answer.blocking_recv().map_err(|_| "interrupted")?
    }
}
