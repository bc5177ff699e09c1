//! Is the cache earning its keep, and what should change?

use std::time::Duration;

use super::*;

/// The page reads `/history` as this script leaves the list `points`.
fn edit_history(page: &mut Page, script: &str) {
    page.preload(&format!(
        "const real = fetch; fetch = async (target, request) => {{
            if (!target.startsWith('history')) {{
                const stats = await (await real(target, request)).json();
                stats.snapshot.start_time = 0;
                return Response.json(stats);
            }}
            const points = {script};
            window.polls = (window.polls ?? 0) + 1;
            return Response.json(points.filter((it) => it.time > Number(target.split('=')[1])));
        }}"
    ));
}

#[test]
fn an_hours_chart_keeps_its_peak_and_reads_it_out_by_pointer_tap_and_key() {
    const START: u64 = 1_800_000_000_000;
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    let mut page = Page::at(&larder, "");
    // Nobody waits an hour: 2 requests a second, with 102 for ten seconds, and a new point each poll.
    let hour = format!(
        "Array.from({{ length: 700 + (window.polls ?? 0) }}, (_, step) => ({{
            time: {START} + step * 5000, seconds: 5, requests: step === 350 || step === 351 ? 510 : 10,
            hit_ratio: null, byte_hit_ratio: null, first_byte_p50: null, first_byte_p99: null }}))"
    );
    edit_history(&mut page, &hour);
    let clock = format!("new Date({START} + 350 * 5000).toTimeString().slice(0, 8)");
    let clock = page.evaluate(&clock).as_str().unwrap().to_owned();
    let (chart, peak) = ("#request-chart .chart", format!("{clock}, all 102,"));
    let readout = |page: &mut Browser| {
        let spoken = page.evaluate(&format!("document.querySelector('{chart}').ariaValueText"));
        spoken.as_str().unwrap().to_owned()
    };
    page.on_each_screen(|page, _| {
        page.await_text("#request-chart .peak", &format!("Peak 102 at {clock}"));
        // The axis ends at 200, so only the peak's line can be drawn in the band above 80.
        let band = "{ const canvas = document.querySelector('#request-chart canvas');
            const row = canvas.getContext('2d').getImageData(75, 63, canvas.width - 75, 1).data;
            row.some((it) => it > 0) }";
        wait_until("the peak to be drawn", || page.evaluate(band) == true);

        page.tab_to(chart);
        page.press("Enter");
        assert!(readout(page).starts_with(&peak));
        page.press("ArrowLeft");
        assert!(readout(page).contains("all 2,"));
        page.press("End");

        let polls = |page: &mut Browser| page.evaluate("polls").as_u64().unwrap();
        let share = 350.0 / (698 + polls(page)) as f64;
        page.point_at("#request-chart .u-over", share);
        page.await_text("#request-chart .legend", "all 102");
        let before = polls(page);
        wait_until("a redraw", || polls(page) > before + 1);
        assert!(readout(page).starts_with(&peak));
        assert!(page.text("#request-chart .legend").contains(&clock));
    });
}

#[test]
fn misses_can_be_ranked_by_requests_and_a_cut_list_says_so() {
    let origin = Origin::start(|request| match request.path().starts_with("/account/") {
        true => Reply::fresh("mine").with("Set-Cookie", "a=b"),
        false => Reply::fresh(Pattern::new(request.path(), 1, MIB)),
    });
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    ('a'..='k').for_each(|name| drop(client.send(format!("/{name}/file"))));
    (0..300).for_each(|_| drop(client.send("/account/me")));
    larder.await_requests(311);
    Page::with_token(&larder).on_each_screen(|page, screen| {
        page.await_text("#misses", "8 of 12");
        assert!(!page.text("#misses").contains("/account/"));
        page.activate("#misses [data-action=rows]");
        page.await_text("#misses tbody tr:last-child", "/account/");
        if screen == Screen::Phone {
            page.activate("#by-requests");
        } else {
            page.tab_to("#ranking input");
            page.press("ArrowRight");
        }
        page.await_text("#misses tbody tr", "/account/");
    });
    assert_stats_say(&larder, &["MISSES BY BYTES (10 of 12)"]);
    assert!(stats(&larder, &["--by", "requests"]).contains("FROM ORIGIN /account/ set_cookie 300"));
}

