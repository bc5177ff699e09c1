//! When the next origin request may start: the stated rate, and backing off from a busy origin.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A URL whose `Retry-After` is longer fails instead.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const LEAST_BACKOFF_GAP: Duration = Duration::from_millis(10);
const MOST_BACKOFF_GAP: Duration = Duration::from_secs(1);

pub struct Pace {
    /// Between starts, by `--rate`.
    gap: Duration,
    /// A gap that doubles when the origin says it is busy, and fades with each success.
    backoff_gap: Cell<Duration>,
    next_start: Cell<Instant>,
    paused_until: Cell<Instant>,
}

impl Pace {
    pub fn new(gap: Duration, now: Instant) -> Pace {
        Pace {
            gap,
            backoff_gap: Cell::default(),
            next_start: Cell::new(now),
            paused_until: Cell::new(now),
        }
    }

    pub async fn turn(&self) {
        loop {
            let now = Instant::now();
            let start = self.book(now);
            if start > now {
                sleep_until(start).await;
            }
            // If a pause began during the wait, this start time no longer holds.
            if self.paused_until.get() <= start {
                return;
            }
        }
    }

    fn book(&self, now: Instant) -> Instant {
        let start = now.max(self.next_start.get());
        self.next_start
            .set(start + self.gap.max(self.backoff_gap.get()));
        start
    }

    pub fn succeeded(&self) {
        let faded = self.backoff_gap.get() * 49 / 50;
        self.backoff_gap.set(if faded < LEAST_BACKOFF_GAP / 10 {
            Duration::ZERO
        } else {
            faded
        });
    }

    /// Whether a URL that found the origin busy gets another turn. If so, a pause comes first.
    pub fn allows_retry(&self, attempt: u32, retry_after: Option<Duration>) -> bool {
        let is_worth_it = attempt + 1 < ATTEMPTS && retry_after <= Some(LONGEST_PAUSE);
        if is_worth_it {
            self.back_off(attempt, retry_after, Instant::now());
        }
        is_worth_it
    }

    /// Holds back every request, for `retry_after` or for a time that doubles with a URL's `attempt`s.
    fn back_off(&self, attempt: u32, retry_after: Option<Duration>, now: Instant) {
        // Requests that were in flight together count as one sign that the origin is busy.
        if now >= self.paused_until.get() {
            self.backoff_gap
                .update(|backoff_gap| (backoff_gap * 2).clamp(LEAST_BACKOFF_GAP, MOST_BACKOFF_GAP));
        }
        let pause = retry_after
            .unwrap_or_default()
            .max(FIRST_PAUSE * (1 << attempt));
        self.paused_until.update(|until| until.max(now + pause));
        self.next_start.update(|start| start.max(now + pause));
    }

    pub fn is_paused(&self) -> bool {
        Instant::now() < self.paused_until.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    #[test]
    fn a_rate_spaces_the_starts_and_saves_up_no_burst() {
        let now = Instant::now();
        let pace = Pace::new(millis(100), now);
        assert_eq!(
            [0; 3].map(|_| pace.book(now) - now),
            [0, 100, 200].map(millis)
        );
        let later = now + millis(5000);
        assert_eq!(
            [0; 2].map(|_| pace.book(later) - later),
            [0, 100].map(millis)
        );
    }

    #[test]
    fn a_busy_origin_gets_its_pause_then_a_slow_start_that_fades() {
        let now = Instant::now();
        let pace = Pace::new(Duration::ZERO, now);
        pace.back_off(0, Some(millis(2000)), now);
        pace.back_off(0, None, now + millis(1));
        assert_eq!(
            [0; 2].map(|_| pace.book(now) - now),
            [2000, 2010].map(millis)
        );

        let now = now + millis(3000);
        pace.back_off(2, None, now);
        assert_eq!(
            [0; 2].map(|_| pace.book(now) - now),
            [1000, 1020].map(millis)
        );

        (0..200).for_each(|_| pace.succeeded());
        assert_eq!(pace.book(now), pace.book(now));
    }
}
