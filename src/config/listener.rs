//! Where clients connect, and the certificates that they are shown.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::written_as_text;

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
        let ListenAddress(address) = words.next().unwrap_or_default().parse()?;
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
pub(super) struct ListenAddress(pub SocketAddr);

impl FromStr for ListenAddress {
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

impl fmt::Display for ListenAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

written_as_text!(ListenAddress, { "type": "string", "title": "address" });

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Certificate {
    /// A PEM file with the certificate, then its intermediates.
    pub chain: PathBuf,
    /// A PEM file with its private key.
    pub key: PathBuf,
}
