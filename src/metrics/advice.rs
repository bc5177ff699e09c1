//! What to change, in sentences: faults first, then whatever would gain the most.

use serde::Serialize;
use strum::IntoEnumIterator;

use super::figures::ratio;
use super::size_curve::ACTUAL;
use super::units::{bytes, count, percent};
use super::{Miss, Outcome, RouteTraffic, SizeEstimate, Snapshot};
use crate::policy::{NO_LIFETIME, Reason};

/// A cause with less than this share of the requests and of the bytes is not worth a change.
const WORTHWHILE: f64 = 0.03;
/// The share of failures from which they are reported.
const FAILING: f64 = 0.01;
/// From this share on, a part is treated as the whole.
const MOST: f64 = 0.8;
/// Every cache has first requests and expiries; these shares of all requests are remarkable.
const MANY_NEW: f64 = 0.5;
const MANY_EXPIRED: f64 = 0.1;
/// Fewer requests than this say nothing about how often URLs repeat.
const ENOUGH_REQUESTS: u64 = 200;
const ENOUGH_REVALIDATIONS: u64 = 3;

#[derive(Debug, Serialize)]
pub struct Advice {
    /// Something is broken, not merely short of its best.
    pub fault: bool,
    pub finding: String,
    /// Empty if the finding says it.
    pub cause: &'static str,
    pub remedy: &'static str,
}

impl Advice {
    fn new(finding: String, cause: &'static str, remedy: &'static str) -> Advice {
        Advice {
            fault: false,
            finding,
            cause,
            remedy,
        }
    }
}

/// With the share of the traffic that it concerns.
type Gain = (f64, Advice);

pub(super) fn advise(snapshot: &Snapshot, curve: &[SizeEstimate]) -> Vec<Advice> {
    let traffic = snapshot.recent.all_routes();
    let refusals = Reason::iter().filter_map(|reason| about_refusals(reason, snapshot, &traffic));
    let mut gains: Vec<Gain> = refusals
        .chain(about_lifetimes(&traffic))
        .chain(about_size(curve))
        .chain(about_reuse(snapshot, &traffic))
        .collect();
    gains.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut advice = faults(snapshot, &traffic);
    advice.extend(gains.into_iter().take(3).map(|(_, advice)| advice));
    advice
}

