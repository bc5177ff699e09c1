//! The real binary over real sockets. One test program, because each would be linked anew.
#![allow(clippy::disallowed_methods, reason = "tests may block")]

#[path = "../support/mod.rs"]
mod support;

mod collapsing;
mod freshness;
mod harness;
mod passthrough;
mod privacy;
mod vary;
mod whole_bodies;
mod admin;
mod harness;
mod verbs;
mod warm;
mod proxying;
mod sendfile;
mod startup;
mod thread_pool;
