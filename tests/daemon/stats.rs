//! `larder stats`, and what the admin port shows with and without the token.

use crate::support::*;

#[test]
fn stats_gives_the_ratios_the_costliest_miss_and_its_remedy() {
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    larder.serve_mixed_traffic();
    let output = larder.run(["stats"]);
    let text = &output.assert_success().stdout;
    let line = |start: &str| {
        let line = text.lines().find(|line| line.starts_with(start));
        line.unwrap_or_else(|| panic!("no {start} in {text}"))
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        line("Hit ratio"),
        "Hit ratio 60.0% of 10 requests, 50.0% of 120.0 KiB"
    );
    assert_eq!(line("/account/*/ "), "/account/*/ set_cookie 2 40.0 KiB");
    assert!(text.contains("strip_cookies"), "{text}");
    assert!(line("Dashboard").starts_with(&format!("Dashboard http://{}/ ", larder.admin_address)));
    assert!(!text.contains(&larder.token()), "a pipe may end in a log");
    assert!(
        text.contains("31m") && !text.contains(['\u{9b}', '\u{202e}']) && !text.contains("hush"),
        "{text:?}"
    );

    let output = larder.run(["stats", "--json"]);
    assert_eq!(output.json()["summary"]["overall"]["saved_bytes"], 60 * KIB);
    assert!(!output.stdout.contains(&larder.token()));
}

#[test]
fn urls_are_shown_only_with_the_token() {
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    larder.serve_mixed_traffic();
    let mut client = larder.connect();
    client.begin("/endless/film?token=hush");

    let told = larder.admin_with_token("/stats").text();
    assert!(
        told.contains("/account/*/") && told.contains("/endless/film") && !told.contains("hush"),
        "{told}"
    );
    for endpoint in ["/stats", "/history", "/metrics", "/"] {
        let text = larder.admin(endpoint).assert_status(200).text();
        assert!(
            !["/account", "/endless", "/static"]
                .iter()
                .any(|url| text.contains(url)),
            "{text}"
        );
    }
    let open = larder.admin("/stats").json();
    assert_eq!(open["snapshot"]["misses"][0]["reason"], "set_cookie");
    assert_eq!(open["snapshot"]["fills_running"], 1);
}

#[test]
fn misses_and_fills_hide_what_the_access_log_would() {
    let origin = Origin::start(|request| match request.path().split('/').nth(1) {
        Some("reset") => Reply::hang(),
        Some("endless") => Reply::fresh("film").stall_at(1),
        _ => Reply::fresh("page"),
    });
    let larder = Larder::start(&origin);
    let long_token = format!("eyJhbGc.eyJ{}.c2ln", "hush".repeat(60));
    larder.get(&format!("/page/{long_token}"));
    let [mut answered, mut unanswered] = [(); 2].map(|()| larder.connect());
    answered.begin("/endless/eyJhbGc.eyJhush.c2ln/film");
    unanswered.write("/reset/hush2mPz9LwR4tYv/form?p=hush");

    let snapshot = eventually("both fills to be listed", || {
        let snapshot = larder.admin_with_token("/stats").json()["snapshot"].take();
        snapshot["fills"][1].is_object().then_some(snapshot)
    });
    let fills = &snapshot["fills"];
    let shown = [
        &snapshot["misses"][0]["example"],
        &fills[0]["path"],
        &fills[1]["path"],
    ];
    let mut shown = shown.map(|url| url.as_str().unwrap());
    shown.sort();
    assert_eq!(
        shown,
        [
            "/endless/REDACTED/film",
            "/page/REDACTED",
            "/reset/REDACTED/form?p=REDACTED"
        ]
    );
}

