//! Listing what is stored, and checking all of it.

use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::body::StoredBody;
use super::core::Core;
use super::disk::{self, damaged};
use super::format::catalog::{Catalog, Entry, Parts};
use super::format::journal::Reading;
use super::format::names::{FileName, JOURNALS};
use super::format::record::{Facts, Header, Labels, SPARSE, decode_tags};
use super::index::Slot;
use super::purge::{Journal, Subject, Verdict};
use super::read::BodyRef;
use super::segment::Segment;
use crate::clock::Timestamp;

/// Keeps a report small when a whole disk is bad.
const MAX_DAMAGE_LISTED: usize = 1000;

/// One stored object.
pub struct Listed<'a> {
    pub name: &'a [u8],
    pub variant: &'a [u8],
    /// Of the whole body.
    pub length: u64,
    /// `None` for an inline body.
    pub file: Option<BodyRef>,
    pub soft_purged: bool,
    /// Lately, and at most 3.
    pub hits: u8,
    /// When its record was written.
    pub stored: Timestamp,
    tags: &'a [u8],
    core: &'a Arc<Core>,
    segment: &'a Segment,
    entry: &'a Entry,
    slot: Slot,
}

impl Listed<'_> {
    pub fn tags(&self) -> impl Iterator<Item = &[u8]> {
        decode_tags(self.tags)
    }

    /// Reads the head, which costs a read from the disk. `None` if it is damaged.
    pub fn head(&self) -> Option<Bytes> {
        if let Some(lazy) = self.core.lazy_head(self.entry.hash.get(), self.slot) {
            return Some(lazy.head);
        }
        let head = self.entry.facts.head();
        let bytes = self
            .core
            .read_record(self.segment, self.slot, head.end as u64)
            .ok()?;
        let head = Header::check_front(&bytes)?.facts.head();
        Some(Bytes::from(bytes).slice(head))
    }

    /// How much of the body is stored. For a sparse one this opens its file.
    pub fn present_bytes(&self) -> u64 {
        self.core
            .present_bytes(self.segment, self.slot, &self.entry.facts)
    }
}

#[derive(Clone, Debug)]
pub struct Damage {
    pub file: PathBuf,
    /// The name of the object that it costs, if it costs one.
    pub name: Option<Vec<u8>>,
    pub cause: String,
}

#[derive(Clone, Debug, Default)]
pub struct Verification {
    /// Checked so far, out of about `Stats::objects`.
    pub objects: u64,
    pub bytes: u64,
    pub damaged: u64,
    /// The first thousand of `damaged`.
    pub damage: Vec<Damage>,
    /// Segments that were beyond use when the directory was opened, and were dropped then.
    pub dropped_at_start: u64,
}

impl Verification {
    fn note(&mut self, file: PathBuf, name: Option<&[u8]>, error: &io::Error) {
        self.damaged += 1;
        if self.damage.len() < MAX_DAMAGE_LISTED {
            self.damage.push(Damage {
                file,
                name: name.map(<[u8]>::to_vec),
                cause: error.to_string(),
            });
        }
    }
}

impl Core {
    pub(super) fn present_bytes(
        self: &Arc<Self>,
        segment: &Segment,
        slot: Slot,
        facts: &Facts,
    ) -> u64 {
        let length = facts.body_length.get();
        if !facts.has(SPARSE) {
            return length;
        }
        let file = segment
            .body_at(slot)
            .and_then(|body| self.share_body(&body, length).ok());
        file.map_or(0, |file| file.present_bytes())
    }

    /// The segments that exist now, each for as long as eviction spares it. They are held weakly,
    /// or a long walk would keep evicted segments on the disk.
    pub(super) fn walk_segments(&self) -> impl Iterator<Item = Arc<Segment>> + use<> {
        let segments = Vec::from_iter(self.log.lock().segments().map(Arc::downgrade));
        let segments = segments.into_iter().filter_map(|segment| segment.upgrade());
        segments.filter(|segment| segment.live_entries.load(Relaxed) > 0)
    }

