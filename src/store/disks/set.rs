//! Which disks serve, and what the others have missed. Nothing here waits for a disk.
//!
//! Two rules keep what was purged or replaced from coming back:
//!
//! - A serving disk holds only its share. When it loses names, it purges them.
//! - A disk that is away misses every purge, and every name of its share that is asked for. It applies
//!   those before it serves, and they stay in the roster until its own journal has them.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

use super::missed::{Missed, purges_in};
use super::placement::{Placement, Serving};
use crate::store::format::journal::{Rule, Scope};
use crate::store::format::roster::{self, Member, MissedPurge, Roster};
use crate::store::key::Salt;
use crate::store::member::Notes;
use crate::store::purge::scopes_of;
use crate::store::share::{Contender, Lot, Share};
use crate::store::{Store, Target};

/// Disks that are never seen again are forgotten, the oldest first, once there are this many.
const MOST_MEMBERS: usize = 128;

/// A store that is about to serve.
pub struct Arrival {
    pub serving: Serving,
    pub is_mount_point: bool,
    /// How much of what it missed it has applied.
    pub applied: usize,
}

struct Seat {
    serving: Serving,
    applied: usize,
    unconfirmed: Option<Unconfirmed>,
}

/// What a disk has saved, once its journal has this many changes.
struct Unconfirmed {
    changes: u64,
    epoch: u64,
    applied: usize,
}

struct Known {
    member: Member,
    missed: Missed,
    seat: Option<Seat>,
}

#[derive(Default)]
pub struct Set {
    epoch: u64,
    known: Vec<Known>,
    notes: Notes,
    /// The roster has changed since it was put in the notes.
    is_changed: bool,
    pub placement: Arc<Placement>,
    pub purges: u64,
}

fn contender(member: &Member) -> Contender {
    Contender {
        seed: member.salt.name_hash(b""),
        weight: member.weight,
    }
}

/// A member's share among those that serve.
fn share_among<'a>(member: &Member, all: impl Iterator<Item = &'a Member>) -> Share {
    let serving = all.filter(|other| other.is_serving);
    Share::new(contender(member), serving.map(contender))
}

impl Set {
    pub fn serving(&self) -> Vec<Serving> {
        let seats = self.known.iter().filter_map(|known| known.seat.as_ref());
        seats.map(|seat| seat.serving.clone()).collect()
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.known.iter().map(|known| &known.member)
    }

    fn find(&mut self, salt: Salt) -> Option<&mut Known> {
        (self.known.iter_mut()).find(|known| known.member.salt == salt)
    }

    fn find_or_add(&mut self, member: Member) -> &mut Known {
        let place = self.members().position(|other| other.salt == member.salt);
        let place = place.unwrap_or_else(|| {
            self.known.push(Known {
                member: Member {
                    is_serving: false,
                    ..member
                },
                missed: Missed::default(),
                seat: None,
            });
            self.known.len() - 1
        });
        &mut self.known[place]
    }

    /// Learns what a store knows, and judges whether it is the disk that the others remember.
    pub fn meet(&mut self, store: &Store, roster: Option<Roster>) {
        let (roster, has_history) = (roster.unwrap_or_default(), self.epoch > 0);
        let remembered = self.find(store.salt()).map(|known| known.member.epoch);
        if remembered.is_none_or(|epoch| epoch < roster.epoch) {
            let known_before = self.known.len();
            self.merge(&roster);
            // Nobody recorded what a stranger missed, nor what the disks that it has served with did.
            if remembered.is_none() && has_history {
                (self.known[known_before..].iter_mut())
                    .for_each(|it| _ = it.missed.add(&MissedPurge::ALL_STALE));
            }
        }
        if remembered.is_none() {
            let is_replaced = |known: &&mut Known| {
                known.member.path == store.path() && known.member.salt != store.salt()
            };
            for known in self.known.iter_mut().filter(is_replaced) {
                if roster.members.is_empty() && known.seat.is_none() {
                    known.missed.add(&MissedPurge::EVERYTHING);
                }
            }
        }
        let known = self.find_or_add(Member {
            salt: store.salt(),
            epoch: 0,
            weight: 0,
            is_serving: false,
            is_mount_point: false,
            path: store.path().into(),
        });
        match remembered {
            // An old copy of it has been put back.
            Some(epoch) if epoch > roster.epoch => known.missed.add(&MissedPurge::EVERYTHING),
            None if has_history => known.missed.add(&MissedPurge::ALL_STALE),
            _ => false,
        };
        known.member.epoch = roster.epoch;
    }

    fn merge(&mut self, roster: &Roster) {
        self.epoch = self.epoch.max(roster.epoch);
        for (member, missed) in &roster.members {
            let known = self.find_or_add(member.clone());
            known.member.epoch = known.member.epoch.max(member.epoch);
            purges_in(missed).for_each(|purge| _ = known.missed.add(&purge));
            if member.is_serving {
                let share = share_among(member, roster.members.iter().map(|(other, _)| other));
                known.missed.add(&MissedPurge::hard(Scope::Outside(share)));
            }
        }
    }

