//! A private bucket on SeaweedFS, read through Signature Version 4.

use std::process::Command;

use serde_json::json;

use crate::support::*;

pub const READERS: usize = 100;

/// The owner, and readers whose keys are `readerN` and `secretN`.
fn identities() -> String {
    let identity = |access: &str, secret: &str, actions: &[&str]| {
        let credentials = [json!({ "accessKey": access, "secretKey": secret })];
        json!({ "name": access, "actions": actions, "credentials": credentials })
    };
    let mut all = vec![identity(
        "access",
        "secret",
        &["Admin", "Read", "List", "Write"],
    )];
    all.extend(
        (0..READERS).map(|n| identity(&format!("reader{n}"), &format!("secret{n}"), &["Read"])),
    );
    json!({ "identities": all }).to_string()
}

pub struct Bucket {
    pub url: String,
    setup: Setup,
    _server: Process,
    _ports: Vec<Port>,
}

impl Bucket {
    pub fn start() -> Bucket {
        let setup = Setup::new();
        setup.write("identities.json", identities());
        let mut weed = Command::new("weed");
        weed.current_dir(setup.path("")).args(
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
             -master.peers=none -master.volumeSizeLimitMB=32 -volume.max=16 -volume.minFreeSpace=0 \
             -filer.localSocket=filer.sock -s3 -s3.config=identities.json -s3.ip.bind=127.0.0.1 \
             -s3.localSocket=s3.sock -s3.port.iceberg=0"
                .split(' '),
        );
        let mut ports = Vec::new();
        for part in ["s3", "master", "volume", "filer"] {
            for flag in ["port", "port.grpc"] {
                let port = Port::reserve();
                weed.arg(format!("-{part}.{flag}={}", port.address().port()));
                ports.push(port);
            }
        }
        let bucket = Bucket {
            url: format!("{}/media", ports[0].url()),
            _server: Process::spawn(&mut weed),
            _ports: ports,
            setup,
        };
        wait_until("the bucket", || bucket.try_put("", &[]));
        bucket
    }

    /// Signed by curl, so that larder's signing is judged by another's.
    pub fn try_put(&self, path: &str, body: &[u8]) -> bool {
        let file = self.setup.write("upload", body);
        let mut curl = Command::new("curl");
        curl.args(
            "-sSf --noproxy * -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -u access:secret".split(' '),
        )
        .args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
        .args(["-H", "Content-Type: application/octet-stream"])
        .args(["--data-binary", &format!("@{}", file.display())]);
        run(curl.arg(format!("{}{path}", self.url)))
            .status
            .success()
    }

    fn front(&self, url: &str, secret: &str) -> Larder {
        let setup = Setup::new().env("AWS_ACCESS_KEY_ID", "access");
        let setup = setup
            .env("AWS_SECRET_ACCESS_KEY", secret)
            .env("AWS_SESSION_TOKEN", "");
        setup
            .route(url, "s3 = { region = 'us-east-1' }\ndefault_ttl = '1h'")
            .start()
    }
}

#[test]
fn a_private_bucket_is_served_and_no_more_than_that() {
    let bucket = Bucket::start();
    let put = |path: &str, body: &[u8]| wait_until(path, || bucket.try_put(path, body));
    let larder = bucket.front(&format!("{}/public", bucket.url), "secret");

    // As stored, and as a browser asks for it.
    for (key, target) in [
        ("plain.txt", "/plain.txt"),
        ("a%20b.txt", "/a%20b.txt"),
        ("a%2Bb.txt", "/a+b.txt"),
        (
            "gr%C3%BC%C3%9Fe/%E6%97%A5%E6%9C%AC",
            "/gr%c3%bc%c3%9fe/%E6%97%A5%E6%9C%AC",
        ),
        ("x%3D%281%29%26y%40100%25~", "/x=(1)&y@100%25~"),
    ] {
        put(&format!("/public/{key}"), key.as_bytes());
        larder.get(target).assert_body(key);
        larder.get_hit(target).assert_body(key);
    }
    larder.get("/plain.txt?v=2").assert_body("plain.txt");
    larder
        .send(Request::new("HEAD", "/plain.txt?v=3"))
        .assert_status(200);
    larder.get("/missing").assert_status(404);

    let film = Pattern::new("film", 1, 12 * MIB);
    put("/public/film", &film.to_vec());
    for range in [9 * MIB..9 * MIB + 100, 5..2 * MIB] {
        let header = format!("bytes={}-{}", range.start, range.end - 1);
        let response = larder.send(Request::get("/film").with("Range", header));
        response.assert_status(206).assert_body(film.part(range));
    }
    larder.get("/film").assert_body(film);
    larder.get_hit("/film").assert_body(film);

    put("/private/key", b"private");
    for target in [
        "/",
        "/../private/key",
        "/..%2Fprivate/key",
        "/plain.txt?acl",
    ] {
        assert!(matches!(larder.get(target).status, 403 | 404), "{target}");
    }
    let whole_store = bucket.front(bucket.url.trim_end_matches("/media"), "secret");
    whole_store.get("/media/private/key").assert_body("private");
    whole_store.get("/media").assert_status(403);

    let wrong_key = bucket.front(&bucket.url, "wrong");
    wrong_key.get("/public/plain.txt").assert_status(403);
    let unsigned = Setup::new().route(&bucket.url, "").start();
    unsigned.get("/public/plain.txt").assert_status(403);
}
