//! What can change in a running daemon: its config, its certificates and its readiness.

use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;

use super::tls::{Acceptor, TlsError};
use crate::admin::{self, Reloaded};
use crate::config::{Config, Fixed, Listener, Overrides};
use crate::fleet::Fleet;
use crate::proxy::{Engine, Proxy, Setup};
use crate::store;

pub(super) struct Control {
    pub engine: Arc<Engine>,
    overrides: Overrides,
    /// The setup at the start, which still holds for the settings that need a restart.
    started_with: Arc<Setup>,
    acceptor: Mutex<Option<Arc<Acceptor>>>,
    pub stopping: AtomicBool,
    reloading: Mutex<()>,
}

/// Reads the certificates, if a listener needs them.
pub(super) fn load_acceptor(
    running: &Config,
    config: &Config,
) -> Result<Option<Arc<Acceptor>>, TlsError> {
    let needed = running.listeners.iter().any(|listener| listener.tls);
    Ok(needed
        .then(|| Acceptor::load(&config.certificates))
        .transpose()?
        .map(Arc::new))
}

impl Control {
    pub fn new(
        engine: Arc<Engine>,
        overrides: Overrides,
        acceptor: Option<Arc<Acceptor>>,
    ) -> Arc<Control> {
        Arc::new(Control {
            started_with: engine.setup(),
            engine,
            overrides,
            acceptor: Mutex::new(acceptor),
            stopping: AtomicBool::new(false),
            reloading: Mutex::new(()),
        })
    }

    pub fn acceptor(&self) -> Option<Arc<Acceptor>> {
        self.acceptor.lock().clone()
    }

    /// Blocks. Everything is read and checked before anything changes.
    pub fn reload(&self) -> Result<Reloaded, String> {
        let _one_at_a_time = self.reloading.lock();
        let reloaded = self.swap_on_own_stack();
        self.engine.metrics.reloaded(reloaded.is_ok());
        match &reloaded {
            Ok(Reloaded { needs_restart }) if needs_restart.is_empty() => {
                tracing::info!("reloaded")
            }
            Ok(Reloaded { needs_restart }) => tracing::warn!(
                "reloaded; only a restart changes {}",
                needs_restart.join(", ")
            ),
            Err(cause) => tracing::error!("not reloaded: {cause}"),
        }
        reloaded
    }

    /// Parsers recurse, and a deeply nested file would overflow a pool thread's small stack.
    fn swap_on_own_stack(&self) -> Result<Reloaded, String> {
        thread::scope(|scope| {
            let swap = || self.swap().map_err(|error| error.to_string());
            let thread = thread::Builder::new()
                .name("reload".to_owned())
                .stack_size(8 << 20);
            let swapping = thread
                .spawn_scoped(scope, swap)
                .map_err(|error| error.to_string())?;
            swapping.join().map_err(|_| "the reload panicked")?
        })
    }

    fn swap(&self) -> Result<Reloaded, Box<dyn Error>> {
        let config = Config::load(&self.overrides)?;
        config.log_warnings();
        let running = &self.started_with.config;
        let needs_restart = config
            .needs_restart(&running.fixed(&self.overrides))
            .into_iter()
            .map(String::from)
            .collect();
        config
            .disks
            .iter()
            .try_for_each(|disk| store::check_size(disk.max_size))?;
        let acceptor = load_acceptor(running, &config)?;
        let setup = Setup::new(config, Some(&self.engine.setup()))?;
        let (disks, before) = (&self.engine.disks, self.engine.disks.stats().capacity);
        disks.reconfigure(setup.config.remembered(), |path| setup.config.size_of(path));
        if disks.stats().capacity != before {
            self.engine.metrics.resized(disks.stats().capacity);
        }
        // A listener that the file no longer has keeps its certificates until the restart.
        if !setup.config.certificates.is_empty() {
            *self.acceptor.lock() = acceptor;
        }
        self.engine.install(setup);
        Ok(Reloaded { needs_restart })
    }
}

/// The daemon, as the admin API sees it.
pub(super) struct AdminControl {
    pub control: Arc<Control>,
    pub proxy: Rc<Proxy>,
    pub listeners: Vec<Listener>,
}

impl admin::DaemonControl for AdminControl {
    fn is_ready(&self) -> bool {
        let engine = &self.proxy.engine;
        engine.disks.is_loaded()
            && engine.fleet.get().is_none_or(Fleet::has_caught_up)
            && !self.control.stopping.load(Ordering::Relaxed)
    }

    fn configured_token(&self) -> Option<String> {
        self.proxy
            .setup()
            .config
            .admin_token
            .as_ref()
            .map(|token| token.expose().to_owned())
    }

    fn listeners(&self) -> &[Listener] {
        &self.listeners
    }

    fn fixed_settings(&self) -> Fixed {
        let control = &self.control;
        control.started_with.config.fixed(&control.overrides)
    }

    fn reload(&self) -> LocalBoxFuture<'_, Result<Reloaded, String>> {
        let control = self.control.clone();
        let posted = self.proxy.pool().run(move || Ok(control.reload()));
        async {
            posted
                .map_err(|overflow| overflow.to_string())?
                .await
                .map_err(|error| error.to_string())?
        }
        .boxed_local()
    }
}
