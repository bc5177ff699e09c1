//! Start-up: the index is each segment's catalog less its dead list. A segment that may have lost purges is removed.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::*;
use std::time::Duration;

use super::body::StoredBody;
use super::claim::Claim;
use super::core::{Core, Map};
use super::disk::{self, Access, damaged};
use super::format::catalog::{Catalog, CatalogEntry, Parts};
use super::format::marks::{self, MARK, Mark};
use super::format::names::{BODIES, FileName, Queue, SEGMENTS};
use super::format::record::{ALIGNED, HEADER, Header, SPARSE};
use super::index::{Loader, MAX_OFFSET, Slot};
use super::segment::{DeadList, Segment};
use super::tail::Tail;

/// More than any segment's dead list can hold.
const MAX_DEAD_LIST: u64 = 16 << 20;

const SHORTAGE_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Recovery<'a> {
    core: &'a Core,
    /// Every body that a live record names, by id.
    bodies: Map<u64, Arc<StoredBody>>,
    /// With the room that their footers need.
    unsealed: Vec<(Arc<Segment>, u64)>,
}

impl Core {
    /// Builds the index. Fails only if the segments cannot be listed, and may then be repeated,
    /// or if the store is closing.
    pub(super) fn load_index(&self) -> io::Result<Recovery<'_>> {
        let mut names = self
            .directory
            .list_files(&self.directory.root.join(SEGMENTS))?;
        names.sort_by_key(|name| name.id());
        let manifest = self.journal.copies.lock().manifest.clone();
        let is_dead_list = |name: &&FileName| matches!(name, FileName::DeadList(_));
        let mut dead_lists: BTreeSet<u64> = names
            .iter()
            .filter(is_dead_list)
            .map(|name| name.id())
            .collect();

        let mut recovery = Recovery {
            core: self,
            bodies: Map::default(),
            unsealed: Vec::new(),
        };
        let mut loader = Loader::new(&self.log.index);
        for &name in &names {
            let FileName::Segment(id, queue) = name else {
                continue;
            };
            self.check_open()?;
            let has_dead_list = dead_lists.remove(&id);
            let proof = manifest.proofs.get(&id).copied();
            let Some(proof) = proof.or((id >= manifest.watermark).then_some(0)) else {
                self.remove_later(name);
                continue;
            };
            let mut load =
                || recovery.load_segment(&mut loader, id, queue, has_dead_list, proof.into());
            let mut loaded = load();
            // Clients may have taken every descriptor. That says nothing against the segment.
            while let Err(error) = &loaded
                && disk::is_shortage(error)
            {
                self.directory.report(name, error);
                self.check_open()?;
                std::thread::park_timeout(SHORTAGE_PAUSE);
                loaded = load();
            }
            if let Err(error) = loaded {
                self.directory.report(name, &error);
                self.state.damaged_at_start.fetch_add(1, Relaxed);
                self.remove_later(name);
            }
        }
        dead_lists
            .into_iter()
            .for_each(|id| self.remove_later(FileName::DeadList(id)));
        loader.finish(|hash, earlier, later| self.resolve_duplicate(hash, earlier, later));
        // What was inherited pays for its copies as if it had just been stored.
        (self.evictor.policy()).earn(self.space.used(), self.log.occupancy());
        self.state.readable.store(true, Release);
        self.space.progress.notify_waiters();
        Ok(recovery)
    }

    /// For two records of one key, the first of which was not marked dead in time. The higher
    /// sequence number wins, and of two copies the later.
    fn resolve_duplicate(&self, hash: u64, earlier: Slot, later: Slot) -> Slot {
        let body = |slot| self.log.segment(slot)?.body_at(slot);
        let sequence = |slot| {
            let bytes = self.read_record(&*self.log.segment(slot)?, slot, HEADER as u64);
            Some(Header::peek(&bytes.ok()?)?.info.sequence.get())
        };
        let is_later_sound = body(later).is_none_or(|body| body.is_live());
        let (winner, loser) = match is_later_sound && sequence(earlier) <= sequence(later) {
            true => (later, earlier),
            false => (earlier, later),
        };
        // Both may name the same body.
        if let Some(body) = body(winner) {
            *body.owner.lock() = Some((hash, winner));
        }
        self.log.account_for_removal(hash, loser);
        winner
    }

    fn allocated(&self, name: FileName) -> u64 {
        match self
            .directory
            .disk
            .allocated(&name.path(&self.directory.root))
        {
            Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
            // Assume the worst that is likely.
            result => result.unwrap_or(self.space.geometry().segment_charge()),
        }
    }

    /// Has a file removed. It counts against the bound until then.
    fn remove_later(&self, name: FileName) {
        let dead_list = match name {
            FileName::Segment(id, _) => self.allocated(FileName::DeadList(id)),
            _ => 0,
        };
        drop(Claim::new(
            name,
            self.space.inherit(self.allocated(name) + dead_list),
        ));
    }
}

