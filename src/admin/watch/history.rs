//! The last hour in five-second steps, so that the dashboard's charts are full when it opens.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;

use crate::metrics::{FaultLog, Figures, Rates, RouteTraffic, Snapshot};

pub const STEP: Duration = Duration::from_secs(5);
const POINTS: usize = (3600 / STEP.as_secs()) as usize;

#[derive(Serialize)]
pub struct Point {
    /// Milliseconds since the Unix epoch, at the step's end.
    time: u64,
    #[serde(flatten)]
    rates: Rates,
    /// Requests and connections turned away.
    refused: u64,
}

#[derive(Default)]
pub struct History {
    pub faults: FaultLog,
    points: VecDeque<Point>,
    last_refused: u64,
    last_traffic: RouteTraffic,
    last_uptime: f64,
}

impl History {
    pub fn record(&mut self, snapshot: &Snapshot) {
        let (time, refusals) = (snapshot.time, snapshot.total.refusals());
        let refused = refusals.since(&std::mem::replace(&mut self.last_refused, refusals));
        let traffic = snapshot.total.all_routes();
        let seconds = snapshot.uptime_seconds - self.last_uptime;
        let rates = Rates::of(&traffic.since(&self.last_traffic), seconds);
        (self.last_traffic, self.last_uptime) = (traffic, snapshot.uptime_seconds);
        // The wall clock can step back, and a chart's time cannot.
        self.points.retain(|point| point.time < time);
        if self.points.len() == POINTS {
            self.points.pop_front();
        }
        self.points.push_back(Point {
            time,
            rates,
            refused,
        });
    }

    pub fn after(&self, time: u64) -> Vec<&Point> {
        self.points
            .iter()
            .filter(|point| point.time > time)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_of_differences_is_kept() {
        let mut history = History::default();
        let mut snapshot = Snapshot::default();
        for step in 1..=1000 {
            snapshot.uptime_seconds = step as f64 * 5.0;
            snapshot
                .total
                .routes
                .entry("site".into())
                .or_default()
                .cache_bytes += step;
            snapshot.time = step * 5000;
            history.record(&snapshot);
        }
        assert_eq!(history.after(0).len(), 720);
        let [last] = history.after(999 * 5000)[..] else {
            panic!("not one point")
        };
        assert_eq!((last.rates.cache_bytes, last.rates.seconds), (1000, 5.0));
    }
}
