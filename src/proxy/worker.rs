//! What one worker keeps for itself, so that a hit writes nothing that another core reads.

use std::cell::{Cell, Ref, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use http::HeaderValue;

use super::engine::{Engine, Setup};
use super::scratch::Scratch;
use crate::cache::{RouteCache, WorkerCache};
use crate::config::{Limits, Route};
use crate::metrics::{LogWriter, Recorder};
use crate::origin::Client;
use crate::pool::{DEFAULT_POOL, Pool, Pools};
use crate::store::{Placed, Placement};

const MANY_UNSTORABLE: u32 = 256;

pub struct Proxy {
    pub engine: Arc<Engine>,
    /// The default pool comes first.
    pools: Vec<Pool>,
    /// By configured disk, as it was at the start. `None` leaves the choice to the route.
    disk_pools: Vec<Option<String>>,
    pub recorder: Rc<Recorder>,
    pub(super) log: Option<LogWriter>,
    pub cache: Rc<WorkerCache>,
    pub(super) scratch: Scratch,
    /// Our entry in `CDN-Loop`. It names this process, so that larder may front larder.
    pub(super) loop_token: HeaderValue,
    lanes: RefCell<Lanes>,
}

/// One worker's view of one setup.
pub(super) struct Lanes {
    generation: u64,
    pub setup: Arc<Setup>,
    pub by_route: Vec<Rc<Lane>>,
}

/// One worker's means of serving one route.
pub(super) struct Lane {
    pub setup: Arc<Setup>,
    index: usize,
    pub client: Client,
    /// One for each disk of the placement.
    pub caches: Vec<RouteCache>,
    pub placement: Arc<Placement>,
    /// Requests for URLs whose last answer forbade storing, since one of them last allowed it.
    pub unstorable: Cell<u32>,
}

impl Lane {
    /// Counts one more. Where there are many, they skip the work of getting ready to store. The price
    /// is one more miss for a URL that has become storable.
    pub fn has_many_unstorable(&self) -> bool {
        self.unstorable
            .replace(self.unstorable.get().saturating_add(1))
            >= MANY_UNSTORABLE
    }

    pub fn route(&self) -> &Route {
        &self.setup.config.routes[self.index]
    }
}

impl Proxy {
    /// Call inside the worker's runtime. `memory` is this worker's share of the RAM tier.
    pub fn new(engine: Arc<Engine>, pools: &Pools, memory: u64) -> Rc<Proxy> {
        let setup = engine.setup();
        engine.pool_gauges.lock().extend(pools.gauges());
        let mut pools: Vec<Pool> = setup
            .config
            .thread_pools
            .iter()
            .filter_map(|spec| pools.get(&spec.name))
            .collect();
        pools.sort_by_key(|pool| pool.name() != DEFAULT_POOL);
        let recorder = Rc::new(engine.metrics.recorder());
        let cache = WorkerCache::new(memory, recorder.clone());
        let disk_pools = Vec::from_iter(setup.config.disks.iter().map(|it| it.thread_pool.clone()));
        Rc::new(Proxy {
            lanes: RefCell::new(Lanes::new(&engine, &pools, &disk_pools, &cache, &[])),
            disk_pools,
            log: engine.access_log.as_ref().map(|log| log.writer()),
            cache,
            scratch: Scratch::default(),
            loop_token: HeaderValue::try_from(format!(
                "{}; id={:016x}",
                setup.config.name, engine.id
            ))
            .expect("the config's name is a token"),
            engine,
            pools,
            recorder,
        })
    }

    pub fn pool(&self) -> &Pool {
        &self.pools[0]
    }

    /// The setup in force.
    pub fn setup(&self) -> Arc<Setup> {
        self.lanes().setup.clone()
    }

    /// Those in force. Unlike [`Proxy::setup`], it writes nothing that workers share.
    pub fn limits(&self) -> Limits {
        self.lanes().setup.config.limits
    }

    /// Lets go of removed routes, and of disks that were taken out, without waiting for a request.
    pub fn notice_reload(&self) {
        self.lanes();
    }

    pub(super) fn lanes(&self) -> Ref<'_, Lanes> {
        if self.lanes.borrow().generation != self.engine.generation() {
            self.lanes.replace_with(|old| {
                Lanes::new(
                    &self.engine,
                    &self.pools,
                    &self.disk_pools,
                    &self.cache,
                    &old.by_route,
                )
            });
        }
        self.lanes.borrow()
    }
}

impl Lanes {
    fn new(
        engine: &Engine,
        pools: &[Pool],
        disk_pools: &[Option<String>],
        cache: &Rc<WorkerCache>,
        old: &[Rc<Lane>],
    ) -> Lanes {
        // Read first: a reload in between then only causes one more rebuild.
        let generation = engine.generation();
        let (setup, placement) = (engine.setup(), engine.disks.placement());
        let origin_of = |lane: &Lane| Arc::as_ptr(&lane.setup.origins[lane.index]);
        let mut clients: HashMap<_, _> = (old.iter())
            .map(|lane| (origin_of(lane), lane.client.clone()))
            .collect();
        let mut by_route = Vec::new();
        for (index, (route, origin)) in setup.config.routes.iter().zip(&setup.origins).enumerate() {
            let client = clients.entry(Arc::as_ptr(origin));
            let client = client
                .or_insert_with(|| Client::new(origin.clone()))
                .clone();
            let recorder = cache.recorder.route(&route.name);
            let on_disk = |placed: &Placed| {
                let name = disk_pools[placed.disk]
                    .as_ref()
                    .unwrap_or(&route.thread_pool);
                // A pool that a reload declared exists only after a restart.
                let pool = pools.iter().find(|pool| pool.name() == name);
                RouteCache {
                    placed: placed.clone(),
                    shared: engine.cache.clone(),
                    worker: cache.clone(),
                    pool: pool.unwrap_or(&pools[0]).clone(),
                    recorder: recorder.clone(),
                    route_name: route.name.clone(),
                    fill_limit: setup.config.limits.fills,
                }
            };
            by_route.push(Rc::new(Lane {
                setup: setup.clone(),
                index,
                client,
                caches: placement.serving.iter().map(on_disk).collect(),
                placement: placement.clone(),
                unstorable: Cell::new(0),
            }));
        }
        let names: HashSet<&str> = (setup.config.routes.iter()).map(|it| &*it.name).collect();
        cache.recorder.retain_routes(|name| names.contains(name));
        Lanes {
            generation,
            setup,
            by_route,
        }
    }
}
