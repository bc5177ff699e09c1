//! A reverse-proxy file cache: the origin's exact bytes or a visible failure.
//!
//! `docs/architecture.md` has the map; `proxy` has the way a request takes.

#![cfg_attr(test, allow(clippy::disallowed_methods, reason = "tests may block"))]

pub mod admin;
pub mod cache;
pub mod cli;
pub mod clock;
pub mod config;
mod descriptors;
pub mod fleet;
mod head_limits;
#[cfg(test)]
mod import_rules;
pub mod inspect;
mod limited_log;
pub mod metrics;
pub mod origin;
pub mod policy;
pub mod pool;
pub mod proxy;
pub mod server;
pub mod store;
pub mod sys;
mod terminal;
pub mod warm;
pub mod write_batch;
