//! One simulated life of a cache directory, through many starts.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use fastrand::Rng;

use super::clients::{Fill, Held};
use super::disk::{FakeDisk, Fault, MEANWHILE, root};
use super::inode::BLOCK;
use super::oracle::{Object, Oracle};
use crate::buffers::Budget;
use crate::clock::{Clock, Timestamp};
use crate::store::core::Core;
use crate::store::key::Salt;
use crate::store::open::Parameters;
use crate::store::*;

pub const CHUNK: u64 = 8 << 10;
const SMALLEST: u64 = 256 << 10;

/// One for all lives, which spares each the first touch of its pages.
pub static BUFFERS: LazyLock<Arc<Budget>> = LazyLock::new(Arc::default);

pub struct FakeClock(pub AtomicU64);

impl Clock for FakeClock {
    fn now(&self) -> Timestamp {
        Timestamp(self.0.load(Relaxed))
    }
}

pub struct World {
    pub rng: RefCell<Rng>,
    pub disk: FakeDisk,
    pub oracle: RefCell<Oracle>,
    pub names: u64,
    pub hits: Cell<u64>,
    pub evictions: Cell<u64>,
    /// The highest sequence number stored in this run, and in the runs before it.
    pub highest_number: Cell<u64>,
    pub numbers_before: Cell<u64>,
    clock: Arc<FakeClock>,
    capacity: Cell<u64>,
    max_objects: Option<u64>,
    damages: bool,
    core: RefCell<Option<Arc<Core>>>,
    fills: RefCell<Vec<Fill>>,
    held: RefCell<Vec<Held>>,
    /// How many steps are in the middle of a disk call.
    depth: Cell<u32>,
    flusher_is_busy: Cell<bool>,
    journal_writer_is_busy: Cell<bool>,
}

impl World {
    /// With `damages`, files are also flipped, cut and deleted.
    pub fn new(seed: u64, damages: bool) -> Rc<World> {
        let mut rng = Rng::with_seed(seed);
        let size = if rng.u8(..8) == 0 { 200 << 10 } else { 8 << 20 };
        Rc::new(World {
            disk: FakeDisk::new(seed, size, [8, 1024][rng.usize(..2)]),
            oracle: RefCell::default(),
            names: [6, 24, 60][rng.usize(..3)],
            hits: 0.into(),
            evictions: 0.into(),
            highest_number: 0.into(),
            numbers_before: 0.into(),
            clock: Arc::new(FakeClock(1_000_000.into())),
            capacity: (SMALLEST * (1 + u64::from(rng.u8(..6) == 0))).into(),
            max_objects: (rng.u8(..4) == 0).then_some(16),
            damages,
            core: None.into(),
            fills: RefCell::default(),
            held: RefCell::default(),
            depth: 0.into(),
            flusher_is_busy: false.into(),
            journal_writer_is_busy: false.into(),
            rng: rng.into(),
        })
    }

    pub fn below(&self, bound: u64) -> u64 {
        self.rng.borrow_mut().u64(..bound)
    }

    pub fn live(self: &Rc<Self>, steps: u32) {
        let world = Rc::clone(self);
        MEANWHILE.set(Some(Rc::new(move || {
            if (1..3).contains(&world.depth.get()) && world.below(8) == 0 {
                world.step();
            }
        })));
        self.start();
        for _ in 0..steps {
            match self.below(100) {
                0 => self.restart_gently(),
                1 | 2 if self.damages => self.damage(),
                _ => self.step(),
            }
            if self.disk.state().crashed.is_some() {
                self.start();
            }
        }
        MEANWHILE.take();
        // A restart shows purges that were not durable, and hides leaks of a running store.
        if self.below(3) > 0 {
            self.disk.state().crashed = Some(Fault::PowerLoss);
            self.start();
        }
        self.check_for_leaks();
    }

    fn core(&self) -> Arc<Core> {
        self.core.borrow().clone().expect("a running store")
    }

    fn take<T>(&self, from: &RefCell<Vec<T>>) -> Option<T> {
        let count = from.borrow().len() as u64;
        (count > 0).then(|| from.borrow_mut().swap_remove(self.below(count) as usize))
    }

