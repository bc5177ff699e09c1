//! Which segments a template stands for: all of a period's, or those that a live stream has now.

use std::ops::Range;
use std::time::Duration;

use dash_mpd_core::{MPD, S};

use crate::clock::Timestamp;

/// A count that is whole but for rounding must not gain or lose a segment.
const SLACK: f64 = 1e-6;

/// In seconds from a period's start.
#[derive(Clone, Copy)]
pub struct Window {
    /// The period's end, if that is known.
    end: Option<f64>,
    live: Option<Live>,
}

/// A live stream has the segments that ended between these times.
#[derive(Clone, Copy)]
struct Live {
    oldest: f64,
    now: f64,
}

fn is_live(manifest: &MPD) -> bool {
    manifest.mpdtype.as_deref() == Some("dynamic")
}

/// The likely cause of an absurd number of segments.
pub fn advice(manifest: &MPD) -> &'static str {
    if is_live(manifest) && manifest.timeShiftBufferDepth.is_none() {
        "; it is live, and with no timeShiftBufferDepth it offers all since its start"
    } else {
        ""
    }
}

impl Window {
    /// None for a live period that has been announced with no start.
    pub fn of_periods(manifest: &MPD, now: Timestamp) -> Result<Vec<Option<Window>>, &'static str> {
        let seconds = |duration: Option<Duration>| duration.map(|it| it.as_secs_f64());
        let elapsed = match manifest.availabilityStartTime {
            _ if !is_live(manifest) => None,
            Some(began) => Some((now.0 as i64 - began.timestamp_millis()) as f64 / 1000.0),
            None => return Err("a dynamic manifest needs an availabilityStartTime"),
        };
        let depth = seconds(manifest.timeShiftBufferDepth).unwrap_or(f64::INFINITY);
        let (mut windows, mut last_end) = (Vec::new(), Some(0.0));
        for (index, period) in manifest.periods.iter().enumerate() {
            let start = seconds(period.start).or(last_end);
            let next_start = match manifest.periods.get(index + 1) {
                Some(next) => seconds(next.start),
                None => seconds(manifest.mediaPresentationDuration),
            };
            let end = seconds(period.duration).or_else(|| Some(next_start? - start?));
            last_end = start.zip(end).map(|(start, length)| start + length);
            let live = elapsed.zip(start).map(|(elapsed, start)| Live {
                oldest: elapsed - start - depth,
                now: elapsed - start,
            });
            windows.push((live.is_some() || elapsed.is_none()).then_some(Window { end, live }));
        }
        Ok(windows)
    }
}

/// What a template may name.
#[derive(Clone, Copy, Default)]
pub struct Segment {
    pub number: u64,
    pub time: u64,
    /// From 1, within a segment sequence.
    pub part: u64,
}

/// Segments of one length, end to end.
pub struct Series {
    number: u64,
    time: u64,
    /// In ticks. Some packagers write a fraction.
    duration: f64,
    parts: u64,
    /// Which of them there are, where 0 is the one with `number` and `time`.
    present: Range<u64>,
}

impl Series {
    pub fn size(&self) -> u64 {
        (self.present.end.saturating_sub(self.present.start)).saturating_mul(self.parts)
    }

    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        self.present.clone().flat_map(move |index| {
            let (number, time) = (self.number.saturating_add(index), self.time_of(index));
            (1..=self.parts).map(move |part| Segment { number, time, part })
        })
    }

    /// Ticks since 1970 are too many for a float, so the whole ones are multiplied as integers.
    fn time_of(&self, index: u64) -> u64 {
        let fractions = (self.duration.fract() * index as f64).round() as u64;
        let ticks = (self.duration as u64).saturating_mul(index);
        self.time.saturating_add(ticks).saturating_add(fractions)
    }
}

/// A template's attributes. Times are in ticks of `timescale` a second.
pub struct Numbering<'a> {
    pub timescale: u64,
    /// The time at which the period starts.
    pub time_offset: u64,
    /// How long after that the first segment starts, if there is no timeline.
    pub first_delay: i64,
    pub first: u64,
    pub last: Option<u64>,
    pub duration: Option<f64>,
    pub timeline: Option<&'a [S]>,
}

impl Numbering<'_> {
    pub fn series(&self, window: Window) -> Result<Vec<Series>, &'static str> {
        let mut series = Series {
            number: self.first,
            time: self.time_offset,
            duration: self.duration.unwrap_or(1.0),
            parts: 1,
            present: 0..1,
        };
        if self.timescale == 0 {
            return Err("its timescale is 0");
        }
        let Some(timeline) = self.timeline else {
            // With no duration either, the period is one segment.
            if self.duration.is_some() {
                series.present = self.until_the_end(&series, self.first_delay as f64, window)?;
            }
            return Ok(vec![self.up_to_the_last(series)]);
        };
        let (mut all, mut number, mut time) = (Vec::new(), self.first, 0);
        for (index, entry) in timeline.iter().enumerate() {
            series = Series {
                number: entry.n.unwrap_or(number),
                time: entry.t.unwrap_or(time),
                duration: entry.d as f64,
                parts: entry.k.unwrap_or(1).max(1),
                present: 0..0,
            };
            let next_time = timeline.get(index + 1).and_then(|next| next.t);
            // What a live timeline lists is there, whatever this machine's clock says.
            series.present = match (u64::try_from(entry.r.unwrap_or(0)), next_time) {
                (Ok(repeats), _) => 0..repeats + 1,
                (Err(_), Some(next)) => {
                    0..next.saturating_sub(series.time).div_ceil(entry.d.max(1))
                }
                (Err(_), None) => {
                    let delay = i128::from(series.time) - i128::from(self.time_offset);
                    self.until_the_end(&series, delay as f64, window)?
                }
            };
            number = series.number.saturating_add(series.present.end);
            time = series.time_of(series.present.end);
            all.push(self.up_to_the_last(series));
        }
        Ok(all)
    }

    /// Those of a series that starts `delay` ticks into its period, and goes on as long as that does.
    fn until_the_end(
        &self,
        series: &Series,
        delay: f64,
        window: Window,
    ) -> Result<Range<u64>, &'static str> {
        if !series.duration.is_normal() || series.duration < 0.0 {
            return Err("its segments have no length");
        }
        let lengths = |seconds: f64| (seconds * self.timescale as f64 - delay) / series.duration;
        let ended_by = |seconds| (lengths(seconds) + SLACK).floor() as u64;
        let in_period = window.end.map(|end| (lengths(end) - SLACK).ceil() as u64);
        let most = in_period.unwrap_or(u64::MAX);
        match window.live {
            // A period's last segment may be cut short by its end.
            Some(live) if window.end.is_some_and(|end| end <= live.now) => {
                Ok(ended_by(live.oldest)..most)
            }
            Some(live) => Ok(ended_by(live.oldest)..ended_by(live.now).min(most)),
            None if in_period.is_some() || self.last.is_some() => Ok(0..most),
            None => Err("its segments cannot be counted, since its period has no duration"),
        }
    }

    fn up_to_the_last(&self, mut series: Series) -> Series {
        if let Some(last) = self.last {
            let most = last.saturating_add(1).saturating_sub(series.number);
            series.present.end = series.present.end.min(most);
        }
        series
    }
}
