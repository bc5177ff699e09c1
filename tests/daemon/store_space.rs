//! The size bound, the bound on entries, shrinking, and what eviction spares.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::cache::allocated;
use crate::support::*;

/// A path is `/LENGTH/NAME`.
fn body(path: &str) -> Pattern {
    Pattern::new(path, 1, path.split('/').nth(1).unwrap().parse().unwrap())
}

fn file_server() -> Origin {
    Origin::start(|request| Reply::file(request, body(request.path())))
}

fn sized(origin: &Origin, size: &str) -> Setup {
    Setup::new().origin(origin).flags(["--max-size", size])
}

/// Fetches and checks these objects, and counts the hits.
fn fetch(larder: &Larder, length: u64, names: Range<u64>) -> usize {
    let mut client = larder.connect();
    let is_hit = |name: &u64| {
        let path = format!("/{length}/{name}");
        client
            .send(&*path)
            .assert_status(200)
            .assert_body(body(&path))
            .is_hit()
    };
    names.filter(is_hit).count()
}

#[test]
fn a_burst_of_three_times_the_bound_never_exceeds_it_and_all_succeeds() {
    const BOUND: u64 = 16 * MIB;
    let origin = file_server();
    let larder = sized(&origin, "16MiB").start();
    let lengths = [
        30 * KIB,
        100 * KIB,
        200 * KIB,
        300 * KIB,
        1100 * KIB,
        2 * MIB,
    ];
    let running = AtomicUsize::new(lengths.len());
    let peaks = in_parallel(lengths.len() + 1, |index| {
        let Some(&length) = lengths.get(index) else {
            let mut peak = 0;
            wait_until("the burst to end", || {
                peak = peak.max(larder.disk_usage());
                std::thread::sleep(std::time::Duration::from_millis(10));
                running.load(SeqCst) == 0
            });
            return peak;
        };
        fetch(&larder, length, 0..BOUND / 2 / length + 1);
        running.fetch_sub(1, SeqCst);
        0
    });
    let peak = peaks[lengths.len()];
    assert!(
        (BOUND * 3 / 4..=BOUND).contains(&peak),
        "the directory reached {peak} bytes"
    );
    assert!(larder.metric("larder_store_evictions_total", &[]) > 0.0);
}

#[test]
fn the_smallest_caches_keep_their_bound_and_still_store() {
    let origin = file_server();
    for (size, bound) in [("256KiB", 256 * KIB), ("1MiB", MIB)] {
        let larder = sized(&origin, size).start();
        for round in 0..8 {
            fetch(&larder, bound / 50, round * 20..round * 20 + 20);
            assert!(larder.disk_usage() <= bound);
        }
        larder.get_hit("/3000/last").assert_body(body("/3000/last"));
    }
}

#[test]
fn a_file_that_a_slow_reader_holds_counts_until_it_lets_go() {
    const BOUND: u64 = 32 * MIB;
    let origin = file_server();
    let larder = sized(&origin, "32MiB").start();
    let film = format!("/{}/film", 20 * MIB);
    larder.get_hit(&*film);
    let mut reader = larder.connect();
    reader.begin(&*film).assert_hit();
    larder.purge(serde_json::json!({"all": true}));
    for round in 0..4 {
        fetch(&larder, 500 * KIB, round * 16..round * 16 + 16);
        assert!(larder.disk_usage() <= BOUND);
    }
    reader.expect_rest(body(&film));
    wait_until("the film's file to go", || {
        larder.disk_usage() < BOUND - 19 * MIB
    });
}

#[test]
fn an_object_larger_than_the_cache_arrives_whole_and_unstored() {
    let huge = Pattern::new("huge", 1, 9 * MIB);
    let origin = Origin::start(move |request| match request.path() {
        "/announced" => Reply::fresh(huge),
        "/chunked" => Reply::fresh(huge).chunked(),
        path => Reply::fresh(body(path)),
    });
    let larder = sized(&origin, "4MiB").start();
    larder.get_hit("/100/small");
    assert_eq!(
        larder.get("/announced").assert_body(huge).detail(),
        Some("too_large")
    );
    larder.get("/100/small").assert_hit();
    for _ in 0..2 {
        larder.get("/chunked").assert_miss().assert_body(huge);
        assert!(larder.disk_usage() <= 4 * MIB);
    }
}

