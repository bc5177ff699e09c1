//! Brings a body into the page cache after its second use, while the disk has nothing else to do.
//!
//! The miss was its first use. The second is a direct read, since filling the page cache on the way
//! would slow it several times over. Without this, the third would be the one to pay for that.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::file::BodyFile;
use super::reader::PooledFile;
use crate::buffers::{LARGE, share_of_memory};
use crate::pool::{Pool, ReadMode};

/// A pool that has done nothing for this long is idle.
const QUIET: Duration = Duration::from_millis(50);
/// For the pool to become idle, or for one read.
const DEADLINE: Duration = Duration::from_secs(5);
/// On one worker.
const MOST_AT_ONCE: usize = 8;

thread_local! {
    static RUNNING: Cell<usize> = const { Cell::new(0) };
}

/// For bytes that a client has just been sent from direct reads.
pub(super) fn start(PooledFile { file, pool }: &PooledFile, range: Range<u64>) {
    let is_worth_it = file.stored.was_streamed.load(Relaxed)
        && range.end - range.start <= share_of_memory()
        && file.view.get().is_some();
    if is_worth_it && RUNNING.get() < MOST_AT_ONCE {
        RUNNING.set(RUNNING.get() + 1);
        let (file, pool) = (Arc::downgrade(file), pool.clone());
        tokio::task::spawn_local(async move {
            if load(file, pool, range.clone()).await.is_some() {
                tracing::debug!("preloaded bytes {range:?} of a body");
            }
            RUNNING.set(RUNNING.get() - 1);
        });
    }
}

/// One read at a time. `None` if it gave up.
async fn load(file: Weak<BodyFile>, pool: Pool, mut rest: Range<u64>) -> Option<()> {
    // The pool's count of tasks, if it has run none but ours.
    let mut expected = None;
    while !rest.is_empty() {
        let tasks = match tasks_if_idle(&pool) {
            Some(tasks) if Some(tasks) == expected => tasks,
            _ => timeout(DEADLINE, until_idle(&pool)).await.ok()?,
        };
        let file = (file.upgrade()).filter(|it| it.is_live() && !it.buffers.is_tight())?;
        let limit = rest.end - rest.start;
        if file.mode_for(rest.start, limit)? == ReadMode::Resident {
            (rest.start, expected) = (rest.start + LARGE as u64, Some(tasks));
            tokio::task::yield_now().await;
            continue;
        }
        let pool = pool.clone();
        let source = PooledFile { file, pool };
        let checked = timeout(DEADLINE, source.check(rest.start, limit)).await;
        (rest.start, expected) = (checked.ok()?.ok()?, Some(tasks + 1));
    }
    Some(())
}

fn tasks_if_idle(pool: &Pool) -> Option<u64> {
    let load = pool.snapshot();
    (load.queued + load.busy == 0).then_some(load.tasks)
}

async fn until_idle(pool: &Pool) -> u64 {
    loop {
        let before = tasks_if_idle(pool);
        sleep(QUIET).await;
        if let Some(tasks) = before.filter(|_| before == tasks_if_idle(pool)) {
            return tasks;
        }
    }
}