    /// The entries of a catalog that a lookup would find, with whether they are soft-purged.
    fn live<'a>(
        &'a self,
        segment: &'a Segment,
        catalog: &'a Catalog,
        wanted: &'a impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = (&'a Entry, Labels<'a>, Slot, bool)> {
        catalog.entries().iter().filter_map(|entry| {
            let (hash, labels) = (
                entry.hash.get(),
                catalog.labels(entry).filter(|labels| wanted(labels.name))?,
            );
            let verdict = self.rules.verdict(&Subject::stored(
                &self.salt,
                hash,
                labels,
                entry.facts.sequence.get(),
            ));
            let slot = self.index.find_at(hash, segment.slot_of(entry))?;
            (verdict != Verdict::Gone).then(|| {
                (
                    entry,
                    labels,
                    slot,
                    slot.is_soft() || verdict == Verdict::Stale,
                )
            })
        })
    }

    pub(super) fn list(
        self: &Arc<Self>,
        wanted: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(&Listed) -> ControlFlow<()>,
    ) -> io::Result<()> {
        for segment in self.walk_segments() {
            self.check_open()?;
            let catalog = self.catalog_or_salvage(&segment, Parts::WithLabels)?;
            for (entry, labels, slot, soft_purged) in self.live(&segment, &catalog, &wanted) {
                let length = entry.facts.body_length.get();
                let listed = Listed {
                    name: labels.name,
                    variant: labels.variant,
                    length,
                    file: entry.facts.body_file().map(|id| BodyRef { id, length }),
                    soft_purged,
                    hits: slot.hits(),
                    stored: Timestamp(u64::from(entry.facts.stored.get()) * 1000),
                    tags: labels.tags,
                    core: self,
                    segment: &segment,
                    entry,
                    slot,
                };
                if !slot.is_marker() && visit(&listed).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    pub(super) fn verify(
        self: &Arc<Self>,
        repair: bool,
        mut progress: impl FnMut(&Verification) -> ControlFlow<()>,
    ) -> io::Result<Verification> {
        let mut report = Verification {
            dropped_at_start: self.state.damaged_at_start.load(Relaxed),
            ..Verification::default()
        };
        self.verify_journal(&mut report);
        for segment in self.walk_segments() {
            // An open descriptor would hide that its file has been deleted or replaced.
            self.files.segments.remove(&segment.id);
            let catalog = self.catalog(&segment, Parts::WithLabels).or_else(|error| {
                report.note(segment.claim.name.path(&self.root), None, &error);
                self.catalog_or_salvage(&segment, Parts::WithLabels)
            })?;
            for (entry, labels, slot, _) in self.live(&segment, &catalog, &|_| true) {
                self.check_open()?;
                match self.verify_object(&segment, entry, slot) {
                    Ok(bytes) => report.bytes += bytes,
                    Err((_, error)) if disk::is_shortage(&error) => return Err(error),
                    Err((file, error)) => {
                        report.note(file.path(&self.root), Some(labels.name), &error);
                        if repair && self.drop_entry(entry.hash.get(), slot) {
                            self.report(file, &error);
                        }
                    }
                }
                report.objects += u64::from(!slot.is_marker());
                if progress(&report).is_break() {
                    return Ok(report);
                }
            }
        }
        if repair {
            self.settle()?;
        }
        Ok(report)
    }

    fn verify_journal(&self, report: &mut Verification) {
        let _unchanging = self.journal.copies.lock();
        for (copy, name) in JOURNALS.iter().enumerate() {
            let error = match Journal::read_copy(&*self.disk, &self.root, copy) {
                Ok(Reading::Sound(..)) => continue,
                Ok(_) => damaged("the journal fails its checksum"),
                Err(error) => error,
            };
            report.note(self.root.join(name), None, &error);
        }
    }

    /// The bytes of its body that were checked, or the file at fault.
    fn verify_object(
        self: &Arc<Self>,
        segment: &Segment,
        entry: &Entry,
        slot: Slot,
    ) -> Result<u64, (FileName, io::Error)> {
        let in_segment = |error| (segment.claim.name, error);
        if !self
            .read_blocking(segment, slot)
            .map_err(in_segment)?
            .verdict
        {
            return Err(in_segment(damaged("a record fails its checksum")));
        }
        let length = entry.facts.body_length.get();
        match segment.body_at(slot) {
            Some(body) => self
                .verify_body(&body, length)
                .map_err(|error| (body.claim.name, error)),
            None => Ok(length),
        }
    }

    fn verify_body(self: &Arc<Self>, body: &Arc<StoredBody>, length: u64) -> io::Result<u64> {
        let file = self.read_body_file(body, length)?;
        for index in (0..length.div_ceil(self.chunk)).filter(|&index| file.has_chunk(index)) {
            let (mut offset, end) = (index * self.chunk, length.min((index + 1) * self.chunk));
            while offset < end {
                offset += file.read_blocking(offset, end - offset)?.len() as u64;
            }
        }
        Ok(file.present_bytes())
    }
}
