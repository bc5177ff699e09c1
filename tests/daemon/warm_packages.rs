//! `larder warm` with lockfiles, images and models.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha512};

use crate::support::*;
use crate::warm::warm;

const PIP: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01";
const NPM: &str = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*";
const MODULE_ZIP: &[u8] = include_bytes!("../../fuzz/seeds/package_files/module.zip");
const GO_MOD: &str = "module example.org/Team/leaf\n";
/// As `go mod download` wrote it for those two.
const GO_SUM: &str = "\
example.org/Team/leaf v1.0.0 h1:AJLFFN7IgDK418eb10TLPQjpsUaqUVditApsMj38FGQ=
example.org/Team/leaf v1.0.0/go.mod h1:jW7SiQJE8TamCpY4JFHxljTzEfQcOefzvPw9ZILZ3LQ=
";

fn integrity(bytes: &str) -> String {
    format!("sha512-{}", BASE64_STANDARD.encode(Sha512::digest(bytes)))
}

/// An origin with a reply for each target, and 404 for all others.
struct Registry {
    origin: Origin,
    replies: Arc<Mutex<HashMap<String, Reply>>>,
}

impl Registry {
    fn start() -> Registry {
        let replies = Arc::<Mutex<HashMap<String, Reply>>>::default();
        let own = replies.clone();
        let origin = Origin::start(move |request| {
            let reply = own
                .lock()
                .get(&request.target.replace("%2F", "%2f").replace('!', "%21"))
                .cloned();
            reply.unwrap_or(Reply::status(404))
        });
        Registry { origin, replies }
    }

    fn put(&self, target: &str, reply: Reply) {
        self.replies.lock().insert(target.to_owned(), reply);
    }

    fn file(&self, target: &str, body: impl AsRef<[u8]>) {
        self.put(target, Reply::ok(body.as_ref().to_vec()));
    }

    fn json(&self, target: &str, body: Value) {
        self.put(
            target,
            Reply::ok(body.to_string()).with("Content-Type", "application/json"),
        );
    }

    fn route(&self, path: &str, kind: &str) -> String {
        format!(
            "[[route]]\npath = '{path}'\nmirror = '{kind}'\norigin = '{}'\n",
            self.origin.url()
        )
    }

    fn setup(&self, kind: &str) -> Setup {
        Setup::new().config(self.route("/m/", kind))
    }

    /// Its tarball's bytes are `NAME VERSION`.
    fn npm_package(&self, name: &str, versions: &[&str], fields: Value) {
        let version = |version: &&str| {
            let path = format!(
                "/{name}/-/{}-{version}.tgz",
                name.rsplit('/').next().unwrap()
            );
            self.file(&path, format!("{name} {version}"));
            let mut fields = fields.clone();
            fields["dist"] = json!({"tarball": self.origin.url() + &path});
            (version.to_string(), fields)
        };
        let versions = serde_json::Map::from_iter(versions.iter().map(version));
        self.json(
            &format!("/{}", name.replace('/', "%2f")),
            json!({"versions": versions}),
        );
    }

    /// Each file's bytes are its name.
    fn python_project(&self, project: &str, files: &[&str]) {
        let file = |name: &&str| {
            self.file(&format!("/files/{name}"), name);
            self.file(&format!("/files/{name}.metadata"), "Name: it");
            json!({
                "filename": name,
                "url": format!("{}/files/{name}", self.origin.url()),
                "hashes": {"sha256": sha256(name)},
                "core-metadata": name.ends_with(".whl"),
            })
        };
        let page = json!({"files": Vec::from_iter(files.iter().map(file))}).to_string();
        let page = Reply::ok(page).with("Content-Type", "application/vnd.pypi.simple.v1+json");
        self.put(&format!("/{project}/"), page);
    }

    fn was_asked_for(&self, part: &str) -> bool {
        self.origin
            .requests()
            .iter()
            .any(|request| request.target.contains(part))
    }
}

fn package_lock(packages: &[(&str, &str)]) -> String {
    let entry = |(name, version): &(&str, &str)| {
        let base = name.rsplit('/').next().unwrap();
        let entry = json!({
            "version": version,
            "resolved": format!("https://npm.example.org/{name}/-/{base}-{version}.tgz"),
            "integrity": integrity(&format!("{name} {version}")),
        });
        format!("\"node_modules/v{version}/node_modules/{name}\": {entry}")
    };
    let entries = Vec::from_iter(packages.iter().map(entry)).join(",\n");
    format!("{{\"lockfileVersion\": 3, \"packages\": {{\n{entries}\n}}}}")
}

