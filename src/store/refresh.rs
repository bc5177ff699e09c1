//! A new head for a stored record, after a 304.

use std::sync::atomic::Ordering::*;

use bytes::Bytes;

use super::admission::Refusal;
use super::core::Core;
use super::format::record::{self, Draft};
use super::index::Slot;
use super::lazy::LazyHead;
use super::purge::PurgeEffect;
use super::read::{Body, Version};
use super::tickets::Ticket;
use super::write::{Prepared, labels};

pub(super) struct Refresh<'a> {
    pub version: &'a Version,
    pub old: &'a Body,
    pub head: &'a [u8],
    /// Encoded.
    pub tags: &'a [u8],
    pub lazy: bool,
}

impl Core {
    /// A new head for the record that `version` stands for. `None` if it was kept lazily.
    pub(super) fn prepare_refresh<'a>(
        &self,
        ticket: &'a Ticket,
        refresh: Refresh<'a>,
    ) -> Result<Option<Prepared<'a>>, Refusal> {
        let Refresh {
            version,
            old,
            head,
            tags,
            lazy,
        } = refresh;
        if lazy && *tags == *version.tags && self.refresh_lazily(ticket, version, head) {
            return Ok(None);
        }
        let mut info = self.new_info(ticket, version.place.is_marker());
        let (inline, body) = match old {
            Body::Inline(bytes) => {
                info.body_length = (bytes.len() as u64).into();
                (std::slice::from_ref(bytes), None)
            }
            Body::File(file) => {
                let body = self
                    .stored_body(&version.key, file.id)
                    .ok_or(Refusal::Purged)?;
                (info.body_id, info.body_length) = (file.id.into(), file.length.into());
                info.flags |= body.layout_flag();
                if !body.was_whole.load(Relaxed) {
                    info.flags |= record::SPARSE;
                }
                (&[][..], Some(body))
            }
        };
        Ok(Some(Prepared {
            ticket,
            key: &version.key,
            draft: Draft::new(info, labels(&version.key, tags), head, inline),
            body,
            warmed: false,
            replaces: Some(version),
        }))
    }

    /// The record keeps its sequence number, so this is only for one that no rule touches.
    fn refresh_lazily(&self, ticket: &Ticket, version: &Version, head: &[u8]) -> bool {
        let (hash, place) = (version.key.hash(), version.place);
        let mut log = self.log.lock();
        let is_untouched = self.rules.effect_on(&version.subject()) == PurgeEffect::Untouched;
        if !is_untouched
            || self
                .log
                .index
                .find_at(hash, place)
                .is_none_or(Slot::is_soft)
        {
            return false;
        }
        if self.tickets.is_overtaken(ticket, &version.key) {
            return true;
        }
        let lazy = LazyHead {
            place,
            head: Bytes::copy_from_slice(head),
            revision: ticket.sequence(),
            since: self.seconds(),
        };
        let is_kept = self.log.add_lazy_head(&mut log, hash, lazy);
        if is_kept {
            self.tickets.overtake(ticket, &version.key);
        }
        is_kept
    }
}
