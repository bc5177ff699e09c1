//! The counters are true: they equal what clients and the origin saw.

use std::collections::BTreeMap;

use crate::support::*;

const RESULTS: [&str; 7] = [
    "hit",
    "partial",
    "stale",
    "revalidated",
    "collapsed",
    "miss",
    "bypass",
];

fn results(larder: &Larder) -> BTreeMap<&'static str, u64> {
    let count = |result| larder.metric("larder_requests_total", &[("result", result)]) as u64;
    RESULTS
        .into_iter()
        .map(|result| (result, count(result)))
        .filter(|(_, count)| *count > 0)
        .collect()
}

fn sent(larder: &Larder, source: &str) -> u64 {
    larder.metric("larder_response_bytes_total", &[("source", source)]) as u64
}

#[test]
fn a_partly_cached_response_counts_each_byte_by_where_it_came_from() {
    let film = Pattern::new("film", 1, 16 * MIB);
    let origin = Origin::start(move |request| Reply::file(request, film));
    let larder = Larder::start(&origin);
    let first_chunk = Request::get("/film").with("Range", format!("bytes=0-{}", MIB - 1));
    larder.send(first_chunk).assert_body(film.part(0..MIB));
    larder.await_bytes_sent(MIB);
    larder.await_fills();
    assert_eq!((sent(&larder, "cache"), sent(&larder, "origin")), (0, MIB));

    larder.get("/film").assert_body(film);
    larder.await_requests(2);
    larder.await_bytes_sent(17 * MIB);
    assert_eq!(
        (sent(&larder, "cache"), sent(&larder, "origin")),
        (MIB, 16 * MIB)
    );
    assert_eq!(results(&larder), [("miss", 1), ("partial", 1)].into());
    assert_eq!(
        larder.metric("larder_origin_bytes_total", &[]) as u64,
        16 * MIB
    );
    assert_eq!(origin.body_bytes(), 16 * MIB);
}

#[test]
fn after_a_mixed_run_the_counters_equal_what_clients_and_origin_counted() {
    let origin = Origin::start(|request| {
        let body = |length| Pattern::new(request.path(), 1, length);
        match request.path().split('/').nth(1).unwrap() {
            "small" => Reply::file(request, body(1000)),
            "large" => Reply::file(request, body(2 * MIB + 17)),
            "chunked" => Reply::fresh(body(300 * KIB)).chunked(),
            "checked" => Reply::file(request, body(700)).cache_control("no-cache"),
            "private" => Reply::ok(body(333)).cache_control("private"),
            "cookie" => Reply::fresh(body(55)).with("Set-Cookie", "a=b"),
            _ => Reply::status(404).with_body("not here"),
        }
    });
    let larder = Larder::start(&origin);
    let kinds = [
        "small", "large", "chunked", "checked", "private", "cookie", "absent",
    ];
    let responses = in_parallel(4, |seed| {
        let (mut random, mut client) = (fastrand::Rng::with_seed(seed as u64), larder.connect());
        let ask = |_| {
            let target = format!("/{}/{}", random.choice(kinds).unwrap(), random.u8(..3));
            client.send(match random.u8(..10) {
                0 => Request::new("HEAD", &target),
                1 => Request::get(&target).with("Range", "bytes=10-49"),
                2 => Request::get(&target)
                    .with("If-None-Match", Pattern::new(&target, 1, 1000).etag()),
                3 => Request::new("POST", "/private/form").with_body("x=1"),
                _ => Request::get(&target),
            })
        };
        (0..60).map(ask).collect::<Vec<_>>()
    });
    let responses: Vec<Response> = responses.into_iter().flatten().collect();
    larder.await_requests(240);
    larder.await_fills();

    let counted = |name, labels: &[_]| larder.metric(name, labels) as u64;
    let seen = |is: &dyn Fn(&Response) -> bool| responses.iter().filter(|it| is(it)).count() as u64;
    let received: u64 = responses
        .iter()
        .map(|response| response.body.len() as u64)
        .sum();
    larder.await_bytes_sent(received);
    assert_eq!(
        counted("larder_origin_requests_total", &[]),
        origin.total() as u64
    );
    assert_eq!(
        counted("larder_origin_bytes_total", &[]),
        origin.body_bytes()
    );
    assert!(
        sent(&larder, "origin") <= origin.body_bytes(),
        "no byte is charged to the origin twice"
    );
    assert_eq!(counted("larder_first_byte_seconds_count", &[]), 240);
    assert_eq!(results(&larder)["hit"], seen(&Response::is_hit));
    for (class, label) in [(2, "2xx"), (3, "3xx"), (4, "4xx"), (5, "5xx")] {
        assert_eq!(
            counted("larder_responses_total", &[("status", label)]),
            seen(&|it| it.status / 100 == class)
        );
    }
    for reason in ["private", "set_cookie", "method"] {
        let refused = seen(&|it| it.detail() == Some(reason));
        assert!(refused > 0);
        assert_eq!(
            counted("larder_not_stored_total", &[("reason", reason)]),
            refused,
            "{reason}"
        );
    }
}