impl Recovery<'_> {
    /// Accounts for the rest of the directory, after which the store may write. Fails if the
    /// bodies cannot be listed, and may then be repeated.
    pub fn finish(&mut self) -> io::Result<()> {
        let core = self.core;
        self.match_bodies()?;
        self.bodies = Map::default();
        core.directory.empty_trash();
        core.measure();
        // A footer spares the next start the scan.
        for (segment, footer) in self.unsealed.drain(..) {
            if let Some(room) = core.space.reserve_spare(footer) {
                segment.claim.grow(room);
                core.log.lock().unsealed.push(segment);
            }
        }
        core.state.writable.store(true, Release);
        core.space.progress.notify_waiters();
        Ok(())
    }

    /// The sound marks, and the length of the file.
    fn read_dead_list(&self, id: u64) -> io::Result<(Vec<(Mark, u32)>, u64)> {
        let file = self
            .core
            .directory
            .open_file(FileName::DeadList(id), Access::Write)?;
        let length = file.stamp()?.length;
        let bytes = disk::read(&*file, 0, length.min(MAX_DEAD_LIST) as usize)?;
        Ok((marks::decode(id, &bytes), length))
    }

    fn load_segment(
        &mut self,
        loader: &mut Loader,
        id: u64,
        queue: Queue,
        has_dead_list: bool,
        proof: u64,
    ) -> io::Result<()> {
        let core = self.core;
        let name = FileName::Segment(id, queue);
        let (mut marks, dead_list_length) = if has_dead_list {
            self.read_dead_list(id)?
        } else {
            Default::default()
        };
        let sound_length = marks.len() as u64 * MARK;
        if sound_length < proof {
            return Err(damaged("its dead list has lost purges"));
        }
        let file = core.directory.open_file(name, Access::Write)?;
        let length = file.stamp()?.length;
        let footer = Catalog::read(&*file, &core.salt, id, Parts::Entries).ok();
        let is_sealed = footer.is_some();
        let catalog = Arc::new(footer.unwrap_or_else(|| Catalog::scan(&*file, length, &core.salt)));

        let room = core
            .space
            .inherit(length + dead_list_length + core.log.segment_overhead());
        let tail = Tail::of_file(length, (!is_sealed).then(|| Arc::clone(&catalog)));
        let segment = core.log.add_segment(
            &mut core.log.lock(),
            id,
            queue,
            Claim::new(name, room),
            tail,
        );
        segment.written.store(catalog.end().min(length), Release);
        *segment.dead_list.lock() = DeadList {
            unwritten: Vec::new(),
            length: sound_length,
            synced: proof,
            needs_sync: marks[(proof / MARK) as usize..]
                .iter()
                .any(|&(mark, _)| mark != Mark::Hit),
        };
        let ends = marks.iter().filter(|(mark, _)| *mark == Mark::End);
        let end = ends
            .map(|&(_, offset)| u64::from(offset))
            .fold(MAX_OFFSET, u64::min);
        if !is_sealed {
            if catalog.end() < end {
                segment.mark(Mark::End, catalog.end() as u32);
            }
            self.unsealed
                .push((Arc::clone(&segment), catalog.footer_length()));
        }

        marks.sort_unstable_by_key(|&(_, offset)| offset);
        let mut marks = marks.into_iter().peekable();
        let mut marks_to_come = 0;
        for entry in catalog
            .entries()
            .iter()
            .take_while(|entry| u64::from(entry.offset.get()) < end)
        {
            let (mut slot, mut is_dead) = (segment.slot_of(entry), false);
            while let Some((mark, offset)) = marks.next_if(|&(_, offset)| offset <= slot.offset()) {
                match mark {
                    _ if offset < slot.offset() => {}
                    Mark::Dead | Mark::End => is_dead = true,
                    Mark::Soft => slot = slot.softened(),
                    Mark::Hit => slot = slot.with_hits(1),
                }
            }
            if !is_dead {
                marks_to_come += 1 + u64::from(!slot.is_soft()) + u64::from(slot.hits() == 0);
                self.admit(&segment, entry, slot);
                loader.add(entry.hash.get(), slot);
            }
        }
        segment.claim.grow(core.space.inherit(marks_to_come * MARK));
        Ok(())
    }

    fn admit(&mut self, segment: &Segment, entry: &CatalogEntry, slot: Slot) {
        let (core, info, hash) = (self.core, &entry.info, entry.hash.get());
        let body = info.body_file().map(|id| {
            let inherit = || {
                let length = info.body_length.get();
                let chunks = if info.has(SPARSE) {
                    core.allocated(FileName::Body(id)).min(length)
                } else {
                    length
                };
                StoredBody::new(
                    id,
                    core.space.inherit(chunks + core.body_overhead(length)),
                    !info.has(SPARSE),
                    info.has(ALIGNED),
                )
            };
            Arc::clone(self.bodies.entry(id).or_insert_with(inherit))
        });
        if info.variant_length.get() > 0 {
            core.log.index.note_variant(hash);
        }
        core.log
            .account_for_entry(segment, hash, slot, body.as_ref());
    }

    /// Removes the bodies that no record names, and the records whose bodies are gone.
    fn match_bodies(&mut self) -> io::Result<()> {
        let core = self.core;
        let directory = core.directory.root.join(BODIES);
        let mut orphans = Vec::new();
        let mut present = Vec::with_capacity(self.bodies.len());
        for subdirectory in core.directory.list_or_clear(&directory)? {
            if subdirectory.len() != 2 || u8::from_str_radix(&subdirectory, 16).is_err() {
                continue;
            }
            let subdirectory = directory.join(subdirectory);
            let names = core.directory.list_files(&subdirectory)?;
            if names.is_empty() {
                // Directories never shrink. If others have put files there, this fails.
                let _ = core.directory.disk.remove(&subdirectory);
            }
            for id in names.into_iter().map(FileName::id) {
                match self.bodies.contains_key(&id) {
                    true => present.push(id),
                    false => orphans.push(id),
                }
            }
        }
        orphans
            .into_iter()
            .for_each(|id| core.remove_later(FileName::Body(id)));
        for id in present {
            self.bodies.remove(&id);
        }
        self.bodies
            .values()
            .for_each(|body| core.log.discard_body(body));
        Ok(())
    }
}
