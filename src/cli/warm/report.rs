//! What `warm` shows: progress and problems on standard error, then the summary on standard output.

use std::collections::HashMap;
use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use clap::builder::styling::Style;
use indicatif::ProgressBar;
use serde::Serialize;

use crate::cli::output::{
    self, BAD, DOUBTFUL, FAINT, GOOD, PLAIN, bytes, count, counted, styled, wrapped,
};
use crate::warm::{Outcome, Problem, Summary};

/// Without `--verbose`: lines shown for each kind of problem, and for the sources' faults.
const SHOWN_OF_A_KIND: u64 = 5;
const SHOWN_FAULTS: u64 = 100;
/// Without `--verbose`: entries in each of the JSON summary's lists.
const LISTED: usize = 1000;

pub struct Report {
    is_check: bool,
    verbose: bool,
    bar: ProgressBar,
    started: Instant,
    found: Arc<AtomicU64>,
    summary: Summary,
    fault_count: u64,
    faults: Vec<String>,
    problems: Vec<Problem>,
    by_kind: HashMap<String, u64>,
    unshown: u64,
    /// The signal that ended the run.
    interruption: Option<i32>,
}

impl Report {
    pub fn new(is_check: bool, verbose: bool, found: Arc<AtomicU64>) -> Report {
        Report {
            is_check,
            verbose,
            bar: output::progress_bar(),
            started: Instant::now(),
            found,
            summary: Summary::default(),
            fault_count: 0,
            faults: Vec::new(),
            problems: Vec::new(),
            by_kind: HashMap::new(),
            unshown: 0,
            interruption: None,
        }
    }

    pub fn say(&self, text: &str) {
        self.bar.suspend(|| output::remark(text));
    }

    pub fn fault(&mut self, fault: String) {
        self.fault_count += 1;
        self.show_if(self.fault_count <= SHOWN_FAULTS, &fault);
        if self.verbose || self.faults.len() < LISTED {
            self.faults.push(fault);
        }
    }

    pub fn problem(&mut self, problem: Problem) {
        let kind = match &problem.outcome {
            Outcome::Refused { reason } => format!("not stored: {reason}"),
            Outcome::Failed { cause } | Outcome::Skipped { cause } => cause.clone(),
            Outcome::Stale => "stale".to_owned(),
            _ => "not in the cache".to_owned(),
        };
        let label = if problem.label.is_empty() {
            String::new()
        } else {
            format!(" ({})", problem.label)
        };
        let text = format!("{}{label}: {kind}", problem.url);
        let seen = *self
            .by_kind
            .entry(kind)
            .and_modify(|seen| *seen += 1)
            .or_insert(1);
        self.show_if(seen <= SHOWN_OF_A_KIND, &text);
        if self.verbose || self.problems.len() < LISTED {
            self.problems.push(problem);
        }
    }

    fn show_if(&mut self, is_among_first: bool, text: &str) {
        if self.verbose || is_among_first {
            self.say(text);
        } else {
            self.unshown += 1;
        }
    }

    pub fn update(&mut self, summary: Summary) {
        let found = self.found.load(Ordering::Relaxed);
        self.bar.set_length(found.max(1));
        self.bar.set_position(summary.urls);
        self.bar
            .set_message(match summary.urls - summary.stored - summary.fresh {
                _ if found == 0 => "reading".to_owned(),
                _ if summary.backing_off => "the origin is busy; waiting".to_owned(),
                0 => bytes(summary.stored_bytes + summary.fresh_bytes),
                others => format!("{} not stored", count(others)),
            });
        self.summary = summary;
    }

    pub fn interrupted(&mut self, signal: i32) {
        self.interruption = Some(signal);
    }

    fn is_complete(&self) -> bool {
        // No URL at all is most likely a failed export.
        self.summary.urls > 0
            && self.summary.is_complete()
            && self.fault_count == 0
            && self.interruption.is_none()
    }

