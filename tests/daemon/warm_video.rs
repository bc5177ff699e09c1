//! `larder warm` on HLS playlists and DASH manifests.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, SystemTime};

use crate::support::*;
use crate::warm_sources::targets;

/// Warms the first of `documents`, and gives what else was asked for, in order.
fn warmed(documents: &[(&str, &str)]) -> (Vec<String>, Output) {
    let owned = |&(target, text): &(&str, &str)| (target.to_owned(), text.to_owned());
    let site: HashMap<_, _> = documents.iter().map(owned).collect();
    let known = BTreeSet::from_iter(site.keys().cloned());
    let origin = Origin::start(move |request| {
        Reply::fresh(site.get(&request.target).cloned().unwrap_or_default())
    });
    let url = origin.url();
    let output = Setup::new().run([
        "warm",
        documents[0].0,
        "--origin",
        &url,
        "--concurrency",
        "1",
    ]);
    let mut asked = targets(&origin);
    asked.retain(|target| !known.contains(target));
    (asked, output)
}

#[track_caller]
fn assert_warms(documents: &[(&str, &str)], expected: &str) {
    let (asked, output) = warmed(documents);
    output.assert_success();
    assert_eq!(asked, Vec::from_iter(expected.split_whitespace()));
}

fn manifest(attributes: &str, body: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?>\n<MPD xmlns=\"urn:mpeg:dash:schema:mpd:2011\" {attributes}>\n{body}</MPD>"
    )
}

/// One period, adaptation set and representation. That is on line 4.
fn simple(attributes: &str, addressing: &str) -> String {
    let representation =
        format!("<Representation id=\"r\" bandwidth=\"800\">{addressing}</Representation>");
    manifest(
        attributes,
        &format!("<Period><AdaptationSet>\n{representation}</AdaptationSet></Period>"),
    )
}

const TEN_SECONDS: &str = r#"mediaPresentationDuration="PT10S""#;

#[test]
fn a_playlists_variables_are_substituted_and_its_gaps_skipped() {
    let master = "#EXTM3U\n#EXT-X-DEFINE:NAME=\"dir\",VALUE=\"hd\"\n#EXT-X-DEFINE:QUERYPARAM=\"v\"\n\
        #EXT-X-MEDIA:TYPE=AUDIO, NAME=\"a,b\", URI=\"{$dir}/a.m3u8\",\n\
        #EXT-X-STREAM-INF:BANDWIDTH=1\n{$dir}/v.m3u8\n";
    let audio = "#EXTM3U\n#EXT-X-DEFINE:IMPORT=\"v\"\n#EXTINF:4,Artist, Title\n1.aac?v={$v}\n";
    let video = "#EXTM3U\n#EXT-X-DEFINE:IMPORT=\"dir\"\n#EXT-X-DEFINE:NAME=\"at\",VALUE=\"/s/{$dir}\"\n\
        #EXT-X-MAP:URI=\"{$at}/init.mp4\"\n#EXTINF:4,\n{$at}/1.ts\n\
        #EXT-X-GAP\n#EXTINF:4,\n{$at}/2.ts\n#EXTINF:4,\n#EXT-X-GAP\n{$at}/3.ts\n#EXTINF:4,\n{$at}/4.ts\n";
    assert_warms(
        &[
            ("/m.m3u8?v=a%2Fb+c", master),
            ("/hd/a.m3u8", audio),
            ("/hd/v.m3u8", video),
        ],
        "/hd/1.aac?v=a/b+c /s/hd/init.mp4 /s/hd/1.ts /s/hd/4.ts",
    );
}

#[test]
fn a_playlist_is_read_again_for_a_master_with_other_variables() {
    let master = |dir| {
        format!(
            "#EXTM3U\n#EXT-X-DEFINE:NAME=\"d\",VALUE=\"{dir}\"\n#EXT-X-STREAM-INF:BANDWIDTH=1\nv.m3u8"
        )
    };
    let index = "<sitemapindex><sitemap><loc>/a</loc></sitemap><sitemap><loc>/b</loc></sitemap></sitemapindex>";
    let video = "#EXTM3U\n#EXT-X-DEFINE:IMPORT=\"d\"\n{$d}.ts";
    assert_warms(
        &[
            ("/all.xml", index),
            ("/a", &master("one")),
            ("/b", &master("two")),
            ("/v.m3u8", video),
        ],
        "/one.ts /two.ts",
    );
}

