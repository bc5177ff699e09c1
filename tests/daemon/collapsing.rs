//! Many clients, one fetch. The daemon has two workers, and a crowd is spread over both.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use larder::internals::clock::{Clock, SystemClock, Timestamp};
use larder::internals::config::{Config, Overrides};
use larder::internals::server::{Daemon, Seams};

use crate::support::*;

#[test]
fn fifty_clients_stream_one_fetch_from_its_first_byte_on() {
    let body = Pattern::new("a", 1, 2 * MIB);
    let stops = [0, 1, 300 * KIB, MIB + 1];
    for reply in [Reply::fresh(body), Reply::fresh(body).chunked()] {
        let gates = stops.map(|_| Gate::new());
        let pause = |reply: Reply, step: usize| reply.pause_at(stops[step], &gates[step]);
        let reply = (1..4).fold(reply, pause);
        let origin = Origin::held(&gates[0], move |_| reply.clone());
        let larder = Larder::start(&origin);
        let mut clients = larder.crowd(50, "/a");
        gates[0].open();
        let heads = clients.iter_mut().map(Client::head);
        assert_eq!(heads.filter(Response::is_collapsed).count(), 49);
        for step in 1..4 {
            for client in &mut clients {
                client.expect(body.part(stops[step - 1]..stops[step]));
            }
            let mut late = larder.connect();
            late.begin("/a");
            late.expect(body.part(0..stops[step]));
            clients.push(late);
            gates[step].open();
        }
        for client in &mut clients {
            client.expect_rest(body.part(stops[3]..2 * MIB));
        }
        larder.get_hit("/a").assert_body(body);
        assert_eq!(origin.total(), 1);
    }
}

#[test]
fn a_body_that_outlasts_its_lifetime_is_fetched_once_and_revalidated_only_when_whole() {
    let (body, gate) = (Pattern::new("a", 1, 3 * MIB), Gate::new());
    let held = gate.clone();
    let origin = Origin::start(move |request| {
        Reply::file(request, body)
            .with("Age", 3600)
            .pause_at(2 * MIB, &held)
    });
    let larder = Larder::start(&origin);
    let clients = [(); 5].map(|()| {
        let mut client = larder.connect();
        client.begin("/a").assert_status(200);
        client.expect(body.part(0..2 * MIB));
        client
    });
    assert_eq!(origin.total(), 1);
    gate.open();
    for mut client in clients {
        client.expect_rest(body.part(2 * MIB..3 * MIB));
    }
    assert_eq!(
        larder
            .get("/a")
            .assert_body(body)
            .cache_status("fwd-status"),
        Some("304")
    );
    assert_eq!(origin.body_bytes(), 3 * MIB);
}

#[test]
fn the_others_do_not_notice_if_the_first_client_leaves_or_never_reads() {
    let body = Pattern::new("a", 1, 24 * MIB);
    for leaves in [true, false] {
        let gate = Gate::new();
        let origin = Origin::held(&gate, move |_| Reply::fresh(body));
        let larder = Larder::start(&origin);
        let mut first = larder.crowd(1, "/a");
        gate.await_arrivals(1);
        if leaves {
            first.clear();
            wait_until("the first client to be given up", || {
                larder.metric("larder_connections", &[]) == 0.0
            });
        }
        let others = larder.crowd(2, "/a");
        gate.open();
        for mut client in others {
            client.head().assert_status(200);
            client.expect_rest(body);
        }
        for mut client in first {
            client.response().assert_body(body);
        }
        assert_eq!(origin.total(), 1);
    }
}

#[test]
fn clients_that_force_revalidation_share_one() {
    let (body, gate) = (Pattern::new("a", 1, 100), Gate::new());
    let origin = Origin::held(&gate, move |request| Reply::file(request, body));
    let larder = Larder::start(&origin);
    gate.open();
    larder.get_hit("/a");
    gate.close();
    let clients = larder.crowd(20, Request::get("/a").with("Cache-Control", "no-cache"));
    gate.open();
    for mut client in clients {
        client.response().assert_status(200).assert_body(body);
    }
    // One that was slow to start may have come after the 304.
    assert!(origin.total() < 10, "{} requests", origin.total());
    assert_eq!(origin.body_bytes(), 100);
}

#[test]
fn an_uncacheable_answer_releases_all_waiters_at_once_and_the_next_crowd_does_not_queue() {
    let (first, rest) = (Gate::new(), Gate::new());
    let private = || Reply::ok("mine").cache_control("private");
    let body_held = rest.clone();
    let origin = Origin::held(&first, move |_| private().pause_at(1, &body_held));
    let larder = Larder::start(&origin);
    let mut clients = larder.crowd(50, "/a");
    first.await_arrivals(1);
    let held = rest.clone();
    origin.switch_to(move |_| {
        held.pass();
        private()
    });
    first.open();
    for arrivals in [50, 100] {
        // All are at the origin together, before any has a whole answer.
        rest.await_arrivals(arrivals);
        rest.open();
        for client in &mut clients {
            assert_eq!(
                client.response().assert_body("mine").detail(),
                Some("private")
            );
        }
        rest.close();
        if arrivals == 50 {
            clients = larder.crowd(50, "/a");
        }
    }
}