#[track_caller]
fn warm_all(setup: &Setup, arguments: &[&str]) -> Value {
    let summary = warm_some(setup, arguments);
    assert_eq!(summary["complete"], true, "{summary:#}");
    summary
}

#[track_caller]
fn warm_some(setup: &Setup, arguments: &[&str]) -> Value {
    warm(setup, &[arguments, &["--config", "larder.toml"]].concat())
}

/// Serves a copy of the directory, offline and with every entry stale.
fn air_gapped(setup: &Setup, registry: &Registry) -> Larder {
    registry.origin.stop();
    setup.run(["purge", "--all", "--soft"]).assert_success();
    let there = Setup::new().config(std::fs::read_to_string(setup.path("larder.toml")).unwrap());
    run(Command::new("cp")
        .arg("-r")
        .args([setup.cache_dir(), there.cache_dir()]))
    .assert_success();
    there.flags(["--offline"]).start()
}

#[track_caller]
fn get_as(larder: &Larder, target: &str, accept: &str) -> Response {
    let response = larder.send(
        Request::get(target)
            .with("Accept", accept)
            .with("Accept-Encoding", "identity"),
    );
    response.assert_status(200);
    response
}

#[track_caller]
fn follow(larder: &Larder, link: &str) -> String {
    let target = link.strip_prefix(&larder.url("")).expect(link);
    larder.get(target).assert_status(200).text()
}

fn stored(setup: &Setup) -> String {
    setup.run(["ls"]).assert_success().stdout.clone()
}

#[test]
fn a_package_lock_makes_an_air_gapped_mirror() {
    let registry = Registry::start();
    registry.npm_package("left", &["1.0.0", "2.0.0", "3.0.0"], json!({}));
    registry.npm_package("@team/ui", &["1.0.0"], json!({}));
    let setup = registry.setup("npm");
    setup.write(
        "package-lock.json",
        package_lock(&[("left", "1.0.0"), ("left", "2.0.0"), ("@team/ui", "1.0.0")]),
    );
    let summary = warm_all(&setup, &["package-lock.json"]);
    assert_eq!(
        (&summary["packages"], &summary["stored"]),
        (&json!(3), &json!(7))
    );
    assert_eq!(registry.origin.total(), 7);
    assert_eq!(
        warm_all(&setup, &["package-lock.json", "--check"])["fresh"],
        7
    );

    let larder = air_gapped(&setup, &registry);
    for accept in [NPM, "application/json"] {
        for (name, spelled) in [
            ("left", "left"),
            ("@team/ui", "@team%2fui"),
            ("@team/ui", "@team%2Fui"),
        ] {
            let packument = get_as(&larder, &format!("/m/{spelled}"), accept).json();
            let link = packument["versions"]["1.0.0"]["dist"]["tarball"]
                .as_str()
                .unwrap();
            assert_eq!(follow(&larder, link), format!("{name} 1.0.0"));
        }
    }
    larder
        .get("/m/left/-/left-2.0.0.tgz")
        .assert_body("left 2.0.0");
    larder.get("/m/left/-/left-3.0.0.tgz").assert_status(504);
}

#[test]
fn a_file_with_the_wrong_hash_is_reported_by_line_and_dropped_whoever_stored_it() {
    let (registry, tarball) = (Registry::start(), "/left/-/left-1.0.0.tgz");
    registry.npm_package("left", &["1.0.0", "2.0.0"], json!({}));
    let larder = registry.setup("npm").start();
    larder.write(
        "package-lock.json",
        package_lock(&[("left", "2.0.0"), ("left", "1.0.0")]),
    );
    let expect_mismatch = |flags: &[&str]| {
        let summary = warm_some(&larder, &[&["package-lock.json"], flags].concat());
        let cause = format!(
            "hash mismatch: it has {}, and the lockfile says {}",
            integrity("forged"),
            integrity("left 1.0.0")
        );
        let problem = json!({"url": format!("/m{tarball}"), "label": "package-lock.json:3", "outcome": "failed", "cause": cause});
        assert_eq!(summary["problems"], json!([problem]));
    };
    registry.file(tarball, "forged");
    expect_mismatch(&[]);
    assert!(!stored(&larder).contains(tarball) && stored(&larder).contains("left-2.0.0.tgz"));

    larder
        .get_hit(&format!("/m{tarball}")[..])
        .assert_body("forged");
    registry.file(tarball, "left 1.0.0");
    expect_mismatch(&["--check"]);
    expect_mismatch(&[]);
    assert_eq!(warm_all(&larder, &["package-lock.json"])["stored"], 1);
    larder
        .get(&format!("/m{tarball}"))
        .assert_hit()
        .assert_body("left 1.0.0");
}

