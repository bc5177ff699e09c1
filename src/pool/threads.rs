//! The pool threads, and the watch for one that is stuck.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::completion::Completions;
use super::task::Job;
use super::{Panicked, PoolGauges};
use crate::sys;

/// Tasks are a system call and a checksum. This leaves room for printing a panic's backtrace.
const STACK_SIZE: usize = 256 << 10;
const SLOW_TASK: Duration = Duration::from_secs(60);
const WATCH_INTERVAL: Duration = Duration::from_secs(5);

pub struct PoolThread {
    pool: Arc<PoolGauges>,
    /// The id and start of the running task, until it ends or has been reported as slow.
    running: Mutex<Option<(u64, Instant)>>,
}

impl PoolThread {
    pub fn spawn(pool: &Arc<PoolGauges>, completions: &Arc<Completions>) -> io::Result<Arc<Self>> {
        let thread = Arc::new(PoolThread {
            pool: Arc::clone(pool),
            running: Mutex::new(None),
        });
        let (own, completions) = (Arc::clone(&thread), Arc::clone(completions));
        std::thread::Builder::new()
            .name(format!(
                "pool-{}-{}",
                pool.worker(),
                pool.name().escape_debug()
            ))
            .stack_size(STACK_SIZE)
            .spawn(move || own.serve(&completions))?;
        Ok(thread)
    }

    fn serve(&self, completions: &Completions) {
        sys::block_signals();
        if let Err(error) = sys::schedule_as_batch() {
            // A sandbox may forbid it. Posts are then dearer, and nothing else changes.
            tracing::debug!("cannot give a pool thread SCHED_BATCH: {error}");
        }
        let (queue, done) = (&self.pool.queue, &completions.done);
        queue.serve(done, |job| self.run(job), || completions.announce());
        completions.thread_exited();
    }

    fn run(&self, job: &mut Job) {
        let (id, name) = (job.id, self.pool.name());
        tracing::debug!("run task #{id} in thread pool \"{name}\"");
        let started = Instant::now();
        *self.running.lock() = Some((id, started));
        job.outcome = catch_unwind(AssertUnwindSafe(|| job.task.run())).map_err(Panicked::from);
        *self.running.lock() = None;
        job.waited = started - job.posted;
        job.ran = started.elapsed();
        tracing::debug!("complete task #{id} in thread pool \"{name}\"");
    }

    /// Describes the running task, once, if it has been running for too long at `now`.
    fn slow_task(&self, now: Instant) -> Option<String> {
        let is_slow = |(_, started): &mut (u64, Instant)| now - *started >= SLOW_TASK;
        let (id, started) = self.running.lock().take_if(is_slow)?;
        let (name, seconds) = (self.pool.name(), (now - started).as_secs());
        Some(format!(
            "task #{id} in thread pool \"{name}\" has run for {seconds} s"
        ))
    }
}

/// One timer for all of a worker's threads, where nginx sets one a task.
pub async fn watch(threads: Vec<Arc<PoolThread>>) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let now = Instant::now();
        for report in threads.iter().filter_map(|thread| thread.slow_task(now)) {
            tracing::warn!("{report}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pool::PoolSpec;

    #[test]
    fn a_task_is_reported_once_when_it_has_run_for_a_minute() {
        let started = Instant::now();
        let thread = PoolThread {
            pool: Arc::new(PoolGauges::new(0, &PoolSpec::default())),
            running: Mutex::new(Some((7, started))),
        };
        let after = |seconds| thread.slow_task(started + Duration::from_secs(seconds));
        assert_eq!(after(59), None);
        let report = "task #7 in thread pool \"default\" has run for 61 s";
        assert_eq!(after(61).as_deref(), Some(report));
        assert_eq!(after(66), None);
    }
}
