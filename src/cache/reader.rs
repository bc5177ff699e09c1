//! Reads a range of one object, at its client's pace, from wherever each piece is: a stream's
//! window, the body file, or the origin.

use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{StreamExt, try_unfold};

use super::content::Content;
use super::deadline::{READ_DEADLINE, within};
use super::error::CacheError;
use super::gap::fetch_gap;
use super::marks::UrlMark;
use super::ranges::{READ_AHEAD, Validator};
use super::request::Fetcher;
use super::stream::{Peek, StreamReader};
use crate::buffers::SendWindow;
use crate::metrics::Outcome;
use crate::policy::Head;
use crate::store::{BodyFile, CHUNK, FileReader, INLINE_LIMIT, ReadError};
use crate::sys::{Fallback, FileSlice, Payload, Pieces};

/// A first gap this near is asked for before the head is sent, when a changed object or a dead
/// origin can still get a proper answer. A further one would sit idle until the origin hung up.
const NEAR: u64 = 8 * CHUNK;
/// Gap fetches that may end without yielding a byte before the response is given up.
const FRUITLESS_FETCHES: u8 = 3;

pub struct Delivery {
    pub payload: Payload,
    pub from_origin: bool,
}

pub struct BodyReader {
    fetcher: Rc<dyn Fetcher>,
    zero_copy: bool,
    window: SendWindow,
    offset: u64,
    /// `None` until a body of unknown length ends.
    end: Option<u64>,
    /// How far gaps are fetched: past `end` for a sequential reader.
    horizon: Option<u64>,
    length: Option<u64>,
    validator: Option<Validator>,
    file: Option<Arc<BodyFile>>,
    file_reader: Option<FileReader>,
    file_failed: bool,
    /// What this request fetches may go into the file, and so to others.
    may_store: bool,
    reader: Option<StreamReader>,
    first: Option<Delivery>,
}

impl BodyReader {
    pub fn new(
        fetcher: Rc<dyn Fetcher>,
        head: &Head,
        content: Content,
        reader: Option<StreamReader>,
        start: u64,
        end: Option<u64>,
    ) -> BodyReader {
        let length = content.length();
        let file = match content {
            Content::File(file, _) => Some(file),
            Content::Stream(stream) => stream.file(),
            Content::Bytes(_) | Content::HeadOnly(_) => None,
        };
        let has_gaps = file.as_ref().is_some_and(|file| !file.is_whole());
        BodyReader {
            zero_copy: fetcher.request().zero_copy,
            window: SendWindow::default(),
            file_reader: None,
            offset: start,
            end,
            horizon: end,
            length,
            validator: Validator::of(fetcher.request(), head, length),
            may_store: has_gaps && fetcher.request().storability(head).is_ok(),
            file,
            file_failed: false,
            reader,
            first: None,
            fetcher,
        }
    }

    /// Does what can fail before the head is sent. Says what became of the request if it turns out
    /// to need more from the origin.
    pub async fn open(&mut self) -> Result<Option<Outcome>, CacheError> {
        let mut outcome = None;
        if let Some((gap, in_range)) = self.first_gap() {
            if !in_range {
                drop(self.fetch(gap));
            } else if !self
                .reader
                .as_ref()
                .is_some_and(|reader| self.waits_on(reader, gap))
            {
                let has_arrived = self.has_arrived();
                outcome = Some(Box::pin(self.open_gap(gap)).await?).filter(|_| !has_arrived);
            }
        }
        if self.remaining() != Some(0) {
            self.first = match self.peek() {
                Peek::Here(bytes) => Some(self.take_from_stream(bytes)),
                _ if self.is_stored() => Some(self.read_stored().await?),
                _ => None,
            };
        }
        Ok(outcome)
    }

    /// Whether all of the body is here, though its last chunks may still be on their way to the file.
    fn has_arrived(&self) -> bool {
        let gaps = &self.fetcher.request().cache.shared.gaps;
        let has_all = |file: &BodyFile| {
            gaps.of(self.fetcher.request().store(), file)
                .iter()
                .any(|stream| stream.is_whole())
        };
        (self.file.as_deref()).is_some_and(|file| has_all(file) || file.is_whole())
    }

    /// The first missing offset before the horizon, and whether the client asked for it.
    fn first_gap(&mut self) -> Option<(u64, bool)> {
        let file = self.file.as_ref().filter(|file| !file.is_whole())?;
        let (end, length) = self.end.zip(self.length)?;
        let mut horizon = end;
        if self.fetcher.request().directives.range && self.may_store {
            let request = self.fetcher.request();
            if request.is_marked(UrlMark::ReadUpTo(file.id(), self.offset)) {
                horizon = end.saturating_add(READ_AHEAD).min(length);
            }
            request.mark(UrlMark::ReadUpTo(file.id(), end));
        }
        self.horizon = Some(horizon);
        let gap = file.first_missing(self.offset..horizon)?;
        Some((gap, gap < end))
    }

