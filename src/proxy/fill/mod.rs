//! Fetching from the origin for the cache.
//!
//! A fill outlives the client that started it. `fetch` asks the origin, `admit` judges the answer,
//! and `share` hands it out. `pump` moves the body into a `transfer`, from which any number of
//! clients on any worker read, and `keeper` writes it to the store. `table` lets requests for one
//! key share a fill, and `gaps` does the same for the missing chunks of a stored body.

mod admit;
mod fetch;
mod gaps;
mod heard;
mod keeper;
mod leading;
mod pump;
mod revalidate;
mod share;
mod table;
mod transfer;

pub(super) use admit::{keepability, reason_for};
pub(super) use fetch::{Errand, Led};
pub(super) use gaps::{Edition, Gaps, fetch_gap};
pub use table::FillProgress;
pub(super) use table::{Arrival, Fill, Fills, Place, Seat, Verdict};
pub(super) use transfer::{Glimpse, Tap, Transfer};

use crate::store::CHUNK;

/// How far a fetch of ranges runs ahead of its fastest reader.
pub(super) const READ_AHEAD: u64 = 4 * CHUNK;

fn chunk_start(offset: u64) -> u64 {
    offset - offset % CHUNK
}

fn chunk_end(offset: u64) -> u64 {
    offset.checked_next_multiple_of(CHUNK).unwrap_or(u64::MAX)
}
