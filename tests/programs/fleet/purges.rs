//! Purges that reach every node, whatever was down.

use super::*;

#[track_caller]
fn await_version(node: &Larder, target: &str, version: u64) {
    wait_until(target, || {
        node.get(target).text() == format!("version {version}")
    });
}

/// A stopped node that holds `/a` and `/b`, and a running one.
fn one_node_down(site: &Site, nats: &Nats) -> (Larder, Larder) {
    let [mut down, up] = [(); 2].map(|()| node(&site.origin.url(), &nats.key()));
    down.get_hit("/a");
    down.get_hit("/b");
    down.run(["purge", "/earlier"]).assert_success();
    down.stop();
    (down, up)
}

#[test]
fn every_kind_of_purge_and_an_unsafe_method_reach_all_nodes() {
    let (site, nats) = (Site::start(), Nats::start());
    let nodes = [(); 3].map(|()| node(&site.origin.url(), &nats.key()));
    let targets = ["/url", "/prefix/a", "/tag/a", "/soft", "/written", "/rest"];
    for node in &nodes {
        targets.iter().for_each(|target| drop(node.get_hit(target)));
    }
    site.publish();

    nodes[0]
        .run(["purge", "--dry-run", "--all"])
        .assert_success();
    let said = nodes[0].run(["purge", "/url"]).stdout;
    assert!(
        said.contains("1 object") && said.contains("told the fleet"),
        "{said}"
    );
    nodes[1]
        .run(["purge", "--prefix", "/prefix/"])
        .assert_success();
    nodes[2].run(["purge", "--tag", "tag"]).assert_success();
    let report = nodes[0].run(["purge", "--soft", "/soft", "--json"]).json();
    assert_eq!(report["fleet"], true);
    nodes[1].send(Request::new("PUT", "/written").with_body("new"));
    for node in &nodes {
        targets[..5]
            .iter()
            .for_each(|target| await_version(node, target, 2));
        node.get("/rest").assert_hit().assert_body("version 1");
    }
    nodes[2].run(["purge", "--all"]).assert_success();
    nodes
        .iter()
        .for_each(|node| await_version(node, "/rest", 2));
}

#[test]
fn a_purge_request_on_one_public_port_reaches_all_nodes() {
    let (site, nats) = (Site::start(), Nats::start());
    let config = format!(
        "origin = '{}'\npurge_from = '127.0.0.1'\n[fleet]\ndrain_delay = '0s'\n{}",
        site.origin.url(),
        nats.key()
    );
    let [one, other] = [(); 2].map(|()| ready(Setup::new().config(&config).start()));
    other.get_hit("/url");
    site.publish();
    let report = one.send(Request::new("PURGE", "/url"));
    assert_eq!(report.assert_status(200).json()["fleet"], true);
    await_version(&other, "/url", 2);
}

#[test]
fn a_purge_and_an_unsafe_method_reach_other_spellings_on_other_nodes() {
    let (site, nats) = (Site::start(), Nats::start());
    let [one, other] = [(); 2].map(|()| node(&site.origin.url(), &nats.key()));
    let targets = ["/url%7e", "/pre%2bfix/a", "/written%7E"];
    targets
        .iter()
        .for_each(|target| drop(other.get_hit(target)));
    site.publish();
    one.run(["purge", "/url~", "--prefix", "/pre+fix/"])
        .assert_success();
    one.send(Request::new("DELETE", "/written%7e"));
    for target in targets {
        await_version(&other, target, 2);
    }
}

#[test]
fn a_purge_larger_than_a_nats_message_arrives() {
    let (site, nats) = (Site::start(), Nats::start());
    let [one, other] = [(); 2].map(|()| node(&site.origin.url(), &nats.key()));
    other.get_hit("/last");
    site.publish();
    let mut urls: Vec<_> = (0..1500).map(|number| format!("/{number:01000}")).collect();
    urls.push("/last".to_owned());
    let order = serde_json::json!({ "urls": urls }).to_string();
    one.admin_with_token(Request::new("POST", "/purge").with_body(order))
        .assert_status(200);
    await_version(&other, "/last", 2);
}

#[test]
fn a_purge_issued_while_a_node_is_down_is_in_force_before_it_serves_again() {
    let (site, nats, line) = (Site::start(), Nats::start(), Gate::new());
    line.open();
    let up = node(&site.origin.url(), &nats.key());
    let mut down = node(&site.origin.url(), &nats.key_through(&line));
    down.get_hit("/a");
    down.get_hit("/b");
    down.stop();
    site.publish();
    up.run(["purge", "/a"]).assert_success();

    line.close();
    let before = line.arrivals();
    down.restart();
    let mut early = down.connect();
    early.write("/a");
    line.await_arrivals(before + 1);
    down.admin("/readyz").assert_status(503);
    line.open();
    early.response().assert_body("version 2");
    let mut down = ready(down);
    down.get("/b").assert_hit();

    // The position was saved with the purge, which is not applied a second time.
    down.get_hit("/a");
    down.restart();
    down.get("/a").assert_hit().assert_body("version 2");
}

