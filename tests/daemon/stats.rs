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
