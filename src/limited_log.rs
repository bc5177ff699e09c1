//! Log lines that traffic can cause, at a limited rate.
//!
//! A line is written at once. Its repeats are only counted, and the count is written when the
//! period ends. Each place in the code has its own allowance, so one flood hides no other cause.

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::panic::Location;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::terminal::printable;

const PERIOD: Duration = Duration::from_secs(10);
/// How many different lines one place may write in a period.
const MOST_LINES: usize = 16;

static PERIODS: Mutex<BTreeMap<&Location, LogWindow>> = Mutex::new(BTreeMap::new());

/// Lines with equal text are repeats, so leave out what differs with each request.
#[track_caller]
pub fn warn(line: Arguments) {
    log(line, |text| tracing::warn!("{text}"));
}

#[track_caller]
pub fn info(line: Arguments) {
    log(line, |text| tracing::info!("{text}"));
}

/// Writes the counts of the periods that have ended. Call it every second or so.
pub fn flush_due() {
    PERIODS.lock().retain(|_, period| !period.is_over());
}

/// Writes every count, before the process ends.
pub fn flush() {
    PERIODS.lock().clear();
}

#[track_caller]
fn log(line: Arguments, write: fn(&str)) {
    let line = printable(&line.to_string()).into_owned();
    let mut periods = PERIODS.lock();
    let period = periods.entry(Location::caller());
    let period = period.or_insert_with(|| LogWindow::new(write));
    if period.is_over() {
        *period = LogWindow::new(write);
    }
    period.add(line);
}

/// What one place has logged lately. Dropping it writes what was left out.
struct LogWindow {
    began: Instant,
    write: fn(&str),
    /// Each line that was written, with the number of its repeats.
    written: Vec<(String, u64)>,
    /// The first line past the allowance, with the number of all such.
    others: Option<(String, u64)>,
}

impl LogWindow {
    fn new(write: fn(&str)) -> LogWindow {
        LogWindow {
            began: Instant::now(),
            write,
            written: Vec::new(),
            others: None,
        }
    }

    fn is_over(&self) -> bool {
        self.began.elapsed() >= PERIOD
    }

    fn add(&mut self, line: String) {
        if let Some((_, repeats)) = self.written.iter_mut().find(|(text, _)| *text == line) {
            *repeats += 1;
        } else if self.written.len() < MOST_LINES {
            (self.write)(&line);
            self.written.push((line, 0));
        } else {
            self.others.get_or_insert((line, 0)).1 += 1;
        }
    }
}

impl Drop for LogWindow {
    fn drop(&mut self) {
        for (line, repeats) in self.written.iter().filter(|(_, repeats)| *repeats > 0) {
            (self.write)(&format!("{line} ({repeats} more left out)"));
        }
        if let Some((line, count)) = &self.others {
            (self.write)(&format!("{count} other lines left out, such as: {line}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_written_or_counted() {
        static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let mut period = LogWindow::new(|text| LINES.lock().push(text.to_owned()));
        for cause in (0..100).chain([3, 3]) {
            period.add(format!("cause {cause}"));
        }
        assert_eq!(LINES.lock().len(), MOST_LINES);
        drop(period);
        assert_eq!(
            LINES.lock()[MOST_LINES..],
            [
                "cause 3 (2 more left out)",
                "84 other lines left out, such as: cause 16"
            ]
        );
    }
}
