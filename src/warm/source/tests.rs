use std::collections::HashMap;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::text::Text;
use super::*;
use crate::inspect::address::Address;

#[derive(Default)]
struct Found {
    site: HashMap<String, String>,
    urls: Vec<String>,
    faults: Vec<String>,
    notes: Vec<String>,
    fetches: usize,
}

fn short(place: SourceLine, message: &str) -> String {
    let name = place.source.rsplit('/').next().unwrap();
    format!(
        "{}: {message}",
        SourceLine {
            source: name,
            ..place
        }
    )
}

impl UrlSink for Found {
    fn url(&mut self, url: &str, _: SourceLine) -> bool {
        self.urls.push(url.into());
        true
    }

    fn package(&mut self, _: &str, package: &Package, _: SourceLine) -> bool {
        panic!("{package:?} is no URL")
    }

    fn left_out(&mut self, _: SourceLine, name: &str, _: &str) {
        panic!("{name} is no URL")
    }

    fn fault(&mut self, place: SourceLine, message: &str) {
        self.faults.push(short(place, message));
    }

    fn note(&mut self, place: SourceLine, message: &str) {
        self.notes.push(short(place, message));
    }

    fn fetch(&mut self, url: &str) -> Result<Document, String> {
        self.fetches += 1;
        let body = match url.starts_with("/endless") {
            true => index(&[&format!("{url}a"), &format!("{url}b")]),
            false => self.site.get(url).ok_or("the origin answered 404")?.clone(),
        };
        let (url, body) = (url.to_owned(), body.into());
        Ok(Document { url, body })
    }
}