#[test]
fn one_users_private_answer_does_not_stop_strangers_from_collapsing() {
    let gate = Gate::new();
    let origin = Origin::held(&gate, |_| Reply::fresh("page"));
    let larder = Larder::start(&origin);
    gate.open();
    larder.send(Request::get("/a").with("Cookie", "id=ann"));
    larder.send(Request::get("/a").with("Cache-Control", "no-store"));
    gate.close();
    let clients = larder.crowd(20, "/a");
    gate.open();
    for mut client in clients {
        client.response().assert_body("page");
    }
    assert_eq!(origin.total(), 3);
}

#[test]
fn one_refused_range_does_not_keep_later_ranges_out_of_the_cache() {
    let body = Pattern::new("a", 1, 2 * MIB);
    let origin = Origin::start(move |request| Reply::file(request, body));
    let larder = Larder::start(&origin);
    let range = |range| Request::get("/a").with("Range", range);
    larder.send(range("bytes=9000000-")).assert_status(416);
    larder.send(range("bytes=0-9")).assert_status(206);
    larder.send(range("bytes=0-9")).assert_status(206);
    larder
        .get_hit(range("bytes=0-9"))
        .assert_body(body.part(0..10));
    assert!(origin.total() <= 3, "{} requests", origin.total());
}

#[test]
fn distinct_uncacheable_urls_leave_memory_flat() {
    let origin = Origin::always(Reply::ok("").cache_control("private"));
    let larder = Larder::start(&origin);
    let (mut client, padding) = (larder.connect(), "x".repeat(7000));
    let mut rss_after = |urls: std::ops::Range<u32>| {
        for url in urls {
            assert_eq!(
                client.send(format!("/{url}/{padding}")).detail(),
                Some("private")
            );
        }
        larder.rss()
    };
    let (before, after) = (rss_after(0..500), rss_after(500..2500));
    assert!(
        after < before + 7 * MIB,
        "14 MB of URLs grew {before} to {after}"
    );
}

#[test]
fn a_fill_that_times_out_releases_its_waiters_and_the_next_request_fills() {
    let origin = Origin::always(Reply::hang());
    let larder = Setup::new()
        .origin(&origin)
        .config("[[route]]\ntimeout = '1s'")
        .start();
    let before_head = larder.crowd(10, "/before-head");
    origin.await_total(1);
    origin.switch_to(|request| match request.path() {
        "/mid-body" => Reply::fresh("whole").stall_at(2),
        _ => Reply::hang(),
    });
    for mut client in larder.crowd(10, "/mid-body") {
        client.head().assert_status(200);
        client.expect_cut("whole");
    }
    for mut client in before_head {
        client.response().assert_status(504);
    }
    origin.switch_to(|_| Reply::fresh("whole"));
    for path in ["/before-head", "/mid-body"] {
        assert!(larder.get(path).assert_body("whole").is_stored());
    }
}

/// Once armed, panics in the next task of a worker that asks the time.
#[derive(Default)]
struct Tripwire(AtomicBool);

impl Clock for Tripwire {
    fn now(&self) -> Timestamp {
        let on_worker = std::thread::current()
            .name()
            .is_some_and(|name| name.contains("worker"));
        assert!(
            !(on_worker && self.0.swap(false, SeqCst)),
            "a planned panic"
        );
        SystemClock.now()
    }
}

#[test]
fn a_fill_that_panics_releases_its_waiters_and_the_next_request_fills() {
    let (gate, setup, tripwire) = (Gate::new(), Setup::new(), Arc::new(Tripwire::default()));
    let origin = Origin::held(&gate, |_| Reply::fresh("whole"));
    let text = format!(
        "origin = '{}'\nlisten = '127.0.0.1:0'\nadmin = '127.0.0.1:0'\nworkers = 1",
        origin.url()
    );
    let overrides = Overrides {
        config: Some(setup.write("larder.toml", text)),
        cache_dir: Some(setup.cache_dir()),
        ..Overrides::default()
    };
    let seams = Seams {
        clock: tripwire.clone(),
        ..Seams::default()
    };
    let daemon = Daemon::start(Config::load(&overrides).unwrap(), overrides, seams).unwrap();
    let address = daemon.listeners[0].address;
    let mut first = Client::crowd(address, 1, "/a");
    gate.await_arrivals(1);
    let waiters = Client::crowd(address, 5, "/a");
    tripwire.0.store(true, SeqCst);
    gate.open();

    first[0].response().assert_status(502);
    for mut waiter in waiters {
        waiter.response().assert_body("whole");
    }
    Client::connect(address).send("/a").assert_hit();
    assert_eq!(origin.total(), 2);
}

#[test]
fn a_fill_that_makes_progress_outlives_the_timeout() {
    let body = Pattern::new("a", 1, 60);
    let origin =
        Origin::always(Reply::fresh(body).trickle(1, std::time::Duration::from_millis(40)));
    let larder = Setup::new()
        .origin(&origin)
        .config("[[route]]\ntimeout = '2s'")
        .start();
    for mut client in larder.crowd(4, "/a") {
        client.response().assert_body(body);
    }
    assert_eq!(origin.total(), 1);
}

