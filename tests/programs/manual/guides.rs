//! Each guide is followed from top to bottom, and every command must print what the guide shows.

use std::process::Command;

use super::terminal::Terminal;
use crate::bucket::Bucket;
use crate::support::*;

/// The guides that have a test here. Any other page's blocks are tried on the common stage.
pub const FOLLOWED: [&str; 5] = ["site", "bucket", "mirror", "warming", "watching"];

#[test]
fn a_site_is_cached() {
    Terminal::new([]).follow("site");
}

#[test]
fn a_cache_is_warmed() {
    Terminal::new([]).follow("warming");
}

#[test]
fn a_cache_is_watched() {
    Terminal::new([]).follow("watching");
}

#[test]
fn a_bucket_is_cached() {
    let bucket = Bucket::start();
    for (path, size) in [("/logo.png", 4096), ("/video/talk.mp4", 12 * MIB)] {
        let body = Pattern::new(path, 1, size).to_vec();
        wait_until(path, || bucket.try_put(path, &body));
    }
    Terminal::new([
        ("https://s3.example.com/example-bucket", bucket.url.clone()),
        ("YOUR_KEY_ID", "access".to_owned()),
        ("YOUR_SECRET", "secret".to_owned()),
    ])
    .follow("bucket");
}

#[test]
fn an_index_is_mirrored() {
    const WHEEL: &str = "six-1.17.0-py2.py3-none-any.whl";
    let files = Origin::always(Reply::ok(empty_wheel("six", "1.17.0")));
    let page = format!("<a href=\"{}/packages/{WHEEL}\">{WHEEL}</a>", files.url());
    let index = Origin::start(move |request| match request.path() {
        "/simple/six/" => Reply::ok(page.clone()).with("Content-Type", "text/html"),
        _ => Reply::status(404),
    });
    Terminal::new([
        ("https://pypi.example.org", index.url()),
        ("files.example.org", files.address().to_string()),
    ])
    .follow("mirror");
    // Once by pip itself, and once by larder.
    assert_eq!(files.count(&format!("/packages/{WHEEL}")), 2);
}

fn empty_wheel(name: &str, version: &str) -> Vec<u8> {
    let (setup, directory) = (Setup::new(), format!("{name}-{version}.dist-info"));
    setup.write(
        &format!("{directory}/METADATA"),
        format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"),
    );
    setup.write(&format!("{directory}/WHEEL"), "Wheel-Version: 1.0\n");
    run(Command::new("python3")
        .args(["-m", "zipfile", "--create", "wheel", &directory])
        .current_dir(setup.path("")))
    .assert_success();
    std::fs::read(setup.path("wheel")).unwrap()
}
