//! What was lately learned about URLs, in fixed memory. A lost or false mark costs only speed.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::clock::Timestamp;
use crate::policy::{Reason, RequestDirectives};
use crate::store::Key;

const SLOTS: usize = 1 << 16;
/// A slot holds a mark's hash, then the tick at which it ends (wrapping), then its value.
const TIME_BITS: u32 = 22;
const VALUE_BITS: u32 = 6;
const TICK_MILLIS: u64 = 250;
const LIFE: Duration = Duration::from_secs(120);
const LONGEST_LIFE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Hash)]
pub enum UrlMark<'a> {
    /// The last answer could not be stored, so requests do not queue behind one another.
    /// One user's private answer says nothing about anonymous requests, hence the flag.
    HitForMiss { key: u64, personal: bool },
    /// A validator changed between two ranges. Once, that is an update.
    Changed(&'a str),
    /// The origin's ranges cannot be joined, so the body is fetched whole.
    WholeOnly(&'a str),
    /// An anonymous copy is being fetched, or proved to be of no use.
    Refetched(&'a str),
    /// A body of unknown length outran all its readers, and was given up.
    Abandoned(&'a str),
    /// The origin answered a refresh of this copy with an error: its first, or its second.
    Troubled(u64, u8),
    /// So the copy is not refreshed for now. What one user is told does not pause others, and a soft
    /// purge ends a pause.
    Paused {
        key: u64,
        personal: bool,
        soft_purged: bool,
    },
    /// The stored body is being checked against its digest.
    Checking(&'a str),
    /// A range of this body file ended at this offset, so one that starts there is sequential.
    ReadUpTo(u64, u64),
}

impl UrlMark<'_> {
    pub fn hit_for_miss(key: &Key, directives: &RequestDirectives) -> Self {
        UrlMark::HitForMiss {
            key: key.hash(),
            personal: directives.credentials || directives.cookie,
        }
    }
}

pub struct UrlMarks {
    hasher: foldhash::quality::RandomState,
    slots: Box<[AtomicU64]>,
}

impl Default for UrlMarks {
    fn default() -> UrlMarks {
        UrlMarks {
            hasher: Default::default(),
            slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect(),
        }
    }
}

impl UrlMarks {
    pub fn set(&self, mark: UrlMark, reason: Option<Reason>, now: Timestamp) {
        self.set_for(mark, reason, LIFE, now);
    }

    /// For five minutes at most.
    pub fn set_for(&self, mark: UrlMark, reason: Option<Reason>, life: Duration, now: Timestamp) {
        let (slot, tag) = self.place(mark);
        let value = reason.map_or((1 << VALUE_BITS) - 1, |reason| reason as u64);
        let word = (tag << TIME_BITS | tick(now + life.min(LONGEST_LIFE))) << VALUE_BITS | value;
        // A busy uncacheable URL then writes the shared line once a tick.
        if slot.load(Relaxed) != word {
            slot.store(word, Relaxed);
        }
    }

    pub fn has(&self, mark: UrlMark, now: Timestamp) -> bool {
        self.value(mark, now).is_some()
    }

    pub fn reason(&self, mark: UrlMark, now: Timestamp) -> Option<Reason> {
        <Reason as strum::IntoEnumIterator>::iter().nth(self.value(mark, now)?.into())
    }

    pub fn clear(&self, mark: UrlMark, now: Timestamp) {
        if self.has(mark, now) {
            self.place(mark).0.store(0, Relaxed);
        }
    }

    fn value(&self, mark: UrlMark, now: Timestamp) -> Option<u8> {
        let (slot, tag) = self.place(mark);
        let word = slot.load(Relaxed);
        let left = (word >> VALUE_BITS).wrapping_sub(tick(now)) % (1 << TIME_BITS) * TICK_MILLIS;
        let is_live = (1..=LONGEST_LIFE.as_millis() as u64).contains(&left);
        (word >> (VALUE_BITS + TIME_BITS) == tag && is_live)
            .then_some(word as u8 % (1 << VALUE_BITS))
    }

    fn place(&self, mark: UrlMark) -> (&AtomicU64, u64) {
        let hash = self.hasher.hash_one(mark);
        (
            &self.slots[hash as usize % SLOTS],
            hash >> (VALUE_BITS + TIME_BITS),
        )
    }
}

fn tick(now: Timestamp) -> u64 {
    now.0 / TICK_MILLIS % (1 << TIME_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_keeps_its_reason_and_expires_across_the_wrap() {
        let marks = UrlMarks::default();
        let mark = UrlMark::HitForMiss {
            key: 7,
            personal: false,
        };
        let start = Timestamp(((1 << TIME_BITS) - 20) * TICK_MILLIS);
        marks.set(mark, Some(Reason::Private), start);
        assert_eq!(
            marks.reason(mark, Timestamp(start.0 + 119_000)),
            Some(Reason::Private)
        );
        assert!(!marks.has(mark, Timestamp(start.0 + 120_000)));
        assert!(!marks.has(
            UrlMark::HitForMiss {
                key: 7,
                personal: true
            },
            start
        ));
    }

    #[test]
    fn millions_of_marks_displace_old_ones_and_invent_none() {
        let marks = UrlMarks::default();
        let now = Timestamp(1_000_000);
        (0..2_000_000).for_each(|key| marks.set(UrlMark::ReadUpTo(key, 1), None, now));
        assert!(marks.has(UrlMark::ReadUpTo(1_999_999, 1), now));
        assert!((0..1000).all(|key| !marks.has(UrlMark::ReadUpTo(key, 0), now)));
        assert_eq!(marks.slots.len(), SLOTS);
    }
}
