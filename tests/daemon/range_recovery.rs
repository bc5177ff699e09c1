//! Origins that will not complete a stored part: no URL fails for good.

use crate::support::*;

const LENGTH: u64 = 14 * MIB;

pub fn film(version: u64) -> Pattern {
    Pattern::new("film", version, LENGTH)
}

pub fn stored_start() -> Request {
    Request::get("/film").with("Range", format!("bytes=0-{}", 10 * MIB - 1))
}

/// Leaves the first 10 MiB in the store, so that a response is well under way at the first gap.
pub fn with_a_stored_start(origin: &Origin) -> Larder {
    let larder = Larder::start(origin);
    larder.send(stored_start()).assert_status(206);
    larder.get_hit(stored_start().with("Cache-Control", "only-if-cached"));
    larder
}

#[test]
fn a_resume_of_a_file_that_has_shrunk_gets_the_new_file() {
    let shorter = Pattern::new("film", 2, 100 * KIB);
    let origin = Origin::start(move |request| Reply::file(request, shorter));
    let resume = Request::get("/film")
        .with("Range", "bytes=5000000-")
        .with("If-Range", "\"an older version\"");
    let larder = Larder::start(&origin);
    larder.send(resume).assert_status(200).assert_body(shorter);
}

#[test]
fn a_client_with_a_cookie_that_meets_a_changed_object_succeeds_on_its_retry() {
    let origin = Origin::start(|request| Reply::file(request, film(1)));
    let larder = with_a_stored_start(&origin);
    origin.switch_to(|request| Reply::file(request, film(2)));
    let request = Request::get("/film").with("Cookie", "theme=dark");
    assert!(larder.try_send(request.clone()).is_err());
    larder.send(request).assert_body(film(2));
}

#[test]
fn an_origin_that_starts_to_refuse_ranges_is_asked_for_the_whole() {
    let origin = Origin::start(|request| Reply::file(request, film(1)));
    let larder = with_a_stored_start(&origin);
    origin.switch_to(|request| match request.header("range") {
        Some(_) => Reply::status(501),
        None => Reply::file(request, film(1)),
    });
    larder.get("/film").assert_body(film(1));
    larder.get_hit("/film").assert_body(film(1));
}

#[test]
fn an_origin_that_caps_its_ranges_below_a_chunk_still_gives_every_byte() {
    let clip = Pattern::new("clip", 1, 3 * MIB);
    let origin = Origin::start(move |request| {
        let Some(asked) = request
            .header("range")
            .and_then(|range| single_range(range, clip.length()))
        else {
            return Reply::file(request, clip);
        };
        let last = asked.end.min(asked.start + 1_000_000) - 1;
        Reply::file(
            &Request::get("/clip").with("Range", format!("bytes={}-{last}", asked.start)),
            clip,
        )
    });
    let larder = Larder::start(&origin);
    let rest = Request::get("/clip").with("Range", "bytes=1000000-");
    larder.send(rest).assert_body(clip.part(1_000_000..3 * MIB));
    larder.get("/clip").assert_body(clip);
}

#[test]
fn a_reload_does_not_join_a_fill_that_was_answered_long_ago() {
    let (old, gate) = (Pattern::new("page", 1, 8 * KIB), Gate::new());
    let slow = Reply::fresh(old).with("Age", 30).pause_at(KIB, &gate);
    let origin = Origin::in_turn([slow, Reply::fresh("new")]);
    let larder = Larder::start(&origin);
    let mut first = larder.connect();
    first.begin("/page");
    let reload = Request::get("/page").with("Cache-Control", "no-cache");
    larder.send(reload).assert_body("new");
    gate.open();
    first.expect_rest(old);
    larder.get("/page").assert_body("new");
}

#[test]
fn a_range_goes_on_after_the_origin_tires_of_a_paused_reader() {
    let long = Pattern::new("long", 1, 64 * MIB);
    let origin = Origin::start(move |request| Reply::file(request, long));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    client.begin(Request::get("/long").with("Range", "bytes=0-"));
    origin.await_standstill();
    // The rule is about how long the pause was, so there is no barrier for it.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    origin.close_connections();
    client.expect_rest(long);
    assert_eq!(origin.total(), 2);
}
