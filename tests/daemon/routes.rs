//! Which origin a request reaches, under which path and host, and which entries routes share.

use crate::support::*;

/// Answers with its name, the `Host` and the target that it was given.
fn echo(name: &'static str) -> Origin {
    Origin::start(move |request| {
        Reply::fresh(format!(
            "{name} {} {}",
            request.header("host").unwrap(),
            request.target
        ))
    })
}

fn at(host: &str, target: &str) -> Request {
    Request::get(target).with("Host", host)
}

#[test]
fn requests_go_by_host_and_path_and_the_rest_get_404() {
    let (site, files) = (echo("site"), echo("files"));
    let larder = Setup::new()
        .config(format!(
            "[[route]]\nhost = '*.example.com'\norigin = '{}'\norigin_host = 'inner'
             [[route]]\nhost = 'www.example.com'\npath = '/files/'\norigin = '{}/bucket'\nname = 'files'",
            site.url(),
            files.url()
        ))
        .start();
    larder
        .send(at("a.example.com", "/files/x"))
        .assert_body("site inner /files/x");
    larder
        .send(at("WWW.example.com:80", "/files/x?q"))
        .assert_body(format!("files {} /bucket/x?q", files.address()));
    larder
        .send(at("www.example.com", "/filesystem"))
        .assert_body("site inner /filesystem");
    larder.send(at("example.org", "/")).assert_status(404);
    for target in [
        "/files/../secret",
        "/files/%2e%2e%2fsecret",
        "/files/..;/secret",
    ] {
        larder
            .send(at("www.example.com", target))
            .assert_status(404);
    }
    assert_eq!((site.total(), files.total()), (2, 1));
    wait_until("the route's own count", || {
        larder.metric("larder_requests_total", &[("route", "files")]) == 1.0
    });
}

#[test]
fn two_hosts_of_one_origin_have_two_entries_with_preserve_host() {
    let origin = echo("site");
    let larder = Setup::new()
        .origin(&origin)
        .config("[[route]]\npreserve_host = true")
        .start();
    for host in ["a.test", "b.test", "a.test:81"] {
        let expected = format!("site {host} /page");
        larder
            .send(at(host, "/page"))
            .assert_miss()
            .assert_body(expected.clone());
        larder
            .get_hit(at(&host.to_uppercase(), "/page"))
            .assert_body(expected);
    }
    assert_eq!(origin.total(), 3);
}

#[test]
fn two_hosts_share_an_entry_when_the_origin_cannot_tell_them_apart() {
    let origin = echo("site");
    let larder = Larder::start(&origin);
    larder.get_hit(at("a.test", "/page"));
    larder
        .send(at("b.test", "/page"))
        .assert_hit()
        .assert_body(format!("site {} /page", origin.address()));
}

#[test]
fn routes_that_ask_differently_share_no_entry() {
    let origin = Origin::start(|request| {
        Reply::fresh(request.header("tenant").unwrap_or("none").to_owned())
    });
    let route = |path: &str, rest: &str| {
        format!(
            "[[route]]\npath = '{path}'\norigin = '{}'\nrewrite = '/'\n{rest}\n",
            origin.url()
        )
    };
    let routes = [
        route("/a/", "request_headers.Tenant = 'a'"),
        route("/b/", "request_headers.Tenant = 'b'"),
        route(
            "/c/",
            "rule = [{ path = '/c/x', request_headers.Tenant = 'c' }]",
        ),
        route("/none/", ""),
        route("/alias/", ""),
    ];
    let larder = Setup::new().config(routes.concat()).start();
    for tenant in ["a", "b", "c", "none"] {
        larder
            .get_hit(format!("/{tenant}/x").as_str())
            .assert_body(tenant);
    }
    larder.get("/alias/x").assert_hit().assert_body("none");
}

#[test]
fn a_namespace_keeps_the_cache_when_the_origin_moves() {
    let (old, new) = (echo("old"), echo("new"));
    let mut larder = Setup::new()
        .config(format!("origin = '{}'", old.url()))
        .start();
    let stored = larder.get_hit("/page").text();
    larder.write(
        "larder.toml",
        format!(
            "[[route]]\norigin = '{}'\nnamespace = '{}'",
            new.url(),
            old.url()
        ),
    );
    larder.restart();
    larder.get("/page").assert_hit().assert_body(stored);
    assert!(larder.get("/other").text().starts_with("new "));

    larder.write("larder.toml", format!("origin = '{}'", new.url()));
    larder.restart();
    assert!(larder.get("/page").text().starts_with("new "));
}

#[test]
fn a_redirect_within_a_rewritten_route_stays_in_it() {
    let origin = Origin::start(|request| {
        Reply::status(301).with(
            "Location",
            format!(
                "http://{}{}/",
                request.header("host").unwrap(),
                request.target
            ),
        )
    });
    let larder = Setup::new()
        .config(format!(
            "[[route]]\npath = '/docs/'\norigin = '{}/v2'",
            origin.url()
        ))
        .start();
    assert_eq!(
        larder.get("/docs/guide").header("location"),
        Some("/docs/guide/")
    );
}

#[test]
fn a_route_reads_through_its_own_pool() {
    let origin = Origin::always(Reply::fresh(Pattern::new("large", 1, MIB)));
    let larder = Setup::new()
        .origin(&origin)
        .flags(["--aio", "threads", "--memory", "0"])
        .config("[thread_pool.slow]\nthreads = 1\n[[route]]\nthread_pool = 'slow'")
        .start();
    larder.get_hit("/large");
    let tasks = || larder.metric("larder_pool_tasks_total", &[("pool", "slow")]);
    let before = tasks();
    larder.get("/large").assert_hit();
    wait_until("a task of the route's pool", || tasks() > before);
}

#[test]
fn the_name_shows_in_cache_status_and_via() {
    let origin = echo("site");
    let larder = Setup::new()
        .origin(&origin)
        .config("name = 'edge'\nvia = true")
        .start();
    assert!(
        larder
            .get("/")
            .header("cache-status")
            .unwrap()
            .starts_with("edge;")
    );
    assert_eq!(origin.last_request().header("via"), Some("1.1 edge"));
}