    pub fn exit_code(&self) -> ExitCode {
        let ended = if self.is_complete() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        };
        self.interruption.map_or(ended, crate::cli::ended_by)
    }

    pub fn print(&self, as_json: bool) -> io::Result<()> {
        self.bar.finish_and_clear();
        if self.unshown > 0 {
            output::remark(format_args!(
                "and {} more; --verbose names them all",
                count(self.unshown)
            ));
        }
        if as_json {
            return self.print_json();
        }
        output::line(styled(output::STRONG, &self.headline()))?;
        self.print_counts()?;
        self.warnings()
            .iter()
            .try_for_each(|warning| output::line(wrapped(DOUBTFUL, 0, warning)))
    }

    fn print_json(&self) -> io::Result<()> {
        #[derive(Serialize)]
        struct Json<'a> {
            complete: bool,
            interrupted: bool,
            larger_than_cache: bool,
            seconds: f64,
            #[serde(flatten)]
            summary: &'a Summary,
            source_error_count: u64,
            source_errors: &'a [String],
            problems: &'a [Problem],
        }
        output::json(&Json {
            complete: self.is_complete(),
            interrupted: self.interruption.is_some(),
            larger_than_cache: self.summary.is_larger_than_cache(),
            seconds: self.started.elapsed().as_millis() as f64 / 1000.0,
            summary: &self.summary,
            source_error_count: self.fault_count,
            source_errors: &self.faults,
            problems: &self.problems,
        })
    }

    fn headline(&self) -> String {
        let summary = &self.summary;
        let (held, urls) = (summary.stored + summary.fresh, counted(summary.urls, "URL"));
        let seconds = self.started.elapsed().as_secs_f64();
        let time = if seconds < 10.0 {
            format!("{seconds:.1} s")
        } else {
            output::span(seconds)
        };
        if self.interruption.is_some() {
            format!("Interrupted after {urls} and {time}. Run it again to resume.")
        } else if summary.urls == 0 {
            "No URLs were found.".to_owned()
        } else if self.is_check {
            // Rounded down, so that 100% means all.
            let share = (held * 1000 / summary.urls) as f64 / 1000.0;
            format!(
                "{} of {urls} fresh in the cache ({})",
                count(held),
                output::percent(Some(share))
            )
        } else {
            format!("Warmed {} of {urls} in {time}", count(held))
        }
    }

    fn print_counts(&self) -> io::Result<()> {
        let summary = &self.summary;
        let width = count(summary.urls.max(self.fault_count)).len();
        let indent = width + 17;
        let row = |style: Style, number: u64, name: &str, detail: &str| {
            if number == 0 {
                return Ok(());
            }
            let detail = wrapped(PLAIN, indent, detail);
            let number = styled(style, &format!("{:>width$}", count(number)));
            output::line(format!("  {number} {name:<14}{detail}").trim_end())
        };
        row(GOOD, summary.stored, "stored", &bytes(summary.stored_bytes))?;
        row(
            GOOD,
            summary.fresh,
            if self.is_check {
                "fresh"
            } else {
                "already fresh"
            },
            &bytes(summary.fresh_bytes),
        )?;
        row(DOUBTFUL, summary.stale, "stale", "")?;
        row(DOUBTFUL, summary.missing, "missing", "")?;
        for (reason, &number) in &summary.refused {
            row(
                DOUBTFUL,
                number,
                "refused",
                &format!("{reason}: {}", reason.meaning()),
            )?;
            output::line(format_args!(
                "{:1$}{2}",
                "",
                indent,
                wrapped(FAINT, indent, reason.remedy())
            ))?;
        }
        row(BAD, summary.failed, "failed", "")?;
        for (cause, &number) in &summary.skipped {
            row(DOUBTFUL, number, "skipped", cause)?;
        }
        row(
            BAD,
            self.fault_count,
            "unreadable",
            "lines or files of the sources",
        )
    }

    fn warnings(&self) -> Vec<String> {
        let summary = &self.summary;
        let varies = |(field, &number): (&String, &u64)| {
            format!(
                "The origin varies {} on {field}, so only requests with the same {field} as this run's will hit. \
                 Drop it from the origin's Vary, or warm each value with -H.",
                counted(number, "URL")
            )
        };
        let mut warnings: Vec<_> = summary.varies_on.iter().map(varies).collect();
        if summary.never_fresh > 0 {
            warnings.push(format!(
                "The origin gave {} no lifetime, so each request will revalidate. \
                 Send Cache-Control: max-age, or set default_ttl.",
                counted(summary.never_fresh, "URL")
            ));
        }
        if summary.is_larger_than_cache() {
            let set = bytes(summary.stored_bytes + summary.fresh_bytes);
            let capacity = bytes(summary.capacity.unwrap_or_default());
            warnings.push(format!(
                "The set is larger than the cache can hold ({set} of bodies, in {capacity}): about {} already evicted. \
                 Raise --max-size, or warm less with --top or --max-bytes.",
                counted(summary.evicted, "URL")
            ));
        }
        warnings
    }
}
