//! One file of the fake disk: what the kernel shows, and what the platter has.

use std::ops::Range;

use fastrand::Rng;

/// Small, so that the smallest cache has many blocks.
pub const BLOCK: u64 = 512;
const SECTOR: usize = BLOCK as usize;

#[derive(Clone, Default)]
struct Image {
    bytes: Vec<u8>,
    /// Which blocks are not holes.
    blocks: Vec<bool>,
    block_count: u64,
}

fn blocks(offset: usize, length: usize) -> Range<usize> {
    offset / SECTOR..(offset + length).div_ceil(SECTOR)
}

impl Image {
    fn set_length(&mut self, length: usize) {
        // Far quicker than `resize` in a debug build.
        self.bytes
            .extend_from_slice(&vec![0; length.saturating_sub(self.bytes.len())]);
        self.bytes.truncate(length);
        let count = length.div_ceil(SECTOR);
        self.block_count -= self
            .blocks
            .iter()
            .skip(count)
            .filter(|&&block| block)
            .count() as u64;
        self.blocks.resize(count, false);
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        self.set_length(self.bytes.len().max(offset + bytes.len()));
        self.bytes[offset..offset + bytes.len()].copy_from_slice(bytes);
        for block in &mut self.blocks[blocks(offset, bytes.len())] {
            self.block_count += u64::from(!std::mem::replace(block, true));
        }
    }
}

enum Change {
    Write(usize, Vec<u8>),
    Length(usize),
}

#[derive(Default)]
pub struct Inode {
    shown: Image,
    synced: Image,
    unsynced: Vec<Change>,
    pub is_linked: bool,
    pub handles: usize,
}

impl Inode {
    pub fn new() -> Inode {
        Inode {
            is_linked: true,
            ..Inode::default()
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.shown.bytes
    }

    pub fn allocated(&self) -> u64 {
        u64::from(self.is_linked || self.handles > 0) * self.shown.block_count * BLOCK
    }

    pub fn growth(&self, offset: usize, length: usize) -> u64 {
        let is_new = |block: &usize| self.shown.blocks.get(*block) != Some(&true);
        blocks(offset, length).filter(is_new).count() as u64 * BLOCK
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.shown.write(offset, bytes);
        self.unsynced.push(Change::Write(offset, bytes.to_vec()));
    }

    pub fn set_length(&mut self, length: usize) {
        self.shown.set_length(length);
        self.unsynced.push(Change::Length(length));
    }

    pub fn sync(&mut self) {
        self.write_back(|| true);
    }

    pub fn forget_unsynced(&mut self) {
        self.unsynced.clear();
    }

    /// Keeps none, some or most of the sectors that were not synced.
    pub fn lose_power(&mut self, is_linked: bool, rng: &mut Rng) {
        self.is_linked = is_linked;
        if is_linked {
            let share = [0, 50, 90, 100][rng.usize(..4)];
            self.write_back(|| rng.u8(..100) < share);
            self.shown = self.synced.clone();
        }
    }

    fn write_back(&mut self, mut survives: impl FnMut() -> bool) {
        for change in self.unsynced.drain(..) {
            match change {
                Change::Length(length) if survives() => self.synced.set_length(length),
                Change::Length(_) => {}
                Change::Write(offset, bytes) => {
                    for block in blocks(offset, bytes.len()).filter(|_| survives()) {
                        let start = offset.max(block * SECTOR);
                        let end = (offset + bytes.len()).min((block + 1) * SECTOR);
                        self.synced
                            .write(start, &bytes[start - offset..end - offset]);
                    }
                }
            }
        }
    }

    pub fn cut(&mut self, rng: &mut Rng) {
        // Often between two marks of a dead list, where no checksum shows it.
        self.set_length(rng.usize(..=self.bytes().len()) & !(rng.usize(..2) * 7));
        self.sync();
    }

    pub fn flip(&mut self, rng: &mut Rng) {
        // Headers and footers are small, so aim at the two ends more often than chance would.
        let length = self.bytes().len();
        let range = [
            0..length,
            0..length.min(200),
            length.saturating_sub(400)..length,
        ];
        if let Some(offset) = rng.choice(range).and_then(|range| rng.choice(range))
            && self.shown.blocks[offset / SECTOR]
        {
            self.write(offset, &[self.bytes()[offset] ^ 1 << rng.u8(..8)]);
            self.sync();
        }
    }
}
