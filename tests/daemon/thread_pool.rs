//! What the thread pool is for: a daemon whose disk has stalled. It runs in this process, on real
//! sockets, so that the test can hold the disk.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::thread;

use larder::internals::config::{Config, Overrides};
use larder::internals::pool::{PoolGauges, PoolSnapshot};
use larder::internals::server::{Daemon, Seams, StartError};
use larder::internals::store::OpenError;
use parking_lot::Mutex;

use crate::support::*;

const LARGE: &str = "/large/33554432";
const VARIED: &str = "/varied/3000000";

fn body(path: &str) -> Pattern {
    Pattern::new(path, 1, path.rsplit('/').next().unwrap().parse().unwrap())
}

fn cold(index: usize) -> String {
    format!("/cold/{index}/1000")
}

/// The warnings of every daemon in this process.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

static LOG: LazyLock<Log> = LazyLock::new(|| {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
    subscriber.with_writer(move || writer.clone()).init();
    log
});

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One worker, restarted after storing some objects, so that they are only on disk.
struct Rig {
    daemon: Daemon,
    disk: StallingDisk,
    origin: Origin,
    _directory: Setup,
}

impl Rig {
    fn start(settings: &str, stored: &[&str]) -> Rig {
        LazyLock::force(&LOG);
        let origin = Origin::start(|request| {
            let reply = Reply::file(request, body(request.path()));
            match request.path() {
                VARIED => reply.with("Vary", "A"),
                _ => reply,
            }
        });
        let (directory, disk) = (Setup::new(), StallingDisk::default());
        let settings = settings.replace("ORIGIN", &origin.url());
        let text = format!(
            "listen = '127.0.0.1:0'\nadmin = '127.0.0.1:0'\nworkers = 1\ncache_dir = {:?}\n{settings}",
            directory.cache_dir()
        );
        let start = || {
            let config = Config::from_toml(&text, directory.path("larder.toml")).unwrap();
            let seams = Seams {
                disk: Arc::new(disk.clone()),
                ..Seams::default()
            };
            match Daemon::start(config, Overrides::default(), seams) {
                // Another test's child shares the old lock between its fork and its exec.
                Err(StartError::Store(OpenError::Locked(_))) => None,
                started => Some(started.unwrap()),
            }
        };
        let first = eventually("the directory", start);
        for path in (0..8)
            .map(cold)
            .chain(stored.iter().map(|path| path.to_string()))
        {
            Client::connect(first.listeners[0].address)
                .send(path)
                .assert_status(200);
        }
        drop(first);
        let daemon = eventually("the directory", start);
        wait_until("the index", || daemon.engine().disks.is_loaded());
        Rig {
            daemon,
            disk,
            origin,
            _directory: directory,
        }
    }

    fn connect(&self) -> Client {
        Client::connect(self.daemon.listeners[0].address)
    }

    #[track_caller]
    fn assert_hit(&self, path: &str) {
        self.connect()
            .send(path)
            .assert_hit()
            .assert_body(body(path));
    }

    /// Asks for the first `count` cold objects, and waits until `pool` holds their reads.
    fn occupy(&self, pool: &str, count: usize) -> Vec<Client> {
        let mut clients = Vec::from_iter((0..count).map(|_| self.connect()));
        clients
            .iter_mut()
            .enumerate()
            .for_each(|(index, client)| client.write(cold(index)));
        wait_until("the reads to be posted", || {
            let pool = self.pool(pool);
            pool.busy + pool.queued == count
        });
        clients
    }

    fn pool(&self, name: &str) -> PoolSnapshot {
        let gauges = self.daemon.engine().pool_gauges();
        let mine = |pool: &&Arc<PoolGauges>| pool.worker() == 0 && pool.name() == name;
        gauges.iter().find(mine).unwrap().snapshot()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.disk.recover();
        if !thread::panicking() {
            assert_eq!(self.disk.calls_on_event_loops(), [""; 0]);
        }
    }
}

