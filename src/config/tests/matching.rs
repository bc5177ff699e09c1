//! Which route and rule a request gets.

use std::time::Duration;

use super::{ORIGIN, load, route};
use crate::clock::Timestamp;
use crate::config::Config;
use crate::policy::{Head, Query, RequestDirectives, Settings};

fn routes(tables: &[&str]) -> Config {
    load(
        &tables
            .iter()
            .map(|table| format!("[[route]]\n{ORIGIN}\n{table}\n"))
            .collect::<String>(),
    )
}

#[test]
fn the_most_exact_host_wins_and_then_the_longest_path() {
    let config = routes(&[
        "",
        "path = '/api'",
        "host = '*.example.com'",
        "host = '*.img.example.com'",
        "host = ['WWW.example.com', '::1', 'bücher.test']",
        "host = 'www.example.com'\npath = '/static/'",
        "host = 'part.example.com'\npath = '/é/'",
    ]);
    for (host, path, expected) in [
        ("other.test", "/", 0),
        ("", "*", 0),
        ("example.com", "/", 0),
        ("badexample.com", "/", 0),
        (".example.com", "/", 0),
        ("other.test", "/api", 1),
        ("other.test", "/api/a/b", 1),
        ("other.test", "/%61pi/a", 1),
        ("other.test", "/apiary", 0),
        ("a.b.example.com", "/api", 2),
        ("a.img.example.com", "/", 3),
        ("www.EXAMPLE.com.:8080", "/", 4),
        ("[::1]:80", "/", 4),
        ("[::1]", "/", 4),
        ("xn--bcher-kva.test", "/", 4),
        ("www.example.com", "/static/a", 5),
        ("www.example.com", "/static", 4),
        ("part.example.com", "/%c3%A9/a", 6),
        ("part.example.com", "/other", 2),
        (&"a".repeat(300), "/", 0),
    ] {
        assert_eq!(
            config.find(host, path).unwrap().0.index,
            expected,
            "{host} {path}"
        );
    }
    assert!(route("host = 'a.test'").find("b.test", "/").is_none());
    assert!(route("path = '/a/'").find("b.test", "/b/").is_none());
}

#[test]
fn the_first_matching_rule_applies() {
    let config = route(
        "rule = [{ path = '/a/*' }, { path = ['*.{css,js}', '/one file'] }, { path = '/b{,/*}' }]",
    );
    for (path, expected) in [
        ("/a/deep/x.css", 0),
        ("/%61/x", 0),
        ("/deep/x.js", 1),
        ("/one%20file", 1),
        ("/b", 2),
        ("/b/c", 2),
        ("/bc", 3),
        ("/x.cssx", 3),
        ("/.well-known/a..b", 3),
        ("/100%25", 3),
    ] {
        assert_eq!(config.find("", path).unwrap().1.index, expected, "{path}");
    }
}