#[test]
fn misses_and_fills_show_the_clients_url_which_explain_takes() {
    let origin = Origin::start(|request| match request.path().ends_with("film") {
        true => Reply::fresh(Pattern::new("film", 1, MIB)).stall_at(300 * KIB),
        false => Reply::fresh("hello"),
    });
    let origin_url = origin.url();
    let config = format!(
        "[[route]]\nname = 'rewritten'\npath = '/dl/'\nrewrite = '/inner/files/'\norigin = '{origin_url}'\n\
         [[route]]\nname = 'under'\npath = '/docs/'\norigin = '{origin_url}/inner/bucket'\n\
         [[route]]\nname = 'named'\nhost = '*.a.test'\norigin = '{origin_url}'\n\
         [[route]]\nname = 'preserved'\nhost = 'b.test'\npreserve_host = true\norigin = '{origin_url}'\n"
    );
    let larder = Setup::new().config(config).start();
    let urls = [
        "/dl/v1/a",
        "/docs/en/a",
        "http://www.a.test/x/a",
        "http://b.test/y/a",
    ];
    larder.get_hit(urls[0]);
    larder.get_hit(urls[1]);
    larder.get_hit(Request::get("/x/a").with("Host", "www.a.test"));
    larder.get_hit(Request::get("/y/a").with("Host", "b.test"));
    let mut client = larder.connect();
    client.begin("/dl/film");
    Page::with_token(&larder).on_each_screen(|page, _| {
        page.await_text("#fills", "/dl/film");
        assert!(
            !page
                .text("main")
                .replace(&origin_url, "")
                .contains("/inner/files")
        );
        for (url, route) in urls
            .iter()
            .zip(["rewritten", "under", "named", "preserved"])
        {
            page.activate(&format!("#misses [data-value='{url}']"));
            page.await_text("#explain-result", route);
            page.await_text("#explain-result", "The copy is fresh.");
        }
    });
    assert_stats_say(
        &larder,
        &["/dl/v1/ (rewritten)", "http://b.test/y/ (preserved)"],
    );
}

#[test]
fn a_slow_hits_bytes_count_as_they_are_sent() {
    let body = Pattern::new("film", 1, 20 * MIB);
    let origin = Origin::always(Reply::fresh(body));
    let larder = Larder::start(&origin);
    larder.get("/film");
    wait_until("it to be stored", || {
        larder.metric("larder_store_objects", &[]) == 1.0
    });
    let mut client = larder.connect();
    client.begin("/film").assert_hit();
    let has_part = |figures: &serde_json::Value| {
        (1..20 * MIB).contains(&figures["cache_bytes"].as_u64().unwrap())
    };
    wait_until("the chart to have a part of it", || {
        larder
            .admin("/history")
            .json()
            .as_array()
            .unwrap()
            .iter()
            .any(has_part)
    });
    Page::at(&larder, "").on_each_screen(|page, _| {
        page.await_text("#hit-ratio", "0 of 1 requests");
        let saved = page.text("#saved strong");
        assert!(saved.ends_with("iB") && saved != "20 MiB", "{saved}");
    });
    client.expect_rest(body);
    larder.await_bytes_sent(40 * MIB);
    assert_stats_say(&larder, &["Saved 20.0 MiB"]);
}

#[test]
fn a_panel_updates_around_a_selection_and_the_focus_and_says_when_it_is_paused() {
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    let mut requests = 0;
    Page::with_token(&larder).on_each_screen(|page, _| {
        let mut miss = |page: &mut Browser| {
            larder.get("/account/a");
            requests += 1;
            page.await_text("#misses td:nth-child(2)", &requests.to_string());
        };
        miss(page);
        page.tab_to("#misses button");
        page.evaluate("getSelection().selectAllChildren(document.querySelector('#misses b'))");
        miss(page);
        assert_eq!(page.evaluate("String(getSelection())"), "set_cookie");
        assert!(page.has_focus("#misses button"));
        page.activate("#pause");
        page.await_text("#state", "paused at");
        page.activate("#pause");
        miss(page);
        assert_eq!(page.text("#state"), "live");
    });
}

