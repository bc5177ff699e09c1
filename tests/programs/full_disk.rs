//! A cache on a small file system that really fills up. Mounting it needs root.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::support::*;

fn small_disk(path: PathBuf) -> Mount {
    Mount::new("tmpfs", "size=8m", "tmpfs", path)
}

/// Takes every block that is left.
fn fill(mount: &Mount) -> PathBuf {
    let ballast = mount.0.join("ballast");
    let error = fs::write(&ballast, vec![1; 9 << 20]).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    ballast
}

fn body(path: &str) -> Pattern {
    Pattern::new(
        path,
        1,
        if path.starts_with("/large") {
            MIB + 100
        } else {
            50 * KIB
        },
    )
}

fn start() -> (Origin, Larder, Mount) {
    let origin = Origin::start(|request| Reply::file(request, body(request.path())));
    let setup = Setup::new()
        .origin(&origin)
        .flags(["--cache-dir", "disk/cache"]);
    let mount = small_disk(setup.path("disk"));
    std::os::unix::fs::symlink("disk/cache", setup.cache_dir()).unwrap();
    (origin, setup.start(), mount)
}

fn fetch_many(larder: &Larder, round: &str) {
    in_parallel(3, |client| {
        for number in 0..40 {
            let path = format!(
                "/{}-{round}-{client}-{number}",
                if number % 10 == 5 { "large" } else { "small" }
            );
            larder
                .get(&path)
                .assert_status(200)
                .assert_body(body(&path));
        }
    });
}

#[test]
fn a_cache_whose_size_is_larger_than_its_disk_evicts_and_goes_on_storing() {
    let (_origin, larder, _mount) = start();
    fetch_many(&larder, "first");
    larder
        .get_hit("/small-last")
        .assert_body(body("/small-last"));
    assert!(larder.metric("larder_store_evictions_total", &[]) > 0.0);
    assert_eq!(larder.metric("larder_store_disk_errors_total", &[]), 0.0);
}

#[test]
fn on_a_disk_that_others_fill_bodies_arrive_whole_purges_hold_and_storing_resumes() {
    let (_origin, mut larder, mount) = start();
    for path in ["/small-kept", "/large-kept", "/small-purged"] {
        larder.get_hit(path);
    }
    larder.restart();
    let ballast = fill(&mount);

    fetch_many(&larder, "full");
    larder
        .get("/large-kept")
        .assert_hit()
        .assert_body(body("/large-kept"));
    larder.purge(json!({"urls": ["/small-purged"]}));
    larder.kill();
    fill(&mount);
    larder.restart();
    larder
        .get("/small-kept")
        .assert_hit()
        .assert_body(body("/small-kept"));
    larder.get("/small-purged").assert_miss();

    larder.stop();
    fill(&mount);
    larder.restart();
    larder.run(["stats"]).assert_success();

    larder.stop();
    fs::remove_file(larder.cache_dir().join("admin.json.spare")).unwrap();
    fill(&mount);
    larder.restart();
    larder.await_log("commands cannot find this daemon");
    larder.get("/large-kept").assert_hit();

    fs::remove_file(ballast).unwrap();
    wait_until("commands to find the daemon", || {
        larder.run(["stats"]).status.success()
    });
    larder
        .get_hit("/large-later")
        .assert_body(body("/large-later"));
    larder.stop();
    larder.run(["verify"]).assert_success();
}

#[test]
fn one_of_several_disks_that_fills_is_taken_out_can_be_replaced_and_comes_back() {
    let origin = Origin::start(|request| Reply::file(request, body(request.path())));
    let disks = "[[disk]]\npath = 'a'\nmax_size = '4M'\n[[disk]]\npath = 'b'\nmax_size = '4M'";
    let setup = Setup::new().config(format!("origin = '{}'\n{disks}", origin.url()));
    let mount = small_disk(setup.path("b"));
    let store_some = |larder: &Larder, round: u8| {
        (0..20).for_each(|number| drop(larder.get_hit(format!("/{round}/{number}").as_str())));
    };
    let mut larder = setup.start();
    store_some(&larder, 0);
    // So that all of it is written before the disk fills.
    larder.restart();
    let await_out = |count: f64| {
        wait_until("the disks", || {
            larder.metric("larder_disk_out_of_service", &[]) == count
        });
    };
    let ballast = fill(&mount);
    await_out(1.0);
    store_some(&larder, 1);
    fs::remove_file(ballast).unwrap();
    await_out(0.0);
    for path in (0..20).map(|number| format!("/0/{number}")) {
        larder.get(&path).assert_hit().assert_body(body(&path));
    }

    fill(&mount);
    await_out(1.0);
    wait_until("its files to be closed", || {
        run(Command::new("umount").arg(&mount.0)).status.success()
    });
    larder.await_log("it is not mounted");
    assert_eq!(fs::read_dir(&mount.0).unwrap().count(), 0);
    let mut replace = Command::new("mount");
    run(replace.args(["-t", "tmpfs", "tmpfs"]).arg(&mount.0)).assert_success();
    await_out(0.0);
    store_some(&larder, 2);
}
