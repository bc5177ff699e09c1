//! One socket address of an origin, and what requests have shown of its health.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::OriginError;
use crate::limited_log;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(PartialEq)]
pub enum SocketAddress {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub struct Endpoint {
    pub socket_address: SocketAddress,
    down: AtomicBool,
    backoff: Mutex<Backoff>,
}

/// How long a failed endpoint is passed over.
struct Backoff {
    length: Duration,
    until: Instant,
}

impl Endpoint {
    pub fn new(socket_address: SocketAddress) -> Arc<Endpoint> {
        Arc::new(Endpoint {
            socket_address,
            down: AtomicBool::new(false),
            backoff: Mutex::new(Backoff {
                length: FIRST_BACKOFF,
                until: Instant::now(),
            }),
        })
    }

    pub fn is_backing_off(&self) -> bool {
        self.down.load(Relaxed) && Instant::now() < self.backoff.lock().until
    }

    /// Whether this request may try it. When a backoff ends only one may, and the next backoff is
    /// twice as long.
    pub fn admits(&self) -> bool {
        if !self.down.load(Relaxed) {
            return true;
        }
        let (mut backoff, now) = (self.backoff.lock(), Instant::now());
        let is_over = now >= backoff.until;
        if is_over {
            backoff.length = (backoff.length * 2).min(LONGEST_BACKOFF);
            backoff.until = now + backoff.length;
        }
        is_over
    }

    pub fn failed(&self, error: &OriginError) {
        let mut backoff = self.backoff.lock();
        if !self.down.swap(true, Relaxed) {
            backoff.length = FIRST_BACKOFF;
            limited_log::warn(format_args!("origin address {self} is failing: {error}"));
        }
        backoff.until = Instant::now() + backoff.length;
    }

    pub fn answered(&self) {
        // The load keeps the usual case free of shared writes.
        if self.down.load(Relaxed) && self.down.swap(false, Relaxed) {
            limited_log::info(format_args!("origin address {self} answers again"));
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.socket_address {
            SocketAddress::Tcp(address) => address.fmt(f),
            SocketAddress::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}
