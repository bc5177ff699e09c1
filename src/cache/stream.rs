//! One origin body in motion: a window of its latest bytes, with one writer and many readers.
//!
//! Offsets are the object's. What has left the window is in the body file or, if storing failed,
//! must be fetched again by whoever still needs it.

use std::collections::VecDeque;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

use super::error::CacheError;
use crate::policy::Reason;
use crate::store::{BodyFile, CHUNK};

/// Further ahead than this, a reader does better with a range request of its own.
const WORTH_WAITING: u64 = 4 * CHUNK;
/// How far behind the fastest of several readers the others are looked for.
const SHARED_LAG: u64 = 2 * CHUNK;
/// Smaller pieces are merged: each would pin a whole read buffer.
const TINY: usize = 1024;

pub struct BodyStream {
    state: Mutex<StreamState>,
    arrived: Notify,
    wanted: Notify,
    unread: Notify,
    /// Whether the body was stored, once that is settled.
    pub stored: SetOnce<Result<(), Reason>>,
}

struct StreamState {
    phase: Phase,
    /// The whole object's.
    length: Option<u64>,
    /// The first byte asked for, the next byte to come, and the end if it is known.
    start: u64,
    received: u64,
    end: Option<u64>,
    window: VecDeque<(u64, Bytes)>,
    file: Option<Arc<BodyFile>>,
    /// The origin ignores ranges, so waiting for this stream is the only way to any byte.
    only_way: bool,
    readers: usize,
    /// There has been a second reader, so one that is left may be behind `demand`.
    was_shared: bool,
    /// The furthest that any reader has got.
    demand: u64,
}

enum Phase {
    /// The origin has yet to answer.
    Opening,
    Flowing,
    Complete,
    /// Nobody was reading, so the rest was not fetched.
    Abandoned,
    Failed(CacheError),
}

/// What a stream has for one offset.
pub enum Peek {
    Here(Bytes),
    Coming,
    /// The offset is the object's end.
    End,
    /// It has left the window, or is no part of this stream.
    Elsewhere,
    Failed(CacheError),
}

impl StreamState {
    fn window_start(&self) -> u64 {
        self.window
            .front()
            .map_or(self.received, |(offset, _)| *offset)
    }

    /// The window's pieces from the one that holds `offset`.
    fn pieces_from(&self, offset: u64) -> impl Iterator<Item = &(u64, Bytes)> {
        self.window.range(
            self.window
                .partition_point(|(at, bytes)| at + bytes.len() as u64 <= offset)..,
        )
    }

    /// `bytes` start at or before the next byte to come. Does nothing if they end before it.
    fn replace_from(&mut self, offset: u64, bytes: Bytes) {
        let end = offset + bytes.len() as u64;
        if end < self.received {
            return;
        }
        while self.window.pop_back_if(|(at, _)| *at >= offset).is_some() {}
        if let Some((at, last)) = self.window.back_mut() {
            last.truncate((offset - *at) as usize);
        }
        self.window
            .extend((!bytes.is_empty()).then_some((offset, bytes)));
        self.received = end;
    }

    fn peek(&self, offset: u64, limit: u64) -> Peek {
        if offset < self.window_start() {
            return Peek::Elsewhere;
        }
        if let Some(piece) = self.pieces_from(offset).next() {
            return Peek::Here(cut(piece, offset..offset.saturating_add(limit)));
        }
        match &self.phase {
            Phase::Complete if Some(offset) == self.length => Peek::End,
            Phase::Complete | Phase::Abandoned => Peek::Elsewhere,
            _ if self.end.is_some_and(|end| offset >= end) => Peek::Elsewhere,
            Phase::Failed(error) => Peek::Failed(error.clone()),
            Phase::Opening | Phase::Flowing => Peek::Coming,
        }
    }
}

fn cut((at, bytes): &(u64, Bytes), range: Range<u64>) -> Bytes {
    let within = |offset: u64| offset.saturating_sub(*at).min(bytes.len() as u64) as usize;
    bytes.slice(within(range.start)..within(range.end))
}

impl BodyStream {
    pub fn reader(self: &Arc<Self>) -> StreamReader {
        let mut state = self.state.lock();
        state.readers += 1;
        state.was_shared = true;
        StreamReader {
            stream: self.clone(),
            caused: 0..0,
        }
    }

    pub fn length(&self) -> Option<u64> {
        self.state.lock().length
    }

    pub fn received(&self) -> u64 {
        self.state.lock().received
    }

