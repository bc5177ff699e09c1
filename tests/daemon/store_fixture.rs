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
