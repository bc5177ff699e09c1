//! Workers, listeners, TLS, the socket under hyper, and signals.

pub mod listeners;
pub mod proxy_protocol;
pub mod tls;
