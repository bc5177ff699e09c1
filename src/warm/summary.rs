//! What a warming run reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::policy::Reason;

/// One line of the run's answer.
#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum WarmEvent {
    Problem(Problem),
    Progress(WarmSummary),
    Done(WarmSummary),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    /// With secrets in its query taken out.
    pub url: String,
    /// What followed the URL on its line.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub label: String,
    #[serde(flatten)]
    pub outcome: UrlOutcome,
}

/// What became of one URL, in all its encodings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum UrlOutcome {
    Stored,
    Fresh,
    /// Found by a check.
    Stale,
    /// Found by a check.
    Missing,
    Refused {
        reason: Reason,
    },
    Failed {
        cause: String,
    },
    Skipped {
        cause: String,
    },
}

impl UrlOutcome {
    pub fn is_held(&self) -> bool {
        matches!(self, UrlOutcome::Stored | UrlOutcome::Fresh)
    }
}

/// Counts are of URLs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WarmSummary {
    pub urls: u64,
    pub stored: u64,
    pub fresh: u64,
    pub stale: u64,
    pub missing: u64,
    pub refused: BTreeMap<Reason, u64>,
    pub failed: u64,
    /// By cause.
    pub skipped: BTreeMap<String, u64>,
    /// The packages, images and models that have been begun, and how many of `urls` are theirs.
    #[serde(default)]
    pub packages: u64,
    #[serde(default)]
    pub package_urls: u64,
    pub stored_bytes: u64,
    pub fresh_bytes: u64,
    /// Stored only for requests that have this run's value of a header, by that header.
    pub varies_on: BTreeMap<String, u64>,
    /// Stored, but with no lifetime left, so that each request will ask the origin first.
    pub never_fresh: u64,
    /// Those of them for which the origin states no lifetime at all.
    pub without_lifetime: u64,
    /// Stored or fresh during the run, and gone by its end. Estimated from a sample in a long run.
    pub evicted: u64,
    pub capacity: Option<u64>,
    /// Requests are being held back for a busy origin.
    pub backing_off: bool,
}

impl WarmSummary {
    pub fn count(&mut self, outcome: &UrlOutcome) {
        self.urls += 1;
        *match outcome {
            UrlOutcome::Stored => &mut self.stored,
            UrlOutcome::Fresh => &mut self.fresh,
            UrlOutcome::Stale => &mut self.stale,
            UrlOutcome::Missing => &mut self.missing,
            UrlOutcome::Refused { reason } => self.refused.entry(*reason).or_default(),
            UrlOutcome::Failed { .. } => &mut self.failed,
            UrlOutcome::Skipped { cause } => self.skipped.entry(cause.clone()).or_default(),
        } += 1;
    }

    pub(super) fn count_for_package(&mut self, outcome: &UrlOutcome) {
        self.package_urls += 1;
        self.count(outcome);
    }

    pub(super) fn count_bytes(&mut self, outcome: &UrlOutcome, length: u64) {
        match outcome {
            UrlOutcome::Stored => self.stored_bytes += length,
            UrlOutcome::Fresh => self.fresh_bytes += length,
            _ => {}
        }
    }

    pub fn is_larger_than_cache(&self) -> bool {
        let bytes = self.stored_bytes + self.fresh_bytes;
        self.evicted > 0 || self.capacity.is_some_and(|capacity| bytes > capacity)
    }

    /// Whether the cache now holds every URL.
    pub fn is_complete(&self) -> bool {
        self.stored + self.fresh == self.urls && !self.is_larger_than_cache()
    }
}
