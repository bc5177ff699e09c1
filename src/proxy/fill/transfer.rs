//! One origin body in motion: a window of its latest bytes, with one writer and many readers.
//!
//! Offsets are the object's. What has left the window is in the body file or, if storing failed,
//! must be fetched again by whoever still needs it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

use crate::policy::Reason;
use crate::proxy::failure::Failure;
use crate::store::{BodyFile, CHUNK};

/// Further ahead than this, a reader does better with a range request of its own.
const WORTH_WAITING: u64 = 4 * CHUNK;
/// Smaller pieces are merged: each would pin a whole read buffer.
const TINY: usize = 1024;

pub(in crate::proxy) struct Transfer {
    state: Mutex<State>,
    arrived: Notify,
    wanted: Notify,
    /// Whether the body was stored, once that is settled.
    pub kept: SetOnce<Result<(), Reason>>,
}

struct State {
    phase: Phase,
    /// The whole object's.
    length: Option<u64>,
    /// The first byte asked for, the next byte to come, and the end if it is known.
    start: u64,
    received: u64,
    end: Option<u64>,
    window: VecDeque<(u64, Bytes)>,
    file: Option<Arc<BodyFile>>,
    /// The origin ignores ranges, so waiting for this transfer is the only way to any byte.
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
    Failed(Failure),
}

/// What a transfer has for one offset.
pub(in crate::proxy) enum Glimpse {
    Here(Bytes),
    Coming,
    /// The offset is the object's end.
    End,
    /// It has left the window, or is no part of this transfer.
    Elsewhere,
    Failed(Failure),
}

impl State {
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

    fn glimpse(&self, offset: u64, limit: u64) -> Glimpse {
        if offset < self.window_start() {
            return Glimpse::Elsewhere;
        }
        if let Some(piece) = self.pieces_from(offset).next() {
            return Glimpse::Here(cut(piece, offset..offset.saturating_add(limit)));
        }
        match &self.phase {
            Phase::Complete if Some(offset) == self.length => Glimpse::End,
            Phase::Complete | Phase::Abandoned => Glimpse::Elsewhere,
            _ if self.end.is_some_and(|end| offset >= end) => Glimpse::Elsewhere,
            Phase::Failed(failure) => Glimpse::Failed(failure.clone()),
            Phase::Opening | Phase::Flowing => Glimpse::Coming,
        }
    }
}

fn cut((at, bytes): &(u64, Bytes), range: Range<u64>) -> Bytes {
    let within = |offset: u64| offset.saturating_sub(*at).min(bytes.len() as u64) as usize;
    bytes.slice(within(range.start)..within(range.end))
}