    pub fn was_shared(&self) -> bool {
        self.state.lock().was_shared
    }

    pub fn start(&self) -> u64 {
        self.state.lock().start
    }

    pub fn end(&self) -> Option<u64> {
        self.state.lock().end
    }

    pub fn has_readers(&self) -> bool {
        self.state.lock().readers > 0
    }

    pub fn file(&self) -> Option<Arc<BodyFile>> {
        self.state.lock().file.clone()
    }

    /// Has the whole object arrived?
    pub fn is_whole(&self) -> bool {
        let state = self.state.lock();
        state.start == 0 && Some(state.received) == state.length
    }

    /// Does it have `offset`, or will it soon?
    pub fn serves(&self, offset: u64) -> bool {
        let state = self.state.lock();
        match state.peek(offset, 1) {
            Peek::Here(_) | Peek::End => true,
            Peek::Coming => state.only_way || offset - state.received <= WORTH_WAITING,
            Peek::Elsewhere | Peek::Failed(_) => false,
        }
    }

    /// The first byte that its readers are likely to take from the window. `None` if it has none.
    pub(super) fn first_wanted(&self) -> Option<u64> {
        let state = self.state.lock();
        let lag = if state.was_shared { SHARED_LAG } else { 0 };
        (state.readers > 0).then(|| state.demand.saturating_sub(lag))
    }

    pub(super) fn is_drained(&self) -> bool {
        self.state.lock().window.is_empty()
    }

    pub(super) fn forget_before(&self, offset: u64) {
        let mut state = self.state.lock();
        while state
            .window
            .pop_front_if(|(at, bytes)| *at + bytes.len() as u64 <= offset)
            .is_some()
        {}
    }

    /// Puts the same bytes, in other memory, in the place of the window's last.
    pub(super) fn replace_from(&self, offset: u64, bytes: Bytes) {
        self.state.lock().replace_from(offset, bytes);
    }

    /// Moves the window to the heap, so that it keeps no buffer from others.
    pub(super) fn copy_window(&self) {
        for (_, bytes) in &mut self.state.lock().window {
            *bytes = Bytes::copy_from_slice(bytes);
        }
    }

    pub(super) async fn until_unread(&self) {
        let is_unread = |state: &mut StreamState| (state.readers == 0).then_some(());
        self.until(&self.unread, is_unread).await;
    }

    async fn until<T>(&self, changed: &Notify, check: impl Fn(&mut StreamState) -> Option<T>) -> T {
        loop {
            let change = changed.notified();
            if let Some(found) = check(&mut self.state.lock()) {
                return found;
            }
            change.await;
        }
    }
}

/// A reader's hold on a stream. Its waits end with the origin's deadline at the latest.
pub struct StreamReader {
    pub stream: Arc<BodyStream>,
    /// The bytes that the origin sends because of this reader.
    pub caused: Range<u64>,
}

impl StreamReader {
    /// Also tells the writer how far this reader is.
    pub fn peek(&self, offset: u64, limit: u64) -> Peek {
        let mut state = self.stream.state.lock();
        if offset > state.demand {
            state.demand = offset;
            self.stream.wanted.notify_waiters();
        }
        state.peek(offset, limit)
    }

    /// Resolves when `offset` is no longer merely coming.
    pub async fn arrival(&self, offset: u64) {
        let settled = |state: &mut StreamState| {
            (!matches!(state.peek(offset, 0), Peek::Coming)).then_some(())
        };
        self.stream.until(&self.stream.arrived, settled).await;
    }

    /// Asks for all of the stream, and waits until it is in the store or never will be.
    pub async fn until_stored(&self) -> Result<(), Reason> {
        self.peek(u64::MAX, 0);
        *self.stream.stored.wait().await
    }

    /// Resolves when no more will come, with whether all of the body has.
    pub async fn ended(&self) -> bool {
        let ended = |state: &mut StreamState| match state.phase {
            Phase::Opening | Phase::Flowing => None,
            Phase::Complete => Some(true),
            Phase::Abandoned | Phase::Failed(_) => Some(false),
        };
        self.stream.until(&self.stream.arrived, ended).await
    }

    /// Resolves when the origin has answered.
    pub async fn opened(&self) -> Result<(), CacheError> {
        let opened = |state: &mut StreamState| match &state.phase {
            Phase::Opening => None,
            Phase::Failed(error) if state.received == state.start => Some(Err(error.clone())),
            _ => Some(Ok(())),
        };
        self.stream.until(&self.stream.arrived, opened).await
    }
}

