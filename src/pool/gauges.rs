//! The part of a pool that other threads can see.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::PoolSpec;
use super::queue::TaskQueue;
use super::task::Job;

/// One worker's pool, as the metrics read it.
pub struct PoolGauges {
    spec: PoolSpec,
    worker: usize,
    pub(super) queue: TaskQueue<Job>,
    tasks: AtomicU64,
    wait_nanoseconds: AtomicU64,
    run_nanoseconds: AtomicU64,
    overflows: AtomicU64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoolSnapshot {
    pub threads: usize,
    pub max_queue: usize,
    /// Tasks that wait for a thread.
    pub queued: usize,
    /// Threads that are running a task.
    pub busy: usize,
    /// Tasks completed.
    pub tasks: u64,
    /// The time that completed tasks spent in the queue, summed.
    pub wait_time: Duration,
    /// The time that completed tasks spent running, summed.
    pub run_time: Duration,
    /// Posts refused because the queue was full.
    pub overflows: u64,
}

impl PoolGauges {
    pub(super) fn new(worker: usize, spec: &PoolSpec) -> PoolGauges {
        PoolGauges {
            spec: spec.clone(),
            worker,
            queue: TaskQueue::new(spec.threads, spec.max_queue),
            tasks: AtomicU64::new(0),
            wait_nanoseconds: AtomicU64::new(0),
            run_nanoseconds: AtomicU64::new(0),
            overflows: AtomicU64::new(0),
        }
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn worker(&self) -> usize {
        self.worker
    }

    pub fn snapshot(&self) -> PoolSnapshot {
        let (queued, busy) = self.queue.load();
        PoolSnapshot {
            threads: self.spec.threads,
            max_queue: self.spec.max_queue,
            queued,
            busy,
            tasks: self.tasks.load(Relaxed),
            wait_time: Duration::from_nanos(self.wait_nanoseconds.load(Relaxed)),
            run_time: Duration::from_nanos(self.run_nanoseconds.load(Relaxed)),
            overflows: self.overflows.load(Relaxed),
        }
    }

    pub(super) fn count_completed(&self, job: &Job) {
        add(&self.tasks, 1);
        add(&self.wait_nanoseconds, job.waited.as_nanos() as u64);
        add(&self.run_nanoseconds, job.ran.as_nanos() as u64);
    }

    pub(super) fn count_overflow(&self) {
        add(&self.overflows, 1);
    }
}

/// Only the pool's event loop writes a counter, so it needs no locked instruction.
fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}
