//! How long an origin has left every read unanswered, on all workers.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[derive(Default)]
pub struct Silence(Mutex<Unanswered>);

#[derive(Default)]
struct Unanswered {
    count: usize,
    /// Since the first was sent, or since the last answer. `None` while there are none.
    since: Option<Instant>,
}

/// A request that counts until it is dropped.
pub struct Waiting<'a>(&'a Silence);

impl Silence {
    pub fn length(&self) -> Duration {
        (self.0.lock().since).map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn wait(&self) -> Waiting<'_> {
        let mut unanswered = self.0.lock();
        unanswered.count += 1;
        unanswered.since.get_or_insert_with(Instant::now);
        Waiting(self)
    }
}

impl Waiting<'_> {
    pub fn answered(self) {
        self.0.0.lock().since = Some(Instant::now());
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut unanswered = self.0.0.lock();
        unanswered.count -= 1;
        if unanswered.count == 0 {
            unanswered.since = None;
        }
    }
}
