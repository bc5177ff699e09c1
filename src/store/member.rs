//! What a store does as one disk among several.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bytes::Bytes;
use parking_lot::Mutex;

use super::format::journal::{Rule, Scope};
use super::format::roster::{self, MissedPurge, Roster};
use super::key::{Key, Salt};
use super::share::{Lot, Share};
use super::{Purged, Store};

/// The kernel has written a file's pages out well within this time.
const UNSAVED_SECONDS: u32 = 60;
pub(super) const MOST_REPLACEMENTS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Membership {
    /// `None` while it is alone.
    share: Mutex<Option<Share>>,
    /// Counts the changes of its share.
    term: AtomicU64,
    replacements: Mutex<Replacements>,
}

/// The names that were replaced lately. Should the disk fail, it may have only their older copies.
#[derive(Default)]
struct Replacements {
    /// When, and the hash of the name.
    recent: VecDeque<(u32, u64)>,
    /// The time of the latest that has left `recent`, for its age or to make room.
    forgotten: Option<u32>,
}

fn is_saved(time: u32, now: u32) -> bool {
    now.saturating_sub(time) > UNSAVED_SECONDS
}

impl Store {
    pub(super) fn salt(&self) -> Salt {
        self.core.salt
    }

    pub fn path(&self) -> &Path {
        &self.core.directory.root
    }

    pub(super) fn is_lost(&self) -> bool {
        self.core.directory.is_lost()
    }

    pub(super) fn is_starved(&self) -> bool {
        // Until then it does not know how much of the file system it could free itself.
        self.is_loaded() && self.core.space.is_starved()
    }

    pub(super) fn owns(&self, name: &[u8]) -> bool {
        let share = self.membership.share.lock();
        (share.as_ref()).is_none_or(|share| share.contains(Lot::of(name)))
    }

    /// Purges the names that it loses. Left here, they would come back when their new disk leaves,
    /// whatever had replaced them there.
    pub(super) fn set_share(&self, share: Share) {
        let new = (!share.is_everything()).then(|| share.clone());
        if std::mem::replace(&mut *self.membership.share.lock(), new.clone()) != new {
            // Before the rule, so that a fill either meets that or sees this.
            self.membership.term.fetch_add(1, SeqCst);
        }
        self.apply(MissedPurge::hard(Scope::Outside(share.clone())));
        self.core.journal.pending.lock().holds = Some(share);
    }

    pub(super) fn term(&self) -> u64 {
        self.membership.term.load(SeqCst)
    }

    pub(super) fn note_replacement(&self, key: &Key) {
        if !self.core.is_one_of_several || self.lacks(key) {
            return;
        }
        let now = self.core.seconds();
        let Replacements { recent, forgotten } = &mut *self.membership.replacements.lock();
        let is_old = |&(time, _): &(u32, u64)| is_saved(time, now);
        while recent.len() >= MOST_REPLACEMENTS || recent.front().is_some_and(is_old) {
            *forgotten = recent.pop_front().map(|(time, _)| time);
        }
        recent.push_back((now, key.canonical_hash()));
    }

    /// What the disk may not have, if it has failed.
    pub(super) fn unsaved(&self) -> Vec<MissedPurge> {
        let now = self.core.seconds();
        let Replacements { recent, forgotten } =
            std::mem::take(&mut *self.membership.replacements.lock());
        let replaced = (recent.into_iter())
            .filter(|&(time, _)| !is_saved(time, now))
            .map(|(_, hash)| MissedPurge::hard(Scope::Name(hash)));
        let unknown = forgotten
            .filter(|&time| !is_saved(time, now))
            .map(|_| MissedPurge::ALL_STALE);
        let pending = self.core.journal.pending.lock();
        let rules = pending.unsettled.values().map(|rule| MissedPurge {
            soft: rule.soft,
            scope: rule.scope.clone(),
        });
        rules.chain(replaced).chain(unknown).collect()
    }

    /// In force at once, and swept in the background.
    pub(super) fn apply(&self, purge: MissedPurge) {
        if let Scope::Outside(share) = &purge.scope {
            let holds = &self.core.journal.pending.lock().holds;
            if share.is_everything() || holds.as_ref().is_some_and(|held| share.covers(held)) {
                return;
            }
        }
        self.core.defer([self.core.issue(purge.scope, purge.soft)]);
    }

    /// In force at once. The rule goes to `finish_purge`.
    pub(super) fn issue(&self, purge: MissedPurge) -> Rule {
        self.core.issue(purge.scope, purge.soft)
    }

    /// Journals the rules and, if they are to be counted, sweeps them. Blocks.
    pub(super) fn finish_purge(&self, rules: Vec<Rule>, counts: bool) -> io::Result<Purged> {
        let rules = self.core.journal_rules(rules)?;
        if !counts || rules.is_empty() {
            self.core.defer(rules);
            return Ok(Purged::default());
        }
        self.block_until_loaded()?;
        self.core.sweep_now(rules)
    }

    /// The roster that it was opened with.
    pub(super) fn roster(&self) -> Option<Roster> {
        let parts = self.core.journal.pending.lock().notes.roster.clone();
        roster::decode(&parts.concat())
    }

    pub(super) fn notes(&self) -> Notes {
        self.core.journal.pending.lock().notes.clone()
    }

    /// They go with the journal's next write.
    pub(super) fn keep_notes(&self, notes: &Notes) {
        let mut pending = self.core.journal.pending.lock();
        pending.notes = notes.clone();
        pending.changes += 1;
    }

    /// The number to ask `has_saved` for.
    pub(super) fn changes(&self) -> u64 {
        self.core.journal.pending.lock().changes
    }

    pub(super) fn has_saved(&self, changes: u64) -> bool {
        self.core.journal.has_written(changes)
    }
}

/// What a journal keeps for the whole cache, and has no use for itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notes {
    /// How far a stream of purges from elsewhere has been applied.
    pub position: u64,
    /// What has yet to go to that stream.
    pub unsent: Bytes,
    /// In parts.
    pub roster: Vec<Bytes>,
}
