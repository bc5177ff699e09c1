//! The queues' own source, built on shuttle's locks and run under thousands of schedules.
//! A lost wake-up shows as a deadlock, which shuttle reports with the schedule that replays it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::sync::{self as primitives, Barrier, mpsc};
use shuttle::thread::{self, JoinHandle};
use shuttle::{Config, Runner};

#[allow(clippy::duplicate_mod, reason = "the same code on other locks")]
#[path = "queue.rs"]
mod queue;
use queue::{DoneQueue, PostError, TaskQueue};

const SCHEDULES: usize = 500;

struct Task {
    id: usize,
    work: Box<dyn FnMut() + Send>,
}

fn task(id: usize, work: impl FnMut() + Send + 'static) -> Task {
    let work = Box::new(work);
    Task { id, work }
}

/// An event loop with its pools. A channel stands in for the eventfd.
struct Worker {
    pools: Vec<Arc<TaskQueue<Task>>>,
    done: Arc<DoneQueue<Task>>,
    eventfd: mpsc::Receiver<()>,
    announcements: Arc<AtomicUsize>,
    threads: Vec<JoinHandle<()>>,
}

impl Worker {
    fn start(pools: &[(usize, usize)]) -> Worker {
        let (sender, eventfd) = mpsc::channel();
        let mut worker = Worker {
            pools: Vec::new(),
            done: Arc::new(DoneQueue::new()),
            eventfd,
            announcements: Arc::default(),
            threads: Vec::new(),
        };
        for &(threads, max_queue) in pools {
            let queue = Arc::new(TaskQueue::<Task>::new(threads, max_queue));
            for _ in 0..threads {
                let (queue, done, sender) = (queue.clone(), worker.done.clone(), sender.clone());
                let announcements = worker.announcements.clone();
                let announce = move || {
                    announcements.fetch_add(1, SeqCst);
                    sender.send(()).unwrap();
                };
                let serve = move || queue.serve(&done, |task| (task.work)(), announce);
                worker.threads.push(thread::spawn(serve));
            }
            worker.pools.push(queue);
        }
        worker
    }

    fn post(&self, pool: usize, task: Task) {
        assert_eq!(self.pools[pool].post(task), Ok(()));
    }

    /// Looks at the done queue only when told to, as the real loop does.
    fn completed(&self, count: usize) -> Vec<usize> {
        let (mut ids, mut batch) = (Vec::new(), Vec::new());
        while ids.len() < count {
            self.eventfd.recv().unwrap();
            self.done.swap(&mut batch);
            ids.extend(batch.drain(..).map(|task| task.id));
        }
        ids
    }

    /// Gives the number of eventfd writes.
    fn shut_down(self) -> usize {
        self.pools.iter().for_each(|pool| pool.close());
        self.threads.into_iter().for_each(|t| t.join().unwrap());
        assert!(self.pools.iter().all(|pool| pool.load() == (0, 0)));
        self.announcements.load(SeqCst)
    }
}

fn check(scenario: fn()) {
    let random = RandomScheduler::new_from_seed(1, SCHEDULES);
    Runner::new(random, Config::new()).run(scenario);
    let prioritised = PctScheduler::new_from_seed(1, 3, SCHEDULES);
    Runner::new(prioritised, Config::new()).run(scenario);
}

#[test]
fn every_task_of_two_pools_completes_once() {
    check(|| {
        let worker = Worker::start(&[(2, 8), (1, 8)]);
        (0..6).for_each(|id| worker.post(id % 2, task(id, || ())));
        let mut ids = worker.completed(6);
        let of_one_thread: Vec<_> = ids.iter().filter(|id| *id % 2 == 1).collect();
        assert_eq!(of_one_thread, [&1, &3, &5]);
        ids.sort();
        assert_eq!(ids, [0, 1, 2, 3, 4, 5]);
        worker.shut_down();
    });
}

#[test]
fn tasks_that_block_get_a_thread_each() {
    check(|| {
        let worker = Worker::start(&[(3, 0)]);
        let all_running = Arc::new(Barrier::new(3));
        for id in 0..3 {
            let all_running = all_running.clone();
            worker.post(0, task(id, move || _ = all_running.wait()));
        }
        worker.completed(3);
        worker.shut_down();
    });
}

#[test]
fn a_finished_task_is_announced_while_later_ones_block() {
    fn scenario<const THREADS: usize>() {
        let worker = Worker::start(&[(THREADS, 8)]);
        worker.post(0, task(0, || ()));
        let mut releases = Vec::new();
        for id in 1..4 {
            let (release, released) = mpsc::channel();
            worker.post(0, task(id, move || released.recv().unwrap()));
            releases.push(release);
        }
        assert_eq!(worker.completed(1), [0]);
        for (id, release) in (1..).zip(releases) {
            release.send(()).unwrap();
            assert_eq!(worker.completed(1), [id]);
        }
        worker.shut_down();
    }
    check(scenario::<1>);
    check(scenario::<2>);
    check(scenario::<3>);
}

#[test]
fn a_handler_finds_the_room_that_its_task_left() {
    check(|| {
        // The other pool's announcements let the loop see a task early.
        let worker = Worker::start(&[(1, 0), (1, 8)]);
        for round in 0..3 {
            worker.post(0, task(round, || ()));
            worker.post(1, task(9, || ()));
            while !worker.completed(1).contains(&round) {}
            assert!(worker.pools[0].has_room());
        }
        worker.shut_down();
    });
}

#[test]
fn a_full_pool_refuses_and_still_shuts_down_behind_its_work() {
    check(|| {
        let worker = Worker::start(&[(2, 1)]);
        let released = Arc::new(Barrier::new(3));
        for id in 0..2 {
            let released = released.clone();
            worker.post(0, task(id, move || _ = released.wait()));
        }
        worker.post(0, task(2, || ()));
        let post = || worker.pools[0].post(task(3, || ()));
        assert_eq!(post(), Err(PostError::Full { waiting: 1 }));
        worker.pools[0].close();
        assert_eq!(post(), Err(PostError::Closed));
        released.wait();
        assert_eq!(worker.completed(3).len(), 3);
        worker.shut_down();
    });
}

#[test]
fn one_eventfd_write_serves_a_whole_batch() {
    check(|| {
        let worker = Worker::start(&[(2, 8), (1, 8)]);
        (0..6).for_each(|id| worker.post(id % 2, task(id, || ())));
        assert_eq!(worker.shut_down(), 1);
    });
}
