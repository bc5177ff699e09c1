//! Finds the records whose names are not in canonical spelling, without reading every footer.
//!
//! Each segment lists its own, so the list goes when the segment does. Start-up reads no names, so
//! the list of an older segment is made in the background, or by the first purge that needs it.

use std::collections::BTreeSet;
use std::io;

use super::core::Core;
use super::format::catalog::Parts;
use super::purge::{PurgeEffect, Subject};
use super::segment::Segment;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Alias {
    /// Half of the canonical name's hash. Whoever follows an alias checks the record's name.
    canonical: u32,
    /// The key's hash, as bytes so that the struct needs no padding.
    hash: [u8; 8],
}

const _: () = assert!(size_of::<Alias>() == 12);

#[derive(Default)]
pub struct Aliases {
    list: Vec<Alias>,
    is_sorted: bool,
}

impl Aliases {
    /// Notes a record, if its name is not canonical.
    pub fn add(&mut self, hash: u64, canonical_hash: Option<u64>) {
        if let Some(canonical) = canonical_hash {
            self.list.push(Alias {
                canonical: canonical as u32,
                hash: hash.to_le_bytes(),
            });
            self.is_sorted = false;
        }
    }

    pub fn shrink(&mut self) {
        self.list.shrink_to_fit();
    }

    pub fn memory(&self) -> usize {
        self.list.capacity() * size_of::<Alias>()
    }

    /// `wanted` is sorted. The shorter of the two lists is searched for in the longer.
    fn find(&mut self, wanted: &[u32], found: &mut Vec<u64>) {
        let hash = |alias: &Alias| u64::from_le_bytes(alias.hash);
        if self.list.len() <= wanted.len() {
            let is_wanted = |alias: &&Alias| wanted.binary_search(&alias.canonical).is_ok();
            return found.extend(self.list.iter().filter(is_wanted).map(hash));
        }
        if !std::mem::replace(&mut self.is_sorted, true) {
            // The stable sort is quick on a sorted list with a new tail.
            self.list.sort();
        }
        for &canonical in wanted {
            let start = (self.list).partition_point(|alias| alias.canonical < canonical);
            let matches = |alias: &&Alias| alias.canonical == canonical;
            found.extend(self.list[start..].iter().take_while(matches).map(hash));
        }
    }
}

impl Core {
    /// May block.
    fn load_aliases(&self, segment: &Segment) -> io::Result<()> {
        if segment.aliases.lock().is_some() {
            return Ok(());
        }
        let catalog = self.catalog_or_salvage(segment, Parts::WithLabels)?;
        let mut aliases = Aliases::default();
        for entry in catalog.entries() {
            if let Some(labels) = catalog.labels(entry) {
                aliases.add(entry.hash.get(), self.salt.alias_hash(labels.name));
            }
        }
        aliases.shrink();
        *segment.aliases.lock() = Some(aliases);
        Ok(())
    }

    pub(super) fn has_all_aliases(&self) -> bool {
        (self.log.walk_segments()).all(|segment| segment.aliases.lock().is_some())
    }

    /// Loads the lists that are missing until `keep_going` says no. True once none is.
    pub(super) fn load_some_aliases(&self, keep_going: impl Fn() -> bool) -> bool {
        (self.log.walk_segments())
            .filter(|segment| segment.aliases.lock().is_none())
            .all(|segment| keep_going() && self.load_aliases(&segment).is_ok())
    }

    /// The hashes under which these canonical names may be stored, in any spelling. Of a canonical
    /// name's variants it gives only their marker. `between` stops the search by failing. Blocks.
    pub(super) fn hashes_of(
        &self,
        mut names: Vec<u64>,
        between: impl Fn() -> io::Result<()>,
    ) -> io::Result<Vec<u64>> {
        let mut wanted = Vec::from_iter(names.iter().map(|&hash| hash as u32));
        wanted.sort_unstable();
        for segment in self.log.walk_segments() {
            between()?;
            self.load_aliases(&segment)?;
            if let Some(aliases) = &mut *segment.aliases.lock() {
                aliases.find(&wanted, &mut names);
            }
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// The spellings of `name` under which something is stored. Blocks.
    pub(super) fn spellings(&self, name: &[u8]) -> io::Result<BTreeSet<Vec<u8>>> {
        let wanted = self.salt.canonical_hash(name);
        let mut spellings = BTreeSet::new();
        for hash in self.hashes_of(vec![wanted], || self.check_open())? {
            self.read_labels(hash, |_, front| {
                let Some((info, labels)) = front else {
                    return;
                };
                let subject = Subject::stored(&self.salt, hash, labels, info.sequence.get());
                if self.salt.canonical_hash(labels.name) == wanted
                    && self.rules.effect_on(&subject) != PurgeEffect::Gone
                {
                    spellings.insert(labels.name.to_vec());
                }
            });
        }
        Ok(spellings)
    }
}
