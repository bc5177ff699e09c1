//! The budget of buffers, at its least: transfers that stand still give way, and all is stored.

use crate::support::*;

const BUDGET: u64 = 4 * MIB;

fn body(path: &str) -> Pattern {
    Pattern::new(path, 1, path.rsplit('/').next().unwrap().parse().unwrap())
}

fn paths(kind: &str, count: usize, length: u64) -> Vec<String> {
    Vec::from_iter((0..count).map(|index| format!("/{kind}/{index}/{length}")))
}

/// Paths with `paused` stand still after 150,000 bytes.
fn origin(gate: &Gate) -> Origin {
    let gate = gate.clone();
    Origin::start(move |request| {
        let mut reply = Reply::file(request, body(request.path()));
        if request.path().contains("chunked") {
            reply = reply.chunked();
        }
        match request.path() {
            path if path.contains("paused") => reply.pause_at(150_000, &gate),
            path if path.contains("private") => reply.cache_control("private"),
            _ => reply,
        }
    })
}

fn start(origin: &Origin) -> Larder {
    let settings = format!("workers = 1\nlimits.buffers = {BUDGET}");
    Setup::new().origin(origin).config(settings).start()
}

fn begin_all(larder: &Larder, paths: &[String]) -> Vec<Client> {
    let mut clients = Vec::from_iter(paths.iter().map(|_| larder.connect()));
    (clients.iter_mut().zip(paths)).for_each(|(client, path)| client.write(path));
    clients.iter_mut().for_each(|client| _ = client.head());
    clients
}

fn a_fast_client_is_served(larder: &Larder) {
    for path in ["/fast/200000", "/fast/3000000", "/fast/chunked/3000000"] {
        larder.get(path).assert_miss().assert_body(body(path));
        (0..3).for_each(|_| _ = larder.get(path).assert_hit().assert_body(body(path)));
    }
    assert!(larder.metric("larder_buffers_bytes", &[]) <= BUDGET as f64);
}

#[test]
fn fills_whose_origins_stand_still_give_way_and_are_all_stored() {
    let gate = Gate::new();
    let origin = origin(&gate);
    let mut larder = start(&origin);
    let slow = [
        paths("paused", 20, 200_000),
        paths("paused", 20, 1_300_001),
        paths("paused-chunked", 10, 200_000),
        paths("paused-chunked", 10, 1_300_001),
    ]
    .concat();
    let mut clients = begin_all(&larder, &slow);
    for (client, path) in clients.iter_mut().zip(&slow) {
        client.expect(body(path).part(0..150_000));
    }
    a_fast_client_is_served(&larder);
    assert!(larder.metric("larder_buffers_waits_total", &[]) > 0.0);

    gate.open();
    for (client, path) in clients.iter_mut().zip(&slow) {
        client.expect_rest(body(path).part(150_000..body(path).length()));
    }
    larder.stop();
    larder.run(["verify"]).assert_success();
    larder.restart();
    for path in &slow {
        larder.get(path).assert_hit().assert_body(body(path));
    }
}

#[test]
fn clients_that_stand_still_starve_nobody_and_leave_nothing_behind() {
    let origin = origin(&Gate::new());
    let mut larder = start(&origin);
    let cold = paths("cold", 12, 6 * MIB);
    cold.iter().for_each(|path| _ = larder.get(path));
    larder.restart();
    let slow = [cold, paths("new", 6, 6 * MIB), paths("private", 6, 6 * MIB)].concat();
    let mut clients = begin_all(&larder, &slow);
    origin.await_standstill();
    a_fast_client_is_served(&larder);

    for (client, path) in clients.iter_mut().zip(&slow) {
        client.expect_rest(body(path));
        assert_eq!(origin.count(path), 1);
    }
    origin.close_connections();
    wait_until("every buffer to be free", || {
        larder.metric("larder_buffers_bytes", &[]) == 0.0
    });
    assert_eq!(
        larder.metric("larder_buffers_capacity_bytes", &[]),
        BUDGET as f64
    );
}

#[test]
fn a_client_that_joins_a_fill_inside_a_chunk_reads_its_start_from_the_file() {
    let (path, gate) = ("/paused/1300001", Gate::new());
    let origin = origin(&gate);
    let larder = start(&origin);
    // They keep the budget tight, so that what has come is written and leaves the window.
    let others = paths("paused", 30, 1_300_001);
    let mut first = larder.connect();
    assert!(first.begin(path).is_stored());
    first.expect(body(path).part(0..150_000));
    let _others = begin_all(&larder, &others);
    larder.await_on_disk(&body(path).part(140_000..140_064).to_vec());

    let mut second = larder.connect();
    assert!(second.begin(path).is_collapsed());
    second.expect(body(path).part(0..150_000));
    gate.open();
    second.expect_rest(body(path).part(150_000..1_300_001));
    assert_eq!(origin.count(path), 1);
}

#[test]
fn a_body_of_unknown_length_is_not_said_to_be_stored_while_it_may_prove_too_large() {
    let (path, gate) = ("/paused-chunked/8000000", Gate::new());
    let origin = origin(&gate);
    let larder = Setup::new()
        .origin(&origin)
        .flags(["--max-size", "4MiB"])
        .start();
    let mut client = larder.connect();
    let head = client.begin(path);
    assert!(!head.assert_miss().is_stored() && head.detail().is_none());
    gate.open();
    client.expect_rest(body(path));
    larder.get(path).assert_miss();
}

#[test]
fn a_range_that_holds_no_whole_chunk_is_served_while_it_trickles_in() {
    let whole = body("/file/3000000");
    // It sends less than the whole chunk that it is asked for.
    let part = Reply::file(&Request::get("/").with("Range", "bytes=2999000-"), whole);
    let origin = Origin::always(part.trickle(100, std::time::Duration::from_millis(30)));
    let response = start(&origin).send(Request::get("/").with("Range", "bytes=-1000"));
    response
        .assert_status(206)
        .assert_body(whole.part(2_999_000..3_000_000));
}
