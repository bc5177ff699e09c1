//! The origin's connect, first-byte and total time. Only their order and lower bounds are asserted.

use std::time::Duration;

use serde_json::Value;

use crate::support::*;

const PAUSE: Duration = Duration::from_millis(60);

/// It pauses before its head, and again in its body.
fn slow_origin() -> Origin {
    Origin::start(|request| {
        std::thread::sleep(PAUSE);
        match request.path() {
            "/broken" => Reply::hang_up(),
            "/endless" => Reply::fresh("abcdef").stall_at(3),
            "/private" => Reply::ok("abcdef")
                .cache_control("private")
                .trickle(3, PAUSE),
            _ => Reply::fresh("abcdef").trickle(3, PAUSE),
        }
    })
}

#[track_caller]
fn assert_slow(times: &Value, prefix: &str) {
    let [connect, first_byte, total] = ["connect", "first_byte", "total"]
        .map(|name| times[format!("{prefix}{name}_ms")].as_u64().unwrap());
    assert!(
        first_byte >= connect + 60 && total >= first_byte.max(180),
        "{times}"
    );
}

#[test]
fn the_access_log_has_the_times_of_requests_that_went_to_the_origin() {
    let origin = slow_origin();
    let config = format!(
        "origin = '{}'\naccess_log = '-'\naccess_log_format = 'json'",
        origin.url()
    );
    let larder = Setup::new().config(config).start();
    let mut client = larder.connect();
    for target in ["/a", "/private", "/broken"] {
        client.send(target);
    }
    larder.get_hit("/a");
    let line = |path: &str, result: &str| {
        eventually("a line", || {
            let text = larder.process.stdout();
            let mut lines = text.lines().flat_map(serde_json::from_str::<Value>);
            lines.find(|line| line["path"] == path && line["result"] == result)
        })
    };
    assert_slow(&line("/a", "miss"), "origin_");
    assert_slow(&line("/private", "miss"), "origin_");
    assert_eq!(line("/private", "miss")["origin_connect_ms"], 0, "reused");
    let broken = line("/broken", "miss");
    assert!(
        broken["origin_first_byte_ms"].is_null() && broken["origin_total_ms"].as_u64() >= Some(60)
    );
    assert_eq!(line("/a", "hit").get("origin_total_ms"), None);
}

#[test]
fn a_combined_line_has_them_too() {
    let origin = slow_origin();
    let larder = Setup::new()
        .origin(&origin)
        .flags(["--access-log", "-"])
        .start();
    larder.get("/broken");
    wait_until("the line", || {
        (larder.process.stdout())
            .contains(" origin_connect_ms=- origin_first_byte_ms=- origin_total_ms=")
    });
}

#[test]
fn explain_times_the_origin_and_says_when_it_stopped_reading() {
    let origin = slow_origin();
    let larder = Larder::start(&origin);
    let probe = larder.run(["explain", "/a", "--fetch", "--json"]).json()["origin"].take();
    assert_slow(&probe["times"], "");
    assert!(probe["unfinished"].is_null());
    let text = larder.run(["explain", "/endless", "--fetch"]).stdout;
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(
        text.contains("ms, first byte ") && text.contains("(stopped reading after 3 B)"),
        "{text}"
    );
}
