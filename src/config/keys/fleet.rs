//! The keys of `[fleet]`.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use async_nats::ServerAddr;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Period;
use crate::config::secret::SecretSource;
use crate::config::text::{List, written_as_text};
use crate::config::units::timeout;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(in crate::config) struct FleetKeys {
    /// NATS servers with JetStream, as `nats://HOST[:PORT]` or `tls://HOST[:PORT]`. A purge on one node then reaches all.
    #[serde(skip_serializing_if = "List::is_empty")]
    pub nats: List<NatsUrl>,
    /// The stream that carries purges, the same on every node and tier of one fleet.
    pub stream: String,
    /// How many servers keep the stream, if larder is the one to create it.
    #[schemars(range(min = 1, max = 5))]
    pub replicas: usize,
    /// How long the stream keeps a purge, if larder is the one to create it. A node that is away for longer revalidates all that it holds.
    #[serde(with = "timeout")]
    #[schemars(with = "Period")]
    pub retention: Duration,
    /// A NATS user's name.
    pub user: Option<String>,
    /// That user's password or, with no `user`, a NATS token.
    pub password: Option<SecretSource>,
    /// A NATS `.creds` file, with a user's JWT and key.
    pub credentials_file: Option<PathBuf>,
    /// A PEM file with the certificate authorities to trust for NATS. By default, the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM file with a certificate and its key, for NATS servers that ask clients for one.
    pub client_certificate: Option<PathBuf>,
    /// How long a node goes on accepting after SIGTERM while `/readyz` says no, so that its balancer notices first.
    pub drain_delay: Period,
}

impl Default for FleetKeys {
    fn default() -> Self {
        Self {
            nats: List::default(),
            stream: "larder".to_owned(),
            replicas: 1,
            retention: Duration::from_secs(7 * 24 * 3600),
            user: None,
            password: None,
            credentials_file: None,
            ca_file: None,
            client_certificate: None,
            drain_delay: Period(Duration::from_secs(5)),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::config) struct NatsUrl(pub ServerAddr);

impl FromStr for NatsUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('@') {
            return Err("a NATS URL takes no credentials; use `user` and `password`".to_owned());
        }
        let address = text.parse::<ServerAddr>().ok();
        address
            .filter(|address| matches!(address.scheme(), "nats" | "tls") && !text.contains(','))
            .map(Self)
            .ok_or_else(|| {
                format!("{text:?} is not a NATS URL; write it like \"nats://10.0.0.5:4222\", and several as a list")
            })
    }
}

impl fmt::Display for NatsUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.clone().into_inner().fmt(formatter)
    }
}

written_as_text!(NatsUrl, { "type": "string", "title": "URL" });