#[test]
fn a_playlist_that_players_would_give_up_is_reported_by_its_line() {
    let doubling = (0..40).map(|n| {
        format!(
            "#EXT-X-DEFINE:NAME=\"v{}\",VALUE=\"{{$v{n}}}{{$v{n}}}\"\n",
            n + 1
        )
    });
    for (lines, cause) in [
        (
            "{$dir}/1.ts",
            ":3: no EXT-X-DEFINE above defines {$dir}; the rest of the playlist is left out",
        ),
        ("#EXT-X-DEFINE:IMPORT=\"dir\"", ":3: it imports \"dir\""),
        (
            "#EXT-X-DEFINE:QUERYPARAM=\"t\"",
            ":3: it takes \"t\" from its own URL",
        ),
        (
            "#EXT-X-DEFINE:NAME=\"v0\",VALUE=\"b\"",
            ":3: \"v0\" is defined twice",
        ),
        (
            "#EXT-X-MAP:URI=\"init.mp4",
            ":3: the tag's attributes cannot be read",
        ),
        (&String::from_iter(doubling), "over 16 KiB"),
    ] {
        let playlist = format!("#EXTM3U\n#EXT-X-DEFINE:NAME=\"v0\",VALUE=\"a\"\n{lines}");
        let (asked, output) = warmed(&[("/a.m3u8", &playlist)]);
        output.assert_failure(cause);
        assert_eq!(asked, [""; 0]);
    }
}