#[test]
fn a_first_byte_past_the_histogram_is_not_given_as_its_last_bound() {
    let origin = Origin::start(|_| {
        std::thread::sleep(Duration::from_secs(11));
        Reply::fresh("late")
    });
    let larder = Larder::start(&origin);
    larder.get("/a");
    let places = ["#latency strong", "#latency p", "#latency-chart .peak"];
    Page::at(&larder, "").shows(&places.map(|place| (place, "> 10 s")));
    assert_stats_say(
        &larder,
        &["median > 10 s, p99 > 10 s; the origin's median > 10 s"],
    );
}

#[test]
fn a_loop_that_does_not_fit_is_blamed_on_eviction_and_the_estimate_holds() {
    let origin = Origin::start(|request| Reply::fresh(Pattern::new(request.path(), 1, 100_000)));
    let setup = Setup::new().origin(&origin);
    let larder = setup.flags(["--max-size", "32MiB"]).start();
    let mut client = larder.connect();
    (0..3000).for_each(|index| drop(client.send(format!("/{}", index % 500))));
    larder.await_requests(3000);
    // All of it fits in 64 MiB, where only the first of the six rounds misses.
    let truth = 5.0 / 6.0;
    let doubled = larder.admin("/stats").json()["summary"]["size_curve"][2].take();
    let estimate = doubled["hit_ratio"].as_f64().unwrap();
    let other = doubled["or_else"][0].as_f64().unwrap_or(estimate);
    let range = estimate.min(other) - 0.06..estimate.max(other) + 0.06;
    assert!(range.contains(&truth), "{truth} against {doubled}");

    let text = doubled["texts"][0].as_str().unwrap();
    Page::at(&larder, "").on_each_screen(|page, _| {
        page.await_text("#advice", "Objects are evicted");
        page.await_text("#size-curve", text);
        assert!(!page.text("#advice").contains("max-age"));
        assert_eq!(
            page.text("#unsure").is_empty(),
            doubled["or_else"].is_null()
        );
    });
    assert_stats_say(&larder, &["Objects are evicted", text]);
}

#[test]
fn a_cut_body_has_one_reason_which_is_explained_where_it_shows() {
    let origin = Origin::start(|request| {
        let length = if request.path() == "/big/a" {
            4 * MIB
        } else {
            20 * KIB
        };
        Reply::fresh(Pattern::new("a", 1, length)).cut_at(length / 2)
    });
    let larder = Setup::new()
        .origin(&origin)
        .flags(["--access-log", "-"])
        .start();
    for target in ["/big/a", "/small/a"] {
        let _ = larder.try_send(target);
    }
    larder.await_requests(2);
    let meaning = "The origin's body ended before it was whole.";
    Page::with_token(&larder).on_each_screen(|page, _| {
        for panel in ["#misses", "#reasons"] {
            page.await_text(panel, "cut_short");
            page.await_text(panel, meaning);
        }
        assert!(!page.text("main").contains("not_cached"));
    });
    assert_stats_say(&larder, &["/big/ cut_short", "/small/ cut_short", meaning]);
    wait_until("the log", || {
        larder.process.stdout().matches("reason=cut_short").count() == 2
    });
}

/// The daemon's side of an idle hour is a unit test, which can set the time.
#[test]
fn an_idle_hour_is_said_in_the_daemons_words() {
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    let idle = "No requests in the last hour.";
    let stats = larder
        .admin("/stats")
        .text()
        .replace("No requests yet.", idle);
    let mut page = Page::at(&larder, "");
    page.preload(&format!(
        "fetch = async (target) => Response.json(target === 'stats' ? {stats} : [])"
    ));
    page.on_each_screen(|page, _| {
        page.await_text("#advice", idle);
        assert!(!page.text("main").contains("yet"));
    });
}

#[test]
fn a_very_long_path_fits() {
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    let long = "long-name.".repeat(750);
    larder.get(&format!("/static/{long}/a")).assert_status(200);
    let mut client = larder.connect();
    client.begin(format!("/endless/{long}"));
    Page::with_token(&larder).on_each_screen(|page, _| {
        page.activate("#list-form button");
        for panel in ["#fills", "#misses", "#list-result"] {
            page.await_text(panel, "long-name");
            let height = page.evaluate(&format!("document.querySelector('{panel}').scrollHeight"));
            assert!(
                height.as_u64().unwrap() < 250,
                "{panel} is {height} px tall"
            );
        }
    });
}
