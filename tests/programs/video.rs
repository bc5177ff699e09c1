//! `larder warm` on what a real packager writes.

use std::fs;
use std::process::Command;

use crate::support::*;

const CLIP: &str = "-f lavfi -i testsrc=s=64x48:r=10:d=5 -f lavfi -i sine=d=5 -map 0 -map 0 -map 1 \
    -c:v libx264 -preset ultrafast -g 10 -b:v 60k -c:a aac";

#[test]
fn every_file_that_ffmpeg_packages_is_warmed_and_no_other() {
    for (packaging, start) in [
        ("-seg_duration 2 a.mpd", "/a.mpd"),
        ("-seg_duration 2 -use_timeline 0 a.mpd", "/a.mpd"),
        ("-seg_duration 2 -use_template 0 a.mpd", "/a.mpd"),
        (
            "-seg_duration 2 -media_seg_name $RepresentationID$-$Bandwidth$-$Number%03d$.m4s a.mpd",
            "/a.mpd",
        ),
        ("-seg_duration 2 -single_file 1 a.mpd", "/a.mpd"),
        (
            "-seg_duration 2 -single_file 1 -global_sidx 1 a.mpd",
            "/a.mpd",
        ),
        (
            "-hls_time 2 -hls_list_size 0 -master_pl_name all.m3u8 a.m3u8",
            "/all.m3u8",
        ),
        (
            "-hls_time 2 -hls_list_size 0 -hls_segment_type fmp4 a.m3u8",
            "/a.m3u8",
        ),
    ] {
        let studio = Setup::new();
        let directory = studio.path("video");
        fs::create_dir(&directory).unwrap();
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.args(format!("-v error {CLIP} {packaging}").split_whitespace());
        run(ffmpeg.current_dir(&directory)).assert_success();

        let files = fs::read_dir(&directory).unwrap().count();
        let origin = Origin::start(move |request| {
            let file = fs::read(directory.join(&request.path()[1..]));
            file.map_or(Reply::status(404), Reply::fresh)
        });
        let output = studio.run(["warm", start, "--origin", &origin.url(), "--json"]);
        let summary = output.assert_success().json();
        assert_eq!(summary["stored"], files, "{packaging}: {summary:#}");
    }
}
