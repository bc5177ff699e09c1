//! DASH templates and HLS variables, against a model that lists their segments one by one.

#![no_main]

use std::fmt::Write;

use larder_fuzz::shaped;
use larder_fuzz::warm::urls_in;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((start, width, entries)) = shaped(input) {
        check_timeline(start, width, entries);
    }
    if let Some((values, segments)) = shaped(input) {
        check_playlist(values, segments);
    }
});

/// An entry is the pause before it, its length, and its repeats. It may leave those open-ended.
fn check_timeline(start: u32, width: u8, entries: [(u8, u16, u8, bool); 6]) {
    let (mut timeline, mut expected) = (String::new(), Vec::new());
    let (mut time, mut follows_open, width) = (0, false, usize::from(width));
    for (pause, length, repeats, is_open) in entries {
        let (length, repeats) = (u64::from(length) + 1, repeats % 16);
        let pause = if follows_open { 0 } else { u64::from(pause) };
        time += pause;
        let at = (pause > 0 || follows_open).then(|| format!("t='{time}'"));
        let stated = if is_open { -1 } else { i32::from(repeats) };
        write!(
            timeline,
            "<S {} d='{length}' r='{stated}'/>",
            at.unwrap_or_default()
        )
        .unwrap();
        for _ in 0..=repeats {
            let number = u64::from(start) + expected.len() as u64;
            expected.push(format!("http://site.example/a/{number:0width$}-{time}"));
            time += length;
        }
        follows_open = is_open;
    }
    let manifest = format!(
        "<MPD><Period duration='PT{}.{:03}S'><AdaptationSet>\
         <SegmentTemplate timescale='1000' startNumber='{start}' media='$Number%0{width}d$-$Time$'>\
         <SegmentTimeline>{timeline}</SegmentTimeline></SegmentTemplate>\
         <Representation/></AdaptationSet></Period></MPD>",
        time / 1000,
        time % 1000
    );
    assert_eq!(urls_in(manifest.clone())[1..], expected, "{manifest}");
}

/// A segment is the variable that it uses, and whether it is a gap.
fn check_playlist(values: [u16; 4], segments: [(u8, bool); 12]) {
    let (mut playlist, mut expected) = ("#EXTM3U\n".to_owned(), Vec::new());
    for (index, value) in values.iter().enumerate() {
        writeln!(
            playlist,
            "#EXT-X-DEFINE:NAME=\"v{index}\",VALUE=\"{value}\""
        )
        .unwrap();
    }
    for (number, (variable, is_gap)) in segments.into_iter().enumerate() {
        let index = usize::from(variable) % values.len();
        let gap = if is_gap { "#EXT-X-GAP\n" } else { "" };
        writeln!(playlist, "{gap}#EXTINF:4,\n{{$v{index}}}/{number}.ts").unwrap();
        let url = format!("http://site.example/a/{}/{number}.ts", values[index]);
        expected.extend((!is_gap).then_some(url));
    }
    assert_eq!(urls_in(playlist)[1..], expected);
}
