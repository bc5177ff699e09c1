//! Sparse bodies: a range costs only its chunks, and two versions are never joined.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::support::cache::allocated;
use crate::support::*;

const LENGTH: u64 = 12 * MIB + 345;

fn film(version: u64) -> Pattern {
    Pattern::new("film", version, LENGTH)
}

fn file_server() -> Origin {
    Origin::start(|request| Reply::file(request, film(1)))
}

fn ask(range: &Range<u64>) -> Request {
    Request::get("/film").with("Range", format!("bytes={}-{}", range.start, range.end - 1))
}

#[track_caller]
fn assert_part(response: &Response, whole: Pattern, range: Range<u64>) {
    let expected = format!("bytes {}-{}/{}", range.start, range.end - 1, whole.length());
    assert_eq!(
        response.assert_status(206).header("content-range"),
        Some(&*expected)
    );
    response.assert_body(whole.part(range));
}

#[track_caller]
fn read(larder: &Larder, range: Range<u64>) -> Response {
    let response = larder.send(ask(&range));
    assert_part(&response, film(1), range);
    response
}

/// Reads a range, and waits until it is served without the origin.
#[track_caller]
fn store(larder: &Larder, range: Range<u64>) {
    read(larder, range.clone());
    let stored = ask(&range).with("Cache-Control", "only-if-cached");
    assert_part(&larder.get_hit(stored), film(1), range);
}

/// The `Range` of each request that the origin got.
fn asked(origin: &Origin) -> Vec<String> {
    let range = |request: &Request| request.header("range").unwrap_or("whole").to_owned();
    origin.requests().iter().map(range).collect()
}

fn chunks(chunks: Range<u64>) -> String {
    format!(
        "bytes={}-{}",
        chunks.start * MIB,
        LENGTH.min(chunks.end * MIB) - 1
    )
}

#[test]
fn a_cold_range_fetches_only_its_aligned_chunks_in_one_request_and_keeps_them() {
    let origin = file_server();
    let mut larder = Larder::start(&origin);
    read(&larder, 6 * MIB - 500..6 * MIB + 500).assert_miss();
    store(&larder, 5 * MIB..7 * MIB);
    larder.restart();
    read(&larder, 5 * MIB + 7..6 * MIB + 9).assert_hit();
    assert_eq!(asked(&origin), [chunks(5..7)]);
    assert!(allocated(&larder.cache_dir()) < 3 * MIB);
}

#[test]
fn a_suffix_of_a_cold_object_is_kept_without_the_rest() {
    let origin = file_server();
    let larder = Larder::start(&origin);
    let suffix = || Request::get("/film").with("Range", "bytes=-1000");
    assert_part(&larder.send(suffix()), film(1), LENGTH - 1000..LENGTH);
    assert_part(&larder.get_hit(suffix()), film(1), LENGTH - 1000..LENGTH);
    assert!(origin.body_bytes() <= 3 * MIB, "{:?}", asked(&origin));
}

#[test]
fn later_requests_mix_stored_chunks_with_fetched_gaps() {
    let origin = file_server();
    let larder = Larder::start(&origin);
    store(&larder, 2 * MIB..2 * MIB + 10);
    store(&larder, 5 * MIB + 10..5 * MIB + 20);
    larder.get("/film").assert_status(200).assert_body(film(1));
    assert_eq!(asked(&origin), [2..3, 5..6, 0..2, 3..5, 6..13].map(chunks));
    let gaps = &origin.requests()[1..];
    assert!(
        gaps.iter()
            .all(|gap| gap.header("if-range") == Some(&*film(1).etag()))
    );
    larder.get_hit("/film").assert_body(film(1));
    assert_eq!(origin.body_bytes(), LENGTH);
}

#[test]
fn requests_collapse_on_chunks_in_flight() {
    for is_cold in [true, false] {
        let (origin, gate) = (file_server(), Gate::new());
        let larder = Larder::start(&origin);
        if !is_cold {
            store(&larder, 0..10);
        }
        let (before, paused) = (origin.total(), gate.clone());
        origin.switch_to(move |request| Reply::file(request, film(1)).pause_at(1000, &paused));
        let begin = |index: u64| {
            let (mut client, range) = (larder.connect(), 8 * MIB + index..8 * MIB + 50_000 * index);
            client.begin(ask(&range)).assert_status(206);
            (client, range)
        };
        let clients: Vec<_> = (1..=8).map(begin).collect();
        gate.open();
        for (mut client, range) in clients {
            client.expect_rest(film(1).part(range));
        }
        assert_eq!(asked(&origin)[before..], [chunks(8..9)]);
    }
}

#[test]
fn sequential_ranges_are_read_ahead_and_scattered_ones_are_not() {
    let origin = file_server();
    let larder = Larder::start(&origin);
    for chunk in [9, 3, 6] {
        store(&larder, chunk * MIB + 5..chunk * MIB + 100);
    }
    assert_eq!(origin.body_bytes(), 3 * MIB);

    let larder = Larder::start(&origin);
    store(&larder, 0..100_000);
    for step in 1..3 {
        read(&larder, step * 100_000..(step + 1) * 100_000);
    }
    let ahead = MIB + 5..2 * MIB;
    assert_part(
        &larder.get_hit(ask(&ahead).with("Cache-Control", "only-if-cached")),
        film(1),
        ahead,
    );
}

