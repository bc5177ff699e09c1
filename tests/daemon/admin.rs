//! The admin API over HTTP: its token rules, limits and streams.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::*;

fn post(target: &str, body: &str) -> Request {
    Request::new("POST", target).with_body(body.to_owned())
}

fn json_lines(response: &Response) -> Vec<Value> {
    let text = response.assert_status(200).text();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn whatever_changes_state_or_shows_urls_needs_the_token() {
    let origin = Origin::always(Reply::fresh("kept"));
    let larder = Larder::start(&origin);
    larder.get_hit("/a");
    let posts = [
        "/purge",
        "/reload",
        "/warm",
        "/verify",
        "/explain",
        "/document",
    ]
    .map(|path| post(path, r#"{"all":true}"#));
    for request in posts
        .into_iter()
        .chain(["/objects", "/settings"].map(Request::get))
    {
        assert_eq!(
            larder
                .admin(request.clone())
                .assert_status(401)
                .header("www-authenticate"),
            Some("Bearer")
        );
        let nearly = format!("Bearer {}", &larder.token()[1..]);
        larder
            .admin(request.with("Authorization", nearly))
            .assert_status(401);
    }
    larder.admin("/healthz").assert_status(200);
    larder.get("/a").assert_hit();

    // On the public port these are the origin's paths like any other.
    let credentials = format!("Bearer {}", larder.token());
    larder
        .send(post("/purge", r#"{"all":true}"#).with("Authorization", credentials))
        .assert_body("kept");
    larder.get("/a").assert_hit();
}

#[test]
fn the_token_is_private_and_lasts_for_one_start() {
    let origin = Origin::always(Reply::fresh("kept"));
    let mut larder = Larder::start(&origin);
    let (file, old) = (larder.path("cache/admin.json"), larder.token());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let output = larder.stop();
    assert!(!file.exists() && !output.stdout.contains(&old) && !output.stderr.contains(&old));
    larder.restart();
    larder
        .admin(Request::get("/objects").with("Authorization", format!("Bearer {old}")))
        .assert_status(401);
}

#[test]
fn a_configured_token_lets_another_machine_purge() {
    let origin = Origin::always(Reply::fresh("kept"));
    let (setup, elsewhere) = (Setup::new(), Setup::new());
    setup.write("token", "a-long-token-for-the-cms\n");
    let larder = setup
        .origin(&origin)
        .config("admin_token = { file = \"token\" }")
        .start();
    larder.get_hit("/a");
    larder.get_hit("/b");
    let request = post("/purge", r#"{"urls":["/a"]}"#)
        .with("Authorization", "Bearer a-long-token-for-the-cms");
    assert_eq!(
        larder.admin(request).assert_status(200).json()["objects"],
        1
    );

    let address = larder.admin_address.to_string();
    elsewhere
        .run(["purge", "/b", "--admin", &address])
        .assert_failure("needs the admin token");
    elsewhere.write("token", "\u{feff}a-long-token-for-the-cms\r\n");
    elsewhere
        .run(["purge", "/b", "--admin", &address, "--token-file", "token"])
        .assert_success();
    larder.get("/b").assert_miss();
}

#[test]
fn another_sites_page_can_neither_read_nor_frame_the_admin_port() {
    let origin = Origin::always(Reply::fresh("kept"));
    let larder = Larder::start(&origin);
    larder
        .admin(Request::get("/metrics").with("Host", "rebound.example"))
        .assert_status(421);
    larder
        .admin_with_token(Request::get("/metrics").with("Host", "cache1.example"))
        .assert_status(200);
    for request in [Request::new("OPTIONS", "/purge"), Request::get("/metrics")] {
        let response = larder.admin(request.with("Origin", "https://other.example"));
        assert_eq!(response.header("access-control-allow-origin"), None);
        assert!(
            response
                .header("content-security-policy")
                .unwrap()
                .contains("frame-ancestors 'none'")
        );
    }
}

#[test]
fn a_bad_request_says_why_and_purges_nothing() {
    let origin = Origin::always(Reply::fresh("kept"));
    let larder = Larder::start(&origin);
    larder.get_hit("/a");
    for (request, status, cause) in [
        (post("/purge", ""), 400, "name what to purge"),
        (
            post("/purge", r#"{"all":true,"dryrun":true}"#),
            400,
            "unknown field `dryrun`",
        ),
        (
            post("/purge?dry_run=true", r#"{"all":true}"#),
            400,
            "no parameter of /purge",
        ),
        (
            Request::get("/objects?prefix=/a&prefix=/b"),
            400,
            "given twice",
        ),
        (post("/purge", r#"{"prefixes":[""]}"#), 400, "is not a URL"),
        (
            post("/purge", r#"{"urls":["/a"],"tags":["a b"]}"#),
            400,
            "not one tag",
        ),
        (
            post("/purge", &" ".repeat((16 << 20) + 1)),
            413,
            "over 16 MiB",
        ),
        (post("/warm?concurrency=0", ""), 400, "from 1 to 1024"),
        (post("/warm?rate=NaN", ""), 400, "requests a second"),
        (
            post(
                "/explain",
                &serde_json::json!({"url": "/a", "headers": vec!["a: b"; 65]}).to_string(),
            ),
            400,
            "over 64 headers",
        ),
        (Request::get("/purge"), 405, "takes POST"),
    ] {
        let error = larder
            .admin_with_token(request)
            .assert_status(status)
            .json()["error"]
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
    larder.get("/a").assert_hit();
}

#[test]
fn a_purge_of_too_many_keys_is_refused_whole() {
    let origin = Origin::always(Reply::fresh("kept"));
    let larder = Setup::new()
        .route(&origin.url(), "preserve_host = true")
        .start();
    let urls: Vec<_> = (0..500)
        .map(|host| format!("http://{host}.example/0"))
        .collect();
    larder.write("urls.txt", urls.join("\n"));
    larder.run(["warm", "urls.txt"]).assert_success();
    let paths: Vec<_> = (0..2100).map(|number| format!("/{number}")).collect();
    let order = serde_json::json!({ "urls": paths }).to_string();
    larder
        .admin_with_token(post("/purge", &order))
        .assert_status(413);
    larder
        .send(Request::get("/0").with("Host", "0.example"))
        .assert_hit();
}

#[test]
fn routes_that_share_their_keys_count_once_against_that_limit() {
    let origin = Origin::always(Reply::fresh("kept"));
    let url = origin.url();
    let route =
        |n| format!("[[route]]\nhost = '{n}.example'\norigin = '{url}'\npreserve_host = true\n");
    let larder = Setup::new()
        .config(String::from_iter((0..100).map(route)))
        .start();
    for host in 0..100 {
        larder.get_hit(Request::get("/0").with("Host", format!("{host}.example")));
    }
    let paths: Vec<_> = (0..101).map(|number| format!("/{number}")).collect();
    assert_eq!(
        larder.purge(serde_json::json!({ "urls": paths }))["objects"],
        100
    );
}

#[test]
fn a_line_of_over_a_mebibyte_ends_a_warming_run() {
    let origin = Origin::always(Reply::fresh("kept"));
    let larder = Larder::start(&origin);
    let events = json_lines(&larder.admin_with_token(post("/warm", &"/".repeat((1 << 20) + 1))));
    assert_eq!(events.last().unwrap()["error"], "a line is over 1 MiB");
}

#[test]
fn warming_and_listing_answer_in_json_lines() {
    let origin = Origin::always(Reply::fresh("kept"));
    let larder = Larder::start(&origin);
    let request = post("/warm?concurrency=2", "/a\r\n\n# note\nb\trow 4\n/c")
        .with("Larder-Header", "X-Who: the CMS");
    let events = json_lines(&larder.admin_with_token(request));
    let problem = events
        .iter()
        .find(|event| event["event"] == "problem")
        .unwrap();
    assert_eq!(
        [&problem["url"], &problem["label"], &problem["outcome"]],
        ["b", "row 4", "failed"]
    );
    let done = events.last().unwrap();
    assert!(done["event"] == "done" && done["stored"] == 2, "{done}");
    assert_eq!(origin.last_request().header("x-who"), Some("the CMS"));
    assert_eq!(origin.last_request().header("authorization"), None);

    let objects = json_lines(&larder.admin_with_token("/objects?prefix=/c"));
    assert!(
        objects.len() == 1 && objects[0]["url"] == "/c" && objects[0]["size"] == 4,
        "{objects:?}"
    );
}

#[test]
fn listings_that_nobody_reads_stall_neither_hits_nor_purges() {
    let origin = Origin::always(Reply::fresh("kept"));
    let config = "[thread_pool.default]\nthreads = 1";
    let larder = Setup::new()
        .origin(&origin)
        .config(config)
        .flags(["--aio", "threads", "--memory", "0"])
        .start();
    // More than the sockets between can hold.
    let long = |number| format!("/{number}/{}", "x".repeat(7000));
    larder.write(
        "urls.txt",
        (0..1500).map(long).collect::<Vec<_>>().join("\n"),
    );
    larder.run(["warm", "urls.txt"]).assert_success();

    let listing =
        Request::get("/objects").with("Authorization", format!("Bearer {}", larder.token()));
    let mut readers: Vec<_> = (0..9)
        .map(|_| Client::connect(larder.admin_address))
        .collect();
    let statuses: Vec<_> = readers
        .iter_mut()
        .map(|reader| reader.begin(listing.clone()).status)
        .collect();
    assert_eq!(statuses, [200, 200, 200, 200, 200, 200, 200, 200, 503]);
    larder.get(&long(1)).assert_hit();
    larder.run(["purge", "--prefix", "/1"]).assert_success();
    larder.get(&long(1)).assert_miss();

    drop(readers);
    wait_until("a place for a listing", || {
        larder.admin_with_token("/objects?prefix=/none").status == 200
    });
}

#[test]
fn a_verb_sends_its_token_through_a_tls_proxy_only_if_it_trusts_the_certificate() {
    let (authority, setup) = (Authority::new(), Setup::new());
    let answer = r#"{"objects":1,"bytes":4,"soft":false,"dry_run":false}"#;
    let proxy = authority
        .issue(&["127.0.0.1"])
        .origin(move |_| Reply::ok(answer));
    setup.write("token", "hush");
    let url = format!("https://{}/cache1/", proxy.address());
    let purge = |trusted: &Authority| {
        let mut command = setup.command(["purge", "/a", "--admin", &url, "--token-file", "token"]);
        run(command.env("SSL_CERT_FILE", setup.write("roots.pem", trusted.pem())))
    };
    purge(&Authority::new()).assert_failure("certificate");
    assert_eq!(proxy.total(), 0);
    purge(&authority).assert_success();
    let request = proxy.last_request();
    assert_eq!(
        (request.path(), request.header("authorization")),
        ("/cache1/purge", Some("Bearer hush"))
    );
}