#[test]
fn a_rule_takes_from_its_route_what_it_does_not_set() {
    let config = route(
        "force_ttl = '1m'\nstrip_cookies = true\nstatus_ttl = { 404 = 1, 5xx = 2 }\nresponse_headers = { A = '1', B = '1' }
         [[route.rule]]\npath = '/a'\nstrip_cookies = false\nstatus_ttl.404 = 3\nresponse_headers = { b = '', C = '2' }
         [[route.rule]]\npath = '/b'\ndefault_ttl = '1h'",
    );
    let rule = config.find("", "/a").unwrap().1;
    let seconds = Duration::from_secs;
    assert_eq!(
        (rule.policy.force_ttl, rule.strip_cookies),
        (Some(seconds(60)), false)
    );
    assert_eq!(
        rule.policy.status_ttl,
        [(500..=599, seconds(2)), (404..=404, seconds(3))]
    );
    let mut headers = http::HeaderMap::new();
    headers.insert("b", "origin".parse().unwrap());
    rule.response_headers.apply(&mut headers);
    assert_eq!(format!("{headers:?}"), r#"{"a": "1", "c": "2"}"#);
    assert_eq!(config.find("", "/b").unwrap().1.policy.force_ttl, None);
}

const CLIMBS: [&str; 10] = [
    "/public/../me",
    "/public/%2e%2E/me",
    "/public/..%2fme",
    "/public/..%5Cme",
    "/public/..\\me",
    "/public/..;x/me",
    "/public/..%20/me",
    "/public/%252e%252e/me",
    "/public/a%252f..%252f..%252fme",
    "/public/..",
];

const LOOSE: &str =
    "same_for_everyone = true\nforce_ttl = '1h'\nstrip_cookies = true\nquery = 'drop'";

#[test]
fn no_path_trick_reaches_a_loose_rule() {
    let config = route(&format!(
        "[[route.rule]]\npath = ['/public/*', '*.css']\n{LOOSE}"
    ));
    assert!(
        config
            .find("", "/public/a")
            .unwrap()
            .1
            .policy
            .same_for_everyone
    );
    let suffixes = [
        "/me;.css",
        "/me%3b.css",
        "/me%3F.css",
        "/me%23.css",
        "/me%00.css",
        "/me%0a.css",
        "/me%253f.css",
        "/public/%c0%ae%c0%ae/me",
    ];
    for path in CLIMBS.into_iter().chain(suffixes) {
        let rule = config.find("", path).unwrap().1;
        let strict = Settings {
            max_ttl: Some(Duration::from_secs(3600)),
            ..Settings::default()
        };
        assert_eq!(rule.policy, strict, "{path}");
        assert!(
            !rule.strip_cookies && !rule.bypass && rule.query == Query::Keep,
            "{path}"
        );
    }
}

#[test]
fn no_path_trick_dodges_a_strict_rule_or_route() {
    let by_rule = route(&format!(
        "{LOOSE}\n[[route.rule]]\npath = '/me/*'\nbypass = true"
    ));
    let by_route = routes(&[LOOSE, "path = '/me/'\nbypass = true"]);
    for path in [
        "//me/a",
        "/./me/a",
        "/x/../me/a",
        "/%6de/a",
        "/me%2fa",
        "/me;x/a",
        "/%256de/a",
    ] {
        assert!(by_rule.find("", path).unwrap().1.bypass, "{path}");
        assert!(by_route.find("", path).unwrap().1.bypass, "{path}");
    }
}

#[test]
fn where_every_reading_picks_one_rule_it_applies() {
    let config = route("rule = [{ path = '/-/*' }, { path = '*.tgz' }]");
    for (path, expected) in [
        ("/@scope%2fname", 2),
        ("/@scope%2Fname/-/a.tgz", 1),
        ("/resize/http://a/b.tgz", 1),
        ("/./a%252b.tgz", 1),
        ("/-/a;b//c", 0),
        ("/a.tgz;b", 3),
        ("//-/a", 3),
        ("//host/-/a", 3),
        ("/x//../-/a", 3),
        ("/caf%e9.tgz", 3),
        (&format!("/{}.tgz", "a//./;/%252f".repeat(1000)), 3),
    ] {
        assert_eq!(config.find("", path).unwrap().1.index, expected, "{path}");
    }
}

#[test]
fn a_reading_that_another_origin_would_get_counts_as_any_path() {
    let config = load(&format!(
        "[[route]]\n{ORIGIN}\n{LOOSE}
         [[route]]\norigin = 'http://other.test'\npath = '/me/'
         [[route]]\n{ORIGIN}\npath = '/inner/'\nrewrite = '/me/'\nbypass = true"
    ));
    assert!(config.find("", "/./me/a").unwrap().1.bypass);
    assert!(!config.find("", "/./you/a").unwrap().1.bypass);
}

#[test]
fn an_ambiguous_path_never_lives_longer_than_a_reading_of_it() {
    let keys = [
        "",
        "force_ttl = 0",
        "force_ttl = 5",
        "force_ttl = 5000",
        "default_ttl = 50",
        "default_ttl = 'guess'",
        "default_ttl = 'guess'\nstatus_ttl.404 = 1",
        "default_ttl = 500\nstatus_ttl.200 = 1",
        "status_ttl.2xx = 700",
    ];
    let now = Timestamp(1_700_000_000_000);
    let heads = [200, 301, 404].into_iter().flat_map(|status| {
        ["", "no-cache", "max-age=100"].map(|stated| {
            let headers = [
                ("last-modified", "Sat, 01 Jan 2000 00:00:00 GMT"),
                ("cache-control", stated),
            ];
            let headers =
                headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            Head::new(
                status.try_into().unwrap(),
                headers.into_iter().collect(),
                &RequestDirectives::default(),
                now,
                now,
            )
        })
    });
    let heads: Vec<_> = heads.collect();
    for (one, other) in keys.iter().flat_map(|one| keys.map(|other| (one, other))) {
        let config = route(&format!(
            "[[route.rule]]\npath = '/a/*'\n{one}\n[[route.rule]]\npath = '*'\n{other}"
        ));
        for head in &heads {
            let life = |path| {
                head.lifetime(&config.find("", path).unwrap().1.policy)
                    .duration
            };
            for path in ["/a/../b", "/b/../a/c", "/a/%00"] {
                let shortest = life("/a/c").min(life("/b"));
                assert!(
                    life(path) <= shortest,
                    "{path}: {one:?} and {other:?}, {:?}",
                    head.headers
                );
            }
        }
    }
}

#[test]
fn no_path_climbs_out_of_a_route_that_serves_part_of_an_origin() {
    for config in [
        route("path = '/public/'"),
        route("rewrite = '/site'"),
        load("origin = 'http://a/site'"),
    ] {
        assert!(config.find("", "/public/a//b;c").is_some());
        for path in CLIMBS {
            assert!(config.find("", path).is_none(), "{path}");
        }
    }
}

#[test]
fn a_prefix_is_rewritten_and_back() {
    for (keys, client, origin) in [
        ("origin = 'http://a/'\npath = '/p/'", "/p/x?q", "/p/x?q"),
        ("origin = 'http://a/base'", "/", "/base/"),
        (
            "origin = 'http://a/base/'\npath = '/p/q/'",
            "/p/q/x/?a/b",
            "/base/x/?a/b",
        ),
        (
            "origin = 'http://a/base'\npath = '/p'\nrewrite = '/r/'",
            "/p?q",
            "/base/r?q",
        ),
        (
            "origin = 'http://a'\npath = '/p'\nrewrite = '/'",
            "/p/x",
            "/x",
        ),
        (
            "origin = 'http://a'\npath = '/a b/'\nrewrite = '/é'",
            "/a%20b/x",
            "/%C3%A9/x",
        ),
    ] {
        let route = &load(&format!("[[route]]\n{keys}")).routes[0];
        assert_eq!(route.origin_path(client), origin);
        assert_eq!(route.client_path(origin).unwrap(), client);
    }
    let stripping = &route("path = '/p'\nrewrite = '/'").routes[0];
    assert_eq!(stripping.origin_path("/p?q"), "/?q");
    assert_eq!(stripping.origin_path("/%70/x"), "/x");
    let confined = &load("origin = 'http://a/base'").routes[0];
    assert_eq!(confined.client_path("/basement"), None);
    assert_eq!(confined.origin_path("*"), "*");
}