fn faults(snapshot: &Snapshot, traffic: &RouteTraffic) -> Vec<Advice> {
    let mut faults = Vec::new();
    let mut report = |finding: String, remedy| {
        faults.push(Advice {
            fault: true,
            ..Advice::new(finding, "", remedy)
        });
    };
    if snapshot.last_reload_failed {
        let finding = "The last reload was refused; the older configuration still serves.";
        report(finding.to_owned(), "`larder check` shows the cause.");
    }
    for finding in &snapshot.unlisted_hosts {
        report(
            format!("{finding}."),
            "Until then, clients go there themselves.",
        );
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
    if snapshot.store.directory_missing > 0 {
        let finding = "The cache directory was deleted or replaced, and nothing is being stored.";
        report(
            finding.to_owned(),
            "The daemon's log says why it cannot be used.",
        );
    } else if snapshot.store.directory_losses > 0 {
        let finding = format!(
            "Times that the cache directory was deleted or replaced since the start: {}.",
            count(snapshot.store.directory_losses)
        );
        report(
            finding,
            "It was made again, empty. To empty a cache, use `larder purge --all`.",
        );
    }
    for (path, _) in (snapshot.disks.iter()).filter(|(_, disk)| disk.out_of_service > 0) {
        report(
            format!("The disk {path} is out of service."),
            "The daemon's log says why. It is brought back as soon as it works.",
        );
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

/// Takes a reason as a whole, since one header can cost a little under each of many prefixes.
fn about_refusals(reason: Reason, snapshot: &Snapshot, traffic: &RouteTraffic) -> Option<Gain> {
    use Reason::{AddressDenied, BypassCookie, HttpsOnly, MethodDenied, UploadTooLarge};
    use Reason::{Bypass, Method, OriginError, Purged, Streaming, Upgrade};
    // These are by design, by the operator's own act, or among the faults.
    if matches!(
        reason,
        Method | Upgrade | Streaming | Bypass | BypassCookie | Purged | OriginError
    ) || matches!(
        reason,
        AddressDenied | Reason::NotAuthorized | HttpsOnly | MethodDenied | UploadTooLarge
    ) {
        return None;
    }
    let misses: Vec<&Miss> = snapshot
        .misses
        .iter()
        .filter(|miss| miss.reason == reason.as_str())
        .collect();
    // One user's page is kept out on purpose, and any change would hand it to the next.
    let sum = |figure: fn(&Miss) -> u64| misses.iter().map(|miss| figure(miss)).sum();
    if matches!(reason, Reason::Private | Reason::NoStore)
        && ratio(sum(|miss| miss.personal), sum(|miss| miss.requests)) >= Some(MOST)
    {
        return None;
    }
    let missed_bytes = sum(|miss| miss.origin_bytes);
    let refused = *traffic.not_stored.get(reason.as_str())?;
    // Clients that leave early take less than was fetched for them.
    let of_bytes = ratio(missed_bytes, traffic.sent_bytes().max(missed_bytes)).unwrap_or(0.0);
    let of_requests = ratio(refused, traffic.requests())?;
    let by_bytes = of_bytes >= of_requests;
    let (share, unit) = if by_bytes {
        (of_bytes, "bytes")
    } else {
        (of_requests, "requests")
    };
    let is_most = |miss: &&&Miss| {
        let part = if by_bytes {
            ratio(miss.origin_bytes, missed_bytes)
        } else {
            ratio(miss.requests, refused)
        };
        part >= Some(MOST) && !miss.prefix.is_empty()
    };
    let place = misses
        .iter()
        .find(is_most)
        .map(|miss| format!(" under {}", miss.prefix));
    let finding = format!(
        "{} of {unit} are lost to {reason}{}.",
        percent(Some(share)),
        place.unwrap_or_default()
    );
    (share >= WORTHWHILE).then(|| {
        (
            share,
            Advice::new(finding, reason.meaning(), reason.remedy()),
        )
    })
}

/// Whether `count` revalidations for want of a lifetime are most of `requests`.
pub(super) fn lifetimes_are_lacking(count: u64, requests: u64) -> bool {
    count >= ENOUGH_REVALIDATIONS && count * 2 > requests
}

fn about_lifetimes(traffic: &RouteTraffic) -> Option<Gain> {
    let (count, requests) = (traffic.without_lifetime, traffic.requests());
    let share = ratio(count, requests).filter(|_| lifetimes_are_lacking(count, requests))?;
    let finding = format!(
        "{} of requests were revalidated at the origin.",
        percent(Some(share))
    );
    let cause = "The origin states no lifetime, so it has to confirm each use of a copy.";
    Some((share, Advice::new(finding, cause, NO_LIFETIME)))
}

/// Names the smallest size that has most of what there is to gain.
fn about_size(curve: &[SizeEstimate]) -> Option<Gain> {
    let now = curve.get(ACTUAL)?;
    let gain = |at: &SizeEstimate| {
        f64::max(
            at.hit_ratio - now.hit_ratio,
            at.byte_hit_ratio - now.byte_hit_ratio,
        )
    };
    let enough = f64::max(WORTHWHILE, MOST * gain(curve.last()?));
    let larger = curve[ACTUAL..].iter().find(|at| gain(at) >= enough)?;
    let finding = format!(
        "At {} it would hit about {:.0}% of requests and {:.0}% of bytes.",
        bytes(larger.capacity),
        larger.hit_ratio * 100.0,
        larger.byte_hit_ratio * 100.0,
    );
    Some((gain(larger), Advice::new(finding, "", "Raise `max_size`.")))
}

/// Misses that were stored, and that no size would prevent. The miniatures know no lifetimes, so
/// what the largest missed was new, and what the one of the real size had kept must have expired.
fn about_reuse(snapshot: &Snapshot, traffic: &RouteTraffic) -> Option<Gain> {
    let requests = Some(traffic.requests()).filter(|&count| count >= ENOUGH_REQUESTS)?;
    let fetched =
        [Outcome::Miss, Outcome::Bypass].map(|it| traffic.results.get(it.as_str()).unwrap_or(&0));
    let stored = (fetched[0] + fetched[1])
        .saturating_sub(traffic.not_stored.values().sum::<u64>() + traffic.without_lifetime);
    let simulated = &snapshot.recent.simulated;
    let new = ratio(stored.min(simulated.last()?.requests), requests)?;
    let expired = ratio(
        stored.saturating_sub(simulated.get(ACTUAL)?.requests),
        requests,
    )?;
    if expired >= MANY_EXPIRED {
        let finding = format!(
            "{} of requests refetched an expired or purged object.",
            percent(Some(expired))
        );
        let remedy = "Send a longer `max-age` from the origin, and check its clock. `larder explain` tells which.";
        return Some((expired, Advice::new(finding, "", remedy)));
    }
    let finding = format!(
        "{} of requests were for URLs not seen lately.",
        percent(Some(new))
    );
    let remedy = "Unless the cache is new, look for parameters that `query` should drop.";
    (new >= MANY_NEW).then(|| (new, Advice::new(finding, "", remedy)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::tests::exchange;
    use crate::metrics::{Exchange, Metrics, Summary};
    use crate::write_batch::Meter;

    /// The findings after 7000 misses, given each one's path and key, in a cache of 250 objects.
    fn findings(reason: Option<Reason>, request: fn(u64) -> (String, u64)) -> Vec<String> {
        let metrics = Metrics::new(1 << 20);
        let route = metrics.recorder().route("site");
        for (path, key_hash) in (0..7000).map(request) {
            let object_size = reason.is_none().then_some(4000);
            route.served(&Exchange {
                reason,
                key_hash,
                object_size,
                ..exchange(Outcome::Miss, &path, 4000)
            });
            route.count(4000, true);
            reason.inspect(|&reason| route.not_stored(reason));
        }
        let mut snapshot = metrics.snapshot();
        snapshot.store.capacity = 1 << 20;
        Summary::of(&snapshot)
            .advice
            .into_iter()
            .map(|advice| advice.finding)
            .collect()
    }

    #[test]
    fn a_reason_is_named_whether_it_has_one_prefix_or_a_thousand() {
        let one = findings(Some(Reason::Private), |_| ("/api/a".into(), 0));
        assert_eq!(one, ["100.0% of bytes are lost to private under /api/."]);
        let many = findings(Some(Reason::NoFreshness), |index| {
            (format!("/d{}/a", index % 1000), 0)
        });
        assert_eq!(many, ["100.0% of requests are lost to no_freshness."]);
    }

    #[test]
    fn too_little_room_short_lifetimes_and_unique_urls_are_told_apart() {
        let crowded = findings(None, |index| ("/a".into(), index % 700));
        assert!(crowded[0].starts_with("At 4.0 MiB"), "{crowded:?}");
        let expiring = findings(None, |index| ("/a".into(), index % 70));
        assert_eq!(
            expiring,
            ["99.0% of requests refetched an expired or purged object."]
        );
        let unique = findings(None, |index| ("/a".into(), index));
        assert_eq!(
            unique,
            ["100.0% of requests were for URLs not seen lately."]
        );
    }
}
