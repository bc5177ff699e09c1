//! A damaged cache costs misses: never a wrong byte, a hang, or a purge undone.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::cache::{files, flip_byte};
use crate::support::*;

const SMALL: u64 = 20 * KIB;
const LARGE: u64 = 2 * MIB + 500;

type Harm = fn(&Path, u64);

const HARMS: [(&str, Harm); 4] = [
    ("flipped", flip_byte),
    ("cut", cut),
    ("deleted", |path, _| fs::remove_file(path).unwrap()),
    // Permissions would not stop a test that runs as root.
    ("unreadable", |path, _| {
        fs::remove_file(path).unwrap();
        fs::create_dir(path).unwrap();
    }),
];

fn cut(path: &Path, length: u64) {
    let file = fs::File::options().write(true).open(path).unwrap();
    file.set_len(length).unwrap();
}

fn body(path: &str) -> Pattern {
    Pattern::new(path, 1, if path.contains("large") { LARGE } else { SMALL })
}

fn file_server() -> Origin {
    Origin::start(|request| Reply::file(request, body(request.path())))
}

fn harm_each_kind_of_body(while_running: bool) {
    let origin = file_server();
    for (what, harm) in HARMS {
        // Without the RAM tier, every hit reads the damaged file.
        let mut larder = Setup::new()
            .origin(&origin)
            .flags(["--memory", "0"])
            .start();
        let paths = ["/small", "/large"].map(|path| format!("{path}-{what}"));
        for path in &paths {
            // The second hit goes out by sendfile, on the strength of the first one's checks.
            larder.get_hit(&**path);
            larder.get(path).assert_hit();
        }
        let places = paths
            .each_ref()
            .map(|path| larder.await_on_disk(&body(path).part(0..64).to_vec()));
        if !while_running {
            larder.stop();
        }
        harm(&places[0].0, places[0].1 + SMALL / 2);
        harm(&places[1].0, LARGE * 3 / 4);
        if !while_running {
            larder.restart();
        }
        for path in &paths {
            larder.get(path).assert_status(200).assert_body(body(path));
            larder.get_hit(&**path).assert_body(body(path));
        }
        if what == "flipped" {
            assert_eq!(
                larder.metric("larder_store_checksum_failures_total", &[]),
                2.0
            );
        }
    }
}

#[test]
fn files_harmed_under_a_running_daemon_give_no_wrong_byte_and_heal() {
    harm_each_kind_of_body(true);
}

#[test]
fn files_harmed_while_the_daemon_is_stopped_give_no_wrong_byte_and_heal() {
    harm_each_kind_of_body(false);
}

#[test]
fn a_bad_chunk_that_the_origin_cannot_replace_cuts_the_response() {
    // Beyond the first read, which comes before the head.
    let (body, bad) = (Pattern::new("/large", 1, 5 * MIB), 3 * MIB + 5);
    let origin = Origin::always(Reply::fresh(body));
    let mut larder = Larder::start(&origin);
    larder.get_hit("/large");
    larder.restart();
    flip_byte(&files(&larder.cache_dir().join("bodies"))[0], bad);

    let mut client = larder.connect();
    client.begin("/large").assert_hit();
    assert!(client.expect_cut(body) <= bad);
    larder.get("/large").assert_miss().assert_body(body);
}

#[test]
fn a_cache_directory_emptied_under_a_running_daemon_fills_again() {
    let origin = file_server();
    let mut larder = Larder::start(&origin);
    larder.get_hit("/large");
    larder.await_on_disk(b"/large");
    for name in ["segments", "bodies"] {
        fs::remove_dir_all(larder.cache_dir().join(name)).unwrap();
    }
    larder.get("/large").assert_body(body("/large"));
    larder.get_hit("/large-2").assert_body(body("/large-2"));
    larder.restart();
    larder.get_hit("/large").assert_body(body("/large"));
}

/// Two segments, of which the first has a dead list that holds a purge.
fn stopped_cache_with_a_purge(origin: &Origin) -> Larder {
    let mut larder = Larder::start(origin);
    larder.get_hit("/neighbour");
    larder.get_hit("/purged");
    larder.restart();
    larder.get_hit("/kept");
    larder.purge(json!({"urls": ["/purged"]}));
    larder.stop();
    larder
}

#[test]
fn with_any_one_metadata_file_damaged_the_daemon_keeps_what_it_can_prove() {
    let origin = file_server();
    let stopped = stopped_cache_with_a_purge(&origin);
    let all = files(&stopped.cache_dir());
    let first_dead_list = all
        .iter()
        .find(|path| path.extension() == Some("dead".as_ref()))
        .unwrap();
    let first_segment = first_dead_list.with_extension("probation");
    let length = |path: &Path| fs::metadata(path).unwrap().len();
    let victims = [
        (stopped.cache_dir().join("journal.a"), 40),
        (stopped.cache_dir().join("journal.b"), 9),
        (first_dead_list.clone(), length(first_dead_list) - 8),
        (first_segment.clone(), length(&first_segment) - 30),
    ];
    in_parallel(victims.len(), |index| {
        let (victim, offset) = &victims[index];
        for (what, harm) in HARMS {
            let setup = Setup::new().origin(&origin);
            let name = |path: &Path| {
                format!(
                    "cache/{}",
                    path.strip_prefix(stopped.cache_dir()).unwrap().display()
                )
            };
            for path in &all {
                setup.write(&name(path), fs::read(path).unwrap());
            }
            harm(&setup.path(&name(victim)), *offset);

            let larder = setup.start();
            let is_hit = |path| larder.get(path).assert_body(body(path)).is_hit();
            let is_footer_only = *victim == first_segment && matches!(what, "flipped" | "cut");
            let can_prove_neighbour = name(victim).contains("journal") || is_footer_only;
            assert_eq!(
                ["/purged", "/kept", "/neighbour"].map(is_hit),
                [false, true, can_prove_neighbour],
                "{} {what}",
                name(victim)
            );
        }
    });
}

#[test]
fn with_both_journals_lost_the_daemon_starts_empty_rather_than_undo_a_purge() {
    let origin = file_server();
    let mut larder = stopped_cache_with_a_purge(&origin);
    for path in files(&larder.cache_dir()) {
        if !path.to_str().unwrap().ends_with(".probation") {
            fs::remove_file(path).unwrap();
        }
    }
    larder.restart();
    larder.await_log("lost its journal");
    larder.get("/purged").assert_miss();
    larder.get_hit("/kept").assert_body(body("/kept"));
}
