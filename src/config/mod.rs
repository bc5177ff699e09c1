//! Settings: read from flags, variables and a TOML file, checked, and resolved into one immutable value.

mod host;
mod origin;
mod secret;
mod server;

pub use host::HostPattern;
pub use origin::{Credentials, Origin, OriginAddress};
pub use secret::Secret;
pub use server::{AccessLog, Certificate, Limits, Listener, LogFormat, LogTarget};
