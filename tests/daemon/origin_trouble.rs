//! An origin that errs, limits, hangs or trickles. Nothing that is stored is lost to it.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::range_recovery::{film, stored_start, with_a_stored_start};
use crate::support::*;

fn file_server() -> Origin {
    Origin::start(|request| Reply::file(request, film(1)))
}

#[test]
fn a_gap_that_fails_in_mid_response_is_tried_again() {
    let troubles = [Reply::status(503), Reply::status(429), Reply::hang_up()].map(Some);
    for trouble in troubles.into_iter().chain([None]) {
        let (origin, count) = (file_server(), AtomicUsize::new(0));
        let larder = with_a_stored_start(&origin);
        origin.switch_to(move |request| {
            let file = Reply::file(request, film(1));
            match count.fetch_add(1, SeqCst) {
                0 | 1 => trouble.clone().unwrap_or(file.cut_at(1000)),
                _ => file,
            }
        });
        larder.get("/film").assert_body(film(1));
        larder.get_hit("/film").assert_body(film(1));
        assert!(origin.body_bytes() <= film(1).length() + 2000);
    }
}

#[test]
fn a_gap_that_keeps_failing_cuts_the_response_and_loses_no_part() {
    let origin = file_server();
    let larder = with_a_stored_start(&origin);
    origin.switch_to(|_| Reply::status(503));
    assert!(larder.try_send("/film").is_err());
    larder.send(stored_start()).assert_hit();
}

#[test]
fn one_clients_refusal_on_a_gap_fails_only_that_client() {
    let gate = Gate::new();
    let held = gate.clone();
    let origin = Origin::start(move |request| match request.header("authorization") {
        Some("expired") => {
            held.pass();
            Reply::status(404)
        }
        _ => Reply::file(request, film(1)).cache_control("public, max-age=3600"),
    });
    let larder = with_a_stored_start(&origin);
    let [mut refused, mut other] = [(); 2].map(|()| larder.connect());
    refused.begin(Request::get("/film").with("Authorization", "expired"));
    refused.expect(film(1).part(0..10 * MIB));
    gate.await_arrivals(1);
    other.begin("/film");
    other.expect(film(1).part(0..10 * MIB));
    gate.open();
    refused.expect_cut("");
    other.expect_rest(film(1).part(10 * MIB..film(1).length()));
    assert_eq!(origin.body_bytes(), film(1).length());
}

#[test]
fn a_changed_part_is_dropped_once_even_if_clients_send_cookies() {
    let origin = file_server();
    let larder = with_a_stored_start(&origin);
    origin.switch_to(|request| Reply::file(request, film(2)));
    let at = |start: u64| {
        let range = format!("bytes={start}-{}", start + 9);
        let request = Request::get("/film")
            .with("Cookie", "theme=dark")
            .with("Range", range);
        larder
            .send(request)
            .assert_body(film(2).part(start..start + 10));
    };
    at(12 * MIB);
    let before = origin.total();
    at(0);
    at(12 * MIB);
    assert_eq!(origin.total(), before + 2);
}

#[test]
fn one_busy_moment_does_not_keep_a_url_out_of_the_cache() {
    let (body, gate) = (Pattern::new("a", 1, 2 * MIB), Gate::new());
    let held = gate.clone();
    let origin = Origin::start(move |request| match request.path() {
        "/slow" => Reply::fresh("slow").pause_at(1, &held),
        _ => Reply::file(request, body),
    });
    let larder = Setup::new()
        .origin(&origin)
        .config("limits.fills = 1")
        .start();
    let mut slow = larder.connect();
    slow.begin("/slow");
    let part = Request::get("/a").with("Range", "bytes=0-9");
    assert_eq!(larder.send(part.clone()).detail(), Some("busy"));
    gate.open();
    larder.get_hit("/slow");
    larder.get_hit(part).assert_body(body.part(0..10));
}

#[test]
fn an_endless_body_is_given_up_soon_after_its_client_leaves_and_then_remembered() {
    let endless = Pattern::new("radio", 1, 100 * GIB);
    let origin = Origin::always(Reply::fresh(endless).chunked());
    let larder = Larder::start(&origin);
    let details = [(); 4].map(|()| {
        let mut client = larder.connect();
        let head = client.begin("/radio");
        client.expect(endless.part(0..100 * KIB));
        drop(client);
        wait_until("the origin to be let go", || origin.open_connections() == 0);
        head.detail().map(str::to_owned)
    });
    assert_eq!(details[3].as_deref(), Some("too_large"));
    assert!(origin.body_bytes() < 100 * MIB, "{}", origin.body_bytes());
}

