//! Fetching from the origin for the cache.
//!
//! A fill is a task that belongs to no client. `fetch` asks the origin and judges the head; `pump`
//! moves the body into a `transfer`, from which any number of clients on any worker read; `keeper`
//! writes it to the store. `table` lets requests for one key share a fill, and `gaps` does the same
//! for the missing chunks of a stored body.

mod fetch;
mod gaps;
mod keeper;
mod pump;
mod revalidate;
mod table;
mod transfer;

pub(super) use fetch::{Errand, Led, Stale};
pub(super) use gaps::{Edition, Gaps, fetch_gap};
pub use table::FillProgress;
pub(super) use table::{Arrival, Fill, Fills, Place, Seat, Verdict};
pub(super) use transfer::{Glimpse, Tap, Transfer};

use super::visit::Visit;
use crate::origin::Download;
use crate::policy::{self, Head, Reason};
use crate::store::{CHUNK, Refusal};

/// How far a fetch of ranges runs ahead of its fastest reader.
pub(super) const READ_AHEAD: u64 = 4 * CHUNK;

fn chunk_start(offset: u64) -> u64 {
    offset - offset % CHUNK
}

fn chunk_end(offset: u64) -> u64 {
    offset.checked_next_multiple_of(CHUNK).unwrap_or(u64::MAX)
}

/// Whether the rules and the framing let an answer be stored.
pub(super) fn keepability(visit: &Visit, head: &Head, download: &Download) -> Result<(), Reason> {
    policy::storability(&visit.asked, head, visit.settings())?;
    download.is_framed().then_some(()).ok_or(Reason::Unframed)
}

pub(super) fn reason_for(refusal: Refusal) -> Reason {
    match refusal {
        Refusal::TooLarge => Reason::TooLarge,
        Refusal::NotAdmitted => Reason::NotAdmitted,
        Refusal::NoSpace => Reason::NoSpace,
        Refusal::Busy => Reason::Busy,
        Refusal::DiskError => Reason::DiskError,
        Refusal::Purged => Reason::Purged,
    }
}
