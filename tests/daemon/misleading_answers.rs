//! Answers that say less, or other, than what is so. None may become a wrong hit.

use crate::support::*;

fn ranged(path: &str, range: &str) -> Request {
    Request::get(path).with("Range", format!("bytes={range}"))
}

#[test]
fn a_part_that_comes_as_a_200_is_never_served_as_the_whole() {
    let file = Pattern::new("file", 1, 3 * MIB);
    for is_chunked in [false, true] {
        let origin = Origin::start(move |request| {
            let whole = Reply::fresh(file).with("ETag", file.etag());
            let Some(part) = request
                .header("range")
                .and_then(|range| single_range(range, 3 * MIB))
            else {
                return whole;
            };
            let stated = format!("bytes {}-{}/{}", part.start, part.end - 1, 3 * MIB);
            let reply = whole
                .with_body(file.part(part))
                .with("Content-Range", stated);
            if is_chunked { reply.chunked() } else { reply }
        });
        let larder = Larder::start(&origin);
        let part = larder.send(ranged("/file", "1048600-1048609"));
        match part.status {
            206 => part.assert_body(file.part(1_048_600..1_048_610)),
            _ => part.assert_body(file),
        };
        let whole = larder.get("/file");
        assert_eq!(whole.assert_body(file).header("content-range"), None);
        larder.get_hit("/file").assert_body(file);
    }
}

#[test]
fn a_200_that_calls_itself_a_part_is_not_stored() {
    let origin = Origin::always(Reply::fresh("part").with("Content-Range", "bytes 0-3/100"));
    let larder = Larder::start(&origin);
    for _ in 0..2 {
        assert_eq!(larder.get("/a").detail(), Some("content_range"));
    }
    origin.switch_to(|_| Reply::fresh("a page of a list").with("Content-Range", "items 0-9/100"));
    larder.get_hit("/list");
}

#[test]
fn no_copy_outlives_its_signed_link() {
    let file = Reply::ok("secret").cache_control("max-age=86400, stale-if-error=86400");
    let origin = Origin::always(file);
    let larder = Larder::start(&origin);
    let signed = jiff::Timestamp::from_second(unix_time()).unwrap();
    let link = format!(
        "/a?X-Amz-Date={}&X-Amz-Expires=3&X-Amz-Signature=0",
        signed.strftime("%Y%m%dT%H%M%SZ")
    );
    assert!((0..=3).contains(&larder.get_hit(&link).ttl()));
    origin.switch_to(|_| Reply::status(403));
    wait_until("the link to expire", || {
        unix_time() > signed.as_second() + 3
    });
    let lenient = Request::get(&link).with("Cache-Control", "max-stale");
    larder.send(lenient).assert_status(403);
    origin.stop();
    larder.get(&link).assert_status(502);
}

#[test]
fn a_redirect_is_not_served_once_the_link_that_it_leads_to_has_expired() {
    let origin = Origin::start(|request| {
        let expires = unix_time() + request.target[1..].parse::<i64>().unwrap();
        let link = format!("https://files.test/a?Expires={expires}&Signature=0");
        Reply::status(302)
            .cache_control("max-age=86400")
            .with("Location", link)
    });
    let larder = Larder::start(&origin);
    assert_eq!(larder.get("/-1").detail(), Some("link_expired"));
    assert!((0..=600).contains(&larder.get_hit("/600").ttl()));
}

/// As S3 does: nothing about CORS, not even `Vary`, unless the request has an allowed `Origin`.
fn bucket(request: &Request) -> Reply {
    match request.header("origin") {
        Some(site) if site != "https://other.test" => Reply::fresh("font")
            .with("Access-Control-Allow-Origin", site)
            .with("Vary", "Origin"),
        _ => Reply::fresh("font"),
    }
}

fn from_site(site: Option<&str>) -> Request {
    site.into_iter()
        .fold(Request::get("/font"), |request, site| {
            request.with("Origin", site)
        })
}

#[test]
fn requests_with_and_without_an_origin_each_get_their_own_cors_headers_and_both_hit() {
    let mut sites = [
        None,
        Some("https://a.test"),
        Some("https://other.test"),
        Some("https://b.test"),
    ];
    for _ in 0..sites.len() {
        sites.rotate_left(1);
        let origin = Origin::start(bucket);
        let larder = Larder::start(&origin);
        let mut client = larder.connect();
        for is_hit in [false, true, true] {
            for site in sites {
                let response = client.send(from_site(site));
                let grant = site.filter(|site| !site.contains("other"));
                assert_eq!(
                    (
                        response.header("access-control-allow-origin"),
                        response.is_hit()
                    ),
                    (grant, is_hit),
                    "{site:?}"
                );
            }
        }
    }
}

#[test]
fn a_waiter_with_an_origin_does_not_take_a_plain_requests_answer() {
    let gate = Gate::new();
    let origin = Origin::held(&gate, bucket);
    let larder = Larder::start(&origin);
    let _plain = larder.crowd(1, from_site(None));
    gate.await_arrivals(1);
    let mut cors = larder.crowd(1, from_site(Some("https://a.test")));
    gate.open();
    let response = cors[0].response();
    assert_eq!(
        response.header("access-control-allow-origin"),
        Some("https://a.test")
    );
}

#[test]
fn one_copy_serves_every_site_if_it_grants_them_all() {
    let origin = Origin::start(|request| match request.header("origin") {
        Some(_) => Reply::fresh("font").with("Access-Control-Allow-Origin", "*"),
        None => Reply::fresh("font"),
    });
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    client.send(from_site(None));
    for site in ["https://a.test", "https://b.test"] {
        let response = client.send(from_site(Some(site)));
        assert_eq!(response.header("access-control-allow-origin"), Some("*"));
    }
    client.send(from_site(None)).assert_hit();
    assert_eq!(origin.total(), 2);
}

