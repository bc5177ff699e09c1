//! One shard: linear probing over 16-byte cells.
//!
//! Library tables double in size, which costs up to 39 bytes an entry. This one takes any size and
//! stays between 60% and 85% full, so it costs 19 to 27.

use super::slot::Slot;

/// The bits of a hash that may have chosen the shard.
pub const SHARD_BITS: u32 = 12;

type Cell = (u64, Slot);

#[derive(Default)]
pub struct Table {
    cells: Box<[Cell]>,
    count: usize,
}

fn is_empty(cell: &Cell) -> bool {
    cell.1 == Slot::default()
}

impl Table {
    /// An empty one, in which this many need no resize.
    pub fn with_room_for(count: usize) -> Table {
        let cells = vec![Cell::default(); (count * 100).div_ceil(75)].into();
        Table { cells, count: 0 }
    }

    /// Where the search for a hash starts. Only for prefetching.
    pub fn address_of(&self, hash: u64) -> *const u8 {
        self.cells.as_ptr().wrapping_add(self.home(hash)).cast()
    }

    pub fn get(&mut self, hash: u64) -> Option<&mut Slot> {
        let place = self.search(hash).ok()?;
        Some(&mut self.cells[place].1)
    }

    /// Returns what it replaced.
    pub fn insert(&mut self, hash: u64, slot: Slot) -> Option<Slot> {
        if (self.count + 1) * 100 > self.cells.len() * 85 {
            self.resize((self.count + 1) * 100 / 63 + 1);
        }
        match self.search(hash) {
            Ok(place) => Some(std::mem::replace(&mut self.cells[place].1, slot)),
            Err(place) => {
                self.cells[place] = (hash, slot);
                self.count += 1;
                None
            }
        }
    }

    pub fn remove(&mut self, hash: u64) {
        let Ok(mut gap) = self.search(hash) else {
            return;
        };
        // Close the gap with each later cell of the run that may stand there.
        let size = self.cells.len();
        let distance = |from: usize, to: usize| {
            if to >= from {
                to - from
            } else {
                to + size - from
            }
        };
        let mut place = self.after(gap);
        while !is_empty(&self.cells[place]) {
            if distance(self.home(self.cells[place].0), place) >= distance(gap, place) {
                self.cells[gap] = self.cells[place];
                gap = place;
            }
            place = self.after(place);
        }
        self.cells[gap] = Cell::default();
        self.count -= 1;
    }

    pub fn shrink_if_sparse(&mut self) {
        if (self.count + 2) * 100 < self.cells.len() * 60 {
            self.resize(self.count * 100 / 75 + 1);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Cell> {
        self.cells.iter().copied().filter(|cell| !is_empty(cell))
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.cells)
    }

    /// The hash's place, or else the empty one where it would go.
    fn search(&self, hash: u64) -> Result<usize, usize> {
        let mut place = self.home(hash);
        while let Some(cell) = self.cells.get(place).filter(|cell| !is_empty(cell)) {
            if cell.0 == hash {
                return Ok(place);
            }
            place = self.after(place);
        }
        Err(place)
    }

    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash << SHARD_BITS) * self.cells.len() as u128) >> 64) as usize
    }

    fn after(&self, place: usize) -> usize {
        if place + 1 == self.cells.len() {
            0
        } else {
            place + 1
        }
    }

    fn resize(&mut self, size: usize) {
        let old = std::mem::replace(&mut self.cells, vec![Cell::default(); size].into());
        for cell in old.iter().filter(|cell| !is_empty(cell)) {
            let (Ok(place) | Err(place)) = self.search(cell.0);
            self.cells[place] = *cell;
        }
    }
}
