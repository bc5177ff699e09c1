//! Several disks, which come and go.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use larder::internals::config::{Config, Overrides};
use larder::internals::server::{Daemon, Seams};

use crate::support::cache::files;
use crate::support::*;

const NAMES: usize = 120;
const OUT: &str = "larder_disk_out_of_service";

fn path(number: usize) -> String {
    format!("/file/{number:03}.bin")
}

fn body(path: &str, version: u64) -> Pattern {
    Pattern::new(
        path,
        version,
        if path.contains("/00") { MIB + 7 } else { 900 },
    )
}

fn serve_version(origin: &Origin, version: u64) {
    origin.switch_to(move |request| Reply::file(request, body(request.path(), version)));
}

fn file_server() -> Origin {
    let origin = Origin::always(Reply::status(500));
    serve_version(&origin, 1);
    origin
}

fn config(origin: &Origin, disks: &[&str]) -> String {
    let disk = |name| format!("[[disk]]\npath = '{name}'\nmax_size = '64M'\n");
    format!(
        "origin = '{}'\n{}",
        origin.url(),
        String::from_iter(disks.iter().map(disk))
    )
}

fn filled(origin: &Origin, disks: &[&str]) -> Larder {
    let larder = Setup::new().config(config(origin, disks)).start();
    fill(&larder);
    larder
}

fn fill(larder: &Larder) {
    (0..NAMES).for_each(|number| drop(larder.get_hit(path(number).as_str())));
}

/// The names that are hits now. Stores nothing.
fn held(mut client: Client) -> Vec<usize> {
    let is_held = |number: &usize| {
        let request = Request::from(path(*number).as_str()).with("Cache-Control", "only-if-cached");
        client.send(request).is_hit()
    };
    (0..NAMES).filter(is_held).collect()
}

/// The names that a directory's files hold.
fn on_disk(directory: &Path) -> Vec<usize> {
    let segments = files(&directory.join("segments"));
    let bytes = Vec::from_iter(segments.iter().flat_map(|file| fs::read(file).unwrap()));
    let text = String::from_utf8_lossy(&bytes);
    (0..NAMES).filter(|&it| text.contains(&path(it))).collect()
}

fn listed(larder: &Setup, arguments: &[&str]) -> usize {
    let output = larder.run([&["ls", "--json"], arguments].concat());
    output.assert_success();
    output.stdout.matches("/file/").count()
}

fn copy_disk(setup: &Setup, from: &str, to: &str) {
    let paths = [from, to].map(|name| setup.path(name));
    run(std::process::Command::new("cp").arg("-a").args(paths)).assert_success();
}

fn await_out(larder: &Larder, count: f64) {
    wait_until("the disks", || larder.metric(OUT, &[]) == count);
}

#[test]
fn names_spread_over_the_disks_and_every_verb_sees_them_all_running_or_stopped() {
    let origin = file_server();
    let mut larder = Setup::new()
        .config(config(&origin, &["a", "b", "c"]))
        .start();
    larder.write(
        "urls",
        String::from_iter((0..NAMES).map(|it| path(it) + "\n")),
    );
    larder
        .run(["warm", "urls", "--cache-dir", "b"])
        .assert_success();
    for disk in ["a", "b", "c"] {
        let label = larder.path(disk).canonicalize().unwrap();
        let objects = larder.metric("larder_disk_objects", &[("disk", label.to_str().unwrap())]);
        assert!((15.0..70.0).contains(&objects), "{objects} on {disk}");
    }
    assert_eq!(
        larder.metric("larder_store_capacity_bytes", &[]),
        (192 * MIB) as f64
    );
    assert!(larder.metric("larder_pool_tasks_total", &[("pool", "disk-2")]) > 0.0);

    let by_file = ["--config", "larder.toml"];
    let purge = |larder: &Larder, prefix| {
        larder
            .run(["purge", "--prefix", prefix, "--json", "--cache-dir", "c"])
            .json()["objects"]
            .clone()
    };
    assert_eq!(listed(&larder, &by_file), NAMES);
    assert_eq!(purge(&larder, "/file/01"), 10);
    larder.stop();
    assert_eq!(purge(&larder, "/file/02"), 10);
    assert_eq!(listed(&larder, &["--cache-dir", "a"]), NAMES - 20);
    let verified = larder
        .run(["verify", "--json", by_file[0], by_file[1]])
        .json();
    assert_eq!(
        (&verified["objects"], &verified["damaged"]),
        (&100.into(), &0.into())
    );
    larder
        .run(["warm", "urls", by_file[0], by_file[1]])
        .assert_success();
    assert_eq!(origin.total(), NAMES + 20);

    larder.restart();
    for path in (0..NAMES).map(path) {
        larder.get(&path).assert_hit().assert_body(body(&path, 1));
    }
}

