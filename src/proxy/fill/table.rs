//! The fills under way on all workers, by key.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use bytes::Bytes;
use foldhash::HashMap;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::clock::Timestamp;
use crate::policy::{Head, Reason, Vary};
use crate::proxy::body::Content;
use crate::proxy::engine::Engine;
use crate::proxy::entry::cors_variant;
use crate::proxy::failure::Failure;
use crate::proxy::visit::Visit;
use crate::store::{Key, Store, Ticket};

const SHARDS: usize = 64;
const ENDING_COUNTERS: usize = 4096;

pub(in crate::proxy) struct Fill {
    key: Key,
    started: Timestamp,
    pub ticket: Ticket,
    pub verdict: SetOnce<Verdict>,
}

/// What a fill tells its waiters once it has seen the origin's head.
pub(in crate::proxy) enum Verdict {
    Shared(Arc<Arrival>),
    /// The answer, with this status, is for its own client alone.
    Unshared(StatusCode),
    /// The origin confirmed the stored copy, but only for that one client.
    Confirmed,
    Failed(Failure),
    /// The fetch ended without a word: it panicked, or the worker is stopping.
    Abandoned,
}

/// An origin's answer, whose body may still be arriving.
pub(in crate::proxy) struct Arrival {
    pub head: Head,
    pub content: Content,
    pub origin_status: StatusCode,
    pub tags: Vec<Bytes>,
    /// What the answer varies on, and what its request had there.
    pub selection: Option<(Vary, Vec<u8>)>,
    /// Its request's `Origin`, as a key has it.
    site: Option<Vec<u8>>,
}

impl Arrival {
    pub fn new(visit: &Visit, head: Head, content: Content, origin_status: StatusCode) -> Arrival {
        let selection = head.vary().map(|vary| {
            let selected = selected(visit, &vary);
            (vary, selected)
        });
        Arrival {
            tags: head.tags(),
            head,
            content,
            origin_status,
            selection,
            site: site(visit),
        }
    }

    pub fn is_variant_for(&self, visit: &Visit) -> bool {
        (self.selection.as_ref()).is_none_or(|(vary, chosen)| selected(visit, vary) == *chosen)
            && (site(visit) == self.site || self.head.grants_all_sites())
    }
}

fn site(visit: &Visit) -> Option<Vec<u8>> {
    visit.asked.cors.then(|| cors_variant(visit))
}

fn selected(visit: &Visit, vary: &Vary) -> Vec<u8> {
    let mut selected = Vec::new();
    vary.select(&visit.request.headers, &mut selected);
    selected
}

impl Fill {
    /// A purge makes a fill unjoinable at once.
    pub fn is_purged(&self, store: &Store) -> bool {
        let tags = match self.verdict.get() {
            Some(Verdict::Shared(arrival)) => &arrival.tags[..],
            _ => &[],
        };
        store.is_purged(&self.ticket, tags)
    }
}

pub(in crate::proxy) struct Fills {
    shards: [Mutex<HashMap<u64, Arc<Fill>>>; SHARDS],
    /// How many fills have ended, by a hash of their name. A request that missed can so tell
    /// whether the fill that it would have joined ended while it looked.
    endings: Box<[AtomicU32]>,
    hasher: foldhash::fast::RandomState,
    storing: AtomicUsize,
}

impl Default for Fills {
    fn default() -> Fills {
        Fills {
            shards: std::array::from_fn(|_| Mutex::default()),
            endings: (0..ENDING_COUNTERS).map(|_| AtomicU32::new(0)).collect(),
            hasher: Default::default(),
            storing: AtomicUsize::new(0),
        }
    }
}

pub(in crate::proxy) enum Place {
    Waiter(Arc<Fill>),
    Leader(Seat),
    LookAgain,
}

/// One fill, as `top` shows it.
pub struct FillProgress {
    pub key: Key,
    pub started: Timestamp,
    pub received: u64,
    pub length: Option<u64>,
}

impl Fills {
    pub fn endings(&self, name: &[u8]) -> u32 {
        self.ending_counter(name).load(Ordering::Acquire)
    }