#[test]
fn what_no_mirror_serves_is_named_and_is_no_failure() {
    let registry = Registry::start();
    registry.npm_package("left", &["1.0.0", "2.0.0"], json!({}));
    let setup = registry.setup("npm");
    let others = r#""packages": {
        "node_modules/own": {"version": "1.0.0", "resolved": "https://me:secret@corp.example.org/own/-/own-1.0.0.tgz"},
        "node_modules/fork": {"version": "1.0.0", "resolved": "git+ssh://git.example.org/fork"},"#;
    let lock = package_lock(&[("left", "1.0.0"), ("left", "2.0.0")]);
    setup.write("package-lock.json", lock.replace("\"packages\": {", others));
    assert_eq!(
        warm_all(&setup, &["package-lock.json"])["left_out"],
        json!([
            "package-lock.json:3: fork is left out: it is from git",
            "package-lock.json:2: own is left out: it is from corp.example.org, which no mirror serves",
        ])
    );
    // Made through this mirror, it has no registry that would have to be taken for the default.
    let lock = package_lock(&[("left", "1.0.0"), ("own", "1.0.0")]);
    setup.write(
        "through.json",
        lock.replacen("https://npm.example.org", "http://old.test/m", 1),
    );
    assert_eq!(warm_all(&setup, &["through.json"])["left_out_count"], 1);
    assert!(!registry.was_asked_for("own"));
}

#[test]
fn a_mirror_is_chosen_by_the_lockfiles_registry_or_by_the_flag() {
    let (public, private) = (Registry::start(), Registry::start());
    public.npm_package("left", &["1.0.0"], json!({}));
    private.npm_package("own", &["1.0.0"], json!({}));
    let routes = [(&public, "public"), (&private, "private")];
    let routes = routes
        .map(|(it, name)| format!("{}name = '{name}'\n", it.route(&format!("/{name}/"), "npm")));
    let setup = Setup::new().config(routes.concat());
    setup.write("one.json", package_lock(&[("left", "1.0.0")]));
    let both = package_lock(&[("own", "1.0.0"), ("left", "1.0.0")]);
    setup.write(
        "both.json",
        both.replacen("https://npm.example.org", &private.origin.url(), 1),
    );
    setup.write("go.sum", GO_SUM);

    let refusal = |arguments: &[&str], cause| {
        setup
            .run([&["warm", "-c", "larder.toml"], arguments].concat())
            .assert_failure(cause);
    };
    refusal(&["one.json"], "choose one with --mirror: public, private");
    refusal(
        &["one.json", "--mirror", "other"],
        "this cache has public (npm), private (npm)",
    );
    refusal(&["go.sum"], "go.sum: there is no go mirror");
    refusal(
        &["one.json", "--via", &public.origin.url()],
        "--via takes only URLs",
    );
    assert_eq!(public.origin.total() + private.origin.total(), 0);

    warm_all(&setup, &["one.json", "--mirror", "public"]);
    warm_all(&setup, &["both.json"]);
    assert!(!public.was_asked_for("own") && !private.was_asked_for("left"));
}

#[test]
fn a_pnpm_lock_is_narrowed_by_platform_only_on_request() {
    let registry = Registry::start();
    let mut lock = "lockfileVersion: '9.0'\npackages:\n".to_owned();
    for os in ["linux", "darwin"] {
        registry.npm_package(os, &["1.0.0"], json!({"os": [os], "cpu": ["x64"]}));
        let hash = integrity(&format!("{os} 1.0.0"));
        lock += &format!("  {os}@1.0.0:\n    resolution: {{integrity: {hash}}}\n");
    }
    let setup = registry.setup("npm");
    setup.write("pnpm-lock.yaml", lock);
    warm_all(&setup, &["pnpm-lock.yaml", "--platform", "linux/amd64"]);
    assert!(
        registry.was_asked_for("linux-1.0.0.tgz") && !registry.was_asked_for("darwin-1.0.0.tgz")
    );
    assert_eq!(warm_all(&setup, &["pnpm-lock.yaml"])["stored"], 1);
}

