//! From what a request has obtained to the client's response.

pub(super) mod body;
pub mod cache_status;
pub(super) mod deliver;
pub(super) mod head;
pub mod location;
mod log_entry;
mod mirror;
mod miss;
mod refusal;
pub mod reply;
pub(super) mod restricted;
pub(super) mod stats;
