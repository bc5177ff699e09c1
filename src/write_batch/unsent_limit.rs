//! How many bytes the kernel may hold unsent for a client (`TCP_NOTSENT_LOWAT`).
//!
//! A low limit bounds what a slow reader holds. It also wakes the worker for every half of it, which
//! is a third of the cost of a large hit. So a client that empties its socket quickly gets a higher
//! one while it is sent a file, whose pages are in memory anyway.

use std::time::{Duration, Instant};

pub const UNSENT_LIMIT: u32 = 1 << 20;
const FAST_UNSENT_LIMIT: u32 = 4 << 20;
/// A full socket that has room again this soon is being read at 5 MB a second or more.
const QUICK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct UnsentLimit {
    full_since: Option<Instant>,
    is_raised: bool,
    pub was_ever_raised: bool,
}

impl UnsentLimit {
    pub fn note_full(&mut self, now: Instant) {
        self.full_since.get_or_insert(now);
    }

    /// For a write that the socket has taken. Gives the new limit, if it is to change.
    pub fn note_write(&mut self, is_file: bool, now: impl FnOnce() -> Instant) -> Option<u32> {
        let waited = self.full_since.take().map(|since| now() - since);
        let is_raised = is_file && waited.map_or(self.is_raised, |waited| waited < QUICK);
        self.was_ever_raised |= is_raised;
        (std::mem::replace(&mut self.is_raised, is_raised) != is_raised).then_some(
            match is_raised {
                true => FAST_UNSENT_LIMIT,
                false => UNSENT_LIMIT,
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_raised_only_while_a_fast_client_is_sent_a_file() {
        let (mut limit, start) = (UnsentLimit::default(), Instant::now());
        let mut write = |is_file, waited: Option<u64>| {
            waited.inspect(|_| limit.note_full(start));
            limit.note_write(is_file, || start + Duration::from_millis(waited.unwrap()))
        };
        assert_eq!(write(true, None), None);
        assert_eq!(write(true, Some(500)), None);
        assert_eq!(write(false, Some(1)), None);
        assert_eq!(write(true, Some(1)), Some(FAST_UNSENT_LIMIT));
        assert_eq!(write(true, None), None);
        assert_eq!(write(true, Some(500)), Some(UNSENT_LIMIT));
        assert_eq!(write(true, Some(1)), Some(FAST_UNSENT_LIMIT));
        assert_eq!(write(false, None), Some(UNSENT_LIMIT));
    }
}
