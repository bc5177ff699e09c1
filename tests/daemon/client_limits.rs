//! Each stated limit, and its refusal.

use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::support::*;

fn limited(origin: &Origin, limits: &str) -> Larder {
    Setup::new()
        .origin(origin)
        .config(format!("[limits]\n{limits}"))
        .start()
}

#[track_caller]
fn await_refusals(larder: &Larder, limit: &str, count: u32) {
    let refusals = || larder.metric("larder_refused_total", &[("limit", limit)]);
    wait_until(limit, || refusals() >= count.into());
}

#[test]
fn a_large_head_gets_431_and_a_long_url_414() {
    let origin = Origin::always(Reply::ok("page"));
    let larder = Larder::start(&origin);
    let padded = |size| Request::get("/").with("Cookie", "a".repeat(size));
    larder.send(padded(60 << 10)).assert_status(200);
    larder.send(padded(70 << 10)).assert_status(431);
    await_refusals(&larder, "header_size", 1);

    larder.get(&"/a".repeat(8 << 10)).assert_status(200);
    let refused = larder.get(&"/a".repeat(9 << 10));
    assert!(refused.assert_status(414).text().contains("16384"));
    await_refusals(&larder, "url_size", 1);
    assert_eq!(origin.total(), 2);
}

#[test]
fn a_connection_past_the_limit_gets_503_until_another_leaves() {
    let origin = Origin::always(Reply::ok("page"));
    let larder = limited(&origin, "connections = 4");
    let admit = |_| {
        let mut client = larder.connect();
        client.send("/").assert_status(200);
        client
    };
    let mut open: Vec<_> = (0..4).map(admit).collect();
    let mut surplus = larder.connect();
    assert!(
        surplus
            .send("/")
            .assert_status(503)
            .header("retry-after")
            .is_some()
    );
    surplus.expect_close();
    await_refusals(&larder, "connections", 1);
    drop(surplus);
    open.pop().unwrap().send("/").assert_status(200);
    wait_until("a free place", || larder.get("/").status == 200);
}

#[test]
fn a_fill_past_the_limit_is_served_but_not_stored() {
    let (gate, body) = (Gate::new(), Pattern::new("slow", 1, 2 * MIB));
    let slow = Reply::fresh(body).pause_at(KIB, &gate);
    let origin = Origin::in_turn([slow, Reply::fresh(body)]);
    let larder = limited(&origin, "fills = 1");
    let mut first = larder.connect();
    assert!(first.begin("/first").is_stored());
    assert_eq!(
        larder.get("/second").assert_body(body).detail(),
        Some("busy")
    );
    await_refusals(&larder, "fills", 1);
    gate.open();
    first.expect_rest(body);
    larder.get_hit("/second");
}

#[test]
fn a_head_that_drips_or_never_starts_is_dropped() {
    let origin = Origin::always(Reply::ok("page"));
    let larder = limited(&origin, "header_timeout = '300ms'");
    larder.connect().expect_close();

    let mut client = larder.connect();
    client.wire.write("GET / HTTP/1.1\r\nPadding: ").unwrap();
    wait_until("the close", || {
        std::thread::sleep(Duration::from_millis(30));
        client.wire.write("a").is_err()
    });
    await_refusals(&larder, "slow_client", 1);
}

#[test]
fn a_handshake_or_proxy_header_that_stalls_is_dropped() {
    let (origin, setup) = (Origin::always(Reply::ok("page")), Setup::new());
    let table = Authority::new()
        .issue(&["site.example"])
        .install(&setup, "site");
    let listen = "listen = ['127.0.0.1:0 tls', '127.0.0.2:0 proxy_protocol']";
    let config = format!("{listen}\n{table}[limits]\nheader_timeout = '300ms'");
    let larder = setup
        .origin(&origin)
        .without("--listen")
        .config(config)
        .start();
    for (address, start) in larder
        .listeners
        .iter()
        .zip(["\x16\x03", "PROXY TCP4 192.0.2.1"])
    {
        let mut client = Client::connect(*address);
        client.wire.write(start).unwrap();
        client.expect_close();
    }
}

