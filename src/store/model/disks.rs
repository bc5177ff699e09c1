//! Three disks that leave and return, amid purges, new versions and restarts. Nothing that was
//! purged or replaced comes back.

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;

use super::disk::{FakeDisk, Fault};
use super::world::{BUFFERS, CHUNK, FakeClock};
use crate::store::core::Core;
use crate::store::disks::Serving;
use crate::store::disks::missed::purges_in;
use crate::store::disks::set::{Arrival, Set};
use crate::store::format::record::encode_tags;
use crate::store::key::Salt;
use crate::store::open::Parameters;
use crate::store::*;

const NAMES: usize = 40;
const DISKS: [&str; 3] = ["a", "b", "c"];

fn name(number: usize) -> Vec<u8> {
    format!("/{}/{number}", number % 4).into_bytes()
}

fn tag(number: usize) -> Bytes {
    vec![b'a' + (number % 5) as u8].into()
}

/// A request that has been placed, and may have asked the origin for a version.
struct Request {
    name: usize,
    placed: Placed,
    asked: Option<(Ticket, u32)>,
}

struct World {
    rng: Rng,
    disks: Vec<FakeDisk>,
    set: Set,
    requests: Vec<Request>,
    /// Each answer from the origin is a new version.
    version: u32,
    /// For each name, the first version that may be served at all, and the first that may be fresh.
    oldest: [[u32; 2]; NAMES],
    /// Too few disks once started, so that an old version may be there, as stale.
    has_doubted: bool,
    hits: u64,
    hits_after_return: u64,
    /// The version at which each disk last came back.
    returned: [u32; 3],
}

impl World {
    fn open(&mut self, disk: usize) -> Arrival {
        let options = Options {
            directory: DISKS[disk].into(),
            max_size: Some((2 + self.rng.u64(..8) / 7) << 20),
            is_one_of_several: true,
            buffers: BUFFERS.clone(),
            ..Options::default()
        };
        let parameters = Parameters {
            salt: Salt(self.rng.u128(..).to_le_bytes()),
            chunk: CHUNK,
            alignment: ALIGNMENT,
        };
        self.disks[disk].state().reboot();
        let (file_system, clock) = (self.disks[disk].clone(), FakeClock(1_000_000.into()));
        let core = Core::open(options, Arc::new(file_system), Arc::new(clock), parameters).unwrap();
        core.load_index().unwrap().finish().unwrap();
        let store = Arc::new(Store::around(core));
        Arrival {
            serving: Serving { disk, store },
            is_mount_point: false,
            applied: 0,
        }
    }

    fn start(&mut self, disks: &[usize]) {
        let arrivals = Vec::from_iter(disks.iter().map(|&disk| self.open(disk)));
        let stores = Vec::from_iter(arrivals.iter().map(|it| it.serving.store.clone()));
        self.has_doubted |= !self.set.found(&stores, |_| true);
        self.set.seat(arrivals);
        stores
            .iter()
            .for_each(|store| store.core.sync_journal().unwrap());
    }

    /// A crash may lose the last second, as with one disk, so all is written first.
    fn restart(&mut self) {
        let last = Vec::from_iter(self.set.serving().iter().map(|it| it.disk));
        self.requests.clear();
        self.set.stage();
        let is_killed = self.rng.bool();
        for Serving { disk, store } in self.set.serving() {
            store.core.flush();
            store.core.write_dead_lists(false);
            store.core.sync_journal().unwrap();
            self.disks[disk].state().crashed = is_killed.then_some(Fault::Kill);
        }
        self.set = Set::default();
        let other = self.rng.usize(..3);
        let mut disks = match self.rng.u8(..8) {
            0 => vec![other],
            1 | 2 => vec![last[self.rng.usize(..last.len())], other],
            _ => vec![0, 1, 2],
        };
        disks.dedup();
        self.start(&disks);
    }

    fn leave_or_return(&mut self) {
        let (disk, serving) = (self.rng.usize(..3), self.set.serving());
        let Some(Serving { store, .. }) = serving.iter().find(|it| it.disk == disk) else {
            self.requests
                .retain(|request| !request.placed.store.is_closed());
            let mut arrival = self.open(disk);
            let store = arrival.serving.store.clone();
            self.set.meet(&store, store.roster());
            purges_in(&self.set.hand_over(&mut arrival)).for_each(|purge| store.apply(purge));
            (0..self.rng.u8(..4)).for_each(|_| self.request());
            self.returned[disk] = self.version;
            return self.set.seat([arrival]);
        };
        if serving.len() > 1 {
            let faults = [None, Some(Fault::Kill), Some(Fault::PowerLoss)];
            self.disks[disk].state().crashed = faults[self.rng.usize(..3)];
            assert!(self.set.take_out(store));
            store.close();
        }
    }