#[test]
fn a_node_that_fell_off_the_end_of_the_stream_revalidates_all_it_holds() {
    for has_later_purge in [false, true] {
        let (site, nats) = (Site::start(), Nats::start());
        let (mut node, up) = one_node_down(&site, &nats);
        up.run(["purge", "/forgotten"]).assert_success();
        nats.request("$JS.API.STREAM.PURGE.larder", "");
        if has_later_purge {
            up.run(["purge", "/b"]).assert_success();
        }
        node.restart();
        assert_eq!(node.get("/a").cache_status("fwd-status"), Some("304"));
        assert_eq!(
            node.get("/b").forwarded() == Some("uri-miss"),
            has_later_purge
        );
        node.await_log("never saw");
        node.restart();
        node.get("/a").assert_hit();
    }
}

#[test]
fn a_stream_that_was_made_again_is_not_taken_for_the_old_one() {
    let (site, nats) = (Site::start(), Nats::start());
    let (mut node, up) = one_node_down(&site, &nats);
    nats.request("$JS.API.STREAM.DELETE.larder", "");
    up.await_log("was replaced");
    for _ in 0..2 {
        wait_until("a purge", || up.run(["purge", "/other"]).status.success());
    }
    node.restart();
    assert_eq!(node.get("/a").cache_status("fwd-status"), Some("304"));
}

