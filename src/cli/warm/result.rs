//! How `warm` ends: its summary on standard output, and its exit status.

use std::io;
use std::process::ExitCode;
use std::sync::atomic::Ordering;

use clap::builder::styling::Style;
use serde::Serialize;

use super::report::Report;
use crate::cli::output::{
    self, BAD, DOUBTFUL, FAINT, GOOD, PLAIN, bytes, count, counted, styled, wrapped,
};
use crate::policy::NO_LIFETIME;
use crate::warm::{Problem, WarmSummary};

impl Report {
    fn is_complete(&self) -> bool {
        // No URL at all is most likely a failed export.
        self.summary.urls > 0
            && self.summary.is_complete()
            && self.found.is_all.load(Ordering::Acquire)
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
        self.end_progress();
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
            summary: &'a WarmSummary,
            source_error_count: u64,
            source_errors: &'a [String],
            left_out_count: u64,
            left_out: &'a [String],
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
            left_out_count: self.left_out_count,
            left_out: &self.left_out,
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
        let width = count(summary.urls.max(self.fault_count).max(self.left_out_count)).len();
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
            DOUBTFUL,
            self.left_out_count,
            "left out",
            "entries that no mirror serves",
        )?;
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
        if summary.without_lifetime > 0 {
            warnings.push(format!(
                "The origin gave {} no lifetime, so each request will revalidate. {NO_LIFETIME}",
                counted(summary.without_lifetime, "URL")
            ));
        }
        if summary.never_fresh > summary.without_lifetime {
            warnings.push(format!(
                "{} arrived stale or with no-cache, so each request will revalidate. \
                 `larder explain` names the cause and its remedy.",
                counted(summary.never_fresh - summary.without_lifetime, "URL")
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