    /// One thing that some thread does. Other steps may run inside its disk calls, so a lock that
    /// it holds across one of them is a deadlock here.
    fn step(&self) {
        let core = &self.core();
        self.depth.set(self.depth.get() + 1);
        match self.below(100) {
            0..30 => {
                let fill = self.begin_fill(core);
                let fill = if self.below(4) == 0 {
                    Some(fill)
                } else {
                    self.advance(core, fill)
                };
                self.fills.borrow_mut().extend(fill);
            }
            30..54 => {
                let fill = self.take(&self.fills).filter(|_| self.below(12) > 0);
                let fill = fill.and_then(|fill| self.advance(core, fill));
                self.fills.borrow_mut().extend(fill);
            }
            54..72 => {
                let held = self.look_up(core, self.any_object(), Touch::Yes);
                self.held.borrow_mut().extend(held);
            }
            72..84 => {
                if let Some(held) = self.take(&self.held) {
                    self.reuse(core, &held);
                    if self.below(2) == 0 {
                        let fill = self.begin_refill(core, held);
                        self.fills.borrow_mut().push(fill);
                    }
                }
            }
            84..89 => self.run_flusher(core),
            89..91 if !self.flusher_is_busy.replace(true) => {
                core.flush_whole_blocks();
                self.flusher_is_busy.set(false);
            }
            89..91 => {}
            91..95 => self.run_journal_writer(core),
            95..97 => {
                let (name, began) = (self.any_object().name(), self.oracle.borrow_mut().now());
                core.invalidate(&name);
                self.oracle
                    .borrow_mut()
                    .purged(Target::Name(name), false, began, false);
            }
            _ => self.purge(core),
        }
        self.depth.set(self.depth.get() - 1);
    }

    pub fn run_flusher(&self, core: &Arc<Core>) {
        if self.flusher_is_busy.replace(true) {
            return;
        }
        core.flush();
        core.log.remove_empty_segments();
        core.directory.empty_trash();
        if core.directory.is_failing() || self.below(6) == 0 {
            core.measure();
        }
        if self.below(8) == 0 {
            core.write_lazy_heads(0, || true);
        }
        core.make_room(|| true);
        if core.space.used() <= core.space.stated_limit() {
            self.disk.state().bound = Some(self.capacity.get());
        }
        self.flusher_is_busy.set(false);
    }

    fn run_journal_writer(&self, core: &Arc<Core>) {
        if core.journal.copies.is_locked() || self.journal_writer_is_busy.replace(true) {
            return;
        }
        let began = self.oracle.borrow_mut().now();
        if core.sync_journal().is_ok() {
            self.oracle.borrow_mut().synced(began);
        }
        core.write_dead_lists(self.below(2) == 0);
        let _ = core.sweep_backlog(self.below(4) > 0, || Ok(()));
        core.retire_rules();
        self.journal_writer_is_busy.set(false);
    }

    fn purge(&self, core: &Arc<Core>) {
        if core.journal.copies.is_locked() {
            return;
        }
        let target = match self.below(12) {
            0 => Target::All,
            1..3 => Target::Prefix(format!("/{}/", self.below(4)).into_bytes()),
            3..7 => Target::Tag(self.any_tag()),
            _ => Target::Name(self.any_object().name()),
        };
        let (soft, began) = (self.below(3) == 0, self.oracle.borrow_mut().now());
        let rules = core.journal_rules(core.issue_purge(&Purge {
            targets: vec![target.clone()],
            soft,
        }));
        self.oracle
            .borrow_mut()
            .purged(target, soft, began, rules.is_ok());
        match rules {
            Ok(rules) if self.below(3) > 0 => drop(core.sweep_now(rules)),
            rules => core.defer(rules.unwrap_or_default()),
        }
    }

    fn damage(&self) {
        let name = self.disk.state().damage();
        if name.is_some_and(|name| name.contains("journal")) {
            // Should the other copy go too, only the clock keeps numbers apart.
            self.clock.0.fetch_add(3_600_000, Relaxed);
        }
    }

    /// Looks up every object, and returns those that were found.
    fn survey(&self) -> Vec<Object> {
        let core = self.core();
        let objects = (0..self.names as u8).flat_map(|name| {
            let variants = if name.is_multiple_of(3) { 3 } else { 1 };
            (0..variants).map(move |variant| Object { name, variant })
        });
        objects
            .filter(|&object| self.look_up(&core, object, Touch::No).is_some())
            .collect()
    }

