//! Durations counted into fixed buckets.

use std::time::Duration;

use super::counter::Counter;
use super::figures::figures;

/// Upper bounds, in microseconds, for times to the first byte.
pub(super) const LATENCY_BOUNDS: [u64; 15] = [
    100, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000,
];

figures! {
    pub struct Histogram {
        /// One count a bound, not cumulative, and a last for all that is larger.
        pub counts: Vec<u64>,
        /// In the unit of the bounds.
        pub sum: u64,
    }
}

impl Histogram {
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The latency in seconds under which `share` of the observations lie, interpolated within
    /// its bucket as Prometheus does.
    pub(super) fn latency_quantile(&self, share: f64) -> Option<f64> {
        let mut rank = share * self.count() as f64;
        let mut lower = 0.0;
        for (&count, bound) in self.counts.iter().zip(LATENCY_BOUNDS) {
            let upper = bound as f64 / 1e6;
            if count > 0 && rank <= count as f64 {
                return Some(lower + (upper - lower) * rank / count as f64);
            }
            rank -= count as f64;
            lower = upper;
        }
        (self.count() > 0).then_some(lower)
    }
}

/// One worker's latency histogram.
#[derive(Default)]
pub(super) struct Latencies {
    counts: [Counter; LATENCY_BOUNDS.len() + 1],
    sum: Counter,
}

impl Latencies {
    #[inline]
    pub fn observe(&self, time: Duration) {
        let micros = time.as_micros() as u64;
        let bucket = LATENCY_BOUNDS.iter().position(|&bound| micros <= bound);
        self.counts[bucket.unwrap_or(LATENCY_BOUNDS.len())].add(1);
        self.sum.add(micros);
    }

    pub fn read(&self) -> Histogram {
        Histogram {
            counts: self.counts.iter().map(Counter::get).collect(),
            sum: self.sum.get(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate_within_a_bucket_and_stop_at_the_last_bound() {
        let latencies = Latencies::default();
        assert_eq!(latencies.read().latency_quantile(0.5), None);
        for millis in [60, 70, 80, 60_000] {
            latencies.observe(Duration::from_millis(millis));
        }
        let histogram = latencies.read();
        assert!((histogram.latency_quantile(0.375).unwrap() - 0.075).abs() < 1e-9);
        assert_eq!(histogram.latency_quantile(0.99), Some(10.0));
        assert_eq!(histogram.sum, 60_210_000);
    }
}
