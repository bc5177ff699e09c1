//! Everything that can be watched, at one moment, of one node or of several added up.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::figures::figures;
use super::misses::rank;
use super::{Fault, Figures, Histogram, LabelCounts, Miss, Process, Traffic};

/// Upper bounds, in seconds, for the age at eviction.
pub const AGE_BOUNDS: [u64; 6] = [60, 600, 3600, 21_600, 86_400, 604_800];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub version: String,
    pub nodes: u64,
    /// Seconds since the Unix epoch.
    pub start_time: u64,
    pub uptime_seconds: f64,
    /// When it was taken, in milliseconds since the Unix epoch.
    pub time: u64,
    /// Those of now and of the last hour.
    pub faults: Vec<Fault>,
    /// By route.
    pub origins: BTreeMap<String, OriginFigures>,
    /// Since the start.
    pub total: Traffic,
    /// In the last `recent_seconds`, which is about an hour once the daemon is that old.
    pub recent: Traffic,
    pub recent_seconds: f64,
    /// The recent misses with the most bytes or requests, by bytes.
    pub misses: Vec<Miss>,
    pub store: StoreFigures,
    /// By path.
    pub disks: BTreeMap<String, DiskFigures>,
    pub pools: BTreeMap<String, PoolFigures>,
    pub fills_running: u64,
    /// The longest running first. Empty for readers without the token.
    pub fills: Vec<FillFigures>,
    pub reloads: LabelCounts,
    pub last_reload_failed: bool,
    /// For each host to which a mirror's origin points in vain: the line that would list it.
    pub unlisted_hosts: BTreeSet<String>,
    pub log_lines_dropped: LabelCounts,
    pub process: Process,
    pub fleet: FleetFigures,
}

figures! {
    pub struct StoreFigures {
        pub bytes: u64,
        pub capacity: u64,
        pub objects: u64,
        pub written_bytes: u64,
        pub evictions: u64,
        /// In seconds.
        pub eviction_age: Histogram,
        pub checksum_failures: u64,
        pub disk_errors: u64,
        pub purges: u64,
        pub directory_losses: u64,
        pub directory_missing: u64,
        pub buffer_bytes: u64,
        pub buffer_capacity: u64,
        pub buffer_waits: u64,
        pub disk_wait_micros: u64,
    }
}

figures! {
    /// Sizes are zero while it is out of service.
    pub struct DiskFigures {
        pub out_of_service: u64,
        pub departures: u64,
        pub bytes: u64,
        pub capacity: u64,
        pub objects: u64,
    }
}

figures! {
    /// All zero for a node with no NATS servers set.
    pub struct FleetFigures {
        pub members: u64,
        pub disconnected: u64,
        pub unsent: u64,
        pub local_purges: u64,
    }
}

figures! {
    /// The pools of one name, over all workers.
    pub struct PoolFigures {
        pub threads: u64,
        pub busy: u64,
        pub queued: u64,
        pub tasks: u64,
        pub wait_micros: u64,
        pub run_micros: u64,
        pub overflows: u64,
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OriginFigures {
    /// Empty for readers without the token.
    pub address: String,
    /// The kind, if the route is a mirror.
    pub mirror: Option<String>,
    pub unlisted_hosts: u64,
    pub is_offline: bool,
    pub outage: Option<Outage>,
    /// It keeps failing between good answers.
    pub is_unsteady: bool,
}

/// Failures in a row. Times are in milliseconds since the Unix epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub since: u64,
    pub last: u64,
    pub failures: u64,
    /// The last one's fixed word, or its status.
    pub error: String,
    /// Empty for readers without the token.
    pub cause: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FillFigures {
    pub path: String,
    pub received: u64,
    pub length: Option<u64>,
    pub elapsed_millis: u64,
}

impl Snapshot {
    pub fn connections(&self) -> u64 {
        self.total
            .connections_opened
            .saturating_sub(self.total.connections_closed)
    }

    pub fn current_faults(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(|fault| fault.until.is_none())
    }

    /// Adds another node.
    pub fn add(&mut self, other: &Snapshot) {
        if self.nodes == 0 {
            self.clone_from(other);
            return;
        }
        self.nodes += other.nodes;
        self.start_time = self.start_time.min(other.start_time);
        self.uptime_seconds = self.uptime_seconds.max(other.uptime_seconds);
        self.time = self.time.max(other.time);
        self.faults.extend_from_slice(&other.faults);
        self.faults.sort_by_key(|fault| fault.until.map(Reverse));
        for (route, theirs) in &other.origins {
            let own = (self.origins.entry(route.clone())).or_insert_with(|| theirs.clone());
            own.outage = own.outage.take().or_else(|| theirs.outage.clone());
            own.is_unsteady |= theirs.is_unsteady;
            own.unlisted_hosts = own.unlisted_hosts.max(theirs.unlisted_hosts);
        }
        self.total.add(&other.total);
        self.recent.add(&other.recent);
        self.recent_seconds = self.recent_seconds.max(other.recent_seconds);
        self.misses = rank(self.misses.drain(..).chain(other.misses.iter().cloned()));
        self.store.add(&other.store);
        self.disks.add(&other.disks);
        self.pools.add(&other.pools);
        self.fills_running += other.fills_running;
        self.fills.extend_from_slice(&other.fills);
        self.fills.sort_by_key(|fill| Reverse(fill.elapsed_millis));
        self.reloads.add(&other.reloads);
        self.last_reload_failed |= other.last_reload_failed;
        (self.unlisted_hosts).extend(other.unlisted_hosts.iter().cloned());
        self.log_lines_dropped.add(&other.log_lines_dropped);
        self.process.add(&other.process);
        self.fleet.add(&other.fleet);
    }

    /// Leaves what may be shown without the token: misses are then grouped by route and reason.
    pub fn hide_urls(&mut self) {
        let hide = |miss| Miss {
            prefix: String::new(),
            example: String::new(),
            ..miss
        };
        self.misses = rank(self.misses.drain(..).map(hide));
        self.fills.clear();
        self.faults.iter_mut().for_each(|fault| fault.cause.clear());
        for origin in self.origins.values_mut() {
            origin.address.clear();
            origin.outage.iter_mut().for_each(|it| it.cause.clear());
        }
    }
}
