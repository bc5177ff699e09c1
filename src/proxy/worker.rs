//! What one worker keeps for itself, so that a hit writes nothing that another core reads.

use std::cell::{Ref, RefCell};
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::HeaderValue;
use tokio::sync::watch;

use super::engine::{Engine, Setup};
use super::entry::Entry;
use super::scratch::Scratch;
use crate::config::Route;
use crate::limited_log;
use crate::metrics::{LogWriter, Recorder, RouteRecorder};
use crate::origin::Client;
use crate::pool::{DEFAULT_POOL, Pool, Pools};
use crate::store::RamTier;

pub struct Proxy {
    pub engine: Arc<Engine>,
    /// The default pool comes first.
    pools: Vec<Pool>,
    pub recorder: Recorder,
    pub(super) log: Option<LogWriter>,
    pub(super) ram: RefCell<RamTier<Entry>>,
    pub(super) scratch: Scratch,
    /// Our entry in `CDN-Loop`. It names this process, so that larder may front larder.
    pub(super) loop_token: HeaderValue,
    lanes: RefCell<Lanes>,
    /// Each background task holds a receiver, so that shutdown can wait for them.
    tasks: watch::Sender<()>,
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
    pub pool: Pool,
    pub recorder: Rc<RouteRecorder>,
}

impl Lane {
    pub fn route(&self) -> &Route {
        &self.setup.config.routes[self.index]
    }

    /// Logs trouble on this route, at a limited rate. `what` holds no URL: one may be a secret.
    #[track_caller]
    pub fn warn(&self, what: fmt::Arguments) {
        limited_log::warn(format_args!("route {:?}: {what}", self.route().name));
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
        let recorder = engine.metrics.recorder();
        Rc::new(Proxy {
            lanes: RefCell::new(Lanes::new(&engine, &pools, &recorder, &[])),
            log: engine.access_log.as_ref().map(|log| log.writer()),
            ram: RefCell::new(RamTier::new(memory)),
            scratch: Scratch::default(),
            loop_token: HeaderValue::try_from(format!(
                "{}; id={:016x}",
                setup.config.name, engine.id
            ))
            .expect("the config's name is a token"),
            tasks: watch::Sender::new(()),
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

    /// Lets go of the routes that a reload has removed, without waiting for a request.
    pub fn notice_reload(&self) {
        self.lanes();
    }

    pub(super) fn lanes(&self) -> Ref<'_, Lanes> {
        if self.lanes.borrow().generation != self.engine.generation() {
            self.lanes.replace_with(|old| {
                Lanes::new(&self.engine, &self.pools, &self.recorder, &old.by_route)
            });
        }
        self.lanes.borrow()
    }

    /// Runs work that belongs to no client.
    pub(super) fn spawn(&self, work: impl Future<Output = ()> + 'static) {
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

    /// Resolves when no fill of this worker is running.
    pub async fn idle(&self) {
        self.tasks.closed().await;
    }
}

impl Lanes {
    fn new(engine: &Engine, pools: &[Pool], recorder: &Recorder, old: &[Rc<Lane>]) -> Lanes {
        // Read first: a reload in between then only causes one more rebuild.
        let generation = engine.generation();
        let setup = engine.setup();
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
            // A pool that a reload declared exists only after a restart.
            let pool = pools
                .iter()
                .find(|pool| pool.name() == route.thread_pool)
                .unwrap_or(&pools[0])
                .clone();
            by_route.push(Rc::new(Lane {
                setup: setup.clone(),
                index,
                client,
                pool,
                recorder: recorder.route(&route.name),
            }));
        }
        let names: HashSet<&str> = (setup.config.routes.iter()).map(|it| &*it.name).collect();
        recorder.retain_routes(|name| names.contains(name));
        Lanes {
            generation,
            setup,
            by_route,
        }
    }
}
