//! Whether a write may start: the health of the disk, and room for it.

use std::sync::atomic::Ordering::*;

use super::core::Core;
use super::space::Reservation;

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

impl Core {
    pub(super) fn check_health(&self) -> Result<(), Refusal> {
        if self.state.closing.load(Relaxed) {
            Err(Refusal::Busy)
        } else if self.space.is_starved() {
            Err(Refusal::NoSpace)
        } else if self.directory.is_failing()
            || self.directory.is_lost()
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
        self.evictor.note_demand();
        self.space
            .reserve(bytes)
            .ok_or_else(|| match self.evictor.is_exhausted() {
                true => Refusal::NoSpace.into(),
                false => WriteError::Wait(bytes),
            })
    }
}
