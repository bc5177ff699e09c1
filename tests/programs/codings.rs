//! Chromium and curl decode what `compress` sends to the origin's bytes.

use std::process::Command;

use sha2::{Digest, Sha256};

use crate::browser::Browser;
use crate::support::*;

const CODINGS: [&str; 3] = ["zstd", "br", "gzip"];
/// One fits its record, and one needs many of an encoder's blocks and a body file.
const LINES: [usize; 2] = [100, 60_000];

fn text(lines: usize) -> String {
    let mut random = fastrand::Rng::with_seed(lines as u64);
    (0..lines)
        .map(|line| format!(".größe-{line} {{ width: {}px }}\n", random.u64(..)))
        .collect()
}

/// Serves `/LINES`, and an empty page at `/`.
fn site() -> (Origin, Larder) {
    let origin = Origin::start(|request| match request.path()[1..].parse() {
        Ok(lines) => Reply::fresh(text(lines)).with("Content-Type", "text/css"),
        Err(_) => Reply::fresh("<p>ready").with("Content-Type", "text/html"),
    });
    let larder = Setup::new()
        .route(
            &origin.url(),
            "compress = true\nignore_client_no_cache = true",
        )
        .start();
    (origin, larder)
}

#[test]
fn curl_decodes_each_coding() {
    let (origin, larder) = site();
    for (coding, lines) in CODINGS
        .into_iter()
        .flat_map(|it| LINES.map(|lines| (it, lines)))
    {
        // As it is made, and as it is stored.
        for _ in 0..2 {
            let mut curl = Command::new("curl");
            curl.args(["-sSf", "--noproxy", "*", "--compressed", "-o"])
                .arg(larder.path("out"));
            curl.args(["-H", &format!("Accept-Encoding: {coding}")]);
            curl.args(["-w", "%header{content-encoding} %{size_download}"]);
            let said = run(curl.arg(larder.url(&format!("/{lines}"))))
                .assert_success()
                .stdout
                .clone();
            let (sent_as, length) = said.split_once(' ').unwrap();
            assert_eq!(sent_as, coding);
            assert!(length.parse::<usize>().unwrap() < text(lines).len() / 2);
            assert!(std::fs::read(larder.path("out")).unwrap() == text(lines).as_bytes());
        }
    }
    assert_eq!(origin.total(), LINES.len());
}

#[test]
fn chromium_decodes_each_coding() {
    let (origin, larder) = site();
    let mut browser = Browser::start();
    browser.open(&larder.url("/"));
    browser.await_text("p", "ready");
    for coding in CODINGS {
        let headers = serde_json::json!({ "headers": { "Accept-Encoding": coding } });
        browser.call("Network.setExtraHTTPHeaders", headers);
        browser.call(
            "Network.setCacheDisabled",
            serde_json::json!({ "cacheDisabled": true }),
        );
        for lines in LINES.into_iter().chain(LINES) {
            let script = format!(
                "fetch('/{lines}').then(async (response) => {{
                    const digest = await crypto.subtle.digest('SHA-256', await response.arrayBuffer());
                    return [response.headers.get('content-encoding'), [...new Uint8Array(digest)]];
                }})"
            );
            let call = serde_json::json!({ "expression": script, "awaitPromise": true, "returnByValue": true });
            let seen = browser.call("Runtime.evaluate", call);
            let expected = serde_json::json!([coding, Sha256::digest(text(lines)).to_vec()]);
            assert_eq!(seen["result"]["value"], expected, "{lines} lines: {seen}");
        }
    }
    assert_eq!(origin.count("/100"), 1);
}