#[test]
fn a_fourth_disk_takes_about_a_quarter_and_what_it_replaced_does_not_come_back_without_it() {
    let origin = file_server();
    let mut larder = filled(&origin, &["a", "b", "c"]);
    larder.write("larder.toml", config(&origin, &["a", "b", "c", "d"]));
    larder.stop();
    assert_eq!(listed(&larder, &["--config", "larder.toml"]), NAMES);
    larder.restart();
    let kept = held(larder.connect());
    assert!((70..108).contains(&kept.len()), "{} are left", kept.len());
    assert_eq!(listed(&larder, &["--cache-dir", "d"]), kept.len());

    serve_version(&origin, 2);
    fill(&larder);
    larder.write("larder.toml", config(&origin, &["a", "b", "c"]));
    larder.restart();
    assert_eq!(held(larder.connect()), kept);
}

#[test]
fn a_directory_that_served_alone_keeps_its_share_as_one_of_several() {
    let origin = file_server();
    let mut larder = Setup::new()
        .config(format!("origin = '{}'\nmax_size = '64M'", origin.url()))
        .start();
    fill(&larder);
    larder.write("larder.toml", config(&origin, &["cache", "new"]));
    larder.restart();
    let kept = held(larder.connect()).len();
    assert!((35..85).contains(&kept), "{kept} are left");
}

#[test]
fn a_disk_that_vanishes_is_taken_out_and_returns_without_what_was_purged_or_replaced() {
    let origin = file_server();
    let mut larder = filled(&origin, &["a", "b", "c"]);
    larder.restart();
    let own = on_disk(&larder.path("c"));
    fs::rename(larder.path("c"), larder.path("away")).unwrap();
    await_out(&larder, 1.0);
    let stats = larder.run(["stats", "--config", "larder.toml"]).stdout;
    assert!(stats.contains("/c is out of service"), "{stats}");

    let (purged, replaced, untouched) = (path(own[0]), path(own[1]), path(own[2]));
    larder
        .run(["purge", &purged, "--cache-dir", "a"])
        .assert_success();
    serve_version(&origin, 2);
    larder.get(&replaced).assert_miss();
    larder
        .get_hit(replaced.as_str())
        .assert_body(body(&replaced, 2));
    assert!(!larder.path("c").exists());

    fs::rename(larder.path("away"), larder.path("c")).unwrap();
    await_out(&larder, 0.0);
    serve_version(&origin, 3);
    larder
        .get(&untouched)
        .assert_hit()
        .assert_body(body(&untouched, 1));
    for path in [&purged, &replaced] {
        larder.get(path).assert_miss().assert_body(body(path, 3));
    }
    // The disk that stood in has dropped its copy.
    fs::rename(larder.path("c"), larder.path("away")).unwrap();
    await_out(&larder, 1.0);
    larder
        .get(&replaced)
        .assert_miss()
        .assert_body(body(&replaced, 3));
    assert_eq!(larder.metric("larder_disk_departures_total", &[]), 2.0);
}

