//! Which disk a name belongs to: rendezvous hashing, weighted by size.
//!
//! Each disk draws a score for each name, and the highest wins. So a disk that comes or goes moves
//! only the names that it wins. The draw is part of the disk format.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::spelling;

/// A name, as the draw sees it. All its spellings and variants have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lot(pub u64);

impl Lot {
    pub fn of(name: &[u8]) -> Lot {
        Lot(xxh3_64(&spelling::canonical(name)))
    }
}

/// A disk, as the draw sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Contender {
    pub seed: u64,
    pub weight: u64,
}

impl Contender {
    /// The seed settles a tie. Bits of positive floats sort as the floats do.
    fn score(self, lot: Lot) -> (u64, u64) {
        let drawn = xxh3_64_with_seed(&lot.0.to_le_bytes(), self.seed);
        let fraction = ((drawn >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
        ((self.weight as f64 / -fraction.ln()).to_bits(), self.seed)
    }
}

/// The place of the contender that wins the lot, or zero if there is none.
pub fn winner(contenders: &[Contender], lot: Lot) -> usize {
    let places = 0..contenders.len();
    (places.max_by_key(|&place| contenders[place].score(lot))).unwrap_or(0)
}

/// The names that one disk wins against its rivals.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Share {
    pub own: Contender,
    /// Sorted.
    pub rivals: Box<[Contender]>,
}

impl Share {
    /// `all` may have `own` among them.
    pub fn new(own: Contender, all: impl IntoIterator<Item = Contender>) -> Share {
        let mut rivals = Vec::from_iter(all.into_iter().filter(|other| other.seed != own.seed));
        rivals.sort_unstable();
        Share {
            own,
            rivals: rivals.into(),
        }
    }

    pub fn is_everything(&self) -> bool {
        self.rivals.is_empty()
    }

    pub fn contains(&self, lot: Lot) -> bool {
        let own = self.own.score(lot);
        self.rivals.iter().all(|rival| rival.score(lot) < own)
    }

    /// Whether it surely has every name of `other`, a share of the same disk.
    pub fn covers(&self, other: &Share) -> bool {
        let is_old = |rival| other.rivals.contains(rival);
        self.is_everything() || self.own == other.own && self.rivals.iter().all(is_old)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: usize = 20_000;

    fn homes(weights: &[u64]) -> Vec<usize> {
        let contenders = (1..)
            .zip(weights)
            .map(|(seed, &weight)| Contender { seed, weight });
        let contenders = Vec::from_iter(contenders);
        let lots = (0..NAMES).map(|number| Lot::of(format!("/file/{number}").as_bytes()));
        lots.map(|lot| winner(&contenders, lot)).collect()
    }

    fn percent(count: usize) -> usize {
        (count * 100 + NAMES / 2) / NAMES
    }

    #[test]
    fn shares_follow_the_weights() {
        let homes = homes(&[1 << 40, 3 << 40, 6 << 40]);
        for (place, expected) in [10, 30, 60].into_iter().enumerate() {
            let won = percent(homes.iter().filter(|&&home| home == place).count());
            assert!(won.abs_diff(expected) <= 1, "{won}% for {expected}%");
        }
    }

    #[test]
    fn a_fourth_disk_takes_a_quarter_and_nothing_else_moves() {
        let pairs = homes(&[5; 3]).into_iter().zip(homes(&[5; 4]));
        let moved = Vec::from_iter(pairs.filter(|(before, after)| before != after));
        assert!(moved.iter().all(|&(_, after)| after == 3));
        assert!(percent(moved.len()).abs_diff(25) <= 1);
    }

    #[test]
    fn the_draw_is_the_same_in_every_release() {
        assert_eq!(
            homes(&[1, 2, 3])[..12],
            [2, 0, 0, 1, 2, 1, 2, 2, 1, 1, 2, 1]
        );
        assert_eq!(Lot::of(b"/a%7Eb"), Lot::of(b"/a~b"));
    }
}
