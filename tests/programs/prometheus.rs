//! Prometheus's own tools on `/metrics`, the alert rules and the Grafana dashboard.

use std::process::Command;

use serde_json::Value;

use crate::support::*;

const INDEX: &str = r#"{"versions":{"1":{"dist":{"tarball":"http://files.test/a.tgz"}}}}"#;
const MONITORING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/monitoring");

#[test]
fn promtool_accepts_the_metrics() {
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    larder.serve_mixed_traffic();
    let mut promtool = Command::new("promtool");
    Process::spawn_with_input(
        promtool.args(["check", "metrics"]),
        larder.admin("/metrics").body,
    )
    .wait()
    .assert_success();
}

#[test]
fn promtool_accepts_the_alert_rules_and_they_name_real_metrics() {
    let path = format!("{MONITORING}/alerts.yml");
    run(Command::new("promtool").args(["check", "rules", &path])).assert_success();
    let origin = mixed_origin();
    let metrics = Larder::start(&origin).admin("/metrics").text();
    let rules = std::fs::read_to_string(path).unwrap();
    let words = rules.split(|it: char| !it.is_alphanumeric() && it != '_');
    for name in words.filter(|word| word.starts_with("larder_") || word.starts_with("process_")) {
        assert!(
            metrics.contains(&format!("# TYPE {name} ")),
            "no metric {name}"
        );
    }
}

#[test]
fn under_load_every_grafana_query_has_data_and_alerts_fire() {
    let origin = Origin::start(|request| match request.path() {
        "/broken" => Reply::hang_up(),
        "/failing" => Reply::status(500),
        "/private" => Reply::ok("mine").cache_control("private"),
        "/index" => Reply::ok(INDEX).with("Content-Type", "application/json"),
        path => Reply::fresh(Pattern::new(path, 1, 100 * KIB)),
    });
    let flags = ["--aio", "threads", "--memory", "0"];
    // Nothing listens there.
    let (closed, url) = (Port::reserve(), origin.url());
    let config = format!(
        "[fleet]\nnats = 'nats://{0}'\n[limits]\nconnections = 2\n\
         [[disk]]\npath = 'cache'\nmax_size = '4M'\n[[disk]]\npath = 'second'\nmax_size = '4M'\n\
         [[route]]\nname = 'site'\nhost = '127.0.0.1'\norigin = '{url}'\n\
         [[route]]\nname = 'dead'\npath = '/dead/'\nhost = 'a.test'\norigin = 'http://{0}'\n\
         [[route]]\nname = 'js'\npath = '/npm/'\nhost = 'a.test'\nmirror = 'npm'\norigin = '{url}'\n",
        closed.address()
    );
    let larder = Setup::new().config(config).flags(flags).start();
    wait_until("readiness", || larder.admin("/readyz").status == 200);
    std::fs::rename(larder.path("second"), larder.path("away")).unwrap();
    larder.write("larder.toml", "[[route");
    larder.run(["reload"]).assert_failure("TOML");
    let config = format!(
        "global: {{ scrape_interval: 500ms, evaluation_interval: 500ms }}\nrule_files: [\"{MONITORING}/alerts.yml\"]\n\
         scrape_configs: [{{ job_name: larder, static_configs: [{{ targets: [\"{}\"] }}] }}]\n",
        larder.admin_address,
    );
    larder.write("prometheus.yml", config);
    let port = Port::reserve();
    let mut command = Command::new("prometheus");
    command
        .current_dir(larder.path(""))
        .arg("--config.file=prometheus.yml")
        .arg("--storage.tsdb.path=data");
    let prometheus =
        Process::spawn(command.arg(format!("--web.listen-address={}", port.address())));
    wait_until("Prometheus to start", || {
        prometheus
            .stderr()
            .contains("ready to receive web requests")
    });

    let mut queries = grafana_queries();
    assert!(queries.len() > 30);
    let alerts = [
        "OriginDown",
        "OriginFailing",
        "OriginServerErrors",
        "ServerErrors",
        "LimitReached",
        "BadRequests",
        "MirrorLacksHost",
        "FleetDisconnected",
        "DiskOut",
        "ReloadRefused",
    ];
    queries.extend(alerts.map(|name| format!("ALERTS{{alertname=\"Larder{name}\"}}")));
    queries.extend(watched_values(&port));
    let ([mut client, mut other], mut next) = ([larder.connect(), larder.connect()], 0u32);
    for query in queries {
        wait_until(&format!("data for {query}"), || {
            next += 1;
            for target in [
                &format!("/{next}"),
                &format!("/{}", next.saturating_sub(20)),
                "/private",
                "/broken",
                "/failing",
            ] {
                client.send(Request::get(target).with("Host", "127.0.0.1"));
            }
            for target in ["/dead/a", "/npm/index", "/no-route"] {
                other.send(Request::get(target).with("Host", "a.test"));
            }
            larder.get("/one-client-too-many").assert_status(503);
            let encoded: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
            let answer =
                Client::connect(port.address()).send(format!("/api/v1/query?query={encoded}"));
            let answer = answer.assert_status(200).json();
            answer["data"]["result"]
                .as_array()
                .unwrap()
                .iter()
                .any(|series| series["value"][1] != "NaN")
        });
    }
}

/// Each alert's expression without its threshold, so that it has data while all is well.
fn watched_values(prometheus: &Port) -> Vec<String> {
    let answer = Client::connect(prometheus.address())
        .send("/api/v1/rules")
        .json();
    let rules = answer["data"]["groups"][0]["rules"].as_array().unwrap();
    // The first needs hours of history, and the second has no series until a store is refused.
    let left_out = ["LarderHitRatioFell", "LarderCannotStore"];
    let rules = rules
        .iter()
        .filter(|rule| !left_out.iter().any(|name| rule["name"] == *name));
    Vec::from_iter(rules.map(|rule| {
        let query = rule["query"].as_str().unwrap();
        let (value, _) = (query.rsplit_once(" > ").or(query.rsplit_once(" == "))).unwrap();
        value.to_owned()
    }))
}

/// With Grafana's variables filled in as "All" does.
fn grafana_queries() -> Vec<String> {
    let text = std::fs::read_to_string(format!("{MONITORING}/grafana.json")).unwrap();
    let values = [
        ("$instance", ".+"),
        ("$route", ".+"),
        ("$__rate_interval", "1m"),
        ("$__range", "1h"),
    ];
    let text = values
        .into_iter()
        .fold(text, |text, (name, value)| text.replace(name, value));
    let dashboard: Value = serde_json::from_str(&text).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    targets
        .map(|target| target["expr"].as_str().unwrap().to_owned())
        .collect()
}
