//! Workers, listeners, TLS, the socket under hyper, and signals.

mod accept;
mod connection;
mod connection_queue;
mod context;
mod control;
mod daemon;
pub mod http1;
mod listeners;
mod metered;
pub mod proxy_protocol;
mod service;
mod signals;
mod socket;
mod task_limit;
mod threads;
pub mod tls;
mod watchdog;
mod worker;
mod workers;

pub use daemon::{Daemon, Seams, StartError, open_engine};
pub use signals::Signals;
pub use threads::{Running, fit_threads};
pub use worker::run_worker;