#[test]
fn stats_adds_up_several_nodes_and_names_one_that_is_down() {
    const TOKEN: &str = "one-token-for-the-whole-fleet-0123456789";
    let origin = mixed_origin();
    let mut nodes = [(); 3].map(|()| {
        let setup = Setup::new().origin(&origin).env("FLEET_TOKEN", TOKEN);
        setup
            .config("admin_token = { env = \"FLEET_TOKEN\" }")
            .start()
    });
    nodes.iter().for_each(Larder::serve_mixed_traffic);
    let operator = Setup::new();
    operator.write("token", TOKEN);
    let mut arguments = ["stats", "--json", "--token-file=token"]
        .map(str::to_owned)
        .to_vec();
    arguments.extend([0, 1, 2, 0].map(|index| format!("--admin={}", nodes[index].admin_address)));
    let all = operator.run(&arguments).assert_success().json();
    assert_eq!(all["snapshot"]["nodes"], 3);
    assert_eq!(all["summary"]["overall"]["hits"], 18);
    assert_eq!(all["snapshot"]["store"]["objects"], 3);
    let costliest = &all["snapshot"]["misses"][0];
    assert_eq!(
        (&costliest["prefix"], &costliest["requests"]),
        (&"/account/*/".into(), &6.into())
    );

    origin.stop();
    nodes[2].get("/static/new").assert_status(502);
    let faults = operator.run(&arguments).json()["snapshot"]["faults"].take();
    assert_eq!(faults.as_array().unwrap().len(), 1);
    assert_eq!(
        faults[0]["node"],
        format!("http://{}", nodes[2].admin_address)
    );

    nodes[1].kill();
    let output = operator.run(&arguments);
    output.assert_failure(&nodes[1].admin_address.to_string());
    assert_eq!(output.json()["summary"]["overall"]["hits"], 12);
}

#[test]
fn stats_and_top_say_what_they_lack() {
    Setup::new().run(["stats"]).assert_failure("no daemon");
    let origin = mixed_origin();
    Larder::start(&origin)
        .run(["top"])
        .assert_failure("needs a terminal");
}

fn faults(larder: &Larder) -> Vec<String> {
    let stats = larder.admin("/stats").json();
    let faults = stats["snapshot"]["faults"].as_array().unwrap().iter();
    (faults.filter(|fault| fault["until"].is_null()))
        .map(|fault| fault["finding"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn an_origin_that_fails_behind_stale_copies_or_only_now_and_then_is_a_fault() {
    let origin = Origin::always(
        Reply::ok("old")
            .cache_control("max-age=1")
            .with("Age", 5)
            .with("ETag", "\"1\""),
    );
    let larder = Setup::new()
        .route(&origin.url(), "name = 'site'\nstale_if_error = '1h'")
        .start();
    let targets = ["/a", "/b", "/c"];
    targets.iter().for_each(|&target| drop(larder.get(target)));
    wait_until("the copies", || {
        larder.metric("larder_store_objects", &[]) == 3.0
    });
    origin.switch_to(|request| Reply::status(if request.path() == "/good" { 204 } else { 503 }));
    targets
        .iter()
        .for_each(|&target| _ = larder.get(target).assert_body("old"));
    assert!(faults(&larder)[0].contains("\"site\" is failing (503): 3 in a row"));
    assert!(larder.metric("larder_origin_outage_seconds", &[("route", "site")]) > 0.0);
    assert_eq!(larder.metric("larder_faults", &[("kind", "origin")]), 1.0);

    larder.get("/good");
    assert_eq!(faults(&larder), [""; 0]);
    for target in ["/bad", "/good", "/bad", "/good"] {
        larder.get(target);
    }
    assert_eq!(
        faults(&larder),
        ["The origin of route \"site\" failed 45.5% of a minute's requests."]
    );
}

#[test]
fn short_lifetimes_are_blamed_only_when_copies_expired() {
    let origin = Origin::always(
        Reply::ok("old")
            .cache_control("max-age=1")
            .with("Age", 5)
            .with("ETag", "\"1\""),
    );
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    (0..300).for_each(|index| drop(client.send(format!("/{}", index % 10))));
    let text = larder.run(["stats"]).stdout;
    assert!(text.contains("refetched an expired object"), "{text}");
}
