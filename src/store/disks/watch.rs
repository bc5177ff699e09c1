//! Takes out a disk that stalls, fails, fills or vanishes, and brings it back when it works again.
//!
//! A disk that is taken out is closed, so that it can be unmounted. It returns as at a start.
#![allow(clippy::disallowed_methods, reason = "runs on threads of its own")]

use std::error::Error;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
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
    pub(super) fn bring_back(self: &Arc<Self>, bay: Arc<Bay>, mut old: Option<Arc<Store>>) {
        let (disks, path) = (Arc::downgrade(self), bay.path.clone());
        let pause = old.is_some().then(|| bay.state.lock().depart());
        let work = move || {
            old.iter().for_each(|old| old.close());
            sleep(pause.unwrap_or(RETRY));
            let mut is_back = false;
            while let Some(disks) = running(&disks).filter(|_| !is_back || old.is_some()) {
                // The last reference closes files, which no event loop should do.
                old.take_if(|old| Arc::strong_count(old) == 1);
                is_back = is_back
                    || (disks.try_return(&bay))
                        .inspect_err(|obstacle| bay.report(&obstacle.to_string()))
                        .is_ok();
                drop(disks);
                sleep(RETRY);
            }
        };
        if let Err(error) = threads::spawn("disk-return", work) {
            tracing::error!("disk {} stays out until a restart: {error}", path.display());
        }
    }

    fn try_return(&self, bay: &Bay) -> Result<(), Box<dyn Error>> {
        let members = Vec::from_iter(self.set.lock().members().cloned());
        let mut arrival = (bay.open_existing()?).map_or_else(|| bay.open_new(&members), Ok)?;
        let store = arrival.serving.store.clone();
        check_distinct(self.serving().iter(), &store)?;
        let is_last_hope = || self.serving().iter().all(|other| other.store.is_starved());
        // A full disk waits here, open, since loading its index again and again would be a waste.
        loop {
            match bay.trouble(&store) {
                _ if self.is_closing.load(SeqCst) => return Ok(()),
                Some(trouble) if trouble != FULL => return Err(trouble.into()),
                Some(_) if !is_last_hope() => bay.report(FULL),
                _ if store.is_loaded() => break,
                _ => {}
            }
            sleep(TICK / 5);
        }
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