#[test]
fn requirements_and_their_includes_make_an_air_gapped_mirror() {
    let registry = Registry::start();
    let (wheel, late) = (
        "my_pkg-1.0-py3-none-any.whl",
        "my_pkg-1.0-cp399-none-any.whl",
    );
    registry.python_project("my-pkg", &[wheel, late, "my_pkg-2.0-py3-none-any.whl"]);
    registry.file("/files/old-2.0.0.tar.gz", "old");
    let page = Reply::ok(
        "<a href='../files/old-2.0.0.tar.gz'>old</a> <a href='../files/old-2.0.1.tar.gz'>old</a>",
    );
    registry.put("/old/", page.with("Content-Type", "text/html"));
    let setup = registry.setup("pypi");
    let pin = format!(
        "My.Pkg[x]==1.0 ; os_name == 'posix' \\\r\n  --hash=sha256:{}\r\n",
        sha256(wheel)
    );
    setup.write(
        "requirements.txt",
        format!("\u{feff}-r more/base.txt\r\n{pin}"),
    );
    setup.write("more/base.txt", "old\n-c pins.txt\n-r ../requirements.txt");
    setup.write("more/pins.txt", "old==2.0\nunused<3");
    warm_all(&setup, &["requirements.txt"]);
    assert_eq!(registry.origin.count(&format!("/files/{late}")), 0);

    let larder = air_gapped(&setup, &registry);
    let page = get_as(&larder, "/m/my-pkg/", PIP).json();
    let link = page["files"][0]["url"].as_str().unwrap();
    assert_eq!(follow(&larder, link), wheel);
    assert_eq!(follow(&larder, &format!("{link}.metadata")), "Name: it");
    let page = get_as(&larder, "/m/old/", PIP).text();
    assert_eq!(
        follow(&larder, page.split(['"', '\'']).nth(1).unwrap()),
        "old"
    );
}

#[test]
fn bad_requirements_are_each_reported_and_the_rest_are_warmed() {
    let registry = Registry::start();
    registry.python_project("good", &["good-1.tar.gz"]);
    registry.python_project("replaced", &["replaced-1.tar.gz"]);
    let setup = registry.setup("pypi");
    let lines = format!(
        "good==1\nloose>=1\n-r gone.txt\ngood==2\nreplaced==1 --hash=sha256:{}",
        sha256("first")
    );
    setup.write("requirements.txt", lines);
    let output = setup.run(["warm", "requirements.txt", "-c", "larder.toml"]);
    output
        .assert_failure("requirements.txt:2: loose is not pinned")
        .assert_failure("requirements.txt:3: gone.txt: No such file")
        .assert_failure("/m/good/ (requirements.txt:4): the index has no version 2")
        .assert_failure("replaced-1.tar.gz (requirements.txt:5): hash mismatch");
    assert!(stored(&setup).contains("good-1.tar.gz") && !stored(&setup).contains("replaced-1"));
}

#[test]
fn a_uv_lock_stores_the_files_that_it_names() {
    let registry = Registry::start();
    let files = [
        "p-1-cp312-cp312-manylinux2014_x86_64.whl",
        "p-1-cp312-cp312-win_amd64.whl",
        "p-1-py3-none-any.whl",
    ];
    registry.python_project("p", &files);
    let wheel = |name| {
        format!(
            "{{ url = 'https://files.example.org/{name}', hash = 'sha256:{}' }}",
            sha256(name)
        )
    };
    let setup = registry.setup("pypi");
    let source = "source = { registry = 'https://pypi.example.org/simple' }";
    let wheels = [files[0], files[1]].map(wheel).join(", ");
    setup.write(
        "uv.lock",
        format!(
            "version = 1\n[[package]]\nname = 'p'\nversion = '1'\n{source}\nwheels = [{wheels}]"
        ),
    );
    let fetched = || files.map(|name| registry.origin.count(&format!("/files/{name}")));
    warm_all(&setup, &["uv.lock", "--platform", "linux/x86_64"]);
    assert_eq!(fetched(), [1, 0, 0]);
    warm_all(&setup, &["uv.lock"]);
    assert_eq!(fetched(), [1, 1, 0]);
}

