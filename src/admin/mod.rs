//! The admin API, and the client that the verbs reach it with.
//!
//! A daemon serves [`Admin`] on its admin port. A verb that opens a stopped directory calls the same
//! [`Admin::answer`] in its own process.

mod access;
mod call;
mod client;
mod contact;
mod listener;
pub mod reply;
mod watch;

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};

pub use call::{Call, LineReader};
pub use client::{Client, ClientError, Events, Remote};
pub use contact::Contact;
pub use listener::serve;
pub use reply::{Body, Failure, Lines, Reply};
pub use watch::{History, Stats};

use crate::proxy::Proxy;

/// What the admin API asks of a running daemon.
pub trait Control {
    fn is_ready(&self) -> bool;

    /// The token in the current config, if it has one.
    fn configured_token(&self) -> Option<String>;

    /// Reads the config again. An error is the one-line cause, and nothing has changed.
    fn reload(&self) -> LocalBoxFuture<'_, Result<Reloaded, String>>;
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reloaded {
    /// Settings that changed in the file but keep their old values until a restart.
    pub needs_restart: Vec<String>,
}

pub struct Admin {
    pub proxy: Rc<Proxy>,
    /// None when a verb has opened a stopped directory.
    pub daemon: Option<Box<dyn Control>>,
    pub history: RefCell<History>,
}

impl Admin {
    pub async fn answer(self: &Rc<Self>, call: Call) -> Reply {
        self.route(call).await.unwrap_or_else(Failure::into_reply)
    }

    async fn route(self: &Rc<Self>, call: Call) -> Result<Reply, Failure> {
        match call.path() {
            "/healthz" => call.open(Method::GET).map(|_| reply::text("ok\n")),
            "/readyz" => call.open(Method::GET).and_then(|_| self.readiness()),
            "/reload" => {
                call.guarded(Method::POST)?;
                self.reload().await
            }
            _ => self.watch(call),
        }
    }

    fn daemon(&self) -> Result<&dyn Control, Failure> {
        let stopped = || Failure::new(StatusCode::CONFLICT, "no daemon is running");
        self.daemon.as_deref().ok_or_else(stopped)
    }

    fn readiness(&self) -> Result<Reply, Failure> {
        if self.daemon()?.is_ready() {
            Ok(reply::text("ready\n"))
        } else {
            Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "not ready"))
        }
    }

    async fn reload(&self) -> Result<Reply, Failure> {
        match self.daemon()?.reload().await {
            Ok(reloaded) => Ok(reply::json(&reloaded)),
            Err(cause) => Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, cause)),
        }
    }
}