#[test]
fn a_start_goes_on_without_a_late_mount_and_what_that_missed_outlives_a_crash() {
    let origin = file_server();
    let mut larder = filled(&origin, &["a", "b", "c"]);
    larder.stop();
    let own = on_disk(&larder.path("a"));
    fs::rename(larder.path("a"), larder.path("away")).unwrap();
    larder.restart();
    larder.await_log("it is missing");
    larder
        .get(&path(on_disk(&larder.path("b"))[0]))
        .assert_hit();
    larder
        .run(["purge", &path(own[0]), "--config", "larder.toml"])
        .assert_success();
    let verified = larder.run(["verify", "--repair", "--config", "larder.toml"]);
    let report = &verified.assert_failure("").stdout;
    assert!(
        report.starts_with("out of service")
            && report.contains("it is missing")
            && report.ends_with("all sound; 1 disk not checked\n"),
        "{verified:?}"
    );
    larder.kill();
    assert!(!larder.path("a").exists());

    fs::rename(larder.path("away"), larder.path("a")).unwrap();
    larder.restart();
    assert_eq!(
        held(larder.connect()),
        Vec::from_iter((0..NAMES).filter(|&it| it != own[0]))
    );
}

#[test]
fn a_disk_that_starts_without_the_only_one_that_knows_of_a_purge_revalidates() {
    let origin = file_server();
    let mut larder = filled(&origin, &["a", "b"]);
    larder.stop();
    let purged = path(on_disk(&larder.path("b"))[0]);
    fs::rename(larder.path("b"), larder.path("b-away")).unwrap();
    larder
        .run(["purge", &purged, "--config", "larder.toml"])
        .assert_success();
    fs::rename(larder.path("a"), larder.path("a-away")).unwrap();
    fs::rename(larder.path("b-away"), larder.path("b")).unwrap();
    serve_version(&origin, 2);
    larder.restart();
    larder.get(&purged).assert_body(body(&purged, 2));
}

#[test]
fn one_disk_serves_alone_and_the_others_learn_its_purges() {
    let origin = file_server();
    let mut larder = filled(&origin, &["a", "b"]);
    larder.stop();
    let (own, other) = (on_disk(&larder.path("a")), on_disk(&larder.path("b")));
    let mut alone = larder.setup.clone().flags(["--cache-dir", "a"]).start();
    alone.get(&path(own[0])).assert_hit();
    alone
        .run(["purge", &path(other[0]), "--cache-dir", "a"])
        .assert_success();
    alone.stop();
    larder.restart();
    assert_eq!(
        held(larder.connect()),
        Vec::from_iter((0..NAMES).filter(|&it| it != other[0]))
    );
}

#[test]
fn an_old_copy_of_a_disk_is_emptied_and_a_copy_beside_its_original_is_refused() {
    let origin = file_server();
    let mut larder = filled(&origin, &["a", "b"]);
    larder.stop();
    copy_disk(&larder, "b", "copy");
    larder.write("larder.toml", config(&origin, &["a", "b", "copy"]));
    larder.refusal().assert_failure("is a copy of");

    larder.write("larder.toml", config(&origin, &["a", "b"]));
    larder.restart();
    larder
        .run(["purge", "/other", "--cache-dir", "a"])
        .assert_success();
    larder.stop();
    fs::remove_dir_all(larder.path("b")).unwrap();
    fs::rename(larder.path("copy"), larder.path("b")).unwrap();
    larder.restart();
    assert_eq!(held(larder.connect()), on_disk(&larder.path("a")));
}

#[test]
fn a_copy_of_a_disk_from_the_last_run_is_emptied_too() {
    let origin = file_server();
    let mut larder = filled(&origin, &["a", "b"]);
    larder.restart();
    copy_disk(&larder, "b", "copy");
    larder.stop();
    fs::remove_dir_all(larder.path("b")).unwrap();
    fs::rename(larder.path("copy"), larder.path("b")).unwrap();
    larder.restart();
    assert_eq!(held(larder.connect()), on_disk(&larder.path("a")));
}

#[test]
fn of_two_caches_that_become_one_the_younger_is_revalidated_on_all_its_disks() {
    let origin = file_server();
    let mut larder = filled(&origin, &["c", "d"]);
    larder.write("larder.toml", config(&origin, &["a", "b"]));
    (0..2).for_each(|_| larder.restart());
    larder.write("larder.toml", config(&origin, &["a", "b", "c", "d"]));
    larder.restart();
    assert_eq!(held(larder.connect()), [0; 0]);
}

