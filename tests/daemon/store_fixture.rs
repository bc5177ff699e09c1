//! A directory of each format, as its first release wrote it, which every later one must serve.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::cache::files;
use crate::support::*;

const FILM_END: &str = "the end of the film";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// The namespace keeps the origin's port out of the keys.
fn setup(origin: &Origin) -> Setup {
    Setup::new().route(&origin.url(), "namespace = 'fixture'")
}

fn greeting(language: &str) -> Request {
    Request::get("/greeting").with("Accept-Language", language)
}

fn end_of_film() -> Request {
    Request::get("/film").with("Range", format!("bytes={MIB}-"))
}

fn copy(from: &Path, to: &Path) {
    for path in files(from) {
        let target = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::copy(path, target).unwrap();
    }
}

fn film(request: &Request) -> Reply {
    let body = [&vec![0; MIB as usize][..], FILM_END.as_bytes()].concat();
    let reply = Reply::ok(body).with("Surrogate-Key", "films");
    (reply
        .cache_control("max-age=2147483647")
        .with("ETag", "\"1\""))
    .honouring(request)
}

#[test]
fn format_1_opens_and_serves() {
    opens_and_serves("format-1");
}

#[test]
fn format_2_opens_and_serves() {
    opens_and_serves("format-2");
}

#[test]
fn a_sparse_body_of_either_format_is_completed_in_its_own_layout() {
    for format in ["format-1", "format-2"] {
        let origin = Origin::start(film);
        let setup = setup(&origin);
        copy(&fixtures().join(format), &setup.cache_dir());
        let mut larder = setup.start();
        let whole = [&vec![0; MIB as usize][..], FILM_END.as_bytes()].concat();
        larder.get("/film").assert_body(whole.clone());
        larder.stop();
        larder.run(["verify"]).assert_success();
        larder.restart();
        (0..3).for_each(|_| _ = larder.get("/film").assert_hit().assert_body(whole.clone()));
        assert_eq!(origin.body_bytes(), MIB);
    }
}

fn opens_and_serves(format: &str) {
    let origin = Origin::always(Reply::ok("from the origin"));
    let setup = setup(&origin);
    copy(&fixtures().join(format), &setup.cache_dir());
    setup.run(["verify"]).assert_success();

    let larder = setup.start();
    larder.get("/inline").assert_hit().assert_body("inline");
    larder.send(greeting("de")).assert_hit().assert_body("de");
    larder.send(greeting("fr")).assert_hit().assert_body("fr");
    larder
        .send(end_of_film())
        .assert_hit()
        .assert_status(206)
        .assert_body(FILM_END);
    assert_eq!(origin.total(), 0);
    larder.get("/purged").assert_body("from the origin");
    assert_eq!(larder.get("/soft").forwarded(), Some("stale"));
    assert_eq!(larder.purge(json!({"tags": ["films"]}))["objects"], 1);
    assert_eq!(larder.purge(json!({"urls": ["/%69nline"]}))["objects"], 1);
}

#[test]
#[ignore = "writes the fixture of a new format; an existing one must never change"]
fn write_the_fixture() {
    let fixture = fixtures().join("format-2");
    assert!(!fixture.exists());
    let origin = Origin::start(|request| {
        let reply = match request.path() {
            "/greeting" => Reply::ok(request.header("accept-language").unwrap().to_owned())
                .with("Vary", "Accept-Language"),
            "/film" => return film(request),
            path => Reply::ok(path[1..].to_owned()),
        };
        reply
            .cache_control("max-age=2147483647")
            .with("ETag", "\"1\"")
            .honouring(request)
    });
    let mut larder = setup(&origin).start();
    for request in [
        "/inline".into(),
        "/purged".into(),
        "/soft".into(),
        greeting("de"),
        greeting("fr"),
        end_of_film(),
    ] {
        larder.get_hit(request);
    }
    larder.purge(json!({"urls": ["/purged"]}));
    larder.purge(json!({"urls": ["/soft"], "soft": true}));
    larder.stop();
    fs::remove_file(larder.cache_dir().join("admin.json.spare")).unwrap();
    copy(&larder.cache_dir(), &fixture);
}

const DISKS: [&str; 3] = ["a", "b", "c"];
const CODINGS: [&str; 3] = ["zstd", "br", "gzip"];

/// Three disks, and routes that derive bodies and keep private ones.
fn disks_config(origin: &str) -> String {
    let disk = |name| format!("[[disk]]\npath = '{name}'\nmax_size = '4M'\n");
    let route = |(path, keys)| format!("[[route]]\npath = '{path}'\norigin = '{origin}'\n{keys}\n");
    let routes = [
        ("/", "namespace = 'fixture'\ncompress = true"),
        ("/private", "namespace = 'private'\nauthorize = 'origin'"),
        ("/npm/", "mirror = 'npm'\nfile_hosts = 'files.test'"),
    ];
    DISKS.map(disk).concat() + &routes.map(route).concat()
}

