//! What all workers share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::grants::Grants;
use super::purge_queue::PurgeQueue;
use crate::cache::Cache;
use crate::clock::Clock;
use crate::config::{Config, OriginAddress, Route};
use crate::fleet::Fleet;
use crate::metrics::{AccessLog, Metrics};
use crate::origin::{Origin, SetupError};
use crate::pool::PoolGauges;
use crate::store::Disks;

/// A config with its origins. A reload swaps it whole.
pub struct Setup {
    pub config: Config,
    /// By route index. Routes with equal origin settings share one origin, and so its cap.
    pub(super) origins: Vec<Arc<Origin>>,
}

impl Setup {
    pub fn origin_of(&self, route: &Route) -> &Origin {
        &self.origins[route.index]
    }

    /// May block. Origins unchanged since `running` keep their health and connections.
    pub fn new(config: Config, running: Option<&Setup>) -> Result<Setup, SetupError> {
        let mut known: HashMap<&[OriginAddress], Vec<_>> = HashMap::new();
        let earlier = (running.iter())
            .flat_map(|setup| setup.config.routes.iter().zip(&setup.origins))
            // A private CA's file may have changed under the same name.
            .filter(|(route, origin)| route.origin.ca_file.is_none() && !origin.is_outdated());
        for (route, origin) in earlier {
            let alike = known.entry(&route.origin.addresses).or_default();
            alike.push((&route.origin, origin.clone()));
        }
        let mut origins = Vec::new();
        for route in &config.routes {
            let alike = known.entry(&route.origin.addresses).or_default();
            let same = alike.iter().find(|(other, _)| **other == route.origin);
            origins.push(match same {
                Some((_, origin)) => origin.clone(),
                None => {
                    let origin = Origin::new(&route.origin)?;
                    alike.push((&route.origin, origin.clone()));
                    origin
                }
            });
        }
        Ok(Setup { config, origins })
    }
}

pub struct Engine {
    pub disks: Arc<Disks>,
    pub cache: Arc<Cache>,
    pub metrics: Arc<Metrics>,
    pub clock: Arc<dyn Clock>,
    pub access_log: Option<Arc<AccessLog>>,
    /// Set by a daemon that has NATS servers, before it serves.
    pub fleet: OnceLock<Fleet>,
    pub(super) grants: Grants,
    pub purges: PurgeQueue,
    setup: Mutex<Arc<Setup>>,
    /// Counts reloads, so that a worker notices one without taking the lock.
    generation: AtomicU64,
    pub(super) pool_gauges: Mutex<Vec<Arc<PoolGauges>>>,
    /// Tells this process from other larders in a chain.
    pub(super) id: u64,
}

impl Engine {
    pub fn new(
        setup: Setup,
        disks: Arc<Disks>,
        clock: Arc<dyn Clock>,
        access_log: Option<Arc<AccessLog>>,
    ) -> Arc<Engine> {
        Arc::new(Engine {
            metrics: Metrics::new(disks.stats().capacity),
            cache: Cache::new(clock.clone()),
            disks,
            clock,
            access_log,
            fleet: OnceLock::new(),
            grants: Grants::default(),
            purges: PurgeQueue::default(),
            id: fastrand::u64(..),
            setup: Mutex::new(Arc::new(setup)),
            generation: AtomicU64::new(0),
            pool_gauges: Mutex::default(),
        })
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.setup.lock().clone()
    }

    /// In force for every request that starts after this returns.
    pub fn install(&self, setup: Setup) {
        *self.setup.lock() = Arc::new(setup);
        self.generation.fetch_add(1, Ordering::Release);
    }

    /// Moves with each reload, and whenever a disk comes or goes.
    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire) + self.disks.generation()
    }

    /// Of every worker's pools.
    pub fn pool_gauges(&self) -> Vec<Arc<PoolGauges>> {
        self.pool_gauges.lock().clone()
    }
}
