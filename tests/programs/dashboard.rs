//! The dashboard in a real browser.

use serde_json::json;

use crate::browser::Browser;
use crate::support::*;

#[test]
fn the_dashboard_shows_the_cache_at_work_and_says_when_it_is_gone() {
    let (origin, admin) = (mixed_origin(), Port::reserve());
    let mut larder = Setup::new()
        .origin(&origin)
        .flags(["--admin", &admin.address().to_string()])
        .start();
    larder.serve_mixed_traffic();
    wait_until("a step of history", || {
        larder.admin("/history").json()[0].is_object()
    });
    let mut browser = Browser::start();

    // Without the token: totals, history from before the page opened, and no URL.
    browser.open(&admin.url());
    browser.await_text("#hit-ratio", "60.0%");
    browser.await_text("#byte-hit-ratio", "50.0%");
    browser.await_text("#saved", "60 KiB");
    browser.await_text("#advice", "strip_cookies");
    browser.await_text("#locked", "larder stats");
    assert_eq!(
        browser.evaluate("document.querySelectorAll('#ratio-chart .line').length > 0"),
        true
    );
    assert!(!browser.text("body").contains("/account"));

    // With the link that `stats` prints in a terminal: URLs, as text.
    browser.open(&format!(
        "http://{}/#token={}",
        larder.admin_address,
        larder.token()
    ));
    browser.await_text("#misses", "/account/*/");
    browser.await_text("#misses", ODD_PREFIX);
    assert_eq!(browser.evaluate("location.hash"), "");
    assert_eq!(browser.text("#locked"), "");

    let backgrounds = ["light", "dark"].map(|scheme| {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    let phone = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true });
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    assert_eq!(
        browser.evaluate("document.documentElement.scrollWidth"),
        360
    );

    for event in &browser.events {
        let (method, details) = (event["method"].as_str().unwrap(), &event["params"]);
        assert!(
            method != "Runtime.exceptionThrown" && details["entry"]["level"] != "error",
            "{event}"
        );
        let url = details["request"]["url"].as_str();
        assert!(
            url.is_none_or(|url| url.starts_with(&admin.url())),
            "{event}"
        );
    }

    larder.kill();
    browser.await_text("#gone", "not answering");
    // The new daemon refuses the old token, and the page falls back to the totals.
    larder.restart();
    browser.await_text("#locked", "larder stats");
    browser.await_text("#advice", "No requests yet");
    assert_eq!(browser.text("#gone"), "");
}

/// hyper refuses `<` in a path, so the page is handed one directly.
#[test]
fn markup_in_a_url_stays_text() {
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    larder.serve_mixed_traffic();
    let markup = "<img src=x class=planted>";
    let mut stats = larder.admin_with_token("/stats").text();
    for name in ["/account/", "default"] {
        stats = stats.replace(name, markup);
    }
    let mut browser = Browser::start();
    let source =
        format!("fetch = async (target) => Response.json(target === 'stats' ? {stats} : [])");
    browser.call("Page.enable", json!({}));
    browser.call(
        "Page.addScriptToEvaluateOnNewDocument",
        json!({ "source": source }),
    );
    browser.open(&format!("http://{}/", larder.admin_address));
    for panel in ["#misses", "#advice"] {
        browser.await_text(panel, markup);
    }
    assert_eq!(
        browser.evaluate("document.querySelectorAll('.planted').length"),
        0
    );
}