#[test]
fn an_interrupted_download_resumes_where_it_stopped_even_after_a_restart() {
    let origin = Origin::start(|request| match request.header("range") {
        None => Reply::file(request, film(1)).cut_at(4 * MIB + 100),
        Some(_) => Reply::status(503),
    });
    let mut larder = Larder::start(&origin);
    assert!(larder.try_send("/film").is_err());
    store(&larder, 0..4 * MIB);
    larder.restart();

    origin.switch_to(|request| Reply::file(request, film(1)));
    let before = origin.total();
    larder.get("/film").assert_status(200).assert_body(film(1));
    assert_eq!(asked(&origin)[before..], [chunks(4..13)]);
}

#[test]
fn a_plain_get_of_a_cold_object_is_one_plain_origin_request() {
    let origin = file_server();
    let larder = Larder::start(&origin);
    larder.get("/film").assert_body(film(1));
    store(&larder, LENGTH - 5..LENGTH);
    read(&larder, 3 * MIB - 1..3 * MIB + 1).assert_hit();
    assert_eq!(asked(&origin), ["whole"]);
}

#[test]
fn ranges_of_an_object_larger_than_the_cache_are_kept() {
    let origin = file_server();
    let larder = Setup::new()
        .origin(&origin)
        .flags(["--max-size", "8MiB"])
        .start();
    store(&larder, 10 * MIB..10 * MIB + 10);
    larder.get("/film").assert_body(film(1));
    assert!(larder.disk_usage() <= 8 * MIB);
}

#[test]
fn an_origin_that_ignores_range_gives_a_right_part_and_a_whole_entry() {
    let origin = Origin::always(Reply::fresh(film(1)).with("ETag", film(1).etag()));
    let larder = Larder::start(&origin);
    read(&larder, 7 * MIB..7 * MIB + 100);
    store(&larder, LENGTH - 5..LENGTH);
    larder.get("/film").assert_hit().assert_body(film(1));
    assert_eq!(origin.total(), 1);
}

#[test]
fn an_origin_that_stops_honouring_range_still_fills_the_gaps() {
    let origin = file_server();
    let larder = Larder::start(&origin);
    store(&larder, 2 * MIB..2 * MIB + 10);
    origin.switch_to(|_| Reply::fresh(film(1)).with("ETag", film(1).etag()));
    read(&larder, 2 * MIB + 50..9 * MIB);
    larder.get_hit("/film").assert_body(film(1));
}

#[test]
fn several_ranges_at_once_get_the_whole_body() {
    let origin = file_server();
    let larder = Larder::start(&origin);
    let several = || Request::get("/film").with("Range", "bytes=0-9,5000000-5000009");
    larder
        .send(several())
        .assert_status(200)
        .assert_body(film(1));
    larder
        .get_hit(several())
        .assert_status(200)
        .assert_body(film(1));
}

#[test]
fn without_a_strong_validator_ranges_come_from_a_whole_body() {
    for etag in [None, Some("W/\"1\"")] {
        let origin = Origin::start(move |request| {
            let reply = etag.iter().fold(Reply::fresh(film(1)), |reply, etag| {
                reply.with("ETag", etag)
            });
            reply.honouring(request)
        });
        let larder = Larder::start(&origin);
        read(&larder, 3 * MIB..3 * MIB + 100);
        store(&larder, 9 * MIB..9 * MIB + 100);
        larder.get_hit("/film").assert_body(film(1));
        assert_eq!(
            asked(&origin)
                .iter()
                .filter(|range| *range == "whole")
                .count(),
            1
        );
    }
}

#[test]
fn a_validator_that_changes_with_every_answer_ends_in_a_whole_body() {
    let answers = AtomicU64::new(0);
    let origin = Origin::start(move |request| {
        let etag = format!("\"{}\"", answers.fetch_add(1, SeqCst));
        Reply::fresh(film(1)).with("ETag", etag).honouring(request)
    });
    let larder = Larder::start(&origin);
    for chunk in [1, 4, 7, 10, 2] {
        read(&larder, chunk * MIB..chunk * MIB + 100);
    }
    larder.get_hit("/film").assert_body(film(1));
}

#[test]
fn versions_are_never_joined_when_the_object_changes_between_two_ranges() {
    for honours_if_range in [true, false] {
        let origin = file_server();
        let larder = Larder::start(&origin);
        store(&larder, 0..10);
        origin.switch_to(move |request| {
            let mut request = request.clone();
            if !honours_if_range {
                request.headers.remove("if-range");
            }
            Reply::file(&request, film(2))
        });
        let across = MIB - 100..MIB + 100;
        assert_part(&larder.send(ask(&across)), film(2), across);
        larder.get("/film").assert_body(film(2));
    }
}

#[test]
fn a_change_met_after_the_head_is_sent_cuts_the_response_and_a_retry_succeeds() {
    let origin = file_server();
    let larder = Larder::start(&origin);
    store(&larder, 0..10 * MIB);
    origin.switch_to(|request| Reply::file(request, film(2)));
    let mut client = larder.connect();
    client.begin("/film").assert_status(200);
    client.expect_cut(film(1));
    larder.get("/film").assert_body(film(2));
}
