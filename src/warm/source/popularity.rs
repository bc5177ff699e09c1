//! Counts requests by URL. Memory grows with the distinct URLs, never with the lines.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Stop;

/// Some 30 million distinct URLs.
const TEXT_LIMIT: usize = 2 << 30;

struct Counted {
    start: u32,
    end: u32,
    requests: u32,
    /// Kept so that growing the table need not read every URL again.
    hash: u32,
}

impl Counted {
    fn url<'a>(&self, text: &'a str) -> &'a str {
        &text[self.start as usize..self.end as usize]
    }
}

/// The table looks at both ends of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[derive(Default)]
pub struct Popularity {
    /// Every distinct URL, end to end, in the order first seen.
    text: String,
    table: HashTable<Counted>,
    hasher: RandomState,
}

impl Popularity {
    pub fn count(&mut self, url: &str) -> Result<(), Stop> {
        let hash = self.hasher.hash_one(url) as u32;
        let is_same = |counted: &Counted| counted.hash == hash && counted.url(&self.text) == url;
        if let Some(counted) = self.table.find_mut(widen(hash), is_same) {
            counted.requests = counted.requests.saturating_add(1);
            return Ok(());
        }
        let (start, end) = (self.text.len(), self.text.len() + url.len());
        if end > TEXT_LIMIT {
            return Err(Stop::unreadable(
                "the logs' distinct URLs pass the limit of 2 GiB; the rest is not counted",
            ));
        }
        // Doubled from any other size, the text could ask for twice its limit.
        self.text.reserve_exact(end.next_power_of_two() - start);
        self.text.push_str(url);
        let counted = Counted {
            start: start as u32,
            end: end as u32,
            requests: 1,
            hash,
        };
        self.table
            .insert_unique(widen(hash), counted, |counted| widen(counted.hash));
        Ok(())
    }

    pub fn rank(self) -> Ranking {
        let mut order: Vec<_> = self.table.into_iter().collect();
        order.sort_unstable_by_key(|counted| (Reverse(counted.requests), counted.start));
        let text = self.text;
        Ranking { text, order }
    }
}

pub struct Ranking {
    text: String,
    order: Vec<Counted>,
}

impl Ranking {
    /// The most requested first; equals in the order first seen.
    pub fn urls(&self) -> impl Iterator<Item = &str> {
        self.order.iter().map(|counted| counted.url(&self.text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_grows_by_steps_that_end_at_its_limit() {
        let mut popularity = Popularity::default();
        for number in 0..1000 {
            assert!(popularity.count(&format!("/images/{number}")).is_ok());
            assert_eq!(TEXT_LIMIT % popularity.text.capacity(), 0);
        }
    }
}
