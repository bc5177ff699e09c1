//! Warming: where the URLs come from, and the paced loop that stores them.
//!
//! The verb reads its sources (`source`) and streams the URLs to the admin API, in one request. Behind
//! that, `run` takes each through a [`Destination`], held back by `pace` and `budget`, and keeps a `summary`.
//! A lockfile's entries travel in the same stream, and `package` turns each into its URLs.

mod balancer;
mod budget;
mod destination;
mod document;
mod local;
mod pace;
pub mod package;
mod resource;
mod run;
pub mod source;
mod summary;

pub use balancer::{Balancer, NO_PACKAGES};
pub use destination::Destination;
pub use document::{Document, read_document};
pub use run::{MOST_CONCURRENCY, Run, WarmOptions};
pub use summary::{Problem, UrlOutcome, WarmEvent, WarmSummary};
