//! A fill moves a body from the origin into its stream and the store, at the right pace.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};
use http_body_util::BodyExt;

use super::deadline::within;
use super::error::CacheError;
use super::marks::UrlMark;
use super::range_fetch::RangeFetch;
use super::ranges::{READ_AHEAD, chunk_end};
use super::request::Fetcher;
use super::stream::StreamWriter;
use super::writer::CacheWriter;
use crate::buffers::{Charge, Purpose, SMALL};
use crate::origin::{Download, OriginError};
use crate::policy::Reason;

/// A body that is not being stored runs this far ahead of its fastest reader.
const UNSTORED_LEAD: u64 = SMALL as u64;
/// A body of unknown length may be endless, so it is given up this far past its last reader.
const UNKNOWN_LEAD: u64 = 16 << 20;
/// If storing fails, readers may lag this far behind the fastest and still be served from memory,
/// as far as the budget allows.
const SHARED_WINDOW: u64 = 8 << 20;
/// Origins close a connection that has not been read for some time, and none for less than this.
const LONG_PAUSE: Duration = Duration::from_secs(1);
/// How often a fill with no reader looks whether it is in someone's way.
const GIVE_WAY_PERIOD: Duration = Duration::from_millis(200);

pub(super) struct Fill {
    pub fetcher: Rc<dyn Fetcher>,
    pub source: OriginBody,
    /// Fetches the rest, where one response does not bring it all.
    pub rest: Option<RangeFetch>,
    pub writer: Option<CacheWriter>,
    /// A whole body is stored at the origin's pace, read or not. A range follows its readers,
    /// because players ask for the rest of a film and leave after a few seconds of it.
    pub is_whole: bool,
    pub stream: StreamWriter,
}

/// One response's body.
pub(super) struct OriginBody {
    pub download: Download,
    /// The offset in the object of its next byte, and of its end.
    pub offset: u64,
    pub end: Option<u64>,
}

impl Fill {
    pub async fn run(mut self) {
        if let Err(error) = self.transfer().await {
            (self.fetcher.request().cache).warn(format_args!("a body was cut short: {error}"));
            // Nobody may join what has failed.
            self.finish(false).await;
            self.stream.fail(error);
        }
    }

    async fn transfer(&mut self) -> Result<(), CacheError> {
        let (may_be_shared, mut window) = (self.writer.is_some(), None);
        let is_free = self.is_whole && self.source.end.is_some();
        let mut has_ended = self.source.download.is_end_stream();
        let mut has_paused = false;
        while !has_ended {
            if may_be_shared && self.writer.is_none() && window.is_none() {
                window = self.charge_shared_window();
            }
            let window = window.as_ref().map_or(0, |charge| charge.bytes() as u64);
            let is_wanted = match is_free && self.writer.is_some() {
                true => Some(true),
                false => Box::pin(within(LONG_PAUSE, self.is_wanted(window, has_paused))).await,
            };
            has_paused |= is_wanted.is_none();
            match is_wanted {
                Some(true) => {}
                Some(false) => {
                    self.abandon();
                    return Ok(());
                }
                None => continue,
            }
            has_ended = match self.receive().await {
                Ok(Some(has_ended)) => has_ended,
                Ok(None) => {
                    self.stop_storing(Reason::Busy);
                    return Ok(());
                }
                // The origin tired of waiting for us. Left unfinished, readers fetch the rest.
                Err(CacheError::Origin(OriginError::CutShort)) if has_paused => return Ok(()),
                Err(error) => Box::pin(self.resume(Some(error))).await.map(|()| false)?,
            };
        }
        self.stream.complete()?;
        self.finish(true).await;
        Ok(())
    }

    fn charge_shared_window(&self) -> Option<Charge> {
        let budget = self.fetcher.request().store().buffers();
        let size = (SHARED_WINDOW as usize).min(budget.free_for(Purpose::Client) / 2);
        (self.stream.was_shared()).then(|| budget.try_charge(Purpose::Client, size))?
    }

    /// Waits for its readers to come near. False once they have all left.
    async fn is_wanted(&self, window: u64, has_paused: bool) -> bool {
        let (stream, is_storing) = (&self.stream, self.writer.is_some());
        // Its reader is slow, and could not fetch the rest if the origin hung up.
        if is_storing && self.is_whole && has_paused && stream.has_readers() {
            return true;
        }
        let limit = |demand: u64| match (is_storing, self.is_whole) {
            (true, true) => demand.saturating_add(UNKNOWN_LEAD),
            (true, false) => chunk_end(demand.saturating_add(READ_AHEAD)),
            (false, _) => demand.saturating_add(UNSTORED_LEAD),
        };
        let demand = stream.demanded(limit).await;
        if let Some(demand) = demand.filter(|_| !is_storing) {
            stream.forget_before(demand.saturating_sub(window));
        }
        demand.is_some()
    }

