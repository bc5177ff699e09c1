//! The cache's disks, each a whole [`Store`]. One directory is the case of one disk.
//!
//! | To follow | Read |
//! |---|---|
//! | which disk has a name | `placement`, and `share` beside this module |
//! | why nothing old comes back | `set`, `missed`, `purge` |
//! | a disk that leaves and returns | `health`, `watch`, `bay` |
//! | start-up | `start` |
//! | a command on a stalled disk | `watchdog` |

mod bay;
mod health;
pub(super) mod missed;
mod placement;
mod purge;
pub(super) mod set;
mod start;
mod threads;
mod watch;
mod watchdog;

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

pub use placement::{Placed, Placement, Serving};
pub use watchdog::Watchdog;

use super::{Listed, OpenError, Stats, Store, Upkeep, Verification};
use crate::buffers::Budget;
use crate::metrics::{DiskFigures, Figures};
use bay::Bay;
use set::Set;

type StartUpkeep = dyn Fn(&Path) -> io::Result<Upkeep> + Send + Sync;

pub struct Disks {
    bays: Vec<Arc<Bay>>,
    set: Mutex<Set>,
    /// Counts placements, so that a worker notices a new one without taking the lock.
    generation: AtomicU64,
    is_closing: AtomicBool,
    upkeep: OnceLock<Arc<StartUpkeep>>,
}

/// A copy has its original's salt, so nothing could tell what each of the two had missed.
fn check_distinct<'a>(
    mut others: impl Iterator<Item = &'a Serving>,
    store: &Store,
) -> Result<(), OpenError> {
    match others.find(|other| other.store.salt() == store.salt()) {
        Some(other) => Err(OpenError::Copy(
            store.path().into(),
            other.store.path().into(),
        )),
        None => Ok(()),
    }
}

impl Disks {
    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    pub fn placement(&self) -> Arc<Placement> {
        self.set.lock().placement.clone()
    }

    /// Where a request for this name is served: a place in `placement.serving`.
    #[inline]
    pub fn place(&self, placement: &Placement, name: &[u8]) -> usize {
        placement.place(name, || self.set.lock().note(name))
    }

    fn serving(&self) -> Vec<Serving> {
        self.set.lock().serving()
    }

    /// Runs blocking work on every serving disk, and gives up on one that is taken out meanwhile.
    fn on_serving<I: Send + 'static, T: Send + 'static>(
        &self,
        mut input: impl FnMut(&Serving) -> I,
        work: impl Fn(&Store, I) -> io::Result<T> + Send + Sync + 'static,
    ) -> Vec<(Serving, io::Result<T>)> {
        let serving = self.serving();
        let inputs = serving.iter().map(|it| (it.store.clone(), input(it)));
        let work = move |(store, input): (Arc<Store>, I)| work(&store, input);
        let results: Vec<_> = if self.bays.len() == 1 {
            inputs.map(work).collect()
        } else {
            let gives_up = |place: usize| serving[place].store.is_closed();
            let results = threads::on_each(inputs.collect(), work, gives_up);
            results.into_iter().map(Result::flatten).collect()
        };
        serving.into_iter().zip(results).collect()
    }

    pub fn is_loaded(&self) -> bool {
        self.serving().iter().all(|it| it.store.is_loaded())
    }

    pub async fn loaded(&self) {
        while let Some(it) = self.serving().into_iter().find(|it| !it.store.is_loaded()) {
            // It may be taken out instead.
            let _ = tokio::time::timeout(Duration::from_millis(250), it.store.loaded()).await;
        }
    }

    /// Has `start` called for each directory as it comes into service, and keeps its result as
    /// [`Store::while_held`] does. Blocks. Fails if it fails for every disk that serves now.
    pub fn while_held(
        &self,
        start: impl Fn(&Path) -> io::Result<Upkeep> + Send + Sync + 'static,
    ) -> io::Result<()> {
        let start = self.upkeep.get_or_init(|| Arc::new(start)).clone();
        let work = move |store: &Store, ()| start(store.path()).map(|it| store.while_held(it));
        let results = self.on_serving(|_| (), work).into_iter().map(|(_, it)| it);
        results.reduce(Result::or).unwrap_or(Ok(()))
    }

    fn keep_up(&self, store: &Store) -> io::Result<()> {
        let started = self.upkeep.get().map(|start| start(store.path()));
        started.map_or(Ok(()), |upkeep| upkeep.map(|it| store.while_held(it)))
    }

    /// Applies a reload: the text that each directory remembers, and each stated size. Blocks.
    pub fn reconfigure(&self, settings: String, size_of: impl Fn(&Path) -> Option<u64>) {
        for bay in &self.bays {
            let options = &mut bay.state.lock().options;
            options.settings = Some(settings.clone());
            options.max_size = size_of(&bay.path).or(options.max_size);
        }
        let size = |it: &Serving| size_of(&self.bays[it.disk].path);
        let resized = self.on_serving(size, move |store, size| {
            let new_size = size.filter(|&size| size != store.capacity());
            new_size.inspect(|&size| store.core.resize(size));
            store.remember(settings.clone());
            Ok(new_size.is_some())
        });
        if resized.iter().any(|(_, it)| !matches!(it, Ok(false))) {
            let mut set = self.set.lock();
            set.share_out();
            self.generation.fetch_add(1, SeqCst);
        }
    }

