//! HTTP's caching rules as pure functions: they read no clock, socket or file.

mod query;
mod reason;
mod settings;

pub use query::{Query, apply_query};
pub use reason::Reason;
pub use settings::Settings;
