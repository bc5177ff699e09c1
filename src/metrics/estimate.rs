//! The hit ratios that a cache of another size would have had.

use serde::Serialize;

use super::Snapshot;
use super::size_curve::{ACTUAL, FACTORS};
use super::units::percent;

/// From this difference between the real cache and its miniature, an estimate is a range.
const UNSURE: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct SizeEstimate {
    pub factor: f64,
    pub capacity: u64,
    pub hit_ratio: f64,
    pub byte_hit_ratio: f64,
    /// The other end of each one's range, if the estimate is unsure.
    pub or_else: Option<[f64; 2]>,
    /// The two ratios or ranges as they are shown.
    pub texts: [String; 2],
}

/// The real ratios, moved by how much each miniature differs from the one of the real size.
/// That cancels what they all get wrong alike: expiry, a cold start, and the luck of the sample.
///
/// It does not cancel an error about eviction, which may be made at one size only. So where a full
/// cache and its miniature disagree, what the other miniatures say by themselves is as likely.
pub(super) fn size_curve(snapshot: &Snapshot) -> Vec<SizeEstimate> {
    let traffic = snapshot.recent.all_routes();
    let simulated = &snapshot.recent.simulated;
    let Some(actual) = simulated.get(ACTUAL).filter(|_| traffic.requests() > 0) else {
        return Vec::new();
    };
    let all = [traffic.requests(), traffic.sent_bytes().max(1)].map(|it| it as f64);
    let shares = |hits: [f64; 2]| [0, 1].map(|it| (hits[it] / all[it]).clamp(0.0, 1.0));
    let unexplained = traffic.vacancies() as f64 - actual.requests as f64;
    let is_unsure = snapshot.store.evictions > 0 && unexplained.abs() >= UNSURE * all[0];
    let mean_size = actual.bytes as f64 / actual.requests.max(1) as f64;
    let estimates = FACTORS.into_iter().zip(simulated).map(|(factor, other)| {
        let hits = traffic.hits() as f64 + actual.requests as f64 - other.requests as f64;
        let bytes = traffic.cache_bytes as f64 + actual.bytes as f64 - other.bytes as f64;
        let ratios = shares([hits, bytes]);
        let or_else = (is_unsure && factor != FACTORS[ACTUAL])
            .then(|| shares([hits + unexplained, bytes + unexplained * mean_size]));
        SizeEstimate {
            factor,
            capacity: (snapshot.store.capacity as f64 * factor) as u64,
            hit_ratio: ratios[0],
            byte_hit_ratio: ratios[1],
            or_else,
            texts: [0, 1].map(|it| text(ratios[it], or_else.map(|other| other[it]))),
        }
    });
    estimates.collect()
}

fn text(ratio: f64, or_else: Option<f64>) -> String {
    match or_else.filter(|other| (ratio - other).abs() >= 0.01) {
        Some(other) => {
            let [low, high] = [ratio.min(other), ratio.max(other)].map(|it| it * 100.0);
            format!("{low:.0}-{high:.0}%")
        }
        None => percent(Some(ratio)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Summary;
    use crate::metrics::traffic::SimulatedMisses;

    #[test]
    fn an_estimate_is_a_range_where_a_full_cache_does_worse_than_its_miniature() {
        let mut snapshot = Snapshot::default();
        let route = snapshot.recent.routes.entry("site".into()).or_default();
        route.results.insert("miss".into(), 3000);
        route.origin_bytes = 3000;
        let missed = |requests| SimulatedMisses {
            requests,
            bytes: requests,
        };
        snapshot.recent.simulated = [3000, 2000, 500, 500].map(missed).into();
        assert_eq!(size_curve(&snapshot)[2].texts, ["50.0%", "50.0%"]);

        snapshot.store.evictions = 2700;
        let Summary {
            size_curve, advice, ..
        } = Summary::of(&snapshot);
        assert_eq!(size_curve[ACTUAL].texts, ["0.0%", "0.0%"]);
        assert_eq!(size_curve[2].texts, ["50-83%", "50-83%"]);
        assert!(
            advice.len() == 1 && advice[0].cause.contains("unsure"),
            "{advice:?}"
        );
    }
}