    /// Meets the stores that a start has found. `is_expected` tells a disk that is missing from one
    /// that the config has left out.
    ///
    /// The missing ones may have served without these, and be alone in knowing what these missed. So
    /// unless these are the majority, all that they hold is made stale, and the result is false.
    pub fn found(&mut self, stores: &[Arc<Store>], is_expected: impl Fn(&Member) -> bool) -> bool {
        let mut rosters = Vec::from_iter(stores.iter().map(|store| (store, store.roster())));
        // The latest first. Among those that never met, one that has followed a fleet.
        rosters.sort_by_key(|(store, roster)| {
            let epoch = roster.as_ref().map(|roster| roster.epoch);
            std::cmp::Reverse((epoch, store.notes().position))
        });
        let mut last_serving = Vec::new();
        if let Some((store, roster)) = rosters.first() {
            self.notes = store.notes();
            let members = roster.iter().flat_map(|roster| &roster.members);
            last_serving.extend(
                members
                    .filter(|(it, _)| it.is_serving)
                    .map(|(it, _)| it.salt),
            );
        }
        (rosters.into_iter()).for_each(|(store, roster)| self.meet(store, roster));

        let is_here = |member: &Member| stores.iter().any(|store| store.salt() == member.salt);
        // By path, since a disk that was replaced is still a member.
        let count_missing = |counts: &dyn Fn(&Member) -> bool| {
            let missing =
                (self.members()).filter(|it| counts(it) && !is_here(it) && is_expected(it));
            BTreeSet::from_iter(missing.map(|it| &it.path)).len()
        };
        let is_majority_of = |counts: &dyn Fn(&Member) -> bool| {
            let here = self.members().filter(|it| counts(it) && is_here(it));
            count_missing(counts) < here.count().max(1)
        };
        let is_sure = is_majority_of(&|_| true)
            && is_majority_of(&|member| last_serving.contains(&member.salt));
        // A missing one may return before the one that knows.
        let missing = count_missing(&|_| true);
        for known in &mut self.known {
            if !is_sure && (missing > 1 || is_here(&known.member)) {
                known.missed.add(&MissedPurge::ALL_STALE);
            }
        }
        is_sure
    }

    /// What a store has missed and not applied, for it to apply outside the lock.
    pub fn hand_over(&mut self, arrival: &mut Arrival) -> Vec<Bytes> {
        let missed = self.find(arrival.serving.store.salt()).map(|it| &it.missed);
        missed.map_or(Vec::new(), |missed| {
            missed.since(std::mem::replace(&mut arrival.applied, missed.end()))
        })
    }

    /// The stores have been met.
    pub fn seat(&mut self, arrivals: impl IntoIterator<Item = Arrival>) {
        for arrival in arrivals {
            let store = &arrival.serving.store;
            if let Some(known) = self.find(store.salt()) {
                known.member.is_serving = true;
                known.member.is_mount_point = arrival.is_mount_point;
                known.member.path = store.path().into();
                known.seat = Some(Seat {
                    serving: arrival.serving,
                    applied: arrival.applied,
                    unconfirmed: None,
                });
            }
        }
        while self.known.len() > MOST_MEMBERS {
            let age = |known: &Known| (known.member.is_serving, known.member.epoch);
            let oldest = (0..self.known.len()).min_by_key(|&place| age(&self.known[place]));
            self.known.remove(oldest.unwrap_or(0));
        }
        self.share_out();
    }

    /// False if it was not serving. The caller closes it.
    pub fn take_out(&mut self, store: &Store) -> bool {
        let is_its_seat = |seat: &Seat| std::ptr::eq(&*seat.serving.store, store);
        let has_it = |known: &Known| known.seat.as_ref().is_some_and(is_its_seat);
        let Some(place) = self.known.iter().position(has_it) else {
            return false;
        };
        let share = share_among(&self.known[place].member, self.members());
        let known = &mut self.known[place];
        store.withdraw();
        (known.seat, known.member.is_serving) = (None, false);
        let unsaved = store.unsaved().into_iter();
        for purge in unsaved.chain([MissedPurge::hard(Scope::Outside(share))]) {
            known.missed.add(&purge);
        }
        self.share_out();
        true
    }

    /// A serving disk learns what it missed when it arrives, or when a disk that knew arrives.
    fn catch_up(&mut self) {
        for Known { missed, seat, .. } in &mut self.known {
            if let Some(seat) = seat {
                let rest = missed.since(std::mem::replace(&mut seat.applied, missed.end()));
                purges_in(&rest).for_each(|purge| seat.serving.store.apply(purge));
            }
        }
    }

