//! Keeps the two copies of the journal up to date.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::*};

use parking_lot::Mutex;

use crate::store::core::Core;
use crate::store::disk::{self, Access, FileSystem};
use crate::store::format::journal::{self, Decoded, Manifest, Rule, Scope};
use crate::store::format::names::JOURNALS;
use crate::store::member::Notes;
use crate::store::share::Share;

/// How far ahead of the numbers in use the journal's ceiling is kept.
pub const LEASE: u64 = 1 << 32;

/// A copy is padded to this, so that a purge on a full disk needs no new block.
const MIN_LENGTH: usize = 8 << 10;
const MAX_LENGTH: u64 = 64 << 20;

/// Rules on their way from being issued to being forgotten.
#[derive(Default)]
pub struct PendingRules {
    /// By sequence number: those that the dead lists do not yet stand in for.
    pub unsettled: BTreeMap<u64, Rule>,
    /// Of those, the ones that nobody is sweeping.
    pub unswept: Vec<Rule>,
    /// Of those, the ones that are swept and wait for the dead lists to be synced.
    pub swept: Vec<Rule>,
    /// Settled, and in force only against older fills.
    pub lingering: Vec<Rule>,
    pub notes: Notes,
    /// Once the rules are swept, no name outside this is stored.
    pub holds: Option<Share>,
    /// Counts the changes that the journal must record.
    pub changes: u64,
}

pub struct Copies {
    pub manifest: Manifest,
    /// The copy to overwrite first, which is never the only sound one.
    first: usize,
}

pub struct Journal {
    /// Never held across I/O.
    pub pending: Mutex<PendingRules>,
    /// Held while the journal is written, and for nothing longer.
    pub copies: Mutex<Copies>,
    /// Held while dead lists are written.
    pub dead_lists: Mutex<()>,
    /// The most that one copy may take.
    allowance: AtomicU64,
    changes_written: AtomicU64,
    ceiling_written: AtomicU64,
}

fn allowance(manifest: &Manifest, block: u64) -> u64 {
    let fixed = (MIN_LENGTH + manifest.settings.len()) as u64;
    (fixed + (manifest.max_size / 512).min(MAX_LENGTH / 4)).next_multiple_of(block)
}

impl Journal {
    /// `newest` is the copy that `manifest` came from.
    pub fn new(manifest: Manifest, newest: usize, block: u64) -> Journal {
        Journal {
            pending: Mutex::new(PendingRules {
                notes: manifest.notes.clone(),
                holds: manifest.holds.clone(),
                changes: 1,
                ..PendingRules::default()
            }),
            allowance: allowance(&manifest, block).into(),
            copies: Mutex::new(Copies {
                manifest,
                first: 1 - newest,
            }),
            dead_lists: Mutex::new(()),
            changes_written: AtomicU64::new(0),
            ceiling_written: AtomicU64::new(0),
        }
    }

    pub fn allowance(&self) -> u64 {
        self.allowance.load(Relaxed)
    }

    /// Gives the manifest as it then is. Blocks while the journal is being written.
    pub fn set_max_size(&self, max_size: u64, block: u64) -> Manifest {
        let manifest = &mut self.copies.lock().manifest;
        manifest.max_size = max_size;
        self.allowance.store(allowance(manifest, block), Relaxed);
        self.note_change();
        manifest.clone()
    }

    /// Has the next `sync_journal` write both copies.
    pub fn note_change(&self) {
        self.pending.lock().changes += 1;
    }

    /// Whether that many changes are on disk.
    pub fn has_written(&self, changes: u64) -> bool {
        self.changes_written.load(Relaxed) >= changes
    }

    /// Whether a later run is sure to start above this number.
    pub fn covers(&self, number: u64) -> bool {
        number < self.ceiling_written.load(Relaxed)
    }

    pub fn read_copy(disk: &dyn FileSystem, root: &Path, copy: usize) -> io::Result<Decoded> {
        let file = disk.open(&root.join(JOURNALS[copy]), Access::Read)?;
        let length = file.stamp()?.length.min(MAX_LENGTH);
        Ok(journal::decode(&disk::read(&*file, 0, length as usize)?))
    }
}

impl Core {
    /// Returns once every change so far is on disk in both copies. Concurrent callers share a write.
    pub(in crate::store) fn sync_journal(&self) -> io::Result<()> {
        let needed = self.journal.pending.lock().changes;
        let mut copies = self.journal.copies.lock();
        let next = self.tickets.next_number();
        if self.journal.has_written(needed) && self.journal.covers(next + LEASE / 2) {
            return Ok(());
        }
        self.directory.check_directory()?;
        let pending = self.journal.pending.lock();
        let (changes, rules) = (
            pending.changes,
            Vec::from_iter(pending.unsettled.values().cloned()),
        );
        let manifest = &mut copies.manifest;
        manifest.notes = pending.notes.clone();
        manifest.holds = (pending.holds.clone()).filter(|_| self.check_open().is_err());
        drop(pending);
        manifest.generation += 1;
        manifest.ceiling = next + LEASE;

        let mut bytes = journal::encode(manifest, &rules);
        if bytes.len() as u64 > self.journal.allowance()
            && let Some(last) = rules.last()
        {
            // One rule that covers them all. It costs misses, and only if we crash before they settle.
            let everything = Rule {
                sequence: last.sequence,
                soft: rules.iter().all(|rule| rule.soft),
                scope: Scope::All,
            };
            bytes = journal::encode(manifest, &[everything]);
        }
        bytes.extend_from_slice(&[0; MIN_LENGTH][bytes.len().min(MIN_LENGTH)..]);
        for _ in JOURNALS {
            let path = self.directory.root.join(JOURNALS[copies.first]);
            self.write_copy(&path, &bytes)
                .inspect_err(|error| self.directory.report_at(&path, error))?;
            copies.first = 1 - copies.first;
        }
        self.journal.changes_written.store(changes, Relaxed);
        self.journal.ceiling_written.store(next + LEASE, Relaxed);
        Ok(())
    }

    fn write_copy(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let file = match self
            .directory
            .with_descriptor(|| self.directory.disk.open(path, Access::Write))
        {
            Ok(file) => file,
            Err(error) if disk::is_shortage(&error) => return Err(error),
            Err(_) => {
                // Whatever is in its place is of no use. If it stays, creating fails and says why.
                let _ = self.directory.disk.remove(path);
                self.directory.disk.create_directory(&self.directory.root)?;
                self.directory.disk.open(path, Access::Create)?
            }
        };
        let old_length = file.stamp()?.length;
        if old_length == 0 {
            self.directory.disk.sync_directory(&self.directory.root)?;
        }
        file.write_at(0, &[bytes])?;
        if old_length > bytes.len() as u64 {
            file.set_length(bytes.len() as u64)?;
        }
        file.sync()
    }
}
