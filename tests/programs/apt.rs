//! `apt-get` through the apt recipe, on archives that Debian's own tools have made.
//! All of apt's state is in the test's directory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::support::*;

const PACKAGE: &str = "sample_1.0~rc1+b1_all.deb";
const PACKAGES: &str = "debian/dists/stable/main/binary-all/Packages";

/// Makes `debian/`, a repository of one package that is large enough for a file of its own.
fn build_repository(setup: &Setup) {
    let control = "Package: sample\nVersion: 1.0~rc1+b1\nArchitecture: all\nMaintainer: none\nDescription: sample\n";
    setup.write("package/DEBIAN/control", control);
    setup.write(
        "package/usr/share/sample/data",
        Pattern::new("data", 1, MIB).to_vec(),
    );
    fs::create_dir_all(setup.path("debian/pool/main")).unwrap();
    let in_repository = |program: &str, arguments: &[&str]| {
        let output = run(Command::new(program)
            .args(arguments)
            .current_dir(setup.path("debian")));
        output.assert_success().stdout.clone()
    };
    in_repository(
        "dpkg-deb",
        &[
            "-Znone",
            "--nocheck",
            "--build",
            "../package",
            &format!("pool/main/{PACKAGE}"),
        ],
    );
    setup.write(
        PACKAGES,
        in_repository("apt-ftparchive", &["packages", "pool"]),
    );
    let suite = [
        "-o",
        "APT::FTPArchive::Release::Suite=stable",
        "release",
        "dists/stable",
    ];
    setup.write(
        "debian/dists/stable/Release",
        in_repository("apt-ftparchive", &suite),
    );
}

/// Like most mirrors, it gives a date and no lifetime.
fn mirror(root: &Path) -> Origin {
    let root = root.to_owned();
    Origin::start(files(root, Duration::from_secs(600)))
}

fn files(root: PathBuf, age: Duration) -> impl Fn(&Request) -> Reply {
    let modified = httpdate::fmt_http_date(SystemTime::now() - age);
    move |request| {
        let path = percent_encoding::percent_decode_str(&request.path()[1..]).decode_utf8_lossy();
        match fs::read(root.join(&*path)) {
            Ok(bytes) => Reply::ok(bytes)
                .with("Last-Modified", &modified)
                .honouring(request),
            Err(_) => Reply::status(404),
        }
    }
}

/// Updates and downloads as a new machine would, and gives the package.
fn fetch_as(machine: &str, larder: &Larder) -> Vec<u8> {
    fetch_from("stable main", PACKAGE, machine, larder)
}

/// `suite` follows the URL in `sources.list`. A machine keeps its lists from one call to the next.
fn fetch_from(suite: &str, package: &str, machine: &str, larder: &Larder) -> Vec<u8> {
    let root = larder.path(machine);
    for directory in [
        "etc/apt/apt.conf.d",
        "etc/apt/preferences.d",
        "var/lib/apt/lists/partial",
        "var/cache/apt/archives/partial",
    ] {
        fs::create_dir_all(root.join(directory)).unwrap();
    }
    let source = format!(
        "deb [trusted=yes arch=all] {} {suite}\n",
        larder.url("/debian")
    );
    fs::write(root.join("etc/apt/sources.list"), source).unwrap();
    fs::write(root.join("status"), "").unwrap();
    let settings = format!(
        "Dir \"{0}/\"; Dir::State::status \"{0}/status\"; APT::Sandbox::User \"root\";
         Acquire::http::Proxy \"DIRECT\"; Acquire::Retries \"0\"; APT::Update::Error-Mode \"any\";\n",
        root.display()
    );
    fs::write(root.join("apt.conf"), settings).unwrap();
    for arguments in [&["update"][..], &["download", "sample"]] {
        run(Command::new("apt-get")
            .args(arguments)
            .env("APT_CONFIG", root.join("apt.conf"))
            .current_dir(&root))
        .assert_success();
    }
    fs::read(root.join(package)).unwrap()
}

#[test]
fn apt_updates_and_downloads_through_the_cache_also_with_the_mirror_stopped() {
    let setup = Setup::new();
    build_repository(&setup);
    let package = fs::read(setup.path(&format!("debian/pool/main/{PACKAGE}"))).unwrap();
    let origin = mirror(&setup.path(""));
    let mut larder = setup
        .config(recipe(
            "apt",
            &[("http://mirror.example.org", &origin.url())],
        ))
        .start();

    assert!(fetch_as("first", &larder) == package);
    assert!(fetch_as("second", &larder) == package);
    assert_eq!(
        origin
            .requests()
            .iter()
            .filter(|request| request.target.ends_with(".deb"))
            .count(),
        1
    );

    origin.stop();
    larder.restart();
    let absent = "/debian/dists/stable/InRelease";
    wait_until("the stored 404 to go stale", || {
        larder
            .get(absent)
            .cache_status("ttl")
            .is_none_or(|ttl| ttl.starts_with('-'))
    });
    assert!(fetch_as("third", &larder) == package);
}

/// Makes `debian/` a flat repository of this one version, and gives the package's name.
fn publish_flat(setup: &Setup, version: u32) -> String {
    let control = format!(
        "Package: sample\nVersion: {version}\nArchitecture: all\nMaintainer: none\nDescription: sample\n"
    );
    setup.write("package/DEBIAN/control", control);
    let _ = fs::remove_dir_all(setup.path("debian"));
    fs::create_dir(setup.path("debian")).unwrap();
    let package = format!("sample_{version}_all.deb");
    let script = format!(
        "dpkg-deb --nocheck --build ../package {package} && apt-ftparchive packages . > Packages \
         && apt-ftparchive release . > ../Release && mv ../Release ."
    );
    run(Command::new("sh")
        .args(["-c", &script])
        .current_dir(setup.path("debian")))
    .assert_success();
    package
}

#[test]
fn apt_follows_the_update_of_a_flat_repository() {
    const DAY: Duration = Duration::from_secs(86400);
    let setup = Setup::new();
    let origin = mirror(&setup.path(""));
    let config = recipe("apt", &[("http://mirror.example.org", &origin.url())]);
    let larder = setup.config(config).start();

    for version in 1..=2 {
        let package = publish_flat(&larder, version);
        // Old enough for a guessed lifetime to outlast the test.
        origin.switch_to(files(larder.path(""), DAY * (10 - version)));
        let published = fs::read(larder.path(&format!("debian/{package}"))).unwrap();
        for machine in ["regular", &format!("new{version}")] {
            assert!(fetch_from("./", &package, machine, &larder) == published);
        }
    }
    assert!(origin.count("/debian/./Release") >= 4);
}
