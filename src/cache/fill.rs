//! A fill moves a body from the origin into its stream and the store, at the right pace.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http_body::Body;
use http_body_util::BodyExt;

use super::admit::Admission;
use super::content::{Content, HeadRef, InFlight, Representation};
use super::deadline::within;
use super::error::CacheError;
use super::lock::WritePermit;
use super::origin_response::OriginResponse;
use super::ranges::{READ_AHEAD, chunk_end};
use super::request::Fetcher;
use super::stream::StreamWriter;
use super::writer::{CacheWriter, PendingRecord};
use crate::origin::{Download, OriginError};
use crate::policy::Reason;

/// A body that is not being stored runs this far ahead of its fastest reader.
const UNSTORED_LEAD: u64 = 256 << 10;
/// If storing fails, readers may lag this far behind the fastest and still be served from memory.
const SHARED_WINDOW: u64 = 8 << 20;
/// Origins close a connection that has not been read for some time, and none for less than this.
const LONG_PAUSE: Duration = Duration::from_secs(1);

/// Starts a response's body on its way to its client. With `storing`, it also goes to the store
/// and to the requests that wait on the lock.
pub fn start_fill(
    fetcher: Rc<dyn Fetcher>,
    response: OriginResponse,
    storing: Option<(Admission, WritePermit)>,
) -> Representation {
    let request = fetcher.request();
    let (length, status) = (response.length, response.status);
    let (start, end) = (response.part).map_or((0, length), |part| (part.start, Some(part.end)));
    let file = (storing.as_ref()).and_then(|(admission, _)| admission.file.clone());
    let (stream, reader) = StreamWriter::open(start, end, length, file);
    stream.flow(start, end, length, response.ignored_range);
    let content = Content::Stream(Arc::clone(&stream));
    let in_flight = InFlight::new(
        response.head,
        content.clone(),
        status,
        request.headers,
        request.directives,
    );
    let is_whole = status != StatusCode::PARTIAL_CONTENT;
    let writer = storing.map(|(Admission { key, file }, mut permit)| {
        permit.share(&key, &in_flight);
        let listing = file.map(|file| request.cache.shared.gaps.of(&file).list(&stream));
        let in_flight = in_flight.clone();
        let record = PendingRecord {
            permit,
            key,
            in_flight,
            is_whole,
            is_committed: false,
        };
        CacheWriter::new(&stream, Some(record), listing)
    });
    // A small body has usually come with its head, and is stored before this returns.
    let fill = Fill::new(fetcher.clone(), response.download, stream, writer, is_whole);
    request.cache.worker.start(Box::pin(fill.run()));
    Representation {
        head: HeadRef::InFlight(in_flight),
        content,
        reader: Some(reader),
    }
}

pub(super) struct Fill {
    fetcher: Rc<dyn Fetcher>,
    download: Download,
    writer: Option<CacheWriter>,
    /// A whole body is stored at the origin's pace, read or not. A range follows its readers,
    /// because players ask for the rest of a film and leave after a few seconds of it.
    is_whole: bool,
    stream: StreamWriter,
}

impl Fill {
    pub fn new(
        fetcher: Rc<dyn Fetcher>,
        download: Download,
        stream: StreamWriter,
        writer: Option<CacheWriter>,
        is_whole: bool,
    ) -> Fill {
        Fill {
            fetcher,
            download,
            writer,
            is_whole,
            stream,
        }
    }

    pub async fn run(mut self) {
        if let Err(error) = self.transfer().await {
            (self.fetcher.request().cache).warn(format_args!("a body was cut short: {error}"));
            // Nobody may join what has failed.
            self.stop_storing(Reason::CutShort);
            self.stream.fail(error);
        }
    }

    async fn transfer(&mut self) -> Result<(), CacheError> {
        let window = self.writer.as_ref().map_or(0, |_| SHARED_WINDOW);
        let mut has_ended = self.download.is_end_stream();
        let mut has_paused = false;
        while !has_ended {
            let is_wanted = match self.is_whole && self.writer.is_some() {
                true => Some(true),
                false => Box::pin(within(LONG_PAUSE, self.is_wanted(window))).await,
            };
            has_paused |= is_wanted.is_none();
            match is_wanted {
                Some(true) => {}
                Some(false) => return Ok(()),
                None => continue,
            }
            has_ended = match self.receive().await {
                // The origin tired of waiting for us. Left unfinished, readers fetch the rest.
                Err(CacheError::Origin(OriginError::CutShort)) if has_paused => return Ok(()),
                received => received?,
            };
            if !has_ended {
                self.store(false).await;
            }
        }
        self.stream.complete()?;
        self.store(true).await;
        Ok(())
    }

    async fn is_wanted(&self, window: u64) -> bool {
        if self.writer.is_some() {
            let limit = |demand: u64| chunk_end(demand.saturating_add(READ_AHEAD));
            return self.stream.demanded(limit).await.is_some();
        }
        let demand = (self.stream.demanded(|it| it.saturating_add(UNSTORED_LEAD))).await;
        let window = if self.stream.was_shared() { window } else { 0 };
        (demand.inspect(|demand| self.stream.forget_before(demand.saturating_sub(window))))
            .is_some()
    }

    /// Returns whether the body has ended.
    async fn receive(&mut self) -> Result<bool, CacheError> {
        let Some(frame) = self.download.frame().await else {
            return Ok(true);
        };
        // Trailers that the head announced never come this way: such answers are relayed.
        let Ok(bytes) = frame.map_err(CacheError::Origin)?.into_data() else {
            return Ok(false);
        };
        (self.fetcher.request().cache.recorder).origin_bytes(bytes.len() as u64);
        self.stream.push(bytes)
    }

    async fn store(&mut self, has_ended: bool) {
        let Some(writer) = &mut self.writer else {
            return;
        };
        match writer
            .catch_up(self.fetcher.request(), &self.stream, has_ended)
            .await
        {
            Err(reason) => self.stop_storing(reason),
            Ok(()) if has_ended => drop(self.stream.stored.set(Ok(()))),
            Ok(()) => {}
        }
    }

    fn stop_storing(&mut self, reason: Reason) {
        if self.writer.take().is_some() {
            self.fetcher.request().cache.recorder.not_stored(reason);
            let _ = self.stream.stored.set(Err(reason));
        }
    }
}
