//! Keys that left probation unused, or were turned away. One that comes back goes straight to main.

const MIN_CELLS: usize = 1024;

/// Fingerprints in a table without probing: a newcomer overwrites whoever was there, which is how
/// ghosts grow old. At most 4 bytes for each entry of the index.
#[derive(Default)]
pub struct Ghosts(Vec<u16>);

impl Ghosts {
    /// `entries` is the size of the index, which the table follows loosely.
    pub fn insert(&mut self, hash: u64, entries: usize) {
        let wanted = entries.max(MIN_CELLS);
        if !(wanted * 2 / 3..=wanted * 2).contains(&self.0.len()) {
            self.0 = vec![0; wanted * 3 / 2];
        }
        let (place, fingerprint) = self.locate(hash);
        self.0[place] = fingerprint;
    }

    pub fn contains(&self, hash: u64) -> bool {
        let (place, fingerprint) = self.locate(hash);
        self.0.get(place) == Some(&fingerprint)
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.0)
    }

    fn locate(&self, hash: u64) -> (usize, u16) {
        let place = (u128::from(hash) * self.0.len() as u128) >> 64;
        (place as usize, ((hash >> 16) as u16).max(1))
    }
}
