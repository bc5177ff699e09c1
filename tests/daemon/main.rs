//! The real binary over real sockets. One test program, because each would be linked anew.
#![allow(clippy::disallowed_methods, reason = "tests may block")]

#[path = "../support/mod.rs"]
mod support;

mod access_log;
mod admin;
mod balancer_timeouts;
mod bytes_sent;
mod checking;
mod client_http2;
mod client_limits;
mod client_listeners;
mod client_tls;
mod collapsing;
mod each_client;
mod explain;
mod fleet;
mod freshness;
mod harness;
mod metrics;
mod misleading_answers;
mod origin_addresses;
mod origin_connections;
mod origin_credentials;
mod origin_log;
mod origin_redirects;
mod origin_tls;
mod origin_uploads;
mod passthrough;
mod privacy;
mod proxying;
mod purge;
mod purge_spellings;
mod range_recovery;
mod ranges;
mod recipes;
mod reloading;
mod remedies;
mod routes;
mod rules;
mod sendfile;
mod startup;
mod stats;
mod store_damage;
mod store_descriptors;
mod store_directory;
mod store_fixture;
mod store_space;
mod thread_pool;
mod vary;
mod verbs;
mod warm;
mod warm_sources;
mod whole_bodies;
