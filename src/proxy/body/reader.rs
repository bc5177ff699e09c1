//! Reads a range of one object, at its client's pace, from wherever each piece is: a transfer's
//! window, the body file, or the origin.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;

use super::Content;
use crate::metrics::Outcome;
use crate::policy::{self, Head};
use crate::proxy::deadline::within;
use crate::proxy::failure::Failure;
use crate::proxy::fill::{Edition, Glimpse, READ_AHEAD, Tap, fetch_gap};
use crate::proxy::hints::Hint;
use crate::proxy::lookup::{self, READ_DEADLINE};
use crate::proxy::visit::Visit;
use crate::store::{BodyFile, CHUNK, PIECE, ReadError};

/// A first gap this near is asked for before the head is sent, when a changed object or a dead
/// origin can still get a proper answer. A further one would sit idle until the origin hung up.
const NEAR: u64 = 8 * CHUNK;
/// Gap fetches that may end without yielding a byte before the response is given up.
const FRUITLESS_FETCHES: u8 = 3;

pub(in crate::proxy) struct Piece {
    pub bytes: Bytes,
    pub from_origin: bool,
}

pub(in crate::proxy) struct Reader {
    visit: Rc<Visit>,
    offset: u64,
    /// `None` until a body of unknown length ends.
    end: Option<u64>,
    /// How far gaps are fetched: past `end` for a sequential reader.
    horizon: Option<u64>,
    length: Option<u64>,
    edition: Option<Edition>,
    file: Option<Arc<BodyFile>>,
    file_failed: bool,
    /// What this request fetches may go into the file, and so to others.
    may_store: bool,
    tap: Option<Tap>,
    first: Option<Piece>,
}

impl Reader {
    pub fn new(
        visit: &Rc<Visit>,
        head: &Head,
        content: Content,
        tap: Option<Tap>,
        start: u64,
        end: Option<u64>,
    ) -> Reader {
        let length = content.length();
        let file = match content {
            Content::File(file, _) => Some(file),
            Content::Arriving(transfer) => transfer.file(),
            Content::Whole(_) => None,
        };
        let has_gaps = file.as_ref().is_some_and(|file| !file.is_whole());
        Reader {
            visit: visit.clone(),
            offset: start,
            end,
            horizon: end,
            length,
            edition: Edition::of(head, length),
            may_store: has_gaps
                && policy::storability(&visit.asked, head, visit.settings()).is_ok(),
            file,
            file_failed: false,
            tap,
            first: None,
        }
    }

    /// Does what can fail before the head is sent. Says what became of the request if it turns out
    /// to need more from the origin.
    pub async fn open(&mut self) -> Result<Option<Outcome>, Failure> {
        let mut outcome = None;
        if let Some((gap, in_range)) = self.first_gap() {
            if !in_range {
                drop(self.fetch(gap));
            } else if !self.tap.as_ref().is_some_and(|tap| self.waits_on(tap, gap)) {
                let gaps = &self.visit.engine().gaps;
                let has_arrived = self.file.as_ref().is_some_and(|it| gaps.has_arrived(it));
                outcome = Some(Box::pin(self.open_gap(gap)).await?).filter(|_| !has_arrived);
            }
        }
        if self.remaining() != Some(0) {
            self.first = match self.glimpse() {
                Glimpse::Here(bytes) => Some(self.advance(bytes)),
                _ if self.is_stored() => Some(self.read_stored().await?),
                _ => None,
            };
        }
        Ok(outcome)
    }

    /// The first missing offset before the horizon, and whether the client asked for it.
    fn first_gap(&mut self) -> Option<(u64, bool)> {
        let file = self.file.as_ref().filter(|file| !file.is_whole())?;
        let (end, length) = self.end.zip(self.length)?;
        let mut horizon = end;
        if self.visit.asked.range && self.may_store {
            let (hints, now) = (&self.visit.engine().hints, self.visit.now());
            if hints.has(Hint::ReadUpTo(file.id(), self.offset), now) {
                horizon = end.saturating_add(READ_AHEAD).min(length);
            }
            hints.set(Hint::ReadUpTo(file.id(), end), None, now);
        }
        self.horizon = Some(horizon);
        let chunk =
            (self.offset / CHUNK..horizon.div_ceil(CHUNK)).find(|&chunk| !file.has_chunk(chunk))?;
        let gap = self.offset.max(chunk * CHUNK);
        Some((gap, gap < end))
    }

    async fn open_gap(&mut self, gap: u64) -> Result<Outcome, Failure> {
        if gap - self.offset > NEAR {
            return Ok(Outcome::Partial);
        }
        self.tap = self.fetch(gap)?;
        let Some(tap) = &self.tap else {
            return Ok(Outcome::Partial);
        };
        tap.opened().await?;
        Ok(match self.end {
            _ if tap.caused.is_empty() => Outcome::Collapsed,
            Some(end) if gap == self.offset && end <= tap.caused.end => Outcome::Miss,
            _ => Outcome::Partial,
        })
    }

    /// Counts a piece already read.
    pub fn remaining(&self) -> Option<u64> {
        let held = self
            .first
            .as_ref()
            .map_or(0, |piece| piece.bytes.len() as u64);
        self.end.map(|end| end - self.offset + held)
    }