#[test]
fn a_link_to_an_unlisted_host_is_not_fetched() {
    let (registry, files) = (Registry::start(), Registry::start());
    let link = format!("{}/left.tgz", files.origin.url());
    registry.json(
        "/left",
        json!({"versions": {"1.0.0": {"dist": {"tarball": link}}}}),
    );
    files.file("/left.tgz", "left 1.0.0");
    let setup = registry.setup("npm");
    setup.write("package-lock.json", package_lock(&[("left", "1.0.0")]));
    let cause = format!(
        "it links to {}, which is not among the route's file_hosts",
        files.origin.address()
    );
    assert_eq!(
        warm_some(&setup, &["package-lock.json"])["problems"][0]["cause"],
        cause
    );
    assert_eq!(files.origin.total(), 0);

    let hosts = format!("file_hosts = ['{}']", files.origin.address());
    let setup = setup.config(format!(
        "public_url = 'https://cache.example.org'\n{}{hosts}",
        registry.route("/m/", "npm")
    ));
    warm_all(&setup, &["package-lock.json"]);
    assert_eq!(files.origin.total(), 1);
}

#[test]
fn a_cargo_lock_makes_an_air_gapped_mirror() {
    let registry = Registry::start();
    registry.json(
        "/config.json",
        json!({"dl": format!("{}/crates", registry.origin.url())}),
    );
    let (crates, mut lock) = (
        [("a", "1/a"), ("abc", "3/a/abc"), ("Leafy", "le/af/leafy")],
        String::new(),
    );
    for (name, index) in crates {
        let line = json!({"name": name, "vers": "1.0.0", "cksum": sha256(name)});
        registry.file(&format!("/{index}"), format!("{{\"v\": 9}}\n{line}\n"));
        registry.file(&format!("/crates/{name}/1.0.0/download"), name);
        let source = "registry+https://git.example.org/crates.io-index";
        lock += &format!(
            "[[package]]\nname = '{name}'\nversion = '1.0.0'\nsource = '{source}'\nchecksum = '{}'\n",
            sha256(name)
        );
    }
    let setup = registry.setup("cargo");
    setup.write("Cargo.lock", lock);
    assert_eq!(warm_all(&setup, &["Cargo.lock"])["urls"], 7);

    let larder = air_gapped(&setup, &registry);
    let config = larder.get("/m/config.json").json();
    for (name, index) in crates {
        get_as(&larder, &format!("/m/{index}"), "text/plain");
        let link = config["dl"]
            .as_str()
            .unwrap()
            .replace("{crate}", name)
            .replace("{version}", "1.0.0");
        assert_eq!(
            follow(&larder, &link.replace("{sha256-checksum}", &sha256(name))),
            name
        );
    }
}

#[test]
fn a_go_sum_is_checked_by_directory_hash_and_makes_an_air_gapped_mirror() {
    let (registry, module) = (Registry::start(), "/example.org/%21team/leaf/@v");
    let files = [
        ("list", &b"v1.0.0\n"[..]),
        ("v1.0.0.info", b"{}"),
        ("v1.0.0.mod", GO_MOD.as_bytes()),
        ("v1.0.0.zip", MODULE_ZIP),
    ];
    registry.file(&format!("{module}/v1.0.0.mod"), "module other\n");
    registry.file(&format!("{module}/v1.0.0.zip"), &MODULE_ZIP[..50]);
    let setup = registry.setup("go");
    setup.write("go.sum", GO_SUM);
    setup
        .run(["warm", "go.sum", "-c", "larder.toml"])
        .assert_failure("v1.0.0.zip (go.sum:1): it is not a module's zip")
        .assert_failure("v1.0.0.mod (go.sum:2): hash mismatch");
    assert_eq!(stored(&setup), "");

    files
        .iter()
        .for_each(|(name, body)| registry.file(&format!("{module}/{name}"), body));
    assert_eq!(warm_all(&setup, &["go.sum"])["urls"], 4);
    let larder = air_gapped(&setup, &registry);
    for (name, body) in files {
        larder
            .get(&format!("/m{module}/{name}"))
            .assert_body(body.to_vec());
    }
}

