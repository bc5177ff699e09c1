//! The bound on connections to one origin, over all workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

/// The right to hold one connection, busy or idle.
pub type Permit = OwnedSemaphorePermit;

pub struct Cap {
    pub limit: usize,
    permits: Arc<Semaphore>,
    waiting: AtomicUsize,
    /// Tells every worker that a request waits for a permit, so that it closes idle connections.
    demand: watch::Sender<()>,
}

impl Cap {
    pub fn new(limit: usize) -> Arc<Cap> {
        Arc::new(Cap {
            limit,
            permits: Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS))),
            waiting: AtomicUsize::new(0),
            demand: watch::Sender::new(()),
        })
    }

    pub fn try_permit(&self) -> Option<Permit> {
        self.permits.clone().try_acquire_owned().ok()
    }

    /// First come, first served. The caller adds the deadline.
    pub async fn permit(&self) -> Permit {
        self.waiting.fetch_add(1, Ordering::SeqCst);
        let _waiting = Waiting(self);
        self.demand.send_replace(());
        let permit = self.permits.clone().acquire_owned().await;
        permit.expect("the semaphore is never closed")
    }

    pub fn waiting(&self) -> usize {
        self.waiting.load(Ordering::SeqCst)
    }

    pub fn demand(&self) -> watch::Receiver<()> {
        self.demand.subscribe()
    }
}

struct Waiting<'a>(&'a Cap);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::SeqCst);
    }
}
