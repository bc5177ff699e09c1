//! The ways from the disk to the socket, at every size where one gives way to another.

use larder::internals::store::{CHUNK, INLINE_LIMIT, WORTH_A_VIEW};
use rustix::fs::{Advice, fadvise, statfs};

use crate::support::cache::{files, flip_byte};
use crate::support::*;

fn body(path: &str) -> Pattern {
    Pattern::new(path, 1, path.rsplit('/').next().unwrap().parse().unwrap())
}

fn origin() -> Origin {
    Origin::start(|request| match Reply::file(request, body(request.path())) {
        reply if request.path().starts_with("/chunked") => reply.chunked(),
        reply => reply,
    })
}

fn reads(larder: &Larder, path: &str) -> f64 {
    larder.metric("larder_reads_total", &[("path", path)])
}

/// Fills, then reads three times: a chunk is copied to be verified before it may go by sendfile.
fn serve_every_size(flags: &[&str]) -> Larder {
    let edges = [
        1,
        4 * KIB,
        WORTH_A_VIEW as u64,
        64 * KIB,
        INLINE_LIMIT as u64,
        CHUNK,
        CHUNK + 256 * KIB,
        2 * CHUNK,
    ];
    let sizes = edges
        .into_iter()
        .flat_map(|edge| [edge - 1, edge, edge + 1]);
    let paths = sizes.flat_map(|size| [format!("/sized/{size}"), format!("/chunked/{size}")]);
    let (paths, origin) = (Vec::from_iter(paths), origin());
    let mut larder = Setup::new().origin(&origin).flags(flags).start();
    for is_restarted in [false, true] {
        if is_restarted {
            larder.restart();
        }
        let mut client = larder.connect();
        for path in paths.iter().flat_map(|path| [path; 3]) {
            client.send(path).assert_status(200).assert_body(body(path));
        }
    }
    assert_eq!(origin.total(), paths.len());
    larder
}

#[test]
fn every_size_is_exact_under_aio_auto() {
    let larder = serve_every_size(&[]);
    assert!(reads(&larder, "inline") > 0.0 && reads(&larder, "ram") > 0.0);
}

#[test]
fn every_size_is_exact_under_aio_threads_and_every_read_is_posted() {
    let larder = serve_every_size(&["--aio", "threads", "--memory", "0"]);
    assert_eq!(
        (reads(&larder, "inline"), reads(&larder, "ram")),
        (0.0, 0.0)
    );
    let posted = reads(&larder, "pool");
    assert!(posted > 0.0 && larder.metric("larder_pool_tasks_total", &[]) >= posted);
}

#[test]
fn ranges_of_a_view_are_exact_around_pages_and_chunks() {
    let (origin, length) = (origin(), 5 * CHUNK + 123);
    let (larder, path) = (Larder::start(&origin), format!("/sized/{length}"));
    let mut client = larder.connect();
    (0..2).for_each(|_| _ = client.send(&path).assert_body(body(&path)));
    let edges = [1, 4096, CHUNK, 4 * CHUNK, length - 1];
    let offsets = Vec::from_iter(
        edges
            .into_iter()
            .flat_map(|edge| [edge - 1, edge, edge + 1]),
    );
    for &start in &offsets {
        for &end in offsets
            .iter()
            .filter(|&&end| end > start && end - start < 2 * CHUNK)
        {
            let range = Request::get(&path).with("Range", format!("bytes={start}-{}", end - 1));
            client
                .send(range)
                .assert_status(206)
                .assert_body(body(&path).part(start..end));
        }
    }
    assert_eq!(origin.total(), 1);
}

#[test]
fn a_body_file_is_mapped_and_never_touched() {
    let (origin, path) = (origin(), "/sized/8000000");
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    (0..4).for_each(|_| _ = client.send(path).assert_body(body(path)));
    let maps = std::fs::read_to_string(format!("/proc/{}/smaps", larder.process.id())).unwrap();
    let directory = larder.cache_dir().canonicalize().unwrap();
    let (_, view) = maps
        .split_once(directory.to_str().unwrap())
        .expect("a mapped body file");
    let resident = view.lines().find_map(|line| line.strip_prefix("Rss:"));
    assert_eq!(resident.unwrap().trim(), "0 kB");
}

/// False on tmpfs, where every read is from memory.
fn has_a_disk(larder: &Larder) -> bool {
    statfs(larder.cache_dir()).unwrap().f_type != libc::TMPFS_MAGIC
}

/// Says whether the hit needed the thread pool.
fn is_posted(larder: &Larder, path: &str) -> bool {
    let before = reads(larder, "pool");
    larder.get(path).assert_hit().assert_body(body(path));
    reads(larder, "pool") > before
}

fn evict_pages(larder: &Larder) {
    for path in files(&larder.cache_dir()) {
        if let Ok(file) = std::fs::File::open(path) {
            let _ = file.sync_all();
            fadvise(file, 0, None, Advice::DontNeed).unwrap();
        }
    }
}

#[test]
fn the_third_download_on_an_idle_daemon_comes_from_memory() {
    let (origin, path) = (origin(), "/sized/3000000");
    let flags = ["--workers", "1", "--log-level", "debug"];
    let larder = Setup::new().origin(&origin).flags(flags).start();
    larder.get(path).assert_miss().assert_body(body(path));
    larder.await_fills();
    assert!(is_posted(&larder, path));
    if has_a_disk(&larder) {
        larder.await_log("preloaded bytes 0..3000000 ");
    }
    assert!(!is_posted(&larder, path));
}

