//! `authorize` on a mirror: a team shares one copy of a private package, image or model.

use crate::support::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

fn by(name: &str, target: &str) -> Request {
    Request::get(target).with("Authorization", format!("Bearer {name}"))
}

/// Admits every bearer but eve. What it says of sharing must make no difference.
fn registry(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Origin {
    Origin::start(move |request| match request.header("authorization") {
        None | Some("Bearer eve") => Reply::status(401).with("WWW-Authenticate", CHALLENGE),
        _ => (script(request).cache_control("public, max-age=600"))
            .with("Set-Cookie", "edge=1")
            .honouring(request),
    })
}

const CHALLENGE: &str = "Bearer realm=\"https://auth.test/token\",service=\"registry.test\"";

fn config(kind: &str, origin: &Origin, keys: &str) -> String {
    let route = format!("[[route]]\nmirror = '{kind}'\norigin = '{}'", origin.url());
    format!("public_url = 'http://cache.test'\n{route}\n{keys}")
}

fn mirror(kind: &str, origin: &Origin, keys: &str) -> Larder {
    let keys = format!("authorize = 'origin'\n{keys}");
    Setup::new().config(config(kind, origin, &keys)).start()
}

#[track_caller]
fn assert_strangers_get(larder: &Larder, targets: &[&str], status: u16) {
    for target in targets {
        for stranger in [by("eve", target), Request::get(target)] {
            for request in every_way(&stranger, "*") {
                assert_eq!(larder.send(request.clone()).status, status, "{request:?}");
            }
        }
    }
}

#[test]
fn a_private_package_and_its_rewritten_index_are_shared_and_never_served_unchecked() {
    let tarball = Pattern::new("tarball", 1, MIB);
    let origin = registry(move |request| match request.path() {
        "/kit" => {
            let link = format!("http://{}/kit/-/kit-1.tgz", request.header("host").unwrap());
            let index = serde_json::json!({ "versions": { "1": { "dist": { "tarball": link } } } });
            Reply::ok(index.to_string())
                .with("Content-Type", "application/json")
                .with("ETag", "\"1\"")
        }
        _ => Reply::tagged(tarball),
    });
    let mut larder = mirror("npm", &origin, "");
    let targets = ["/kit", "/kit/-/kit-1.tgz"];
    let mut sent = Vec::new();
    for name in ["ann", "bob", "cy"] {
        let index = larder.get_hit(by(name, targets[0])).json();
        assert_eq!(
            index["versions"]["1"]["dist"]["tarball"],
            "http://cache.test/kit/-/kit-1.tgz"
        );
        larder.get_hit(by(name, targets[1])).assert_body(tarball);
        sent.push(origin.body_bytes());
    }
    assert_eq!(sent[0], sent[2]);
    assert_strangers_get(&larder, &targets, 401);

    // In an outage or offline, not even a member gets it, and removing `authorize` changes nothing.
    origin.stop();
    for (offline, status) in [("", 502), ("offline = true\n", 504)] {
        for keys in ["authorize = 'origin'", ""] {
            larder.write(
                "larder.toml",
                offline.to_owned() + &config("npm", &origin, keys),
            );
            larder.restart();
            assert_strangers_get(&larder, &targets, status);
            for target in targets {
                larder.send(by("ann", target)).assert_status(status);
            }
        }
    }
}

#[test]
fn a_registry_gets_its_clients_own_tokens_and_a_tag_leads_only_members_to_the_manifest() {
    let manifest = Pattern::new("manifest", 1, KIB);
    let digest = format!("sha256:{}", sha256(manifest.to_vec()));
    let (tag, fixed) = (
        "/v2/app/manifests/latest",
        format!("/v2/app/manifests/{digest}"),
    );
    let origin = registry(move |request| match request.path() {
        "/v2/" => Reply::ok("{}"),
        _ => Reply::tagged(manifest).with("Docker-Content-Digest", &digest),
    });
    let larder = mirror("oci", &origin, "");
    assert_eq!(
        larder
            .get("/v2/")
            .assert_status(401)
            .header("www-authenticate"),
        Some(CHALLENGE)
    );
    assert_eq!(origin.total(), 1);
    for name in ["ann", "bob"] {
        larder.get_hit(by(name, tag)).assert_body(manifest);
        assert_eq!(
            origin.last_request().header("authorization"),
            Some(&*format!("Bearer {name}"))
        );
        larder.get_hit(by(name, &fixed)).assert_body(manifest);
    }
    assert_eq!(origin.body_bytes(), manifest.length());
    assert_strangers_get(&larder, &[tag, &fixed], 401);

    let in_a_rule = "[[route.rule]]\npath = '/v2/app/*'\nauthorize = 'origin'";
    let setup = Setup::new().config(config("oci", &origin, in_a_rule));
    setup
        .refusal()
        .assert_failure("larder.toml:7: a registry's clients log in for all its paths");
}

#[test]
fn a_gated_model_is_checked_under_its_branch_and_its_commit_while_the_rest_stays_anonymous() {
    let weights = Pattern::new("weights", 1, 2 * MIB);
    let storage = Origin::start(move |request| Reply::tagged(weights).honouring(request));
    let location = format!("{}/blob?Signature=x", storage.url());
    let hub = Origin::start(move |request| {
        let is_member = request
            .header("authorization")
            .is_some_and(|it| it != "Bearer eve");
        match is_member || request.path().starts_with("/open/") {
            true => Reply::status(302)
                .with("Location", &location)
                .with("X-Repo-Commit", COMMIT),
            false => Reply::status(401),
        }
    });
    let keys = format!(
        "file_hosts = '{}'\n[[route.rule]]\npath = '/gated/*'\nauthorize = 'origin'",
        storage.address()
    );
    let larder = Setup::new()
        .config(config("huggingface", &hub, &keys))
        .start();
    let (branch, commit) = (
        "/gated/model/resolve/main/w",
        format!("/gated/model/resolve/{COMMIT}/w"),
    );
    for name in ["ann", "bob"] {
        larder.get_hit(by(name, branch)).assert_body(weights);
    }
    assert_eq!(storage.body_bytes(), weights.length());
    assert!(
        storage
            .requests()
            .iter()
            .all(|it| it.header("authorization").is_none())
    );
    assert_strangers_get(&larder, &[branch, &commit], 401);
    larder
        .send(by("ann", "/open/model/resolve/main/w"))
        .assert_body(weights);
    assert_eq!(hub.last_request().header("authorization"), None);
}

#[test]
fn cargo_is_still_told_to_send_its_token() {
    let origin = registry(|request| {
        let downloads = format!("http://{}/crates", request.header("host").unwrap());
        let settings = serde_json::json!({ "dl": downloads, "auth-required": true });
        Reply::ok(settings.to_string()).with("ETag", "\"1\"")
    });
    let larder = mirror("cargo", &origin, "");
    assert_eq!(
        larder.send(by("ann", "/config.json")).json()["auth-required"],
        true
    );
    assert_strangers_get(&larder, &["/config.json"], 401);
}

#[test]
fn signed_links_to_a_file_host_share_one_copy() {
    let wheel = Pattern::new("wheel", 1, MIB);
    let storage = Origin::start(
        move |request| match request.target.contains("Signature=good") {
            true => Reply::tagged(wheel).honouring(request),
            false => Reply::status(403),
        },
    );
    let index = registry(|_| Reply::status(404));
    let larder = mirror(
        "pypi",
        &index,
        &format!("file_hosts = '{}'", storage.address()),
    );
    let link = |query: &str| format!("/_files/http/{}/kit-1.whl{query}", storage.address());
    for query in ["?Signature=good1", "?Signature=good2"] {
        larder.get_hit(link(query)).assert_body(wheel);
    }
    assert_eq!(storage.body_bytes(), wheel.length());
    assert_strangers_get(&larder, &[&link(""), &link("?Signature=bad")], 403);
}

#[test]
fn a_file_link_is_no_way_round_the_rule_of_a_path() {
    let origin = Origin::always(Reply::fresh("crate"));
    let digest = sha256("crate");
    let host = origin.url().replace("://", "/");
    for guard in ["deny = 'all'", "authorize = 'origin'"] {
        let route = format!(
            "[[route]]\npath = '/c/'\nmirror = 'cargo'\norigin = '{}/index'",
            origin.url()
        );
        let rule = format!("[[route.rule]]\npath = '/c/in/*'\n{guard}");
        let larder = Setup::new().config(format!("{route}\n{rule}")).start();
        let status = |hex: &str, path: &str| {
            larder
                .get(&format!("/c/_files/sha256-{hex}/{host}/{path}"))
                .status
        };
        for hex in ["zz", "", &digest[1..], &digest.to_uppercase()] {
            assert_eq!(status(hex, "index/op/en/open"), 400, "{hex}");
        }
        for path in [
            "index/in/ne/inner",
            "%69ndex/in/ne/inner",
            "index//in/a",
            "INDEX/in/a",
        ] {
            assert!((400..=403).contains(&status(&digest, path)), "{path}");
        }
        assert_eq!(status(&digest, "index/op/en/open"), 200);
    }
}
