//! The side that faces clients: listeners, certificates, limits and the access log.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::written_as_text;
use super::units::{Period, Size, head_size, timeout};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener {
    pub address: SocketAddr,
    pub tls: bool,
    pub proxy_protocol: bool,
}

impl FromStr for Listener {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut words = text.split_whitespace();
        let Address(address) = words.next().unwrap_or_default().parse()?;
        let mut listener = Self {
            address,
            tls: false,
            proxy_protocol: false,
        };
        for word in words {
            match word.to_ascii_lowercase().as_str() {
                "tls" | "ssl" => listener.tls = true,
                "proxy_protocol" => listener.proxy_protocol = true,
                _ => {
                    return Err(format!(
                        "only `tls` and `proxy_protocol` may follow the address, not {word:?}"
                    ));
                }
            }
        }
        Ok(listener)
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tls = if self.tls { " tls" } else { "" };
        let proxy_protocol = if self.proxy_protocol {
            " proxy_protocol"
        } else {
            ""
        };
        write!(formatter, "{}{tls}{proxy_protocol}", self.address)
    }
}

written_as_text!(Listener, { "type": "string", "title": "address" });

/// An IP address and a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address(pub SocketAddr);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = match text.split_once(':') {
            Some(("" | "*", port)) => format!("0.0.0.0:{port}").parse(),
            Some(("localhost", port)) => format!("127.0.0.1:{port}").parse(),
            _ => text.parse(),
        };
        parsed.map(Self).map_err(|_| {
            format!("{text:?} is not an IP address and port; write it like \"127.0.0.1:8080\", \"0.0.0.0:80\" or \"[::]:80\"")
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

written_as_text!(Address, { "type": "string", "title": "address" });

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Certificate {
    /// A PEM file with the certificate, then its intermediates.
    pub chain: PathBuf,
    /// A PEM file with its private key.
    pub key: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// The largest request head. A larger one gets 431.
    #[serde(with = "head_size")]
    #[schemars(with = "Size")]
    pub header_size: usize,
    /// The longest path and query. A longer one gets 414.
    #[serde(with = "head_size")]
    #[schemars(with = "Size")]
    pub url_size: usize,
    /// Client connections open at once, over all workers. Further ones get 503.
    #[schemars(range(min = 1, max = 100_000_000))]
    pub connections: usize,
    /// Responses being stored at once, over all workers. Further ones are served and not stored.
    #[schemars(range(min = 1, max = 100_000_000))]
    pub fills: usize,
    /// How long a client may take over its handshake and a request's head.
    #[serde(with = "timeout")]
    #[schemars(with = "Period")]
    pub header_timeout: Duration,
    /// How long a connection stays open between requests.
    #[serde(with = "timeout")]
    #[schemars(with = "Period")]
    pub idle_timeout: Duration,
    /// How long a client may go without sending or taking any of a body.
    #[serde(with = "timeout")]
    #[schemars(with = "Period")]
    pub client_timeout: Duration,
    /// Requests open at once on one HTTP/2 connection.
    #[schemars(range(min = 1, max = 100_000))]
    pub http2_streams: u32,
    /// Requests that an HTTP/2 client may open and reset before they are read. More close its connection.
    #[schemars(range(min = 1, max = 100_000))]
    pub http2_resets: usize,
    /// How long responses under way may take to finish after SIGTERM.
    #[serde(with = "timeout")]
    #[schemars(with = "Period")]
    pub shutdown_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            header_size: 64 << 10,
            url_size: 16 << 10,
            connections: 65536,
            fills: 4096,
            header_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(75),
            client_timeout: Duration::from_secs(60),
            http2_streams: 128,
            http2_resets: 128,
            shutdown_timeout: Duration::from_secs(30),
        }
    }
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Combined,
    Json,
}
