//! Rewritten links, and the hosts to which they may lead.

use std::io::Write;

use super::*;

pub fn at(host: &str, target: &str) -> Request {
    Request::get(target).with("Host", host)
}

pub fn packument(tarball: &str) -> String {
    format!(r#"{{"name": "a", "versions": {{"1.0.0": {{"dist": {{"tarball": "{tarball}"}}}}}}}}"#)
}

pub fn registry() -> Origin {
    Origin::start(|request| {
        let tarball = format!("http://{}/a/-/a-1.0.0.tgz", request.header("host").unwrap());
        json(packument(&tarball))
            .with("ETag", "\"v1\"")
            .honouring(request)
    })
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_page_leads_to_its_files_through_the_mirror_and_no_credential_follows() {
    let files = Origin::always(Reply::ok("wheel"));
    let link = format!("{}/p/a-1+cpu.whl", files.url());
    let page = format!(
        r#"<a href="{link}#sha256=ab" data-yanked="">x</a><a href="../../f/a.zip?a=1&amp;b=2">y</a>"#
    );
    let index = Origin::always(
        Reply::ok(gzip(&page))
            .with("Content-Type", "text/html")
            .with("Content-Encoding", "gzip"),
    );
    let keys = listing(&files) + CREDENTIALS;
    let larder = mirror("pypi", &format!("{}/simple", index.url()), &keys).start();

    let (own, other) = (index.address(), files.address());
    let response = larder.send(at("cache.test", "/m/A_a/").with("Authorization", "Basic own"));
    response.assert_body(format!(
        r#"<a href="http://cache.test/m/_files/http/{other}/p/a-1+cpu.whl#sha256=ab" data-yanked="">x</a><a href="http://cache.test/m/_files/http/{own}/f/a.zip?a=1&amp;b=2">y</a>"#
    ));
    assert_eq!(response.header("content-encoding"), None);
    assert_eq!(index.last_request().target, "/simple/a-a/");
    assert_eq!(
        index.last_request().header("authorization"),
        Some("Basic c2VjcmV0")
    );
    larder
        .get_hit(at("cache.test", "/m/a-a/"))
        .assert_body(&response.body);

    larder
        .get(&format!("/m/_files/http/{other}/p/a-1+cpu.whl"))
        .assert_body("wheel");
    let as_pip_asks = format!(
        "/m/_files/http/{}/p/a-1%2Bcpu.whl",
        other.to_string().replace(':', "%3A")
    );
    larder.get_hit(as_pip_asks).assert_body("wheel");
    assert_eq!((files.total(), index.total()), (1, 1));
    assert_eq!(files.last_request().header("authorization"), None);
}

#[test]
fn an_unlisted_host_is_never_fetched_and_its_line_is_named() {
    let files = Origin::always(Reply::ok("tarball"));
    let document = packument(&format!("{}/a.tgz", files.url()));
    let index = Origin::always(json(&document));
    let larder = mirror("npm", &index.url(), "").start();
    larder.get("/m/a").assert_body(&document);
    let line = format!("file_hosts = [\"{}\"]", files.address());
    larder.await_log(&line);
    assert!(
        larder
            .run(["stats"])
            .stdout
            .contains(&files.address().to_string())
    );
    larder
        .get(&format!("/m/_files/http/{}/a.tgz", files.address()))
        .assert_status(403);
    assert_eq!(files.total(), 0);
}

#[test]
fn the_rest_of_the_origin_stays_out_of_reach() {
    let index = Origin::always(Reply::ok("file"));
    let larder = mirror("pypi", &format!("{}/team/simple", index.url()), CREDENTIALS).start();
    let own = format!("/m/_files/http/{}", index.address());
    for path in [
        "/admin/users",
        "/team/../admin/a.whl",
        "/team/..%2fa.whl",
        "/admin;a.whl",
    ] {
        assert!(larder.get(&format!("{own}{path}")).status >= 400, "{path}");
    }
    assert_eq!(index.total(), 0);
    for (path, has_credentials) in [("/team/files/a.whl", true), ("/other/files/a.whl", false)] {
        larder.get(&format!("{own}{path}")).assert_body("file");
        assert_eq!(
            index.last_request().header("authorization").is_some(),
            has_credentials
        );
    }
}

#[test]
fn public_url_stands_for_every_host() {
    let index = registry();
    for url in ["https://cache.test/ci", "https://cache.test/ci/m/"] {
        let larder = mirror("npm", &index.url(), &format!("public_url = '{url}'")).start();
        larder
            .send(at("forged.test", "/m/a"))
            .assert_body(packument("https://cache.test/ci/m/a/-/a-1.0.0.tgz"));
    }
}

#[test]
fn relative_links_follow_a_redirected_page() {
    let index = Origin::start(|request| match request.path() {
        "/simple/a" => Reply::status(301).with("Location", "/simple/a/"),
        _ => json(r#"{"files":[{"url":"a.whl"}]}"#),
    });
    let larder = mirror("pypi", &format!("{}/simple", index.url()), "").start();
    let response = larder.send(at("c.test", "/m/a"));
    response.assert_body(r#"{"files":[{"url":"http://c.test/m/a/a.whl"}]}"#);
    assert_eq!(response.header("content-location"), None);
}

#[test]
fn conda_indexes_go_out_as_they_came_unless_they_name_another_host() {
    let files = Origin::always(Reply::ok("package"));
    let pack = |base: &str| {
        zstd::encode_all(
            format!(r#"{{"info":{{"base_url":"{base}"}}}}"#).as_bytes(),
            19,
        )
        .unwrap()
    };
    let (plain, elsewhere) = (pack(""), pack(&format!("{}/pool/", files.url())));
    let served = plain.clone();
    let index = Origin::start(move |request| match request.path() {
        "/a/noarch/repodata.json.zst" => Reply::ok(&served).with("ETag", "\"own\""),
        _ => Reply::ok(&elsewhere),
    });
    let larder = mirror("conda", &index.url(), &listing(&files)).start();
    // It is not JSON, so there is nothing in it to rewrite.
    larder.get("/m/c/noarch/repodata.json").assert_status(200);
    for _ in 0..3 {
        let response = larder.get("/m/a/noarch/repodata.json.zst");
        assert_eq!(response.assert_body(&plain).header("etag"), Some("\"own\""));
    }
    let body = larder
        .send(at("c.test", "/m/b/noarch/repodata.json.zst"))
        .body;
    let expected = format!(
        r#"{{"info":{{"base_url":"http://c.test/m/_files/http/{}/pool/"}}}}"#,
        files.address()
    );
    assert_eq!(zstd::decode_all(&body[..]).unwrap(), expected.as_bytes());
}

#[test]
fn the_next_page_of_a_list_is_on_the_mirror() {
    let hub = Origin::start(|request| {
        let next = format!(
            "<http://{}/api/models?cursor=2>; rel=\"next\"",
            request.header("host").unwrap()
        );
        json("[]").with("Link", next)
    });
    let larder = mirror("huggingface", &hub.url(), "").start();
    for host in ["c.test", "d.test"] {
        let link = format!("<http://{host}/m/api/models?cursor=2>; rel=\"next\"");
        assert_eq!(
            larder.send(at(host, "/m/api/models")).header("link"),
            Some(&*link)
        );
    }
}

#[test]
fn a_rule_cannot_be_got_round_and_no_link_leads_to_a_refusal() {
    let index = Origin::always(json(r#"{"files":[{"url":"/admin/a"}]}"#));
    let rule = "[[route.rule]]\npath = '/m/secret/*'\ndeny = '0.0.0.0/0'";
    let larder = mirror("pypi", &format!("{}/simple", index.url()), rule).start();
    for digest in ["", "sha256-00/"] {
        larder
            .get(&format!(
                "/m/_files/{digest}http/{}/simple/secret/a.whl",
                index.address()
            ))
            .assert_status(400);
    }
    assert_eq!(
        larder.get("/m/a/").json()["files"][0]["url"],
        format!("{}/admin/a", index.url())
    );
    larder.await_log("file_hosts");
}

#[test]
fn a_request_with_a_body_takes_the_credentials_to_no_other_file() {
    let (index, files) = (
        Origin::always(Reply::ok("own")),
        Origin::always(Reply::ok("file")),
    );
    let keys = listing(&files) + CREDENTIALS;
    let larder = mirror("pypi", &format!("{}/team/simple", index.url()), &keys).start();
    for (host, body) in [(&index, "own"), (&files, "file")] {
        let target = format!("/m/_files/http/{}/other/a.whl", host.address());
        larder
            .send(Request::get(&target).with_body("x"))
            .assert_body(body);
        assert_eq!(host.last_request().header("authorization"), None);
    }
}

#[test]
fn a_mirror_that_logs_in_follows_signed_links_to_a_file_host() {
    let (index, files) = (
        Origin::always(Reply::ok("own")),
        Origin::always(Reply::ok("file")),
    );
    let larder = mirror("npm", &index.url(), &(listing(&files) + CREDENTIALS)).start();
    let signed = "/a.tgz?X-Amz-Signature=1&response-content-type=a";
    larder
        .get(&format!("/m/_files/http/{}{signed}", files.address()))
        .assert_body("file");
    assert_eq!(files.last_request().target, signed);
    larder.get(&format!("/m{signed}")).assert_status(403);
}

#[test]
fn only_a_pages_first_base_counts_and_it_is_bounded() {
    let index = Origin::start(|request| {
        let page = match request.path() {
            "/two/" => r#"<base href="/a/"><base href="/b/"><a href="x.whl">"#.to_owned(),
            _ => format!(r#"<base href="/{}/"><a href="x.whl">"#, "a".repeat(3000)),
        };
        Reply::ok(page).with("Content-Type", "text/html")
    });
    let larder = mirror("pypi", &index.url(), "").start();
    let page = larder.send(at("c.test", "/m/two/")).text();
    assert!(page.contains("http://c.test/m/a/x.whl"), "{page}");
    let refusal = larder.get("/m/long/").assert_status(502).text();
    assert!(refusal.contains("base URL"), "{refusal}");
}

#[test]
fn the_verbs_take_a_files_own_url() {
    let (index, files) = (
        Origin::always(Reply::fresh("own")),
        Origin::always(Reply::ok("file")),
    );
    for site in [String::new(), and_site(&index)] {
        let keys = listing(&files) + &site;
        let larder = mirror("pypi", &format!("{}/simple", index.url()), &keys).start();
        for host in [&files, &index] {
            let own = format!("{}/p/a+1.whl", host.url());
            let path = format!("/m/_files/http/{}/p/a+1.whl", host.address());
            larder.get(&path);
            for what in [
                serde_json::json!({"urls": [own]}),
                serde_json::json!({"prefixes": [format!("{}/p/", host.url())]}),
            ] {
                larder.get_hit(&path);
                larder.purge(what);
                larder.get(&path).assert_miss();
            }
            larder.get_hit(&path);
        }
        let explained = larder
            .run(["explain", &format!("{}/p/a+1.whl", files.url())])
            .stdout;
        assert!(explained.contains("The copy is fresh"), "{explained}");
    }
}

#[test]
fn a_wildcard_among_the_file_hosts_leaves_the_caches_own_names_alone() {
    let index = registry();
    let larder = mirror("npm", &index.url(), "file_hosts = ['*.c.test']").start();
    larder.send(at("www.c.test", "/m/a"));
    larder.get_hit(at("www.c.test", "/m/a"));
    let explained = larder.run(["explain", "http://www.c.test/m/a"]).stdout;
    assert!(explained.contains("The copy is fresh"), "{explained}");
}
