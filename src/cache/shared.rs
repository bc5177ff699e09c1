//! The cache's state: what all workers share, what each keeps, and a route's handle on both.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::watch;

use super::gap_table::GapTable;
use super::lock::LockTable;
use super::marks::UrlMarks;
use super::resident::ResidentEntry;
use crate::clock::Clock;
use crate::limited_log;
use crate::metrics::{Recorder, RouteRecorder};
use crate::pool::Pool;
use crate::store::{Placed, RamTier};

pub struct Cache {
    pub clock: Arc<dyn Clock>,
    pub locks: Arc<LockTable>,
    pub marks: UrlMarks,
    pub(super) gaps: Arc<GapTable>,
}

impl Cache {
    pub fn new(clock: Arc<dyn Clock>) -> Arc<Cache> {
        Arc::new(Cache {
            clock,
            locks: Arc::default(),
            marks: UrlMarks::default(),
            gaps: Arc::default(),
        })
    }
}

/// One worker's own, so that a hit writes nothing that another core reads.
pub struct WorkerCache {
    pub(super) ram: RefCell<RamTier<ResidentEntry>>,
    pub recorder: Rc<Recorder>,
    /// Each background task holds a receiver, so that shutdown can wait for them.
    tasks: watch::Sender<()>,
}

impl WorkerCache {
    /// `memory` is this worker's share of the RAM tier.
    pub fn new(memory: u64, recorder: Rc<Recorder>) -> Rc<WorkerCache> {
        Rc::new(WorkerCache {
            ram: RefCell::new(RamTier::new(memory)),
            recorder,
            tasks: watch::Sender::new(()),
        })
    }

    /// Runs work that belongs to no client.
    pub fn spawn(&self, work: impl Future<Output = ()> + 'static) {
        let running = self.tasks.subscribe();
        tokio::task::spawn_local(async move {
            work.await;
            drop(running);
        });
    }

    /// The same, for work that often ends without waiting and then needs no task.
    pub(super) fn start(&self, mut work: LocalBoxFuture<'static, ()>) {
        if (&mut work).now_or_never().is_none() {
            self.spawn(work);
        }
    }

    /// Resolves when none of that work is running.
    pub async fn idle(&self) {
        self.tasks.closed().await;
    }
}

/// The cache as one route uses it on one worker, for the names of one disk.
pub struct RouteCache {
    pub placed: Placed,
    pub shared: Arc<Cache>,
    pub worker: Rc<WorkerCache>,
    pub pool: Pool,
    pub recorder: Rc<RouteRecorder>,
    pub route_name: String,
    /// The most responses that are stored at once, over all workers.
    pub fill_limit: usize,
}

impl RouteCache {
    /// Logs trouble on this route, at a limited rate. `what` holds no URL: one may be a secret.
    #[track_caller]
    pub fn warn(&self, what: fmt::Arguments) {
        limited_log::warn(format_args!("route {:?}: {what}", self.route_name));
    }
}
