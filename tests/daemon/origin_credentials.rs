//! Routes that add credentials of their own, and what a client cannot do with them.

use crate::support::*;

const HEADER: &str = "auth_header = { name = 'Authorization', value = { file = 'token' } }";
const S3: &str = "s3 = { region = 'eu-west-1' }";

fn start(url: &str, keys: &str) -> Larder {
    let setup = Setup::new()
        .env("AWS_ACCESS_KEY_ID", "access-secret")
        .env("AWS_SECRET_ACCESS_KEY", "signing-secret")
        .env("AWS_SESSION_TOKEN", "session-secret");
    setup.write("token", "Bearer file-secret\n");
    setup.route(url, keys).start()
}

#[test]
fn the_routes_header_replaces_the_clients_and_the_answer_is_shared() {
    let origin = Origin::always(Reply::fresh("package"));
    let larder = start(&origin.url(), HEADER);
    let request = Request::get("/package").with("Authorization", "Bearer mine");
    larder.send(request).assert_body("package");
    let sent = origin.last_request();
    assert_eq!(sent.headers.all("authorization"), ["Bearer file-secret"]);
    larder.get_hit("/package");
    assert_eq!(origin.total(), 1);
}

#[test]
fn a_client_can_neither_write_nor_leave_the_prefix_nor_reach_sub_resources() {
    let origin = Origin::always(Reply::fresh("object"));
    for keys in [HEADER, S3] {
        let larder = start(&format!("{}/bucket/public", origin.url()), keys);
        for method in ["PUT", "POST", "DELETE", "OPTIONS", "TRACE"] {
            let response = larder.send(Request::new(method, "/key"));
            assert_eq!(
                response.assert_status(405).header("allow"),
                Some("GET, HEAD")
            );
        }
        for target in [
            "/../private/key",
            "/%2e%2e/private/key",
            "/a/..%2F..%2Fprivate",
            "/%252e%252e/private",
            "/..;/private",
            "/..\\private",
            "/?list-type=2",
            "/key?acl",
            "/key?versionId=1",
            "/key?response-content-type=text/html",
        ] {
            let status = larder.get(target).status;
            assert!(matches!(status, 400 | 403 | 404), "{target}: {status}");
        }
    }
    assert_eq!(origin.total(), 0);
}

#[test]
fn s3_gets_a_signed_plain_read_whatever_the_client_adds() {
    let origin = Origin::always(Reply::fresh("object"));
    let larder = start(&format!("{}/bucket", origin.url()), S3);
    let request = Request::get("/a+b?future-sub-resource")
        .with("X-Amz-Copy-Source", "/private/key")
        .with("X-Amz-Date", "19700101T000000Z")
        .with("X-HTTP-Method-Override", "DELETE")
        .with_body("payload");
    larder.send(request).assert_body("object");
    let sent = origin.last_request();
    assert_eq!((&*sent.target, sent.body.len()), ("/bucket/a%2Bb", 0));
    let headers = sent.headers.to_string();
    for unwanted in ["/private", "1970", "DELETE", "signing-secret"] {
        assert!(!headers.contains(unwanted), "{headers}");
    }
    assert_eq!(sent.header("x-amz-security-token"), Some("session-secret"));
    assert!(headers.contains("/eu-west-1/s3/aws4_request"));
}

#[test]
fn a_bucket_is_not_listed_even_where_its_name_looks_like_a_key() {
    let origin = Origin::start(|request| {
        let xml = Reply::fresh("<Key>private</Key>").with("Content-Type", "application/xml");
        match request.path() {
            "/sitemap.xml" => xml.with("ETag", "\"1\""),
            _ => xml.with("X-Amz-Request-Id", "1"),
        }
    });
    for keys in [HEADER, S3] {
        let larder = start(&origin.url(), keys);
        for target in ["/", "/bucket/", "/bucket"] {
            assert!(
                !larder
                    .get(target)
                    .assert_status(403)
                    .text()
                    .contains("private")
            );
        }
        larder.get("/sitemap.xml").assert_status(200);
    }
}

#[test]
fn no_secret_comes_back_in_an_error_or_shows_in_a_report() {
    let origin = Origin::start(|request| Reply::status(403).with_body(request.headers.to_string()));
    let mut larder = start(&origin.url(), S3);
    larder.get("/key").assert_status(403).assert_body("");
    origin.stop();
    let mut said = larder.get("/key").text() + &larder.admin("/metrics").text();
    said += &larder.run(["explain", "/key"]).stdout;
    said += &larder.stop().stderr;
    assert!(!said.contains("-secret"), "{said}");
}