    /// Closes the store, or kills it once the flusher has had its turn. Neither may lose anything.
    fn restart_gently(&self) {
        let core = self.core();
        self.run_flusher(&core);
        let before = self.survey();
        if self.below(2) == 0 {
            let began = self.oracle.borrow_mut().now();
            if core.close().is_ok() {
                self.oracle.borrow_mut().synced(began);
            }
        }
        drop(core);
        if self.damages && self.below(2) == 0 {
            self.damage();
        }
        let shrinks = self.capacity.get() > SMALLEST && self.below(2) == 0;
        if shrinks {
            self.capacity.set(SMALLEST);
            self.disk.state().bound = None;
        }
        let after = self.start();
        if !shrinks && !self.disk.state().has_misbehaved {
            assert!(
                before.iter().all(|object| after.contains(object)),
                "a restart lost objects"
            );
        }
    }

    /// Kills the current run, starts another, and returns what that has.
    fn start(&self) -> Vec<Object> {
        for _ in 0..1000 {
            self.fills.take();
            self.held.take();
            if let Some(core) = self.core.take() {
                self.evictions
                    .set(self.evictions.get() + core.stats().evictions);
            }
            let mut state = self.disk.state();
            if state.crashed == Some(Fault::PowerLoss) {
                // Removed files may be back, beside the ones that took their room.
                state.bound = None;
            }
            state.reboot();
            drop(state);
            self.oracle.borrow_mut().restarted();
            self.numbers_before.set(self.highest_number.get());
            if self.open().is_some() {
                let found = self.survey();
                if self.disk.state().crashed.is_none() {
                    return found;
                }
            }
        }
        panic!("the store never opens again");
    }

    fn open(&self) -> Option<()> {
        let options = Options {
            directory: root(),
            is_one_of_several: false,
            max_size: Some(self.capacity.get()),
            max_objects: self.max_objects,
            min_free: None,
            settings: None,
            buffers: Arc::clone(&BUFFERS),
        };
        let parameters = Parameters {
            salt: Salt(self.rng.borrow_mut().u128(..).to_le_bytes()),
            chunk: CHUNK,
            alignment: BLOCK,
        };
        let core = Core::open(
            options,
            Arc::new(self.disk.clone()),
            self.clock.clone(),
            parameters,
        )
        .ok()?;
        self.core.replace(Some(Arc::clone(&core)));
        let mut recovery = core.load_index().ok()?;
        recovery.finish().or_else(|_| recovery.finish()).ok()
    }

    /// On a disk that has recovered, purging everything must give back every file and byte.
    fn check_for_leaks(&self) {
        let core = &self.core();
        {
            let mut state = self.disk.state();
            (state.failing, state.size) = (None, 8 << 20);
            state.faults.clear();
        }
        core.verify(true, &|_, _| None, Verification::default(), |_| {
            ControlFlow::Continue(())
        })
        .unwrap();
        let report = core
            .verify(false, &|_, _| None, Verification::default(), |_| {
                ControlFlow::Continue(())
            })
            .unwrap();
        assert_eq!(report.damaged, 0, "a repair left {:?}", report.damage);

        self.fills.take();
        self.held.take();
        let everything = Purge {
            targets: vec![Target::All],
            ..Purge::default()
        };
        core.defer(core.journal_rules(core.issue_purge(&everything)).unwrap());
        core.sweep_backlog(true, || Ok(())).unwrap();
        for _ in 0..3 {
            self.run_flusher(core);
        }
        self.evictions
            .set(self.evictions.get() + core.stats().evictions);
        let pending = core.journal.pending.lock();
        assert!(
            pending.unsettled.is_empty() && pending.lingering.is_empty(),
            "rules leaked"
        );
        assert_eq!(core.log.counts.entries.load(Relaxed), 0, "entries leaked");
        assert_eq!(core.log.counts.all_live_bytes(), 0, "sizes leaked");
        assert_eq!(core.writes.pending(), 0, "batches leaked");
        assert_eq!(core.space.used(), 0, "reserved bytes leaked");
        let state = self.disk.state();
        assert_eq!(state.open_files(), 1, "descriptors leaked");
        let is_fixed = |name: &String| name.matches('/').count() == 1;
        assert!(
            state.files().iter().all(is_fixed),
            "files leaked: {:?}",
            state.files()
        );
    }
}
