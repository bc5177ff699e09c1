//! The keys of `[limits]`, which the daemon uses as they are.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::units::{Period, Size, head_size, timeout};
use crate::buffers::{DEFAULT_BUDGET, MIN_BUDGET, default_size};

pub(super) const HEADER_SIZE: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// The largest head. A larger request gets 431, and a larger response 502. Origins are always allowed the default size.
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
    /// Memory for bodies on their way between origins, the disk and clients, over all workers. When it is short, transfers slow down. By default 64MiB, or an eighth of the memory limit of the control group if that is less. At least 4MiB.
    #[serde(deserialize_with = "buffer_budget")]
    pub buffers: Option<Size>,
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

impl Limits {
    pub fn buffer_budget(&self) -> u64 {
        self.buffers
            .map_or_else(|| default_size(DEFAULT_BUDGET), |size| size.0)
    }
}

fn buffer_budget<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Size>, D::Error> {
    match Option::<Size>::deserialize(deserializer)? {
        Some(Size(size)) if size < MIN_BUDGET => {
            Err(Error::custom("this size must be at least 4MiB"))
        }
        Some(Size(size)) if size > 1 << 40 => Err(Error::custom("this size must be at most 1TiB")),
        size => Ok(size),
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            header_size: HEADER_SIZE,
            url_size: 16 << 10,
            connections: 65536,
            fills: 4096,
            buffers: None,
            header_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(75),
            client_timeout: Duration::from_secs(60),
            http2_streams: 128,
            http2_resets: 128,
            shutdown_timeout: Duration::from_secs(30),
        }
    }
}
