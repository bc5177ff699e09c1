//! Keys that were evicted or turned away, in 16 bits each.
//!
//! ```text
//! | fingerprint 11 | queue | epoch 4 |
//! ```

use super::Queue;

const MIN_CELLS: usize = 1024;
pub const EPOCHS_KEPT: u8 = 1 << 4;
const GHOST_BITS: u32 = 5;

/// Which queue dropped a key, and when.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ghost(u8);

impl Ghost {
    pub fn new(queue: Queue, epoch: u8) -> Ghost {
        Ghost(queue as u8 * EPOCHS_KEPT + epoch % EPOCHS_KEPT)
    }

    pub fn queue(self) -> Queue {
        match self.0 < EPOCHS_KEPT {
            true => Queue::Probation,
            false => Queue::Main,
        }
    }

    pub fn age(self, epoch: u8) -> u8 {
        epoch.wrapping_sub(self.0) % EPOCHS_KEPT
    }
}

/// A table without probing: a newcomer overwrites whoever was there, which is how ghosts grow old.
/// At most 4 bytes for each object of the cache.
#[derive(Default)]
pub struct Ghosts(Vec<u16>);

impl Ghosts {
    /// The table loosely follows the number of `objects`.
    pub fn insert(&mut self, hash: u64, ghost: Ghost, objects: u64) {
        let wanted = (objects as usize).max(MIN_CELLS);
        if !(wanted * 2 / 3..=wanted * 2).contains(&self.0.len()) {
            self.0 = vec![0; wanted * 3 / 2];
        }
        let (place, fingerprint) = self.locate(hash);
        self.0[place] = fingerprint << GHOST_BITS | u16::from(ghost.0);
    }

    pub fn get(&self, hash: u64) -> Option<Ghost> {
        let (place, fingerprint) = self.locate(hash);
        let cell = *self.0.get(place)?;
        (cell >> GHOST_BITS == fingerprint).then_some(Ghost(cell as u8 % (1 << GHOST_BITS)))
    }

    pub fn take(&mut self, hash: u64) -> Option<Ghost> {
        let (ghost, (place, _)) = (self.get(hash)?, self.locate(hash));
        self.0[place] = 0;
        Some(ghost)
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.0)
    }

    /// A name's variants share a hash's low 24 bits, and a sample's keys end in zeros.
    fn locate(&self, hash: u64) -> (usize, u16) {
        let place = (u128::from(hash) * self.0.len() as u128) >> 64;
        let fingerprint = (hash >> 24) as u16 % (1 << (u16::BITS - GHOST_BITS));
        (place as usize, fingerprint.max(1))
    }
}
