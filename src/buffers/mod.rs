//! The one budget of memory that bodies move through: `limits.buffers`.
//!
//! Memory that waits for the disk comes back by itself, so a transfer may wait its turn for it.
//! Memory that waits for a peer may not come back for minutes, so nobody waits for that: when its
//! share is gone, a transfer goes on with [`SMALL`] pieces, which are outside the budget.
//!
//! | Share | For |
//! |---|---|
//! | 3/4 | Reads from the disk, and fills. Fills may take 2/3 of it, and clients may hold half |
//! | 1/8 | Records that wait for the flusher |
//! | 1/8 | The read buffers of connections to origins, which may borrow a little more |

mod memory_limit;
#[cfg(test)]
mod tests;
mod window;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

pub use memory_limit::{default_size, share_of_memory};
pub use window::SendWindow;

use crate::sys::{self, AlignedBuffer, Arena};

pub const DEFAULT_BUDGET: u64 = 64 << 20;
pub const MIN_BUDGET: u64 = 4 << 20;

/// What a transfer may always hold.
pub const SMALL: usize = sys::UNIT;
/// The largest buffer, and so the most that one piece in a client's queue keeps from others.
pub const LARGE: usize = 256 << 10;

/// The most that one read from an origin takes.
pub const LONGEST_READ: usize = 2 * LARGE;

/// While the budget is tight, a transfer whose peer stands still for this long gives memory back.
pub const IDLE_TIME: Duration = Duration::from_millis(50);

pub type Buffer = AlignedBuffer<Option<Charge>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Fill,
    /// Bytes that wait for a client to take them. A read or a fill has paid for them already.
    Client,
    Socket,
}

struct Allowance {
    size: usize,
    free: Semaphore,
}

impl Allowance {
    fn new(size: usize) -> Allowance {
        let free = Semaphore::new(size);
        Allowance { size, free }
    }

    fn free(&self) -> usize {
        self.free.available_permits()
    }
}

pub struct Budget {
    size: usize,
    /// What reads and fills take turns at.
    disk: Allowance,
    fills: Allowance,
    clients: Allowance,
    sockets: Allowance,
    arena: Arc<Arena>,
    waits: AtomicU64,
    disk_wait_micros: AtomicU64,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::new(DEFAULT_BUDGET)
    }
}

impl Budget {
    pub fn new(size: u64) -> Budget {
        let size = size.clamp(MIN_BUDGET, (usize::MAX >> 4) as u64) as usize;
        Budget {
            size,
            disk: Allowance::new(size / 4 * 3),
            fills: Allowance::new(size / 2),
            clients: Allowance::new(size / 8 * 3),
            sockets: Allowance::new(size / 8),
            arena: Arena::new(size),
            waits: AtomicU64::new(0),
            disk_wait_micros: AtomicU64::new(0),
        }
    }

    pub fn size(&self) -> u64 {
        self.size as u64
    }

    /// The store keeps its unwritten records within this.
    pub fn share_for_records(&self) -> u64 {
        self.size() / 8
    }

    /// Without the store's unwritten records.
    pub fn in_use(&self) -> u64 {
        let used = |share: &Allowance| (share.size - share.free()) as u64;
        used(&self.disk) + used(&self.sockets)
    }

    pub fn waits(&self) -> u64 {
        self.waits.load(Relaxed)
    }

    pub fn disk_wait_micros(&self) -> u64 {
        self.disk_wait_micros.load(Relaxed)
    }

    /// Whether transfers should read ahead no further, and give back what they can do without.
    pub fn is_tight(&self) -> bool {
        [&self.disk, &self.fills]
            .iter()
            .any(|share| share.free() < share.size / 4)
    }

    fn shares(&self, purpose: Purpose) -> (&Allowance, Option<&Allowance>) {
        match purpose {
            Purpose::Read => (&self.disk, None),
            Purpose::Fill => (&self.fills, Some(&self.disk)),
            Purpose::Client => (&self.clients, None),
            Purpose::Socket => (&self.sockets, None),
        }
    }

    pub fn free_for(&self, purpose: Purpose) -> usize {
        self.shares(purpose).0.free()
    }

    /// `None` if it would have to wait, or others are waiting.
    pub fn try_charge(self: &Arc<Self>, purpose: Purpose, bytes: usize) -> Option<Charge> {
        let (own, parent) = self.shares(purpose);
        let count = u32::try_from(bytes).ok()?;
        let permit = own.free.try_acquire_many(count).ok()?;
        if let Some(parent) = parent {
            parent.free.try_acquire_many(count).ok()?.forget();
        }
        permit.forget();
        Some(self.charged(purpose, bytes))
    }

    /// Waits its turn for at most `LARGE` bytes to read or fill. The caller sets the deadline.
    pub async fn charge(self: &Arc<Self>, purpose: Purpose, bytes: usize) -> Charge {
        let bytes = bytes.min(LARGE);
        if let Some(charge) = self.try_charge(purpose, bytes) {
            return charge;
        }
        self.waits.fetch_add(1, Relaxed);
        let _timing = (purpose == Purpose::Fill).then(|| self.time_disk_wait());
        let (own, parent) = self.shares(purpose);
        let never_closed = "a share is never closed";
        let permit = own.free.acquire_many(bytes as u32).await;
        if let Some(parent) = parent {
            let permit = parent.free.acquire_many(bytes as u32).await;
            permit.expect(never_closed).forget();
        }
        permit.expect(never_closed).forget();
        self.charged(purpose, bytes)
    }

    /// For an origin connection's read buffer. The larger it is, the more must be left for other
    /// connections. It may also borrow the first quarter of what the disk has.
    pub fn charge_socket(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        let to_leave = self.sockets.size / 2 / (LONGEST_READ / bytes).max(1);
        if self.sockets.free() >= to_leave + bytes {
            return self.try_charge(Purpose::Socket, bytes);
        }
        (self.disk.free() >= self.disk.size / 4 * 3 + bytes)
            .then(|| self.try_charge(Purpose::Read, bytes))?
    }

    fn charged(self: &Arc<Self>, purpose: Purpose, bytes: usize) -> Charge {
        let budget = Arc::clone(self);
        Charge {
            budget,
            purpose,
            bytes,
        }
    }

    /// For memory that its user bounds: a `SMALL` piece, or the store's records.
    pub fn uncharged_buffer(&self, size: usize) -> Buffer {
        self.arena.take(size, None)
    }

    /// Counts the result's life as time for which the disk held a fill back.
    pub fn time_disk_wait(&self) -> DiskWait<'_> {
        DiskWait(self, Instant::now())
    }

    /// Gives the kernel back the memory that has not been used since the last call.
    pub fn trim(&self) {
        self.arena.trim();
    }
}

/// Bytes of the budget, until it drops.
pub struct Charge {
    budget: Arc<Budget>,
    purpose: Purpose,
    bytes: usize,
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The memory that it pays for.
    pub fn into_buffer(self) -> Buffer {
        let arena = Arc::clone(&self.budget.arena);
        arena.take(self.bytes, Some(self))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let (own, parent) = self.budget.shares(self.purpose);
        for share in parent.into_iter().chain([own]) {
            share.free.add_permits(self.bytes);
        }
    }
}

pub struct DiskWait<'a>(&'a Budget, Instant);

impl Drop for DiskWait<'_> {
    fn drop(&mut self) {
        let micros = self.1.elapsed().as_micros() as u64;
        self.0.disk_wait_micros.fetch_add(micros, Relaxed);
    }
}
