//! What `warm` learns as it runs, shown on standard error as progress and problems.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use indicatif::ProgressBar;

use super::WarmArgs;
use super::feed::ReadProgress;
use crate::cli::output::{self, bytes, count};
use crate::warm::{Problem, UrlOutcome, WarmSummary};

/// Without `--verbose`: lines shown for each kind of problem, and for the sources' faults.
const SHOWN_OF_A_KIND: u64 = 5;
const SHOWN_FAULTS: u64 = 100;
/// Without `--verbose`: entries in each of the JSON summary's lists.
const LISTED: usize = 1000;

pub struct Report {
    pub is_check: bool,
    pub started: Instant,
    pub found: Arc<ReadProgress>,
    pub summary: WarmSummary,
    pub fault_count: u64,
    pub faults: Vec<String>,
    /// The lockfiles' entries that no mirror serves.
    pub left_out_count: u64,
    pub left_out: Vec<String>,
    pub problems: Vec<Problem>,
    /// The signal that ended the run.
    pub interruption: Option<i32>,
    verbose: bool,
    most_listed: usize,
    bar: ProgressBar,
    by_kind: HashMap<String, u64>,
    unshown: u64,
}

impl Report {
    pub fn new(flags: &WarmArgs, found: Arc<ReadProgress>) -> Report {
        Report {
            is_check: flags.check,
            verbose: flags.verbose,
            most_listed: if flags.verbose && flags.json {
                usize::MAX
            } else {
                LISTED
            },
            bar: output::progress_bar(),
            started: Instant::now(),
            found,
            summary: WarmSummary::default(),
            fault_count: 0,
            faults: Vec::new(),
            left_out_count: 0,
            left_out: Vec::new(),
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
        if self.faults.len() < self.most_listed {
            self.faults.push(fault);
        }
    }

    pub fn leave_out(&mut self, entry: String) {
        self.left_out_count += 1;
        self.show_if(self.left_out_count <= SHOWN_FAULTS, &entry);
        if self.left_out.len() < self.most_listed {
            self.left_out.push(entry);
        }
    }

    pub fn problem(&mut self, problem: Problem) {
        let kind = match &problem.outcome {
            UrlOutcome::Refused { reason } => format!("not stored: {reason}"),
            UrlOutcome::Failed { cause } | UrlOutcome::Skipped { cause } => cause.clone(),
            UrlOutcome::Stale => "stale".to_owned(),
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
        if self.problems.len() < self.most_listed {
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

    pub fn update(&mut self, summary: WarmSummary) {
        let is_all = self.found.is_all.load(Ordering::Acquire);
        let found = self.found.urls.load(Ordering::Relaxed);
        self.bar.set_prefix(if is_all { "" } else { "+" });
        self.bar.set_length(found.max(1));
        self.bar
            .set_position(summary.urls - summary.package_urls + summary.packages);
        self.bar
            .set_message(match summary.urls - summary.stored - summary.fresh {
                _ if found == 0 => "reading".to_owned(),
                _ if summary.backing_off => "the origin is busy; waiting".to_owned(),
                0 => bytes(summary.stored_bytes + summary.fresh_bytes),
                others => format!("{} not stored", count(others)),
            });
        self.summary = summary;
    }

    pub fn end_progress(&self) {
        self.bar.finish_and_clear();
        if self.unshown > 0 {
            let unshown = count(self.unshown);
            output::remark(format_args!("and {unshown} more; --verbose names them all"));
        }
    }

    pub fn interrupted(&mut self, signal: i32) {
        self.interruption = Some(signal);
    }
}
