//! Tests that need other programs, found on `PATH`: `cargo test --test programs`.
//! A missing program fails its test.
#![allow(clippy::disallowed_methods, reason = "tests may block")]

mod bucket;
mod caching;
mod clients;
mod codings;
mod fleet;
mod huge_body;
mod presigned;
mod real_tree;
#[path = "../support/mod.rs"]
mod support;
mod video;

mod apt;
mod browser;
mod dashboard;
mod manual;
mod mirrors;
mod prometheus;
mod top;
mod wagtail;

mod crashes;
mod full_disk;
mod hosts_file;
mod load;
mod soak;
mod task_limit;
mod unit;