    /// Gives each serving disk its share, by its size as it is now.
    pub fn share_out(&mut self) {
        self.catch_up();
        for known in &mut self.known {
            if let Some(seat) = &known.seat {
                known.member.weight = seat.serving.store.capacity();
            }
        }
        let (mut contenders, mut absent) = (Vec::new(), Vec::new());
        for known in &self.known {
            if let Some(seat) = &known.seat {
                (seat.serving.store).set_share(share_among(&known.member, self.members()));
                contenders.push(contender(&known.member));
            } else if !known.missed.is_everything() {
                absent.push(known.missed.share().cloned());
            }
        }
        let mut serving = Vec::from_iter(self.serving().into_iter().map(Into::into));
        if serving.is_empty() {
            serving.extend(self.placement.serving.first().cloned());
        }
        self.placement = Arc::new(Placement::new(serving, contenders, absent));
        self.start_epoch();
    }

    /// Once the disks have saved it, a copy of one from before is known to be old.
    pub fn start_epoch(&mut self) {
        self.epoch += 1;
        self.is_changed = true;
        self.stage();
    }

    /// A request for this name is about to be served by a disk that stands in for another.
    pub fn note(&mut self, name: &[u8]) {
        let lot = Lot::of(name);
        for known in &mut self.known {
            if known.seat.is_none() && known.missed.concerns(lot) {
                let scope = Scope::Name(known.member.salt.canonical_hash(name));
                self.is_changed |= known.missed.add(&MissedPurge::hard(scope));
            }
        }
    }

    /// Puts a purge in force on the serving disks, and on record for the others.
    pub fn issue(
        &mut self,
        target: &Target,
        soft: bool,
        mut issued: impl FnMut(&Arc<Store>, Rule),
    ) {
        self.purges += 1;
        let name = match target {
            Target::Name(name) => Some(name),
            _ => None,
        };
        for known in &mut self.known {
            let purges =
                scopes_of(known.member.salt, target).map(|scope| MissedPurge { soft, scope });
            match known.seat.as_ref().map(|seat| &seat.serving.store) {
                Some(store) if name.is_none_or(|name| store.owns(name)) => {
                    purges.for_each(|purge| issued(store, store.issue(purge)));
                }
                None if name.is_none_or(|name| known.missed.concerns(Lot::of(name))) => {
                    purges.for_each(|purge| self.is_changed |= known.missed.add(&purge));
                }
                _ => {}
            }
        }
    }

    pub fn notes(&self) -> &Notes {
        &self.notes
    }

    pub fn edit_notes(&mut self, edit: impl FnOnce(&mut Notes)) {
        edit(&mut self.notes);
        for Serving { store, .. } in self.serving() {
            store.keep_notes(&self.notes);
        }
    }

    /// The size of the smallest serving disk, whose journal has to take the notes.
    pub fn least_capacity(&self) -> u64 {
        let serving = self.members().filter(|member| member.is_serving);
        serving.map(|member| member.weight).min().unwrap_or(0)
    }

    /// Takes account of what the serving disks have saved, and hands them the roster as it is now.
    pub fn stage(&mut self) {
        self.catch_up();
        if self.known.len() == 1 {
            self.known[0].missed.clear();
            return;
        }
        for known in &mut self.known {
            if let Some(seat) = &mut known.seat
                && let Some(saved) =
                    (seat.unconfirmed).take_if(|it| seat.serving.store.has_saved(it.changes))
            {
                known.member.epoch = saved.epoch;
                if saved.applied == known.missed.end() {
                    known.missed.clear();
                }
                self.is_changed = true;
            }
        }
        if std::mem::take(&mut self.is_changed) {
            let roster = roster::encode(self.roster());
            self.edit_notes(|notes| notes.roster = roster);
        }
        for known in &mut self.known {
            if let Some(seat) = &mut known.seat
                && (known.member.epoch != self.epoch || known.missed.len() > 0)
            {
                seat.unconfirmed.get_or_insert_with(|| Unconfirmed {
                    changes: seat.serving.store.changes(),
                    epoch: self.epoch,
                    applied: seat.applied,
                });
            }
        }
    }

    /// A disk whose missed purges do not fit is emptied, unless it is back before the next start.
    fn roster(&self) -> Roster {
        // A quarter of the journal's room for rules, and quick to write.
        let mut room = (self.least_capacity() / 2048).clamp(4 << 10, 1 << 20) as usize;
        let members = self.known.iter().map(|Known { member, missed, .. }| {
            let parts = match room.checked_sub(missed.len()) {
                Some(left) => {
                    room = left;
                    missed.since(0)
                }
                None => vec![MissedPurge::EVERYTHING.encode().into()],
            };
            (member.clone(), parts)
        });
        Roster {
            epoch: self.epoch,
            members: members.collect(),
        }
    }
}
