//! Walks and lists what is stored.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;

use super::core::Core;
use super::format::catalog::{Catalog, CatalogEntry, Parts};
use super::format::record::{Header, Labels, RecordInfo, SPARSE};
use super::index::Slot;
use super::purge::{PurgeEffect, Subject};
use super::segment::Segment;

/// One stored object.
pub struct Listed<'a> {
    pub name: &'a [u8],
    pub variant: &'a [u8],
    /// Of the whole body.
    pub length: u64,
    pub soft_purged: bool,
    core: &'a Arc<Core>,
    segment: &'a Segment,
    entry: &'a CatalogEntry,
    slot: Slot,
}

impl Listed<'_> {
    /// Reads the head, which costs a read from the disk. `None` if it is damaged.
    pub fn head(&self) -> Option<Bytes> {
        if let Some(lazy) = self.core.log.lazy_head(self.entry.hash.get(), self.slot) {
            return Some(lazy.head);
        }
        let head = self.entry.info.head();
        let bytes = self
            .core
            .read_record(self.segment, self.slot, head.end as u64)
            .ok()?;
        let head = Header::check_front(&bytes)?.info.head();
        Some(Bytes::from(bytes).slice(head))
    }

    /// How much of the body is stored. For a sparse one this opens its file.
    pub fn present_bytes(&self) -> u64 {
        self.core
            .present_bytes(self.segment, self.slot, &self.entry.info)
    }
}

impl Core {
    pub(super) fn present_bytes(
        self: &Arc<Self>,
        segment: &Segment,
        slot: Slot,
        info: &RecordInfo,
    ) -> u64 {
        let length = info.body_length.get();
        if !info.has(SPARSE) {
            return length;
        }
        let file = segment
            .body_at(slot)
            .and_then(|body| self.share_body(&body, length).ok());
        file.map_or(0, |file| file.present_bytes())
    }

    /// The entries of a catalog that a lookup would find, with whether they are soft-purged.
    pub(super) fn live<'a>(
        &'a self,
        segment: &'a Segment,
        catalog: &'a Catalog,
        wanted: &'a impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = (&'a CatalogEntry, Labels<'a>, Slot, bool)> {
        catalog.entries().iter().filter_map(|entry| {
            let (hash, labels) = (
                entry.hash.get(),
                catalog.labels(entry).filter(|labels| wanted(labels.name))?,
            );
            let effect = self.rules.effect_on(&Subject::stored(
                &self.salt,
                hash,
                labels,
                entry.info.sequence.get(),
            ));
            let slot = self.log.index.find_at(hash, segment.slot_of(entry))?;
            (effect != PurgeEffect::Gone).then(|| {
                (
                    entry,
                    labels,
                    slot,
                    slot.is_soft() || effect == PurgeEffect::Stale,
                )
            })
        })
    }

    pub(super) fn list(
        self: &Arc<Self>,
        wanted: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(&Listed) -> ControlFlow<()>,
    ) -> io::Result<()> {
        for segment in self.log.walk_segments() {
            self.check_open()?;
            let catalog = self.catalog_or_salvage(&segment, Parts::WithLabels)?;
            for (entry, labels, slot, soft_purged) in self.live(&segment, &catalog, &wanted) {
                let length = entry.info.body_length.get();
                let listed = Listed {
                    name: labels.name,
                    variant: labels.variant,
                    length,
                    soft_purged,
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
}