#[test]
fn collapsed_requests_charge_the_origin_once() {
    let (body, gate) = (Pattern::new("news", 1, 100 * KIB), Gate::new());
    let origin = Origin::always(Reply::fresh(body).pause_at(KIB, &gate));
    let larder = Larder::start(&origin);
    let mut clients: Vec<Client> = (0..5).map(|_| larder.connect()).collect();
    clients
        .iter_mut()
        .for_each(|client| drop(client.begin("/news")));
    assert_eq!(larder.metric("larder_fills", &[]), 1.0);
    assert_eq!(larder.metric("larder_connections", &[]), 5.0);
    gate.open();
    clients
        .iter_mut()
        .for_each(|client| client.expect_rest(body));
    larder.await_requests(5);
    larder.await_bytes_sent(500 * KIB);
    assert_eq!(results(&larder), [("miss", 1), ("collapsed", 4)].into());
    assert_eq!(
        (sent(&larder, "cache"), sent(&larder, "origin")),
        (400 * KIB, 100 * KIB)
    );
}

#[test]
fn revalidations_stale_answers_and_origin_errors_are_told_apart() {
    let page = Pattern::new("page", 1, 500);
    let origin =
        Origin::start(move |request| Reply::file(request, page).cache_control("max-age=0"));
    let larder = Setup::new()
        .route(&origin.url(), "stale_if_unreachable = '1h'")
        .start();
    larder.get("/page");
    wait_until("the page to be stored", || {
        larder.metric("larder_store_objects", &[]) == 1.0
    });
    larder.get("/page");
    origin.stop();
    larder.get("/page").assert_body(page);
    larder.get("/other").assert_status(502);
    larder.await_requests(4);
    assert_eq!(
        results(&larder),
        [("miss", 2), ("revalidated", 1), ("stale", 1)].into()
    );
    assert_eq!(larder.metric("larder_origin_errors_total", &[]), 2.0);
    assert_eq!(
        larder.metric("larder_responses_total", &[("status", "5xx")]),
        1.0
    );
}

#[test]
fn counters_survive_a_reload_and_a_refused_one_shows() {
    let origin = Origin::always(Reply::fresh("hello"));
    let config = format!(
        "[[route]]\nname = \"site\"\norigin = \"{}\"\n",
        origin.url()
    );
    let larder = Setup::new().config(&config).start();
    let requests = || larder.metric("larder_requests_total", &[("route", "site")]);
    let reload = || {
        larder
            .admin_with_token(Request::new("POST", "/reload"))
            .status
    };
    larder.get("/a");

    larder.write("larder.toml", config + "default_ttl = \"1m\"\n");
    assert_eq!(reload(), 200);
    larder.get("/a");
    larder.await_requests(2);
    assert_eq!(
        (
            requests(),
            larder.metric("larder_last_reload_successful", &[])
        ),
        (2.0, 1.0)
    );

    larder.write("larder.toml", "nonsense");
    assert_eq!(reload(), 422);
    assert_eq!(
        (
            requests(),
            larder.metric("larder_last_reload_successful", &[])
        ),
        (2.0, 0.0)
    );
    assert_eq!(larder.metric("larder_reloads_total", &[]), 2.0);
}

#[test]
fn the_store_and_the_pools_report() {
    let origin = Origin::start(|request| Reply::fresh(Pattern::new(request.path(), 1, 100 * KIB)));
    let flags = ["--max-size", "16MiB", "--aio", "threads", "--memory", "0"];
    let larder = Setup::new().origin(&origin).flags(flags).start();
    let mut client = larder.connect();
    (0..250).for_each(|index| drop(client.send(format!("/{index}"))));
    let metric = |name| larder.metric(name, &[]);
    wait_until("a read on the pool", || {
        client.send("/249");
        larder.metric("larder_reads_total", &[("path", "pool")]) > 0.0
    });
    assert_eq!(metric("larder_store_capacity_bytes") as u64, 16 * MIB);
    assert!((4 * MIB..=16 * MIB).contains(&(metric("larder_store_bytes") as u64)));
    assert!(metric("larder_store_evictions_total") > 0.0);
    assert!(metric("larder_store_eviction_age_seconds_count") > 0.0);
    assert!(metric("larder_pool_tasks_total") > 0.0);
    assert_eq!(
        metric("larder_pool_threads"),
        3.0 * 32.0,
        "two workers and the admin port's"
    );
    assert!(metric("process_resident_memory_bytes") as u64 > MIB);
}

#[test]
fn a_removed_routes_series_go_after_its_last_request_and_the_totals_stay() {
    let gate = Gate::new();
    let slow = Reply::ok("slowly").pause_at(1, &gate);
    let origin = Origin::start(move |request| match request.path() {
        "/slow" => slow.clone(),
        _ => Reply::fresh("hello"),
    });
    let config = |index| format!("[[route]]\nname = 'r{index}'\norigin = '{}'", origin.url());
    let larder = Setup::new().config(config(0)).start();
    let routes = || {
        let text = larder.admin("/metrics").text();
        let has_series = |index: &u32| text.contains(&format!("route=\"r{index}\""));
        (0..=20).filter(has_series).collect::<Vec<_>>()
    };
    let mut client = larder.connect();
    client.begin("/slow");
    for index in 1..=20 {
        larder.write("larder.toml", config(index));
        let reload = Request::new("POST", "/reload");
        larder.admin_with_token(reload).assert_status(200);
        larder.get("/a").assert_body("hello");
    }
    wait_until("the idle routes to go", || routes() == [0, 20]);
    gate.open();
    client.expect_rest("slowly");
    wait_until("the busy route to go", || routes() == [20]);
    let overall = &larder.admin("/stats").json()["summary"]["overall"];
    assert_eq!(overall["requests"], 21);
    assert_eq!(overall["sent_bytes"], 20 * 5 + 6);
}