#[test]
fn a_node_notices_that_the_stream_gave_the_numbers_of_lost_messages_to_new_ones() {
    for later_purges in [0, 2] {
        let (site, mut nats) = (Site::start(), Nats::start());
        let mut away = node(&site.origin.url(), &nats.key());
        away.run(["purge", "/kept"]).assert_success();
        nats.back_up();
        wait_until("a purge", || away.run(["purge", "/lost"]).status.success());
        away.get_hit("/a");
        away.stop();
        nats.lose_all_since_backup();

        site.publish();
        nats.request("larder.purge.larder", r#"{"urls": ["/a"]}"#);
        for _ in 0..later_purges {
            nats.request("larder.purge.larder", r#"{"urls": ["/other"]}"#);
        }
        away.restart();
        away.get("/a").assert_body("version 2");
        away.await_log("has lost its last messages");

        // Once is enough.
        wait_until("its notice", || {
            away.metric("larder_fleet_unsent_invalidations", &[]) == 0.0
        });
        away.run(["purge", "/other"]).assert_success();
        away.get_hit("/a");
        away.restart();
        away.get("/a").assert_hit();
    }
}

#[test]
fn a_purge_that_the_stream_lost_still_reaches_a_node_that_was_away_all_along() {
    let (site, mut nats) = (Site::start(), Nats::start());
    let (mut away, up) = one_node_down(&site, &nats);
    nats.back_up();
    site.publish();
    wait_until("a purge", || up.run(["purge", "/a"]).status.success());
    nats.lose_all_since_backup();
    wait_until("a purge", || up.run(["purge", "/other"]).status.success());
    away.restart();
    await_version(&away, "/a", 2);
}

#[test]
fn a_node_that_alone_is_cut_off_soon_stops_serving_what_others_purged() {
    let (site, nats, line) = (Site::start(), Nats::start(), Gate::new());
    line.open();
    let other = node(&site.origin.url(), &nats.key());
    let cut_off = node(&site.origin.url(), &nats.key_through(&line));
    cut_off.get_hit("/a");
    line.close();
    site.publish();
    other.run(["purge", "/a"]).assert_success();
    wait_until("the metric", || !is_connected(&cut_off));
    // A node that is cut off trusts its copies for 30 s, which is all of the next wait's deadline.
    std::thread::sleep(DEADLINE / 3);
    await_version(&cut_off, "/a", 2);
    assert!(!is_connected(&cut_off));
}

#[test]
fn an_unreadable_notice_makes_everything_stale_and_stops_nothing() {
    let (site, nats) = (Site::start(), Nats::start());
    let node = node(&site.origin.url(), &nats.key());
    node.get_hit("/a");
    site.publish();
    nats.request("larder.purge.larder", "not JSON");
    await_version(&node, "/a", 2);
    site.publish();
    nats.request(
        "larder.purge.larder",
        r#"{"urls": ["no URL", "/a"], "future": 1}"#,
    );
    await_version(&node, "/a", 3);
}

#[test]
fn without_nats_nodes_serve_and_a_purge_says_that_it_stayed_local() {
    let (site, mut nats) = (Site::start(), Nats::start());
    let [one, other] = [(); 2].map(|()| node(&site.origin.url(), &nats.key()));
    for node in [&one, &other] {
        node.get_hit("/a");
        node.get_hit("/written");
    }
    nats.stop();
    wait_until("the metric", || !is_connected(&one));
    site.publish();

    one.run(["purge", "/a"])
        .assert_failure("reached only this node");
    assert_eq!(one.metric("larder_fleet_local_purges_total", &[]), 1.0);
    one.get("/a").assert_body("version 2");
    other.get("/a").assert_hit().assert_body("version 1");
    other.admin("/readyz").assert_status(200);
    one.send(Request::new("DELETE", "/written"))
        .assert_status(200);
    assert_eq!(one.metric("larder_fleet_unsent_invalidations", &[]), 1.0);

    nats.resume();
    await_version(&other, "/written", 2);
    other.get("/a").assert_hit();
    one.run(["purge", "/a"]).assert_success();
    await_version(&other, "/a", 2);
}

#[test]
fn an_invalidation_that_waits_for_nats_outlives_a_restart_and_a_kill() {
    let (site, mut nats) = (Site::start(), Nats::start());
    let [mut one, other] = [(); 2].map(|()| node(&site.origin.url(), &nats.key()));
    for target in ["/stopped", "/killed", "/rest"] {
        other.get_hit(target);
    }
    nats.stop();
    wait_until("the metric", || !is_connected(&one));
    site.publish();
    let is_saved = |node: &Larder, target: &str| {
        ["journal.a", "journal.b"].iter().all(|copy| {
            let journal = std::fs::read(node.cache_dir().join(copy)).unwrap();
            String::from_utf8_lossy(&journal).contains(target)
        })
    };

    one.send(Request::new("DELETE", "/stopped"));
    one.restart();
    one.send(Request::new("DELETE", "/killed"));
    wait_until("the journal", || is_saved(&one, "/killed"));
    one.kill();
    one.restart();
    nats.resume();
    await_version(&other, "/stopped", 2);
    await_version(&other, "/killed", 2);
    other.get("/rest").assert_hit().assert_body("version 1");
    wait_until("it to be forgotten", || !is_saved(&one, "/killed"));
}

#[test]
fn a_node_that_starts_without_nats_turns_ready_but_trusts_nothing_it_holds() {
    let (site, mut nats) = (Site::start(), Nats::start());
    let (mut node, up) = one_node_down(&site, &nats);
    node.run(["purge", "/b"])
        .assert_failure("only a running node");
    site.publish();
    up.run(["purge", "/a"]).assert_success();
    nats.stop();
    node.restart();
    node.get("/a").assert_body("version 2");
    ready(node).get_hit("/a");
}

#[test]
fn a_purge_is_not_undone_by_a_refill_from_a_tier_that_has_yet_to_apply_it() {
    let (site, nats, line) = (Site::start(), Nats::start(), Gate::new());
    line.open();
    let shield = node(&site.origin.url(), &nats.key_through(&line));
    let edge = node(&shield.url(""), &nats.key());
    edge.get_hit("/a");
    line.close();
    site.publish();
    edge.run(["purge", "/a"]).assert_success();

    edge.get("/a").assert_body("version 2");
    edge.get_hit("/a").assert_body("version 2");
    shield.get("/a").assert_hit().assert_body("version 1");
    // A client cannot pass for a tier.
    shield
        .send(Request::get("/a").with("Larder-Position", u64::MAX))
        .assert_hit();

    line.open();
    await_version(&shield, "/a", 2);
    edge.get_hit("/tag/b");
    site.publish();
    shield.run(["purge", "--tag", "tag"]).assert_success();
    await_version(&edge, "/tag/b", 3);
}

#[test]
fn a_write_through_two_tiers_is_in_the_stream_for_the_shield_before_the_edge_hears_of_it() {
    let (site, nats, line) = (Site::start(), Nats::start(), Gate::new());
    line.open();
    let shield = node(&site.origin.url(), &nats.key_through(&line));
    let edge = node(&shield.url(""), &nats.key());
    edge.get_hit("/a");
    site.publish();
    // With its acknowledgements held up, the shield waits out its second.
    line.close();
    let started = std::time::Instant::now();
    edge.send(Request::new("PUT", "/a").with_body("new"))
        .assert_status(200);
    assert!(started.elapsed().as_secs() >= 1);
    line.open();
    edge.get("/a").assert_body("version 2");
}

#[test]
fn nats_may_ask_for_tls_a_certificate_and_a_password() {
    let (site, authority, setup) = (Site::start(), Authority::new(), Setup::new());
    let identity = authority.issue(&["127.0.0.1"]);
    identity.install(&setup, "nats");
    let ca = setup.write("ca.pem", authority.pem());
    let client = setup.write("client.pem", identity.chain + &identity.key);
    let settings = "tls { cert_file: nats.pem, key_file: nats.key, ca_file: ca.pem, verify: true }
                    authorization { user: cache, password: right-secret }";
    let nats = Nats::start_in(setup, settings);
    let start = |password: &str| {
        let password = nats.setup.write("password", password);
        let files = format!("ca_file = {ca:?}\nclient_certificate = {client:?}");
        let user = format!("user = 'cache'\npassword = {{ file = {password:?} }}");
        node(
            &site.origin.url(),
            &format!("nats = 'tls://{}'\n{files}\n{user}", nats.address()),
        )
    };
    start("right-secret").run(["purge", "/a"]).assert_success();

    let refused = start("wrong-secret");
    refused
        .run(["purge", "/a"])
        .assert_failure("authorization violation");
    assert!(!refused.process.stderr().contains("-secret"));
}
