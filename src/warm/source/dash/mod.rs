//! DASH manifests (ISO/IEC 23009-1): the files of every representation in every period.
//!
//! `parse` reads the XML, `addressing` finds what a representation inherits, `timing` which segments there are, and
//! `template` their names.

mod addressing;
mod parse;
mod template;
mod timing;

use dash_mpd_core::MPD;

use super::{Emit, SourceItem, Stop};
use crate::clock::{Clock, SystemClock};
use crate::terminal::counted;
use addressing::{Level, Track};
use timing::Window;

/// A day of two-second segments, in 46 representations.
const MOST_SEGMENTS: u64 = 2_000_000;

pub fn read(text: &str, url: Option<&str>, emit: Emit) -> Result<(), Stop> {
    let (manifest, lines) = parse::parse(text)?;
    let mut lines = lines.into_iter();
    let windows = Window::of_periods(&manifest, SystemClock.now()).map_err(Stop::unreadable)?;
    let remote = remote_elements(&manifest);
    if remote > 0 {
        let remote = counted(remote as u64, "remote element");
        let note = format!("left out {remote}, since xlink:href is not followed");
        emit(0, SourceItem::Note(&note))?;
    }

    let (mut tracks, mut segments) = (Vec::new(), 0_u64);
    let top = Level::of_manifest(url, &manifest);
    for (period, window) in manifest.periods.iter().zip(windows) {
        let in_period = top.with_period(period);
        for set in &period.adaptations {
            let in_set = in_period.with_set(set);
            for representation in &set.representations {
                let line = lines.next().unwrap_or_default();
                let track = Track::new(&in_set, representation, window);
                let track = track.map_err(|cause| Stop::at(line, cause))?;
                // An absurd count is refused before any of it is fetched.
                segments = segments.saturating_add(track.size());
                if segments > MOST_SEGMENTS {
                    let advice = timing::advice(&manifest);
                    let cause = format!("the manifest has over {MOST_SEGMENTS} segments{advice}");
                    return Err(Stop::at(line, cause));
                }
                tracks.push((line, track));
            }
        }
    }
    if tracks.is_empty() {
        return Err(Stop::unreadable("the manifest has no representation"));
    }
    for (line, track) in &tracks {
        for url in track.urls() {
            match url {
                Ok(url) => emit(*line, SourceItem::Url(&url))?,
                // Its other segments would have the same fault.
                Err(cause) => {
                    emit(*line, SourceItem::Bad(&cause))?;
                    break;
                }
            }
        }
    }
    Ok(())
}

/// Mostly advertisements, which differ for each viewer.
fn remote_elements(manifest: &MPD) -> usize {
    let links = manifest.periods.iter().flat_map(|period| {
        let of_sets = period.adaptations.iter().map(|set| &set.href);
        of_sets.chain([&period.href])
    });
    (links.flatten())
        .filter(|link| !link.starts_with("urn:mpeg:dash:resolve-to-zero"))
        .count()
}
