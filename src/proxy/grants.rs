//! Whom the origin has lately admitted to which version of a private object, in fixed memory that
//! all workers read without a lock. A lost grant costs one more check.
//!
//! A slot is two words. The stamp holds a time and a few bits of the request's fingerprint. The seal
//! is a keyed hash of the whole fingerprint, that time and the `ETag`. Only a seal admits, so a slot
//! that is read while it is written admits nobody.

use std::hash::{BuildHasher, Hasher, RandomState};
use std::net::IpAddr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::request::Parts;

use crate::clock::Timestamp;
use crate::config::HeaderEdits;

/// 262,144 grants in 4 MiB.
const BUCKETS: usize = 1 << 16;
const WAYS: usize = 4;
const TIME_BITS: u32 = 44;

#[derive(Default)]
pub struct Grants {
    /// SipHash, under a secret key that each start makes anew.
    hasher: RandomState,
    /// Made by the first grant.
    buckets: OnceLock<Box<[Bucket]>>,
}

#[derive(Default)]
#[repr(align(64))]
struct Bucket([Slot; WAYS]);

#[derive(Default)]
struct Slot {
    stamp: AtomicU64,
    seal: AtomicU64,
}

/// Stands for everything by which the origin could judge a request, but its range and conditions.
#[derive(Clone, Copy)]
pub struct Fingerprint(u64);

impl Fingerprint {
    fn marks(self, stamp: u64) -> bool {
        stamp >> TIME_BITS == self.0 >> TIME_BITS
    }
}

impl Grants {
    /// `name` is the key's. What `edits` overrides never reaches the origin.
    pub fn fingerprint(
        &self,
        name: &str,
        request: &Parts,
        client: IpAddr,
        edits: &HeaderEdits,
    ) -> Fingerprint {
        let mut hasher = self.hasher.build_hasher();
        let address = match client {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        hasher.write_u128(address.to_bits());
        // No part can hold a line break.
        let mut add = |part: &[u8]| {
            hasher.write(part);
            hasher.write_u8(b'\n');
        };
        for part in [
            request.method.as_str(),
            name,
            request.uri.query().unwrap_or_default(),
        ] {
            add(part.as_bytes());
        }
        for (name, value) in &request.headers {
            if !is_range_or_condition(name.as_str()) && !edits.overrides(name) {
                add(name.as_ref());
                add(value.as_bytes());
            }
        }
        Fingerprint(hasher.finish())
    }

    /// How long ago the origin was asked, if it then admitted this request to this version.
    pub fn age(&self, request: Fingerprint, tag: &[u8], now: Timestamp) -> Option<Duration> {
        self.slots(request).iter().find_map(|slot| {
            let stamp = slot.stamp.load(Relaxed);
            let is_sealed = || slot.seal.load(Relaxed) == self.seal(request, stamp, tag);
            // If the clock has been set back, its age is unknown.
            let age = now.0.checked_sub(time_of(stamp))?;
            (request.marks(stamp) && is_sealed()).then(|| Duration::from_millis(age))
        })
    }

    /// In place of the request's last grant, or else of the oldest in its bucket.
    pub fn remember(&self, request: Fingerprint, tag: &[u8], asked: Timestamp) {
        (self.buckets).get_or_init(|| (0..BUCKETS).map(|_| Bucket::default()).collect());
        self.forget(request);
        let slots = self.slots(request).iter();
        if let Some(slot) = slots.min_by_key(|slot| time_of(slot.stamp.load(Relaxed))) {
            let stamp = request.0 >> TIME_BITS << TIME_BITS | time_of(asked.0);
            slot.seal.store(self.seal(request, stamp, tag), Relaxed);
            slot.stamp.store(stamp, Relaxed);
        }
    }

    pub fn forget(&self, request: Fingerprint) {
        for slot in self.slots(request) {
            if request.marks(slot.stamp.load(Relaxed)) {
                slot.stamp.store(0, Relaxed);
            }
        }
    }

    fn slots(&self, request: Fingerprint) -> &[Slot] {
        (self.buckets.get()).map_or(&[], |all| &all[request.0 as usize % BUCKETS].0)
    }

    fn seal(&self, request: Fingerprint, stamp: u64, tag: &[u8]) -> u64 {
        self.hasher.hash_one((request.0, stamp, tag))
    }
}

fn time_of(stamp: u64) -> u64 {
    stamp % (1 << TIME_BITS)
}

fn is_range_or_condition(name: &str) -> bool {
    matches!(
        name,
        "range"
            | "if-range"
            | "if-match"
            | "if-none-match"
            | "if-modified-since"
            | "if-unmodified-since"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp(1_800_000_000_000);

    fn print(grants: &Grants, user: usize) -> Fingerprint {
        let request = http::Request::get("/a").header("authorization", user);
        let (request, ()) = request.body(()).unwrap().into_parts();
        grants.fingerprint(
            "origin/a",
            &request,
            [192, 0, 2, 1].into(),
            &HeaderEdits::default(),
        )
    }

    #[test]
    fn a_grant_covers_one_request_and_one_version_until_it_is_forgotten() {
        let grants = Grants::default();
        let (ann, later) = (print(&grants, 1), Timestamp(NOW.0 + 5));
        assert_eq!(grants.age(ann, b"1", NOW), None);
        grants.remember(ann, b"1", NOW);
        assert_eq!(grants.age(ann, b"1", later), Some(Duration::from_millis(5)));
        assert_eq!(grants.age(ann, b"2", later), None);
        assert_eq!(grants.age(print(&grants, 2), b"1", later), None);
        assert_eq!(grants.age(ann, b"1", Timestamp(NOW.0 - 1)), None);
        grants.remember(ann, b"2", NOW);
        assert_eq!(grants.age(ann, b"1", later), None);
        grants.forget(ann);
        assert_eq!(grants.age(ann, b"2", later), None);
    }

    #[test]
    fn a_flood_of_grants_displaces_the_oldest_and_invents_none() {
        let grants = Grants::default();
        let print = |number: u64| Fingerprint(grants.hasher.hash_one(number));
        let count = (2 * BUCKETS * WAYS) as u64;
        (0..count).for_each(|it| grants.remember(print(it), b"1", Timestamp(NOW.0 + it)));
        let known = |numbers: std::ops::Range<u64>| {
            let age = |it| grants.age(print(it), b"1", Timestamp(NOW.0 + count));
            numbers.filter_map(age).count()
        };
        assert!(known(count - 1000..count) >= 999);
        assert!(known(0..1000) < 200);
        assert_eq!(known(count..count + 50_000), 0);
    }
}
