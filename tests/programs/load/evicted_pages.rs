//! A body's pages leave the page cache while a slow client is being sent them.

use std::thread;

use super::rig::Rig;
use super::traffic::*;
use crate::support::cache::files;
use crate::support::*;

const PATH: &str = "/file/8000000/film";

/// The client has the head of a response whose body was checked and in the page cache.
fn begin_slow_download(origin: &Origin) -> (Rig, Client) {
    let setup = Setup::new().origin(origin).flags(["--workers", "1"]);
    let mut rig = Rig::start(setup, "ext4");
    rig.get(PATH);
    rig.get(HotClient::PATH);
    rig.restart_cold();
    (0..4).for_each(|_| _ = rig.get(PATH).assert_hit());
    let mut client = connect_slowly(&rig);
    client.begin(PATH).assert_hit();
    (rig, client)
}

#[test]
fn pages_evicted_under_a_slow_client_are_read_again_off_the_event_loop() {
    let origin = origin();
    let (rig, mut client) = begin_slow_download(&origin);
    let mut hot = HotClient::new(&rig);
    rig.disk.evict_pages();
    rig.hold_disk();
    let download = thread::spawn(move || client.expect_rest(body(PATH)));
    wait_until("a read to reach the disk", || {
        rig.disk.reads_in_flight() > 0
    });
    hot.expect_ram_hits(&rig);
    assert!(!download.is_finished());
    rig.release_disk();
    download.join().unwrap();
    assert_eq!(origin.count(PATH), 1);
}

#[test]
fn pages_evicted_under_a_slow_client_are_checked_again() {
    let origin = origin();
    let (rig, mut client) = begin_slow_download(&origin);
    let file = (files(&rig.cache_dir().join("bodies")).pop()).expect("a body file");
    // Far past what the sockets hold, and within the first 4 MiB, which may be sent as one piece.
    rig.disk.rot(&file, 3 * MIB + 500 * KIB);
    rig.disk.evict_pages();
    client.expect_rest(body(PATH));
    assert!(rig.metric("larder_store_checksum_failures_total", &[]) > 0.0);
}
