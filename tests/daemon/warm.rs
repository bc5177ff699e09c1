//! `larder warm`, with and without a daemon.

use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::*;

pub fn body_of(target: &str) -> Pattern {
    Pattern::new(target, 1, 2 * KIB)
}

pub fn site() -> Origin {
    Origin::start(|request| Reply::fresh(body_of(&request.target)))
}

fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("/o/{number}")).collect()
}

/// The JSON summary, whose `complete` must agree with the exit status.
#[track_caller]
pub fn warm(setup: &Setup, arguments: &[&str]) -> Value {
    let output = setup.run(["warm", "--json"].iter().chain(arguments));
    let summary = output.json();
    assert_eq!(summary["complete"], output.status.success(), "{output:#?}");
    summary
}

#[test]
fn a_directory_warmed_with_no_daemon_serves_elsewhere_with_the_origin_stopped() {
    let (origin, here, there) = (site(), Setup::new(), Setup::new());
    let film = Pattern::new("film", 1, 3 * MIB + 5);
    origin.switch_to(move |request| match request.path() {
        "/film" => Reply::fresh(film),
        "/stream" => Reply::fresh(film).chunked(),
        path => Reply::fresh(body_of(path)),
    });
    here.write("urls.txt", numbered(300).join("\n") + "\n/film\n/stream");
    let output = here.run([
        "warm",
        "urls.txt",
        "--origin",
        &origin.url(),
        "--cache-dir",
        "seed",
    ]);
    assert!(
        output
            .assert_success()
            .stdout
            .contains("Warmed 302 of 302 URLs"),
        "{output:#?}"
    );
    assert_eq!(origin.total(), 302);

    origin.stop();
    run(Command::new("cp")
        .arg("-r")
        .arg(here.path("seed"))
        .arg(there.cache_dir()))
    .assert_success();
    let larder = there.origin(&origin).start();
    let mut client = larder.connect();
    for target in numbered(300) {
        client
            .send(&target[..])
            .assert_hit()
            .assert_body(body_of(&target));
    }
    client.send("/film").assert_hit().assert_body(film);
    client.send("/stream").assert_hit().assert_body(film);
}

#[test]
fn warming_through_a_daemon_skips_what_is_fresh_and_stays_out_of_the_hit_ratio() {
    let origin = site();
    let larder = Larder::start(&origin);
    let public = "https://www.example.com/b";
    assert_eq!(warm(&larder, &["/a", public])["stored"], 2);
    let again = warm(&larder, &[&format!("{}/a", origin.url()), "/b", "/c"]);
    assert_eq!(
        (&again["fresh"], &again["stored"], origin.total()),
        (&json!(2), &json!(1), 3)
    );
    assert_eq!(larder.metric("larder_requests_total", &[]), 0.0);
    larder.get("/b").assert_hit().assert_body(body_of("/b"));
}

#[test]
fn warm_says_when_a_url_is_uncacheable_or_varies_on_user_agent() {
    let origin = Origin::start(|request| match request.path() {
        "/private" => Reply::ok("mine").cache_control("private"),
        "/cookie" => Reply::fresh("hello").with("Set-Cookie", "id=1"),
        "/gone" => Reply::status(404).cache_control("max-age=60"),
        "/cut" => Reply::fresh(body_of("/cut")).cut_at(100),
        "/etag" => Reply::ok("checked").with("ETag", "\"1\""),
        _ => Reply::fresh("yours").with("Vary", "User-Agent"),
    });
    let larder = Larder::start(&origin);
    larder.write(
        "urls.txt",
        "/private\n/cookie\n/gone\n/cut\n/etag\n/agent\n",
    );
    let output = larder.run(["warm", "urls.txt"]);
    assert_eq!(output.status.code(), Some(1));
    for line in [
        "/private (urls.txt:1): not stored: private",
        "/gone (urls.txt:3): the origin answered 404",
    ] {
        assert!(output.stderr.contains(line), "{output:#?}");
    }
    for words in [
        "set_cookie",
        "strip_cookies",
        "varies 1 URL on user-agent",
        "1 URL no lifetime",
    ] {
        assert!(output.stdout.contains(words), "{output:#?}");
    }
    let summary = warm(&larder, &["urls.txt"]);
    assert_eq!(summary["refused"], json!({"private": 1, "set_cookie": 1}));
    assert_eq!(
        (&summary["failed"], &summary["varies_on"]),
        (&json!(2), &json!({"user-agent": 1}))
    );

    assert_eq!(
        warm(&larder, &["/agent", "-H", "User-Agent: tv"])["varies_on"],
        json!({})
    );
    larder
        .send(Request::get("/agent").with("User-Agent", "tv"))
        .assert_hit();
}

