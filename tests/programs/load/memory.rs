//! Memory stays bounded, and every miss is stored, however slow the disk or the clients are.

use std::thread;
use std::time::Instant;

use parking_lot::Mutex;

use super::rig::{MB, Rig};
use super::traffic::*;
use crate::support::*;

/// The default budget of buffers, and half as much again for all else.
const MOST_GROWTH: u64 = 96 * MIB;
const LIMIT: u64 = 256 * MIB;

/// One crowd at a time: the kernel drops packets once all sockets together hold too much.
static CROWD: Mutex<()> = Mutex::new(());

fn start(origin: &Origin) -> Rig {
    Rig::start(Setup::new().origin(origin), "ext4")
}

#[track_caller]
fn within_the_budget(larder: &Larder, load: impl FnOnce()) {
    let before = larder.rss();
    load();
    let growth = larder.peak_rss() - before;
    assert!(growth < MOST_GROWTH, "grew by {} MiB", growth / MIB);
}

fn warm(larder: &Larder, paths: &[String]) {
    larder.write("urls.txt", paths.join("\n"));
    let mut warming = Process::spawn(&mut larder.command(["warm", "urls.txt"]));
    // It is meant to wait for the disk, which may take longer than one deadline.
    let started = Instant::now();
    while !warming.has_exited() && started.elapsed() < DEADLINE {
        thread::sleep(DEADLINE / 300);
    }
    warming.wait().assert_success();
}

fn slow_fills() -> Vec<String> {
    paths("paused", 1100 * KIB, 300)
}

fn cold_files() -> Vec<String> {
    paths("file", 600 * KIB, 1000)
}

fn uncacheable_files() -> Vec<String> {
    paths("uncacheable", 1500 * KIB, 400)
}

#[test]
fn small_ranges_of_a_huge_object_on_a_slow_disk_stay_within_the_budget() {
    let origin = origin();
    let mut rig = start(&origin);
    // First from the origin, then from the disk.
    for _ in 0..2 {
        rig.slow_disk_to(30 * MB);
        within_the_budget(&rig, || read_ranges(&rig, 240));
        rig.restart_cold();
    }
}

#[test]
fn misses_that_outrun_the_disk_are_all_stored_within_the_budget() {
    let (origin, misses) = (origin(), paths("file", 250_000, 1200));
    let mut rig = start(&origin);
    rig.slow_disk_to(30 * MB);
    within_the_budget(&rig, || store(&rig, &misses));
    rig.restart_cold();
    expect_hits(&rig, &misses);
}

#[test]
fn warm_waits_for_a_slow_disk() {
    let (origin, urls) = (origin(), paths("file", 250_000, 800));
    let mut rig = start(&origin);
    rig.slow_disk_to(15 * MB);
    within_the_budget(&rig, || warm(&rig, &urls));
    rig.restart_cold();
    expect_hits(&rig, &urls);
}

#[test]
fn hundreds_of_slow_fills_are_served_and_stored_under_a_memory_limit() {
    let _alone = CROWD.lock();
    let (gate, fills) = (Gate::new(), slow_fills());
    let origin = origin_pausing_at(&gate);
    let mut rig = start(&origin);
    rig.restart_within(LIMIT);
    let clients = SlowClients::ask(&rig, &fills);
    origin.await_total(fills.len());
    origin.await_standstill();
    serve_fast_client(&rig, "beside");
    gate.open();
    clients.finish();
    rig.restart_cold();
    expect_hits(&rig, &fills);
}

#[test]
fn a_thousand_slow_readers_of_cold_files_are_served_under_a_memory_limit() {
    let _alone = CROWD.lock();
    let (origin, files) = (origin(), cold_files());
    let mut rig = start(&origin);
    store(&rig, &files);
    rig.restart_within(LIMIT);
    let clients = SlowClients::ask(&rig, &files);
    clients.await_answers();
    serve_fast_client(&rig, "beside");
    clients.finish();
    assert!(files.iter().all(|path| origin.count(path) == 1));
}

#[test]
fn hundreds_of_slow_readers_of_uncacheable_bodies_are_served_under_a_memory_limit() {
    let _alone = CROWD.lock();
    let origin = origin();
    let mut rig = start(&origin);
    rig.restart_within(LIMIT);
    let clients = SlowClients::ask(&rig, &uncacheable_files());
    clients.await_answers();
    origin.await_standstill();
    serve_fast_client(&rig, "beside");
    clients.finish();
}

#[test]
fn every_load_at_once_on_a_slow_disk_is_served_under_a_memory_limit() {
    let _alone = CROWD.lock();
    let (gate, fills, files) = (Gate::new(), slow_fills(), cold_files());
    let (misses, urls) = (paths("miss", 250_000, 200), paths("warm", 250_000, 100));
    // Two origins, since these crowds together are more than one's `max_connections`.
    let (relayed, origin) = (origin(), origin_pausing_at(&gate));
    let routes = [("/", origin.url()), ("/uncacheable/", relayed.url())]
        .map(|(path, url)| format!("[[route]]\npath = '{path}'\norigin = '{url}'\n"));
    let mut rig = Rig::start(Setup::new().config(routes.concat()), "ext4");
    store(&rig, &files);
    rig.restart_within(LIMIT);

    let readers = SlowClients::ask(&rig, &[files, uncacheable_files()].concat());
    readers.await_answers();
    rig.slow_disk_to(30 * MB);
    let fillers = SlowClients::ask(&rig, &fills);
    thread::scope(|scope| {
        scope.spawn(|| read_ranges(&rig, 48));
        scope.spawn(|| store(&rig, &misses));
        scope.spawn(|| warm(&rig, &urls));
        fillers.await_answers();
        serve_fast_client(&rig, "while-fills-stand-still");
        gate.open();
        serve_fast_client(&rig, "while-fills-end");
    });
    rig.release_disk();
    readers.finish();
    fillers.finish();

    assert!(!rig.cgroup.has_killed());
    rig.restart_cold();
    expect_hits(&rig, &[fills, misses, urls].concat());
}
