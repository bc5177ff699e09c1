//! Each recipe does what its comments say, in front of an origin that acts like its kind.

use crate::support::*;

fn serve(name: &str, example: &str, origin: &Origin) -> Setup {
    Setup::new().config(recipe(name, &[(example, &origin.url())]))
}

fn visit(target: &str, cookie: &str) -> Request {
    Request::get(target)
        .with("Host", "shop.test")
        .with("Cookie", cookie)
}

#[test]
fn the_website_caches_assets_for_visitors_with_cookies_and_keeps_pages_personal() {
    let origin = Origin::start(|request| match request.path() {
        "/app.css" => Reply::file(request, Pattern::new(&request.target, 1, KIB)),
        target => Reply::fresh(format!(
            "{target} for {}",
            request.header("cookie").unwrap_or("nobody")
        )),
    });
    let larder = serve("website", "http://127.0.0.1:9000", &origin).start();
    larder.get_hit(visit("/app.css?v=2&utm_source=mail", "id=1"));
    larder
        .send(visit("/app.css?v=2", "id=2"))
        .assert_hit()
        .assert_body(Pattern::new("/app.css?v=2", 1, KIB));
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
fn no_recipe_for_a_site_breaks_or_exposes_a_logged_in_user() {
    for name in ["website", "hls"] {
        let origin = Origin::start(|request| match (request.header("cookie"), request.path()) {
            (Some(user), _) if request.method == "PUT" => {
                Reply::ok(user.to_owned()).with("Set-Cookie", "id=new")
            }
            (Some(user), _) => Reply::fresh(format!("for {user}")),
            (None, "/avatar.png") => Reply::fresh("a placeholder"),
            (None, "/moved.png") => Reply::status(302)
                .with("Location", "/login")
                .cache_control("max-age=3600"),
            (None, _) => Reply::status(401),
        });
        let setup = serve(name, "http://127.0.0.1:9000", &origin);
        let mut larder = setup.start();
        let upload = Request::new("PUT", "/dav/photo.png")
            .with("Cookie", "id=1")
            .with_body("new");
        assert_eq!(
            larder.send(upload).assert_body("id=1").header("set-cookie"),
            Some("id=new")
        );
        for user in ["id=1", "id=2"] {
            for target in [
                "/photo.png",
                "/avatar.png",
                "/moved.png",
                "/film/1.ts",
                "/film/key",
            ] {
                larder
                    .send(visit(target, user))
                    .assert_body(format!("for {user}"));
            }
            // A stop waits for whatever is being fetched in the background.
            larder.restart();
        }
        for target in ["/photo.png", "/film/1.ts"] {
            larder
                .send(Request::get(target).with("Host", "shop.test"))
                .assert_status(401);
        }
    }
}

#[test]
fn the_website_gives_no_lifetime_to_a_file_that_the_origin_may_be_guarding() {
    let origin = Origin::start(|request| match request.header("x-user-id") {
        Some(_) => Reply::ok("scan").with("ETag", "\"1\"").honouring(request),
        None => Reply::status(403),
    });
    let larder = serve("website", "http://127.0.0.1:9000", &origin).start();
    for _ in 0..2 {
        larder
            .send(Request::get("/scan.png").with("X-User-Id", 7))
            .assert_body("scan");
    }
    larder.get("/scan.png").assert_status(403);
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
    larder.get("/a%20b.txt?versionId=1").assert_status(403);
    larder.get("/?list-type=2").assert_status(403);
    larder.get("/../other-bucket/key").assert_status(404);
    for method in ["PUT", "DELETE", "POST"] {
        let refusal = larder.send(Request::new(method, "/a%20b.txt").with_body("new"));
        assert_eq!(refusal.assert_status(405).detail(), Some("method_denied"));
    }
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
fn the_apt_mirror_revalidates_an_index_wherever_it_lies() {
    let mirror = |version| {
        move |request: &Request| Reply::file(request, Pattern::new("index", version, KIB))
    };
    let origin = Origin::start(mirror(1));
    let larder = serve("apt", "http://mirror.example.org", &origin).start();
    for index in [
        "/debian/./InRelease",
        "/debian//Packages.gz",
        "/debian/pool/Release",
        "/debian/pool/./Packages",
    ] {
        origin.switch_to(mirror(1));
        wait_until("the index to be stored", || {
            let response = larder.get(index);
            response.is_hit() || response.cache_status("fwd-status") == Some("304")
        });
        origin.switch_to(mirror(2));
        larder.get(index).assert_body(Pattern::new("index", 2, KIB));
    }
    larder.get_hit("/debian/./pool/main/a_1%7e2.deb");
}

#[test]
fn the_registry_never_gives_a_private_image_to_a_stranger() {
    let registry = Origin::start(|request| match request.header("authorization") {
        Some("member") => Reply::fresh("private"),
        _ => Reply::status(401),
    });
    let larder = serve("registry", "https://registry.example.com", &registry).start();
    let target = "/v2/team/app/manifests/latest";
    larder
        .send(Request::get(target).with("Authorization", "member"))
        .assert_status(401);
    larder.get(target).assert_status(401);
}

#[test]
fn the_registry_shares_layers_behind_signed_redirects() {
    let storage = Origin::always(Reply::ok("abc"));
    let signed = format!("{}/data?signature=1", storage.url());
    let registry = Origin::always(Reply::status(307).with("Location", signed));
    let replacements = [
        ("https://registry.example.com", &*registry.url()),
        ("*.storage.example.com", &storage.address().to_string()),
    ];
    let larder = Setup::new()
        .config(recipe("registry", &replacements))
        .start();
    let blob =
        "/v2/app/blobs/sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    larder.get_hit(blob).assert_body("abc");
    assert_eq!((registry.total(), storage.total()), (1, 1));
}

#[test]
fn the_mirrors_each_strip_their_path() {
    let origin = Origin::start(|request| Reply::ok(&request.target));
    let text = recipe("mirrors", &[]).replace(
        "origin = \"https://",
        &format!("origin = \"{}/", origin.url()),
    );
    let larder = Setup::new().config(text).start();
    for (path, at_origin) in [
        ("/pypi/a/", "/pypi.example.org/simple/a/"),
        ("/npm/a", "/npm.example.org/a"),
        ("/cargo/1/a", "/index.cargo.example.org/1/a"),
        ("/v2/a/tags/list", "/registry.example.org/v2/a/tags/list"),
        ("/hf/api/models/a", "/hub.example.org/api/models/a"),
        ("/debian/InRelease", "/deb.example.org/debian/InRelease"),
        ("/go/a/@v/list", "/proxy.go.example.org/a/@v/list"),
        (
            "/maven/a/maven-metadata.xml",
            "/maven.example.org/maven2/a/maven-metadata.xml",
        ),
        (
            "/conda/a/noarch/a.conda",
            "/conda.example.org/a/noarch/a.conda",
        ),
    ] {
        larder.get(path).assert_body(at_origin);
    }
}

#[test]
fn hls_keeps_segments_and_follows_a_live_playlist_whatever_its_name() {
    let playlists = [
        "/live/a.m3u8",
        "/a.m3u",
        "//a.m3u8",
        "/a.ism/manifest(format=m3u8-aapl)",
        "/A.M3U8",
        "/live",
        "/a.mp4/index.mpd",
        "/a.m3u8;.ts",
    ];
    let origin = Origin::always(Reply::ok("first"));
    let larder = serve("hls", "http://127.0.0.1:9000", &origin).start();
    let segment = larder.get_hit("/live/1.ts");
    assert_eq!(segment.header("access-control-allow-origin"), Some("*"));
    for playlist in playlists {
        larder.get(playlist).assert_body("first");
    }
    larder.get_hit("/live/a.m3u8");

    origin.switch_to(|_| Reply::ok("second"));
    for playlist in playlists {
        wait_until(playlist, || larder.get(playlist).text() == "second");
    }
    larder.get("/live/1.ts").assert_hit().assert_body("first");

    origin.switch_to(|request| Reply::file(request, Pattern::new("segment", 1, KIB)));
    larder.get_hit(Request::get("/live/2.ts").with("Cookie", "viewer=1"));
}

#[test]
fn hls_leaves_it_to_the_origin_who_gets_a_key() {
    let origin = Origin::start(|request| match request.header("x-user-id") {
        Some(_) => Reply::ok("key")
            .cache_control("no-cache")
            .with("ETag", "\"1\"")
            .honouring(request),
        None => Reply::status(403),
    });
    let larder = serve("hls", "http://127.0.0.1:9000", &origin).start();
    for _ in 0..2 {
        larder
            .send(Request::get("/film/key").with("X-User-Id", 7))
            .assert_body("key");
    }
    larder.get("/film/key").assert_status(403);
}

#[test]
fn the_website_lets_nobody_purge_until_it_is_told_who_may() {
    let origin = Origin::always(Reply::status(405));
    let larder = serve("website", "http://127.0.0.1:9000", &origin).start();
    larder.send(Request::new("PURGE", "/*")).assert_status(405);
}
