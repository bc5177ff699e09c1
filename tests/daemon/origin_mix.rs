//! The whole flow against an origin that mixes every habit and fault at random.
//!
//! A seed fixes what each client asks and what the origin does with its Nth request. A response is
//! one version's exact bytes or a visible failure, and no passing error costs what is stored.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use fastrand::Rng;

use crate::origin_habits::{capped, strict};
use crate::support::*;

const LENGTHS: [u64; 6] = [1, 5000, 300 * KIB, MIB, 2 * MIB + 345, 3 * MIB];
const CLIENTS: usize = 3;
const REQUESTS: usize = 25;

fn file(number: usize, version: u64) -> Pattern {
    Pattern::new(
        &number.to_string(),
        version,
        LENGTHS[number % LENGTHS.len()],
    )
}

/// Objects take turns at being fresh, stale on arrival, and checked.
fn sound(request: &Request, number: usize, version: u64) -> Reply {
    let body = file(number, version);
    let reply = Reply::ok(body)
        .with("X-Version", version)
        .with("ETag", format!("\"{version}--gzip\""));
    let reply = match number / LENGTHS.len() {
        0 => reply.cache_control("public, max-age=3600"),
        1 => reply
            .cache_control("public, max-age=60, stale-if-error=3600")
            .with("Age", 70),
        _ => reply.cache_control("public, no-cache"),
    };
    reply.honouring(request)
}

fn trouble(request: &Request, random: &mut Rng, sound: Reply) -> Reply {
    match random.u8(..6) {
        _ if request.header("authorization").is_some() => Reply::status(404),
        0 => Reply::status(429).with("Retry-After", 0),
        1 => Reply::status(520),
        2 => Reply::status(503).cache_control("max-age=1"),
        3 => Reply::hang_up(),
        _ => sound,
    }
}

fn awkward(request: &Request, random: &mut Rng, number: usize, version: u64) -> Reply {
    let body = file(number, version);
    let plain = sound(request, number, version);
    let mut unranged = request.clone();
    let range = request
        .header("range")
        .and_then(|range| single_range(range, body.length()));
    let is_plain_range = range.as_ref().is_some_and(|range| !range.is_empty())
        && request.header("if-none-match").is_none()
        && request.header("if-range").is_none();
    unranged.headers.remove("range");
    match random.u8(..16) {
        0 | 1 => trouble(request, random, plain),
        2 => plain.cut_at(random.u64(..body.length())),
        3 => strict(request, body).unwrap_or(plain),
        4 | 5 => sound(&capped(request, body, 1_000_000), number, version),
        6 => sound(&unranged, number, version),
        7 if is_plain_range => {
            let part = range.unwrap();
            let stated = format!("bytes {}-{}/{}", part.start, part.end - 1, body.length());
            sound(&unranged, number, version)
                .with_body(body.part(part))
                .with("Content-Range", stated)
        }
        8 if is_plain_range => plain
            .with_body("squeezed")
            .with("Content-Encoding", "gzip")
            .chunked(),
        9 => plain.chunked(),
        10 if request.header("if-none-match") == Some(&format!("\"{version}--gzip\"")) => {
            Reply::status(304).with("ETag", format!("\"{version}\""))
        }
        _ => plain,
    }
}

fn number_of(request: &Request) -> usize {
    request.path()[1..].parse().unwrap()
}

fn any_request(random: &mut Rng) -> Request {
    let number = random.usize(..3 * LENGTHS.len());
    let method = if random.u8(..8) == 0 { "HEAD" } else { "GET" };
    let mut request = Request::new(method, &format!("/{number}"));
    let length = file(number, 0).length();
    let (first, count) = (random.u64(..length), random.u64(1..=length));
    request = match random.u8(..6) {
        0 => request.with("Range", format!("bytes={first}-")),
        1 => request.with("Range", format!("bytes=-{count}")),
        2 | 3 => request.with(
            "Range",
            format!("bytes={first}-{}", (first + count).min(length) - 1),
        ),
        _ => request,
    };
    match random.u8(..10) {
        0 => request.with("Cookie", "theme=dark"),
        1 => request.with("Authorization", "expired"),
        2 => request.with("Cache-Control", "no-cache"),
        _ => request,
    }
}

