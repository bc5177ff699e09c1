//! The daemon's own log, written to standard error from a thread.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::spool::Spool;

static DROPPED: AtomicU64 = AtomicU64::new(0);

pub(super) fn dropped() -> u64 {
    DROPPED.load(Ordering::Relaxed)
}

/// Writes out what is pending when dropped.
#[must_use]
pub struct Guard(Arc<Spool>);

impl Drop for Guard {
    fn drop(&mut self) {
        crate::limited_log::flush();
        self.0.close();
    }
}

/// Installs the process's subscriber. Fails if it has one, or if no thread can be started.
pub fn init(level: Level) -> io::Result<Guard> {
    let spool = Spool::start("log", io::stderr(), &DROPPED)?;
    let guard = Guard(spool.clone());
    // Libraries stay at warnings: their debug output holds whole headers, secrets included.
    let targets = Targets::new()
        .with_default(level.min(Level::WARN))
        .with_target("larder", level);
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(move || EventWriter(spool.clone()))
        .finish();
    tracing::subscriber::set_global_default(subscriber.with(targets)).map_err(io::Error::other)?;
    Ok(guard)
}

/// The subscriber writes each event in one call.
struct EventWriter(Arc<Spool>);

impl Write for EventWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
