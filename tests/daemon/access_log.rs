//! The access log: its lines, rotation, and a log that will not take them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use rustix::fs::{CWD, Mode, mkfifoat};

use crate::support::*;

fn lines(path: &Path, count: usize) -> Vec<String> {
    eventually("the log's lines", || {
        let text = fs::read_to_string(path).ok()?;
        (text.matches('\n').count() >= count).then(|| text.lines().map(str::to_owned).collect())
    })
}

fn logging_to(target: &str, origin: &Origin) -> Setup {
    Setup::new().origin(origin).flags(["--access-log", target])
}

#[test]
fn json_lines_tell_result_reason_and_bytes_but_no_secret() {
    let origin = Origin::start(|request| match request.path() {
        "/mine" => Reply::ok("mine").cache_control("private"),
        _ => Reply::fresh("hello"),
    });
    let larder = logging_to("access.log", &origin)
        .config("access_log_format = \"json\"")
        .start();
    let mut client = larder.connect();
    client.send("/a?v=1");
    wait_until("it to be stored", || {
        larder.metric("larder_store_objects", &[]) == 1.0
    });
    client.send("/a?v=1");
    client.send(
        Request::get("/mine?X-Amz-Signature=hush").with("Referer", "http://a.example/?token=hush"),
    );

    let lines = lines(&larder.path("access.log"), 3);
    assert!(!lines.concat().contains("hush"));
    let fields = [
        "method",
        "path",
        "status",
        "result",
        "reason",
        "cache_bytes",
        "origin_bytes",
    ];
    let read = |line: &String| {
        let line: serde_json::Value = serde_json::from_str(line).unwrap();
        fields
            .map(|field| line[field].to_string().replace('"', ""))
            .join(" ")
    };
    let expected = [
        "GET /a?v=1 200 miss null 0 5",
        "GET /a?v=1 200 hit null 5 0",
        "GET /mine?X-Amz-Signature=REDACTED 200 miss private 0 4",
    ];
    assert_eq!(lines.iter().map(read).collect::<Vec<_>>(), expected);
}

#[test]
fn secrets_under_odd_names_stay_out_and_the_log_still_warms() {
    let origin = Origin::start(|request| match request.path() {
        "/login" => Reply::ok("welcome").cache_control("no-store"),
        _ => Reply::fresh("hello"),
    });
    let mut larder = logging_to("access.log", &origin)
        .config("access_log_parameters = 'id'")
        .start();
    let public = ["/photo?w=300", "/photo?id=0cc175b9c0f1b6a831c3"];
    for target in ["/login?p=hunter2", "/film?x=9f86d081884c7d659a2f"]
        .into_iter()
        .chain(public)
    {
        larder.get(target);
    }
    larder.stop();
    let log = lines(&larder.path("access.log"), 4).concat();
    assert!(!log.contains("hunter2") && !log.contains("9f86d0"), "{log}");

    larder.run(["purge", "--all"]).assert_success();
    larder.run(["warm", "access.log"]).assert_success();
    assert_eq!(public.map(|target| origin.count(target)), [2, 2]);
    assert_eq!(origin.total(), 6);
}

#[test]
fn the_log_of_an_https_site_warms_its_https_entries() {
    let origin = Origin::always(Reply::fresh("hello"));
    let mut larder = logging_to("access.log", &origin)
        .config("trusted_proxies = '127.0.0.1'\n[[route]]\npreserve_host = true")
        .start();
    larder.send(Request::get("/a").with("X-Forwarded-Proto", "https"));
    larder.stop();
    larder
        .run(["warm", "--refresh", "access.log"])
        .assert_success();
    assert_eq!(origin.total(), 2);
    assert_eq!(
        origin.last_request().header("X-Forwarded-Proto"),
        Some("https")
    );
}

#[test]
fn the_last_lines_are_written_before_the_daemon_exits() {
    let origin = Origin::always(Reply::fresh("hello"));
    let mut larder = logging_to("-", &origin).start();
    larder.get("/last");
    let output = larder.stop();
    assert!(
        output.stdout.contains("\"GET /last HTTP/1.1\" 200 5 "),
        "{output:?}"
    );
}

#[test]
fn sigusr1_reopens_a_rotated_log() {
    let origin = Origin::always(Reply::fresh("hello"));
    let larder = logging_to("access.log", &origin).start();
    let (log, rotated) = (larder.path("access.log"), larder.path("access.log.1"));
    larder.get("/before");
    lines(&log, 1);
    fs::rename(&log, &rotated).unwrap();
    larder.process.signal(Signal::USR1);
    wait_until("a new log", || log.exists());
    larder.get("/after");
    assert!(matches!(&lines(&log, 1)[..], [only] if only.contains("/after")));
    assert!(matches!(&lines(&rotated, 1)[..], [only] if only.contains("/before")));
}

#[test]
fn a_stuck_log_stalls_no_request_and_every_line_is_written_or_counted() {
    let origin = Origin::always(Reply::fresh("hello"));
    let setup = logging_to("access.log", &origin);
    mkfifoat(CWD, setup.path("access.log"), Mode::RWXU).unwrap();
    let unread = File::options()
        .read(true)
        .write(true)
        .open(setup.path("access.log"))
        .unwrap();
    let mut larder = setup.start();
    let dropped = |larder: &Larder| {
        larder.metric("larder_log_lines_dropped_total", &[("log", "access")]) as usize
    };

    let (mut client, mut requests) = (larder.connect(), 0);
    while dropped(&larder) == 0 {
        assert!(requests < 5000, "the log's buffer has no bound");
        for _ in 0..100 {
            client
                .send(Request::get("/a").with("User-Agent", "x".repeat(7000)))
                .assert_body("hello");
        }
        requests += 100;
    }

    let pipe = BufReader::new(File::open(setup.path("access.log")).unwrap());
    drop(unread);
    let reader = std::thread::spawn(|| pipe.lines().count());
    let lost = eventually("the count to settle", || {
        let before = dropped(&larder);
        std::thread::sleep(std::time::Duration::from_millis(200));
        (dropped(&larder) == before).then_some(before)
    });
    larder.stop();
    assert_eq!(reader.join().unwrap() + lost, requests);
}

#[test]
fn a_full_log_disk_is_counted_and_said_once() {
    let origin = Origin::always(Reply::fresh("hello"));
    let larder = logging_to("/dev/full", &origin).start();
    for lost in [1.0, 2.0] {
        larder.get("/a").assert_body("hello");
        wait_until("the line to be counted", || {
            larder.metric("larder_log_lines_dropped_total", &[]) == lost
        });
    }
    larder.await_log("No space left");
    assert_eq!(larder.process.stderr().matches("No space left").count(), 1);
}

#[test]
fn a_log_that_cannot_be_opened_stops_the_start() {
    let origin = Origin::always(Reply::fresh("hello"));
    logging_to("absent/access.log", &origin)
        .refusal()
        .assert_failure("absent/access.log");
}
