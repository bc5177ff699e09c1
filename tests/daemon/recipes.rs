//! Each recipe does what its comments say, in front of an origin that acts like its kind.

use crate::support::*;

fn serve(name: &str, example: &str, origin: &Origin) -> Setup {
    Setup::new().config(recipe(name, &[(example, &origin.url())]))
}

#[test]
fn the_website_caches_assets_for_visitors_with_cookies_and_keeps_pages_personal() {
    let origin = Origin::start(|request| {
        let visitor = request.header("cookie").unwrap_or("nobody");
        Reply::ok(format!("{} for {visitor}", request.target)).with("Set-Cookie", "seen=1")
    });
    let larder = serve("website", "http://127.0.0.1:9000", &origin).start();
    let visit = |target, name| {
        Request::get(target)
            .with("Host", "shop.test")
            .with("Cookie", name)
    };
    larder.get_hit(visit("/app.css?v=2&utm_source=mail", "id=1"));
    larder
        .send(visit("/app.css?v=2", "id=2"))
        .assert_hit()
        .assert_body("/app.css?v=2 for nobody");
    for target in ["/cart", "/cart;.css"] {
        for name in ["id=1", "id=2"] {
            larder
                .send(visit(target, name))
                .assert_body(format!("{target} for {name}"));
        }
    }
    assert_eq!(origin.last_request().header("host"), Some("shop.test"));
}

#[test]
fn the_bucket_is_read_with_a_signature_and_cannot_be_listed_or_written() {
    let origin =
        Origin::start(
            |request| match (request.header("authorization"), request.target.as_str()) {
                (Some(signed), "/example-bucket/a%20b.txt")
                    if signed.starts_with("AWS4-HMAC-SHA256 Credential=id/") =>
                {
                    Reply::ok("object")
                }
                _ => Reply::status(403),
            },
        );
    let setup = serve("s3", "https://s3.example.com", &origin);
    let larder = setup
        .env("AWS_ACCESS_KEY_ID", "id")
        .env("AWS_SECRET_ACCESS_KEY", "secret")
        .start();
    larder.get_hit("/a%20b.txt?acl").assert_body("object");
    larder
        .send(Request::get("/a%20b.txt").with("Cookie", "id=1"))
        .assert_hit();
    larder.get_hit("/absent").assert_status(403);
    let fetches = origin.total();
    larder.get("/?list-type=2").assert_status(403);
    larder.get("/../other-bucket/key").assert_status(404);
    larder
        .send(Request::new("PUT", "/a%20b.txt").with_body("new"))
        .assert_status(405);
    assert_eq!(origin.total(), fetches);
}

#[test]
fn the_apt_mirror_revalidates_indexes_keeps_packages_and_outlasts_its_origin() {
    let mirror = |version| {
        move |request: &Request| Reply::file(request, Pattern::new(request.path(), version, KIB))
    };
    let origin = Origin::start(mirror(1));
    let larder = serve("apt", "http://mirror.example.org", &origin).start();
    let (index, package) = (
        "/debian/dists/stable/InRelease",
        "/debian/pool/main/g/g%2b%2b_1%7e2_amd64.deb",
    );
    larder.get(index);
    larder.get_hit(package);

    origin.switch_to(mirror(2));
    larder.get(index).assert_body(Pattern::new(index, 2, KIB));
    larder.get(package).assert_hit();
    wait_until("the new index to be stored", || {
        larder.get(index).cache_status("fwd-status") == Some("304")
    });

    origin.stop();
    let as_apt_asks = Request::get(index).with("Cache-Control", "max-age=0");
    larder
        .send(as_apt_asks)
        .assert_body(Pattern::new(index, 2, KIB));
}

#[test]
fn the_registry_shares_layers_behind_signed_redirects_and_never_tags() {
    let layer = Pattern::new("layer", 1, MIB);
    let storage = Origin::always(Reply::ok(layer));
    let signed = format!("{}/data?signature=1", storage.url());
    let registry = Origin::start(move |request| match request.header("authorization") {
        None => Reply::status(401).with("WWW-Authenticate", "Bearer"),
        Some(_) if request.path().contains("/blobs/") => {
            Reply::status(307).with("Location", &signed)
        }
        Some(_) => Reply::fresh(request.header("accept").unwrap().to_owned())
            .cache_control("public, max-age=60"),
    });
    let replacements = [
        ("https://registry.example.com", &*registry.url()),
        ("*.storage.example.com", "127.0.0.1"),
    ];
    let larder = Setup::new()
        .config(recipe("registry", &replacements))
        .start();
    let pull = |target, token| {
        Request::get(target)
            .with("Authorization", token)
            .with("Accept", token)
    };

    let blob = "/v2/library/app/blobs/sha256:abc";
    larder.get(blob).assert_status(401);
    larder.get_hit(pull(blob, "one")).assert_body(layer);
    larder
        .send(pull(blob, "two"))
        .assert_hit()
        .assert_body(layer);
    assert_eq!(
        (
            storage.total(),
            storage.last_request().header("authorization")
        ),
        (1, None)
    );
    for token in ["one", "two"] {
        larder
            .send(pull("/v2/library/app/manifests/latest", token))
            .assert_body(token);
    }
}

#[test]
fn hls_keeps_segments_and_follows_a_live_playlist() {
    let live =
        |text: &'static str| move |_: &Request| Reply::ok(text).with("Set-Cookie", "viewer=1");
    let origin = Origin::start(live("first"));
    let larder = serve("hls", "http://127.0.0.1:9000", &origin).start();
    let segment = larder.get_hit(Request::get("/live/1.ts").with("Cookie", "viewer=1"));
    assert_eq!(segment.header("access-control-allow-origin"), Some("*"));
    assert!(larder.get("/live/index.m3u8").is_stored());

    origin.switch_to(live("second"));
    wait_until("the next playlist", || {
        larder.get("/live/index.m3u8").text() == "second"
    });
    larder.get("/live/1.ts").assert_hit().assert_body("first");
}
