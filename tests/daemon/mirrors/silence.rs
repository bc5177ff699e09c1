//! An origin that hangs costs an install one wait, and not one for each of its requests.

use std::thread;
use std::time::Duration;

use super::*;

const STALE_AT_ONCE: &str = "default_ttl = '0s'\nstale_after = '4s'";

/// Holds `/hung` at the gate, and answers the rest well within `stale_after`, but not at once.
fn slow(gate: &Gate) -> impl Fn(&Request) -> Reply + use<> {
    let gate = gate.clone();
    move |request| {
        match request.path() {
            "/hung" => gate.pass(),
            _ => thread::sleep(Duration::from_secs(2)),
        }
        Reply::ok("new")
    }
}

#[test]
fn stale_copies_come_sooner_only_while_the_origin_answers_nothing() {
    let (origin, gate) = (Origin::always(Reply::ok("old")), Gate::new());
    let larder = mirror("go", &origin.url(), STALE_AT_ONCE).start();
    for path in ["/m/hung", "/m/second", "/m/third"] {
        larder.get(path).assert_body("old");
    }
    origin.switch_to(slow(&gate));
    larder.get("/m/hung").assert_body("old");
    larder.get("/m/second").assert_body("old");

    gate.open();
    wait_until("the refresh", || larder.get("/m/hung").text() == "new");
    larder.get("/m/third").assert_body("new");
}

fn audit() -> Request {
    Request::new("POST", "/m/-/npm/v1/security/advisories/bulk").with_body("{}")
}

/// Answers a HEAD at once.
fn alive(script: impl Fn(&Request) -> Reply) -> impl Fn(&Request) -> Reply {
    move |request| match &request.method[..] {
        "HEAD" => Reply::status(405),
        _ => script(request),
    }
}

#[test]
fn a_slow_audit_is_given_up_only_while_reads_hang_too() {
    let gate = Gate::new();
    let origin = Origin::start(alive(slow(&gate)));
    let larder = mirror("npm", &origin.url(), "stale_after = '100ms'").start();
    larder.send(audit()).assert_body("new");

    let mut reader = larder.connect();
    reader.write(Request::get("/m/hung"));
    gate.await_arrivals(1);
    origin.switch_to(|_| Reply::hang());
    larder.send(audit()).assert_status(504);
    gate.open();
}

#[test]
fn an_audit_that_comes_alone_finds_out_that_the_origin_hangs() {
    let origin = Origin::always(Reply::hang());
    let larder = mirror(
        "npm",
        &origin.url(),
        "stale_after = '100ms'\ntimeout = '1h'",
    )
    .start();
    larder.send(audit()).assert_status(504);
}
