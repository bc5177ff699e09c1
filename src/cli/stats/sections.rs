//! The tables and sentences that `stats` and `top` share.

use super::table::TextTable;
use crate::cli::output::printable;
use crate::metrics::units::{bytes, count, latency, percent, span};
use crate::metrics::{Miss, Rates, Snapshot, Summary};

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
    .map(latency);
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
            latency(rates.first_byte_p99),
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

pub fn misses(snapshot: &Snapshot) -> TextTable {
    let place = |miss: &Miss| match (miss.prefix.as_str(), snapshot.recent.routes.len()) {
        ("", _) => format!("route {}", miss.route),
        (prefix, 1) => prefix.to_owned(),
        (prefix, _) => format!("{prefix} ({})", miss.route),
    };
    let rows = snapshot.misses.iter();
    let rows = rows.map(|miss| {
        [
            place(miss),
            miss.reason.clone(),
            count(miss.requests),
            bytes(miss.origin_bytes),
        ]
    });
    TextTable::new(["COSTLIEST MISSES", "WHY", "REQUESTS", "FROM ORIGIN"], rows)
}

pub fn sizes(summary: &Summary) -> TextTable {
    let rows = summary.size_curve.iter().map(|size| {
        let note = if size.factor == 1.0 {
            "now".to_owned()
        } else {
            format!("{}x, estimated", size.factor)
        };
        let name = format!("{} ({note})", bytes(size.capacity));
        [
            name,
            percent(Some(size.hit_ratio)),
            percent(Some(size.byte_hit_ratio)),
        ]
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

pub fn no_advice(summary: &Summary) -> &'static str {
    if summary.overall.requests == 0 {
        "No requests yet."
    } else {
        "Nothing stands out to change."
    }
}