    async fn open_gap(&mut self, gap: u64) -> Result<Outcome, CacheError> {
        if gap - self.offset > NEAR {
            return Ok(Outcome::Partial);
        }
        self.reader = self.fetch(gap)?;
        let Some(reader) = &self.reader else {
            return Ok(Outcome::Partial);
        };
        reader.opened().await?;
        Ok(match self.end {
            _ if reader.caused.is_empty() => Outcome::Collapsed,
            Some(end) if gap == self.offset && end <= reader.caused.end => Outcome::Miss,
            _ => Outcome::Partial,
        })
    }

    /// Whether what this request fetches for a body with gaps is stored.
    pub fn may_store(&self) -> bool {
        self.may_store && self.file.as_ref().is_some_and(|file| file.is_live())
    }

    /// Ready when the pieces that it has given have been sent.
    pub fn window(&self) -> &SendWindow {
        &self.window
    }

    /// Counts a piece already read.
    pub fn remaining(&self) -> Option<u64> {
        let held = self
            .first
            .as_ref()
            .map_or(0, |piece| piece.payload.length() as u64);
        self.end.map(|end| end - self.offset + held)
    }

    /// The first piece, if there is no other.
    pub fn take_if_all(&mut self) -> Option<Delivery> {
        self.first.take_if(|_| Some(self.offset) == self.end)
    }

    pub async fn next(&mut self) -> Result<Option<Delivery>, CacheError> {
        if let Some(piece) = self.first.take() {
            return Ok(Some(piece));
        }
        let mut fetches = 0;
        while Some(self.offset) != self.end {
            match (self.peek(), &self.reader) {
                (Peek::Here(bytes), _) => return Ok(Some(self.take_from_stream(bytes))),
                (Peek::End, _) => break,
                _ if self.is_stored() => match self.read_stored().await {
                    Ok(piece) => return Ok(Some(piece)),
                    // With the head sent, a full queue is waited out.
                    Err(CacheError::Overflow) => {
                        self.file_failed =
                            within(READ_DEADLINE, self.fetcher.request().cache.pool.room())
                                .await
                                .is_none()
                    }
                    Err(_) => {}
                },
                (Peek::Coming, Some(reader)) if self.waits_on(reader, self.offset) => {
                    reader.arrival(self.offset).await
                }
                // The origin refused the client that this one had joined, so it asks for itself.
                (Peek::Failed(CacheError::Refused(_)), Some(reader))
                    if reader.caused.is_empty() =>
                {
                    self.reader = None;
                }
                (Peek::Failed(error), _) => return Err(error),
                _ if fetches == FRUITLESS_FETCHES => return Err(CacheError::Unavailable),
                _ => {
                    fetches += 1;
                    self.reader = self.fetch(self.offset)?;
                }
            }
        }
        Ok(None)
    }

    fn waits_on(&self, reader: &StreamReader, offset: u64) -> bool {
        reader.caused.contains(&offset) || reader.stream.serves(offset) || self.validator.is_none()
    }

    /// Says nothing to a stream that is too far behind to be waited for: it would hurry after.
    fn peek(&self) -> Peek {
        match &self.reader {
            Some(reader)
                if self.offset <= reader.stream.received()
                    || self.waits_on(reader, self.offset) =>
            {
                reader.peek(self.offset, self.limit())
            }
            _ => Peek::Elsewhere,
        }
    }

    /// How long the next piece may be. It stays on one side of the line between cache and origin.
    fn limit(&self) -> u64 {
        let lines = self
            .reader
            .iter()
            .flat_map(|reader| [reader.caused.start, reader.caused.end]);
        let end = lines
            .filter(|&line| line > self.offset)
            .fold(self.end.unwrap_or(u64::MAX), u64::min);
        end - self.offset
    }

    fn take_from_stream(&mut self, bytes: Bytes) -> Delivery {
        self.file_reader = None;
        let file = self.reader.as_ref().and_then(|it| it.stream.file());
        if let Some(file) = file
            .as_ref()
            .filter(|_| !self.fetcher.request().is_internal)
        {
            file.note_streamed();
        }
        let bytes = match self.length {
            _ if file.is_some() => self
                .window
                .send_buffer(self.fetcher.request().store().buffers(), bytes),
            // The stream holds all of so small a body anyway.
            Some(length) if length <= INLINE_LIMIT as u64 => bytes,
            _ => self
                .window
                .send(self.fetcher.request().store().buffers(), bytes),
        };
        self.advance(Payload::Memory(bytes))
    }

