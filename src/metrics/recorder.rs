//! A worker's own counters. Recording a hit takes no lock and writes nothing that is shared.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;
use strum::{EnumCount, IntoEnumIterator};

use super::advice::lifetimes_are_lacking;
use super::counter::Counter;
use super::figures::tally;
use super::histogram::Latencies;
use super::misses::MissTable;
use super::size_curve::Sampler;
use super::{Exchange, Figures, LabelCounts, Limit, Outcome, ReadSource, RouteTraffic, Traffic};
use crate::policy::{NO_LIFETIME, Reason};
use crate::write_batch::Meter;

const STATUS_CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];

// Aligned so that two workers never write to one cache line.
#[repr(align(128))]
pub(super) struct WorkerCounters {
    reads: [Counter; ReadSource::COUNT],
    refused: [Counter; Limit::COUNT],
    connections_opened: Counter,
    connections_closed: Counter,
    routes: Mutex<HashMap<String, Arc<RouteCounters>>>,
    pub misses: Mutex<MissTable>,
    pub sampler: Sampler,
}

#[derive(Default)]
#[repr(align(128))]
struct RouteCounters {
    name: String,
    /// The worker's config no longer has this route.
    is_removed: AtomicBool,
    results: [Counter; Outcome::COUNT],
    statuses: [Counter; STATUS_CLASSES.len()],
    cache_bytes: Counter,
    origin_bytes: Counter,
    first_byte: Latencies,
    not_stored: ByReason,
    without_lifetime: Counter,
    fetched_bytes: Counter,
    origin_errors: Mutex<BTreeMap<&'static str, u64>>,
    origin_first_byte: Latencies,
    origin_server_errors: Counter,
    expired: Counter,
}

/// `Default` is not derived for an array this long.
struct ByReason([Counter; Reason::COUNT]);

impl Default for ByReason {
    fn default() -> ByReason {
        ByReason(std::array::from_fn(|_| Counter::default()))
    }
}

/// One a worker. It cannot leave its thread, which is what makes each counter single-writer.
pub struct Recorder {
    worker: Arc<WorkerCounters>,
    routes: RefCell<HashMap<String, Rc<RouteRecorder>>>,
}

pub struct RouteRecorder {
    worker: Arc<WorkerCounters>,
    counters: Arc<RouteCounters>,
}

impl Recorder {
    pub(super) fn new(worker: Arc<WorkerCounters>) -> Recorder {
        Recorder {
            worker,
            routes: RefCell::default(),
        }
    }

    /// A name always gets the same counters, so they survive a reload.
    pub fn route(&self, name: &str) -> Rc<RouteRecorder> {
        let mut routes = self.routes.borrow_mut();
        let route = routes.entry(name.to_owned()).or_insert_with(|| {
            let mut known = self.worker.routes.lock();
            let counters = known.entry(name.to_owned()).or_insert_with(|| {
                Arc::new(RouteCounters {
                    name: name.to_owned(),
                    ..Default::default()
                })
            });
            counters.is_removed.store(false, Relaxed);
            Rc::new(RouteRecorder {
                worker: self.worker.clone(),
                counters: counters.clone(),
            })
        });
        route.clone()
    }

    /// The series of any other route go once its last request has ended.
    pub fn retain_routes(&self, is_kept: impl Fn(&str) -> bool) {
        let mut routes = self.routes.borrow_mut();
        for (_, route) in routes.extract_if(|name, _| !is_kept(name)) {
            route.counters.is_removed.store(true, Relaxed);
        }
    }

    #[inline]
    pub fn read(&self, path: ReadSource) {
        self.worker.reads[path as usize].add(1);
    }

    pub fn connection_opened(&self) {
        self.worker.connections_opened.add(1);
    }

    pub fn connection_closed(&self) {
        self.worker.connections_closed.add(1);
    }

    pub fn refused(&self, limit: Limit) {
        self.worker.refused[limit as usize].add(1);
    }
}

impl RouteRecorder {
    /// Call once for each response, when its body ends or its client leaves. Its bytes count
    /// through [`Meter`].
    #[inline]
    pub fn served(&self, exchange: &Exchange) {
        let counters = &*self.counters;
        let class = usize::from(exchange.status.as_u16() / 100).clamp(1, STATUS_CLASSES.len());
        counters.results[exchange.outcome as usize].add(1);
        counters.statuses[class - 1].add(1);
        counters.first_byte.observe(exchange.first_byte);
        if let Some(size) = exchange.object_size {
            let sent = exchange.cache_bytes + exchange.origin_bytes;
            self.worker.sampler.offer(exchange.key_hash, size, sent);
        }
        if !exchange.outcome.is_hit() {
            self.worker.misses.lock().record(&counters.name, exchange);
        }
    }

    pub fn not_stored(&self, reason: Reason) {
        self.counters.not_stored.0[reason as usize].add(1);
    }