/// Publishes `team/app:1.0` for three platforms, and gives the digest of its index.
fn publish_image(registry: &Registry) -> String {
    let blob = |bytes: String| {
        let digest = format!("sha256:{}", sha256(&bytes));
        registry.file(&format!("/v2/team/app/blobs/{digest}"), bytes);
        json!({"digest": digest})
    };
    let manifest = |kind: &str, body: Value, tag: Option<&str>| {
        let digest = format!("sha256:{}", sha256(body.to_string()));
        let reply = Reply::ok(body.to_string())
            .with(
                "Content-Type",
                format!("application/vnd.oci.image.{kind}.v1+json"),
            )
            .with("Docker-Content-Digest", &digest);
        for name in tag.into_iter().chain([&digest[..]]) {
            registry.put(&format!("/v2/team/app/manifests/{name}"), reply.clone());
        }
        digest
    };
    let image = |processor| {
        let layers = [blob("base".to_owned()), blob(format!("layer {processor}"))];
        let body = json!({"config": blob(format!("config {processor}")), "layers": layers});
        json!({"digest": manifest("manifest", body, None), "platform": {"os": "linux", "architecture": processor}})
    };
    manifest(
        "index",
        json!({"manifests": (["amd64", "arm64", "s390x"].map(image))}),
        Some("1.0"),
    )
}

#[test]
fn an_image_is_stored_for_one_platform_under_its_tag() {
    let registry = Registry::start();
    let digest = publish_image(&registry);
    let setup = Setup::new().config(registry.route("/", "oci"));
    setup
        .run([
            "warm",
            "oci://team/app:1.0",
            "--platform",
            "windows/amd64",
            "-c",
            "larder.toml",
        ])
        .assert_failure("--platform may be linux/amd64, linux/arm64, linux/s390x");
    assert_eq!(warm_all(&setup, &["oci://team/app:1.0"])["urls"], 6);
    assert!(!registry.was_asked_for(&sha256("layer s390x")));
    warm_all(
        &setup,
        &[
            &format!("oci://team/app@{digest}"),
            "--platform",
            "linux/s390x",
        ],
    );

    let larder = air_gapped(&setup, &registry);
    let read = |kind: &str, name: &Value| {
        get_as(
            &larder,
            &format!("/v2/team/app/{kind}/{}", name.as_str().unwrap()),
            "*/*",
        )
    };
    let image = read(
        "manifests",
        &read("manifests", &json!("1.0")).json()["manifests"][2]["digest"],
    )
    .json();
    read("blobs", &image["config"]["digest"]).assert_body("config s390x");
    read("blobs", &image["layers"][0]["digest"]).assert_body("base");
    read("blobs", &image["layers"][1]["digest"]).assert_body("layer s390x");
}

#[test]
fn an_images_name_chooses_among_registries() {
    let (first, second) = (Registry::start(), Registry::start());
    publish_image(&second);
    let by_host = second.route("/", "oci") + "host = 'registry.example.org'\n";
    let setup = Setup::new().config(
        [
            first.route("/v2/one/", "oci"),
            second.route("/v2/two/", "oci"),
            by_host,
        ]
        .concat(),
    );
    let refusal = |name, cause| {
        _ = setup
            .run(["warm", name, "-c", "larder.toml"])
            .assert_failure(cause)
    };
    refusal("oci://team/app:1.0", "choose one with --mirror");
    refusal(
        "oci://other.example.org/team/app:1.0",
        "no mirror has other.example.org",
    );
    for name in [
        "oci://two/team/app:1.0",
        "oci://registry.example.org/team/app:1.0",
    ] {
        assert_eq!(warm_all(&setup, &[name, "--platform", "all"])["urls"], 12);
    }
    assert_eq!(first.origin.total(), 0);
}

