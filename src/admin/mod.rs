//! The admin API, and the client that the verbs reach it with.
//!
//! A daemon serves [`Admin`] on its admin port. A verb that opens a stopped directory calls the same
//! `Admin::answer` in its own process.

mod access;
mod client;
mod contact;
pub mod document;
mod error;
pub mod explain;
mod fleet;
mod headers;
pub mod lines;
mod listener;
pub mod purge;
mod remote;
mod request;
mod response;
pub mod scan;
pub mod settings;
mod targets;
pub mod warm;
mod watch;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::timeout;

pub use client::{AdminClient, ClientError, Events};
pub use contact::Contact;
pub use listener::serve;
pub use remote::Remote;
pub use response::ApiBody;
pub use watch::StatsResponse;

use self::error::ApiError;
use self::request::ApiRequest;
use self::response::ApiResponse;
use self::watch::History;
use crate::config::{Fixed, Listener};
use crate::proxy::Proxy;

const LOADING_DEADLINE: Duration = Duration::from_secs(300);

/// What the admin API asks of a running daemon.
pub trait DaemonControl {
    fn is_ready(&self) -> bool;

    /// The token in the current config, if it has one.
    fn configured_token(&self) -> Option<String>;

    /// With the ports that they were given.
    fn listeners(&self) -> &[Listener];

    /// The settings that only a restart changes.
    fn fixed_settings(&self) -> Fixed;

    /// Reads the config again. An error is the one-line cause, and nothing has changed.
    fn reload(&self) -> LocalBoxFuture<'_, Result<Reloaded, String>>;
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reloaded {
    /// Settings that changed in the file but keep their old values until a restart.
    pub needs_restart: Vec<String>,
}

pub struct Admin {
    proxy: Rc<Proxy>,
    /// None when a verb has opened a stopped directory.
    daemon: Option<Box<dyn DaemonControl>>,
    history: RefCell<History>,
    scans: Arc<Semaphore>,
}

impl Admin {
    pub fn new(proxy: Rc<Proxy>, daemon: Option<Box<dyn DaemonControl>>) -> Rc<Admin> {
        let scans = Arc::new(Semaphore::new(scan::MOST_SCANS));
        Rc::new(Admin {
            proxy,
            daemon,
            history: RefCell::default(),
            scans,
        })
    }

    async fn answer(&self, call: ApiRequest) -> ApiResponse {
        self.route(call)
            .await
            .unwrap_or_else(ApiError::into_response)
    }

    async fn route(&self, call: ApiRequest) -> Result<ApiResponse, ApiError> {
        match call.path() {
            "/healthz" => call.open(Method::GET).map(|_| response::text("ok\n")),
            "/readyz" => call.open(Method::GET).and_then(|_| self.readiness()),
            "/purge" => self.purge(call.guarded(Method::POST, &[])?).await,
            "/objects" => self.objects(&call.guarded(Method::GET, &["prefix", "heads"])?),
            "/verify" => self.verify(&call.guarded(Method::POST, &["repair"])?),
            "/explain" => self.explain(call.guarded(Method::POST, &[])?).await,
            "/warm" => {
                let call = call.guarded(Method::POST, warm::PARAMETERS)?;
                self.loaded().await?;
                warm::answer(self.proxy.clone(), self.mirrors(), call)
            }
            "/document" => document::answer(&self.proxy, call.guarded(Method::POST, &[])?).await,
            "/settings" => call.guarded(Method::GET, &[]).map(|_| self.settings()),
            "/fixed-settings" => {
                call.guarded(Method::GET, &[])?;
                Ok(response::json(&self.daemon()?.fixed_settings()))
            }
            "/reload" => {
                call.guarded(Method::POST, &[])?;
                self.reload().await
            }
            _ => self.watch(call),
        }
    }

    fn daemon(&self) -> Result<&dyn DaemonControl, ApiError> {
        let stopped = || ApiError::new(StatusCode::CONFLICT, "no daemon is running");
        self.daemon.as_deref().ok_or_else(stopped)
    }

    /// Until the index is loaded, what is stored would look missing.
    async fn loaded(&self) -> Result<(), ApiError> {
        let loading = |_| ApiError::unavailable("the index is still loading");
        timeout(LOADING_DEADLINE, self.proxy.engine.disks.loaded())
            .await
            .map_err(loading)
    }

    async fn on_pool<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, ApiError> {
        self.proxy
            .pool()
            .run(work)
            .map_err(ApiError::unavailable)?
            .await
            .map_err(ApiError::internal)
    }

    fn readiness(&self) -> Result<ApiResponse, ApiError> {
        if self.daemon()?.is_ready() {
            Ok(response::text("ready\n"))
        } else {
            Err(ApiError::unavailable("not ready"))
        }
    }

    async fn reload(&self) -> Result<ApiResponse, ApiError> {
        match self.daemon()?.reload().await {
            Ok(reloaded) => Ok(response::json(&reloaded)),
            Err(cause) => Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, cause)),
        }
    }
}