#[test]
fn each_encoding_that_browsers_ask_for_is_warmed() {
    let origin = Origin::start(|request| {
        Reply::fresh(request.header("accept-encoding").unwrap().to_owned())
            .with("Vary", "Accept-Encoding")
    });
    let larder = Larder::start(&origin);
    assert_eq!(warm(&larder, &["/app.js"])["stored"], 1);
    for (asked, class) in [
        ("gzip, deflate, br, zstd", "gzip, br"),
        ("gzip, deflate", "gzip"),
        ("identity", "identity"),
    ] {
        larder
            .send(Request::get("/app.js").with("Accept-Encoding", asked))
            .assert_hit()
            .assert_body(class);
    }
    larder.get("/app.js").assert_hit();
    assert_eq!(
        (&warm(&larder, &["/app.js"])["fresh"], origin.total()),
        (&json!(1), 3)
    );
}

#[test]
fn check_reports_coverage_and_refresh_asks_again() {
    let origin = Origin::start(|request| Reply::file(request, body_of(request.path())));
    let larder = Larder::start(&origin);
    warm(&larder, &["/a", "/b"]);
    larder.run(["purge", "/b", "--soft"]).assert_success();
    let coverage = warm(&larder, &["--check", "/a", "/b", "/c"]);
    assert_eq!(
        [&coverage["fresh"], &coverage["stale"], &coverage["missing"]],
        [1, 1, 1]
    );
    assert_eq!((&coverage["complete"], origin.total()), (&json!(false), 2));

    assert_eq!(warm(&larder, &["--refresh", "/a"])["stored"], 1);
    assert!(origin.last_request().header("if-none-match").is_some());
    origin.stop();
    assert_eq!(
        warm(&larder, &["/b"])["failed"],
        1,
        "a stale copy is not a warm one"
    );
}

#[test]
fn a_body_stored_in_part_is_completed() {
    let film = Pattern::new("film", 1, 12 * MIB + 7);
    let origin = Origin::start(move |request| Reply::file(request, film));
    let larder = Larder::start(&origin);
    larder.get_hit(Request::get("/film").with("Range", "bytes=2097152-2097160"));
    assert_eq!(warm(&larder, &["--check", "/film"])["missing"], 1);
    assert_eq!(warm(&larder, &["/film"])["stored"], 1);
    assert_eq!(origin.body_bytes(), 12 * MIB + 7);
    origin.stop();
    larder.get("/film").assert_hit().assert_body(film);
}

#[test]
fn a_busy_origin_is_given_its_pause_and_asked_again() {
    let origin = Origin::in_turn([
        Reply::status(429).with("Retry-After", 1),
        Reply::status(503),
        Reply::fresh("at last"),
    ]);
    let (setup, started) = (Setup::new(), Instant::now());
    assert_eq!(
        warm(&setup, &["/a", "--origin", &origin.url()])["stored"],
        1
    );
    assert!(origin.total() == 3 && started.elapsed().as_millis() >= 1500);
}

#[test]
fn an_origin_that_stays_down_is_given_up() {
    let (origin, setup) = (site(), Setup::new());
    origin.stop();
    setup.write("urls.txt", numbered(500).join("\n"));
    let summary = warm(
        &setup,
        &["urls.txt", "--origin", &origin.url(), "--concurrency", "1"],
    );
    assert_eq!(
        (&summary["failed"], &summary["skipped"]),
        (&json!(50), &json!({"the origin kept failing": 450}))
    );
}

#[test]
fn concurrency_rate_and_max_bytes_are_kept_to() {
    let gate = Gate::new();
    let origin = Origin::always(Reply::fresh(body_of("any")).pause_at(1, &gate));
    let larder = Larder::start(&origin);
    larder.write("urls.txt", numbered(40).join("\n"));
    let mut process = Process::spawn(&mut larder.command([
        "warm",
        "urls.txt",
        "--top",
        "10",
        "--concurrency",
        "3",
    ]));
    gate.await_arrivals(3);
    origin.await_standstill();
    assert_eq!(origin.total(), 3);
    gate.open();
    process.wait().assert_success();

    let started = Instant::now();
    assert_eq!(
        warm(&larder, &["urls.txt", "--top", "16", "--rate", "10"])["stored"],
        6
    );
    assert!(started.elapsed().as_millis() >= 500);

    let summary = warm(&larder, &["urls.txt", "--max-bytes", "10KiB"]);
    assert_eq!(
        [
            &summary["fresh"],
            &summary["stored"],
            &summary["skipped"]["--max-bytes was reached"]
        ],
        [16, 5, 19]
    );
}

#[test]
fn a_set_larger_than_the_cache_is_said_to_be() {
    let origin = Origin::start(|request| Reply::fresh(Pattern::new(request.path(), 1, 32 * KIB)));
    let setup = Setup::new();
    setup.write("urls.txt", numbered(200).join("\n"));
    let output = setup.run([
        "warm",
        "urls.txt",
        "--origin",
        &origin.url(),
        "--max-size",
        "4MiB",
    ]);
    assert!(
        !output.status.success() && output.stdout.contains("larger than the cache"),
        "{output:#?}"
    );
}