#[test]
fn a_large_record_enters_the_page_cache_only_when_it_is_read_again() {
    let paths = Vec::from_iter((0..9).map(|n| format!("/sized/{}", 40_001 + n * 27_013)));
    for memory in ["0", "16MiB"] {
        let (origin, flags) = (origin(), ["--workers", "1", "--memory", memory]);
        let mut larder = Setup::new().origin(&origin).flags(flags).start();
        paths.iter().for_each(|path| _ = larder.get(path));
        larder.restart();
        // The first hit opens the segment.
        larder.get(&paths[0]).assert_hit();
        evict_pages(&larder);
        let from_disk = has_a_disk(&larder);
        for is_expected in [from_disk, from_disk, false] {
            for path in &paths[1..] {
                assert_eq!(is_posted(&larder, path), is_expected, "{path}");
            }
        }
    }
}

#[test]
fn a_direct_read_of_a_record_is_checked() {
    let (origin, other) = (origin(), "/sized/100");
    let mut larder = Larder::start(&origin);
    larder.get(other);
    larder.get(MEDIUM);
    larder.restart();
    let (file, offset) = larder.await_on_disk(&body(MEDIUM).part(0..64).to_vec());
    larder.get(other).assert_hit();
    flip_byte(&file, offset + 199_999);
    evict_pages(&larder);
    larder.get(MEDIUM).assert_miss().assert_body(body(MEDIUM));
}

#[test]
fn short_ranges_that_outrun_their_client_arrive_whole() {
    let (origin, path) = (origin(), "/sized/3000000");
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    (0..3).for_each(|_| _ = client.send(path).assert_body(body(path)));
    let ranges = (0..150).map(|n| n * 17_001..n * 17_001 + 40_000 + n * 700);
    for range in ranges.clone() {
        let bytes = format!("bytes={}-{}", range.start, range.end - 1);
        client.write(Request::get(path).with("Range", bytes));
    }
    ranges.for_each(|range| _ = client.response().assert_body(body(path).part(range)));
}

const MEDIUM: &str = "/sized/200000";

/// Returns once the object's record is on disk and has been read, so that hits are views of it.
fn with_viewed_record(origin: &Origin) -> (Larder, std::path::PathBuf, u64) {
    let mut larder = Setup::new()
        .origin(origin)
        .flags(["--workers", "1"])
        .start();
    larder.get(MEDIUM);
    larder.restart();
    let (file, offset) = larder.await_on_disk(&body(MEDIUM).part(0..64).to_vec());
    (0..3).for_each(|_| _ = larder.get(MEDIUM).assert_hit());
    (larder, file, offset)
}

#[test]
fn a_view_of_a_record_answers_ranges_conditions_and_pipelines() {
    let origin = origin();
    let (larder, ..) = with_viewed_record(&origin);
    let mut client = larder.connect();
    let whole = client.send(MEDIUM);
    whole.assert_body(body(MEDIUM));
    let range = Request::get(MEDIUM).with("Range", "bytes=4095-199998");
    (client.send(range).assert_status(206)).assert_body(body(MEDIUM).part(4095..199_999));
    let condition = Request::get(MEDIUM).with("If-None-Match", whole.header("ETag").unwrap());
    client.send(condition).assert_status(304);
    // More than the sockets hold, so that some wait in a backlog.
    (0..60).for_each(|_| client.write(MEDIUM));
    (0..60).for_each(|_| _ = client.response().assert_body(body(MEDIUM)));
    assert_eq!((origin.total(), reads(&larder, "ram")), (1, 0.0));
}

#[test]
fn a_record_that_changes_after_its_check_is_checked_again() {
    let origin = origin();
    let (larder, file, offset) = with_viewed_record(&origin);
    flip_byte(&file, offset + 100_000);
    larder.get(MEDIUM).assert_miss().assert_body(body(MEDIUM));
}

#[test]
fn a_client_that_stops_reading_keeps_no_segment_on_the_disk() {
    let origin = origin();
    let (larder, ..) = with_viewed_record(&origin);
    let mut client = larder.connect();
    (0..200).for_each(|_| client.write(MEDIUM));
    let mut served = 0.0;
    wait_until("the client's sockets to fill", || {
        let before = std::mem::replace(&mut served, reads(&larder, "inline"));
        before == served && served > 4.0
    });
    origin.switch_to(|request| Reply::ok(body(request.path())).cache_control("no-store"));
    larder.purge(serde_json::json!({ "all": true }));
    let segments = larder.cache_dir().join("segments");
    wait_until("the segment to go", || files(&segments).is_empty());
    (0..200).for_each(|_| _ = client.response().assert_body(body(MEDIUM)));
}

#[test]
fn a_drain_and_a_half_close_lose_nothing_that_waits_in_a_backlog() {
    let origin = origin();
    let (mut larder, ..) = with_viewed_record(&origin);
    let mut client = larder.connect();
    (0..200).for_each(|_| client.write(MEDIUM));
    let socket = client.wire.socket();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    client.response().assert_body(body(MEDIUM));
    larder.process.signal(Signal::TERM);
    // Longer than a backlog is kept once its connection has been dropped.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    let mut is_last =
        || (client.response().assert_body(body(MEDIUM)).headers).lists("connection", "close");
    while !is_last() {}
    client.expect_close();
    larder.process.wait().assert_success();
}