    fn request(&mut self) {
        let (number, placement) = (self.rng.usize(..NAMES), self.set.placement.clone());
        let place = placement.place(&name(number), || self.set.note(&name(number)));
        let placed = placement.serving[place].clone();
        let (disk, store) = (placed.disk, placed.store.clone());
        let (core, key) = (&store.core, store.key(&name(number), b""));
        let record = core.find(key.hash(), Touch::No).and_then(|found| {
            let reading = core.read_blocking(&found.segment, found.slot);
            core.accept(&key, &found, reading).ok()?
        });
        if let Some(record) = &record {
            let version = u32::from_le_bytes(record.head[..].try_into().unwrap());
            let [oldest, oldest_fresh] = self.oldest[number];
            let may_be_stale = version >= oldest || self.has_doubted;
            assert!(
                version >= oldest_fresh || record.soft_purged && may_be_stale,
                "version {version} of name {number} is back on disk {disk}"
            );
            self.hits += u64::from(!record.soft_purged);
            self.hits_after_return +=
                u64::from(!record.soft_purged && version < self.returned[disk]);
        }
        if record.is_none_or(|it| it.soft_purged) || self.rng.u8(..6) == 0 {
            self.requests.push(Request {
                name: number,
                placed,
                asked: None,
            });
            if self.rng.u8(..6) > 0 {
                (0..2).for_each(|_| self.advance(self.requests.len() - 1));
            }
        }
    }

    fn advance(&mut self, place: usize) {
        let request = &mut self.requests[place];
        let (store, number) = (request.placed.store.clone(), request.name);
        let key = &store.key(&name(number), b"");
        let Some((ticket, version)) = request.asked.take() else {
            self.version += 1;
            request.asked = Some((request.placed.ticket(key), self.version));
            return;
        };
        self.requests.swap_remove(place);
        let record = NewRecord {
            key,
            head: &version.to_le_bytes(),
            tags: &[tag(number)],
            body: NewBody::Inline(&[]),
            kind: Kind::Object,
            warmed: false,
        };
        store.note_replacement(key);
        let tags = encode_tags(record.tags);
        let prepared = store.core.prepare(&ticket, record, &tags);
        if prepared.is_ok_and(|prepared| store.core.commit(&prepared).is_ok()) {
            self.oldest[number] = self.oldest[number].map(|oldest| oldest.max(version));
        }
    }

    fn purge(&mut self) {
        let (chosen, soft) = (self.rng.usize(..NAMES), self.rng.u8(..4) == 0);
        let (target, modulus) = match self.rng.u8(..40) {
            0 => (Target::All, 1),
            1..3 => (Target::Prefix(name(chosen)[..3].into()), 4),
            3..5 => (Target::Tag(tag(chosen).into()), 5),
            _ => (Target::Name(name(chosen)), NAMES),
        };
        let defer = |store: &Arc<Store>, rule| store.core.defer([rule]);
        self.set.issue(&target, soft, defer);
        for number in (chosen % modulus..NAMES).step_by(modulus) {
            self.oldest[number][usize::from(soft)..].fill(self.version + 1);
        }
    }

    fn run_threads(&mut self) {
        let serving = self.set.serving();
        let core = &serving[self.rng.usize(..serving.len())].store.core;
        match self.rng.u8(..4) {
            0 => self.set.stage(),
            1 => core.sync_journal().unwrap(),
            2 => {
                core.flush();
                core.log.remove_empty_segments();
                core.directory.empty_trash();
            }
            _ => {
                core.write_dead_lists(false);
                core.sweep_backlog(true, || Ok(())).unwrap();
                core.retire_rules();
            }
        }
    }

    fn step(&mut self) {
        match self.rng.u16(..200) {
            0 => self.restart(),
            1..5 => self.leave_or_return(),
            5..15 => self.purge(),
            15..50 => self.run_threads(),
            50..70 if !self.requests.is_empty() => {
                let place = self.rng.usize(..self.requests.len());
                self.advance(place);
            }
            _ => self.request(),
        }
    }
}

#[test]
fn nothing_purged_or_replaced_comes_back_with_a_disk() {
    let (mut hits, mut hits_after_return) = (0, 0);
    for seed in super::seeds() {
        let mut world = World {
            rng: Rng::with_seed(seed),
            disks: Vec::from_iter((0..3).map(|disk| FakeDisk::new(seed + disk, 64 << 20, 1024))),
            set: Set::default(),
            requests: Vec::new(),
            version: 0,
            oldest: [[0; 2]; NAMES],
            has_doubted: false,
            hits: 0,
            hits_after_return: 0,
            returned: [0; 3],
        };
        world.start(&[0, 1, 2]);
        let live = std::panic::AssertUnwindSafe(|| (0..800).for_each(|_| world.step()));
        assert!(std::panic::catch_unwind(live).is_ok(), "seed {seed} fails");
        hits += world.hits;
        hits_after_return += world.hits_after_return;
    }
    // Disks that came back empty would break no promise either.
    let count = super::seeds().count() as u64;
    println!("{count} seeds, {hits} hits, {hits_after_return} of them from before a return");
    assert!(count < 100 || hits > 100 * count && hits_after_return > 2 * count);
}
