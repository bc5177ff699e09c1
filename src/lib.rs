//! A reverse-proxy file cache: the origin's exact bytes or a visible failure.
//!
//! `docs/architecture.md` has the map; `proxy` has the way a request takes.

#![cfg_attr(test, allow(clippy::disallowed_methods, reason = "tests may block"))]

mod admin;
mod buffers;
mod cache;
mod cgroup;
mod cli;
mod clock;
mod config;
mod derive;
mod descriptors;
mod digest;
mod eviction;
mod fleet;
mod head_limits;
#[cfg(test)]
mod import_rules;
mod inspect;
#[doc(hidden)]
pub mod internals;
mod limited_log;
mod metrics;
mod mirror;
mod origin;
mod policy;
mod pool;
mod proxy;
mod server;
mod store;
mod sys;
mod terminal;
mod warm;
mod write_batch;

pub use cli::main;
pub use sys::Allocator;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
