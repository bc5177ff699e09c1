//! Where a route's misses go.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use http::{HeaderName, HeaderValue};

use super::{HostPattern, Secret};

#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// In order of preference; never empty.
    pub addresses: Vec<OriginAddress>,
    /// The origin's own `Host`: that of the first address.
    pub host: HeaderValue,
    pub ca_file: Option<PathBuf>,
    pub max_connections: usize,
    pub connect_timeout: Duration,
    /// The longest wait with no progress.
    pub timeout: Duration,
    pub follow_redirects: Vec<HostPattern>,
    pub credentials: Option<Credentials>,
    /// Empty means the system's.
    pub nameservers: Vec<SocketAddr>,
}

impl Origin {
    /// An origin with one address and every default. Panics if the address's host is not ASCII.
    pub fn new(address: OriginAddress) -> Self {
        Self {
            host: HeaderValue::try_from(address.authority()).expect("a host name is ASCII"),
            addresses: vec![address],
            ca_file: None,
            max_connections: 512,
            connect_timeout: Duration::from_secs(5),
            timeout: Duration::from_secs(60),
            follow_redirects: Vec::new(),
            credentials: None,
            nameservers: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OriginAddress {
    /// `host` is a lower-case name or an IP address, an IPv6 one without brackets.
    Tcp {
        https: bool,
        host: String,
        port: u16,
    },
    Unix(PathBuf),
}

impl OriginAddress {
    /// As in a `Host` header: a default port is left out.
    pub fn authority(&self) -> String {
        let Self::Tcp { https, host, port } = self else {
            return "localhost".to_owned();
        };
        let host = if host.contains(':') {
            format!("[{host}]")
        } else {
            host.clone()
        };
        match (https, port) {
            (true, 443) | (false, 80) => host,
            _ => format!("{host}:{port}"),
        }
    }
}

impl fmt::Display for OriginAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { https: true, .. } => write!(formatter, "https://{}", self.authority()),
            Self::Tcp { https: false, .. } => write!(formatter, "http://{}", self.authority()),
            Self::Unix(path) => write!(formatter, "unix:{}", path.display()),
        }
    }
}

/// What a route adds to prove itself to its origin.
#[derive(Clone, Debug, PartialEq)]
pub enum Credentials {
    Header {
        name: HeaderName,
        value: Secret,
    },
    S3 {
        region: String,
        access_key: Secret,
        secret_key: Secret,
        session_token: Option<Secret>,
    },
}
