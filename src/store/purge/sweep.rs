//! Applying rules to the records they match, and then retiring the rules.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::Purged;
use super::rules::{PurgeEffect, RuleSet, Subject};
use crate::store::core::Core;
use crate::store::format::catalog::Parts;
use crate::store::format::journal::{Rule, Scope};
use crate::store::format::marks::Mark;
use crate::store::format::names::SEGMENTS;
use crate::store::format::record::{Labels, RecordInfo};
use crate::store::index::Slot;
use crate::store::segment::Segment;

/// How many entries' cells of the index are loaded at once.
const PREFETCHED: usize = 128;

struct Sweep<'a> {
    core: &'a Arc<Core>,
    rules: RuleSet,
    dry_run: bool,
    purged: Purged,
}

impl Sweep<'_> {
    fn judge(&self, hash: u64, info: &RecordInfo, labels: Labels) -> PurgeEffect {
        let subject = Subject::stored(&self.core.salt, hash, labels, info.sequence.get());
        self.rules.effect_on(&subject)
    }

    fn apply(
        &mut self,
        effect: PurgeEffect,
        segment: &Segment,
        hash: u64,
        place: Slot,
        info: &RecordInfo,
    ) {
        let core = self.core;
        if effect == PurgeEffect::Untouched {
            return;
        }
        let bytes = core.present_bytes(segment, place, info);
        let was_there = if self.dry_run {
            core.log.index.find_at(hash, place).is_some()
        } else if effect == PurgeEffect::Gone {
            core.log.drop_entry(hash, place)
        } else {
            let _log = core.log.lock();
            let old = core.log.index.change(hash, place, Slot::softened);
            if old.is_some_and(|old| !old.is_soft()) {
                segment.mark(Mark::Soft, place.offset());
            }
            old.is_some()
        };
        if was_there && !place.is_marker() {
            self.purged.objects += 1;
            self.purged.bytes += bytes;
        }
    }

    fn visit_segment(&mut self, segment: &Segment) -> io::Result<()> {
        let catalog = self.core.catalog_or_salvage(segment, Parts::WithLabels)?;
        for entries in catalog.entries().chunks(PREFETCHED) {
            let matches = Vec::from_iter(entries.iter().filter_map(|entry| {
                let effect = self.judge(entry.hash.get(), &entry.info, catalog.labels(entry)?);
                (effect != PurgeEffect::Untouched).then_some((entry, effect))
            }));
            let hashes = matches.iter().map(|(entry, _)| entry.hash.get());
            self.core.log.index.prefetch(hashes);
            for (entry, effect) in matches {
                let (hash, place) = (entry.hash.get(), segment.slot_of(entry));
                self.apply(effect, segment, hash, place, &entry.info);
            }
        }
        Ok(())
    }

    /// Judges the record that the index has for a hash.
    fn visit(&mut self, hash: u64) {
        let core = self.core;
        core.read_labels(hash, |found, front| match front {
            Some((info, labels)) => {
                let effect = self.judge(hash, info, labels);
                self.apply(effect, &found.segment, hash, found.slot, info);
            }
            None if self.dry_run => {}
            None => _ = core.log.drop_entry(hash, found.slot),
        });
    }
}

impl Core {
    pub(super) fn needs_footers(&self, rule: &Rule) -> bool {
        !matches!(rule.scope, Scope::Name(hash) if !self.log.index.may_have_variants(hash))
    }

    /// Drops or softens all that the rules match, unless it is a dry run. `between` runs now and
    /// then, and stops the sweep by failing.
    pub(super) fn sweep(
        self: &Arc<Self>,
        rules: &[Rule],
        dry_run: bool,
        between: impl Fn() -> io::Result<()>,
    ) -> io::Result<Purged> {
        let mut sweep = Sweep {
            core: self,
            rules: RuleSet::of(rules),
            dry_run,
            purged: Purged::default(),
        };
        // A commit that came before the rules may not have noted its variant yet. It has once the
        // log's lock is free, and whatever is appended after that has met the rules.
        drop(self.log.lock());
        if !rules.iter().any(|rule| self.needs_footers(rule)) {
            let names: Vec<u64> = (rules.iter())
                .filter_map(|rule| match rule.scope {
                    Scope::Name(hash) => Some(hash),
                    _ => None,
                })
                .collect();
            for hashes in self.hashes_of(names, &between)?.chunks(256) {
                between()?;
                hashes.iter().for_each(|&hash| sweep.visit(hash));
            }
            return Ok(sweep.purged);
        }
        self.log.index.shrinking_once(|| {
            self.log.walk_segments().try_for_each(|segment| {
                between()?;
                sweep.visit_segment(&segment)
            })
        })?;
        Ok(sweep.purged)
    }

    /// Replaces swept rules by dead lists: syncs the lists, then writes
    /// their lengths to the journal in the rules' place.
    pub(in crate::store) fn settle(&self) -> io::Result<()> {
        let writing = self.journal.dead_lists.lock();
        let mut rules = std::mem::take(&mut self.journal.pending.lock().swept);
        let (segments, watermark) = {
            let log = self.log.lock();
            (
                Vec::from_iter(log.segments().cloned()),
                self.tickets.next_number(),
            )
        };
        let prove =
            |segment: Arc<Segment>| Ok((segment.id, self.write_marks(&segment, true)? as u32));
        let proofs: io::Result<BTreeMap<u64, u32>> = segments.into_iter().map(prove).collect();
        let directory = self.directory.root.join(SEGMENTS);
        let sync_directory = || {
            self.directory.disk.create_directory(&directory)?;
            self.directory
                .with_descriptor(|| self.directory.disk.sync_directory(&directory))
        };
        let proofs = proofs.and_then(|proofs| sync_directory().map(|()| proofs));
        let proofs =
            proofs.inspect_err(|_| self.journal.pending.lock().swept.append(&mut rules))?;

        let mut copies = self.journal.copies.lock();
        (copies.manifest.proofs, copies.manifest.watermark) = (proofs, watermark);
        let mut pending = self.journal.pending.lock();
        for rule in &rules {
            pending.unsettled.remove(&rule.sequence);
        }
        pending.lingering.append(&mut rules);
        pending.changes += 1;
        drop((pending, copies, writing));
        self.retire_rules();
        self.sync_journal()
    }

    /// Forgets the settled rules that no fill in flight is older than.
    pub(in crate::store) fn retire_rules(&self) {
        let mut rules = std::mem::take(&mut self.journal.pending.lock().lingering);
        if rules.is_empty() {
            return;
        }
        let oldest = self.tickets.oldest();
        rules.retain(|rule| {
            let oldest = match rule.scope {
                Scope::Name(hash) => self.tickets.oldest_for(hash),
                _ => oldest,
            };
            let is_needed = oldest.is_some_and(|oldest| oldest < rule.sequence);
            if !is_needed {
                self.rules.remove(rule);
            }
            is_needed
        });
        self.journal.pending.lock().lingering.append(&mut rules);
    }
}