    /// Closes every store, but for one that stalls. Blocks.
    pub fn close(&self) {
        let serving = {
            let mut set = self.set.lock();
            self.is_closing.store(true, SeqCst);
            set.start_epoch();
            set.serving()
        };
        if self.bays.len() == 1 {
            return serving.iter().for_each(|it| it.store.close());
        }
        let gives_up = |place: usize| self.bays[serving[place].disk].health().is_stalled();
        // Twice, since a disk may still have had an earlier epoch to confirm.
        for _ in 0..2 {
            let save = |it: Serving| it.store.finish_purge(Vec::new(), false);
            threads::on_each(serving.clone(), save, gives_up);
            self.set.lock().stage();
        }
        threads::on_each(serving.clone(), |it| it.store.close(), gives_up);
    }

    /// Of the disks that serve, with what the others had counted.
    pub fn stats(&self) -> Stats {
        let (mut sum, set) = (Stats::default(), self.set.lock());
        (self.bays.iter()).for_each(|bay| sum.add(&bay.state.lock().counted));
        (set.serving().iter()).for_each(|it| sum.add(&it.store.stats()));
        let of_budgets = |read: fn(&Budget) -> u64| self.budgets().map(|it| read(&it)).sum();
        Stats {
            purges: set.purges,
            buffer_capacity: of_budgets(Budget::size),
            buffer_waits: of_budgets(Budget::waits),
            disk_wait_micros: of_budgets(Budget::disk_wait_micros),
            ..sum
        }
    }

    pub fn budgets(&self) -> impl Iterator<Item = Arc<Budget>> {
        (self.bays.iter()).map(|bay| bay.state.lock().options.buffers.clone())
    }

    /// By path.
    pub fn figures(&self) -> BTreeMap<String, DiskFigures> {
        let serving = self.serving();
        let figures = |bay: &Arc<Bay>| {
            let own = serving.iter().find(|it| it.disk == bay.disk);
            let stats = own.map(|it| it.store.stats()).unwrap_or_default();
            let figures = DiskFigures {
                out_of_service: own.is_none().into(),
                departures: bay.state.lock().departures,
                bytes: stats.bytes,
                capacity: stats.capacity,
                objects: stats.objects,
            };
            (bay.path.display().to_string(), figures)
        };
        self.bays.iter().map(figures).collect()
    }

    /// Saves how far a stream of purges has been applied, with the journals' next write. Call it
    /// after those purges, so that a crash may repeat one and never skips one.
    pub fn keep_position(&self, position: u64) {
        self.set
            .lock()
            .edit_notes(|notes| notes.position = position);
    }

    /// The last that `keep_position` was given, or zero.
    pub fn position(&self) -> u64 {
        self.set.lock().notes().position
    }

    /// The last that `keep_unsent` was given, in this run or an earlier one.
    pub fn unsent(&self) -> Bytes {
        self.set.lock().notes().unsent.clone()
    }

    /// Saves what a follower of a stream of purges needs for its next run, with the journals' next write.
    pub fn keep_unsent(&self, unsent: Bytes) {
        if self.unsent() != unsent {
            self.set.lock().edit_notes(|notes| notes.unsent = unsent);
        }
    }

    /// The most to give `keep_unsent`: half a journal's room for rules, and quick to write.
    pub fn room_for_unsent(&self) -> usize {
        (self.set.lock().least_capacity() / 1024).min(1 << 20) as usize
    }

    /// [`Store::list`], for each serving disk in turn.
    pub fn list(
        &self,
        wanted: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(&Listed) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let mut flow = ControlFlow::Continue(());
        for Serving { store, .. } in self.serving() {
            if flow.is_continue() {
                store.list(&wanted, |listed| {
                    flow = visit(listed);
                    flow
                })?;
            }
        }
        Ok(())
    }

    /// [`Store::verify`], for each disk in turn.
    pub fn verify(
        &self,
        repair: bool,
        digest_of: super::DigestOf,
        mut progress: impl FnMut(&Verification) -> ControlFlow<()>,
    ) -> io::Result<Verification> {
        let (mut report, serving) = (Verification::default(), self.serving());
        for bay in &self.bays {
            match serving.iter().find(|it| it.disk == bay.disk) {
                Some(it) => report = it.store.verify(repair, digest_of, report, &mut progress)?,
                None => report.unchecked.push(super::Damage {
                    file: bay.path.clone(),
                    name: None,
                    cause: format!("out of service: {}", bay.state.lock().obstacle),
                }),
            }
        }
        Ok(report)
    }
}
