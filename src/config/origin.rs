//! Where a route's misses go.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use http::{HeaderName, HeaderValue};

use super::limits::HEADER_SIZE;
use super::text::written_as_text;
use super::{HostPattern, Secret};
use crate::mirror::Reach;

pub(super) const MAX_CONNECTIONS: usize = 512;
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub struct OriginConfig {
    /// In order of preference; never empty.
    pub addresses: Vec<OriginAddress>,
    /// The origin's own `Host`: that of the first address.
    pub host: HeaderValue,
    pub ca_file: Option<PathBuf>,
    pub max_connections: usize,
    pub connect_timeout: Duration,
    /// The longest wait with no progress.
    pub timeout: Duration,
    /// The largest response head.
    pub header_size: usize,
    pub follow_redirects: Vec<HostPattern>,
    pub mirror: Option<Reach>,
    /// It is never contacted, so the machine need not trust any authority.
    pub is_offline: bool,
    pub credentials: Option<CredentialsConfig>,
    /// Empty means the system's.
    pub nameservers: Vec<SocketAddr>,
}

impl OriginConfig {
    /// An origin with one address and every default. Panics if the address's host is not ASCII.
    pub fn new(address: OriginAddress) -> Self {
        Self {
            host: HeaderValue::try_from(address.authority()).expect("a host name is ASCII"),
            addresses: vec![address],
            ca_file: None,
            max_connections: MAX_CONNECTIONS,
            connect_timeout: CONNECT_TIMEOUT,
            timeout: TIMEOUT,
            header_size: HEADER_SIZE,
            follow_redirects: Vec::new(),
            mirror: None,
            is_offline: false,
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
    /// The server of an `http` or `https` URL.
    pub fn of(url: &url::Url) -> Option<Self> {
        matches!(url.scheme(), "http" | "https").then_some(Self::Tcp {
            https: url.scheme() == "https",
            host: url.host_str()?.trim_matches(['[', ']']).to_owned(),
            port: url.port_or_known_default()?,
        })
    }

    pub fn scheme(&self) -> &'static str {
        match self {
            Self::Tcp { https: true, .. } => "https",
            _ => "http",
        }
    }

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
            Self::Tcp { .. } => write!(formatter, "{}://{}", self.scheme(), self.authority()),
            Self::Unix(path) => write!(formatter, "unix:{}", path.display()),
        }
    }
}

/// What a route adds to prove itself to its origin.
#[derive(Clone, Debug, PartialEq)]
pub enum CredentialsConfig {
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

/// An origin as the user writes it: `http://host:port/path`, `https://...` or `unix:PATH`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OriginUrl {
    pub address: OriginAddress,
    /// Percent-encoded, with no final slash; so empty for the root.
    pub path: String,
}

impl FromStr for OriginUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(socket) = text
            .strip_prefix("unix:")
            .filter(|socket| !socket.is_empty())
        {
            let socket = std::path::Path::new(socket).components().collect();
            return Ok(Self {
                address: OriginAddress::Unix(socket),
                path: String::new(),
            });
        }
        // A password or a signed query must not be repeated in a message.
        let name = if text.contains(['@', '?']) {
            "the origin".to_owned()
        } else {
            format!("{text:?}")
        };
        let scheme = text
            .split_once("://")
            .map(|(scheme, _)| scheme.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("http" | "https")) {
            return Err(format!("{name} must start with http://, https:// or unix:"));
        }
        let url = url::Url::parse(text).map_err(|error| format!("{name} is not a URL: {error}"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                "an origin URL takes no user or password; give them to `auth_header`".to_owned(),
            );
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err("an origin URL takes no query or fragment".to_owned());
        }
        let host = url.host_str().unwrap_or_default().parse();
        // A final dot stays in the address: it keeps the resolver from trying its search domains.
        let (Ok(HostPattern::Exact(_)), Some(address)) = (host, OriginAddress::of(&url)) else {
            return Err(format!("{name} has no usable host name"));
        };
        Ok(Self {
            address,
            path: url.path().trim_end_matches('/').to_owned(),
        })
    }
}

impl fmt::Display for OriginUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.address, self.path)
    }
}

written_as_text!(OriginUrl, { "type": "string", "title": "URL" });
