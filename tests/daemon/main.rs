//! The real binary over real sockets. One test program, because each would be linked anew.
#![allow(clippy::disallowed_methods, reason = "tests may block")]

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod checking;
mod collapsing;
mod freshness;
mod harness;
mod passthrough;
mod privacy;
mod proxying;
mod recipes;
mod reloading;
mod routes;
mod rules;
mod sendfile;
mod startup;
mod thread_pool;
mod vary;
mod verbs;
mod warm;
mod whole_bodies;
mod access_log;
mod metrics;
mod stats;
