//! `larder warm` on lists and sitemaps, and what all its sources share. More cases are beside the code.

use std::io::Write;
use std::time::Duration;

use crate::support::*;
use crate::warm::{body_of, site, warm};

pub fn targets(origin: &Origin) -> Vec<String> {
    origin
        .requests()
        .into_iter()
        .map(|request| request.target)
        .collect()
}

#[test]
fn a_list_as_windows_saves_it_is_warmed_around_its_bad_line() {
    let (origin, setup) = (site(), Setup::new());
    let text = "\u{feff}# pages\r\n\r\n  /café menu.pdf  \r\nimg/\x1b[2Ja.png\r\n/b?x=1#top\r\n";
    setup.write(
        "urls.txt",
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    let output = setup.run([
        "warm",
        "urls.txt",
        "--origin",
        &origin.url(),
        "--concurrency",
        "1",
    ]);
    assert!(
        !output.status.success() && output.stderr.contains("urls.txt:4: "),
        "{output:#?}"
    );
    assert!(!output.stderr.contains('\x1b'));
    assert_eq!(targets(&origin), ["/caf%C3%A9%20menu.pdf", "/b?x=1"]);

    setup.write("empty.txt", "");
    assert_eq!(warm(&setup, &["empty.txt"])["complete"], false);
}

#[test]
fn sitemaps_and_playlists_are_followed_through_the_configured_origin_only() {
    let elsewhere = site();
    let foreign = elsewhere.url();
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    write!(zipped, "<urlset><url><loc><![CDATA[https://www.example.com/a?b&c]]></loc></url>\n<url><loc>{foreign}/x</loc></url></urlset>").unwrap();
    let zipped = zipped.finish().unwrap();
    let origin = Origin::start(move |request| match request.path() {
        "/sitemap.xml" => Reply::ok(
            "<sitemapindex><sitemap><loc>https://www.example.com/pages.xml.gz</loc></sitemap>\n\
             <sitemap><loc>https://www.example.com/sitemap.xml</loc></sitemap></sitemapindex>",
        ),
        "/pages.xml.gz" => Reply::fresh(zipped.clone()),
        "/v/master.m3u8" => Reply::fresh("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nlow.m3u8\n"),
        "/v/low.m3u8" => Reply::fresh("#EXTM3U\n#EXTINF:4,\n1.ts\n"),
        path => Reply::fresh(body_of(path)),
    });
    let larder = Setup::new()
        .config(format!(
            "[[route]]\nhost = \"www.example.com\"\norigin = \"{}\"",
            origin.url()
        ))
        .start();
    let summary = warm(
        &larder,
        &["https://www.example.com/sitemap.xml", "/v/master.m3u8"],
    );
    assert_eq!(
        [
            &summary["stored"],
            &summary["failed"],
            &summary["source_error_count"]
        ],
        [4, 1, 1],
        "{summary:#}"
    );
    assert!(
        summary["source_errors"][0]
            .as_str()
            .unwrap()
            .contains("sitemap.xml:2: ")
    );
    assert_eq!(
        summary["problems"][0]["label"],
        "https://www.example.com/pages.xml.gz:2"
    );
    assert_eq!(elsewhere.connections(), 0);
    for target in ["/a?b&c", "/v/master.m3u8", "/v/low.m3u8", "/v/1.ts"] {
        larder
            .send(Request::get(target).with("Host", "www.example.com"))
            .assert_hit();
    }
}

#[test]
fn an_oversized_sitemap_is_refused_by_its_head() {
    let origin = Origin::always(Reply::ok(Pattern::new("sitemap", 1, GIB)).stall_at(0));
    let output = Setup::new().run(["warm", "/sitemap.xml", "--origin", &origin.url()]);
    assert!(
        !output.status.success() && output.stderr.contains("over the limit of 100 MiB"),
        "{output:#?}"
    );
}

#[test]
fn a_gzipped_text_sitemap_is_held_to_the_same_limit() {
    let zip = |text: &str| {
        let mut zipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        zipped.write_all(text.as_bytes()).unwrap();
        zipped.finish().unwrap()
    };
    let padding = zip(&format!("#{}\n", " ".repeat((1 << 20) - 2)));
    let origin = Origin::always(Reply::ok([zip("/a\n"), padding.repeat(100)].concat()));
    Setup::new()
        .run(["warm", "/sitemap.txt.gz", "--origin", &origin.url()])
        .assert_failure("over the limit of 100 MiB");
    assert_eq!(origin.count("/a"), 0);
}

#[test]
fn a_sitemap_is_asked_for_again_when_the_origin_is_busy() {
    let origin = Origin::in_turn([
        Reply::status(429),
        Reply::ok("<urlset><url><loc>/a</loc></url></urlset>"),
        Reply::fresh("page"),
    ]);
    let summary = warm(&Setup::new(), &["/sitemap.xml", "--origin", &origin.url()]);
    assert_eq!(summary["stored"], 1);
}

#[test]
fn a_list_in_a_pipe_is_warmed_as_its_lines_arrive() {
    let (origin, setup) = (site(), Setup::new());
    let (input, mut list) = std::io::pipe().unwrap();
    let mut command = setup.command(["warm", "-", "--origin", &origin.url()]);
    let mut process = Process::spawn_reading(&mut command, input.into());
    for number in 1..=2 {
        writeln!(list, "/page/{number}").unwrap();
        origin.await_total(number);
    }
    drop(list);
    process.wait().assert_success();
}

#[test]
fn endless_input_is_read_only_so_far_ahead() {
    let (origin, setup) = (Origin::always(Reply::hang()), Setup::new());
    let (input, mut list) = std::io::pipe().unwrap();
    let mut command = setup.command(["warm", "-", "--origin", &origin.url()]);
    let process = Process::spawn_reading(&mut command, input.into());
    let (wrote, writes) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let padding = "x".repeat(8 << 10);
        for number in 0.. {
            if writeln!(list, "/{number}/{padding}").is_err() || wrote.send(number).is_err() {
                return;
            }
        }
    });
    origin.await_total(16);
    while let Ok(lines) = writes.recv_timeout(Duration::from_millis(500)) {
        assert!(lines < 3000, "24 MiB were read");
    }
    drop(process);
}

#[test]
fn our_own_access_log_is_warmed_most_requested_first() {
    for format in ["json", "combined"] {
        let origin = site();
        let config = format!("access_log = \"access.log\"\naccess_log_format = \"{format}\"");
        let mut larder = Setup::new().origin(&origin).config(config).start();
        let mut client = larder.connect();
        for target in ["/rare", "/some?v=1", "/most", "/most", "/some?v=1", "/most"] {
            client.send(target).assert_status(200);
        }
        drop(client);
        larder.stop();
        let other = site();
        warm(
            &larder,
            &[
                "access.log",
                "--top",
                "2",
                "--concurrency",
                "1",
                "--cache-dir",
                "new",
                "--origin",
                &other.url(),
            ],
        );
        assert_eq!(targets(&other), ["/most", "/some?v=1"]);
    }
}
