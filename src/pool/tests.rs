//! The pools on real threads and a real event loop.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::thread::{self, ThreadId};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::LocalRuntime;
use tokio::sync::oneshot;

use super::*;

const DEADLINE: Duration = Duration::from_secs(30);

fn spec(name: &str, threads: usize, max_queue: usize) -> PoolSpec {
    let name = name.to_owned();
    PoolSpec {
        name,
        threads,
        max_queue,
    }
}

fn on_worker(test: impl Future<Output = ()>) {
    let limited = async { tokio::time::timeout(DEADLINE, test).await };
    LocalRuntime::new().unwrap().block_on(limited).unwrap();
}

fn start(threads: usize, max_queue: usize, aio: Aio) -> (Pools, Pool) {
    let pools = Pools::start(0, &[spec(DEFAULT_POOL, threads, max_queue)], aio).unwrap();
    let pool = pools.get(DEFAULT_POOL).unwrap();
    (pools, pool)
}

/// Posts a task that blocks until the sender is dropped.
fn block(pool: &Pool) -> (mpsc::Sender<()>, Pending<()>) {
    let (release, released) = mpsc::channel();
    let work = move || {
        let _ = released.recv();
        Ok(())
    };
    (release, pool.run(work).unwrap())
}

#[test]
fn the_default_pool_exists_unless_declared_and_a_pool_needs_a_thread() {
    on_worker(async {
        let pools = Pools::start(3, &[spec("slow", 1, 0)], Aio::Auto).unwrap();
        let default = pools.gauges()[1].snapshot();
        assert_eq!((default.threads, default.max_queue), (32, 65536));
        assert!(pools.get("slow").is_some() && pools.get("other").is_none());
        assert_eq!(start(2, 5, Aio::Auto).0.gauges().len(), 1);
        let error = Pools::start(0, &[spec("none", 0, 0)], Aio::Auto)
            .err()
            .unwrap();
        assert!(
            error
                .to_string()
                .contains("\"none\": it needs at least one thread")
        );
    });
}

#[test]
fn a_pool_holds_threads_plus_max_queue_tasks_and_recovers() {
    for (threads, max_queue) in [(1, 0), (3, 0), (2, 5)] {
        on_worker(async {
            let (pools, pool) = start(threads, max_queue, Aio::Auto);
            let mut held: Vec<_> = (0..threads + max_queue).map(|_| block(&pool)).collect();
            assert_eq!(pool.run(|| Ok(())).err(), Some(Overflow));
            assert!(pool.room().now_or_never().is_none());
            let gauges = &pools.gauges()[0];
            while gauges.snapshot().busy < threads {
                tokio::task::yield_now().await;
            }
            let full = gauges.snapshot();
            assert_eq!((full.queued, full.overflows, full.tasks), (max_queue, 1, 0));

            tokio::join!(pool.room(), async { drop(held.remove(0)) });
            let accepted = pool.run(|| Ok(7)).unwrap();
            drop(held);
            assert_eq!(accepted.await.unwrap(), 7);
            pools.shutdown().await;
            let end = gauges.snapshot();
            assert_eq!((end.busy, end.tasks), (0, (threads + max_queue + 1) as u64));
            assert!(!end.run_time.is_zero() && !end.wait_time.is_zero());
        });
    }
}

#[test]
fn a_stalled_pool_does_not_hold_up_another() {
    on_worker(async {
        let pools = Pools::start(0, &[spec("slow", 1, 0)], Aio::Auto).unwrap();
        let _held = block(&pools.get("slow").unwrap());
        let other = pools.get(DEFAULT_POOL).unwrap().run(|| Ok(1));
        assert_eq!(other.unwrap().await.unwrap(), 1);
    });
}

/// Posts itself again from its handler, and notes where each step ran.
struct Relay {
    laps: usize,
    steps: Vec<ThreadId>,
    finish: oneshot::Sender<Vec<ThreadId>>,
}

fn relay(laps: usize) -> (Box<Relay>, oneshot::Receiver<Vec<ThreadId>>) {
    let ((finish, finished), steps) = (oneshot::channel(), Vec::new());
    (
        Box::new(Relay {
            laps,
            steps,
            finish,
        }),
        finished,
    )
}

impl Task for Relay {
    fn run(&mut self) {
        self.steps.push(thread::current().id());
    }

    fn complete(mut self: Box<Self>, _: Result<(), Panicked>, pool: &Pool) {
        self.steps.push(thread::current().id());
        self.laps -= 1;
        match self.laps {
            0 => self.finish.send(self.steps).unwrap(),
            _ => _ = pool.post(self).unwrap(),
        }
    }
}

#[test]
fn a_handler_runs_on_the_event_loop_and_may_post_its_task_again() {
    on_worker(async {
        let (_pools, pool) = start(1, 0, Aio::Auto);
        let (task, finished) = relay(100);
        pool.post(task).unwrap();
        let steps = finished.await.unwrap();
        let on_loop = steps.iter().map(|id| *id == thread::current().id());
        assert_eq!(on_loop.collect::<Vec<_>>(), [false, true].repeat(100));
    });
}

