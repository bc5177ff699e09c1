//! Takes out a disk that stalls, fails, fills or vanishes, and brings it back when it works again.
//!
//! A disk that is taken out is closed, so that it can be unmounted. It returns as at a start.
#![allow(clippy::disallowed_methods, reason = "runs on threads of its own")]

use std::error::Error;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, TryRecvError};
use std::sync::{Arc, Weak};
use std::thread::sleep;
use std::time::Duration;

use super::bay::Bay;
use super::missed::purges_in;
use super::placement::Serving;
use super::{Disks, check_distinct, threads};
use crate::metrics::Figures;
use crate::store::{Stats, Store};

const TICK: Duration = Duration::from_millis(250);
/// Between tries at a disk that is away.
const RETRY: Duration = Duration::from_secs(1);
const FULL: &str = "its file system is full";

impl Bay {
    /// Logs why it does not serve, once for each cause.
    pub(super) fn report(&self, obstacle: &str) {
        if std::mem::replace(&mut self.state.lock().obstacle, obstacle.into()) != obstacle {
            tracing::error!("disk {} is out of service: {obstacle}", self.path.display());
        }
    }

    fn trouble(&self, store: &Store) -> Option<String> {
        let health = self.health();
        if store.is_lost() {
            Some("its directory is gone".into())
        } else if health.is_stalled() {
            Some("it has stalled".into())
        } else {
            (health.failure()).or_else(|| store.is_starved().then(|| FULL.into()))
        }
    }
}

fn running(disks: &Weak<Disks>) -> Option<Arc<Disks>> {
    disks.upgrade().filter(|it| !it.is_closing.load(SeqCst))
}

impl Disks {
    pub(super) fn start_watching(self: &Arc<Self>) -> io::Result<()> {
        let disks = Arc::downgrade(self);
        threads::spawn("disk-watch", move || {
            while running(&disks).inspect(Disks::look).is_some() {
                sleep(TICK);
            }
        })
    }

    /// A troubled disk stays while no other is well: what it can still serve is better than nothing.
    fn look(self: &Arc<Self>) {
        if self.bays.len() > 1 {
            let serving = self.serving();
            let troubles = serving
                .iter()
                .map(|it| self.bays[it.disk].trouble(&it.store));
            let troubles = Vec::from_iter(troubles);
            for (serving, trouble) in serving.iter().zip(&troubles) {
                if let Some(trouble) = trouble
                    && (troubles.contains(&None) || serving.store.is_lost())
                {
                    self.take_out(serving, trouble);
                }
            }
        }
        self.set.lock().stage();
    }

    pub(super) fn take_out(self: &Arc<Self>, Serving { disk, store }: &Serving, cause: &str) {
        let (bay, mut set) = (&self.bays[*disk], self.set.lock());
        if !set.take_out(store) {
            return;
        }
        self.generation.fetch_add(1, SeqCst);
        bay.state.lock().counted.add(&Stats {
            bytes: 0,
            capacity: 0,
            objects: 0,
            buffer_bytes: 0,
            directory_missing: 0,
            ..store.stats()
        });
        drop(set);
        bay.report(cause);
        self.bring_back(bay.clone(), Some(store.clone()));
    }

    /// Closes the bay's old store, and keeps trying to open a new one.
    pub(super) fn bring_back(self: &Arc<Self>, bay: Arc<Bay>, old: Option<Arc<Store>>) {
        let (disks, path) = (Arc::downgrade(self), bay.path.clone());
        let pause = old.is_some().then(|| bay.state.lock().depart());
        // A thread of its own, since a dead disk may never answer, and a new one may take its place.
        let (closing, closed) = mpsc::channel::<()>();
        let close = move || {
            old.iter().for_each(|old| old.close());
            drop(closing);
            // The last reference closes files, which no event loop should do.
            while old.as_ref().is_some_and(|old| Arc::strong_count(old) > 1) {
                sleep(TICK);
            }
        };
        let reopen = move || {
            sleep(pause.unwrap_or(RETRY));
            while let Some(disks) = running(&disks) {
                if closed.try_recv() != Err(TryRecvError::Empty) || !bay.is_unchanged() {
                    match disks.try_return(&bay) {
                        Ok(()) => return,
                        Err(obstacle) => bay.report(&obstacle.to_string()),
                    }
                }
                drop(disks);
                sleep(RETRY);
            }
        };
        let started = threads::spawn("disk-close", close);
        if let Err(error) = started.and_then(|()| threads::spawn("disk-return", reopen)) {
            tracing::error!("disk {} stays out until a restart: {error}", path.display());
        }
    }

    fn try_return(&self, bay: &Bay) -> Result<(), Box<dyn Error>> {
        let is_last_hope = || self.serving().iter().all(|other| other.store.is_starved());
        // Loading a full disk's index again is a waste until it has more room.
        let (free, too_little) = (bay.free_space(), bay.state.lock().too_little);
        if free.is_some() && free <= too_little && !is_last_hope() {
            return Err(FULL.into());
        }
        let members = Vec::from_iter(self.set.lock().members().cloned());
        let mut arrival = (bay.open_existing()?).map_or_else(|| bay.open_new(&members), Ok)?;
        let store = arrival.serving.store.clone();
        check_distinct(self.serving().iter(), &store)?;
        loop {
            let is_loaded = store.is_loaded();
            match bay.trouble(&store) {
                _ if self.is_closing.load(SeqCst) => return Ok(()),
                Some(trouble) if trouble != FULL => return Err(trouble.into()),
                Some(_) if !is_last_hope() => {
                    bay.state.lock().too_little = free;
                    return Err(FULL.into());
                }
                _ if is_loaded => break,
                _ => sleep(TICK / 5),
            }
        }
        bay.state.lock().too_little = None;
        let roster = store.roster();
        let missed = {
            let mut set = self.set.lock();
            set.meet(&store, roster);
            set.hand_over(&mut arrival)
        };
        purges_in(&missed).for_each(|purge| store.apply(purge));
        // Shows that it takes writes.
        store.finish_purge(Vec::new(), false)?;
        self.keep_up(&store)?;

        let mut set = self.set.lock();
        if !self.is_closing.load(SeqCst) {
            check_distinct(set.serving().iter(), &store)?;
            set.seat([arrival]);
            self.generation.fetch_add(1, SeqCst);
            bay.state.lock().obstacle.clear();
            tracing::warn!("disk {} is in service again", bay.path.display());
        }
        Ok(())
    }
}
