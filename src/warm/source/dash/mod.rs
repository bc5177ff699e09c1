//! DASH manifests (ISO/IEC 23009-1): the files of every representation in every period.
//!
//! `addressing` finds what a representation inherits, `timing` which segments there are, and
//! `template` their names.

mod addressing;
mod template;
mod timing;

use dash_mpd_core::MPD;
use quick_xml::events::Event;

use super::xml::{self, Walk};
use super::{Emit, SourceItem, Stop};
use crate::clock::{Clock, SystemClock};
use addressing::{Level, Track};
use timing::Window;

/// A day of two-second segments, in 46 representations.
const MOST_SEGMENTS: u64 = 2_000_000;
/// Elements other than segments. Parsed, some take over a kilobyte.
const MOST_ELEMENTS: usize = 200_000;

pub fn read(text: &str, url: Option<&str>, emit: Emit) -> Result<(), Stop> {
    let mut lines = representation_lines(text)?.into_iter();
    let manifest = dash_mpd_core::parse(text).map_err(Stop::unreadable)?;
    let windows = Window::of_periods(&manifest, SystemClock.now()).map_err(Stop::unreadable)?;
    let remote = remote_elements(&manifest);
    if remote > 0 {
        let note = format!("left out {remote} remote elements, since xlink:href is not followed");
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
                // An absurd count is refused before any of it is fetched.
                segments = segments.saturating_add(track.as_ref().map_or(0, Track::size));
                if segments > MOST_SEGMENTS {
                    let cause = format!("the manifest has over {MOST_SEGMENTS} segments");
                    return Err(Stop::Unreadable {
                        line: Some(line).filter(|&line| line > 0),
                        cause: cause + timing::advice(&manifest),
                    });
                }
                tracks.push((line, track));
            }
        }
    }
    if tracks.is_empty() {
        return Err(Stop::unreadable("the manifest has no representation"));
    }
    for (line, track) in &tracks {
        let urls = match track {
            Ok(track) => track.urls(),
            Err(cause) => Box::new([Err(cause.clone())].into_iter()),
        };
        for url in urls {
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

/// The parser knows no lines and no limits, so this walk comes first.
fn representation_lines(text: &str) -> Result<Vec<u64>, Stop> {
    let (mut walk, mut lines) = (Walk::new(text), Vec::new());
    let (mut elements, mut segments) = (0, 0);
    while let Some(event) = walk.next()? {
        let Event::Start(element) = event else {
            continue;
        };
        let name = xml::name(&element);
        match &name[..] {
            "s" | "segmenturl" => segments += 1,
            _ => elements += 1,
        }
        if elements > MOST_ELEMENTS || segments > MOST_SEGMENTS {
            let cause = format!(
                "the manifest has over {MOST_SEGMENTS} segments, or {MOST_ELEMENTS} other elements"
            );
            return Err(Stop::at(walk.line(), cause));
        }
        if name == "representation" {
            lines.push(walk.line());
        }
    }
    Ok(lines)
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
