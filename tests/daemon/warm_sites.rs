//! The README's `warm` and `explain` on a website: redirects, and routes that keep a copy for each host.

use crate::support::*;
use crate::warm::warm;
use crate::warm_sources::targets;

const PAGES: &str = "<urlset><url><loc>https://www.example.com/a</loc></url></urlset>";

fn redirect(status: u16, to: &str) -> Reply {
    Reply::status(status).with("Location", to)
}

fn website(origin: &Origin) -> Setup {
    Setup::new().config(recipe(
        "website",
        &[("http://127.0.0.1:9000", &origin.url())],
    ))
}

fn site_with_moved_sitemap() -> Origin {
    Origin::start(|request| match request.path() {
        "/sitemap.xml" => redirect(301, "/maps/old.xml"),
        "/maps/old.xml" => redirect(302, "index.xml?page=1"),
        "/maps/index.xml" => Reply::ok(
            "<sitemapindex><sitemap><loc>https://www.example.com/pages</loc></sitemap></sitemapindex>",
        ),
        "/pages" => redirect(308, "https://www.example.com/pages/"),
        "/pages/" => Reply::ok(PAGES),
        _ => Reply::fresh("page"),
    })
}

#[test]
fn a_sitemap_is_followed_through_its_redirects() {
    let origin = site_with_moved_sitemap();
    let larder = Larder::start(&origin);
    let output = larder.run(["warm", "/sitemap.xml"]);
    let said = &output.assert_success().stderr;
    assert!(said.contains("read from /maps/index.xml?page=1"), "{said}");
    larder.get("/a").assert_hit();
}

#[test]
fn a_redirect_that_leads_to_no_sitemap_is_a_failure_that_names_it() {
    let elsewhere = Origin::always(Reply::ok(PAGES));
    let away = format!("{}/map.xml?token=hush", elsewhere.url());
    let origin = Origin::start(move |request| match request.path() {
        "/loop.xml" => redirect(301, "https://www.example.com/loop.xml"),
        "/login.xml" => redirect(302, "/login"),
        "/login" => Reply::fresh("<html></html>"),
        "/away.xml" => redirect(302, &away),
        path if path.ends_with("on.xml") => redirect(302, &format!("/x{path}")),
        _ => Reply::status(404),
    });
    let larder = Larder::start(&origin);
    for (source, cause) in [
        ("/loop.xml", "set preserve_host and give the public URL"),
        ("/on.xml", "its redirects do not end"),
        ("/login.xml", "it redirects to /login, which is no sitemap"),
        ("/away.xml", "/map.xml?token=REDACTED: the answer is 404"),
    ] {
        larder.run(["warm", source]).assert_failure(cause);
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn a_redirected_playlist_names_its_segments_from_where_it_was_found() {
    let origin = Origin::start(|request| match request.path() {
        "/live.m3u8" => redirect(302, "/v/7/a.m3u8?t=9"),
        "/v/7/a.m3u8" => Reply::fresh("#EXTM3U\n#EXT-X-DEFINE:QUERYPARAM=\"t\"\n1.ts?t={$t}\n"),
        _ => Reply::fresh("segment"),
    });
    let summary = warm(&Setup::new(), &["/live.m3u8", "--origin", &origin.url()]);
    assert_eq!(summary["complete"], true, "{summary:#}");
    assert!(targets(&origin).contains(&"/v/7/1.ts?t=9".to_owned()));
}

#[test]
fn the_readmes_commands_work_under_the_website_recipe() {
    let origin = site_with_moved_sitemap();
    let larder = website(&origin).start();
    larder
        .run(["explain", "/a"])
        .assert_failure("-H 'Host: www.example.com'");
    (larder.run(["explain", "/a", "-H", "Host: www.example.com"])).assert_success();

    assert_eq!(warm(&larder, &["/sitemap.xml"])["stored"], 1);
    let explained = larder.run(["explain", "/a", "--json"]).json();
    assert_eq!(explained["decision"], "hit", "{explained:#}");
    assert!(
        explained["key"]
            .as_str()
            .unwrap()
            .ends_with(" https://www.example.com/a")
    );
}

#[test]
fn a_sitemap_that_is_made_from_the_host_is_asked_for_under_the_usual_one() {
    let origin = Origin::start(|request| match request.path() {
        "/sitemap.xml" => Reply::ok(format!(
            "<urlset><url><loc>http://{}/a</loc></url></urlset>",
            request.header("host").unwrap()
        )),
        _ => Reply::fresh("page"),
    });
    let larder = website(&origin).start();
    let visit = |host, path| larder.send(Request::get(path).with("Host", host));
    let asks_for_the_host = || {
        (larder.run(["warm", "/sitemap.xml"])).assert_failure("keeps a copy for each host");
        assert_eq!(origin.count("/a"), 0);
    };
    asks_for_the_host();
    visit("www.example.com", "/1");
    visit("scanner.test", "/1");
    asks_for_the_host();

    visit("www.example.com", "/2");
    assert_eq!(warm(&larder, &["/sitemap.xml"])["stored"], 1);
    visit("www.example.com", "/a").assert_hit();
}

#[test]
fn a_route_for_https_only_gives_its_sitemap_to_a_bare_path() {
    let origin = site_with_moved_sitemap();
    let larder = Setup::new()
        .route(&origin.url(), "https_only = true")
        .start();
    let output = larder.run(["warm", "/sitemap.xml"]);
    assert!(
        output.assert_success().stderr.contains("read from /maps/"),
        "{output:#?}"
    );
}