fn numbered(directory: &str) -> impl Iterator<Item = String> {
    (0..12).map(move |number| format!("/{directory}/{number}"))
}

fn text(coding: &str) -> Request {
    Request::get("/text").with("Accept-Encoding", coding)
}

fn index() -> Request {
    Request::get("/npm/index").with("Host", "cache.test")
}

fn private(user: &str) -> Request {
    Request::get("/private").with("Authorization", user)
}

fn index_linking_to(base: &str) -> String {
    format!(r#"{{"versions":{{"1":{{"dist":{{"tarball":"{base}files.test/a.tgz"}}}}}}}}"#)
}

fn origin_of_disks() -> Origin {
    Origin::start(|request| {
        let reply = match request.path() {
            "/private" if request.header("authorization") != Some("member") => {
                return Reply::status(403);
            }
            "/text" => Reply::ok("text ".repeat(200)).with("Content-Type", "text/plain"),
            "/index" => {
                Reply::ok(index_linking_to("https://")).with("Content-Type", "application/json")
            }
            path => Reply::ok(path.to_owned()),
        };
        let reply = reply.cache_control("max-age=2147483647");
        reply.with("ETag", "\"1\"").honouring(request)
    })
}

fn copy_of_disks() -> Setup {
    let setup = Setup::new();
    copy(&fixtures().join("format-2-disks"), &setup.path(""));
    setup.flags(["--config", "larder.toml"])
}

/// Offline, with the config that wrote it, so whatever is served comes from the fixture.
#[test]
fn format_2_on_three_disks_serves_its_derived_bodies_and_applies_a_missed_purge() {
    let setup = copy_of_disks();
    let mut larder = setup.flags(["--offline"]).start();
    for path in numbered("kept") {
        larder.get(&path).assert_hit().assert_body(&path);
    }
    for path in numbered("purged") {
        larder.get(&path).assert_status(504);
    }
    for coding in CODINGS {
        let response = larder.send(text(coding));
        assert_eq!(response.header("content-encoding"), Some(coding));
        assert_eq!(crate::compression::decoded(&response), b"text ".repeat(200));
    }
    let rewritten = index_linking_to("http://cache.test/npm/_files/https/");
    larder.send(index()).assert_body(rewritten);
    larder.send(private("member")).assert_status(504);
    larder.stop();

    let verified = larder.run(["verify", "--json", "--config", "larder.toml"]);
    let objects = &verified.assert_success().json()["objects"];
    // Other releases derive their own bodies, beside the four that are there.
    let derived_again = if env!("CARGO_PKG_VERSION") == "0.2.0" {
        0
    } else {
        4
    };
    assert_eq!(*objects, 19 + derived_again);
}

#[test]
fn format_2_keeps_a_private_entry_private() {
    let origin = origin_of_disks();
    let config = disks_config(&origin.url());
    let larder = copy_of_disks().config(&config).start();
    larder.send(private("stranger")).assert_status(403);
    larder.send(private("member")).assert_body("/private");
    assert_eq!(origin.body_bytes(), 0);

    let public = config.replace("authorize = 'origin'", "");
    let larder = copy_of_disks().config(public).start();
    larder.get("/private").assert_status(403);
}

#[test]
#[ignore = "as above"]
fn write_the_fixture_of_disks() {
    let fixture = fixtures().join("format-2-disks");
    assert!(!fixture.exists());
    // The disks record their paths, so those are plain ones.
    let (root, origin) = (Path::new("/var/tmp/larder-fixture"), origin_of_disks());
    fs::create_dir(root).unwrap();
    let config = root.join("larder.toml");
    fs::write(&config, disks_config(&origin.url())).unwrap();
    let config = ["--config", config.to_str().unwrap()];
    let mut larder = Setup::new().flags(config).start();
    let plain = numbered("kept")
        .chain(numbered("purged"))
        .map(Request::from);
    let others = [text("identity"), index(), private("member")];
    for request in plain.chain(others).chain(CODINGS.map(text)) {
        larder.get_hit(request);
    }
    wait_until("the derived bodies", || {
        larder.metric("larder_store_objects", &[]) == 31.0
    });
    larder.stop();
    fs::rename(root.join("c"), root.join("away")).unwrap();
    let purge = larder.run([
        "purge", "--json", "--prefix", "/purged/", config[0], config[1],
    ]);
    assert!(
        purge.json()["objects"].as_u64().unwrap() < 12,
        "the absent disk must hold some"
    );
    fs::rename(root.join("away"), root.join("c")).unwrap();
    for disk in DISKS {
        fs::remove_file(root.join(disk).join("admin.json.spare")).unwrap();
    }
    copy(root, &fixture);
    fs::remove_dir_all(root).unwrap();
}