#[test]
fn fills_that_nobody_reads_give_way_to_requests_that_need_their_place() {
    for keys in ["[[route]]\nmax_connections = 4", "limits.fills = 4"] {
        let origin = Origin::start(|request| match request.path() {
            "/wanted" => Reply::fresh("wanted"),
            _ => Reply::fresh(Pattern::new("a", 1, MIB)).trickle(1, Duration::from_millis(100)),
        });
        let larder = Setup::new().origin(&origin).config(keys).start();
        for name in 0..4 {
            assert!(larder.connect().begin(format!("/{name}")).is_stored());
        }
        larder.get("/wanted").assert_body("wanted");
        larder.get_hit("/wanted");
    }
}

fn expired(body: &str) -> Reply {
    Reply::ok(body).cache_control("max-age=60").with("Age", 70)
}

fn with_a_stale_copy(keys: &str) -> (Origin, Larder) {
    let origin = Origin::always(expired("old"));
    let larder = Setup::new().route(&origin.url(), keys).start();
    assert!(larder.get("/a").is_stored());
    (origin, larder)
}

#[test]
fn a_429_or_any_5xx_gets_the_stale_copy_and_a_pause() {
    let limited = Reply::status(429).with("Retry-After", 120);
    for (trouble, most_asked) in [(limited, 1), (Reply::status(520), 6)] {
        let (origin, larder) = with_a_stale_copy("stale_if_error = '1h'");
        origin.switch_to(move |_| trouble.clone());
        let mut client = larder.connect();
        for _ in 0..20 {
            assert_eq!(
                client.send("/a").assert_body("old").detail(),
                Some("origin_error")
            );
        }
        assert!(origin.total() <= 1 + most_asked, "{}", origin.total());
        origin.switch_to(|_| Reply::fresh("new"));
        let reload = Request::get("/a").with("Cache-Control", "no-cache");
        client.send(reload).assert_body("new");
    }
}

#[test]
fn refreshes_go_on_when_the_pause_is_over() {
    let (origin, larder) = with_a_stale_copy("stale_if_error = '1h'");
    origin.switch_to(|_| Reply::status(503).with("Retry-After", 1));
    larder.get("/a").assert_body("old");
    origin.switch_to(|_| Reply::fresh("new"));
    wait_until("the new copy", || larder.get("/a").text() == "new");
}

#[test]
fn a_storable_error_does_not_take_the_place_of_a_stale_copy() {
    let (origin, larder) = with_a_stale_copy("status_ttl = { 5xx = '1h' }");
    origin.switch_to(|_| Reply::status(503));
    larder.get("/a").assert_status(503);
    origin.stop();
    larder.get("/a").assert_body("old");
}

#[test]
fn a_hung_origin_delays_a_stale_copy_only_by_stale_after_and_the_refresh_goes_on() {
    let (origin, larder) = with_a_stale_copy("stale_if_error = '1h'\nstale_after = '100ms'");
    let gate = Gate::new();
    let held = gate.clone();
    origin.switch_to(move |_| {
        held.pass();
        Reply::fresh("new")
    });
    for mut client in larder.crowd(5, "/a") {
        assert_eq!(
            client.response().assert_body("old").detail(),
            Some("origin_error")
        );
    }
    larder.get("/a").assert_body("old");
    gate.open();
    larder.get_hit("/a").assert_body("new");
    assert_eq!(origin.total(), 2);
}

#[test]
fn with_no_stated_window_a_client_waits_for_a_slow_origin() {
    let (origin, larder) = with_a_stale_copy("stale_after = '0s'");
    let gate = Gate::new();
    let held = gate.clone();
    origin.switch_to(move |_| {
        held.pass();
        Reply::fresh("new")
    });
    let mut waiting = larder.crowd(2, "/a");
    gate.await_arrivals(1);
    gate.open();
    for client in &mut waiting {
        client.response().assert_body("new");
    }
}

#[test]
fn a_storable_error_for_a_missing_variant_leaves_the_other_variants_alone() {
    let origin = Origin::always(Reply::fresh("english").with("Vary", "Accept-Language"));
    let larder = Larder::start(&origin);
    let speaking = |language| Request::get("/page").with("Accept-Language", language);
    larder.get_hit(speaking("en"));
    for status in [503, 404] {
        origin.switch_to(move |_| Reply::status(status).cache_control("max-age=60"));
        larder.send(speaking("fr")).assert_status(status);
        larder
            .send(speaking("en"))
            .assert_hit()
            .assert_body("english");
    }
}

#[test]
fn a_cut_refresh_of_the_same_version_does_not_cost_the_whole_copy() {
    let body = Pattern::new("file", 1, 4 * MIB);
    let file = Reply::ok(body).with("ETag", body.etag());
    let file = file.cache_control("max-age=0, stale-if-error=600");
    let origin = Origin::in_turn([file.clone(), file.cut_at(3 * MIB), Reply::status(503)]);
    let larder = Larder::start(&origin);
    larder.get("/file").assert_body(body);
    larder.await_fills();
    assert!(larder.try_send("/file").is_err());
    larder.await_fills();
    larder.get("/file").assert_body(body);
}