impl Transfer {
    /// The tap is for the request that caused the transfer.
    pub(super) fn open(
        start: u64,
        end: Option<u64>,
        length: Option<u64>,
        file: Option<Arc<BodyFile>>,
    ) -> (Feed, Tap) {
        let state = State {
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
        let transfer = Arc::new(Transfer {
            state: Mutex::new(state),
            arrived: Notify::new(),
            wanted: Notify::new(),
            kept: SetOnce::new(),
        });
        (
            Feed(transfer.clone()),
            Tap {
                transfer,
                caused: start..end.unwrap_or(u64::MAX),
            },
        )
    }

    pub fn tap(self: &Arc<Self>) -> Tap {
        let mut state = self.state.lock();
        state.readers += 1;
        state.was_shared = true;
        Tap {
            transfer: self.clone(),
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
        match state.glimpse(offset, 1) {
            Glimpse::Here(_) | Glimpse::End => true,
            Glimpse::Coming => state.only_way || offset - state.received <= WORTH_WAITING,
            Glimpse::Elsewhere | Glimpse::Failed(_) => false,
        }
    }

    async fn until<T>(&self, changed: &Notify, check: impl Fn(&mut State) -> Option<T>) -> T {
        loop {
            let change = changed.notified();
            if let Some(found) = check(&mut self.state.lock()) {
                return found;
            }
            change.await;
        }
    }
}

/// A reader's hold on a transfer. Its waits end with the origin's deadline at the latest.
pub(in crate::proxy) struct Tap {
    pub transfer: Arc<Transfer>,
    /// The bytes that the origin sends because of this reader.
    pub caused: Range<u64>,
}

impl Tap {
    /// Also tells the writer how far this reader is.
    pub fn glimpse(&self, offset: u64, limit: u64) -> Glimpse {
        let mut state = self.transfer.state.lock();
        if offset > state.demand && matches!(state.phase, Phase::Opening | Phase::Flowing) {
            state.demand = offset;
            self.transfer.wanted.notify_waiters();
        }
        state.glimpse(offset, limit)
    }

    /// Resolves when `offset` is no longer merely coming.
    pub async fn arrival(&self, offset: u64) {
        let settled = |state: &mut State| {
            (!matches!(state.glimpse(offset, 0), Glimpse::Coming)).then_some(())
        };
        self.transfer.until(&self.transfer.arrived, settled).await;
    }

    /// Resolves when the origin has answered.
    pub async fn opened(&self) -> Result<(), Failure> {
        let opened = |state: &mut State| match &state.phase {
            Phase::Opening => None,
            Phase::Failed(failure) if state.received == state.start => Some(Err(failure.clone())),
            _ => Some(Ok(())),
        };
        self.transfer.until(&self.transfer.arrived, opened).await
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        let mut state = self.transfer.state.lock();
        state.readers -= 1;
        if state.readers == 0 && matches!(state.phase, Phase::Flowing) {
            self.transfer.wanted.notify_waiters();
        }
    }
}

/// The writer's hold. Dropped unfinished, it never looks like the end of the body.
pub(super) struct Feed(pub Arc<Transfer>);

impl Feed {
    /// The origin has answered with these bytes, which may be more or fewer than were asked for.
    pub fn flow(&self, start: u64, end: Option<u64>, length: Option<u64>, only_way: bool) {
        self.change(|state| {
            (state.phase, state.start, state.received) = (Phase::Flowing, start, start);
            (state.end, state.length, state.only_way) = (end, length, only_way);
        });
    }

    /// Returns whether that was the last piece.
    pub fn push(&self, bytes: Bytes) -> Result<bool, Failure> {
        self.change(|state| {
            let offset = state.received;
            let received = offset + bytes.len() as u64;
            if state.end.is_some_and(|end| received > end) {
                return Err(Failure::BadAnswer("its body is longer than its range"));
            }
            state.received = received;
            match state.window.back_mut() {
                Some((_, last)) if last.len() + bytes.len() < TINY => {
                    *last = [&last[..], &bytes].concat().into()
                }
                _ if bytes.is_empty() => {}
                _ => state.window.push_back((offset, bytes)),
            }
            Ok(state.end == Some(received))
        })
    }

    pub fn complete(&self) -> Result<(), Failure> {
        self.change(|state| {
            if state.end.is_some_and(|end| state.received != end) {
                return Err(Failure::BadAnswer("its body is shorter than its range"));
            }
            state.length = state.length.or(Some(state.received));
            state.phase = Phase::Complete;
            Ok(())
        })
    }

    pub fn fail(&self, failure: Failure) {
        self.change(|state| state.phase = Phase::Failed(failure));
    }

    pub fn set_file(&self, file: Arc<BodyFile>) {
        self.0.state.lock().file = Some(file);
    }

    pub fn pieces(&self, range: Range<u64>) -> Vec<Bytes> {
        let state = self.0.state.lock();
        let pieces = state
            .pieces_from(range.start)
            .take_while(|(at, _)| *at < range.end);
        pieces.map(|piece| cut(piece, range.clone())).collect()
    }

    pub fn forget_before(&self, offset: u64) {
        let mut state = self.0.state.lock();
        while state
            .window
            .pop_front_if(|(at, bytes)| *at + bytes.len() as u64 <= offset)
            .is_some()
        {}
    }

    /// Waits until the origin's next byte lies before `limit(demand)`, and returns the demand.
    /// `None` once it does not and no reader is left to change that.
    pub async fn demanded(&self, limit: impl Fn(u64) -> u64) -> Option<u64> {
        let settled = |state: &mut State| match state.readers {
            _ if state.received < limit(state.demand) => Some(Some(state.demand)),
            0 => Some(None),
            _ => None,
        };
        self.0.until(&self.0.wanted, settled).await
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.0.state.lock());
        self.0.arrived.notify_waiters();
        result
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.change(|state| {
            if matches!(state.phase, Phase::Opening | Phase::Flowing) {
                state.phase = Phase::Abandoned;
            }
        });
        if !self.0.kept.initialized() {
            let _ = self.0.kept.set(Err(Reason::CutShort));
        }
    }
}
