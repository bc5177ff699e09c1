//! What a fleet needs of a node, as far as that shows without HAProxy or NATS.

use crate::support::*;

/// An edge in front of a shield in front of the origin.
fn tiers(origin: &Origin) -> (Larder, Larder) {
    let shield = Setup::new()
        .origin(origin)
        .config("name = 'shield'")
        .start();
    (edge_of(&shield), shield)
}

fn edge_of(shield: &Larder) -> Larder {
    Setup::new()
        .flags(["--origin", &shield.url("")])
        .config("name = 'edge'")
        .start()
}

#[test]
fn age_status_and_tags_pass_through_both_tiers() {
    let origin = Origin::always(
        Reply::fresh("page")
            .with("Age", 100)
            .with("Surrogate-Key", "news"),
    );
    let (edge, shield) = tiers(&origin);
    shield.get_hit("/");
    let first = edge.get("/");
    let status = first.headers.all("cache-status").join(", ");
    assert!(
        status.starts_with("shield; hit") && status.contains(", edge; fwd=uri-miss"),
        "{status}"
    );
    let hit = edge.get_hit("/");
    let age: u64 = hit.header("age").unwrap().parse().unwrap();
    assert!((100..130).contains(&age), "{age}");
    assert_eq!(hit.cache_status("ttl"), Some(&*(3600 - age).to_string()));
    assert_eq!(
        edge.run(["purge", "--tag", "news", "--json"]).json()["objects"],
        1
    );
    edge.get("/").assert_miss();
    assert_eq!(origin.total(), 1);
}

#[test]
fn a_range_passes_through_both_tiers_without_the_rest_of_the_object() {
    let film = Pattern::new("film", 1, GIB);
    let origin = Origin::start(move |request| Reply::file(request, film));
    let (edge, shield) = tiers(&origin);
    let range = 500 * MIB + 7..501 * MIB + 9;
    let request =
        Request::get("/film").with("Range", format!("bytes={}-{}", range.start, range.end - 1));
    edge.send(request.clone())
        .assert_status(206)
        .assert_body(film.part(range.clone()));
    edge.get_hit(request.clone())
        .assert_body(film.part(range.clone()));
    shield.get_hit(request.clone());
    let pulled = origin.await_standstill();
    edge_of(&shield).send(request).assert_body(film.part(range));
    assert!(
        pulled < 32 * MIB && origin.body_bytes() == pulled,
        "{pulled}"
    );
}

#[test]
fn clients_of_several_edges_collapse_into_one_fetch() {
    let (gate, body) = (Gate::new(), Pattern::new("live", 1, 2 * MIB));
    let origin = Origin::always(Reply::fresh(body).pause_at(KIB, &gate));
    let (edge, shield) = tiers(&origin);
    let edges = [edge, edge_of(&shield)];
    let mut clients: Vec<_> = (0..8).map(|number| edges[number % 2].connect()).collect();
    for client in &mut clients {
        client.begin("/live").assert_status(200);
        client.expect(body.part(0..KIB));
    }
    gate.open();
    clients
        .iter_mut()
        .for_each(|client| client.expect_rest(body.part(KIB..2 * MIB)));
    assert_eq!(origin.total(), 1);
}

#[test]
fn a_shields_stale_copy_does_not_undo_a_soft_purge() {
    let origin = Origin::always(Reply::fresh("old").with("ETag", "\"1\""));
    let (edge, shield) = tiers(&origin);
    edge.get_hit("/");
    shield.get_hit("/");
    for tier in [&shield, &edge] {
        tier.run(["purge", "--soft", "/"]).assert_success();
    }
    origin.stop();
    edge.get("/").assert_body("old");
    origin.switch_to(|_| Reply::fresh("new"));
    origin.resume();
    edge.get("/").assert_body("new");
}

#[test]
fn a_stopping_node_is_unready_while_it_still_accepts() {
    let origin = Origin::always(Reply::fresh("page"));
    let larder = Setup::new()
        .origin(&origin)
        .config("[fleet]\ndrain_delay = '1m'")
        .start();
    wait_until("readiness", || larder.admin("/readyz").status == 200);
    larder.process.signal(Signal::TERM);
    wait_until("the warning", || larder.admin("/readyz").status == 503);
    larder.get_hit("/").assert_body("page");
}

#[test]
fn a_nats_url_with_a_password_is_refused() {
    let origin = Origin::always(Reply::fresh("page"));
    let setup = Setup::new().origin(&origin);
    let refusal = setup
        .config("[fleet]\nnats = 'nats://a:hunter2@127.0.0.1:0'")
        .refusal();
    assert!(
        !refusal
            .assert_failure("larder.toml:2")
            .stderr
            .contains("hunter2")
    );
}

#[test]
fn a_missing_file_for_nats_stops_the_start() {
    let origin = Origin::always(Reply::fresh("page"));
    let config = "[fleet]\nnats = 'nats://127.0.0.1:0'\ncredentials_file = 'node.creds'";
    let refusal = Setup::new().origin(&origin).config(config).refusal();
    refusal
        .assert_failure("larder.toml:3")
        .assert_failure("node.creds");
}

#[test]
fn warming_via_an_address_reports_what_its_cache_did() {
    let film = Pattern::new("film", 1, 20 * MIB);
    let origin = Origin::start(move |request| match request.path() {
        "/list.m3u8" => Reply::fresh("#EXTM3U\n#EXTINF:1,\nfilm\n"),
        "/film" => Reply::file(request, film),
        "/private" => Reply::ok("mine").cache_control("private"),
        _ => Reply::status(404),
    });
    let (larder, desk) = (Larder::start(&origin), Setup::new());
    let url = larder.url("");
    let warm = |arguments: &[&str]| desk.run([&["warm", "--via", &url], arguments].concat());

    // A part of an object is not the object.
    larder.get_hit(Request::get("/film").with("Range", "bytes=9000000-9000001"));
    assert!(!warm(&["/film", "--check"]).status.success());
    warm(&["/list.m3u8"]).assert_success();
    wait_until("the film", || warm(&["/film", "--check"]).status.success());
    let total = origin.total();
    assert_eq!(warm(&["/film", "--json"]).json()["fresh"], 1);
    larder.get("/film").assert_hit().assert_body(film);
    assert_eq!(origin.total(), total);

    let output = warm(&["/private", "/missing"]);
    let said = output.stdout + &output.stderr;
    assert!(
        !output.status.success() && said.contains("private") && said.contains("404"),
        "{said}"
    );
    assert!(!desk.cache_dir().exists());
    let astray = desk.run(["warm", "/film", "--via", &origin.url()]);
    assert!((astray.stdout + &astray.stderr).contains("is larder behind this address"));
}