    fn advance(&mut self, payload: Payload) -> Delivery {
        let from_origin = self
            .reader
            .as_ref()
            .is_some_and(|reader| reader.caused.contains(&self.offset));
        self.offset += payload.length() as u64;
        Delivery {
            payload,
            from_origin,
        }
    }

    /// A body of unknown length gets its file, and then its length, on the way.
    fn stored_in(&self) -> Option<Arc<BodyFile>> {
        let file = self
            .file
            .clone()
            .or_else(|| self.reader.as_ref()?.stream.file());
        file.filter(|file| {
            !self.file_failed && file.first_missing(self.offset..self.offset + 1).is_none()
        })
    }

    fn is_stored(&self) -> bool {
        self.stored_in().is_some()
    }

    async fn read_stored(&mut self) -> Result<Delivery, CacheError> {
        let file = self.stored_in().ok_or(CacheError::Unavailable)?;
        let (request, limit) = (self.fetcher.request(), self.limit());
        let reader = (self.file_reader).get_or_insert_with(|| file.reader(&request.cache.pool));
        match within(
            READ_DEADLINE,
            reader.read(self.offset, limit, self.zero_copy),
        )
        .await
        {
            Some(Ok((payload, path))) => {
                if let Some(path) = path {
                    request.cache.worker.recorder.read(path.into());
                }
                let payload = match payload {
                    Payload::Memory(bytes) => {
                        Payload::Memory(self.window.send_buffer(request.store().buffers(), bytes))
                    }
                    Payload::File(slice) => Payload::File(slice.with_fallback(Box::new(Reread {
                        fetcher: self.fetcher.clone(),
                        validator: self.validator.clone(),
                        file,
                    }))),
                };
                let end = self.offset + payload.length() as u64;
                // For a client that lags behind its fill, this is still the miss.
                if Some(end) == self.end && self.reader.is_none() && !request.is_internal {
                    reader.note_end(end);
                }
                Ok(self.advance(payload))
            }
            Some(Err(ReadError::Overflow)) => Err(CacheError::Overflow),
            Some(Err(ReadError::Damaged)) | None => {
                (self.file_failed, self.file_reader) = (true, None);
                Err(CacheError::Unavailable)
            }
        }
    }

    fn fetch(&self, offset: u64) -> Result<Option<StreamReader>, CacheError> {
        let validator = self.validator.as_ref().ok_or(CacheError::Unavailable)?;
        if self.fetcher.request().directives.only_if_cached {
            return Err(CacheError::NotCached);
        }
        let file = self.file.as_ref();
        let may_store =
            self.may_store && !self.file_failed && file.is_some_and(|file| file.is_live());
        // Reading ahead is of no use if nothing is kept.
        let horizon = if may_store { self.horizon } else { self.end };
        if horizon.is_some_and(|horizon| offset >= horizon) {
            return Ok(None);
        }
        Ok(fetch_gap(
            &self.fetcher,
            validator,
            file,
            may_store,
            offset,
            horizon,
        ))
    }
}

/// Makes a view of `file` fit to wait for a slow client.
pub fn with_fallback(
    slice: FileSlice,
    fetcher: Rc<dyn Fetcher>,
    head: &Head,
    file: Arc<BodyFile>,
) -> FileSlice {
    let validator = Validator::of(fetcher.request(), head, file.length());
    slice.with_fallback(Box::new(Reread {
        fetcher,
        validator,
        file,
    }))
}

/// Gets the rest of a view whose pages were evicted: from the disk or, if that is damaged, the origin.
struct Reread {
    fetcher: Rc<dyn Fetcher>,
    validator: Option<Validator>,
    file: Arc<BodyFile>,
}

impl Fallback for Reread {
    fn sendable(&self, offset: u64, length: usize) -> usize {
        self.file.sendable(offset, length as u64)
    }

    fn read(&self, range: Range<u64>) -> Pieces {
        let reader = BodyReader {
            fetcher: self.fetcher.clone(),
            zero_copy: false,
            window: SendWindow::default(),
            offset: range.start,
            end: Some(range.end),
            horizon: Some(range.end),
            length: self.file.length(),
            validator: self.validator.clone(),
            file: Some(self.file.clone()),
            file_reader: None,
            file_failed: false,
            may_store: false,
            reader: None,
            first: None,
        };
        let pieces = try_unfold(Box::new(reader), async |mut reader| {
            let piece = reader
                .next()
                .await
                .map_err(|error| io::Error::other(error.to_string()))?;
            Ok(piece
                .and_then(|piece| piece.payload.into_bytes())
                .map(|bytes| (bytes, reader)))
        });
        pieces.boxed_local()
    }
}