    /// Whether the body has ended. `None` if nobody reads it and another request needs its place.
    async fn receive(&mut self) -> Result<Option<bool>, CacheError> {
        let in_the_way = async {
            match &self.writer {
                Some(writer) => writer.until_in_the_way(&self.fetcher).await,
                None => std::future::pending().await,
            }
        };
        let frame = tokio::select! {
            biased;
            frame = self.source.download.frame() => frame,
            () = must_give_way(&self.stream, &*self.fetcher) => return Ok(None),
            () = in_the_way => Some(Ok(Frame::data(Bytes::new()))),
        };
        let Some(frame) = frame else {
            // Some origins cap their ranges.
            let is_capped =
                self.source.end == Some(self.source.offset) && self.source.end < self.stream.end();
            if is_capped {
                Box::pin(self.resume(None)).await?;
            }
            return Ok(Some(!is_capped));
        };
        // Trailers that the head announced never come this way: such answers are relayed.
        let mut bytes = frame
            .map_err(CacheError::Origin)?
            .into_data()
            .unwrap_or_default();
        (self.fetcher.request()).note_read(&mut self.source.download, bytes.len());
        let start = self.source.offset;
        self.source.offset += bytes.len() as u64;
        if self.source.end.is_some_and(|end| self.source.offset > end) {
            return Err(CacheError::BadAnswer("its body is longer than its range"));
        }
        if let Some(rest) = &mut self.rest {
            // A later response may start before the next byte, or run past the last.
            let within = |offset: u64| (offset.clamp(start, self.source.offset) - start) as usize;
            bytes = bytes.slice(
                within(self.stream.received())..within(self.stream.end().unwrap_or(u64::MAX)),
            );
            if !bytes.is_empty() {
                rest.note_progress();
            }
        }
        Ok(Some(self.push(bytes).await))
    }

    /// Returns whether that was the last piece.
    async fn push(&mut self, mut bytes: Bytes) -> bool {
        let offset = self.stream.received();
        let end = offset + bytes.len() as u64;
        if let Some(writer) = &mut self.writer {
            match writer.append(&self.fetcher, &self.stream, &bytes).await {
                Ok(()) => return self.stream.end() == Some(end),
                Err(reason) => self.stop_storing(reason),
            }
            bytes = bytes.slice((self.stream.received() - offset) as usize..);
        }
        self.stream.push(bytes)
    }

    /// Goes on with a new response, from the next byte.
    async fn resume(&mut self, error: Option<CacheError>) -> Result<(), CacheError> {
        let (rest, fetcher) = (self.rest.as_mut(), &*self.fetcher);
        let rest = match (rest, error) {
            (Some(rest), None) => rest,
            (Some(rest), Some(error @ CacheError::Origin(_))) if self.stream.has_readers() => {
                rest.pause(fetcher.request(), error, None).await?;
                rest
            }
            (_, error) => return Err(error.unwrap_or(CacheError::Unavailable)),
        };
        let (extent, response) = rest
            .get(fetcher, self.stream.received(), self.stream.end())
            .await?;
        if !fetcher.request().may_store_part(response.headers()) {
            self.stop_storing(Reason::Private);
        }
        self.source = OriginBody {
            download: response.into_body(),
            offset: extent.start,
            end: extent.end,
        };
        Ok(())
    }

    async fn finish(&mut self, is_complete: bool) {
        let Some(writer) = &mut self.writer else {
            return;
        };
        match writer
            .finish(self.fetcher.request(), &self.stream, is_complete)
            .await
        {
            Err(reason) => self.stop_storing(reason),
            Ok(()) => drop(self.stream.stored.set(Ok(()))),
        }
    }

    /// The second time that a body of unknown length outruns all its readers, it counts as endless.
    fn abandon(&mut self) {
        let request = self.fetcher.request();
        if self.is_whole && self.writer.is_some() {
            let is_endless = request.is_marked(UrlMark::Abandoned(request.name));
            request.mark(UrlMark::Abandoned(request.name));
            self.stop_storing(if is_endless {
                Reason::TooLarge
            } else {
                Reason::CutShort
            });
        }
    }

    fn stop_storing(&mut self, reason: Reason) {
        let request = self.fetcher.request();
        if let Some(writer) = self.writer.take() {
            if let Some(key) = writer.key().filter(|_| reason == Reason::TooLarge) {
                request.set_hit_for_miss(key, Some(reason));
            }
            request.cache.recorder.not_stored(reason);
            self.fetcher.stopped_storing(reason);
            let _ = self.stream.stored.set(Err(reason));
        }
    }
}

/// Resolves when the stream has no reader, and other requests wait for a connection or to be stored.
async fn must_give_way(stream: &StreamWriter, fetcher: &dyn Fetcher) {
    loop {
        stream.until_unread().await;
        let cache = fetcher.request().cache;
        if fetcher.is_origin_contended()
            || cache.shared.locks.was_full_lately(fetcher.request().now())
        {
            return;
        }
        Box::pin(tokio::time::sleep(GIVE_WAY_PERIOD)).await;
    }
}