#[test]
fn only_accepted_posts_take_the_workers_next_id() {
    on_worker(async {
        let pools = Pools::start(0, &[spec("slow", 1, 0)], Aio::Auto).unwrap();
        let (slow, default) = (pools.get("slow").unwrap(), pools.get(DEFAULT_POOL).unwrap());
        let (first, _finished) = relay(1);
        assert_eq!(default.post(first), Ok(1));
        let _held = block(&slow);
        assert_eq!(slow.post(relay(1).0), Err(Overflow));
        let (third, _finished) = relay(1);
        assert_eq!(default.post(third), Ok(3));
    });
}

#[test]
fn a_panic_in_a_task_or_a_handler_costs_no_thread_and_no_other_task() {
    on_worker(async {
        let (_pools, pool) = start(1, 8, Aio::Auto);
        // With nobody to finish to, this one's handler panics.
        pool.post(relay(1).0).unwrap();
        let panicking = pool.run::<()>(|| panic!("sector {} is gone", thread::panicking() as u8));
        let after = pool.run(|| Ok(2));
        let error = panicking.unwrap().await.unwrap_err();
        assert_eq!(
            error.to_string(),
            "a thread pool task panicked: sector 0 is gone"
        );
        assert_eq!(after.unwrap().await.unwrap(), 2);
    });
}

#[test]
fn shutdown_with_a_full_queue_runs_even_abandoned_tasks_in_order() {
    on_worker(async {
        let (pools, pool) = start(1, 5, Aio::Auto);
        let (release, first) = block(&pool);
        let (note, notes) = mpsc::channel();
        for index in 0..5 {
            let note = note.clone();
            drop(
                pool.run(move || note.send(index).map_err(io::Error::other))
                    .unwrap(),
            );
        }
        tokio::join!(biased; pools.shutdown(), async { drop(release) });
        assert!(first.now_or_never().unwrap().is_ok());
        assert_eq!(notes.try_iter().collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
        assert_eq!(pool.run(|| Ok(())).err(), Some(Overflow));
    });
}

#[test]
fn pool_threads_block_all_signals_but_faults_and_do_not_pre_empt() {
    on_worker(async {
        let (_pools, pool) = start(1, 8, Aio::Auto);
        let read = |name| pool.run(move || std::fs::read_to_string(name)).unwrap();
        let status = read("/proc/thread-self/status").await.unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:"));
        let mask = u64::from_str_radix(mask.unwrap().trim(), 16).unwrap();
        let open: Vec<i32> = (1..32)
            .filter(|signal| mask >> (signal - 1) & 1 == 0)
            .collect();
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP};
        assert_eq!(open, [SIGILL, SIGBUS, SIGFPE, SIGKILL, SIGSEGV, SIGSTOP]);
        let stat = read("/proc/thread-self/stat").await.unwrap();
        let policy = stat.split(' ').nth(40).unwrap();
        assert_eq!(policy, libc::SCHED_BATCH.to_string());
    });
}

/// A file whose residence is the test's to decide.
struct Digits {
    file: File,
    is_resident: bool,
}

fn digits(is_resident: bool) -> Arc<Digits> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(b"0123456789").unwrap();
    Arc::new(Digits { file, is_resident })
}

impl CacheFile for Digits {
    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.file.read_at(offset, length, buffer)
    }

    fn read_resident(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> bool {
        self.is_resident && self.read_at(offset, length, buffer).is_ok()
    }

    fn read_parts(
        &self,
        offset: u64,
        length: usize,
        parts: &mut [&mut [u8]],
        mode: ReadMode,
    ) -> io::Result<()> {
        self.file.read_parts(offset, length, parts, mode)
    }
}

#[test]
fn only_resident_bytes_under_aio_auto_are_read_inline() {
    for (aio, is_resident, path) in [
        (Aio::Auto, true, ReadPath::Inline),
        (Aio::Auto, false, ReadPath::Pool),
        (Aio::Threads, true, ReadPath::Pool),
    ] {
        on_worker(async {
            let ((_pools, pool), file) = (start(1, 0, aio), digits(is_resident));
            let inspect = |bytes: &bytes::Bytes| (bytes.as_ptr().addr(), thread::current().id());
            let read = file_cache_aio_read(&pool, &file, 2, OnHeap::new(5), inspect).unwrap();
            let filled = read.await.unwrap();
            assert_eq!((&filled.bytes[..], filled.path), (&b"23456"[..], path));
            let (address, thread) = filled.verdict;
            assert_eq!(
                address,
                filled.bytes.as_ptr().addr(),
                "the buffer was copied"
            );
            assert_eq!(thread == thread::current().id(), path == ReadPath::Inline);

            let past_the_end =
                file_cache_aio_read(&pool, &file, 8, OnHeap::new(5), |_| ()).unwrap();
            assert_eq!(
                past_the_end.await.unwrap_err().kind(),
                io::ErrorKind::UnexpectedEof
            );
        });
    }
}

#[test]
fn a_full_pool_refuses_only_reads_that_need_it_and_an_abandoned_read_keeps_its_file() {
    on_worker(async {
        let ((pools, pool), cold) = (start(1, 1, Aio::Auto), digits(false));
        let read =
            |file: &Arc<Digits>| file_cache_aio_read(&pool, file, 0, OnHeap::new(10), |_| ());
        let held = block(&pool);
        drop(read(&cold).unwrap());
        assert!(read(&cold).is_err());
        assert!(read(&digits(true)).unwrap().now_or_never().is_some());
        assert_eq!(Arc::strong_count(&cold), 2);
        drop(held);
        pools.shutdown().await;
        assert_eq!(Arc::strong_count(&cold), 1);
    });
}