#[test]
fn each_way_of_addressing_segments_is_followed() {
    let timeline = |attributes: &str, entries: &str| {
        format!(
            "<SegmentTemplate {attributes}><SegmentTimeline>{entries}</SegmentTimeline></SegmentTemplate>"
        )
    };
    for (addressing, expected) in [
        (
            r#"<SegmentTemplate timescale="1000" duration="4000" initialization="$RepresentationID$.mp4"
                media="$Bandwidth%05d$/$$$Number%03d$.m4s?a&amp;b"/>"#,
            "/v/r.mp4 /v/00800/$001.m4s?a&b /v/00800/$002.m4s?a&b /v/00800/$003.m4s?a&b",
        ),
        (
            r#"<SegmentTemplate duration="5" startNumber="0" media="$Number$" index="$Number$.i"/>"#,
            "/v/0 /v/1 /v/0.i /v/1.i",
        ),
        (
            r#"<SegmentTemplate duration="1" startNumber="7" endNumber="8" media="$Number$"/>"#,
            "/v/7 /v/8",
        ),
        (
            r#"<SegmentTemplate duration="2.5" media="$Number$"/>"#,
            "/v/1 /v/2 /v/3 /v/4",
        ),
        (r#"<SegmentTemplate media="whole.vtt"/>"#, "/v/whole.vtt"),
        (
            &timeline(
                r#"media="$Time$""#,
                r#"<S t="17990000000000001" d="3" r="1"/><S d="2"/><S t="9" d="1"/>"#,
            ),
            "/v/17990000000000001 /v/17990000000000004 /v/17990000000000007 /v/9",
        ),
        (
            &timeline(
                r#"media="$Number$-$Time$" timescale="10" presentationTimeOffset="500""#,
                r#"<S t="500" d="20" r="-1"/><S t="540" d="25" r="-1"/>"#,
            ),
            "/v/1-500 /v/2-520 /v/3-540 /v/4-565 /v/5-590",
        ),
        (
            &timeline(
                r#"media="$Number$.$SubNumber$""#,
                r#"<S d="4" k="2"/><S n="5" d="4"/>"#,
            ),
            "/v/1.1 /v/1.2 /v/5.1",
        ),
        (
            r#"<SegmentList duration="5"><Initialization sourceURL="i.mp4"/>
                <SegmentURL media="1.m4s" index="1.sidx"/><SegmentURL media="/2.m4s"/></SegmentList>"#,
            "/v/i.mp4 /v/1.m4s /v/1.sidx /2.m4s",
        ),
        (
            r#"<BaseURL>all.mp4</BaseURL><SegmentList><Initialization range="0-9"/>
                <SegmentURL mediaRange="10-19"/><SegmentURL mediaRange="20-29"/></SegmentList>"#,
            "/v/all.mp4",
        ),
        (
            r#"<BaseURL>all.mp4</BaseURL><SegmentBase indexRange="9-20"><RepresentationIndex sourceURL="all.sidx"/></SegmentBase>"#,
            "/v/all.sidx /v/all.mp4",
        ),
        ("<BaseURL>\n  en.vtt\n</BaseURL>", "/v/en.vtt"),
    ] {
        assert_warms(&[("/v/a.mpd", &simple(TEN_SECONDS, addressing))], expected);
    }
}

#[test]
fn base_urls_and_templates_are_inherited_in_each_period() {
    let periods = r#"<BaseURL>../media/</BaseURL><BaseURL>https://spare.example.org/</BaseURL>
        <Period duration="PT4S"><BaseURL>one/</BaseURL><SegmentTemplate duration="2" initialization="init"/>
          <EventStream timescale="odd"><Event><Representation id="no"/></Event></EventStream>
          <AdaptationSet><Role value="main"/><BaseURL>video/</BaseURL><SegmentTemplate media="$RepresentationID$$Number$"/>
            <Representation id="a"/>
            <Representation id="b"><BaseURL>/b/</BaseURL><SegmentTemplate startNumber="5"/></Representation>
          </AdaptationSet></Period>
        <Period><AdaptationSet><SegmentTemplate duration="2" media="two$Number$"/><Representation/></AdaptationSet></Period>
        <Period start="PT7S"><AdaptationSet><SegmentTemplate duration="1" media="three$Number$"/><Representation/></AdaptationSet></Period>"#;
    assert_warms(
        &[(
            "/v/manifest(format=mpd-time-csf)",
            &manifest(TEN_SECONDS, periods),
        )],
        "/media/one/video/init /media/one/video/a1 /media/one/video/a2 /b/init /b/b5 /b/b6
         /media/two1 /media/two2 /media/three1 /media/three2 /media/three3",
    );
}

#[test]
fn a_live_manifest_gives_the_segments_that_are_there_now() {
    // Segments of an hour, so that the test's own time does not matter.
    let began =
        humantime::format_rfc3339_seconds(SystemTime::now() - Duration::from_secs(630 * 60));
    let live =
        format!(r#"type="dynamic" availabilityStartTime="{began}" timeShiftBufferDepth="PT3H""#);
    let timeline = |entries| {
        format!(
            r#"<SegmentTemplate media="$Time$"><SegmentTimeline>{entries}</SegmentTimeline></SegmentTemplate>"#
        )
    };
    for (addressing, expected) in [
        (
            r#"<SegmentTemplate duration="3600" media="$Number$"/>"#,
            "/8 /9 /10",
        ),
        (
            &timeline(r#"<S t="0" d="3600" r="-1"/>"#),
            "/25200 /28800 /32400",
        ),
        (
            &timeline(r#"<S t="28800" d="3600" r="1"/>"#),
            "/28800 /32400",
        ),
    ] {
        assert_warms(&[("/live.mpd", &simple(&live, addressing))], expected);
    }
}

#[test]
fn a_manifest_that_is_absurd_or_broken_is_refused_before_any_segment() {
    let numbered = r#"<SegmentTemplate duration="2" media="$Number$"/>"#;
    let repeats = r#"<SegmentTemplate media="$Time$"><SegmentTimeline><S d="1" r="9223372036854775807"/></SegmentTimeline></SegmentTemplate>"#;
    for (attributes, addressing, cause) in [
        (
            TEN_SECONDS,
            repeats,
            "a.mpd:4: the manifest has over 2000000 segments",
        ),
        (
            r#"mediaPresentationDuration="P900Y""#,
            numbered,
            "over 2000000 segments",
        ),
        (
            r#"type="dynamic" availabilityStartTime="1970-01-01T00:00:00Z""#,
            numbered,
            "timeShiftBufferDepth",
        ),
        (
            r#"type="dynamic""#,
            numbered,
            "needs an availabilityStartTime",
        ),
        ("", numbered, "a.mpd:4: its segments cannot be counted"),
        (
            TEN_SECONDS,
            r#"<SegmentTemplate duration="0" media="$Number$"/>"#,
            "no length",
        ),
        (
            TEN_SECONDS,
            r#"<SegmentTemplate duration="x" media="$Number$"/>"#,
            "a.mpd:4: ",
        ),
        (
            TEN_SECONDS,
            r#"<SegmentTemplate media="$Frame$"/>"#,
            "a.mpd:4: $Frame$ is no identifier",
        ),
        (
            TEN_SECONDS,
            r#"<SegmentTemplate media="$Number%0999999999d$"/>"#,
            "is no identifier",
        ),
        (
            TEN_SECONDS,
            r#"<SegmentTemplate media="$Number"/>"#,
            "is not closed",
        ),
        (TEN_SECONDS, "<SegmentBase/>", "a.mpd:4: no BaseURL names"),
        (TEN_SECONDS, "\n<SegmentList>", "a.mpd:5: "),
    ] {
        let (asked, output) = warmed(&[("/a.mpd", &simple(attributes, addressing))]);
        output.assert_failure(cause);
        assert_eq!(asked, [""; 0]);
    }
}

#[test]
fn a_manifest_in_a_file_needs_a_base_url_that_stands_alone() {
    let (origin, setup) = (Origin::always(Reply::fresh("film")), Setup::new());
    let run = |base: &str| {
        setup.write("a.mpd", simple("", &format!("<BaseURL>{base}</BaseURL>")));
        setup.run(["warm", "a.mpd", "--origin", &origin.url()])
    };
    run("film.mp4").assert_failure("a.mpd:4: a relative name means nothing in a file");
    run("https://www.example.com/film.mp4").assert_success();
    assert_eq!(targets(&origin), ["/film.mp4"]);
}