fn from_files(files: &[&[u8]], top: Option<u64>) -> Found {
    let directory = tempfile::tempdir().unwrap();
    let write = |(index, bytes)| {
        let path = directory.path().join(format!("f{index}"));
        std::fs::write(&path, bytes).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let sources: Vec<_> = files.iter().enumerate().map(write).collect();
    let mut found = Found::default();
    read(&sources, top, &Mirrors(Ok(Vec::new())), &mut found);
    found
}

fn from_file(bytes: impl AsRef<[u8]>) -> Found {
    from_files(&[bytes.as_ref()], None)
}

fn from_site(source: &str, site: &[(&str, &str)]) -> Found {
    let mut found = Found::default();
    found
        .site
        .extend(site.iter().map(|&(url, body)| (url.into(), body.into())));
    read(&[source.into()], None, &Mirrors(Ok(Vec::new())), &mut found);
    found
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn index(children: &[&str]) -> String {
    let entry = |child| format!("\n<sitemap><loc>{child}</loc></sitemap>");
    format!(
        "<sitemapindex>{}</sitemapindex>",
        children.iter().map(entry).collect::<String>()
    )
}

fn hit(request: &str, status: u16) -> String {
    format!("10.0.0.1 - - [02/Jan/2027:08:00:00 +0000] \"{request}\" {status} 5 \"-\" \"curl\"\n")
}

#[test]
fn every_format_gives_the_clean_result_however_it_was_saved() {
    for text in [
        "/a\n/café?x=1&y=2\n",
        "# pages\n\n  /a  \n\t\n\"/café?x=1&y=2\"\n/a#again",
        "URL\n/a\n/café?x=1&y=2\n",
        "/a,,\n/café?x=1&y=2,,\n",
        "Crawl, March\n\nTitle,Address,Canonical\n\"Two\nlines, \"\"quoted\"\"\",/a,/b\n,,\nx,/café?x=1&y=2,/b\n",
        "sep=;\nSeite;Aufrufe\n/a;1,5\n/café?x=1&y=2;2,5\n",
        "url\tstatus\tstate\tnote\n/a\t200\tINFO\tx\n/café?x=1&y=2\t200\tWARN\tx\n",
        "\t/a\t1\n\t/café?x=1&y=2\t2\n",
        "\n<?xml version=\"1.0\"?><!-- made by hand -->\n<urlset><url><loc>\n /a \n</loc>\
         <image:image><image:loc>/no</image:loc></image:image></url>\
         <url><loc>/caf&#233;?x=1&amp;y=2</loc></url></urlset>",
        "<s:urlset><s:url><s:loc><![CDATA[/a]]></s:loc></s:url><url><LOC>/café?x=1&y=2</LOC></url></s:urlset>",
        "#EXTM3U\n#EXTINF:4,\n/a\n#EXTINF:4,\n/café?x=1&y=2\n",
        &(hit("GET /a HTTP/1.1", 200) + &hit(r"GET /caf\xC3\xA9?x=1&y=2 HTTP/2.0", 304)),
        "{\"method\":\"GET\",\"host\":null,\"path\":\"/a\",\"status\":200}\n\
         {\"request_method\":\"GET\",\"request_uri\":\"/caf\\u00e9?x=1&y=2\",\"status\":\"206\"}\n",
    ] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let wide_big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for saved in [
            text.as_bytes(),
            marked.as_bytes(),
            &wide,
            &wide_big,
            &gzip(&wide),
        ] {
            let found = from_file(saved);
            assert_eq!(found.faults, [""; 0], "{text}");
            assert_eq!(found.urls, ["/a", "/caf%C3%A9?x=1&y=2"], "{text}");
        }
    }
}

#[test]
fn commas_in_a_plain_list_stay_in_the_urls() {
    let found = from_file("Images to warm\n/w_1,h_2/a.png\n/w_1,h_2/b.png;v=1\n");
    assert_eq!(found.urls, ["/w_1,h_2/a.png", "/w_1,h_2/b.png;v=1"]);
    assert_eq!(
        found.notes,
        ["f0:1: \"Images to warm\" is taken as a title"]
    );
}

#[test]
fn a_bad_line_is_reported_by_number_and_the_rest_go_on() {
    let log = hit("GET /a HTTP/1.1", 200) + "\ncut li\n" + &hit("GET /b HTTP/1.1", 200);
    for text in [
        &b"/a\r\n\r\nlogo.png\r\n/b"[..],
        b"/a\r\r/caf\xe9\r/b\r",
        b"url,n\r\n/a,1\r\n,2\r\n\r\n/b,3\r\n",
        b"<urlset>\n<url><loc>/a</loc></url>\n<url><loc>/&eacute;</loc></url><url><loc>/b</loc></url></urlset>",
        log.as_bytes(),
    ] {
        let found = from_file(text);
        assert_eq!(found.urls, ["/a", "/b"]);
        assert_eq!(found.faults.len(), 1, "{:?}", found.faults);
        assert!(found.faults[0].starts_with("f0:3: "), "{:?}", found.faults);
    }
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let zipped = gzip("/a\n".repeat(100).as_bytes());
    for (bytes, cause) in [
        (&b"from,to\n/a,/b\n"[..], "columns 1, 2 all hold URLs"),
        (b"url,n\n/a,1\n/b,\"2\n/c,3\n", "f0:3: the row does not end"),
        (b"<!DOCTYPE html><html></html>", "root element is <html>"),
        (
            b"<urlset>\n<url><loc>/a</loc></url>\n<url>",
            "f0:3: the document is cut short",
        ),
        (b"#EXTM3U\n1.ts\n", "f0:2: a relative name"),
        (b"PK\x03\x04", "save it as CSV"),
        (b"[\n {\"path\": \"/a\"}]", "one object a line"),
        (b"/\0a\0", "UTF-16"),
        (&zipped[..zipped.len() - 4], "f0: unexpected end"),
        (&vec![b'/'; 2 << 20], "f0:1: the line is over 1 MiB"),
    ] {
        let faults = from_file(bytes).faults;
        assert!(
            faults.len() == 1 && faults[0].contains(cause),
            "{cause}: {faults:?}"
        );
    }
}

#[test]
fn logs_are_counted_together_and_only_successful_gets_count() {
    let first = [
        hit("GET /once HTTP/1.1", 200),
        hit("GET /thrice HTTP/1.1", 200),
        hit("GET /twice", 200).repeat(2),
        hit("GET /gone HTTP/1.1", 404).repeat(9),
        hit("POST /form HTTP/1.1", 200).repeat(9),
        hit(r#"\x16\x03\"x"#, 400),
        hit(
            &format!("GET /a?{} HTTP/1.1", crate::metrics::REDACTED),
            200,
        )
        .repeat(9),
    ]
    .concat();
    let second = gzip(hit("GET /thrice HTTP/1.1", 206).repeat(2).as_bytes());
    let found = from_files(&[first.as_bytes(), &second], None);
    assert_eq!(found.urls, ["/thrice", "/twice", "/once"]);
    assert!(found.faults.is_empty() && found.notes[0].starts_with("f0: left out 9 requests"));
    assert_eq!(
        from_files(&[first.as_bytes(), &second], Some(2)).urls,
        ["/thrice", "/twice"]
    );
}

#[test]
fn a_logged_host_stays_with_its_path() {
    let line = hit("GET /a HTTP/1.1", 200);
    let ours = line.replace('\n', " result=hit route=\"r\" host=\"one.example\"\n");
    let json = r#"{"method":"GET","host":"three.example:81","path":"/a","status":200}"#;
    let six = line.replace("10.0.0.1", "::1");
    assert_eq!(
        from_file(format!("{ours}two.example:443 {line}{json}\n{six}")).urls,
        [
            "http://one.example/a",
            "https://two.example/a",
            "http://three.example:81/a",
            "/a"
        ]
    );
}

#[test]
fn a_logged_scheme_stays_with_its_host() {
    let ours =
        hit("GET /a HTTP/1.1", 200).replace('\n', " scheme=\"https\" host=\"one.example\"\n");
    let json = r#"{"method":"GET","scheme":"https","host":"two.example","path":"/a","status":200}"#;
    assert_eq!(
        from_file(ours + json).urls,
        ["https://one.example/a", "https://two.example/a"]
    );
}

#[test]
fn a_table_whose_first_row_outlasts_the_head_is_still_a_table() {
    let found = from_file(format!(
        "url,text\n/a,\"{}\"\n/b,\n",
        "words\n".repeat(20_000)
    ));
    assert_eq!(found.urls, ["/a", "/b"]);
    assert!(from_file("url,n\n/a,\"1\n").faults[0].contains("the row does not end"));
}

#[test]
fn an_index_is_followed_past_a_missing_child_and_a_loop() {
    let found = from_site(
        "/sitemap.xml",
        &[
            (
                "/sitemap.xml",
                &index(&["/missing.xml", "/inner.xml", "/pages.txt"]),
            ),
            (
                "/inner.xml",
                &index(&["/sitemap.xml", "/posts.xml", "/posts.xml"]),
            ),
            ("/posts.xml", "<urlset><url><loc>/post</loc></url></urlset>"),
            ("/pages.txt", "/page\n"),
        ],
    );
    assert_eq!(found.urls, ["/post", "/page"]);
    assert_eq!(
        found.faults[0],
        "sitemap.xml:2: /missing.xml: the origin answered 404"
    );
    assert!(found.faults[1].starts_with("inner.xml:2: /sitemap.xml leads back to itself"));
    assert_eq!((found.faults.len(), found.fetches), (2, 5));
}

#[test]
fn indexes_that_never_end_are_given_up_at_once() {
    let found = from_site("/endless-sitemap", &[]);
    assert!(
        found.faults[0].contains("nest over 5 deep"),
        "{:?}",
        found.faults
    );
    assert_eq!((found.faults.len(), found.fetches), (1, 5));
}

#[test]
fn an_index_whose_children_keep_failing_is_given_up() {
    let children: Vec<_> = (0..200).map(|number| format!("/{number}.xml")).collect();
    let children: Vec<_> = children.iter().map(String::as_str).collect();
    let found = from_site("/sitemap.xml", &[("/sitemap.xml", &index(&children))]);
    assert_eq!(found.fetches, 51);
    assert!(found.faults[50].contains("the rest are not tried"));
}

#[test]
fn a_fault_hides_the_secret_in_its_url_and_keeps_its_cause() {
    let children = index(&["/a.xml?token=hush", "b.xml?token=hush"]);
    let faults = from_site("/sitemap.xml", &[("/sitemap.xml", &children)]).faults;
    assert_eq!(
        faults[0],
        "sitemap.xml:2: /a.xml?token=REDACTED: the origin answered 404"
    );
    assert!(faults[1].contains("is not a URL") && !faults[1].contains("hush"));
}

#[test]
fn a_long_run_of_words_is_not_passed_over_as_titles() {
    let found = from_file("about\n".repeat(15) + "/a\n");
    assert_eq!((found.notes.len(), found.faults.len()), (10, 5));
}

#[test]
fn a_strict_list_keeps_its_spelling_and_ends_at_its_first_bad_line() {
    let strictly = |bytes: &[u8]| read_list("list", bytes, 1 << 20);
    for text in ["URL\r\"/café\"\r/b", "url;views\n/café;1\n/b;2\n"] {
        assert_eq!(strictly(text.as_bytes()).unwrap(), ["/café", "/b"]);
    }
    for bytes in [&b"\nabout\n/a"[..], b"/a\nb.png", b"/a\n/caf\xe9"] {
        assert!(strictly(bytes).unwrap_err().starts_with("list:2: "));
    }
    let endless = read_list("list", io::repeat(b'\n'), 1 << 20);
    assert!(endless.unwrap_err().contains("over the limit of 1 MiB"));
}

#[test]
fn an_oversized_sitemap_gives_no_urls() {
    let start = &b"<urlset><url><loc>/a</loc></url>"[..];
    let endless = Text::open(start.chain(io::repeat(b' '))).unwrap();
    let Err(Stop::Unreadable { cause, .. }) = endless.whole() else {
        panic!("it was read")
    };
    assert!(cause.contains("over the limit of 100 MiB"));
}

#[test]
fn other_xml_on_the_command_line_is_just_a_url() {
    assert_eq!(
        from_site("/feed.xml", &[("/feed.xml", "<rss/>")]).urls,
        ["/feed.xml"]
    );
    assert!(!from_site("http://me:hush@a.example/", &[]).faults[0].contains("hush"));
    assert_eq!(from_site("/no-such-file.bin", &[]).fetches, 0);
    assert!(from_site("no-such-file.txt", &[]).faults[0].contains("No such file"));
}

#[test]
fn a_master_playlist_gives_its_renditions_and_their_segments_but_no_key() {
    let master = "#EXTM3U\n#EXT-X-MEDIA:TYPE=AUDIO,NAME=\"URI=\",URI=\"en/a.m3u8\"\n\
                  #EXT-X-STREAM-INF:BANDWIDTH=1\nlow/v.m3u8\n";
    let video = "#EXTM3U\n#EXT-X-KEY:METHOD=AES-128,URI=\"key\"\n#EXT-X-MAP:URI=\"init.mp4\"\n\
                 #EXT-X-BYTERANGE:5@0\n../all.m4s\n#EXT-X-BYTERANGE:5@5\n../all.m4s\n";
    let site = [
        ("/v/m.m3u8", master),
        ("/v/en/a.m3u8", "#EXTM3U\n1.aac"),
        ("/v/low/v.m3u8", video),
    ];
    assert_eq!(
        from_site("/v/m.m3u8", &site).urls,
        [
            "/v/m.m3u8",
            "/v/en/a.m3u8",
            "/v/en/1.aac",
            "/v/low/v.m3u8",
            "/v/low/init.mp4",
            "/v/all.m4s"
        ]
    );
}

#[test]
fn scrambled_sources_give_only_urls_that_a_request_can_carry() {
    let samples = [
        "url;n\n\"/a\";1\n/é,b;2\n".to_owned(),
        "<urlset><url><loc>http://a.example:80/&#233;&amp;<![CDATA[x]]></loc></url></urlset>"
            .to_owned(),
        "#EXTM3U\n#EXT-X-MAP:URI=\"/i\"\nhttp://[::1]/1.ts\n".to_owned(),
        hit(r#"GET /\xC3\"a HTTP/1.1"#, 200).repeat(2),
    ];
    let mut chance = fastrand::Rng::with_seed(1);
    for sample in samples.iter().cycle().take(600) {
        let mut bytes = sample.clone().into_bytes();
        for _ in 0..3 {
            let (from, to) = (chance.usize(..bytes.len()), chance.usize(..bytes.len()));
            match chance.u8(..3) {
                0 => bytes.insert(to, bytes[from]),
                1 => bytes[to] = chance.u8(..),
                _ => drop(bytes.remove(to)),
            }
        }
        for url in from_file(&bytes).urls {
            let address = Address::parse(&url).unwrap();
            assert_eq!(address.spelled(), url);
            assert!(
                address.target.parse::<http::uri::PathAndQuery>().is_ok(),
                "{url}"
            );
        }
    }
}
