//! Whether a write may start: the health of the disk, room for it, and the wait for both.
//!
//! A slow disk makes writes wait, and so slows their fills. Only one that has stalled refuses them.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::core::Core;
use super::space::Reservation;
use crate::buffers::{Charge, Purpose};

/// A disk that finishes no write in this time has stalled.
const STALL_TIME: Duration = Duration::from_secs(10);
/// However much the disk does for others meanwhile.
const MAX_WAIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("too large for the cache")]
    TooLarge,
    #[error("large, and asked for only once")]
    NotAdmitted,
    #[error("no room")]
    NoSpace,
    #[error("the disk has stalled")]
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

/// Counts a write as waiting, for as long as it lives.
struct WaitingWrite<'a>(&'a AtomicU64);

impl WaitingWrite<'_> {
    fn new(count: &AtomicU64) -> WaitingWrite<'_> {
        count.fetch_add(1, Relaxed);
        WaitingWrite(count)
    }
}

impl Drop for WaitingWrite<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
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
        let _waiting = WaitingWrite::new(&self.state.waiting_writes);
        let _want = self.space.want(bytes);
        self.wait_for_flusher(|| match attempt() {
            Ok(done) => Some(Ok(done)),
            Err(WriteError::Refused(refusal)) => Some(Err(refusal)),
            Err(WriteError::Wait(_)) => None,
        })
        .await?
    }

    async fn wait_for_flusher<T>(
        &self,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Result<T, Refusal> {
        let _timing = self.buffers.time_disk_wait();
        self.check_not_stalled()?;
        self.unless_stalled(async {
            loop {
                let progress = self.space.progress.notified();
                if let Some(done) = attempt() {
                    return done;
                }
                self.space.wake_flusher();
                progress.await;
            }
        })
        .await
    }

    pub(super) fn has_too_many_pending(&self) -> bool {
        self.state.pending.load(Relaxed) >= self.buffers.share_for_records()
    }

    pub(super) async fn caught_up(&self) -> Result<(), Refusal> {
        let is_behind =
            || self.has_too_many_pending() || self.state.waiting_writes.load(Relaxed) > 0;
        match is_behind() {
            true => Box::pin(self.wait_for_flusher(|| (!is_behind()).then_some(()))).await,
            false => Ok(()),
        }
    }

    pub(super) async fn charge_fill(&self, bytes: usize) -> Result<Charge, Refusal> {
        if let Some(charge) = self.buffers.try_charge(Purpose::Fill, bytes) {
            return Ok(charge);
        }
        self.check_not_stalled()?;
        Box::pin(self.unless_stalled(self.buffers.charge(Purpose::Fill, bytes))).await
    }

    pub(super) fn note_progress(&self) {
        self.state.disk_progress.fetch_add(1, Relaxed);
    }

    /// Once one wait has found the disk stalled, no other begins until it has finished something.
    fn check_not_stalled(&self) -> Result<(), Refusal> {
        let is_stalled =
            self.state.stalled_at.load(Relaxed) > self.state.disk_progress.load(Relaxed);
        if is_stalled {
            Err(Refusal::Busy)
        } else {
            Ok(())
        }
    }

    /// Waits for `work` as long as the disk goes on finishing writes.
    pub(super) async fn unless_stalled<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        let (mut work, start) = (pin!(work), Instant::now());
        while start.elapsed() < MAX_WAIT {
            let before = self.state.disk_progress.load(Relaxed);
            if let Ok(done) = timeout(STALL_TIME, &mut work).await {
                return Ok(done);
            }
            if self.state.disk_progress.load(Relaxed) == before {
                self.state.stalled_at.store(before + 1, Relaxed);
                break;
            }
        }
        Err(Refusal::Busy)
    }

    pub(super) fn check_health(&self) -> Result<(), Refusal> {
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
}
