//! The event loop's side of one pool: posting, and waiting for room.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::queue::PostError;
use super::task::Job;
use super::upcoming::UpcomingReads;
use super::{Aio, PoolGauges, PoolSnapshot, Task};

/// A pool that overflows does so thousands of times a second.
const OVERFLOW_LOG_INTERVAL: Duration = Duration::from_secs(1);

/// The pool holds all the tasks that it may, or has been shut down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("thread pool queue overflow")]
pub struct Overflow;

/// A handle to one of this worker's pools. Cheap to clone.
#[derive(Clone)]
pub struct Pool(Rc<Local>);

struct Local {
    shared: Arc<PoolGauges>,
    index: usize,
    aio: Aio,
    /// Shared by the worker's pools.
    next_id: Rc<Cell<u64>>,
    room: Notify,
    upcoming: Arc<UpcomingReads>,
    overflow_logged: Cell<Option<Instant>>,
}

impl Pool {
    pub(super) fn new(shared: PoolGauges, index: usize, aio: Aio, next_id: Rc<Cell<u64>>) -> Pool {
        Pool(Rc::new(Local {
            shared: Arc::new(shared),
            index,
            aio,
            next_id,
            room: Notify::new(),
            upcoming: Arc::default(),
            overflow_logged: Cell::new(None),
        }))
    }

    /// Queues `task` and returns its id. An accepted task is never cancelled.
    pub fn post(&self, task: Box<dyn Task>) -> Result<u64, Overflow> {
        let id = self.0.next_id.get();
        let posted = Instant::now();
        let job = Job {
            task,
            id,
            pool: self.0.index,
            posted,
            waited: Duration::ZERO,
            ran: Duration::ZERO,
            outcome: Ok(()),
        };
        match self.0.shared.queue.post(job) {
            Ok(()) => {
                self.0.next_id.set(id + 1);
                tracing::debug!("task #{id} added to thread pool \"{}\"", self.name());
                Ok(id)
            }
            Err(PostError::Full { waiting }) => {
                self.report_overflow(waiting, posted);
                Err(Overflow)
            }
            Err(PostError::Closed) => Err(Overflow),
        }
    }

    pub fn has_room(&self) -> bool {
        self.0.shared.queue.has_room()
    }

    /// Resolves when a post would be accepted. The caller sets the deadline.
    pub async fn room(&self) {
        while !self.has_room() {
            self.0.room.notified().await;
        }
    }

    pub fn snapshot(&self) -> PoolSnapshot {
        self.0.shared.snapshot()
    }

    pub fn aio(&self) -> Aio {
        self.0.aio
    }

    pub fn name(&self) -> &str {
        self.0.shared.name()
    }

    pub(super) fn shared(&self) -> &Arc<PoolGauges> {
        &self.0.shared
    }

    pub(super) fn upcoming(&self) -> &Arc<UpcomingReads> {
        &self.0.upcoming
    }

    pub(super) fn offer_room(&self) {
        self.0.room.notify_waiters();
    }

    fn report_overflow(&self, waiting: isize, now: Instant) {
        self.0.shared.count_overflow();
        let logged = self.0.overflow_logged.get();
        if logged.is_none_or(|then| now - then >= OVERFLOW_LOG_INTERVAL) {
            self.0.overflow_logged.set(Some(now));
            let name = self.name();
            tracing::error!("thread pool \"{name}\" queue overflow: {waiting} tasks waiting");
        }
    }
}
