//! What to change, in sentences: faults first, then the misses and the size that cost most.

use serde::Serialize;
use strum::IntoEnumIterator;

use super::figures::ratio;
use super::size_curve::ACTUAL;
use super::units::{bytes, count, percent};
use super::{Miss, RouteTraffic, SizeEstimate, Snapshot};
use crate::policy::Reason;

/// A cause with less than this share of the requests and of the bytes is not worth a change.
const WORTHWHILE: f64 = 0.03;
/// The share of failures from which they are reported.
const FAILING: f64 = 0.01;

#[derive(Debug, Serialize)]
pub struct Advice {
    /// Something is broken, not merely short of its best.
    pub fault: bool,
    pub finding: String,
    pub remedy: String,
}

pub(super) fn advise(snapshot: &Snapshot, curve: &[SizeEstimate]) -> Vec<Advice> {
    let traffic = snapshot.recent.all_routes();
    let misses = snapshot
        .misses
        .iter()
        .filter_map(|miss| about_miss(miss, &traffic));
    let mut gains: Vec<(f64, Advice)> = misses.chain(about_size(curve)).collect();
    gains.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut advice = faults(snapshot, &traffic);
    advice.extend(gains.into_iter().take(3).map(|(_, advice)| advice));
    advice
}

fn faults(snapshot: &Snapshot, traffic: &RouteTraffic) -> Vec<Advice> {
    let mut faults = Vec::new();
    let mut report = |finding: String, remedy: &str| {
        faults.push(Advice {
            fault: true,
            finding,
            remedy: remedy.to_owned(),
        });
    };
    if snapshot.last_reload_failed {
        let finding = "The last reload was refused; the older configuration still serves.";
        report(finding.to_owned(), "`larder check` shows the cause.");
    }
    let unanswered = ratio(traffic.origin_failures(), traffic.origin_requests());
    let server_errors = ratio(traffic.server_errors(), traffic.requests());
    if unanswered >= Some(FAILING) {
        let finding = format!("{} of origin requests got no answer.", percent(unanswered));
        report(
            finding,
            "Check the origin; the daemon's log has the errors.",
        );
    } else if server_errors >= Some(FAILING) {
        let finding = format!(
            "{} of responses were server errors.",
            percent(server_errors)
        );
        report(finding, "The access log shows which.");
    }
    let damage = snapshot.store.checksum_failures + snapshot.store.disk_errors;
    if damage > 0 {
        let finding = format!(
            "Disk errors and damaged records since the start: {}.",
            count(damage)
        );
        report(finding, "Check the disk, then run `larder verify`.");
    }
    for (name, pool) in snapshot.pools.iter().filter(|(_, pool)| pool.overflows > 0) {
        let finding = format!(
            "Overflows of pool \"{name}\" since the start: {}.",
            count(pool.overflows)
        );
        report(
            finding,
            "The disk fell behind; raise the pool's threads or max_queue.",
        );
    }
    let dropped: u64 = snapshot.log_lines_dropped.values().sum();
    if dropped > 0 {
        let finding = format!("Log lines dropped since the start: {}.", count(dropped));
        report(finding, "Check the disk or pipe that the log goes to.");
    }
    faults
}

fn about_miss(miss: &Miss, traffic: &RouteTraffic) -> Option<(f64, Advice)> {
    let reason = Reason::iter().find(|reason| reason.as_str() == miss.reason)?;
    // These pass through by design or by the operator's own rule.
    if matches!(
        reason,
        Reason::Method | Reason::Bypass | Reason::Upgrade | Reason::Streaming
    ) {
        return None;
    }
    let of_bytes = ratio(miss.origin_bytes, traffic.sent_bytes()).unwrap_or(0.0);
    let of_requests = ratio(miss.requests, traffic.requests())?;
    let (share, unit) = if of_bytes >= of_requests {
        (of_bytes, "bytes")
    } else {
        (of_requests, "requests")
    };
    let place = if miss.prefix.is_empty() {
        format!("Route {}", miss.route)
    } else {
        miss.prefix.clone()
    };
    let finding = format!(
        "{place}: {} of all {unit} were not stored ({}).",
        percent(Some(share)),
        miss.reason
    );
    (share >= WORTHWHILE).then(|| {
        (
            share,
            Advice {
                fault: false,
                finding,
                remedy: reason.remedy().to_owned(),
            },
        )
    })
}

/// Names the smallest size that is worth having.
fn about_size(curve: &[SizeEstimate]) -> Option<(f64, Advice)> {
    let now = curve.get(ACTUAL)?;
    curve[ACTUAL..].iter().find_map(|larger| {
        let gain = f64::max(
            larger.hit_ratio - now.hit_ratio,
            larger.byte_hit_ratio - now.byte_hit_ratio,
        );
        let finding = format!(
            "At {} the cache would serve about {} of requests and {} of bytes.",
            bytes(larger.capacity),
            percent(Some(larger.hit_ratio)),
            percent(Some(larger.byte_hit_ratio)),
        );
        (gain >= WORTHWHILE).then(|| {
            (
                gain,
                Advice {
                    fault: false,
                    finding,
                    remedy: "Raise --max-size.".to_owned(),
                },
            )
        })
    })
}
