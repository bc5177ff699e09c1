//! Tokens, aliases and several registries behind one port.

use super::*;

const TAG: &str = "/m/v2/a/manifests/latest";

fn manifest(body: &str) -> Reply {
    json(body).with("Docker-Content-Digest", format!("sha256:{}", sha256(body)))
}

/// A registry whose one manifest is `body`, behind the token service at `realm`.
fn registry(realm: &str, body: &'static str) -> impl Fn(&Request) -> Reply + use<> {
    let challenge =
        format!(r#"Bearer realm="{realm}/token",service="reg",scope="repository:a:pull""#);
    move |request| match request.header("authorization") {
        Some("Bearer granted") => manifest(body),
        _ => Reply::status(401).with("WWW-Authenticate", &challenge),
    }
}

fn tokens() -> Origin {
    Origin::always(json(r#"{"token": "granted", "expires_in": 300}"#))
}

fn answered(origin: &Origin) -> Vec<String> {
    let requests = origin.requests().into_iter();
    (requests.filter(|it| it.header("authorization") == Some("Bearer granted")))
        .map(|it| format!("{} {}", it.method, it.target))
        .collect()
}

#[test]
fn a_tag_is_resolved_by_head_and_its_manifest_fetched_by_digest_with_one_token() {
    let service = tokens();
    let origin = Origin::start(registry(&service.url(), "{}"));
    let larder = mirror("oci", &origin.url(), &(listing(&service) + CREDENTIALS)).start();
    larder.get("/m/v2/").assert_status(200);
    assert_eq!(origin.total(), 0);
    let responses = in_parallel(8, |_| larder.get(TAG));
    assert!(
        responses
            .iter()
            .all(|it| it.body == b"{}" && it.header("cache-control") == Some("no-cache"))
    );
    let by_digest = format!("/v2/a/manifests/sha256:{}", sha256(b"{}"));
    larder.get_hit(format!("/m{by_digest}")).assert_body("{}");
    assert_eq!(
        answered(&origin),
        [
            "HEAD /v2/a/manifests/latest".to_owned(),
            format!("GET {by_digest}")
        ]
    );
    assert_eq!(service.total(), 1);
    let asked = service.last_request();
    assert_eq!(
        asked.target,
        "/token?service=reg&scope=repository%3Aa%3Apull"
    );
    assert_eq!(asked.header("authorization"), Some("Basic c2VjcmV0"));
}

#[test]
fn a_moved_tag_is_seen_and_an_outage_of_either_server_is_covered() {
    let service = tokens();
    let origin = Origin::start(registry(&service.url(), "1"));
    let mut larder = mirror(
        "oci",
        &origin.url(),
        &(listing(&service) + "default_ttl = '0s'"),
    )
    .start();
    larder.get(TAG).assert_body("1");
    origin.switch_to(registry(&service.url(), "2"));
    larder.get(TAG).assert_body("2");
    larder.restart();
    service.switch_to(|_| Reply::status(429));
    larder.get(TAG).assert_body("2");
    origin.stop();
    larder.get(TAG).assert_body("2");
}

#[test]
fn credentials_reach_no_unlisted_service_and_no_challenge_but_the_origins_is_answered() {
    let service = tokens();
    let origin = Origin::start(registry(&service.url(), "{}"));
    let larder = mirror("oci", &origin.url(), CREDENTIALS).start();
    assert!(
        larder
            .get(TAG)
            .assert_status(502)
            .text()
            .contains("file_hosts")
    );
    larder.await_log(&format!("file_hosts = [\"{}\"]", service.address()));

    let storage = Origin::start(registry(&service.url(), "{}"));
    let location = format!("{}/blob", storage.url());
    origin.switch_to(move |_| Reply::status(307).with("Location", &location));
    let hosts = format!(
        "file_hosts = ['{}', '{}']\n{CREDENTIALS}",
        service.address(),
        storage.address()
    );
    mirror("oci", &origin.url(), &hosts)
        .start()
        .get("/m/v2/a/tags/list")
        .assert_status(401);
    assert_eq!(
        (
            service.total(),
            storage.last_request().header("authorization")
        ),
        (0, None)
    );
}

#[test]
fn a_refused_token_is_a_401_that_sends_the_client_nowhere() {
    let service = Origin::always(Reply::status(404));
    let origin = Origin::start(registry(&service.url(), "{}"));
    let larder = mirror("oci", &origin.url(), &listing(&service)).start();
    assert_eq!(
        larder
            .get(TAG)
            .assert_status(401)
            .header("www-authenticate"),
        None
    );
}

#[test]
fn registries_are_told_apart_by_host_namespace_or_prefix() {
    let origins = ["one", "two", "three"].map(|name| Origin::always(json(name)));
    let route = |nth: usize, key: &str| {
        format!(
            "[[route]]\n{key}\nmirror = 'oci'\norigin = '{}'\n",
            origins[nth].url()
        )
    };
    let larder = Setup::new()
        .config(
            route(0, "host = 'one.test'")
                + &route(1, "host = 'two.test'")
                + &route(2, "path = '/v2/three/'"),
        )
        .start();
    larder.get("/v2/").assert_status(200);
    larder
        .send(Request::get("/v2/a/tags/list").with("Host", "one.test"))
        .assert_body("one");
    larder
        .get_hit("/v2/a/tags/list?ns=one.test")
        .assert_body("one");
    let second =
        larder.send(Request::get("/v2/a/tags/list?n=1&ns=two.test").with("Host", "one.test"));
    assert_eq!(
        second.assert_body("two").header("oci-namespace"),
        Some("two.test")
    );
    larder.get("/v2/three/a/tags/list").assert_body("three");
    larder
        .send(Request::get("/v2/a/tags/list?ns=other.test").with("Host", "one.test"))
        .assert_status(421);
    let asked =
        origins.map(|origin| Vec::from_iter(origin.requests().into_iter().map(|it| it.target)));
    assert_eq!(
        asked,
        [
            ["/v2/a/tags/list"],
            ["/v2/a/tags/list?n=1"],
            ["/v2/a/tags/list"]
        ]
    );
}

#[test]
fn a_models_file_is_stored_once_with_the_redirects_fields_and_none_of_xets() {
    let weights = Pattern::new("weights", 1, MIB);
    let storage = Origin::start(move |request| match &request.method[..] {
        "GET" => Reply::file(request, weights),
        _ => Reply::status(403),
    });
    let (commit, digest) = ("a".repeat(40), sha256(weights.to_vec()));
    let hub = Origin::always(
        Reply::status(302)
            .cache_control("private")
            .with("Location", format!("{}/signed?s=1", storage.url()))
            .with("X-Repo-Commit", &commit)
            .with("X-Linked-Etag", format!("\"{digest}\""))
            .with("X-Xet-Hash", "ab"),
    );
    let larder = mirror("huggingface", &hub.url(), &listing(&storage)).start();
    let head = larder.send(Request::new("HEAD", "/m/org/model/resolve/main/w.bin"));
    assert_eq!(
        head.assert_status(200).header("x-repo-commit"),
        Some(&*commit)
    );
    assert_eq!(head.header("content-length"), Some("1048576"));
    assert_eq!(
        (head.header("x-xet-hash"), head.header("location")),
        (None, None)
    );
    larder
        .get("/m/org/model/resolve/main/w.bin")
        .assert_body(weights);
    larder
        .get_hit(format!("/m/org/model/resolve/{commit}/w.bin"))
        .assert_body(weights);
    assert_eq!(hub.total(), 2);
}

#[test]
fn no_path_that_could_hand_out_a_token_gets_the_routes_login() {
    for (kind, paths) in [
        (
            "oci",
            [
                "/m/v2/token?scope=repository:a:push",
                "/m/token",
                "/m/v2/a/tags/list/../../../token",
            ],
        ),
        (
            "huggingface",
            [
                "/m/api/models/o/m/xet-write-token/main",
                "/m/api/whoami-v2",
                "/m/settings/tokens",
            ],
        ),
        (
            "npm",
            [
                "/m/-/npm/v1/tokens",
                "/m/-/npm/v1/%2574okens",
                "/m/auth/scope",
            ],
        ),
    ] {
        let origin = Origin::always(json("{}"));
        let larder = mirror(kind, &origin.url(), CREDENTIALS).start();
        for path in paths {
            larder.get(path).assert_status(403);
        }
        assert_eq!(origin.total(), 0);
    }
}

#[test]
fn a_namespace_that_two_registries_lie_below_picks_only_its_own() {
    let route = |name| {
        format!("[[route]]\nhost = 'for-{name}'\nmirror = 'oci'\norigin = 'http://{name}'\n")
    };
    let routes = ["eu.one.test", "one.test", "eu.two.test", "us.two.test"]
        .map(route)
        .concat();
    let larder = Setup::new().config(routes).flags(["--offline"]).start();
    larder.get("/v2/a/tags/list?ns=two.test").assert_status(421);
    larder.get("/v2/a/tags/list?ns=one.test").assert_status(504);
    assert_eq!(
        larder.metric("larder_requests_total", &[("route", "for-one.test")]),
        1.0
    );
}

#[test]
fn a_private_tag_is_still_resolved_and_a_stale_one_says_so() {
    let service = Origin::always(json(r#"{"access_token": "granted", "expires_in": "300"}"#));
    let plain = registry(&service.url(), "1");
    let origin = Origin::start(move |request| plain(request).cache_control("private, max-age=0"));
    let larder = mirror("oci", &origin.url(), &listing(&service)).start();
    larder.get(TAG).assert_body("1");
    larder.get_hit(TAG);
    origin.switch_to(|_| Reply::status(503));
    assert_eq!(
        larder.get(TAG).assert_body("1").detail(),
        Some("origin_error")
    );
    assert!(
        !larder
            .run(["explain", TAG])
            .stdout
            .contains("Nothing is stored")
    );
}

#[test]
fn a_tag_leaves_a_stored_image_only_once_its_new_manifest_has_come() {
    let origin = Origin::always(manifest("1"));
    let larder = mirror("oci", &origin.url(), "default_ttl = '0s'").start();
    let digest = || {
        let answer = larder.send(Request::new("HEAD", TAG));
        answer.header("docker-content-digest").unwrap()["sha256:".len()..].to_owned()
    };
    larder.get(TAG).assert_body("1");
    for trouble in [Reply::hang_up(), Reply::status(429)] {
        origin.switch_to(move |request| match &request.method[..] {
            "HEAD" => manifest("2"),
            _ => trouble.clone(),
        });
        assert_eq!(digest(), sha256(b"1"));
        assert_eq!(
            larder.get(TAG).assert_body("1").detail(),
            Some("origin_error")
        );
    }
    origin.switch_to(move |_| manifest("2"));
    wait_until("the tag has moved", || digest() == sha256(b"2"));
    larder.get_hit(format!("/m/v2/a/manifests/sha256:{}", sha256(b"2")));

    // A tag that only gets HEADs has no stored image, so no manifest is fetched when it moves.
    origin.switch_to(move |_| manifest("3"));
    let watched = Request::new("HEAD", "/m/v2/b/manifests/latest");
    larder.send(watched.clone());
    origin.switch_to(move |_| manifest("4"));
    larder.send(watched);
    assert_eq!(origin.last_request().method, "HEAD");
}

#[test]
fn an_error_with_a_lifetime_does_not_replace_a_tag() {
    let service = tokens();
    let origin = Origin::start(registry(&service.url(), "1"));
    let keys = listing(&service) + "default_ttl = '0s'";
    let larder = mirror("oci", &origin.url(), &keys).start();
    larder.get(TAG).assert_body("1");
    origin.switch_to(|_| Reply::status(503).cache_control("max-age=5"));
    larder.get(TAG).assert_body("1");
}
