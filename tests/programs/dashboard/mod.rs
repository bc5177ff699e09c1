//! The dashboard in a real browser.

mod faults;
mod figures;
mod tools;

use std::ops::{Deref, DerefMut};

use serde_json::json;

use crate::browser::{Browser, Screen};
use crate::support::*;

/// The page of one daemon. No script may throw while it is open.
struct Page {
    browser: Browser,
    url: String,
}

impl Page {
    fn with_token(larder: &Larder) -> Page {
        Page::at(larder, &format!("#token={}", larder.token()))
    }

    fn at(larder: &Larder, fragment: &str) -> Page {
        Page {
            browser: Browser::start(),
            url: format!("http://{}/{fragment}", larder.admin_address),
        }
    }

    /// Loads the page afresh at each width, where nothing may stick out once `check` is done.
    fn on_each_screen(&mut self, mut check: impl FnMut(&mut Browser, Screen)) {
        for screen in [Screen::Desktop, Screen::Phone] {
            let browser = &mut self.browser;
            browser.open("about:blank");
            browser.set_screen(screen);
            browser.open(&self.url);
            browser.await_text("#state", "live");
            check(browser, screen);
            let width = browser.evaluate("document.documentElement.scrollWidth");
            assert!(
                width.as_u64().unwrap() <= screen as u64,
                "{width} on {screen:?}"
            );
            let thrown =
                (browser.events.iter()).find(|it| it["method"] == "Runtime.exceptionThrown");
            assert_eq!(thrown, None);
        }
    }

    /// Each text is seen in its element, at both widths.
    fn shows(&mut self, texts: &[(&str, &str)]) {
        self.on_each_screen(|page, _| {
            for (selector, text) in texts {
                page.await_text(selector, text);
            }
        });
    }
}

impl Deref for Page {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.browser
    }
}

impl DerefMut for Page {
    fn deref_mut(&mut self) -> &mut Browser {
        &mut self.browser
    }
}

/// What `larder stats` prints, with single spaces.
fn stats(larder: &Larder, flags: &[&str]) -> String {
    let output = larder.run(["stats"].iter().chain(flags));
    Vec::from_iter(output.assert_success().stdout.split_whitespace()).join(" ")
}

#[track_caller]
fn assert_stats_say(larder: &Larder, texts: &[&str]) {
    let stats = stats(larder, &[]);
    for text in texts {
        assert!(stats.contains(text), "no {text:?} in {stats}");
    }
}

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
    browser.await_text("#request-chart .legend", "hits");
    let headings = browser
        .evaluate("[...document.querySelectorAll('h2')].map((it) => it.firstChild.data.trim())");
    let questions = [
        "Is anything wrong?",
        "Is the cache earning its keep?",
        "What should I change?",
    ];
    assert_eq!(headings.as_array().unwrap()[..3], questions);
    assert_eq!(browser.text("#verdict"), "Nothing is wrong now.");
    assert!(larder.admin("/assets/uplot/LICENSE").text().contains("MIT"));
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
    browser.preload(&source);
    browser.open(&format!("http://{}/", larder.admin_address));
    for panel in ["#misses", "#advice"] {
        browser.await_text(panel, markup);
    }
    assert_eq!(
        browser.evaluate("document.querySelectorAll('.planted').length"),
        0
    );
}
