//! Whether an origin is failing now, and since when, as all workers have found it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;

use super::OriginError;
use crate::clock::Timestamp;
use crate::metrics::Outage;

/// This many failures in a row are an outage. An origin with this many separate runs of failures
/// within [`LATELY`] is unsteady.
const SEVERAL: usize = 3;
const LATELY: Duration = Duration::from_secs(60);
/// An outage that no request has confirmed for this long is no longer known to be one.
const FORGOTTEN: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Health {
    /// Lets the usual answer pass without the lock.
    is_failing: AtomicBool,
    failures: Mutex<Failures>,
}

#[derive(Default)]
struct Failures {
    /// Since the last good answer.
    run: Option<Outage>,
    /// The last of them was a 5xx, which one bad URL can cause.
    was_answered: bool,
    /// When the latest runs began, oldest first.
    starts: VecDeque<Timestamp>,
}

impl Health {
    pub fn answered(&self, status: StatusCode, now: impl FnOnce() -> Timestamp) {
        if status.is_server_error() {
            self.note(status.as_str(), format!("it answers {status}"), true, now());
        } else if self.is_failing.load(Relaxed) {
            let mut failures = self.failures.lock();
            failures.run = None;
            self.is_failing.store(false, Relaxed);
        }
    }

    pub fn failed(&self, error: &OriginError, now: Timestamp) {
        if error.status().is_server_error() {
            self.note(error.word(), error.to_string(), false, now);
        }
    }

    fn note(&self, error: &str, cause: String, was_answered: bool, now: Timestamp) {
        let mut failures = self.failures.lock();
        let earlier = failures.run.take().map(|run| (run.since, run.failures));
        if earlier.is_none() {
            if failures.starts.len() == SEVERAL {
                failures.starts.pop_front();
            }
            failures.starts.push_back(now);
        }
        let (since, count) = earlier.unwrap_or((now.0, 0));
        failures.was_answered = was_answered;
        failures.run = Some(Outage {
            since,
            last: now.0,
            failures: count + 1,
            error: error.to_owned(),
            cause,
        });
        self.is_failing.store(true, Relaxed);
    }

    pub fn outage(&self, now: Timestamp) -> Option<Outage> {
        let failures = self.failures.lock();
        failures.run.clone().filter(|run| {
            let quiet = now.since(Timestamp(run.last));
            match run.failures >= SEVERAL as u64 {
                true => quiet < FORGOTTEN,
                false => quiet < LATELY && !failures.was_answered,
            }
        })
    }

    /// Whether it keeps failing between good answers.
    pub fn is_unsteady(&self, now: Timestamp) -> bool {
        let starts = &self.failures.lock().starts;
        starts.len() == SEVERAL && now.since(starts[0]) < LATELY
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_lasts_from_the_first_failure_to_the_next_good_answer() {
        let health = Health::default();
        for millis in [1000, 2000, 3000] {
            health.failed(&OriginError::Timeout, Timestamp(millis));
        }
        let outage = health.outage(Timestamp(600_000)).unwrap();
        assert_eq!(
            (outage.since, outage.last, outage.failures),
            (1000, 3000, 3)
        );
        health.answered(StatusCode::NOT_FOUND, || Timestamp(4000));
        assert!(health.outage(Timestamp(4000)).is_none() && !health.is_unsteady(Timestamp(4000)));
    }

    #[test]
    fn lone_errors_are_no_outage_but_several_are_unsteadiness() {
        let (health, now) = (Health::default(), Timestamp(1000));
        for _ in 0..SEVERAL {
            assert!(!health.is_unsteady(now));
            health.failed(&OriginError::Upload, now);
            health.answered(StatusCode::INTERNAL_SERVER_ERROR, || now);
            assert!(health.outage(now).is_none());
            health.answered(StatusCode::OK, || now);
        }
        assert!(health.is_unsteady(now) && !health.is_unsteady(now + LATELY));
    }
}
