//! Is anything wrong now, and where? The page and `stats` say the same.

use super::*;
use crate::fleet::nats::Nats;

#[test]
fn clients_turned_away_at_the_connection_limit_are_a_fault() {
    let origin = mixed_origin();
    let config = format!("origin = '{}'\n[limits]\nconnections = 2", origin.url());
    let larder = Setup::new().config(config).start();
    let mut page = Page::at(&larder, "");
    let _idle = [larder.connect(), larder.connect()];
    wait_until("the limit", || {
        larder.metric("larder_connections", &[]) == 2.0
    });
    larder.get("/static/a").assert_status(503);
    let finding = "Clients turned away at the connection limit: 1 in the last minute.";
    assert_stats_say(&larder, &[finding, "Every request was turned away."]);
    page.on_each_screen(|page, _| {
        larder.get("/static/a").assert_status(503);
        page.await_text("#verdict", "Yes: 1 fault.");
        page.await_text("#faults", "Raise limits.connections");
        page.await_text("#refused", "Too many connections");
        page.await_text("#advice", "Every request was turned away.");
    });
}

#[test]
fn requests_that_match_no_route_are_a_fault() {
    let origin = mixed_origin();
    let larder = Setup::new().route(&origin.url(), "host = 'a.test'").start();
    Page::at(&larder, "").on_each_screen(|page, _| {
        larder.get("/static/a").assert_status(404);
        page.await_text("#faults .fault", "Requests that match no route");
        assert_stats_say(&larder, &["Requests that match no route", "no_route"]);
    });
}

#[test]
fn unreachable_nats_is_a_fault_until_it_is_back() {
    let (origin, mut nats) = (mixed_origin(), Nats::start());
    let config = format!("origin = '{}'\n[fleet]\n{}", origin.url(), nats.key());
    let larder = Setup::new().config(config).start();
    let mut page = Page::at(&larder, "");
    page.shows(&[("#parts", "connected"), ("#verdict", "Nothing is wrong")]);
    nats.stop();
    page.shows(&[
        ("#faults .fault", "NATS is unreachable"),
        ("#parts .faulty", "unreachable"),
    ]);
    assert_stats_say(&larder, &["NATS is unreachable", "Fleet NATS unreachable"]);
    nats.resume();
    page.shows(&[("#verdict", "Nothing is wrong"), ("#faults .over", "NATS")]);
}

#[test]
fn a_dead_origin_is_named_at_once_with_its_time_and_only_until_it_recovers() {
    let origins = [(); 2].map(|()| Origin::always(Reply::ok("").cache_control("no-store")));
    let [shop, blog] = &origins;
    let route = |name, origin: &Origin| {
        format!(
            "[[route]]\nname = '{name}'\npath = '/{name}/'\norigin = '{}'\n",
            origin.url()
        )
    };
    let larder = (Setup::new().config(route("shop", shop) + &route("blog", blog))).start();
    let mut client = larder.connect();
    for _ in 0..3000 {
        client.send("/shop/a").assert_status(200);
    }
    let now = || larder.admin("/stats").json()["snapshot"].take();
    let before = now()["time"].as_u64().unwrap();
    shop.stop();
    client.send("/shop/a").assert_status(502);
    let after = now()["time"].as_u64().unwrap();
    for target in ["/shop/a", "/blog/a", "/shop/a"] {
        client.send(target);
    }
    let since = now()["faults"][0]["since"].as_u64().unwrap();
    assert!((before..=after).contains(&since));
    assert!(
        !now().to_string().contains("127.0.0.1"),
        "it needs the token"
    );

    let finding = "The origin of route \"shop\" is failing (connect): 3 in a row";
    let mut page = Page::with_token(&larder);
    let clock = page.evaluate(&format!("new Date({since}).toTimeString().slice(0, 8)"));
    page.shows(&[
        ("#verdict", "Yes: 1 fault."),
        ("#faults", finding),
        ("#faults", &format!("Since {}", clock.as_str().unwrap())),
        ("#faults", &shop.address().to_string()),
    ]);
    assert_stats_say(
        &larder,
        &[finding, "Origin shop failing", "Origin blog answering"],
    );

    shop.resume();
    wait_until("an answer", || larder.get("/shop/a").status == 200);
    page.shows(&[
        ("#verdict", "Nothing is wrong now."),
        ("#faults .over", "\"shop\" failed"),
    ]);
    assert_stats_say(&larder, &["Nothing is wrong now.", "Origin shop answering"]);
}

#[test]
fn a_lost_disk_and_a_mirrors_unlisted_host_are_faults_beside_the_memory_budget() {
    let index = r#"{"versions":{"1":{"dist":{"tarball":"http://files.test/a.tgz"}}}}"#;
    let origin = Origin::always(Reply::ok(index).with("Content-Type", "application/json"));
    let disk = |path| format!("[[disk]]\npath = '{path}'\nmax_size = '64M'\n");
    let route = format!(
        "[[route]]\nname = 'js'\nmirror = 'npm'\norigin = '{}'\n",
        origin.url()
    );
    let larder = (Setup::new().config(disk("cache") + &disk("second") + &route)).start();
    larder.get("/a").assert_status(200);
    std::fs::rename(larder.path("second"), larder.path("away")).unwrap();
    let findings = ["second is out of service", "file_hosts = [\"files.test\"]"];
    Page::at(&larder, "").shows(&[
        ("#faults", findings[0]),
        ("#faults", findings[1]),
        ("#parts", "Mirror js"),
        ("#parts", "lacks a file host"),
        ("#parts", "Memory buffers"),
    ]);
    assert_stats_say(
        &larder,
        &[
            findings[0],
            findings[1],
            "Mirror js lacks",
            "Memory buffers",
        ],
    );
}

#[test]
fn a_wrong_token_is_called_wrong_and_can_be_replaced() {
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    larder.serve_mixed_traffic();
    // The second cannot go in a header.
    for token in ["old", "mistyped%E2%80%A6"] {
        Page::at(&larder, &format!("#token={token}")).on_each_screen(|page, _| {
            page.await_text("#bad-token", "The token was refused");
            page.await_text("#hit-ratio", "60.0%");
            assert_eq!(page.text("#gone"), "");
            page.fill("#token", &larder.token());
            page.activate("#locked button");
            page.await_text("#misses", "/account/");
            assert_eq!(page.text("#bad-token"), "");
        });
    }
}
