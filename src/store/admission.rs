//! Whether a write may start: the health of the disk, room for it, and a short wait for room.

use std::sync::atomic::Ordering::*;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::core::Core;
use super::key::Key;
use super::space::Reservation;

/// How long a write waits for the flusher.
const MAX_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("too large for the cache")]
    TooLarge,
    #[error("large, and asked for only once")]
    NotAdmitted,
    #[error("no room")]
    NoSpace,
    #[error("the disk is not keeping up")]
    Busy,
    #[error("the disk is failing")]
    DiskError,
    #[error("purged")]
    Purged,
}

/// Why one attempt to write failed.
#[derive(Clone, Copy, Debug)]
pub(super) enum WriteError {
    Refused(Refusal),
    /// The flusher may help, by catching up or by freeing this many bytes.
    Wait(u64),
}

impl From<Refusal> for WriteError {
    fn from(refusal: Refusal) -> WriteError {
        WriteError::Refused(refusal)
    }
}

impl Core {
    /// Repeats `attempt` whenever the flusher has made progress, for a bounded time.
    pub(super) async fn retry_write<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, WriteError>,
    ) -> Result<T, Refusal> {
        match attempt() {
            Ok(done) => Ok(done),
            Err(WriteError::Refused(refusal)) => Err(refusal),
            // Boxed, to keep the timer out of every write's future.
            Err(WriteError::Wait(bytes)) => Box::pin(self.wait_for_room(bytes, attempt)).await,
        }
    }

    async fn wait_for_room<T>(
        &self,
        bytes: u64,
        mut attempt: impl FnMut() -> Result<T, WriteError>,
    ) -> Result<T, Refusal> {
        let _want = self.space.want(bytes);
        let deadline = Instant::now() + MAX_WAIT;
        loop {
            let progress = self.space.progress.notified();
            match attempt() {
                Ok(done) => return Ok(done),
                Err(WriteError::Refused(refusal)) => return Err(refusal),
                Err(WriteError::Wait(_)) => self.space.wake_flusher(),
            }
            if timeout_at(deadline, progress).await.is_err() || Instant::now() >= deadline {
                return Err(Refusal::Busy);
            }
        }
    }

    fn check_health(&self) -> Result<(), Refusal> {
        if self.state.closing.load(Relaxed) {
            Err(Refusal::Busy)
        } else if self.space.is_starved() {
            Err(Refusal::NoSpace)
        } else if self.state.failing.load(Relaxed)
            || self.is_lost()
            || !self.journal.covers(self.tickets.next_number())
        {
            Err(Refusal::DiskError)
        } else {
            Ok(())
        }
    }

    pub(super) fn check_loaded(&self) -> Result<(), WriteError> {
        let is_writable = self.state.writable.load(Acquire);
        is_writable.then_some(()).ok_or(WriteError::Wait(0))
    }

    /// Room for a fill.
    pub(super) fn reserve(&self, bytes: u64) -> Result<Reservation, WriteError> {
        self.check_loaded()?;
        self.check_health()?;
        if bytes > self.space.geometry().largest_object() {
            return Err(Refusal::TooLarge.into());
        }
        if !self.state.demand.load(Relaxed) {
            self.state.demand.store(true, Relaxed);
        }
        self.space
            .reserve(bytes)
            .ok_or_else(|| match self.state.exhausted.load(Relaxed) {
                true => Refusal::NoSpace.into(),
                false => WriteError::Wait(bytes),
            })
    }

    /// `to_come` is the part of `length` that has no room yet.
    pub(super) fn admits(
        &self,
        key: &Key,
        length: u64,
        to_come: u64,
        warmed: bool,
    ) -> Result<(), Refusal> {
        self.check_health()?;
        let geometry = self.space.geometry();
        if length > geometry.largest_object() {
            return Err(Refusal::TooLarge);
        }
        let cache = self.occupancy();
        let is_large = cache.needs_second_request(length);
        let is_full = || self.space.used() + to_come > geometry.high_water();
        if is_large && !warmed && is_full() && self.index.find(key.hash()).is_none() {
            let mut log = self.log.lock();
            if !log.policy.remembers(key.hash()) {
                log.policy.turn_away(key.hash(), cache);
                return Err(Refusal::NotAdmitted);
            }
        }
        Ok(())
    }
}
