//! How finished tasks return: the worker's done queue, its eventfd, and the loop that runs the handlers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Pool;
use super::queue::DoneQueue;
use super::task::Job;
use crate::sys::{EventReceiver, EventSender};

/// Shared by a worker and the threads of all its pools.
pub struct Completions {
    pub done: DoneQueue<Job>,
    eventfd: EventSender,
    live_threads: AtomicUsize,
}

impl Completions {
    pub fn new(eventfd: EventSender, threads: usize) -> Arc<Completions> {
        Arc::new(Completions {
            done: DoneQueue::new(),
            eventfd,
            live_threads: AtomicUsize::new(threads),
        })
    }

    /// Wakes the event loop.
    pub fn announce(&self) {
        if let Err(error) = self.eventfd.notify() {
            tracing::error!("cannot write to the thread pool's eventfd: {error}");
        }
    }

    pub fn thread_exited(&self) {
        if self.live_threads.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.announce();
        }
    }

    /// The event loop's part: runs completion handlers until every pool thread has exited.
    pub async fn handle(self: Arc<Self>, eventfd: EventReceiver, pools: Vec<Pool>) {
        let mut batch = Vec::new();
        let mut is_last = false;
        while !is_last && eventfd.notified().await.is_ok() {
            is_last = self.live_threads.load(Ordering::Acquire) == 0;
            self.done.swap(&mut batch);
            for job in batch.drain(..) {
                let pool = &pools[job.pool];
                complete(job, pool);
            }
            pools.iter().for_each(Pool::offer_room);
        }
    }
}

fn complete(job: Job, pool: &Pool) {
    let id = job.id;
    pool.shared().count_completed(&job);
    tracing::debug!("run completion handler for task #{id}");
    // One bad handler must not strand every other task of the worker.
    if catch_unwind(AssertUnwindSafe(|| job.task.complete(job.outcome, pool))).is_err() {
        tracing::error!("the completion handler of task #{id} panicked");
    }
}
