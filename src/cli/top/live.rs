//! What `top` remembers between polls.

use std::collections::VecDeque;

use crate::cli::stats::Poll;
use crate::cli::stats::sections::Ranking;
use crate::metrics::{Figures, Rates, RouteTraffic, Snapshot};

/// Wider than any terminal.
const KEPT: usize = 500;

#[derive(Default)]
pub struct Live {
    /// The last poll that any node answered.
    pub snapshot: Snapshot,
    /// Why nodes did not answer the last poll.
    pub failures: Vec<String>,
    pub is_gone: bool,
    pub ranking: Ranking,
    /// The traffic between polls, oldest first.
    pub steps: VecDeque<Rates>,
    /// Each node's uptime and totals at the poll before.
    previous: Vec<Option<(f64, RouteTraffic)>>,
}

impl Live {
    pub fn update(&mut self, poll: &Poll) {
        let totals = poll.0.iter().map(|node| {
            let snapshot = node.as_ref().ok()?;
            Some((snapshot.uptime_seconds, snapshot.total.all_routes()))
        });
        let current: Vec<_> = totals.collect();
        // Node by node, so that one which leaves, joins or restarts makes no spike.
        let (mut seconds, mut traffic) = (0.0, RouteTraffic::default());
        for pair in current.iter().zip(&self.previous) {
            if let (Some((now, total)), Some((then, earlier))) = pair
                && now > then
            {
                seconds = f64::max(seconds, now - then);
                traffic.add(&total.since(earlier));
            }
        }
        if self.steps.len() == KEPT {
            self.steps.pop_front();
        }
        self.steps.push_back(Rates::of(&traffic, seconds));
        self.previous = current;
        self.failures = poll.failures();
        let sum = poll.sum();
        self.is_gone = sum.nodes == 0;
        if !self.is_gone {
            self.snapshot = sum;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(uptime_seconds: f64, cache_bytes: u64) -> Result<Snapshot, String> {
        let mut snapshot = Snapshot {
            nodes: 1,
            uptime_seconds,
            ..Snapshot::default()
        };
        snapshot
            .total
            .routes
            .entry("site".into())
            .or_default()
            .cache_bytes = cache_bytes;
        Ok(snapshot)
    }

    #[test]
    fn a_node_that_leaves_and_returns_makes_no_spike() {
        let mut live = Live::default();
        live.update(&Poll(vec![node(10.0, 100), node(10.0, 5000)]));
        live.update(&Poll(vec![node(11.0, 110), Err("down".into())]));
        assert_eq!((live.failures.len(), live.is_gone), (1, false));
        live.update(&Poll(vec![node(12.0, 120), node(12.0, 9000)]));
        live.update(&Poll(vec![node(13.0, 130), node(13.0, 9005)]));
        let sent: Vec<u64> = live.steps.iter().map(|step| step.sent_bytes).collect();
        assert_eq!(sent, [0, 10, 10, 15]);
    }
}
