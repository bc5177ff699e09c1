//! The tables and sentences that `stats` and `top` share.

use std::cmp::Reverse;

use clap::ValueEnum;

use super::table::TextTable;
use crate::cli::output::printable;
use crate::metrics::units::{bytes, count, latency, percent, quantile, span};
use crate::metrics::{Fault, Miss, Part, Rates, Snapshot, Summary};

pub const NO_FAULT: &str = "Nothing is wrong now.";

/// What misses are ranked by.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Ranking {
    #[default]
    Bytes,
    Requests,
}

/// When, on which node, and what.
pub fn fault(fault: &Fault, snapshot: &Snapshot) -> String {
    let between = |start: u64, end: u64| span(end.saturating_sub(start) as f64 / 1e3);
    let lasted = between(fault.since, fault.until.unwrap_or(snapshot.time));
    let ended = (fault.until).map(|it| format!(", until {} ago", between(it, snapshot.time)));
    let node = (!fault.node.is_empty()).then(|| format!(" on {}", fault.node));
    let [ended, node] = [ended, node].map(Option::unwrap_or_default);
    printable(&format!("For {lasted}{ended}{node}: {}", fault.finding)).to_string()
}

pub fn parts(summary: &Summary) -> TextTable {
    let row = |part: &Part| [format!("{} {}", part.kind, part.name), part.state.clone()];
    TextTable::new(["PART", "STATE"], summary.parts.iter().map(row))
}

/// The same in one line, such as `disks 2/2, memory 3.0%, origins 3/4`.
pub fn parts_in_brief(summary: &Summary) -> String {
    let kinds = ["Origin", "Mirror", "Disk", "Memory", "Fleet"];
    let briefs = kinds.into_iter().filter_map(|kind| {
        let parts = Vec::from_iter(summary.parts.iter().filter(|part| part.kind == kind));
        let (first, name) = (parts.first()?, kind.to_lowercase());
        let working = parts.iter().filter(|part| !part.is_faulty).count();
        Some(match kind {
            "Memory" => format!("{name} {}", percent(first.share)),
            "Fleet" => format!("{name} {}", first.state),
            _ => format!("{name}s {working}/{}", parts.len()),
        })
    });
    Vec::from_iter(briefs).join(", ")
}

pub fn refused(summary: &Summary) -> TextTable {
    let rows = summary.refused.iter();
    let rows = rows.map(|it| [format!("{}: {}", it.limit, it.meaning), count(it.requests)]);
    TextTable::new(["TURNED AWAY", "TIMES"], rows)
}

pub fn title(snapshot: &Snapshot) -> String {
    let nodes = match snapshot.nodes {
        1 => String::new(),
        nodes => format!("{nodes} nodes, "),
    };
    let (version, uptime) = (printable(&snapshot.version), span(snapshot.uptime_seconds));
    format!(
        "larder {version}: {nodes}up {uptime}, connections {}",
        count(snapshot.connections())
    )
}

pub fn first_byte(rates: &Rates) -> String {
    let [median, slow, origin] = [
        rates.first_byte_p50,
        rates.first_byte_p99,
        rates.origin_first_byte_p50,
    ]
    .map(quantile);
    format!("median {median}, p99 {slow}; the origin's median {origin}")
}

pub fn disk(Snapshot { store, .. }: &Snapshot) -> String {
    let (used, capacity) = (bytes(store.bytes), bytes(store.capacity));
    format!(
        "{used} of {capacity}; objects {}, evicted {}",
        count(store.objects),
        count(store.evictions)
    )
}

pub fn routes(summary: &Summary) -> TextTable {
    let rows = summary.routes.iter().map(|(name, rates)| {
        [
            name.clone(),
            count(rates.requests),
            percent(rates.hit_ratio),
            percent(rates.byte_hit_ratio),
            bytes(rates.saved_bytes),
            count(rates.server_errors),
            quantile(rates.first_byte_p99),
        ]
    });
    TextTable::new(
        [
            "ROUTE",
            "REQUESTS",
            "HITS",
            "BYTE HITS",
            "SAVED",
            "5XX",
            "P99",
        ],
        rows,
    )
}

pub fn ranked(snapshot: &Snapshot, ranking: Ranking) -> Vec<&Miss> {
    let mut misses = Vec::from_iter(&snapshot.misses);
    if let Ranking::Requests = ranking {
        misses.sort_by_key(|miss| Reverse(miss.requests));
    }
    misses
}

pub fn misses(snapshot: &Snapshot, ranking: Ranking) -> TextTable {
    let place = |miss: &Miss| match (miss.prefix.as_str(), snapshot.recent.routes.len()) {
        ("", _) => format!("route {}", miss.route),
        (prefix, 1) => prefix.to_owned(),
        (prefix, _) => format!("{prefix} ({})", miss.route),
    };
    let rows = ranked(snapshot, ranking).into_iter();
    let rows = rows.map(|miss| {
        [
            place(miss),
            miss.reason.clone(),
            count(miss.requests),
            bytes(miss.origin_bytes),
        ]
    });
    let heading = match ranking {
        Ranking::Bytes => "MISSES BY BYTES",
        Ranking::Requests => "MISSES BY REQUESTS",
    };
    TextTable::new([heading, "WHY", "REQUESTS", "FROM ORIGIN"], rows)
}

pub fn sizes(summary: &Summary) -> TextTable {
    let rows = summary.size_curve.iter().map(|size| {
        let note = if size.factor == 1.0 {
            "now".to_owned()
        } else if size.or_else.is_some() {
            format!("{}x, unsure", size.factor)
        } else {
            format!("{}x, estimated", size.factor)
        };
        let name = format!("{} ({note})", bytes(size.capacity));
        let [hits, byte_hits] = size.texts.clone();
        [name, hits, byte_hits]
    });
    TextTable::new(["CACHE SIZE", "HITS", "BYTE HITS"], rows)
}

pub fn fills(snapshot: &Snapshot) -> TextTable {
    let rows = snapshot.fills.iter().map(|fill| {
        let length = fill.length.map_or("?".to_owned(), bytes);
        [
            fill.path.clone(),
            bytes(fill.received),
            length,
            span(fill.elapsed_millis as f64 / 1e3),
        ]
    });
    let heading = format!(
        "FILLS IN PROGRESS: {}",
        snapshot.fills_running.max(snapshot.fills.len() as u64)
    );
    TextTable::new([&heading, "RECEIVED", "OF", "FOR"], rows)
}

pub fn pools(snapshot: &Snapshot) -> TextTable {
    let rows = snapshot.pools.iter().map(|(name, pool)| {
        let mean = |micros: u64| {
            latency((pool.tasks > 0).then(|| micros as f64 / pool.tasks as f64 / 1e6))
        };
        [
            name.clone(),
            format!("{}/{}", pool.busy, pool.threads),
            count(pool.queued),
            count(pool.tasks),
            mean(pool.wait_micros),
            mean(pool.run_micros),
            count(pool.overflows),
        ]
    });
    TextTable::new(
        [
            "POOL",
            "BUSY",
            "QUEUED",
            "TASKS",
            "WAIT",
            "RUN",
            "OVERFLOWS",
        ],
        rows,
    )
}
