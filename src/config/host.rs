//! Host names with an optional leading wildcard.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use super::text::written_as_text;

/// `example.com`, or `*.example.com` for the names below it at any depth. Ports take no part.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum HostPattern {
    /// In lower case; an IPv6 address is in brackets.
    Exact(String),
    /// The suffix with its leading dot, in lower case.
    Below(String),
}

impl HostPattern {
    /// `host` may have a port, a final dot and any letter case.
    pub fn matches(&self, host: &str) -> bool {
        let host = bare_host(host).as_bytes();
        match self {
            Self::Exact(name) => host.eq_ignore_ascii_case(name.as_bytes()),
            Self::Below(suffix) => {
                host.len() > suffix.len()
                    && host[host.len() - suffix.len()..].eq_ignore_ascii_case(suffix.as_bytes())
            }
        }
    }
}

/// An authority without its port and final dot.
pub(super) fn bare_host(authority: &str) -> &str {
    let without_digits = authority.trim_end_matches(|c: char| c.is_ascii_digit());
    let host = without_digits.strip_suffix(':').unwrap_or(authority);
    host.strip_suffix('.').unwrap_or(host)
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let below = text.strip_prefix("*.");
        let name = below.unwrap_or(text);
        let name = name.strip_suffix('.').unwrap_or(name);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let is_label = |label: &str| !label.is_empty() && label.chars().all(is_plain);
        let host = match name.parse::<IpAddr>() {
            Ok(IpAddr::V6(address)) => Some(url::Host::Ipv6(address)),
            _ => url::Host::parse(name).ok(),
        };
        match (host, below) {
            (Some(url::Host::Domain(name)), Some(_)) if name.split('.').all(is_label) => {
                Ok(Self::Below(format!(".{name}")))
            }
            (Some(url::Host::Domain(name)), None) if name.split('.').all(is_label) => {
                Ok(Self::Exact(name))
            }
            (Some(address @ (url::Host::Ipv4(_) | url::Host::Ipv6(_))), None) => {
                Ok(Self::Exact(address.to_string()))
            }
            _ => Err(format!(
                "{text:?} is not a host name; write it as \"example.com\" or \"*.example.com\", with no scheme, port or path"
            )),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(name) => formatter.write_str(name),
            Self::Below(suffix) => write!(formatter, "*{suffix}"),
        }
    }
}

written_as_text!(HostPattern, { "type": "string", "title": "host" });

/// A host to which a mirror's links and redirects may lead: on ports 80 and 443, unless it names one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileHost {
    host: HostPattern,
    port: Option<u16>,
}

impl FileHost {
    pub fn matches(&self, url: &url::Url) -> bool {
        let port = url.port_or_known_default();
        matches!(url.scheme(), "http" | "https")
            && self.host.matches(url.host_str().unwrap_or_default())
            && self
                .port
                .map_or(matches!(port, Some(80 | 443)), |own| port == Some(own))
    }

    pub fn is_wildcard(&self) -> bool {
        matches!(self.host, HostPattern::Below(_))
    }

    /// What would list the host of `url`.
    pub fn name_of(url: &url::Url) -> String {
        url[url::Position::BeforeHost..url::Position::AfterPort].to_owned()
    }
}

impl FromStr for FileHost {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let with_port = text.rsplit_once(':').and_then(|(host, port)| {
            let is_whole_host = !host.contains(':') || host.ends_with(']');
            Some((host, Some(port.parse().ok().filter(|_| is_whole_host)?)))
        });
        let (host, port) = with_port.unwrap_or((text, None));
        let host = host.parse().map_err(|_| {
            format!("{text:?} is not a host; write it as \"example.com\", \"*.example.com\" or \"example.com:8443\", with no scheme or path")
        })?;
        Ok(Self { host, port })
    }
}

impl fmt::Display for FileHost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.host.fmt(formatter)?;
        self.port
            .map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

written_as_text!(FileHost, { "type": "string", "title": "host" });
