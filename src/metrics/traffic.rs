//! Everything that is counted about requests, as plain data.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use super::figures::figures;
use super::{Figures, Histogram, LabelCounts, Outcome};
use crate::policy::Reason;

figures! {
    pub struct Traffic {
        pub routes: BTreeMap<String, RouteTraffic>,
        /// The sum of the routes that reloads have removed, so that totals never fall.
        pub removed_routes: RouteTraffic,
        /// By `ReadSource`.
        pub reads: LabelCounts,
        /// By `Limit`.
        pub refused: LabelCounts,
        pub connections_opened: u64,
        pub connections_closed: u64,
        /// What a cache of each size on the size curve would have missed.
        pub simulated: Vec<SimulatedMisses>,
    }
}

figures! {
    pub struct RouteTraffic {
        /// By `Outcome`.
        pub results: LabelCounts,
        /// By status class.
        pub statuses: LabelCounts,
        /// Body bytes sent to clients from the cache.
        pub cache_bytes: u64,
        /// Body bytes sent to clients from the origin.
        pub origin_bytes: u64,
        /// By `Reason`, for those that have occurred.
        pub not_stored: LabelCounts,
        /// Requests that went to the origin only because their stored copy has no lifetime.
        pub without_lifetime: u64,
        pub first_byte: Histogram,
        /// Body bytes received from the origin, whether or not a client took them.
        pub fetched_bytes: u64,
        pub origin_errors: LabelCounts,
        pub origin_first_byte: Histogram,
        /// The origin's answers that were 5xx.
        pub origin_server_errors: u64,
        /// Misses that replaced a copy whose lifetime was over.
        pub expired: u64,
    }
}

figures! {
    pub struct SimulatedMisses {
        pub requests: u64,
        pub bytes: u64,
    }
}

impl Traffic {
    pub fn refusals(&self) -> u64 {
        self.refused.values().sum()
    }

    pub fn all_routes(&self) -> RouteTraffic {
        let mut sum = self.removed_routes.clone();
        self.routes.values().for_each(|route| sum.add(route));
        sum
    }
}

impl RouteTraffic {
    pub fn requests(&self) -> u64 {
        self.results.values().sum()
    }

    pub fn hits(&self) -> u64 {
        let hits = Outcome::iter().filter(|outcome| outcome.is_hit());
        hits.filter_map(|outcome| self.results.get(outcome.as_str()))
            .sum()
    }

    pub fn server_errors(&self) -> u64 {
        self.statuses.get("5xx").copied().unwrap_or(0)
    }

    pub(super) fn not_stored_for(&self, reason: Reason) -> u64 {
        self.not_stored.get(reason.as_str()).copied().unwrap_or(0)
    }

    pub fn sent_bytes(&self) -> u64 {
        self.cache_bytes + self.origin_bytes
    }

    pub fn origin_failures(&self) -> u64 {
        self.origin_errors.values().sum()
    }

    /// Origin requests that got no answer, or a 5xx.
    pub fn origin_trouble(&self) -> u64 {
        self.origin_failures() + self.origin_server_errors
    }

    /// Misses of objects that are stored, or only lacked the room, and had no copy to replace.
    pub(super) fn vacancies(&self) -> u64 {
        let result = |outcome: Outcome| self.results.get(outcome.as_str()).unwrap_or(&0);
        let no_room = [Reason::TooLarge, Reason::NotAdmitted, Reason::NoSpace].map(Reason::as_str);
        let refused =
            (self.not_stored.iter()).filter(|(word, _)| !no_room.contains(&word.as_str()));
        let refused: u64 = refused.map(|(_, count)| count).sum();
        (result(Outcome::Miss) + result(Outcome::Bypass)).saturating_sub(refused + self.expired)
    }

    pub fn origin_requests(&self) -> u64 {
        self.origin_first_byte.count() + self.origin_failures()
    }
}
