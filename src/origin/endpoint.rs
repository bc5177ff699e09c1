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

const FIRST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);

#[derive(PartialEq)]
pub enum Place {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub struct Endpoint {
    pub place: Place,
    down: AtomicBool,
    rest: Mutex<Rest>,
}

/// How long a failed endpoint is passed over.
struct Rest {
    length: Duration,
    until: Instant,
}

impl Endpoint {
    pub fn new(place: Place) -> Arc<Endpoint> {
        Arc::new(Endpoint {
            place,
            down: AtomicBool::new(false),
            rest: Mutex::new(Rest {
                length: FIRST_REST,
                until: Instant::now(),
            }),
        })
    }

    pub fn is_resting(&self) -> bool {
        self.down.load(Relaxed) && Instant::now() < self.rest.lock().until
    }

    /// May this request try it? After a rest only one may, and the next rest is twice as long.
    pub fn admits(&self) -> bool {
        if !self.down.load(Relaxed) {
            return true;
        }
        let (mut rest, now) = (self.rest.lock(), Instant::now());
        let is_over = now >= rest.until;
        if is_over {
            rest.length = (rest.length * 2).min(LONGEST_REST);
            rest.until = now + rest.length;
        }
        is_over
    }

    pub fn failed(&self, error: &OriginError) {
        let mut rest = self.rest.lock();
        if !self.down.swap(true, Relaxed) {
            rest.length = FIRST_REST;
            limited_log::warn(format_args!("origin address {self} is failing: {error}"));
        }
        rest.until = Instant::now() + rest.length;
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
        match &self.place {
            Place::Tcp(address) => address.fmt(f),
            Place::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}