#[test]
fn an_idle_connection_is_closed_but_one_that_waits_for_the_origin_is_not() {
    let gate = Gate::new();
    let origin = Origin::always(Reply::ok("late").pause_at(1, &gate));
    let limits = "idle_timeout = '300ms'\nclient_timeout = '300ms'";
    let larder = limited(&origin, limits);
    let mut waiting = larder.connect();
    waiting.write("/");
    gate.await_arrivals(1);
    let mut idle = larder.connect();
    idle.send(Request::get("/other").with("Cache-Control", "only-if-cached"));
    idle.expect_close();
    gate.open();
    waiting.response().assert_body("late");
}

#[test]
fn a_client_that_closes_its_side_after_the_request_is_answered_from_the_origin() {
    let origin = Origin::always(Reply::ok("answer").cache_control("no-store"));
    let larder = Larder::start(&origin);
    for _ in 0..20 {
        let mut client = larder.connect();
        client.write("/");
        client
            .wire
            .socket()
            .shutdown(std::net::Shutdown::Write)
            .unwrap();
        client.response().assert_body("answer");
        client.expect_close();
    }
}

#[test]
fn a_client_that_leaves_a_silent_origin_frees_its_connection() {
    let origin = Origin::always(Reply::hang());
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    client.write(Request::get("/").with("Cache-Control", "no-store"));
    origin.await_total(1);
    drop(client);
    wait_until("the origin's connection to close", || {
        origin.open_connections() == 0
    });
}

#[test]
fn a_stalled_upload_gets_408() {
    let origin = Origin::always(Reply::status(201));
    let larder = limited(&origin, "client_timeout = '300ms'");
    let half = Request::new("PUT", "/")
        .with("Content-Length", 8)
        .with_body("half");
    larder.send(half).assert_status(408);
    await_refusals(&larder, "slow_client", 1);
    wait_until("the origin's release", || origin.open_connections() == 0);
    assert_eq!(origin.total(), 0);
}

#[test]
fn a_client_that_stops_reading_is_dropped() {
    let body = Pattern::new("large", 1, GIB);
    let origin = Origin::always(Reply::ok(body));
    let larder = limited(&origin, "client_timeout = '300ms'");
    let mut client = larder.connect();
    client.begin("/").assert_status(200);
    await_refusals(&larder, "slow_client", 1);
    client.expect_cut(body);
    wait_until("the origin's release", || origin.open_connections() == 0);
}

#[test]
fn a_proxy_loop_gets_508() {
    let (one, other) = (Port::reserve(), Port::reserve());
    let start = |own: &Port, next: &Port| {
        let flags = [
            "--listen",
            &own.address().to_string(),
            "--origin",
            &next.url(),
        ];
        Setup::new().flags(flags).start()
    };
    let (larder, _other) = (start(&one, &other), start(&other, &one));
    larder.get("/").assert_status(508);
    larder
        .send(Request::new("POST", "/").with_body("form"))
        .assert_status(508);
    await_refusals(&larder, "loop", 2);
}

#[test]
fn accepting_backs_off_while_descriptors_are_out_and_recovers() {
    let origin = Origin::always(Reply::fresh("page"));
    let mut larder = Larder::start(&origin);
    larder.get_hit("/");
    // After a restart the store has no write pending, which would need a descriptor.
    larder.restart();
    let mut open = larder.connect();
    open.send("/").assert_hit();

    let pid = Pid::from_raw(larder.process.id() as i32);
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let none_left = Rlimit {
        current: Some(3),
        maximum,
    };
    let plenty = prlimit(pid, Resource::Nofile, none_left).unwrap();
    let mut queued = larder.connect();
    queued.write("/");
    larder.await_log("cannot accept");
    open.send("/").assert_hit();

    // A loop that did not back off would use the processor for all of this time.
    let before = processor_ticks(&larder);
    std::thread::sleep(Duration::from_millis(500));
    assert!(processor_ticks(&larder) - before < 10);

    prlimit(pid, Resource::Nofile, plenty).unwrap();
    queued.response().assert_hit();
    assert!(larder.process.stderr().matches("cannot accept").count() <= 4);
}

/// User and system time, in hundredths of a second.
fn processor_ticks(larder: &Larder) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", larder.process.id())).unwrap();
    let times = stat.split(' ').skip(13).take(2);
    times.map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}