#[test]
fn a_model_or_data_set_is_stored_with_all_that_its_client_asks() {
    for (api, repository) in [
        ("models/team/net", "team/net"),
        ("datasets/team/net", "datasets/team/net"),
    ] {
        let (hub, commit) = (Registry::start(), "c0ffee".repeat(7)[..40].to_owned());
        let info = json!({"sha": commit, "siblings": [{"rfilename": "config.json"}]});
        hub.json(&format!("/api/{api}/revision/main"), info.clone());
        let listing = format!("/api/{api}/tree/{commit}?recursive=true&expand=false");
        let next = format!("<{}{listing}&cursor=2>; rel=\"next\"", hub.origin.url());
        hub.put(
            &listing,
            Reply::ok(r#"[{"type": "directory", "path": "a b"}]"#).with("Link", next),
        );
        hub.json(
            &format!("{listing}&cursor=2"),
            json!([{"type": "file", "path": "a b/net+1.bin"}]),
        );
        let paths = |name| {
            ["main", &commit].map(|revision| format!("/{repository}/resolve/{revision}/{name}"))
        };
        let names = ["config.json", "a%20b/net%2B1.bin"];
        for name in names {
            let reply = Reply::ok(name)
                .with("X-Repo-Commit", &commit)
                .with("ETag", "\"1\"");
            paths(name)
                .iter()
                .for_each(|path| hub.put(path, reply.clone()));
        }
        let setup = hub.setup("huggingface");
        warm_all(&setup, &[&format!("hf://{repository}@main")]);

        let larder = air_gapped(&setup, &hub);
        assert_eq!(
            larder.get(&format!("/m/api/{api}/revision/main")).json(),
            info
        );
        larder
            .get(&format!("/m{listing}&cursor=2"))
            .assert_status(200);
        for (name, path) in names
            .into_iter()
            .flat_map(|name| paths(name).map(|path| (name, format!("/m{path}"))))
        {
            let head = larder.send(Request::new("HEAD", &path));
            assert_eq!(
                head.assert_status(200).header("X-Repo-Commit"),
                Some(&commit[..])
            );
            larder.get(&path).assert_body(name);
        }
    }
}

#[test]
fn the_api_takes_packages_and_reports_a_bad_one() {
    let registry = Registry::start();
    registry.npm_package("left", &["1.0.0"], json!({}));
    let larder = Setup::new()
        .config(registry.route("/m/", "npm") + "name = 'npm'")
        .start();
    let line = |mirror, name| {
        json!({"mirror": mirror, "form": "npm", "name": name, "version": "1.0.0"}).to_string()
    };
    let lines = [
        line("npm", "left"),
        line("other", "left"),
        line("npm", "../left"),
        "{".to_owned(),
    ];
    let answer = larder
        .admin_with_token(Request::new("POST", "/warm").with_body(lines.join("\n")))
        .text();
    let done: Value = serde_json::from_str(answer.lines().last().unwrap()).unwrap();
    assert_eq!(
        (&done["stored"], &done["failed"]),
        (&json!(3), &json!(3)),
        "{answer}"
    );
}

#[test]
fn verify_finds_a_body_that_came_in_ranges_and_lacks_the_digest_in_its_url() {
    let large = vec![7; 8 * MIB as usize];
    let blob = |bytes: &[u8]| format!("/v2/app/blobs/sha256:{}", sha256(bytes));
    let [small, sound, forged, part, head] = [&b"small"[..], &large, b"a", b"b", b"c"].map(blob);
    let registry = Registry::start();
    registry.origin.switch_to(move |request| {
        let body = if request.target.ends_with(&sha256("small")) {
            b"small".to_vec()
        } else {
            large.clone()
        };
        Reply::ok(body).with("ETag", "\"1\"").honouring(request)
    });
    let mut larder = Setup::new().config(registry.route("/", "oci")).start();
    larder.get_hit(&small[..]);
    larder.get_hit(&sound[..]);
    larder.get_hit(Request::new("HEAD", &head));
    let half = |target, start: u64| {
        Request::get(target).with("Range", format!("bytes={start}-{}", start + 4 * MIB - 1))
    };
    larder.get_hit(half(&part, 0));
    larder.get_hit(half(&forged, 0));
    // The daemon would check it at the next request.
    larder.send(half(&forged, 4 * MIB)).assert_status(206);
    let report = eventually("the last range to be stored", || {
        Some(larder.run(["verify", "--json"]).json()).filter(|report| report["damaged"] != 0)
    });
    assert_eq!(
        (&report["objects"], &report["damaged"]),
        (&json!(5), &json!(1))
    );
    assert_eq!(report["damage"][0]["url"], forged);
    assert_eq!(
        report["damage"][0]["cause"],
        "the body does not have the digest that its URL names"
    );

    larder.stop();
    larder.run(["verify", "--repair"]).assert_success();
    assert_eq!(
        larder.run(["verify", "--json"]).assert_success().json()["objects"],
        4
    );
}
