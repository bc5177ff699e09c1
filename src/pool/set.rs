//! One worker's named pools, from start to shutdown.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use tokio::task::{JoinHandle, spawn_local};

use super::completion::Completions;
use super::threads::{self, PoolThread};
use super::{Aio, Pool, PoolGauges};
use crate::sys;

/// The pool that exists whether it is declared or not.
pub const DEFAULT_POOL: &str = "default";

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct PoolSpec {
    pub name: String,
    /// How many tasks can block at once. At least 1.
    pub threads: usize,
    /// How many more may wait for a thread. May be 0.
    pub max_queue: usize,
}

impl Default for PoolSpec {
    fn default() -> PoolSpec {
        PoolSpec {
            name: DEFAULT_POOL.to_owned(),
            threads: 32,
            max_queue: 65536,
        }
    }
}

/// Dropping the set shuts it down without waiting.
pub struct Pools {
    pools: Vec<Pool>,
    handlers: JoinHandle<()>,
    watch: Option<JoinHandle<()>>,
}

impl Pools {
    /// Starts every thread. Call it inside the worker's runtime.
    pub fn start(worker: usize, specs: &[PoolSpec], aio: Aio) -> io::Result<Pools> {
        let mut specs = specs.to_vec();
        if specs.iter().all(|spec| spec.name != DEFAULT_POOL) {
            specs.push(PoolSpec::default());
        }
        let next_id = Rc::new(Cell::new(1));
        let new_pool = |(index, spec)| {
            let shared = PoolGauges::new(worker, spec);
            Pool::new(shared, index, aio, Rc::clone(&next_id))
        };
        let pools: Vec<Pool> = specs.iter().enumerate().map(new_pool).collect();
        let (sender, receiver) = sys::event_channel()?;
        let completions = Completions::new(sender, specs.iter().map(|spec| spec.threads).sum());
        // Built first, so that a failure below ends the threads that have started.
        let mut set = Pools {
            handlers: spawn_local(Arc::clone(&completions).handle(receiver, pools.clone())),
            pools,
            watch: None,
        };
        let mut started = Vec::new();
        for (pool, spec) in set.pools.iter().zip(&specs) {
            let failed = |cause: &dyn std::fmt::Display| {
                io::Error::other(format!("cannot start thread pool {:?}: {cause}", spec.name))
            };
            if spec.threads == 0 {
                return Err(failed(&"it needs at least one thread"));
            }
            for _ in 0..spec.threads {
                let thread = PoolThread::spawn(pool.shared(), &completions);
                started.push(thread.map_err(|error| failed(&error))?);
            }
        }
        set.watch = Some(spawn_local(threads::watch(started)));
        Ok(set)
    }

    pub fn get(&self, name: &str) -> Option<Pool> {
        self.pools.iter().find(|pool| pool.name() == name).cloned()
    }

    pub fn gauges(&self) -> Vec<Arc<PoolGauges>> {
        self.pools.iter().map(Pool::shared).cloned().collect()
    }

    /// Refuses new tasks, and waits until the accepted ones have run and been handled and the
    /// threads have exited. The caller sets the deadline.
    pub async fn shutdown(mut self) {
        self.close();
        // It fails only if the runtime is going down, and then there is nothing to wait for.
        let _ = (&mut self.handlers).await;
    }

    fn close(&self) {
        for pool in &self.pools {
            pool.shared().queue.close();
        }
    }
}

impl Drop for Pools {
    fn drop(&mut self) {
        self.close();
        if let Some(watch) = &self.watch {
            watch.abort();
        }
    }
}
