//! The process's counters, and the periods that make up "the last hour".

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::figures::tally;
use super::misses::rank;
use super::recorder::WorkerCounters;
use super::size_curve::SizeCurve;
use super::{Figures, Miss, Recorder, RouteTraffic, Snapshot, Traffic, access_log, log};

const PERIOD: Duration = Duration::from_secs(5 * 60);
const PERIODS: usize = 12;

/// One a daemon; it outlives every reload.
pub struct Metrics {
    started: Instant,
    start_time: SystemTime,
    workers: Mutex<Vec<Arc<WorkerCounters>>>,
    size_curve: SizeCurve,
    /// Oldest first, and never empty.
    periods: Mutex<VecDeque<TimeSlice>>,
    removed_routes: Mutex<RouteTraffic>,
    reloads: Mutex<Reloads>,
}

struct TimeSlice {
    began: Instant,
    traffic_before: Traffic,
    /// Empty until the period ends: the workers' tables have them till then.
    misses: Vec<Miss>,
}

#[derive(Clone, Copy, Default)]
struct Reloads {
    succeeded: u64,
    failed: u64,
    last_failed: bool,
}

impl Metrics {
    /// The size curve starts again, around the new size.
    pub fn resized(&self, capacity: u64) {
        self.size_curve.resize(capacity);
    }

    /// `capacity` is the store's size, around which the size curve is drawn.
    pub fn new(capacity: u64) -> Arc<Metrics> {
        let started = Instant::now();
        let first = TimeSlice {
            began: started,
            traffic_before: Traffic::default(),
            misses: vec![],
        };
        Arc::new(Metrics {
            started,
            start_time: SystemTime::now(),
            workers: Mutex::default(),
            size_curve: SizeCurve::new(capacity),
            periods: Mutex::new([first].into()),
            removed_routes: Mutex::default(),
            reloads: Mutex::default(),
        })
    }

    /// Its counters are kept for good, so make one a worker, not one a job.
    pub fn recorder(&self) -> Recorder {
        let worker = Arc::new(WorkerCounters::new(self.size_curve.sampler()));
        self.workers.lock().push(worker.clone());
        Recorder::new(worker)
    }

    pub fn reloaded(&self, ok: bool) {
        let mut reloads = self.reloads.lock();
        reloads.succeeded += u64::from(ok);
        reloads.failed += u64::from(!ok);
        reloads.last_failed = !ok;
    }

    /// All that is counted here; the caller adds the store, pools, fills and process.
    /// Taking snapshots is also what moves the last hour along.
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot_at(Instant::now())
    }

    /// Adds the routes that are gone to one nameless sum, and gives it. A route goes from all
    /// workers at once, or its series would fall, which Prometheus takes for a restart.
    fn fold_removed_routes(
        &self,
        workers: &[Arc<WorkerCounters>],
        periods: &mut VecDeque<TimeSlice>,
    ) -> RouteTraffic {
        let in_use: HashSet<_> = workers.iter().flat_map(|it| it.routes_in_use()).collect();
        let mut sum = self.removed_routes.lock();
        for (name, traffic) in workers.iter().flat_map(|it| it.take_removed(&in_use)) {
            sum.add(&traffic);
            for before in periods.iter_mut().map(|period| &mut period.traffic_before) {
                if let Some(earlier) = before.routes.remove(&name) {
                    before.removed_routes.add(&earlier);
                }
            }
        }
        sum.clone()
    }

    pub(super) fn snapshot_at(&self, now: Instant) -> Snapshot {
        let mut periods = self.periods.lock();
        let workers = self.workers.lock().clone();
        let mut total = Traffic {
            removed_routes: self.fold_removed_routes(&workers, &mut periods),
            ..Traffic::default()
        };
        workers.iter().for_each(|worker| worker.add_to(&mut total));
        total.simulated = self
            .size_curve
            .read(workers.iter().map(|worker| &worker.sampler));

        if let Some(ended) = periods
            .back_mut()
            .filter(|period| now - period.began >= PERIOD)
        {
            ended.misses = rank(
                workers
                    .iter()
                    .flat_map(|worker| worker.misses.lock().take()),
            );
            periods.push_back(TimeSlice {
                began: now,
                traffic_before: total.clone(),
                misses: vec![],
            });
            if periods.len() > PERIODS {
                periods.pop_front();
            }
        }
        let running = workers
            .iter()
            .flat_map(|worker| worker.misses.lock().rows());
        let ended = periods.iter().flat_map(|period| period.misses.clone());
        let reloads = *self.reloads.lock();
        let since_epoch = self.start_time.duration_since(SystemTime::UNIX_EPOCH);
        Snapshot {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            nodes: 1,
            start_time: since_epoch.unwrap_or_default().as_secs(),
            uptime_seconds: (now - self.started).as_secs_f64(),
            recent_seconds: (now - periods[0].began).as_secs_f64(),
            recent: total.since(&periods[0].traffic_before),
            total,
            misses: rank(running.chain(ended)),
            reloads: tally([("ok", reloads.succeeded), ("failed", reloads.failed)]),
            last_reload_failed: reloads.last_failed,
            log_lines_dropped: tally([
                ("access", access_log::dropped()),
                ("daemon", log::dropped()),
            ]),
            ..Snapshot::default()
        }
    }
}