#[test]
fn with_less_than_min_free_on_the_disk_bodies_arrive_unstored_and_nothing_is_evicted() {
    let origin = file_server();
    let route = format!("[[route]]\norigin = '{}'", origin.url());
    let mut larder = Setup::new().config(&route).start();
    larder.get_hit("/100/before");
    larder.write("larder.toml", format!("min_free = '1000000TiB'\n{route}"));
    larder.restart();
    for path in ["/100/small", "/2000000/large"] {
        assert_eq!(
            larder.get(path).assert_body(body(path)).detail(),
            Some("no_space")
        );
    }
    larder.get("/100/before").assert_hit();
}

#[test]
fn a_flood_of_tiny_objects_is_bounded_by_evicting_entries() {
    let origin = file_server();
    let config = format!("max_objects = 200\n[[route]]\norigin = '{}'", origin.url());
    let larder = Setup::new().config(config).start();
    for round in 0..10 {
        fetch(&larder, 1, round * 100..round * 100 + 100);
        assert!(larder.metric("larder_store_objects", &[]) <= 200.0);
    }
    assert!(larder.metric("larder_store_objects", &[]) > 150.0);
    assert_eq!(larder.metric("larder_not_stored_total", &[]), 0.0);
}

#[test]
fn the_hot_set_survives_a_restart_and_the_new_traffic_after_it() {
    let origin = file_server();
    let mut larder = sized(&origin, "8MiB").start();
    fetch(&larder, 20 * KIB, 0..50);
    wait_until("the hot set to be hit", || {
        fetch(&larder, 20 * KIB, 0..50) == 50
    });
    larder.restart();
    fetch(&larder, 60 * KIB, 0..400);
    let hits = fetch(&larder, 20 * KIB, 0..50);
    assert!(hits >= 40, "{hits} of 50 survived");
    assert_eq!(
        fetch(&larder, 60 * KIB, 0..10),
        0,
        "the scan was not evicted"
    );
}

#[test]
fn a_full_cache_admits_a_large_object_on_its_second_request() {
    let origin = file_server();
    let larder = sized(&origin, "8MiB").start();
    fetch(&larder, 100 * KIB, 0..100);
    let large = format!("/{}/large", 2 * MIB);
    assert_eq!(
        larder.get(&large).assert_body(body(&large)).detail(),
        Some("not_admitted")
    );
    assert!(larder.get(&large).is_stored());
    larder.get_hit(&*large).assert_body(body(&large));
}

#[test]
fn one_long_body_of_unknown_length_does_not_empty_a_full_cache() {
    let origin = file_server();
    let larder = sized(&origin, "16MiB").start();
    fetch(&larder, 100 * KIB, 0..170);
    let stream = Pattern::new("stream", 1, 11 * MIB);
    origin.switch_to(move |_| Reply::fresh(stream).chunked());
    larder.get("/stream").assert_body(stream);
    assert!(larder.metric("larder_store_objects", &[]) > 130.0);
    larder.get_hit("/stream").assert_body(stream);
}

#[test]
fn only_a_stated_size_shrinks_a_cache() {
    let origin = file_server();
    let mut larder = sized(&origin, "16MiB").start();
    fetch(&larder, 100 * KIB, 0..100);
    larder.get_hit(&*format!("/{}/99", 100 * KIB));
    larder.stop();

    let unstated = larder.setup.clone().without("--max-size");
    larder = unstated.start();
    assert_eq!(
        larder.metric("larder_store_capacity_bytes", &[]),
        (16 * MIB) as f64
    );
    assert_eq!(fetch(&larder, 100 * KIB, 0..100), 100);
    larder.stop();

    larder = unstated.clone().flags(["--max-size", "4MiB"]).start();
    wait_until("the cache to shrink", || larder.disk_usage() <= 4 * MIB);
    larder.stop();
    assert!((2 * MIB..=4 * MIB).contains(&allocated(&larder.cache_dir())));
    larder = unstated.start();
    assert_eq!(
        larder.metric("larder_store_capacity_bytes", &[]),
        (4 * MIB) as f64
    );
}

#[test]
fn more_files_than_descriptors_are_all_served() {
    let origin = file_server();
    let setup = Setup::new().origin(&origin).flags(["--workers", "1"]);
    let larder = setup.start_with_descriptors(80);
    fetch(&larder, 260 * KIB, 0..120);
    larder.get_hit(&*format!("/{}/119", 260 * KIB));
    assert_eq!(fetch(&larder, 260 * KIB, 0..120), 120);
}