#[test]
fn a_reload_applies_a_new_max_size() {
    let origin =
        Origin::start(|request| Reply::file(request, Pattern::new(request.path(), 1, 100_000)));
    let config = |size: &str| format!("origin = '{}'\nmax_size = '{size}'", origin.url());
    let larder = Setup::new().config(config("4M")).start();
    let resize = |size| {
        larder.write("larder.toml", config(size));
        let reloaded = larder.run(["reload", "--json"]).json();
        assert_eq!(reloaded["needs_restart"], serde_json::json!([]));
    };
    resize("32M");
    fill(&larder);
    assert_eq!(held(larder.connect()).len(), NAMES);
    resize("2M");
    wait_until("eviction", || larder.disk_usage() <= 2 * MIB);
    larder.get_hit("/new");
    larder.write("larder.toml", config("1k"));
    larder.run(["reload"]).assert_failure("too small");
}

#[test]
fn mistakes_about_disks_name_their_line() {
    for (keys, cause) in [
        (
            "max_size = '1G'\n[[disk]]\npath = 'a'",
            ":2: with [[disk]], each disk has",
        ),
        (
            "cache_dir = 'b'\n[[disk]]\npath = 'a'",
            ":2: `cache_dir` is short for",
        ),
        (
            "[[disk]]\npath = 'a'\n[[disk]]\npath = 'a/b'",
            ":5: an earlier [[disk]]",
        ),
        ("[[disk]]\nmax_size = '1G'", ":2: missing key"),
    ] {
        let setup = Setup::new().config(format!("origin = 'http://127.0.0.1:1'\n{keys}"));
        setup.refusal().assert_failure(cause);
    }
}

/// In this process, so that the test can hold one disk.
#[test]
fn a_stalled_disk_holds_up_no_other_and_its_share_comes_from_the_origin_until_it_is_back() {
    let (origin, setup, disk) = (file_server(), Setup::new(), StallingDisk::default());
    let settings = "listen = '127.0.0.1:0'\nadmin = '127.0.0.1:0'\nworkers = 1\nmemory = 0\n";
    let text = settings.to_owned() + &config(&origin, &["a", "b", "stalls"]);
    let seams = Seams {
        disk: Arc::new(disk.clone()),
        ..Seams::default()
    };
    let config = Config::from_toml(&text, setup.path("larder.toml")).unwrap();
    let daemon = Daemon::start(config, Overrides::default(), seams).unwrap();
    let connect = || Client::connect(daemon.listeners[0].address);
    let count_out = || {
        daemon
            .engine()
            .disks
            .figures()
            .values()
            .map(|it| it.out_of_service)
            .sum::<u64>()
    };
    (0..NAMES).for_each(|number| drop(connect().send(path(number).as_str())));
    let all_on_disk = || {
        ["a", "b", "stalls"]
            .map(|it| setup.path(it))
            .iter()
            .map(|it| {
                if it.join("segments").exists() {
                    on_disk(it).len()
                } else {
                    0
                }
            })
            .sum::<usize>()
            == NAMES
    };
    wait_until("the writes", all_on_disk);
    let own = on_disk(&setup.path("stalls"));
    let (waiting, later, untouched) = (path(own[own.len() - 1]), path(own[1]), path(own[2]));

    disk.stall(|call| call.path.iter().any(|part| part == "stalls"));
    let mut client = connect();
    client.write(waiting.as_str());
    for path in (0..NAMES).filter(|it| !own.contains(it)).map(path) {
        connect()
            .send(path.as_str())
            .assert_hit()
            .assert_body(body(&path, 1));
    }
    setup
        .run(["purge", &later, "--cache-dir", "a"])
        .assert_success();
    client
        .response()
        .assert_miss()
        .assert_body(body(&waiting, 1));
    assert_eq!(count_out(), 1);
    connect()
        .send(later.as_str())
        .assert_miss()
        .assert_body(body(&later, 1));

    disk.recover();
    wait_until("its return", || count_out() == 0);
    connect().send(untouched.as_str()).assert_hit();
    connect().send(later.as_str()).assert_miss();
    assert_eq!(disk.calls_on_event_loops(), [""; 0]);
}