#[test]
fn with_the_disk_stalled_hot_hits_go_on_and_a_full_queue_gives_503_and_recovers() {
    let settings = "[thread_pool.tiny]\nthreads = 2\nmax_queue = 3\n\
                    [[route]]\norigin = 'ORIGIN'\nthread_pool = 'tiny'";
    let rig = Rig::start(settings, &["/hot/1000"]);
    (0..3).for_each(|_| rig.assert_hit("/hot/1000"));
    let fetched = rig.origin.total();

    rig.disk.stall(|_| true);
    let waiting = rig.occupy("tiny", 5);
    for _ in 0..50 {
        rig.assert_hit("/hot/1000");
        let refused = rig.connect().send(cold(7));
        assert_eq!(refused.assert_status(503).header("retry-after"), Some("1"));
    }
    assert_eq!(rig.pool("tiny").overflows, 50);
    let log = String::from_utf8(LOG.0.lock().clone()).unwrap();
    let messages = log
        .matches("thread pool \"tiny\" queue overflow: 3 tasks waiting\n")
        .count();
    assert!(
        (1..=DEADLINE.as_secs() as usize).contains(&messages),
        "{log}"
    );

    rig.disk.recover();
    for (index, mut client) in waiting.into_iter().enumerate() {
        client
            .response()
            .assert_hit()
            .assert_body(body(&cold(index)));
    }
    rig.assert_hit(&cold(7));
    assert_eq!(rig.origin.total(), fetched);
}

#[test]
fn with_the_queue_full_a_miss_is_served_whole_and_only_its_storing_is_dropped() {
    let rig = Rig::start(
        "origin = 'ORIGIN'\n[thread_pool.default]\nthreads = 1\nmax_queue = 0",
        &[],
    );
    let (small, large) = ("/new/1000", "/new/3000000");
    rig.disk.stall(|_| true);
    let mut waiting = rig.occupy("default", 1);
    rig.connect().send(small).assert_body(body(small));
    assert_eq!(
        rig.connect().send(large).assert_body(body(large)).detail(),
        Some("busy")
    );

    rig.disk.recover();
    waiting[0].response().assert_hit();
    assert!(
        rig.connect()
            .send(large)
            .assert_body(body(large))
            .is_stored()
    );
}

#[test]
fn requests_that_come_between_a_vary_marker_and_its_first_body_share_that_fetch() {
    let rig = Rig::start("origin = 'ORIGIN'", &[]);
    let fetched = rig.origin.total();
    rig.disk.stall(|call| call.name == "set_length");
    let mut first = rig.connect();
    first.write(VARIED);
    rig.disk.gate.await_arrivals(1);
    let later = Client::crowd(rig.daemon.listeners[0].address, 4, VARIED);
    rig.disk.recover();
    for mut client in later.into_iter().chain([first]) {
        client.response().assert_body(body(VARIED));
    }
    assert_eq!(rig.origin.total(), fetched + 1);
}

#[test]
fn a_response_under_way_waits_for_room() {
    let settings =
        "origin = 'ORIGIN'\naio = 'threads'\n[thread_pool.default]\nthreads = 1\nmax_queue = 0";
    let rig = Rig::start(settings, &[LARGE]);
    let mut reader = rig.connect();
    reader.begin(LARGE).assert_hit();
    // Only small reads, so that it is the other request that holds the one thread.
    rig.disk
        .stall(|call| call.name == "read" && call.length < 4096);
    let refusals = AtomicU64::new(0);
    thread::scope(|scope| {
        scope.spawn(|| {
            while rig.connect().send(cold(0)).status == 503 {
                refusals.fetch_add(1, SeqCst);
            }
        });
        rig.disk.gate.await_arrivals(1);
        scope.spawn(|| reader.expect_rest(body(LARGE)));
        wait_until("the large body's read to be refused", || {
            rig.pool("default").overflows > refusals.load(SeqCst)
        });
        rig.disk.recover();
    });
    assert_eq!(rig.origin.count(LARGE), 1);
}

#[test]
fn a_read_outlives_its_client_and_keeps_its_place_until_it_completes() {
    let rig = Rig::start(
        "origin = 'ORIGIN'\n[thread_pool.default]\nthreads = 1\nmax_queue = 1",
        &[],
    );
    rig.disk.stall(|call| call.name == "read");
    drop(rig.occupy("default", 2));
    let admin = || Client::connect(rig.daemon.admin).send("/metrics").text();
    wait_until("the clients to be gone", || {
        admin().contains("\nlarder_connections 0")
    });
    rig.connect().send(cold(2)).assert_status(503);
    let completed = rig.pool("default").tasks;
    rig.disk.recover();
    wait_until("both reads", || rig.pool("default").tasks == completed + 2);
    (0..3).for_each(|index| rig.assert_hit(&cold(index)));
}

