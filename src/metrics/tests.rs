use std::fmt::Write;
use std::time::{Duration, Instant};

use strum::IntoEnumIterator;

use super::catalog::CATALOG;
use super::*;
use crate::policy::Reason;
use crate::write_batch::Meter;

pub fn exchange(outcome: Outcome, path: &str, origin_bytes: u64) -> Exchange<'_> {
    Exchange {
        outcome,
        reason: None,
        is_personal: false,
        is_private: false,
        status: http::StatusCode::OK,
        cache_bytes: 0,
        origin_bytes,
        first_byte: Duration::ZERO,
        name: path.as_bytes(),
        path_start: 0,
        key_hash: 0,
        object_size: None,
    }
}

fn private(path: &str) -> Exchange<'_> {
    Exchange {
        reason: Some(Reason::Private),
        ..exchange(Outcome::Miss, path, 100)
    }
}

#[test]
fn workers_add_up_and_a_route_name_stays_a_label() {
    let metrics = Metrics::new(1 << 20);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let recorder = metrics.recorder();
                (0..1000).for_each(|_| {
                    let route = recorder.route("a\"}\n");
                    route.served(&exchange(Outcome::Miss, "/", 7));
                    route.count(7, true);
                });
            });
        }
    });
    let text = exposition(metrics.snapshot());
    assert!(
        text.contains("larder_requests_total{route=\"a\\\"}\\n\",result=\"miss\"} 3000\n"),
        "{text}"
    );
    assert!(
        text.contains("larder_response_bytes_total{route=\"a\\\"}\\n\",source=\"origin\"} 21000\n")
    );
    assert!(text.contains(",reason=\"private\"} 0\n"));
}

#[test]
fn a_mended_miss_leaves_the_last_hour_but_not_the_totals() {
    let metrics = Metrics::new(1 << 20);
    let route = metrics.recorder().route("site");
    route.served(&private("/api/a"));
    route.not_stored(Reason::Private);
    let start = Instant::now();
    for minute in 0..=65 {
        let snapshot = metrics.snapshot_at(start + Duration::from_secs(minute * 60));
        let is_recent = minute < 60;
        assert_eq!(
            snapshot.recent.all_routes().requests(),
            u64::from(is_recent),
            "{minute}"
        );
        assert_eq!(snapshot.misses.len(), usize::from(is_recent));
        assert_eq!(Summary::of(&snapshot).advice.len(), usize::from(is_recent));
        assert_eq!(snapshot.total.all_routes().requests(), 1);
    }
}

#[test]
fn an_idle_hour_is_not_taken_for_a_new_daemon() {
    let metrics = Metrics::new(1 << 20);
    let start = Instant::now();
    let at =
        |minute: u64| Summary::of(&metrics.snapshot_at(start + Duration::from_secs(minute * 60)));
    assert_eq!(at(0).no_advice, "No requests yet.");
    metrics.recorder().route("site").served(&private("/"));
    (1..65).for_each(|minute| drop(at(minute)));
    assert_eq!(at(65).no_advice, "No requests in the last hour.");
}

#[test]
fn a_removed_route_leaves_all_workers_at_once_and_the_last_hour_stays_true() {
    let metrics = Metrics::new(1 << 20);
    let workers = [metrics.recorder(), metrics.recorder()];
    let serve = || (workers.iter()).for_each(|it| it.route("old").served(&private("/")));
    let start = Instant::now();
    let at = |minute: u64| metrics.snapshot_at(start + Duration::from_secs(minute * 60));
    serve();
    (0..=65).for_each(|minute| drop(at(minute)));
    serve();
    workers[0].retain_routes(|_| false);
    assert_eq!(at(66).total.routes["old"].requests(), 4);
    workers[1].retain_routes(|_| false);
    let Snapshot { total, recent, .. } = at(67);
    assert!(total.routes.is_empty() && recent.routes.is_empty());
    assert_eq!(total.all_routes().requests(), 4);
    assert_eq!(recent.all_routes().requests(), 2);
}

#[test]
fn nodes_add_up_and_hidden_urls_regroup() {
    let mut fleet = Snapshot::default();
    for path in ["/api/a", "/api/b", "/users/c"] {
        let metrics = Metrics::new(1 << 20);
        let route = metrics.recorder().route("site");
        route.served(&private(path));
        route.count(100, true);
        fleet.add(&metrics.snapshot());
    }
    assert_eq!(
        (fleet.nodes, fleet.total.all_routes().origin_bytes),
        (3, 300)
    );
    assert_eq!(
        (fleet.misses[0].prefix.as_str(), fleet.misses[0].requests),
        ("/api/", 2)
    );
    fleet.hide_urls();
    assert_eq!(fleet.misses[0].requests, 3);
    assert!(!serde_json::to_string(&fleet).unwrap().contains('/'));
}

/// After a change to the catalog: `UPDATE_DOCS=1 cargo test --lib metrics`.
#[test]
fn the_metrics_page_is_current() {
    let mut page = String::from(
        "# Metrics\n\n<!-- Generated from src/metrics/catalog.rs by `UPDATE_DOCS=1 cargo test --lib metrics`. -->\n\n\
         `GET /metrics` on the admin port needs no token. Counters survive a reload, and a removed route's series\n\
         go when its last request has ended. A response is counted when its body ends or its client leaves, and its\n\
         bytes as the socket takes them. [Monitoring](monitoring.md) says how to read them.\n",
    );
    for (section, metrics) in CATALOG {
        write!(
            page,
            "\n## {section}\n\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
        )
        .unwrap();
        for it in *metrics {
            let (kind, labels) = (it.kind.metric_type(), it.labels.join(", "));
            writeln!(
                page,
                "| `{}` | {} | {labels} | {} |",
                it.name,
                kind.as_str(),
                it.help
            )
            .unwrap();
        }
    }
    page.push_str("\n## Values of `kind`\n\nShares and counts are of the last minute.\n\n| Fault | Meaning |\n|---|---|\n");
    for kind in faults::FaultKind::iter() {
        let meaning = strum::EnumMessage::get_documentation(&kind).unwrap();
        writeln!(page, "| `{}` | {meaning} |", <&str>::from(kind)).unwrap();
    }
    page.push_str("\n## Values of `result`\n\n| Result | A hit | Meaning |\n|---|---|---|\n");
    for outcome in Outcome::iter() {
        let is_hit = if outcome.is_hit() { "yes" } else { "no" };
        let meaning = strum::EnumMessage::get_documentation(&outcome).unwrap();
        writeln!(page, "| `{}` | {is_hit} | {meaning} |", outcome.as_str()).unwrap();
    }
    page.push_str("\n## Values of `limit`\n\n| Limit | Meaning |\n|---|---|\n");
    for limit in Limit::iter() {
        let meaning = strum::EnumMessage::get_documentation(&limit).unwrap();
        writeln!(page, "| `{}` | {meaning} |", <&str>::from(limit)).unwrap();
    }
    page.push_str("\n## Values of `reason`\n\n[Cache-Status](cache-status.md#reasons) lists them, with their remedies.\n");

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/metrics.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == page;
    assert!(
        is_current,
        "docs/metrics.md is stale: run `UPDATE_DOCS=1 cargo test --lib metrics`"
    );
}