const OVERSIZED: u64 = 64 * MIB;

/// Two clients join a fill that outgrows the cache. One reads it all; the other, returned, has read nothing.
fn lagging_client(origin: &Origin, gate: &Gate, body: Pattern) -> (Larder, Client) {
    let larder = Setup::new()
        .origin(origin)
        .flags(["--max-size", "16MiB"])
        .start();
    let [mut fast, mut lagging] = [(); 2].map(|()| larder.connect());
    assert!(!fast.begin("/a").assert_miss().is_stored());
    assert!(lagging.begin("/a").is_collapsed());
    gate.open();
    fast.expect_rest(body);
    assert_eq!(origin.total(), 1);
    (larder, lagging)
}

#[test]
fn when_storing_fails_a_lagging_client_finishes_with_a_fetch_of_its_own() {
    let (body, gate) = (Pattern::new("a", 1, OVERSIZED), Gate::new());
    let held = gate.clone();
    let origin =
        Origin::start(move |request| Reply::file(request, body).chunked().pause_at(KIB, &held));
    let (_larder, mut lagging) = lagging_client(&origin, &gate, body);
    lagging.expect_rest(body);
    assert_eq!(
        origin.last_request().header("if-range"),
        Some(&*body.etag())
    );
}

#[test]
fn when_storing_fails_a_lagging_client_is_cut_if_the_rest_cannot_be_proved_the_same() {
    let (body, changed) = (
        Pattern::new("a", 1, OVERSIZED),
        Pattern::new("a", 2, OVERSIZED),
    );
    for reply in [
        Reply::fresh(body),
        Reply::fresh(body).with("ETag", body.etag()),
    ] {
        let gate = Gate::new();
        let origin = Origin::always(reply.chunked().pause_at(KIB, &gate));
        let (_larder, mut lagging) = lagging_client(&origin, &gate, body);
        origin.switch_to(move |request| Reply::file(request, changed));
        lagging.expect_cut(body);
    }
}

#[test]
fn when_storing_fails_a_lone_client_far_behind_the_origin_needs_no_validator() {
    let body = Pattern::new("a", 1, OVERSIZED);
    let origin = Origin::always(Reply::fresh(body).chunked());
    let larder = Setup::new()
        .origin(&origin)
        .flags(["--max-size", "32MiB"])
        .start();
    let mut client = larder.connect();
    client.begin("/a").assert_miss();
    assert!(origin.await_standstill() < OVERSIZED);
    client.expect_rest(body);
}

#[test]
fn when_storing_fails_a_client_a_little_behind_outlives_the_one_ahead() {
    let (body, joined, left) = (Pattern::new("a", 1, 8 * MIB), Gate::new(), Gate::new());
    let reply = Reply::fresh(body).chunked().pause_at(KIB, &joined);
    // In small pieces, so that the fill moves on without waiting for a reader.
    let reply = reply.trickle(64 * KIB, std::time::Duration::ZERO);
    let origin = Origin::always(reply.pause_at(6 * MIB, &left));
    let setup = Setup::new().origin(&origin);
    let larder = setup.flags(["--max-size", "4MiB"]).start();
    let [mut ahead, mut behind] = [(); 2].map(|()| larder.connect());
    ahead.begin("/a").assert_miss();
    assert!(behind.begin("/a").is_collapsed());
    joined.open();
    ahead.expect(body.part(0..6 * MIB));
    drop(ahead);
    wait_until("one client to go", || {
        larder.metric("larder_connections", &[]) == 1.0
    });
    left.open();
    wait_until("the fill to go on", || {
        larder.metric("larder_origin_bytes_total", &[]) > (6 * MIB) as f64
    });
    behind.expect_rest(body);
}

#[test]
fn when_storing_fails_nothing_is_kept_behind_a_lone_client() {
    let body = Pattern::new("a", 1, 12 * MIB);
    let origin = Origin::always(Reply::fresh(body).chunked().stall_at(12 * MIB));
    let setup = Setup::new().origin(&origin);
    let larder = setup.flags(["--max-size", "4MiB"]).start();
    let before = larder.rss();
    let _unfinished = [1, 2, 3, 4, 5, 6].map(|name| {
        let mut client = larder.connect();
        client.begin(format!("/{name}")).assert_miss();
        client.expect(body);
        client
    });
    // A shared window would be 8 MiB for each.
    wait_until("memory to be freed", || larder.rss() < before + 36 * MIB);
}

#[test]
fn a_url_that_was_unstorable_under_heavy_traffic_is_stored_soon_after_that_ends() {
    let origin = Origin::always(Reply::ok("old").cache_control("no-store"));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for _ in 0..300 {
        assert_eq!(
            client.send("/a").assert_body("old").detail(),
            Some("no_store")
        );
    }
    origin.switch_to(|_| Reply::fresh("new"));
    client.send("/a").assert_body("new");
    assert!(client.send("/a").is_stored());
    client.send("/a").assert_hit();
}