/// Whether it was a success, which must then be exact.
fn check(seed: u64, request: &Request, response: &Response) -> bool {
    // What the origin itself got wrong, and said to this very request, is relayed as it came.
    let is_relayed = response.detail().is_some()
        && (response.header("content-encoding").is_some()
            || response.status == 200 && response.header("content-range").is_some());
    if response.status >= 400 || is_relayed {
        assert!(
            !response.is_hit() || response.status == 503,
            "seed {seed}: {response:?}"
        );
        return false;
    }
    let body = file(
        number_of(request),
        response.header("x-version").unwrap().parse().unwrap(),
    );
    let part = match response.header("content-range") {
        Some(stated) => {
            let part = single_range(
                &stated.split('/').next().unwrap().replace(' ', "="),
                body.length(),
            )
            .unwrap();
            let asked = single_range(request.header("range").unwrap(), body.length()).unwrap();
            assert!(
                part.start == asked.start && part.end <= asked.end,
                "seed {seed}: {response:?}"
            );
            part
        }
        None => 0..body.length(),
    };
    let is_exact = request.method == "HEAD" || response.body == body.part(part).to_vec();
    assert!(is_exact, "seed {seed}: {request:?} got {response:?}");
    true
}

fn run(seed: u64) {
    let (version, asked) = (Arc::new(AtomicU64::new(1)), Arc::new(AtomicU64::new(0)));
    let next_random = move || Rng::with_seed(seed << 32 | asked.fetch_add(1, SeqCst));
    let (current, dice) = (version.clone(), next_random.clone());
    let origin = Origin::start(move |request| {
        awkward(
            request,
            &mut dice(),
            number_of(request),
            current.load(SeqCst),
        )
    });
    let larder = Larder::start(&origin);
    let traffic = |round: u64| {
        let successes = in_parallel(CLIENTS, |client| {
            let mut random = Rng::with_seed(seed << 16 | round << 8 | client as u64);
            let requests = (0..REQUESTS).map(|_| any_request(&mut random));
            let succeeds = |request: &Request| {
                (larder.try_send(request.clone()))
                    .is_ok_and(|response| check(seed, request, &response))
            };
            requests.filter(succeeds).count()
        });
        assert!(
            successes.iter().sum::<usize>() > CLIENTS * REQUESTS / 2,
            "seed {seed}"
        );
    };
    traffic(0);
    version.store(2, SeqCst);
    traffic(1);

    // Once all is stored, an origin that only ever errs or confirms has no body to send.
    origin.switch_to(|request| sound(request, number_of(request), 2));
    let read_all = || {
        for number in 0..3 * LENGTHS.len() {
            let reload = Request::get(&format!("/{number}")).with("Cache-Control", "no-cache");
            larder.send(reload).assert_body(file(number, 2));
        }
    };
    wait_until("every body to be stored", || {
        let before = origin.body_bytes();
        read_all();
        origin.body_bytes() == before
    });
    origin.switch_to(move |request| {
        trouble(
            request,
            &mut next_random(),
            sound(request, number_of(request), 2),
        )
    });
    traffic(2);
    origin.switch_to(|request| sound(request, number_of(request), 2));
    let before = origin.body_bytes();
    read_all();
    assert_eq!(origin.body_bytes(), before, "seed {seed}: a copy was lost");
}

/// `LARDER_MIX_SEEDS=500` runs more of them.
#[test]
fn every_response_is_exact_or_a_visible_failure_and_no_passing_error_loses_a_copy() {
    let seeds = std::env::var("LARDER_MIX_SEEDS").map_or(3, |seeds| seeds.parse().unwrap());
    (0..seeds).for_each(run);
}