    /// The first piece, if there is no other.
    pub fn take_if_all(&mut self) -> Option<Piece> {
        self.first.take_if(|_| Some(self.offset) == self.end)
    }

    pub async fn next(&mut self) -> Result<Option<Piece>, Failure> {
        if let Some(piece) = self.first.take() {
            return Ok(Some(piece));
        }
        let mut fetches = 0;
        while Some(self.offset) != self.end {
            match (self.glimpse(), &self.tap) {
                (Glimpse::Here(bytes), _) => return Ok(Some(self.advance(bytes))),
                (Glimpse::End, _) => break,
                _ if self.is_stored() => match self.read_stored().await {
                    Ok(piece) => return Ok(Some(piece)),
                    // With the head sent, a full queue is waited out.
                    Err(Failure::Overflow) => {
                        self.file_failed = within(READ_DEADLINE, self.visit.pool().room())
                            .await
                            .is_none()
                    }
                    Err(_) => {}
                },
                (Glimpse::Coming, Some(tap)) if self.waits_on(tap, self.offset) => {
                    tap.arrival(self.offset).await
                }
                (Glimpse::Failed(failure), _) => {
                    // Left in the store, a part that cannot be completed would cut every retry too.
                    if let (Failure::Changed | Failure::BadAnswer(_), Some(file)) =
                        (&failure, &self.file)
                    {
                        file.discard();
                    }
                    return Err(failure);
                }
                _ if fetches == FRUITLESS_FETCHES => return Err(Failure::Unavailable),
                _ => {
                    fetches += 1;
                    // An origin that caps its ranges below a chunk never gets this far from the
                    // chunk's start, so the last try is for the very offset.
                    self.may_store &= fetches < FRUITLESS_FETCHES;
                    self.tap = self.fetch(self.offset)?;
                }
            }
        }
        Ok(None)
    }

    fn waits_on(&self, tap: &Tap, offset: u64) -> bool {
        tap.caused.contains(&offset) || tap.transfer.serves(offset) || self.edition.is_none()
    }

    /// Says nothing to a transfer that is too far behind to be waited for: it would hurry after.
    fn glimpse(&self) -> Glimpse {
        match &self.tap {
            Some(tap)
                if self.offset <= tap.transfer.received() || self.waits_on(tap, self.offset) =>
            {
                tap.glimpse(self.offset, self.limit())
            }
            _ => Glimpse::Elsewhere,
        }
    }

    /// How long the next piece may be. It stays on one side of the line between cache and origin.
    fn limit(&self) -> u64 {
        let lines = self
            .tap
            .iter()
            .flat_map(|tap| [tap.caused.start, tap.caused.end]);
        let end = lines
            .filter(|&line| line > self.offset)
            .fold(self.end.unwrap_or(u64::MAX), u64::min);
        end - self.offset
    }

    fn advance(&mut self, bytes: Bytes) -> Piece {
        let from_origin = self
            .tap
            .as_ref()
            .is_some_and(|tap| tap.caused.contains(&self.offset));
        self.offset += bytes.len() as u64;
        Piece { bytes, from_origin }
    }

    /// A body of unknown length gets its file, and then its length, on the way.
    fn stored_in(&self) -> Option<Arc<BodyFile>> {
        let file = self
            .file
            .clone()
            .or_else(|| self.tap.as_ref()?.transfer.file());
        file.filter(|file| !self.file_failed && file.has_chunk(self.offset / CHUNK))
    }

    fn is_stored(&self) -> bool {
        self.stored_in().is_some()
    }

    async fn read_stored(&mut self) -> Result<Piece, Failure> {
        let file = self.stored_in().ok_or(Failure::Unavailable)?;
        let (visit, mut limit) = (&self.visit, self.limit());
        // One connection may stall a hundred streams, so each holds the least that can be checked.
        if visit.request.version == http::Version::HTTP_2 {
            limit = limit.min(PIECE - self.offset % PIECE);
        }
        match within(
            READ_DEADLINE,
            file.read(self.offset, limit, visit.zero_copy, visit.pool()),
        )
        .await
        {
            Some(Ok((bytes, path))) => {
                visit.proxy.recorder.read(lookup::source(path));
                Ok(self.advance(bytes))
            }
            Some(Err(ReadError::Overflow)) => Err(Failure::Overflow),
            Some(Err(ReadError::Damaged)) | None => {
                self.file_failed = true;
                Err(Failure::Unavailable)
            }
        }
    }

    fn fetch(&self, offset: u64) -> Result<Option<Tap>, Failure> {
        let edition = self.edition.as_ref().ok_or(Failure::Unavailable)?;
        if self.visit.asked.only_if_cached {
            return Err(Failure::NotCached);
        }
        let file = self
            .file
            .as_ref()
            .filter(|file| self.may_store && !self.file_failed && file.is_live());
        // Reading ahead is of no use if nothing is kept.
        let horizon = if file.is_some() {
            self.horizon
        } else {
            self.end
        };
        if horizon.is_some_and(|horizon| offset >= horizon) {
            return Ok(None);
        }
        Ok(fetch_gap(&self.visit, edition, file, offset, horizon))
    }
}
