//! The side that faces clients: listeners, certificates, limits and the access log.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener {
    pub address: SocketAddr,
    pub tls: bool,
    pub proxy_protocol: bool,
}

/// Two PEM files. The names that it serves are the certificate's own; the first is the fallback.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub chain: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub header_size: usize,
    pub url_size: usize,
    pub connections: usize,
    pub fills: usize,
    pub header_timeout: Duration,
    pub idle_timeout: Duration,
    /// The longest wait with no progress in reading or writing a body.
    pub client_timeout: Duration,
    pub http2_streams: u32,
    pub http2_resets: usize,
    pub shutdown_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessLog {
    pub target: LogTarget,
    pub format: LogFormat,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogTarget {
    Stdout,
    File(PathBuf),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Combined,
    Json,
}
