//! Starts and stops the whole daemon.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, getrlimit, setrlimit};

use super::connection_queue::ConnectionQueue;
use super::control::{AdminControl, Control, load_acceptor};
use super::listeners::{self, BindError};
use super::threads::{Running, TooManyThreads, fit_threads};
use super::tls::TlsError;
use super::worker::WorkerSetup;
use super::workers::Workers;
use crate::admin::{self, Admin, Contact, Reloaded};
use crate::buffers::Budget;
use crate::clock::{Clock, SystemClock};
use crate::config::{Config, ConfigError, Listener, Overrides};
use crate::fleet::Fleet;
use crate::limited_log;
use crate::metrics::AccessLog;
use crate::origin::SetupError;
use crate::proxy::{Engine, Proxy, Setup};
use crate::store::{self, Disks, FileSystem, OpenError, RealFileSystem};
use crate::sys;

/// Seldom enough that faulting busy buffers in again costs nothing measurable.
const BETWEEN_TRIMS: Duration = Duration::from_secs(5);

/// Where tests put a disk and a clock of their own.
pub struct Seams {
    pub disk: Arc<dyn FileSystem>,
    pub clock: Arc<dyn Clock>,
}

impl Default for Seams {
    fn default() -> Seams {
        Seams {
            disk: Arc::new(RealFileSystem),
            clock: Arc::new(SystemClock),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Origin(#[from] SetupError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error(transparent)]
    Store(#[from] OpenError),
    #[error(transparent)]
    Threads(#[from] TooManyThreads),
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Opens the cache directory. Blocks. The caller closes `engine.disks` when it is done.
pub fn open_engine(
    config: Config,
    seams: Seams,
    access_log: Option<Arc<AccessLog>>,
) -> Result<Arc<Engine>, StartError> {
    // The store sizes its cache of open files from this. Refused, the limit simply stays.
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    let _ = setrlimit(Resource::Nofile, descriptors);

    let settings = (!config.routes.is_empty()).then(|| config.remembered());
    // Each disk has its part, so that one that stalls cannot hold the others' memory.
    let buffers = config.limits.buffer_budget() / config.disks.len() as u64;
    let options = Vec::from_iter(config.disks.iter().map(|disk| store::Options {
        directory: disk.path.clone(),
        max_size: disk.max_size,
        min_free: config.min_free,
        buffers: Arc::new(Budget::new(buffers)),
        max_objects: config.max_objects,
        settings: settings.clone(),
        is_one_of_several: config.disks.len() > 1,
    }));
    let setup = Setup::new(config, None)?;
    let disks = Disks::open(options, seams.disk, seams.clock.clone())?;
    Ok(Engine::new(setup, disks, seams.clock, access_log))
}

/// Dropping it drains the connections and closes the store.
pub struct Daemon {
    control: Arc<Control>,
    /// With the ports that were really bound.
    pub listeners: Vec<Listener>,
    pub admin: SocketAddr,
    workers: Workers,
    /// Outlives the workers, so that `/readyz` and `/metrics` answer while they drain.
    admin_worker: Workers,
}

impl Daemon {
    /// Returns once every worker accepts. A reload reads the config again through `overrides`.
    pub fn start(
        mut config: Config,
        overrides: Overrides,
        seams: Seams,
    ) -> Result<Daemon, StartError> {
        // What is likeliest to fail comes first, before the directory is touched.
        fit_threads(&mut config, Running::Daemon)?;
        let acceptor = load_acceptor(&config, &config)?;
        let sockets = listeners::bind(&config.listeners)?;
        let admin_socket = listeners::bind_one(config.admin)?;
        let access_log = config
            .access_log
            .as_ref()
            .map(AccessLog::open)
            .transpose()?;
        let bound = |(listener, socket): &(Listener, std::net::TcpListener)| {
            Ok(Listener {
                address: socket.local_addr()?,
                ..*listener
            })
        };
        let mut daemon = Daemon {
            listeners: sockets.iter().map(bound).collect::<io::Result<_>>()?,
            admin: admin_socket.local_addr()?,
            control: Control::new(open_engine(config, seams, access_log)?, overrides, acceptor),
            workers: Workers::default(),
            admin_worker: Workers::default(),
        };
        let engine = daemon.engine();
        if let Some(nats) = engine.setup().config.nats.clone() {
            (engine.fleet).get_or_init(|| Fleet::new(nats, engine.disks.position()));
        }
        daemon.start_workers(&sockets)?;
        daemon.start_admin(admin_socket)?;
        Ok(daemon)
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.control.engine
    }

    /// A job that reloads it, and blocks. An error is the one-line cause, and nothing has changed.
    pub fn reloader(&self) -> impl FnOnce() -> Result<Reloaded, String> + Send + use<> {
        let control = self.control.clone();
        move || control.reload()
    }

    fn start_workers(&mut self, sockets: &[(Listener, std::net::TcpListener)]) -> io::Result<()> {
        let engine = self.engine().clone();
        let Config {
            workers, memory, ..
        } = engine.setup().config;
        let (queues, receiver): (Vec<_>, Vec<_>) =
            (0..workers).map(|_| ConnectionQueue::new()).unzip();
        let queues: Arc<[_]> = queues.into();
        for (index, receiver) in receiver.into_iter().enumerate() {
            let own_copy = |(listener, socket): &(Listener, std::net::TcpListener)| {
                let own = match index {
                    0 => socket.try_clone(),
                    _ => listeners::sibling(socket),
                };
                Ok((*listener, own?))
            };
            let worker = WorkerSetup {
                control: self.control.clone(),
                listeners: sockets.iter().map(own_copy).collect::<io::Result<_>>()?,
                queues: queues.clone(),
                index,
                receiver,
                stop: self.workers.stop.subscribe(),
            };
            let share = memory / workers as u64;
            self.workers.add(
                format!("worker-{index}"),
                engine.clone(),
                index,
                share,
                |proxy| worker.open(proxy),
            )?;
        }
        Ok(())
    }

    fn start_admin(&mut self, socket: std::net::TcpListener) -> io::Result<()> {
        let (engine, control) = (self.engine().clone(), self.control.clone());
        let setup = engine.setup();
        let contact = Contact::new(self.admin)?;
        let token = contact.token().to_owned();
        (engine.disks).while_held(move |directory| contact.publish(directory))?;
        let listeners = self.listeners.clone();
        let mut stop = self.admin_worker.stop.subscribe();
        self.admin_worker.add(
            "admin".to_owned(),
            engine,
            setup.config.workers,
            0,
            move |proxy| {
                let socket = tokio::net::TcpListener::from_std(socket)?;
                let daemon = AdminControl {
                    control,
                    proxy: proxy.clone(),
                    listeners,
                };
                let admin = Admin::new(proxy.clone(), Some(Box::new(daemon)));
                Ok(async move {
                    let stop = async { drop(stop.wait_for(|stop| *stop).await) };
                    tokio::select! {
                        () = admin::serve(socket, admin.clone(), token) => {}
                        () = admin.keep_history() => {}
                        () = admin.take_public_purges() => {}
                        () = release_idle_memory(&proxy.engine.disks) => {}
                        () = tidy_up(&proxy) => {}
                        () = admin.follow_fleet(stop) => {}
                    }
                })
            },
        )
    }
}

async fn release_idle_memory(disks: &Disks) {
    loop {
        tokio::time::sleep(BETWEEN_TRIMS).await;
        sys::release_free_memory();
        disks.budgets().for_each(|budget| budget.trim());
    }
}

/// Does what would otherwise wait for the next request or the next fault.
async fn tidy_up(proxy: &Proxy) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        proxy.notice_reload();
        limited_log::flush_due();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.control.stopping.store(true, Ordering::Relaxed);
        if !self.admin_worker.threads.is_empty() {
            // The balancer needs time to see `/readyz` fail before connections are refused.
            #[allow(clippy::disallowed_methods, reason = "no event loop drops the daemon")]
            thread::sleep(self.engine().setup().config.drain_delay);
        }
        self.workers.stop_and_join();
        self.admin_worker.stop_and_join();
        if let Some(log) = &self.engine().access_log {
            log.close();
        }
        self.engine().disks.close();
    }
}
