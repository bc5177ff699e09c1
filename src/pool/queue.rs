//! The two queues between an event loop and its pool threads. All their locking is here.
//!
//! A wake-up costs more than a read from the page cache, so both directions ration them:
//!
//! - At most one thread of a pool is being woken at a time. A thread that leaves work behind in
//!   the queue wakes the next, so tasks that block still get a thread each, while a burst of
//!   quick ones is run by one.
//! - The event loop is told only when the done queue stops being empty. If a thread is being
//!   woken, the telling is left to it or to whoever first runs out of work. A burst is then
//!   announced once, and never waits behind a task that blocks.

use std::collections::VecDeque;
use std::mem;
use std::sync::PoisonError;

use super::primitives::{Condvar, Mutex, MutexGuard};

/// One pool's tasks, first in, first out.
pub struct TaskQueue<T> {
    state: Mutex<QueueState<T>>,
    posted: Condvar,
    threads: usize,
    max_queue: isize,
}

struct QueueState<T> {
    entries: VecDeque<Queued<T>>,
    /// Up by one at a post, down by one when a thread becomes ready. Rests at minus `threads`.
    waiting: isize,
    /// Threads that have a task.
    busy: usize,
    /// Threads that wait on the condition variable.
    sleeping: usize,
    /// One of them has been signalled and has yet to look at the queue.
    waking: bool,
    /// The done queue has tasks of which the event loop has not been told.
    unannounced: bool,
    closed: bool,
}

enum Queued<T> {
    Task(T),
    Exit,
}

#[derive(Debug, PartialEq, Eq)]
pub enum PostError {
    Full { waiting: isize },
    Closed,
}

impl<T> TaskQueue<T> {
    /// The threads count as ready from the start, so an early post is not refused.
    pub fn new(threads: usize, max_queue: usize) -> TaskQueue<T> {
        TaskQueue {
            state: Mutex::new(QueueState {
                entries: VecDeque::new(),
                waiting: 0isize.saturating_sub_unsigned(threads),
                busy: 0,
                sleeping: 0,
                waking: false,
                unannounced: false,
                closed: false,
            }),
            posted: Condvar::new(),
            threads,
            max_queue: max_queue.try_into().unwrap_or(isize::MAX),
        }
    }

    pub fn post(&self, task: T) -> Result<(), PostError> {
        let mut state = lock(&self.state);
        self.admit(&state)?;
        state.entries.push_back(Queued::Task(task));
        state.waiting += 1;
        self.unlock_and_wake(state);
        Ok(())
    }

    pub fn has_room(&self) -> bool {
        self.admit(&lock(&self.state)).is_ok()
    }

    /// Refuses further posts and queues one exit a thread behind the work, however full.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        if !mem::replace(&mut state.closed, true) {
            state
                .entries
                .extend((0..self.threads).map(|_| Queued::Exit));
            self.unlock_and_wake(state);
        }
    }

    /// The number of tasks that wait for a thread, and of those that have one.
    pub fn load(&self) -> (usize, usize) {
        let state = lock(&self.state);
        let unfinished = self.threads.saturating_add_signed(state.waiting);
        (unfinished - state.busy, state.busy)
    }

    /// A pool thread's main loop: runs tasks and moves them to `done` until it meets an exit.
    /// `announce` wakes the event loop.
    pub fn serve(&self, done: &DoneQueue<T>, mut run: impl FnMut(&mut T), announce: impl Fn()) {
        let mut state = lock(&self.state);
        while let Queued::Task(mut task) = self.take(state, &announce) {
            run(&mut task);
            state = lock(&self.state);
            // Under one lock, so that a completion handler finds the room that its task left.
            state.waiting -= 1;
            state.busy -= 1;
            state.unannounced |= done.push(task);
        }
    }

    fn take<'a>(
        &'a self,
        mut state: MutexGuard<'a, QueueState<T>>,
        announce: &impl Fn(),
    ) -> Queued<T> {
        loop {
            if let Some(entry) = state.entries.pop_front() {
                state.busy += usize::from(matches!(entry, Queued::Task(_)));
                let must_announce = !state.waking && mem::take(&mut state.unannounced);
                self.unlock_and_wake(state);
                if must_announce {
                    announce();
                }
                return entry;
            }
            if mem::take(&mut state.unannounced) {
                drop(state);
                announce();
                state = lock(&self.state);
                continue;
            }
            state.sleeping += 1;
            let woken = self.posted.wait(state);
            state = woken.unwrap_or_else(PoisonError::into_inner);
            state.sleeping -= 1;
            state.waking = false;
        }
    }

    fn admit(&self, state: &QueueState<T>) -> Result<(), PostError> {
        match state.waiting {
            _ if state.closed => Err(PostError::Closed),
            waiting if waiting >= self.max_queue => Err(PostError::Full { waiting }),
            _ => Ok(()),
        }
    }

    /// Signals after unlocking, or the woken thread would at once block on the lock.
    fn unlock_and_wake(&self, mut state: MutexGuard<QueueState<T>>) {
        let wake = !state.entries.is_empty() && state.sleeping > 0 && !state.waking;
        state.waking |= wake;
        drop(state);
        if wake {
            self.posted.notify_one();
        }
    }
}

/// The finished tasks of all a worker's pools, in the order in which they finished.
pub struct DoneQueue<T>(Mutex<Vec<T>>);

impl<T> DoneQueue<T> {
    pub fn new() -> DoneQueue<T> {
        DoneQueue(Mutex::new(Vec::new()))
    }

    /// Takes the whole queue in exchange for an empty vector, whose allocation is used again.
    pub fn swap(&self, empty: &mut Vec<T>) {
        mem::swap(&mut *lock(&self.0), empty);
    }

    /// Whether the task is the first of a batch.
    fn push(&self, task: T) -> bool {
        let mut tasks = lock(&self.0);
        tasks.push(task);
        tasks.len() == 1
    }
}

/// No task runs under these locks, so there is nothing for poisoning to protect.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
