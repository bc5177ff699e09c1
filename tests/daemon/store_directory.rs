//! The cache directory is deleted or replaced while the daemon serves.

use std::fs;

use crate::support::*;

const MISSING: &str = "larder_store_directory_missing";
const LOSSES: &str = "larder_store_directory_losses_total";

fn body(path: &str) -> Pattern {
    Pattern::new(path, 1, if path == "/large" { 2 * MIB } else { 1000 })
}

fn file_server() -> Origin {
    Origin::start(|request| Reply::file(request, body(request.path())))
}

fn filled(origin: &Origin) -> Larder {
    let larder = Larder::start(origin);
    larder.get_hit("/small");
    larder.get_hit("/large");
    larder.await_on_disk(b"/large");
    larder
}

/// In one step, which the daemon's own writes cannot disturb.
fn take_directory_away(larder: &Larder) {
    fs::rename(larder.cache_dir(), larder.path("old")).unwrap();
}

fn await_recovery(larder: &Larder) {
    larder.await_log("is in use again");
    wait_until("a verb to find the daemon", || {
        larder.run(["stats"]).status.success()
    });
}

#[track_caller]
fn assert_fills_again_for_good(larder: &mut Larder) {
    assert_eq!(larder.metric(MISSING, &[]), 0.0);
    for path in ["/small", "/large"] {
        larder.get(path).assert_miss().assert_body(body(path));
        larder.get_hit(path);
    }
    assert_eq!(
        larder.run(["purge", "/small", "--json"]).json()["objects"],
        1
    );
    larder.restart();
    larder
        .get("/large")
        .assert_hit()
        .assert_body(body("/large"));
    larder.get("/small").assert_miss();
    larder.run(["verify"]).assert_success();
}

#[test]
fn a_deleted_cache_directory_is_logged_shown_and_made_again() {
    let origin = file_server();
    let mut larder = filled(&origin);
    wait_until("the removal", || {
        fs::remove_dir_all(larder.cache_dir()).is_ok()
    });
    larder.await_log("was deleted or replaced");
    larder.get("/large").assert_body(body("/large"));
    await_recovery(&larder);
    larder.run(["purge", "/large"]).assert_success();

    assert_eq!(larder.metric(LOSSES, &[]), 1.0);
    let stats = larder.run(["stats"]).stdout;
    assert!(stats.contains("cache directory was deleted"), "{stats}");
    larder.refusal().assert_failure("in use by another");
    assert_fills_again_for_good(&mut larder);
}

#[test]
fn a_cache_that_is_put_in_the_directorys_place_brings_back_nothing() {
    let origin = file_server();
    let mut larder = filled(&origin);
    let mut other = filled(&origin);
    other.get_hit("/only-there");
    other.kill();
    take_directory_away(&larder);
    fs::rename(other.cache_dir(), larder.cache_dir()).unwrap();
    await_recovery(&larder);
    assert_fills_again_for_good(&mut larder);
    larder.get("/only-there").assert_miss();
}

#[test]
fn somebody_elses_directory_in_its_place_is_left_alone_until_it_is_free() {
    let origin = file_server();
    let mut larder = filled(&origin);
    larder.write("theirs/notes.txt", "mine");
    take_directory_away(&larder);
    fs::rename(larder.path("theirs"), larder.cache_dir()).unwrap();
    larder.await_log("notes.txt");

    for _ in 0..2 {
        larder
            .get("/large")
            .assert_miss()
            .assert_body(body("/large"));
    }
    assert_eq!(larder.metric(MISSING, &[]), 1.0);
    let admin = format!("http://{}", larder.admin_address);
    let stats = larder.run(["stats", "--admin", &admin]).stdout;
    assert!(stats.contains("nothing is being stored"), "{stats}");
    assert_eq!(fs::read_dir(larder.cache_dir()).unwrap().count(), 1);

    fs::remove_file(larder.cache_dir().join("notes.txt")).unwrap();
    await_recovery(&larder);
    assert_fills_again_for_good(&mut larder);
}

#[test]
fn a_deleted_lock_or_contact_file_is_made_again_and_costs_nothing() {
    let origin = file_server();
    let larder = filled(&origin);
    let contact = larder.cache_dir().join("admin.json");
    fs::remove_file(&contact).unwrap();
    wait_until("the contact file", || contact.exists());
    larder.run(["stats"]).assert_success();

    fs::remove_file(larder.cache_dir().join("larder.lock")).unwrap();
    await_recovery(&larder);
    larder.refusal().assert_failure("in use by another");
    larder.get("/small").assert_hit();
    larder.get("/large").assert_hit();
    assert_eq!(larder.metric(LOSSES, &[]), 0.0);
}
