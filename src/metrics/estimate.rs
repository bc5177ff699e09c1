//! The hit ratios that a cache of another size would have had.

use serde::Serialize;

use super::Snapshot;
use super::figures::ratio;
use super::size_curve::{ACTUAL, FACTORS};

#[derive(Debug, Serialize)]
pub struct SizeEstimate {
    pub factor: f64,
    pub capacity: u64,
    pub hit_ratio: f64,
    pub byte_hit_ratio: f64,
}

/// The real ratios, moved by how much each miniature differs from the one of the real size.
/// That cancels what they all get wrong alike: expiry, a cold start, and the luck of the sample.
pub(super) fn size_curve(snapshot: &Snapshot) -> Vec<SizeEstimate> {
    let traffic = snapshot.recent.all_routes();
    let simulated = &snapshot.recent.simulated;
    let Some(actual) = simulated.get(ACTUAL).filter(|_| traffic.requests() > 0) else {
        return Vec::new();
    };
    let estimate = |hits: u64, missed_now: u64, missed_then: u64, all: u64| {
        ratio(
            (hits.saturating_add(missed_now))
                .saturating_sub(missed_then)
                .min(all),
            all,
        )
        .unwrap_or(0.0)
    };
    let estimates = FACTORS
        .into_iter()
        .zip(simulated)
        .map(|(factor, other)| SizeEstimate {
            factor,
            capacity: (snapshot.store.capacity as f64 * factor) as u64,
            hit_ratio: estimate(
                traffic.hits(),
                actual.requests,
                other.requests,
                traffic.requests(),
            ),
            byte_hit_ratio: estimate(
                traffic.cache_bytes,
                actual.bytes,
                other.bytes,
                traffic.sent_bytes(),
            ),
        });
    estimates.collect()
}
