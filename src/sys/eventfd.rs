//! An eventfd by which any thread can wake an event loop.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::{EventfdFlags, eventfd};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub struct EventSender(Arc<OwnedFd>);

pub struct EventReceiver(AsyncFd<Arc<OwnedFd>>);

/// Registers a new eventfd with the current runtime.
pub fn event_channel() -> io::Result<(EventSender, EventReceiver)> {
    let file = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
    // SAFETY: the `AsyncFd` shares ownership of the descriptor, and nothing can replace it.
    let polled = unsafe { AsyncFd::register_with_interest(Arc::clone(&file), Interest::READABLE) };
    Ok((EventSender(file), EventReceiver(polled?)))
}

impl EventSender {
    pub fn notify(&self) -> io::Result<()> {
        rustix::io::write(&self.0, &1u64.to_ne_bytes())?;
        Ok(())
    }
}

impl EventReceiver {
    /// Waits for a notification since the last wait returned.
    ///
    /// The eventfd is never read. It is polled edge-triggered, every write is an edge, and its
    /// 64-bit counter outlasts the process.
    pub async fn notified(&self) -> io::Result<()> {
        self.0.readable().await?.clear_ready();
        Ok(())
    }
}