#[test]
fn a_range_past_the_stored_length_asks_whether_the_object_has_grown() {
    let segment = |length| Pattern::new("segment", 1, 9000).part(0..length);
    let serving = move |length: u64| {
        move |request: &Request| {
            let reply = Reply::ok(segment(length)).with("ETag", format!("\"{length}\""));
            reply.honouring(request)
        }
    };
    let origin = Origin::start(serving(3000));
    let keys = "default_ttl = '1d'\nignore_client_no_cache = true";
    let larder = Setup::new().route(&origin.url(), keys).start();
    larder.get_hit(ranged("/live.ts", "0-2999"));
    larder
        .send(ranged("/live.ts", "3000-5999"))
        .assert_status(416);
    origin.switch_to(serving(4000));
    let next = larder.send(ranged("/live.ts", "3000-5999"));
    next.assert_body(segment(9000).part(3000..4000));
    origin.switch_to(serving(9000));
    let again = larder.send(ranged("/live.ts", "3000-5999"));
    again.assert_body(segment(9000).part(3000..6000));
    larder.get_hit(ranged("/live.ts", "6000-8999"));
}

#[test]
fn a_redirect_within_the_site_keeps_each_clients_dropped_parameters() {
    let origin = Origin::start(|request| {
        let location = match request.path() {
            "/news" => "/news/",
            "/old" => "https://www.site.test/new?page=2#top",
            _ => "https://elsewhere.test/",
        };
        Reply::status(301)
            .cache_control("max-age=3600")
            .with("Location", location)
    });
    let keys = "preserve_host = true\nquery = { drop = ['utm_*', 'gclid'] }";
    let larder = Setup::new().route(&origin.url(), keys).start();
    let mut client = larder.connect();
    for (target, location) in [
        ("/news?gclid=5", "/news/?gclid=5"),
        ("/news?utm_source=a&gclid=6", "/news/?utm_source=a&gclid=6"),
        ("/news", "/news/"),
        (
            "/old?gclid=7",
            "https://www.site.test/new?page=2&gclid=7#top",
        ),
        ("/away?gclid=8", "https://elsewhere.test/"),
    ] {
        let response = client.send(Request::get(target).with("Host", "site.test"));
        assert_eq!(response.header("location"), Some(location));
    }
    assert_eq!(origin.total(), 3);
}

#[test]
fn a_refusal_of_larders_own_credentials_is_logged_and_loses_nothing() {
    let object = |request: &Request| {
        let reply = Reply::ok("object")
            .cache_control("max-age=60")
            .with("Age", 70);
        reply.with("ETag", "\"1\"").honouring(request)
    };
    for (window, status) in [("", 403), ("stale_if_error = '1h'", 200)] {
        let origin = Origin::start(object);
        let recipe = recipe("s3", &[("https://s3.example.com", &origin.url())]);
        let recipe = recipe.replacen("[[route]]", &format!("[[route]]\n{window}"), 1);
        let setup = Setup::new().env("AWS_ACCESS_KEY_ID", "id");
        let larder = setup
            .env("AWS_SECRET_ACCESS_KEY", "secret")
            .config(recipe)
            .start();
        let mut client = larder.connect();
        client.send("/a").assert_body("object");
        origin.switch_to(|_| Reply::status(403));
        assert_eq!(
            client.send("/a").assert_status(status).detail(),
            Some("origin_error")
        );
        larder.await_log("credentials");
        origin.switch_to(object);
        client.send("/a").assert_body("object");
        assert_eq!(origin.body_bytes(), "object".len() as u64);
    }
}

#[test]
fn what_the_origin_tells_nginx_not_to_keep_is_not_kept() {
    let origin = Origin::start(|request| {
        let (name, value) = request.target[1..].split_once('=').unwrap();
        Reply::fresh("page").with(name, value)
    });
    let larder = Setup::new()
        .route(&origin.url(), "force_ttl = '1h'")
        .start();
    for target in [
        "/X-Accel-Expires=0",
        "/X-Accel-Expires=@1000000000",
        "/X-Accel-Expires=off",
        "/X-Accel-Redirect=/protected/a",
        "/X-Sendfile=/srv/a",
        "/Surrogate-Control=no-store",
    ] {
        larder.get(target);
        assert_eq!(larder.get(target).detail(), Some("accel"), "{target}");
    }
    let shortened = larder.get_hit("/X-Accel-Expires=60");
    assert!((0..=60).contains(&shortened.ttl()));
}

#[test]
fn a_write_drops_its_location_under_that_paths_own_query_rule() {
    let origin = Origin::start(|request| match &*request.method {
        "GET" => Reply::fresh("page"),
        _ => Reply::status(201).with("Location", request.header("x-location").unwrap()),
    });
    let keys = "[[route.rule]]\npath = '/dropping/*'\nquery = 'drop'";
    let larder = Setup::new().route(&origin.url(), keys).start();
    let post = |target, location| {
        let write = Request::new("POST", target).with("X-Location", location);
        larder.send(write.with_body("new")).assert_status(201);
    };
    for target in ["/item?id=1", "/item", "/dropping/list"] {
        larder.get_hit(target);
    }
    post("/dropping/form", "/item?id=1");
    larder.get("/item?id=1").assert_miss();
    larder.get("/item").assert_hit();
    post("/form", "/dropping/list?page=2");
    larder.get("/dropping/list").assert_miss();
}
