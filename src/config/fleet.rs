//! What a node needs to reach its fleet's NATS servers.

use std::path::PathBuf;
use std::time::Duration;

use async_nats::ServerAddr;

use super::Secret;

/// Where a fleet's purges are kept, and how to get in.
#[derive(Clone, Debug)]
pub struct Nats {
    pub servers: Vec<ServerAddr>,
    pub stream: String,
    pub replicas: usize,
    pub retention: Duration,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub credentials_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
}
