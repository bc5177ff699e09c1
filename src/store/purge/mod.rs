//! Purges. A rule goes through these steps:
//!
//! 1. Issued: lookups, commits and copies obey it at once.
//! 2. Journalled: it outlives a crash, and may be acknowledged.
//! 3. Swept: the records it matches are out of the index, and marked in memory.
//! 4. Settled: those marks are synced to the dead lists, and the rule leaves the journal.
//! 5. Retired: no older fill is in flight, and the rule is forgotten.

mod journal;
mod rules;
mod sweep;

use std::io;
use std::sync::Arc;

pub(super) use journal::{Journal, LEASE};
pub(super) use rules::{PurgeEffect, Rules, Subject};

use super::core::Core;
use super::format::journal::{Rule, Scope};
use super::key::Salt;
use super::spelling;

/// Bounds the memory of rules while the disk refuses to settle them.
pub(super) const MAX_UNSWEPT: usize = if cfg!(test) { 1 << 10 } else { 1 << 20 };

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A key's name, in every spelling and with all its variants.
    Name(Vec<u8>),
    /// Every name that starts so, in any spelling.
    Prefix(Vec<u8>),
    Tag(Vec<u8>),
    All,
}

#[derive(Clone, Debug, Default)]
pub struct Purge {
    pub targets: Vec<Target>,
    /// Marks as stale, so that the origin is asked, instead of removing.
    pub soft: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Purged {
    pub objects: u64,
    /// Of their bodies, as far as those were stored.
    pub bytes: u64,
}

impl std::iter::Sum for Purged {
    fn sum<I: Iterator<Item = Purged>>(parts: I) -> Purged {
        parts.fold(Purged::default(), |sum, part| Purged {
            objects: sum.objects + part.objects,
            bytes: sum.bytes + part.bytes,
        })
    }
}

/// What a target comes to in the directory with this salt.
pub(super) fn scopes_of(salt: Salt, target: &Target) -> impl Iterator<Item = Scope> {
    let (scope, raw) = match target {
        Target::Name(name) => (Scope::Name(salt.canonical_hash(name)), None),
        Target::Prefix(prefix) => (
            Scope::Prefix(spelling::canonical(prefix).into()),
            spelling::cuts_an_escape(prefix).then(|| Scope::Prefix(prefix[..].into())),
        ),
        Target::Tag(tag) => (Scope::Tag(tag[..].into()), None),
        Target::All => (Scope::All, None),
    };
    [scope].into_iter().chain(raw)
}

impl Core {
    fn scopes(&self, targets: &[Target]) -> Vec<Scope> {
        Vec::from_iter((targets.iter()).flat_map(|target| scopes_of(self.salt, target)))
    }

    /// Puts a rule in force, and in line for the journal. Never blocks.
    pub(super) fn enforce(&self, rule: &Rule) {
        self.rules.add(rule);
        if let Scope::Name(hash) = rule.scope {
            self.log.index.move_stamp(hash);
        }
        let mut pending = self.journal.pending.lock();
        pending.unsettled.insert(rule.sequence, rule.clone());
        pending.changes += 1;
    }

    pub(super) fn issue(&self, scope: Scope, soft: bool) -> Rule {
        let sequence = self.tickets.take_numbers(1);
        let rule = Rule {
            sequence,
            soft,
            scope,
        };
        self.enforce(&rule);
        rule
    }

    /// Leaves rules to `sweep_backlog`.
    pub(super) fn defer(&self, rules: impl IntoIterator<Item = Rule>) {
        self.journal.pending.lock().unswept.extend(rules);
    }

    pub(super) fn invalidate(&self, name: &[u8]) {
        self.defer_invalidation(self.issue(Scope::Name(self.salt.canonical_hash(name)), false));
    }

    /// Requests issue these without waiting for the disk, so they would pile up behind a stalled
    /// journal writer. The bound is above that thread's own, which keeps the work off event loops.
    pub(super) fn defer_invalidation(&self, rule: Rule) {
        self.defer([rule]);
        self.bound_backlog(2 * MAX_UNSWEPT);
    }

    pub(super) fn issue_purge(&self, purge: &Purge) -> Vec<Rule> {
        let issue = |scope| self.issue(scope, purge.soft);
        self.scopes(&purge.targets).into_iter().map(issue).collect()
    }

    /// The caller then sweeps the rules, or defers them. If the journal fails they stay in force,
    /// and are tried again in the background.
    pub(super) fn journal_rules(&self, mut rules: Vec<Rule>) -> io::Result<Vec<Rule>> {
        (self.check_open().and_then(|()| self.sync_journal()))
            .inspect_err(|_| self.defer(rules.drain(..)))?;
        Ok(rules)
    }

    /// Sweeps journalled rules now, for the sake of the counts. They settle in the background.
    pub(super) fn sweep_now(self: &Arc<Self>, mut rules: Vec<Rule>) -> io::Result<Purged> {
        let purged = self.sweep(&rules, false, || self.check_open());
        match purged {
            Ok(_) => self.journal.pending.lock().swept.append(&mut rules),
            Err(_) => self.defer(rules),
        }
        purged
    }

    pub(super) fn count_matches(self: &Arc<Self>, targets: &[Target]) -> io::Result<Purged> {
        let rule = |scope| Rule {
            sequence: u64::MAX,
            soft: false,
            scope,
        };
        let rules: Vec<Rule> = self.scopes(targets).into_iter().map(rule).collect();
        self.sweep(&rules, true, || self.check_open())
    }

    /// Sweeps the deferred rules, and settles all that are swept. Those that need every footer
    /// read wait for a call `with_footers`, so that many of them share one reading.
    pub(super) fn sweep_backlog(
        self: &Arc<Self>,
        with_footers: bool,
        between: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut rules = std::mem::take(&mut self.journal.pending.lock().unswept);
        if !with_footers && !rules.is_empty() {
            let lacks_aliases = !self.has_all_aliases();
            self.defer(Vec::from_iter(
                rules.extract_if(.., |rule| lacks_aliases || self.needs_footers(rule)),
            ));
        }
        if !rules.is_empty() {
            self.sweep(&rules, false, between)
                .inspect_err(|_| self.defer(rules.drain(..)))?;
        }
        let mut pending = self.journal.pending.lock();
        pending.swept.append(&mut rules);
        let has_swept = !pending.swept.is_empty();
        drop(pending);
        if has_swept { self.settle() } else { Ok(()) }
    }

    /// For when rules cannot be settled: if `most` have piled up, one that purges
    /// everything replaces them.
    pub(super) fn bound_backlog(&self, most: usize) {
        let mut pending = self.journal.pending.lock();
        if pending.unswept.len() + pending.swept.len() < most {
            return;
        }
        let rules = [
            std::mem::take(&mut pending.unswept),
            std::mem::take(&mut pending.swept),
        ];
        drop(pending);
        tracing::warn!("purges cannot be written to the cache directory: purging everything");
        self.defer([self.issue(Scope::All, false)]);
        for rule in rules.iter().flatten() {
            self.journal.pending.lock().unsettled.remove(&rule.sequence);
            self.rules.remove(rule);
        }
    }
}
