//! Purges across the disks. One succeeds once every serving disk has saved it, for itself and for
//! those that are away.

use std::io;
use std::sync::Arc;

use super::Disks;
use super::placement::Serving;
use crate::store::core::Map;
use crate::store::disk::is_shortage;
use crate::store::format::journal::Rule;
use crate::store::{Purge, Purged, Target};

/// Event loops take the same lock, so it is let go after this many.
const TARGETS_AT_ONCE: usize = 256;

impl Disks {
    /// Purges a name in every spelling: in force at once, and on disk within a second.
    pub fn invalidate(&self, name: &[u8]) {
        let (target, mut set) = (Target::Name(name.into()), self.set.lock());
        set.issue(&target, false, |store, rule| {
            store.core.defer_invalidation(rule)
        });
    }

    /// Purges durably, and counts what it matched. Blocks, for a prefix or tag until every footer
    /// has been read. After an error the purge is in force but may not outlive a crash.
    pub fn purge(self: &Arc<Self>, purge: &Purge) -> io::Result<Purged> {
        self.carry_out(purge, true)
    }

    /// Like `purge`, but blocks only until the journals are synced.
    pub fn purge_uncounted(self: &Arc<Self>, purge: &Purge) -> io::Result<()> {
        self.carry_out(purge, false).map(drop)
    }

    /// What a purge of these would match. Blocks.
    pub fn count_matches(&self, targets: Vec<Target>) -> io::Result<Purged> {
        let counts = self.on_serving(|_| (), move |store, ()| store.count_matches(&targets));
        counts.into_iter().map(|(_, counts)| counts).sum()
    }

    fn carry_out(self: &Arc<Self>, purge: &Purge, counts: bool) -> io::Result<Purged> {
        let mut rules: Map<u64, Vec<Rule>> = Map::default();
        for targets in purge.targets.chunks(TARGETS_AT_ONCE) {
            let mut set = self.set.lock();
            for target in targets {
                set.issue(target, purge.soft, |store, rule| {
                    rules.entry(store.id()).or_default().push(rule);
                });
            }
        }
        let mut purged = Purged::default();
        loop {
            let generation = self.generation();
            self.set.lock().stage();
            let own_rules = |it: &Serving| rules.remove(&it.store.id()).unwrap_or_default();
            let results =
                self.on_serving(own_rules, move |it, rules| it.finish_purge(rules, counts));
            let has_witness = results.iter().any(|(_, result)| result.is_ok());
            if results.is_empty() {
                return Err(io::Error::other("no disk is in service"));
            }
            for (serving, result) in results {
                match result {
                    Ok(counts) => purged = [purged, counts].into_iter().sum(),
                    Err(_) if self.bays.len() > 1 && serving.store.is_closed() => {}
                    Err(error) if has_witness && !is_shortage(&error) => {
                        self.take_out(&serving, &error.to_string());
                    }
                    Err(error) => return Err(error),
                }
            }
            // Otherwise a disk has left, and the others have yet to save what it missed.
            if self.generation() == generation {
                break;
            }
        }
        Ok(purged)
    }
}
