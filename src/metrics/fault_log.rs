//! Dates each fault, and keeps it for an hour after it ends.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::Snapshot;
use super::faults::{Fault, baseline, detect};

/// Counts are compared with the look that was taken this long ago.
const WINDOW_SECONDS: f64 = 60.0;
const STEP_SECONDS: f64 = 10.0;
/// A fault that returns this soon is still the same one.
const RELAPSE_MILLIS: u64 = 60_000;
const KEPT_MILLIS: u64 = 3_600_000;
const MOST_ENDED: usize = 20;

pub struct FaultLog {
    /// Oldest first, and never empty.
    looks: VecDeque<Snapshot>,
    /// The current ones, then those that are over, the latest first.
    faults: Vec<Fault>,
}

impl Default for FaultLog {
    fn default() -> FaultLog {
        FaultLog {
            looks: [Snapshot::default()].into(),
            faults: Vec::new(),
        }
    }
}

impl FaultLog {
    /// Fills in the snapshot's `faults`. Call it every few seconds.
    pub fn update(&mut self, snapshot: &mut Snapshot) {
        self.move_window(snapshot);
        let now = snapshot.time;
        let mut current = detect(snapshot, &self.looks[0]);
        let mut ended = std::mem::take(&mut self.faults);
        for fault in &mut current {
            let is_same = |old: &Fault| (&old.kind, &old.place) == (&fault.kind, &fault.place);
            let is_recent = |old: &Fault| old.until.is_none_or(|it| now < it + RELAPSE_MILLIS);
            let old = ended.iter().position(|old| is_same(old) && is_recent(old));
            let old = old.map(|at| ended.remove(at));
            let since = old.as_ref().map_or(now, |old| old.since);
            fault.worst = fault.worst.take().max(old.and_then(|old| old.worst));
            if fault.since == 0 {
                fault.since = since;
            }
        }
        ended.retain_mut(|fault| {
            if let Some((_, finding)) = &fault.worst {
                fault.finding.clone_from(finding);
            }
            now < *fault.until.get_or_insert(now) + KEPT_MILLIS
        });
        ended.sort_by_key(|fault| Reverse(fault.until));
        current.extend(ended.into_iter().take(MOST_ENDED));
        snapshot.faults.clone_from(&current);
        self.faults = current;
    }

    fn move_window(&mut self, snapshot: &Snapshot) {
        let age = |look: &Snapshot| snapshot.uptime_seconds - look.uptime_seconds;
        while self
            .looks
            .get(1)
            .is_some_and(|it| age(it) >= WINDOW_SECONDS)
        {
            self.looks.pop_front();
        }
        if self.looks.back().is_some_and(|it| age(it) >= STEP_SECONDS) {
            self.looks.push_back(baseline(snapshot));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The faults at each look, five seconds apart.
    fn watch(seconds: u64, set: impl Fn(u64, &mut Snapshot)) -> Vec<Vec<Fault>> {
        let (mut log, mut snapshot) = (FaultLog::default(), Snapshot::default());
        let look = |second: u64| {
            (snapshot.time, snapshot.uptime_seconds) = (second * 1000, second as f64);
            set(second, &mut snapshot);
            log.update(&mut snapshot);
            snapshot.faults.clone()
        };
        (0..=seconds).step_by(5).map(look).collect()
    }

    #[test]
    fn a_count_is_a_fault_while_it_rises_and_is_then_remembered_for_an_hour() {
        let looks = watch(4000, |second, it| {
            it.store.disk_errors = second.clamp(95, 200) - 95;
        });
        let at =
            |second: usize| Vec::from_iter(looks[second / 5].iter().map(|it| (it.since, it.until)));
        assert_eq!(at(95), []);
        assert_eq!(at(255), [(100_000, None)]);
        assert_eq!(at(3855), [(100_000, Some(260_000))]);
        assert_eq!(at(3860), []);
        assert!(looks[100][0].finding.ends_with("up to 65 in a minute."));
    }

    #[test]
    fn a_few_stray_requests_are_no_fault_but_one_refused_client_is() {
        let kinds = |limit: &str, refused: u64| {
            let looks = watch(0, |_, it| {
                let route = it.total.routes.entry("site".into()).or_default();
                route.results.insert("hit".into(), 1000);
                it.total.refused.insert(limit.into(), refused);
            });
            Vec::from_iter(looks[0].iter().map(|it| it.kind.clone()))
        };
        assert!(kinds("no_route", 10).is_empty() && kinds("address_denied", 900).is_empty());
        assert_eq!(kinds("no_route", 100), ["bad_requests"]);
        assert_eq!(kinds("connections", 1), ["limit"]);
    }
}
