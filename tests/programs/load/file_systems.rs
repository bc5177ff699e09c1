//! What must hold on each file system.

use std::fs;

use super::rig::{MB, Rig};
use super::traffic::*;
use crate::support::*;

fn ram_hits_pass_held_up_reads(file_system: &str) {
    let (origin, records) = (origin(), paths("file", 30_000, 1000));
    let setup = Setup::new().origin(&origin).flags(["--workers", "1"]);
    let mut rig = Rig::start(setup, file_system);
    store(&rig, &records);
    rig.get(HotClient::PATH);
    rig.restart_cold();
    let mut hot = HotClient::new(&rig);
    rig.disk.evict_pages();
    // Apart and out of order, so that the kernel cannot merge their reads.
    let mut cold = Vec::from_iter(records.iter().step_by(2));
    fastrand::Rng::with_seed(1).shuffle(&mut cold);
    let mut clients = Vec::from_iter(cold.iter().map(|_| rig.connect()));

    rig.hold_disk();
    (clients.iter_mut().zip(&cold)).for_each(|(client, path)| client.write(path));
    wait_until("a read to reach the disk", || {
        rig.disk.reads_in_flight() > 0
    });
    hot.expect_ram_hits(&rig);
    let answered = clients.iter().filter(|client| has_answer(client)).count();
    assert!(answered < 10, "{answered} cold reads were not held up");

    rig.release_disk();
    for (client, path) in clients.iter_mut().zip(cold) {
        client.response().assert_hit().assert_body(body(path));
    }
}

fn has_answer(client: &Client) -> bool {
    let flags = rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT;
    rustix::net::recv(client.wire.socket(), &mut [0; 1], flags).is_ok()
}

#[test]
fn ram_hits_pass_cold_reads_that_the_disk_holds_up_on_ext4() {
    ram_hits_pass_held_up_reads("ext4");
}

#[test]
fn ram_hits_pass_cold_reads_that_the_disk_holds_up_on_xfs() {
    ram_hits_pass_held_up_reads("xfs");
}

#[test]
fn ram_hits_pass_cold_reads_that_the_disk_holds_up_on_btrfs() {
    ram_hits_pass_held_up_reads("btrfs");
}

/// A body of unknown length grows its file, for which XFS sets aside more than was written.
fn disk_usage_stays_within_max_size(file_system: &str) {
    let (origin, max_size) = (origin(), 100 * MIB);
    let flags = ["--max-size", &max_size.to_string()];
    let rig = Rig::start(Setup::new().origin(&origin).flags(flags), file_system);
    rig.slow_disk_to(60 * MB);
    let (bodies, records) = (paths("chunked", 1_100_000, 128), paths("file", 30_000, 512));
    let mut most = 0;
    for (bodies, records) in bodies.chunks(8).zip(records.chunks(32)) {
        // Twice, since a full cache admits a large body on its second request.
        for paths in [bodies, records, bodies] {
            fetch(&rig, paths, |_| {});
        }
        most = most.max(rig.disk_usage());
        assert!(most <= max_size, "{} MiB on the disk", most / MIB);
    }
    assert!(most > max_size / 2, "only {} MiB were used", most / MIB);
    assert!(rig.metric("larder_store_evictions_total", &[]) > 0.0);
}

#[test]
fn disk_usage_stays_within_max_size_on_ext4() {
    disk_usage_stays_within_max_size("ext4");
}

#[test]
fn disk_usage_stays_within_max_size_on_xfs() {
    disk_usage_stays_within_max_size("xfs");
}

#[test]
fn disk_usage_stays_within_max_size_on_btrfs() {
    disk_usage_stays_within_max_size("btrfs");
}

fn stores_and_serves_every_size(setup: &Setup) {
    let lengths = [1, 4097, 100_000, 256 * KIB + 1, MIB, 5 * MIB + 3];
    let of_length = |length| [paths("file", length, 1), paths("chunked", length, 1)].concat();
    let (origin, all) = (origin(), lengths.map(of_length).concat());
    let mut larder = setup.clone().origin(&origin).start();
    fetch(&larder, &all, |head| _ = head.assert_miss());
    larder.restart();
    // A first read, and those after it, take different ways.
    (0..3).for_each(|_| expect_hits(&larder, &all));
    assert_eq!(origin.total(), all.len());
    assert_eq!(larder.metric("larder_store_disk_errors_total", &[]), 0.0);
    larder.stop();
    larder.run(["verify"]).assert_success();
}

#[test]
fn a_cache_on_tmpfs_stores_and_serves_every_size() {
    let setup = Setup::new();
    let _mount = Mount::new("tmpfs", "size=256m", "tmpfs", setup.cache_dir());
    stores_and_serves_every_size(&setup);
}

#[test]
fn a_cache_on_overlayfs_stores_and_serves_every_size() {
    let setup = Setup::new();
    let layers = ["lowerdir", "upperdir", "workdir"].map(|layer| {
        fs::create_dir(setup.path(layer)).unwrap();
        format!("{layer}={}", setup.path(layer).display())
    });
    let _mount = Mount::new("overlay", &layers.join(","), "overlay", setup.cache_dir());
    stores_and_serves_every_size(&setup);
}

#[test]
fn a_body_enters_the_page_cache_only_when_it_is_read_again() {
    let (origin, path) = (origin(), "/file/8000000/film");
    let mut rig = Rig::start(Setup::new().origin(&origin), "ext4");
    rig.get(path);
    rig.restart_cold();
    let posts_reads = || {
        let posted = || rig.metric("larder_reads_total", &[("path", "pool")]);
        let before = posted();
        rig.get(path).assert_hit().assert_body(body(path));
        posted() > before
    };
    assert_eq!([(); 4].map(|()| posts_reads()), [true, true, false, false]);
}