#[test]
fn warmed_objects_outlast_a_flood_of_objects_asked_for_once() {
    let origin = Origin::start(|request| Reply::fresh(Pattern::new(request.path(), 1, 32 * KIB)));
    let larder = Setup::new()
        .origin(&origin)
        .flags(["--max-size", "8MiB"])
        .start();
    larder.write("urls.txt", numbered(30).join("\n"));
    warm(&larder, &["urls.txt"]);
    let mut client = larder.connect();
    for number in 0..600 {
        client
            .send(&format!("/once/{number}")[..])
            .assert_status(200);
    }
    assert_eq!(warm(&larder, &["--check", "/once/0"])["missing"], 1);
    assert_eq!(warm(&larder, &["--check", "urls.txt"])["fresh"], 30);
}

#[test]
fn ctrl_c_leaves_a_sound_directory_and_a_rerun_resumes() {
    let (film, gate) = (Pattern::new("film", 1, 4 * MIB), Gate::new());
    let stalled = Reply::fresh(film).pause_at(2 * MIB, &gate);
    let origin = Origin::start(move |request| match request.path() {
        "/film" => stalled.clone(),
        path => Reply::fresh(body_of(path)),
    });
    let setup = Setup::new();
    setup.write("urls.txt", numbered(50).join("\n") + "\n/film\n/last");
    let mut process = Process::spawn(&mut setup.command([
        "warm",
        "urls.txt",
        "--origin",
        &origin.url(),
        "--concurrency",
        "1",
    ]));
    gate.await_arrivals(1);
    process.signal(Signal::INT);
    let output = process.wait();
    assert!(
        output.status.code() == Some(130) && output.stdout.contains("Interrupted"),
        "{output:#?}"
    );

    let verified = setup.run(["verify", "--json"]).assert_success().json();
    assert_eq!(
        [
            &verified["objects"],
            &verified["damaged"],
            &verified["dropped_at_start"]
        ],
        [50, 0, 0]
    );
    gate.open();
    let rerun = warm(&setup, &["urls.txt"]);
    assert_eq!([&rerun["fresh"], &rerun["stored"]], [50, 2]);
    setup
        .origin(&origin)
        .start()
        .get("/film")
        .assert_hit()
        .assert_body(film);
}

#[test]
fn ctrl_c_stops_the_daemons_warming_too() {
    let gate = Gate::new();
    let origin = Origin::always(Reply::fresh(body_of("any")).pause_at(1, &gate));
    let larder = Larder::start(&origin);
    larder.write("urls.txt", numbered(1000).join("\n"));
    let mut process = Process::spawn(&mut larder.command([
        "warm",
        "urls.txt",
        "--concurrency",
        "1",
        "--rate",
        "50",
    ]));
    gate.await_arrivals(1);
    process.signal(Signal::INT);
    process.wait();
    gate.open();
    origin.await_standstill();
    assert!(origin.total() < 100, "{}", origin.total());
}

#[test]
fn flags_that_a_running_daemon_would_ignore_are_refused() {
    let (origin, other) = (site(), site());
    let larder = Larder::start(&origin);
    larder
        .run(["warm", "/a", "--origin", &other.url()])
        .assert_failure("a daemon holds this cache");
    larder
        .run(["warm", "/a", "--max-size", "1GiB"])
        .assert_failure("restart it");
    larder
        .run(["warm", "/a", "-H", "Range: bytes=0-1"])
        .assert_failure("no range header");
    larder
        .run(["warm", "/a", "--origin", &origin.url()])
        .assert_success();
    assert_eq!((origin.total(), other.total()), (1, 0));
}

#[test]
fn ctrl_c_ends_the_wait_for_a_daemon_that_does_not_answer() {
    let (silent, setup) = (
        Origin::always(Reply::hang()).leaving_bodies_unread(),
        Setup::new(),
    );
    let mut process = Process::spawn(&mut setup.command(["warm", "/a", "--admin", &silent.url()]));
    silent.await_total(1);
    process.signal(Signal::INT);
    assert!(!process.wait().status.success());
}

#[test]
fn a_balancer_that_cannot_tell_is_not_taken_to_have_said_missing_or_stored() {
    let balancer = Origin::always(Reply::fresh("page").with("Cache-Status", "other; fwd=bypass"));
    let (setup, url) = (Setup::new(), balancer.url());
    assert_eq!(warm(&setup, &["/a", "--via", &url])["failed"], 1);
    balancer.stop();
    assert_eq!(warm(&setup, &["/a", "--via", &url, "--check"])["failed"], 1);
}
