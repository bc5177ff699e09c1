//! The cache lock: of the requests for one key, on all workers, one fetches and the others wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use foldhash::HashMap;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::content::InFlight;
use super::error::CacheError;
use crate::clock::Timestamp;
use crate::policy::{Reason, Requester};
use crate::store::{Key, Placed, Store, Ticket};

const SHARDS: usize = 64;

pub struct CacheLock {
    key: Key,
    pub started: Timestamp,
    pub(super) ticket: Ticket,
    pub outcome: SetOnce<FetchOutcome>,
}

/// What a fetch tells its waiters once it has seen the origin's head.
pub enum FetchOutcome {
    Shared(Arc<InFlight>),
    /// The answer, with this status, is for its own client alone.
    Unshared(StatusCode, Reason),
    /// The origin refused this requester. It may admit another.
    Refused(Requester),
    /// The origin confirmed the stored copy, but only for that one client.
    Confirmed,
    Failed(CacheError),
    /// The fetch ended without a word: it panicked, or the worker is stopping.
    Abandoned,
}

impl CacheLock {
    pub fn in_flight(&self) -> Option<&Arc<InFlight>> {
        match self.outcome.get()? {
            FetchOutcome::Shared(in_flight) => Some(in_flight),
            _ => None,
        }
    }

    /// After a purge, nobody may join it.
    pub fn is_purged(&self, store: &Store) -> bool {
        store.is_purged(&self.ticket, self.in_flight().map_or(&[], |it| &it.tags))
    }
}

pub struct LockTable {
    shards: [Mutex<HashMap<u64, Arc<CacheLock>>>; SHARDS],
    storing: AtomicUsize,
    /// When a fill was last refused for `limits.fills`.
    was_full: AtomicU64,
}

impl Default for LockTable {
    fn default() -> LockTable {
        LockTable {
            shards: std::array::from_fn(|_| Mutex::default()),
            storing: AtomicUsize::new(0),
            was_full: AtomicU64::new(0),
        }
    }
}

pub enum Turn {
    Wait(Arc<CacheLock>),
    Fetch(WritePermit),
}

/// One fill, as `top` shows it.
pub struct FillProgress {
    pub key: Key,
    pub started: Timestamp,
    pub received: u64,
    pub length: Option<u64>,
}

impl LockTable {
    pub fn lock(self: &Arc<Self>, placed: &Placed, key: &Key, now: Timestamp) -> Turn {
        let mut shard = self.shard(key.hash()).lock();
        if let Some(lock) = shard.get(&key.hash())
            && lock.key.name() == key.name()
            && !lock.is_purged(&placed.store)
        {
            return Turn::Wait(lock.clone());
        }
        let mut permit = self.permit(placed, key, now);
        permit.listed[0] = Some(key.hash());
        shard.insert(key.hash(), permit.lock.clone());
        Turn::Fetch(permit)
    }

    /// For a fetch that nobody waits on.
    pub fn permit(self: &Arc<Self>, placed: &Placed, key: &Key, now: Timestamp) -> WritePermit {
        let lock = CacheLock {
            key: key.clone(),
            started: now,
            ticket: placed.ticket(key),
            outcome: SetOnce::new(),
        };
        WritePermit {
            table: self.clone(),
            lock: Arc::new(lock),
            listed: [None; 2],
            is_storing: false,
        }
    }

    /// At most `limit` of the fills under way.
    pub fn progress(&self, limit: usize) -> Vec<FillProgress> {
        let mut fills = Vec::new();
        for shard in &self.shards {
            let shard = shard.lock();
            let own = (shard.iter()).filter(|(hash, lock)| **hash == lock.key.hash());
            fills.extend(own.take(limit - fills.len()).map(|(_, lock)| {
                let content = lock.in_flight().map(|in_flight| &in_flight.content);
                FillProgress {
                    key: lock.key.clone(),
                    started: lock.started,
                    received: (content.and_then(|it| it.stream())).map_or(0, |it| it.received()),
                    length: content.and_then(|content| content.length()),
                }
            }));
        }
        fills
    }

    /// How many fills are writing to the store.
    pub fn storing(&self) -> usize {
        self.storing.load(Ordering::Relaxed)
    }

    pub(super) fn was_full_lately(&self, now: Timestamp) -> bool {
        now.since(Timestamp(self.was_full.load(Ordering::Relaxed)))
            .as_secs()
            == 0
    }

    fn shard(&self, hash: u64) -> &Mutex<HashMap<u64, Arc<CacheLock>>> {
        &self.shards[hash as usize % SHARDS]
    }
}

/// The right to store a key's response. However the fetch ends, dropping it frees the waiters.
pub struct WritePermit {
    table: Arc<LockTable>,
    pub(super) lock: Arc<CacheLock>,
    /// Under the key that was looked up, and under the one that the answer's `Vary` gave.
    listed: [Option<u64>; 2],
    is_storing: bool,
}

impl WritePermit {
    /// Counts it among the fills that store. False if there were `limit` already.
    pub(super) fn start_storing(&mut self, limit: usize, now: Timestamp) -> bool {
        self.is_storing = true;
        let has_room = self.table.storing.fetch_add(1, Ordering::Relaxed) < limit;
        if !has_room {
            self.table.was_full.store(now.0, Ordering::Relaxed);
        }
        has_room
    }

    /// Shares the answer with the waiters, and with whoever asks for `key` from now on.
    pub(super) fn share(&mut self, key: &Key, in_flight: &Arc<InFlight>) {
        let _ = (self.lock.outcome).set(FetchOutcome::Shared(in_flight.clone()));
        self.list(key);
    }

    /// Has requests for `key`, under which the answer is to be stored, wait for this fetch too.
    pub(super) fn list(&mut self, key: &Key) {
        if self.listed[0] != Some(key.hash()) {
            self.listed[1] = Some(key.hash());
            let mut shard = self.table.shard(key.hash()).lock();
            shard.entry(key.hash()).or_insert_with(|| self.lock.clone());
        }
    }

    /// Leaves the table first, so that a released waiter does not find this lock again.
    pub fn release(&mut self, outcome: FetchOutcome) {
        for hash in self.listed.iter_mut().filter_map(Option::take) {
            let mut shard = self.table.shard(hash).lock();
            if (shard.get(&hash)).is_some_and(|listed| Arc::ptr_eq(listed, &self.lock)) {
                shard.remove(&hash);
            }
        }
        if !self.lock.outcome.initialized() {
            let _ = self.lock.outcome.set(outcome);
        }
    }
}

impl Drop for WritePermit {
    fn drop(&mut self) {
        self.release(FetchOutcome::Abandoned);
        if self.is_storing {
            self.table.storing.fetch_sub(1, Ordering::Relaxed);
        }
    }
}