    /// A request went to the origin only because its stored copy has no lifetime.
    pub fn lacked_lifetime(&self) {
        static SAID: Once = Once::new();
        let counters = &*self.counters;
        counters.without_lifetime.add(1);
        let requests = || counters.results.iter().map(Counter::get).sum();
        if !SAID.is_completed()
            && lifetimes_are_lacking(counters.without_lifetime.get(), requests())
        {
            SAID.call_once(|| {
                tracing::warn!(
                    route = counters.name,
                    "most requests are revalidated, since the origin states no lifetime. {NO_LIFETIME}"
                );
            });
        }
    }

    pub fn origin_answered(&self, first_byte: Duration) {
        self.counters.origin_first_byte.observe(first_byte);
    }

    /// An origin request that got no response head.
    pub fn origin_failed(&self, word: &'static str) {
        *self.counters.origin_errors.lock().entry(word).or_default() += 1;
    }

    pub fn origin_server_error(&self) {
        self.counters.origin_server_errors.add(1);
    }

    /// A miss replaced a copy whose lifetime was over.
    pub fn refetched_expired(&self) {
        self.counters.expired.add(1);
    }

    pub fn origin_bytes(&self, count: u64) {
        self.counters.fetched_bytes.add(count);
    }
}

impl Meter for RouteRecorder {
    fn count(&self, bytes: u64, from_origin: bool) {
        match from_origin {
            true => self.counters.origin_bytes.add(bytes),
            false => self.counters.cache_bytes.add(bytes),
        }
    }
}

impl WorkerCounters {
    pub fn new(sampler: Sampler) -> WorkerCounters {
        WorkerCounters {
            reads: Default::default(),
            refused: Default::default(),
            connections_opened: Counter::default(),
            connections_closed: Counter::default(),
            routes: Mutex::default(),
            misses: Mutex::default(),
            sampler,
        }
    }

    /// The routes that this worker has, or still serves a request of.
    pub fn routes_in_use(&self) -> Vec<String> {
        let mut routes = self.routes.lock();
        let in_use = |(name, route): (&String, _)| (!is_finished(route)).then(|| name.clone());
        routes.iter_mut().filter_map(in_use).collect()
    }

    /// Forgets the removed routes that are not `in_use`, and gives their final counts.
    pub fn take_removed(&self, in_use: &HashSet<String>) -> Vec<(String, RouteTraffic)> {
        let mut routes = self.routes.lock();
        let gone = routes.extract_if(|name, route| !in_use.contains(name) && is_finished(route));
        gone.map(|(name, route)| (name, route.read())).collect()
    }

    pub fn add_to(&self, total: &mut Traffic) {
        let routes = Vec::from_iter(self.routes.lock().values().cloned());
        for route in routes {
            match total.routes.get_mut(&route.name) {
                Some(sum) => sum.add(&route.read()),
                None => drop(total.routes.insert(route.name.clone(), route.read())),
            }
        }
        total.add(&Traffic {
            reads: labelled(ReadSource::iter().map(Into::into), &self.reads),
            refused: labelled(Limit::iter().map(Into::into), &self.refused),
            connections_opened: self.connections_opened.get(),
            connections_closed: self.connections_closed.get(),
            ..Traffic::default()
        });
    }
}

impl RouteCounters {
    fn read(&self) -> RouteTraffic {
        let errors = self.origin_errors.lock().clone();
        RouteTraffic {
            results: labelled(Outcome::iter().map(Outcome::as_str), &self.results),
            statuses: labelled(STATUS_CLASSES.into_iter(), &self.statuses),
            cache_bytes: self.cache_bytes.get(),
            origin_bytes: self.origin_bytes.get(),
            not_stored: nonzero(Reason::iter().map(Reason::as_str), &self.not_stored.0),
            first_byte: self.first_byte.read(),
            without_lifetime: self.without_lifetime.get(),
            fetched_bytes: self.fetched_bytes.get(),
            origin_errors: tally(errors),
            origin_first_byte: self.origin_first_byte.read(),
            origin_server_errors: self.origin_server_errors.get(),
            expired: self.expired.get(),
        }
    }
}

/// Whether the route is removed, and nothing can count on it any more.
fn is_finished(route: &mut Arc<RouteCounters>) -> bool {
    Arc::get_mut(route).is_some_and(|route| route.is_removed.load(Relaxed))
}

fn labelled(labels: impl Iterator<Item = &'static str>, counters: &[Counter]) -> LabelCounts {
    tally(labels.zip(counters.iter().map(Counter::get)))
}

/// A route has dozens of labels and uses a few. With many routes, the zeros would be most of the
/// time and memory that snapshots take.
fn nonzero(labels: impl Iterator<Item = &'static str>, counters: &[Counter]) -> LabelCounts {
    let counts = labels.zip(counters.iter().map(Counter::get));
    tally(counts.filter(|&(_, count)| count > 0))
}
