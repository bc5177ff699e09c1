//! The writes that wait for the disk, for memory or for eviction.
//!
//! A slow disk makes writes wait, and so slows their fills. Only one that has stalled refuses them.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::admission::{Refusal, WriteError};
use super::space::Space;
use crate::buffers::{Budget, Charge, Purpose};

/// A disk that finishes no write in this time has stalled.
const STALL_TIME: Duration = Duration::from_secs(10);
/// However much the disk does for others meanwhile.
const MAX_WAIT: Duration = Duration::from_secs(120);

/// Records are written once this many of their bytes wait, and otherwise at the flusher's next tick.
const BATCH: u64 = 1 << 20;

pub struct WriteQueue {
    space: Arc<Space>,
    pub buffers: Arc<Budget>,
    /// Bytes in batches that are not yet written.
    pending: AtomicU64,
    /// Writes that wait for the flusher.
    waiting_writes: AtomicU64,
    /// Counts the writes and removals that the disk has finished.
    disk_progress: AtomicU64,
    /// One more than that count, as it was when a wait last found the disk stalled.
    stalled_at: AtomicU64,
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

impl WriteQueue {
    pub fn new(space: Arc<Space>, buffers: Arc<Budget>) -> WriteQueue {
        WriteQueue {
            space,
            buffers,
            pending: 0.into(),
            waiting_writes: 0.into(),
            disk_progress: 0.into(),
            stalled_at: 0.into(),
        }
    }

    pub fn pending(&self) -> u64 {
        self.pending.load(Relaxed)
    }

    pub fn add_pending(&self, bytes: u64) {
        self.pending.fetch_add(bytes, Relaxed);
    }

    pub fn remove_pending(&self, bytes: u64) {
        self.pending.fetch_sub(bytes, Relaxed);
    }

    /// Repeats `attempt` whenever the flusher has made progress, for a bounded time.
    pub async fn retry_write<T>(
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
        let _waiting = WaitingWrite::new(&self.waiting_writes);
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

    pub fn has_a_batch(&self) -> bool {
        self.pending() >= BATCH || self.has_too_many_pending()
    }

    pub fn has_too_many_pending(&self) -> bool {
        self.pending() >= self.buffers.share_for_records()
    }

    pub async fn caught_up(&self) -> Result<(), Refusal> {
        let is_behind = || self.has_too_many_pending() || self.waiting_writes.load(Relaxed) > 0;
        match is_behind() {
            true => Box::pin(self.wait_for_flusher(|| (!is_behind()).then_some(()))).await,
            false => Ok(()),
        }
    }

    pub async fn charge_fill(&self, bytes: usize) -> Result<Charge, Refusal> {
        if let Some(charge) = self.buffers.try_charge(Purpose::Fill, bytes) {
            return Ok(charge);
        }
        self.check_not_stalled()?;
        Box::pin(self.unless_stalled(self.buffers.charge(Purpose::Fill, bytes))).await
    }

    pub fn note_progress(&self) {
        self.disk_progress.fetch_add(1, Relaxed);
    }

    /// Once one wait has found the disk stalled, no other begins until it has finished something.
    fn check_not_stalled(&self) -> Result<(), Refusal> {
        let is_stalled = self.stalled_at.load(Relaxed) > self.disk_progress.load(Relaxed);
        if is_stalled {
            Err(Refusal::Busy)
        } else {
            Ok(())
        }
    }

    /// Waits for `work` as long as the disk goes on finishing writes.
    pub async fn unless_stalled<T>(&self, work: impl Future<Output = T>) -> Result<T, Refusal> {
        let (mut work, start) = (pin!(work), Instant::now());
        while start.elapsed() < MAX_WAIT {
            let before = self.disk_progress.load(Relaxed);
            if let Ok(done) = timeout(STALL_TIME, &mut work).await {
                return Ok(done);
            }
            if self.disk_progress.load(Relaxed) == before {
                self.stalled_at.store(before + 1, Relaxed);
                break;
            }
        }
        Err(Refusal::Busy)
    }
}
