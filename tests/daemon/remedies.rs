//! Advice that works: each remedy is applied as it is worded, and the miss becomes a hit.

use std::time::{Duration, SystemTime};

use crate::support::*;
use crate::verbs::{lines, report};

fn remedy_for(origin: &Origin, request: &Request) -> String {
    let mut arguments = vec![
        "explain".to_owned(),
        request.target.clone(),
        "--fetch".to_owned(),
    ];
    for (name, value) in &request.headers.0 {
        arguments.extend(["-H".to_owned(), format!("{name}: {value}")]);
    }
    let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
    let explanation = report(&Larder::start(origin), &arguments);
    explanation["origin"]["remedy"].as_str().unwrap().to_owned()
}

/// The settings that a remedy names, as lines of a route.
fn settings_in(remedy: &str) -> String {
    let setting = |quoted: &str| match quoted {
        "default_ttl" | "force_ttl" => Some(format!("{quoted} = '1h'\n")),
        "strip_cookies" | "same_for_everyone" | "ignore_client_no_cache" => {
            Some(format!("{quoted} = true\n"))
        }
        _ => quoted
            .starts_with("status_ttl = ")
            .then(|| format!("{quoted}\n")),
    };
    remedy
        .split('`')
        .skip(1)
        .step_by(2)
        .filter_map(setting)
        .collect()
}

fn hits_second_time(origin: &Origin, settings: &str, request: &Request) -> bool {
    let larder = Setup::new().route(&origin.url(), settings).start();
    let mut client = larder.connect();
    client.send(request.clone());
    client.send(request.clone()).is_hit()
}

fn dated(reply: Reply, lag_seconds: u64) -> Reply {
    let date = SystemTime::now() - Duration::from_secs(lag_seconds);
    reply.with("Date", httpdate::fmt_http_date(date))
}

#[test]
fn the_settings_that_explain_names_turn_the_miss_into_a_hit() {
    let (page, plain) = (|| Reply::ok("page"), || Request::get("/a"));
    for (reply, request) in [
        (Reply::status(404), plain()),
        (Reply::status(404).with("ETag", "\"1\""), plain()),
        (Reply::status(302).with("Location", "/b"), plain()),
        (Reply::status(503), plain()),
        (page(), plain()),
        (page().with("ETag", "\"1\""), plain()),
        (page().cache_control("no-cache"), plain()),
        (dated(page().cache_control("max-age=60"), 300), plain()),
        (page().with("Set-Cookie", "a=b"), plain()),
        (page(), plain().with("Cookie", "a=b")),
        (Reply::fresh("page"), plain().with("Authorization", "a")),
        (
            Reply::fresh("page"),
            plain().with("Cache-Control", "no-store"),
        ),
    ] {
        let origin = Origin::always(reply);
        let remedy = remedy_for(&origin, &request);
        assert!(!hits_second_time(&origin, "", &request), "{remedy}");
        assert!(
            hits_second_time(&origin, &settings_in(&remedy), &request),
            "{remedy}"
        );
    }
}

#[test]
fn explain_names_a_slow_clock_and_setting_it_right_brings_hits() {
    let page = |lag| move |_: &Request| dated(Reply::ok("page").cache_control("max-age=60"), lag);
    let (origin, request) = (Origin::start(page(300)), Request::get("/a"));
    assert!(remedy_for(&origin, &request).contains("clock"));
    origin.switch_to(page(0));
    assert!(hits_second_time(&origin, "", &request));
}

#[test]
fn no_change_is_advised_where_none_would_work_or_be_safe() {
    let limited = Origin::always(Reply::status(429));
    assert!(remedy_for(&limited, &Request::get("/a")).starts_with("None"));

    let origin = Origin::always(Reply::ok("your orders").cache_control("no-store"));
    let own_page = Request::get("/account").with("Cookie", "session=ann");
    assert!(remedy_for(&origin, &own_page).starts_with("None"));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for _ in 0..20 {
        client.send(own_page.clone());
    }
    let stats = lines(&larder, &["stats"]).join(" ");
    assert!(
        stats.contains("no_store") && !stats.contains("lost to"),
        "{stats}"
    );
}

#[test]
fn the_log_explain_warm_and_stats_name_the_flag_that_ends_revalidations() {
    let origin =
        Origin::start(|request| Reply::ok("file").with("ETag", "\"1\"").honouring(request));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    for _ in 0..30 {
        client.send("/a").assert_miss();
    }
    larder.await_log("--default-ttl");
    larder.write("urls.txt", "/b\n");
    for verb in [&["explain", "/a"][..], &["warm", "urls.txt"], &["stats"]] {
        let text = lines(&larder, verb).join(" ");
        assert!(text.contains("--default-ttl"), "{text}");
    }
    assert_eq!(larder.process.stderr().matches("--default-ttl").count(), 1);

    let setup = Setup::new().origin(&origin);
    setup.flags(["--default-ttl", "1h"]).start().get_hit("/a");
}
