//! A worker: one thread, one single-threaded runtime, one set of pools.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::watch;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::accept;
use super::connection_queue::{ConnectionQueue, QueueReceiver};
use super::context::WorkerContext;
use super::control::Control;
use super::watchdog::Watchdog;
use crate::config::Listener;
use crate::pool::Pools;
use crate::proxy::{Engine, Proxy};

/// How long a stopping worker waits for fills that no client needs, and then for its pools.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Enough for a batch of ready connections to read, and then to write, before new ones join.
const TASKS_BETWEEN_POLLS: u32 = 256;

/// Makes the calling thread a worker until `job` ends. `memory` is the size of its RAM tier.
pub fn run_worker<T>(
    engine: Arc<Engine>,
    index: usize,
    memory: u64,
    job: impl AsyncFnOnce(Rc<Proxy>) -> T,
) -> io::Result<T> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .event_interval(TASKS_BETWEEN_POLLS)
        .build_local(LocalOptions::default())?;
    runtime.block_on(async {
        let setup = engine.setup();
        let pools = Pools::start(index, &setup.config.thread_pools, setup.config.aio)?;
        let proxy = Proxy::new(engine, &pools, memory);
        let output = job(proxy.clone()).await;
        let _ = timeout(CLEANUP_TIMEOUT, proxy.cache.idle()).await;
        let _ = timeout(CLEANUP_TIMEOUT, pools.shutdown()).await;
        Ok(output)
    })
}

/// What one worker needs to serve clients.
pub(super) struct WorkerSetup {
    pub control: Arc<Control>,
    pub listeners: Vec<(Listener, std::net::TcpListener)>,
    pub queues: Arc<[Arc<ConnectionQueue>]>,
    pub index: usize,
    pub receiver: QueueReceiver,
    pub stop: watch::Receiver<bool>,
}

impl WorkerSetup {
    /// Starts accepting, and gives the future that serves until told to stop and then drains.
    pub fn open(mut self, proxy: Rc<Proxy>) -> io::Result<impl Future<Output = ()>> {
        let worker = Rc::new(WorkerContext {
            proxy,
            control: self.control,
            watchdog: Watchdog::default(),
        });
        let mut accepting = Vec::new();
        for (listener, socket) in self.listeners {
            let socket = TcpListener::from_std(socket)?;
            accepting.push(spawn_local(accept::accept(
                worker.clone(),
                listener,
                socket,
                self.queues.clone(),
                self.index,
            )));
        }
        spawn_local(accept::receive(worker.clone(), self.receiver));
        Ok(async move {
            tokio::select! {
                _ = self.stop.wait_for(|stop| *stop) => {}
                () = async { loop { worker.sweep_soon().await } } => {}
            }
            accepting.iter().for_each(|task| task.abort());
            worker.drain(&self.queues).await;
        })
    }
}

impl WorkerContext {
    async fn sweep_soon(&self) {
        let limits = self.proxy.limits();
        sleep(self.watchdog.pause(&limits)).await;
        self.watchdog.sweep(&limits, &self.proxy.recorder);
    }

    /// Waits for all workers' connections: theirs may be reading from this one's fills.
    async fn drain(&self, queues: &[Arc<ConnectionQueue>]) {
        self.watchdog.draining.set(true);
        let (started, limit) = (Instant::now(), self.proxy.limits().shutdown_timeout);
        // At least one pause, in which another worker may still hand over a connection.
        loop {
            self.sweep_soon().await;
            match queues
                .iter()
                .map(|queue| queue.connections())
                .sum::<usize>()
            {
                0 => return,
                left if started.elapsed() >= limit => {
                    return tracing::warn!(
                        "shutdown_timeout has passed: cutting {left} connections"
                    );
                }
                _ => {}
            }
        }
    }
}