#[test]
fn a_stalled_pool_does_not_touch_a_route_with_another() {
    let settings = "aio = 'threads'\n[thread_pool.slow]\nthreads = 1\nmax_queue = 0\n\
                    [[route]]\npath = '/cold/'\norigin = 'ORIGIN'\nthread_pool = 'slow'\n\
                    [[route]]\norigin = 'ORIGIN'";
    let rig = Rig::start(settings, &["/other/1000", "/other/2000000"]);
    rig.disk.stall(|call| call.thread.ends_with("slow"));
    let _waiting = rig.occupy("slow", 1);
    rig.connect().send(cold(1)).assert_status(503);
    rig.assert_hit("/other/1000");
    rig.assert_hit("/other/2000000");
}

#[test]
fn no_event_loop_calls_the_disk_while_filling_evicting_and_invalidating() {
    let rig = Rig::start("origin = 'ORIGIN'\nmax_size = '32MiB'", &[]);
    in_parallel(4, |lane| {
        let mut client = rig.connect();
        for (index, size) in (0..48).zip([1000, 100_000, 300_000, 1_200_000].iter().cycle()) {
            let path = format!("/{lane}/{index}/{size}");
            (0..2).for_each(|_| _ = client.send(&path).assert_body(body(&path)));
            if index % 5 == 0 {
                client.send(Request::new("DELETE", &path));
            }
        }
    });
    assert!(rig.daemon.engine().disks.stats().evictions > 0);
    assert_eq!(rig.disk.calls_on_event_loops(), [""; 0]);
}

#[test]
fn at_debug_level_a_task_is_logged_at_each_step_in_order() {
    let origin = Origin::always(Reply::fresh(Pattern::new("a", 1, MIB)));
    let flags = ["--workers", "1", "--log-level", "debug"];
    let larder = Setup::new().origin(&origin).flags(flags).start();
    larder.get("/");
    larder.await_log("run completion handler for task #1");
    larder.await_log("task #1 added to thread pool \"default\"");
    let log = larder.process.stderr();
    let steps = [
        "run task #1 in thread pool \"default\"",
        "complete task #1 in",
        "handler for task #1",
    ];
    assert!(
        steps.map(|step| log.find(step).expect(step)).is_sorted(),
        "{log}"
    );
}

#[test]
fn a_body_that_has_arrived_is_a_hit_while_its_last_chunk_waits_for_the_disk() {
    let rig = Rig::start("[[route]]\norigin = 'ORIGIN'", &[]);
    let path = format!("/large/{}", 10 * MIB + 777);
    rig.disk
        .stall(|call| call.name == "write_direct" && !call.length.is_multiple_of(16 << 10));
    rig.connect().send(&path).assert_body(body(&path));
    rig.disk.gate.await_arrivals(1);
    rig.assert_hit(&path);
    assert_eq!(rig.origin.count(&path), 1);
}

const SMALL_BUDGET: &str = "origin = 'ORIGIN'\nlimits.buffers = '8MiB'";

fn is_write_of_data(call: &DiskCall) -> bool {
    call.name.starts_with("write") && call.thread != "store-journal"
}

#[test]
fn a_disk_that_is_behind_holds_misses_back_and_then_stores_them_all() {
    for (count, length) in [(2, 48 * MIB), (200, 250_000)] {
        let rig = Rig::start(SMALL_BUDGET, &[]);
        let paths = Vec::from_iter((0..count).map(|index| format!("/new/{index}/{length}")));
        let stats = || rig.daemon.engine().disks.stats();
        rig.disk.stall(is_write_of_data);
        thread::scope(|scope| {
            for paths in paths.chunks(count / 2) {
                scope.spawn(|| {
                    let mut client = rig.connect();
                    for path in &*paths {
                        assert!(client.send(path).assert_body(body(path)).is_stored());
                    }
                });
            }
            rig.disk.gate.await_arrivals(1);
            assert!(rig.origin.await_standstill() < 32 * MIB);
            assert!((1..=8 * MIB).contains(&stats().buffer_bytes));
            rig.disk.recover();
        });
        paths.iter().for_each(|path| rig.assert_hit(path));
        assert_eq!(rig.origin.total(), 8 + count);
        assert!(stats().disk_wait_micros > 0);
    }
}

#[test]
fn a_disk_that_has_stalled_costs_entries_and_no_response() {
    let rig = Rig::start(SMALL_BUDGET, &[]);
    rig.disk.stall(is_write_of_data);
    let fetch = |path: &str| {
        rig.connect()
            .send(path)
            .assert_body(body(path))
            .detail()
            .is_some()
    };
    fetch(LARGE);
    // Once the records that wait have used their share, the next is refused at once.
    assert!((0..20).any(|index| fetch(&format!("/new/{index}/250000"))));
    rig.disk.recover();
    wait_until("a miss to be stored again", || !fetch("/later/250000"));
    rig.assert_hit("/later/250000");
}
