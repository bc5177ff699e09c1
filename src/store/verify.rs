//! Checks every checksum in the directory, and whole bodies against the digests that the caller knows.

use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::body::StoredBody;
use super::core::Core;
use super::disk::{self, damaged};
use super::format::catalog::{CatalogEntry, Parts};
use super::format::journal::Decoded;
use super::format::names::{FileName, JOURNALS};
use super::index::Slot;
use super::purge::Journal;
use super::segment::Segment;
use crate::digest::Digest;

/// Keeps a report small when a whole disk is bad.
const MAX_DAMAGE_LISTED: usize = 1000;

/// What a body must hash to, by its name and its head.
pub type DigestOf<'a> = &'a dyn Fn(&[u8], &Bytes) -> Option<Digest>;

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
    /// Disks that are out of service, which no repair can mend.
    pub unchecked: Vec<Damage>,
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
    pub(super) fn verify(
        self: &Arc<Self>,
        repair: bool,
        digest_of: DigestOf,
        mut report: Verification,
        mut progress: impl FnMut(&Verification) -> ControlFlow<()>,
    ) -> io::Result<Verification> {
        report.dropped_at_start += self.state.damaged_at_start.load(Relaxed);
        self.verify_journal(&mut report);
        for segment in self.log.walk_segments() {
            // An open descriptor would hide that its file has been deleted or replaced.
            self.directory.files.segments.remove(&segment.id);
            let catalog = self.catalog(&segment, Parts::WithLabels).or_else(|error| {
                report.note(segment.claim.name.path(&self.directory.root), None, &error);
                self.catalog_or_salvage(&segment, Parts::WithLabels)
            })?;
            for (entry, labels, slot, _) in self.live(&segment, &catalog, &|_| true) {
                self.check_open()?;
                match self.verify_object(&segment, entry, slot, |head| digest_of(labels.name, head))
                {
                    Ok(bytes) => report.bytes += bytes,
                    Err((_, error)) if disk::is_shortage(&error) => return Err(error),
                    Err((file, error)) => {
                        report.note(file.path(&self.directory.root), Some(labels.name), &error);
                        if repair && self.log.drop_entry(entry.hash.get(), slot) {
                            self.directory.report(file, &error);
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
            let error = match Journal::read_copy(&*self.directory.disk, &self.directory.root, copy)
            {
                Ok(Decoded::Sound(..)) => continue,
                Ok(_) => damaged("the journal fails its checksum"),
                Err(error) => error,
            };
            report.note(self.directory.root.join(name), None, &error);
        }
    }

    /// The bytes of its body that were checked, or the file at fault.
    fn verify_object(
        self: &Arc<Self>,
        segment: &Segment,
        entry: &CatalogEntry,
        slot: Slot,
        digest_of: impl FnOnce(&Bytes) -> Option<Digest>,
    ) -> Result<u64, (FileName, io::Error)> {
        let in_segment = |error| (segment.claim.name, error);
        let record = self.read_blocking(segment, slot).map_err(in_segment)?;
        let (head, length) = (entry.info.head(), entry.info.body_length.get());
        let end = entry.info.record_length() as usize;
        if !record.verdict || record.bytes.len() < end {
            return Err(in_segment(damaged("a record fails its checksum")));
        }
        let mut check = digest_of(&record.bytes.slice(head.clone())).map(Digest::start);
        let mut visit = |bytes: &[u8]| check.iter_mut().for_each(|check| check.update(bytes));
        let (file, present) = match segment.body_at(slot) {
            Some(body) => {
                let present = self.verify_body(&body, length, visit);
                (
                    body.claim.name,
                    present.map_err(|error| (body.claim.name, error))?,
                )
            }
            // It has been dropped or moved since its record was read.
            None if entry.info.body_file().is_some() => return Ok(0),
            None => {
                visit(&record.bytes[head.end..end]);
                (segment.claim.name, length)
            }
        };
        if present == length && check.is_some_and(|check| !check.matches()) {
            return Err((
                file,
                damaged("the body does not have the digest that its URL names"),
            ));
        }
        Ok(present)
    }

    /// Shows `visit` the bytes that are there, in order, and counts them.
    fn verify_body(
        self: &Arc<Self>,
        body: &Arc<StoredBody>,
        length: u64,
        mut visit: impl FnMut(&[u8]),
    ) -> io::Result<u64> {
        let (file, mut present) = (self.read_body_file(body, length)?, 0);
        for index in (0..length.div_ceil(self.chunk)).filter(|&index| file.has_chunk(index)) {
            let (mut offset, end) = (index * self.chunk, length.min((index + 1) * self.chunk));
            present += end - offset;
            while offset < end {
                let bytes = file.read_blocking(offset, end - offset)?;
                visit(&bytes);
                offset += bytes.len() as u64;
            }
        }
        Ok(present)
    }
}
