//! What was lately learned about URLs, in fixed memory. A lost or false hint costs only speed.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::clock::Timestamp;
use crate::policy::{Asked, Reason};

const SLOTS: usize = 1 << 16;
/// A slot holds a hint's hash, then the second at which it was set (wrapping), then its value.
const TIME_BITS: u32 = 20;
const VALUE_BITS: u32 = 8;
const LIFE_SECONDS: u64 = 120;

#[derive(Clone, Copy, Hash)]
pub(super) enum Hint<'a> {
    /// The last answer could not be stored, so requests do not queue behind one another.
    /// One user's private answer says nothing about anonymous requests, hence the flag.
    Unstorable { key: u64, personal: bool },
    /// A validator changed between two ranges. Once, that is an update.
    Changed(&'a str),
    /// The origin's ranges cannot be joined, so the body is fetched whole.
    WholeOnly(&'a str),
    /// An anonymous copy is being fetched, or proved to be of no use.
    Refetched(&'a str),
    /// The body file with this id has been found out of date.
    Outdated(u64),
    /// A range of this body file ended at this offset, so one that starts there is sequential.
    ReadUpTo(u64, u64),
}

impl Hint<'_> {
    pub fn unstorable(key: u64, asked: &Asked) -> Self {
        Hint::Unstorable {
            key,
            personal: asked.credentials || asked.cookie,
        }
    }
}

pub(super) struct Hints {
    hasher: foldhash::quality::RandomState,
    slots: Box<[AtomicU64]>,
}

impl Default for Hints {
    fn default() -> Hints {
        Hints {
            hasher: Default::default(),
            slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect(),
        }
    }
}

impl Hints {
    pub fn set(&self, hint: Hint, reason: Option<Reason>, now: Timestamp) {
        let (slot, tag) = self.place(hint);
        let value = reason.map_or(u64::from(u8::MAX), |reason| reason as u64);
        let word = (tag << TIME_BITS | second(now)) << VALUE_BITS | value;
        // A busy uncacheable URL then writes the shared line once a second.
        if slot.load(Relaxed) != word {
            slot.store(word, Relaxed);
        }
    }

    pub fn has(&self, hint: Hint, now: Timestamp) -> bool {
        self.value(hint, now).is_some()
    }

    pub fn reason(&self, hint: Hint, now: Timestamp) -> Option<Reason> {
        <Reason as strum::IntoEnumIterator>::iter().nth(self.value(hint, now)?.into())
    }

    pub fn clear(&self, hint: Hint, now: Timestamp) {
        if self.has(hint, now) {
            self.place(hint).0.store(0, Relaxed);
        }
    }

    fn value(&self, hint: Hint, now: Timestamp) -> Option<u8> {
        let (slot, tag) = self.place(hint);
        let word = slot.load(Relaxed);
        let age = second(now).wrapping_sub(word >> VALUE_BITS) % (1 << TIME_BITS);
        (word >> (VALUE_BITS + TIME_BITS) == tag && age < LIFE_SECONDS).then_some(word as u8)
    }

    fn place(&self, hint: Hint) -> (&AtomicU64, u64) {
        let hash = self.hasher.hash_one(hint);
        (
            &self.slots[hash as usize % SLOTS],
            hash >> (VALUE_BITS + TIME_BITS),
        )
    }
}

fn second(now: Timestamp) -> u64 {
    now.0 / 1000 % (1 << TIME_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_keeps_its_reason_and_expires_across_the_wrap() {
        let hints = Hints::default();
        let hint = Hint::Unstorable {
            key: 7,
            personal: false,
        };
        let start = Timestamp(((1 << TIME_BITS) - 5) * 1000);
        hints.set(hint, Some(Reason::Private), start);
        assert_eq!(
            hints.reason(hint, Timestamp(start.0 + 119_000)),
            Some(Reason::Private)
        );
        assert!(!hints.has(hint, Timestamp(start.0 + 120_000)));
        assert!(!hints.has(
            Hint::Unstorable {
                key: 7,
                personal: true
            },
            start
        ));
    }

    #[test]
    fn millions_of_hints_displace_old_ones_and_invent_none() {
        let hints = Hints::default();
        let now = Timestamp(1_000_000);
        (0..2_000_000).for_each(|key| hints.set(Hint::Outdated(key), None, now));
        assert!(hints.has(Hint::Outdated(1_999_999), now));
        assert!((0..1000).all(|key| !hints.has(Hint::ReadUpTo(key, 0), now)));
        assert_eq!(hints.slots.len(), SLOTS);
    }
}
