//! Gives the parser one period, adaptation set or representation at a time, with only the elements
//! that locate files. On a whole manifest it knows no lines and no limits, and takes quadratic time.

use std::mem::take;

use dash_mpd_core::{AdaptationSet, MPD, Period, Representation};
use quick_xml::events::Event;

use super::MOST_SEGMENTS;
use crate::warm::source::Stop;
use crate::warm::source::xml::Walk;

const LEVELS: [&str; 4] = ["MPD", "Period", "AdaptationSet", "Representation"];
const KEPT: [&str; 4] = ["BaseURL", "SegmentBase", "SegmentList", "SegmentTemplate"];
/// Periods, adaptation sets and representations. Parsed, each takes over a kilobyte.
const MOST_LEVELS: usize = 200_000;

/// An element of [`LEVELS`] whose end is yet to come.
struct Open {
    line: u64,
    /// Less the levels within it.
    text: String,
}

/// What has ended, and waits for its parent to end.
#[derive(Default)]
struct Closed {
    periods: Vec<Period>,
    sets: Vec<AdaptationSet>,
    representations: Vec<Representation>,
    lines: Vec<u64>,
}

/// The manifest, and the line of each of its representations.
pub fn parse(text: &str) -> Result<(MPD, Vec<u64>), Stop> {
    let (mut walk, mut open, mut closed) = (Walk::new(text), Vec::new(), Closed::default());
    let (mut levels, mut others, mut is_kept) = (0, 0, true);
    while let Some(event) = walk.next()? {
        if let Event::Start(element) = &event {
            if walk.depth == open.len() + 1 {
                let name = element.local_name();
                let is_level = open.is_empty() || LEVELS.get(open.len()) == Some(&name.as_ref());
                is_kept = is_level || KEPT.contains(&name.as_ref());
                if is_level {
                    let (line, text) = (walk.line(), String::new());
                    open.push(Open { line, text });
                    levels += 1;
                }
            }
            others += u64::from(is_kept && walk.depth > open.len());
            if levels > MOST_LEVELS || others > MOST_SEGMENTS {
                let cause = format!(
                    "the manifest has over {MOST_SEGMENTS} segments, or {MOST_LEVELS} periods, adaptation sets and representations"
                );
                return Err(Stop::at(walk.line(), cause));
            }
        }
        let has_ended = walk.depth < open.len();
        if let Some(innermost) = open.last_mut().filter(|_| is_kept || has_ended) {
            innermost.text.push_str(walk.source());
        }
        if let Some(element) = open.pop_if(|_| has_ended)
            && let Some(manifest) = closed.add(element, open.len())?
        {
            return Ok((manifest, closed.lines));
        }
    }
    Err(Stop::unreadable("the manifest is empty"))
}

impl Closed {
    /// Gives the manifest once that itself has ended.
    fn add(&mut self, element: Open, level: usize) -> Result<Option<MPD>, Stop> {
        let wrap = |text, parent: &&str| format!("<{parent}>{text}</{parent}>");
        let alone = LEVELS[..level].iter().rfold(element.text, wrap);
        let mut manifest = dash_mpd_core::parse(&alone)
            .map_err(|error| Stop::at(element.line, error.to_string().replace("[0].", ".")))?;
        let Some(mut period) = manifest.periods.pop() else {
            manifest.periods = take(&mut self.periods);
            return Ok(Some(manifest));
        };
        let Some(mut set) = period.adaptations.pop() else {
            period.adaptations = take(&mut self.sets);
            self.periods.push(period);
            return Ok(None);
        };
        if let Some(representation) = set.representations.pop() {
            self.representations.push(representation);
            self.lines.push(element.line);
        } else {
            set.representations = take(&mut self.representations);
            self.sets.push(set);
        }
        Ok(None)
    }
}
