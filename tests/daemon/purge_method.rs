//! `PURGE` on the public port.

use crate::support::*;

fn site() -> Origin {
    Origin::start(|request| Reply::fresh("page").with("Surrogate-Key", &request.path()[1..]))
}

fn front(origin: &Origin, top: &str, keys: &str) -> Larder {
    let route = format!("[[route]]\norigin = '{}'\n{keys}", origin.url());
    Setup::new().config(format!("{top}\n{route}")).start()
}

fn purge(target: &str) -> Request {
    Request::new("PURGE", target)
}

#[test]
fn a_url_a_prefix_or_tags_are_purged_for_good_whatever_methods_and_https_only_say() {
    let origin = site();
    let top = "purge_from = '127.0.0.0/8'\ntrusted_proxies = '127.0.0.1'";
    let keys = "methods = 'GET'\nhttps_only = true\npreserve_host = true";
    let mut larder = front(&origin, top, keys);
    let visit = |target: &str| {
        let request = Request::get(target).with("Host", "site.test");
        request.with("X-Forwarded-Proto", "https")
    };
    let cases = [
        (purge("/page?a=1"), &["/page?a=1"][..]),
        (purge("/news/*"), &["/news/1", "/news/2?x"]),
        (
            purge("/blog/.*").with("X-Purge-Method", "regex"),
            &["/blog/1"],
        ),
        (
            purge("/").with("Surrogate-Key", "one two"),
            &["/one", "/two"],
        ),
        (purge("/kept").with("Cache-Tag", "three,none"), &["/three"]),
    ];
    let all = Vec::from_iter(
        cases
            .iter()
            .flat_map(|(_, targets)| targets.iter().copied()),
    );
    for target in all.iter().chain(&["/kept", "/page", "/news"]) {
        larder.get_hit(visit(target));
    }
    for (request, targets) in cases {
        let report = larder.send(request.with("Host", "site.test"));
        assert_eq!(report.assert_status(200).json()["objects"], targets.len());
    }
    larder.send(purge("/never-stored")).assert_status(200);
    larder
        .send(purge("/").with("Cache-Tag", " "))
        .assert_status(400);
    for target in ["/kept", "/page", "/news"] {
        larder.send(visit(target)).assert_hit();
    }
    larder.kill();
    larder.restart();
    for target in all {
        larder.send(visit(target)).assert_miss();
    }
    assert!(origin.requests().iter().all(|it| it.method == "GET"));
}

#[test]
fn only_a_sender_who_is_shown_to_be_in_purge_from_purges() {
    let origin = site();
    let trusting = "purge_from = ['127.0.0.1', '10.0.0.0/8']\ntrusted_proxies = '127.0.0.1'";
    for (top, header, value, status) in [
        ("purge_from = '10.0.0.0/8'", "Accept", "*/*", 403),
        (
            "purge_from = '10.0.0.0/8'",
            "X-Forwarded-For",
            "10.0.0.1",
            403,
        ),
        (
            "purge_from = '127.0.0.1'",
            "X-Forwarded-For",
            "127.0.0.1",
            403,
        ),
        (
            "purge_from = '127.0.0.1'",
            "Forwarded",
            "for=192.0.2.1",
            403,
        ),
        ("purge_from = '127.0.0.1'", "Via", "1.1 balancer", 403),
        (trusting, "X-Forwarded-For", "10.0.0.1, 192.0.2.1", 403),
        (trusting, "X-Forwarded-For", "unknown", 403),
        (trusting, "X-Forwarded-For", "unknown, 127.0.0.1", 403),
        (trusting, "X-Real-IP", "192.0.2.1", 403),
        (trusting, "X-Forwarded-For", "10.0.0.1", 200),
    ] {
        let larder = front(&origin, &format!("access_log = 'access.log'\n{top}"), "");
        larder.get_hit("/a");
        larder
            .send(purge("/a").with(header, value))
            .assert_status(status);
        let is_refused = status == 403;
        assert_eq!(larder.get("/a").is_hit(), is_refused, "{top}, {header}");
        let counted = larder.metric("larder_refused_total", &[("limit", "purge_denied")]);
        assert_eq!(counted == 1.0, is_refused);
        let line = eventually("the log's line", || {
            let log = std::fs::read_to_string(larder.path("access.log")).unwrap();
            log.lines()
                .find(|it| it.contains("PURGE"))
                .map(str::to_owned)
        });
        assert_eq!(line.contains("reason=purge_denied"), is_refused, "{line}");
        let said = larder.run([
            "explain",
            "--json",
            "/a",
            "-X",
            "PURGE",
            "--client",
            "192.0.2.1",
        ]);
        assert_eq!(said.json()["reason"], "purge_denied");
    }
}

#[test]
fn without_purge_from_it_goes_to_the_origin() {
    let origin = site();
    Larder::start(&origin).send(purge("/a")).assert_body("page");
    assert_eq!(origin.last_request().method, "PURGE");
}

#[test]
fn each_header_that_purges_by_tag_also_tags_a_response() {
    let origin = Origin::start(|request| Reply::fresh("page").with(&request.path()[1..], "a, b"));
    let larder = front(&origin, "purge_from = '127.0.0.1'", "");
    for name in [
        "Surrogate-Key",
        "Cache-Tag",
        "Cache-Tags",
        "X-Cache-Tags",
        "xkey",
    ] {
        for purging in [name, "xkey-purge"] {
            larder.get_hit(format!("/{name}"));
            let report = larder.send(purge("/").with(purging, "b"));
            assert_eq!(report.json()["objects"], 1, "{name} by {purging}");
        }
    }
}

#[test]
fn a_regular_expression_that_is_no_plain_prefix_gets_400() {
    let origin = site();
    let larder = front(&origin, "purge_from = '127.0.0.1'", "");
    for pattern in [
        "/n/(.*)",
        "/n/.+",
        "/n/.*/a/.*",
        "/(a|b)/.*",
        "/n/.*$",
        "/n/",
    ] {
        let refusal = larder.send(purge(pattern).with("X-Purge-Method", "regex"));
        let cause = String::from_utf8_lossy(&refusal.assert_status(400).body);
        assert!(cause.contains("a plain prefix"), "{pattern}: {cause}");
    }
}
