//! Sequence numbers, and the fills in flight that hold them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;

use super::key::Key;

const SHARDS: usize = 64;

struct ActiveTicket {
    canonical_hash: u64,
    sequence: u64,
    /// The keys under which a later fill has already stored. The index has no room for sequence
    /// numbers, so this is how the higher one wins.
    overtaken: Vec<u64>,
}

pub(super) struct Tickets {
    /// Numbers both records and files.
    next: AtomicU64,
    active: [Mutex<Vec<ActiveTicket>>; SHARDS],
}

impl Tickets {
    pub fn new(first: u64) -> Tickets {
        Tickets {
            next: AtomicU64::new(first),
            active: std::array::from_fn(|_| Mutex::default()),
        }
    }

    /// The first of `count` numbers that have never been used.
    pub fn take_numbers(&self, count: u64) -> u64 {
        self.next.fetch_add(count, SeqCst)
    }

    pub fn next_number(&self) -> u64 {
        self.next.load(SeqCst)
    }

    pub fn issue(self: &Arc<Self>, key: &Key) -> Ticket {
        // Numbered under the lock, so that whoever holds a later number finds this ticket.
        let mut active = self.shard(key.canonical_hash()).lock();
        let sequence = self.take_numbers(1);
        active.push(ActiveTicket {
            canonical_hash: key.canonical_hash(),
            sequence,
            overtaken: Vec::new(),
        });
        Ticket {
            key: key.clone(),
            sequence,
            tickets: Arc::clone(self),
        }
    }

    pub fn has_issued(self: &Arc<Self>, ticket: &Ticket) -> bool {
        Arc::ptr_eq(self, &ticket.tickets)
    }

    pub fn is_overtaken(&self, ticket: &Ticket, key: &Key) -> bool {
        let active = self.shard(key.canonical_hash()).lock();
        let own = active
            .iter()
            .find(|other| other.sequence == ticket.sequence);
        own.is_some_and(|other| other.overtaken.contains(&key.hash()))
    }

    pub fn overtake(&self, ticket: &Ticket, key: &Key) {
        for other in self.shard(key.canonical_hash()).lock().iter_mut() {
            let is_behind =
                other.canonical_hash == key.canonical_hash() && other.sequence < ticket.sequence;
            if is_behind && !other.overtaken.contains(&key.hash()) {
                other.overtaken.push(key.hash());
            }
        }
    }

    /// The lowest number in flight.
    pub fn oldest(&self) -> Option<u64> {
        let oldest = |shard: &Mutex<Vec<ActiveTicket>>| Some(shard.lock().first()?.sequence);
        self.active.iter().filter_map(oldest).min()
    }

    pub fn oldest_for(&self, canonical_hash: u64) -> Option<u64> {
        let active = self.shard(canonical_hash).lock();
        let oldest = active
            .iter()
            .find(|other| other.canonical_hash == canonical_hash);
        oldest.map(|other| other.sequence)
    }

    fn shard(&self, canonical_hash: u64) -> &Mutex<Vec<ActiveTicket>> {
        &self.active[canonical_hash as usize % SHARDS]
    }
}

/// A fill's sequence number, taken when its origin request starts. Purges that come later stay in
/// force against it for as long as it lives. It is good for any variant of its name.
pub struct Ticket {
    pub(super) key: Key,
    sequence: u64,
    tickets: Arc<Tickets>,
}

impl Ticket {
    pub fn sequence(&self) -> u64 {
        self.sequence
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut active = self.tickets.shard(self.key.canonical_hash()).lock();
        if let Ok(place) = active.binary_search_by_key(&self.sequence, |other| other.sequence) {
            active.remove(place);
        }
    }
}