impl Drop for StreamReader {
    fn drop(&mut self) {
        let mut state = self.stream.state.lock();
        state.readers -= 1;
        if state.readers == 0 && (state.file.is_some() || matches!(state.phase, Phase::Flowing)) {
            self.stream.wanted.notify_waiters();
            self.stream.unread.notify_waiters();
        }
    }
}

/// The writer's hold. Dropped unfinished, it never looks like the end of the body.
pub(super) struct StreamWriter(Arc<BodyStream>);

impl Deref for StreamWriter {
    type Target = Arc<BodyStream>;

    fn deref(&self) -> &Arc<BodyStream> {
        &self.0
    }
}

impl StreamWriter {
    /// The reader is for the request that caused the stream.
    pub fn open(
        start: u64,
        end: Option<u64>,
        length: Option<u64>,
        file: Option<Arc<BodyFile>>,
    ) -> (StreamWriter, StreamReader) {
        let state = StreamState {
            phase: Phase::Opening,
            length,
            start,
            received: start,
            end,
            window: VecDeque::new(),
            file,
            only_way: false,
            readers: 1,
            was_shared: false,
            demand: start,
        };
        let stream = Arc::new(BodyStream {
            state: Mutex::new(state),
            arrived: Notify::new(),
            wanted: Notify::new(),
            unread: Notify::new(),
            stored: SetOnce::new(),
        });
        (
            StreamWriter(stream.clone()),
            StreamReader {
                stream,
                caused: start..end.unwrap_or(u64::MAX),
            },
        )
    }

    /// The origin has answered with these bytes, which may be more or fewer than were asked for.
    pub fn flow(&self, start: u64, end: Option<u64>, length: Option<u64>, only_way: bool) {
        self.change(|state| {
            (state.phase, state.start, state.received) = (Phase::Flowing, start, start);
            (state.end, state.length, state.only_way) = (end, length, only_way);
        });
    }

    /// Returns whether that was the last piece.
    pub fn push(&self, bytes: Bytes) -> bool {
        self.change(|state| {
            let offset = state.received;
            let received = offset + bytes.len() as u64;
            state.received = received;
            match state.window.back_mut() {
                Some((_, last)) if last.len() + bytes.len() < TINY => {
                    *last = [&last[..], &bytes].concat().into()
                }
                _ if bytes.is_empty() => {}
                _ => state.window.push_back((offset, bytes)),
            }
            state.end == Some(received)
        })
    }

    /// For a buffer that has grown: all that it holds, from `offset` on.
    pub fn push_from(&self, offset: u64, bytes: Bytes) {
        self.change(|state| state.replace_from(offset, bytes));
    }

    pub fn complete(&self) -> Result<(), CacheError> {
        self.change(|state| {
            if state.end.is_some_and(|end| state.received != end) {
                return Err(CacheError::BadAnswer("its body is shorter than its range"));
            }
            state.length = state.length.or(Some(state.received));
            state.phase = Phase::Complete;
            Ok(())
        })
    }

    pub fn fail(&self, error: CacheError) {
        self.change(|state| state.phase = Phase::Failed(error));
    }

    pub fn set_file(&self, file: Arc<BodyFile>) {
        self.state.lock().file = Some(file);
    }

    pub fn pieces(&self, range: Range<u64>) -> Vec<Bytes> {
        let state = self.state.lock();
        let pieces = state
            .pieces_from(range.start)
            .take_while(|(at, _)| *at < range.end);
        pieces.map(|piece| cut(piece, range.clone())).collect()
    }

    /// Waits until the origin's next byte lies before `limit(demand)`, and returns the demand.
    /// `None` once it does not and no reader is left to change that.
    pub async fn demanded(&self, limit: impl Fn(u64) -> u64) -> Option<u64> {
        let settled = |state: &mut StreamState| match state.readers {
            _ if state.received < limit(state.demand) => Some(Some(state.demand)),
            0 => Some(None),
            _ => None,
        };
        self.until(&self.wanted, settled).await
    }

    fn change<T>(&self, change: impl FnOnce(&mut StreamState) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.arrived.notify_waiters();
        result
    }
}

impl Drop for StreamWriter {
    fn drop(&mut self) {
        self.change(|state| {
            if matches!(state.phase, Phase::Opening | Phase::Flowing) {
                state.phase = Phase::Abandoned;
            }
        });
        if !self.stored.initialized() {
            let _ = self.stored.set(Err(Reason::CutShort));
        }
    }
}