    /// `endings` is the count from before the request's lookup.
    pub fn join_or_lead(&self, visit: &Visit, key: &Key, endings: u32) -> Place {
        let mut shard = self.shard(key.hash()).lock();
        if let Some(fill) = shard.get(&key.hash())
            && fill.key.name() == key.name()
            && !fill.is_purged(visit.store())
        {
            return Place::Waiter(fill.clone());
        }
        if self.endings(key.name()) != endings {
            return Place::LookAgain;
        }
        let mut seat = Seat::alone(visit, key);
        seat.listed[0] = Some(key.hash());
        shard.insert(key.hash(), seat.fill.clone());
        Place::Leader(seat)
    }

    /// At most `limit` of them.
    pub fn progress(&self, limit: usize) -> Vec<FillProgress> {
        let mut fills = Vec::new();
        for shard in &self.shards {
            let shard = shard.lock();
            let own = shard
                .iter()
                .filter(|(hash, fill)| **hash == fill.key.hash());
            fills.extend(own.take(limit - fills.len()).map(|(_, fill)| {
                let (received, length) = match fill.verdict.get() {
                    Some(Verdict::Shared(arrival)) => {
                        (arrival.content.received(), arrival.content.length())
                    }
                    _ => (0, None),
                };
                FillProgress {
                    key: fill.key.clone(),
                    started: fill.started,
                    received,
                    length,
                }
            }));
        }
        fills
    }

    /// How many fills are writing to the store.
    pub fn storing(&self) -> usize {
        self.storing.load(Ordering::Relaxed)
    }

    fn shard(&self, hash: u64) -> &Mutex<HashMap<u64, Arc<Fill>>> {
        &self.shards[hash as usize % SHARDS]
    }

    fn ending_counter(&self, name: &[u8]) -> &AtomicU32 {
        &self.endings[self.hasher.hash_one(name) as usize % ENDING_COUNTERS]
    }
}

/// The leader's hold on a fill. However the fill ends, the drop frees the key and the waiters.
pub(in crate::proxy) struct Seat {
    engine: Arc<Engine>,
    pub fill: Arc<Fill>,
    /// Under the key that was looked up, and under the one that the answer's `Vary` gave.
    listed: [Option<u64>; 2],
    storing: bool,
}

impl Seat {
    /// For a fill that nobody waits on.
    pub fn alone(visit: &Visit, key: &Key) -> Seat {
        let fill = Fill {
            key: key.clone(),
            started: visit.now(),
            ticket: visit.store().ticket(key),
            verdict: SetOnce::new(),
        };
        Seat {
            engine: visit.proxy.engine.clone(),
            fill: Arc::new(fill),
            listed: [None; 2],
            storing: false,
        }
    }

    /// Takes one of the `limit` places for fills that store.
    pub fn start_storing(&mut self, limit: usize) -> Result<(), Reason> {
        self.storing = true;
        if self.engine.fills.storing.fetch_add(1, Ordering::Relaxed) < limit {
            Ok(())
        } else {
            Err(Reason::Busy)
        }
    }

    /// Shares the answer with the waiters, and with whoever asks for `key` from now on.
    pub fn share(&mut self, key: &Key, arrival: &Arc<Arrival>) {
        let _ = self.fill.verdict.set(Verdict::Shared(arrival.clone()));
        if self.listed[0] != Some(key.hash()) {
            self.listed[1] = Some(key.hash());
            self.engine
                .fills
                .shard(key.hash())
                .lock()
                .entry(key.hash())
                .or_insert_with(|| self.fill.clone());
        }
    }

    /// Leaves the table first, so that a released waiter does not find this fill again.
    pub fn release(&mut self, verdict: Verdict) {
        let fills = &self.engine.fills;
        for hash in self.listed.iter_mut().filter_map(Option::take) {
            let mut shard = fills.shard(hash).lock();
            fills
                .ending_counter(self.fill.key.name())
                .fetch_add(1, Ordering::Release);
            if shard
                .get(&hash)
                .is_some_and(|listed| Arc::ptr_eq(listed, &self.fill))
            {
                shard.remove(&hash);
            }
        }
        if !self.fill.verdict.initialized() {
            let _ = self.fill.verdict.set(verdict);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.release(Verdict::Abandoned);
        if self.storing {
            self.engine.fills.storing.fetch_sub(1, Ordering::Relaxed);
        }
    }
}
