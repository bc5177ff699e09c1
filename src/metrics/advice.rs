//! What to change, in sentences: whatever would gain the most comes first.

use serde::Serialize;
use strum::IntoEnumIterator;

use super::figures::ratio;
use super::size_curve::ACTUAL;
use super::units::{bytes, percent};
use super::{Miss, RouteTraffic, SizeEstimate, Snapshot};
use crate::policy::{NO_LIFETIME, Reason};

/// A cause with less than this share of the requests and of the bytes is not worth a change.
const WORTHWHILE: f64 = 0.03;
/// From this share on, a part is treated as the whole.
const MOST: f64 = 0.8;
/// Every cache has first requests and expiries; these shares of all requests are remarkable.
const MANY_NEW: f64 = 0.5;
const MANY_REFETCHED: f64 = 0.1;
/// Fewer requests than this say nothing about how often URLs repeat.
const ENOUGH_REQUESTS: u64 = 200;
const ENOUGH_REVALIDATIONS: u64 = 3;

#[derive(Debug, Serialize)]
pub struct Advice {
    pub finding: String,
    /// Empty if the finding says it.
    pub cause: &'static str,
    pub remedy: &'static str,
}

impl Advice {
    fn new(finding: String, cause: &'static str, remedy: &'static str) -> Advice {
        Advice {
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
        .chain(about_expiry(&traffic))
        .chain(about_reuse(snapshot, &traffic))
        .collect();
    gains.sort_by(|a, b| b.0.total_cmp(&a.0));
    gains.into_iter().take(3).map(|(_, it)| it).collect()
}

fn invites_advice(reason: Reason) -> bool {
    use Reason::*;
    let is_by_design = matches!(reason, Method | Upgrade | Streaming | NotAuthorized);
    let is_asked_for = matches!(
        reason,
        Bypass | BypassCookie | Purged | AddressDenied | HttpsOnly | MethodDenied | UploadTooLarge
    );
    // An origin's errors are among the faults.
    !is_by_design && !is_asked_for && reason != OriginError
}

/// Takes a reason as a whole, since one header can cost a little under each of many prefixes.
fn about_refusals(reason: Reason, snapshot: &Snapshot, traffic: &RouteTraffic) -> Option<Gain> {
    if !invites_advice(reason) {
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
    let refused = traffic.not_stored_for(reason);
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
        let gain =
            |[hits, bytes]: [f64; 2]| f64::max(hits - now.hit_ratio, bytes - now.byte_hit_ratio);
        gain([at.hit_ratio, at.byte_hit_ratio]).max(at.or_else.map_or(0.0, gain))
    };
    let enough = f64::max(WORTHWHILE, MOST * gain(curve.last()?));
    let larger = curve[ACTUAL..].iter().find(|at| gain(at) >= enough)?;
    let ([hits, byte_hits], size) = (&larger.texts, bytes(larger.capacity));
    let finding =
        format!("At {size} it would hit about {hits} of requests and {byte_hits} of bytes.");
    let cause = match larger.or_else {
        None => "Objects are evicted before their next request.",
        Some(_) => {
            "Objects are evicted before their next request. The estimate is unsure, since its model of the present size is off."
        }
    };
    Some((
        gain(larger),
        Advice::new(finding, cause, "Raise `max_size`."),
    ))
}

fn share_of_enough(count: u64, traffic: &RouteTraffic) -> Option<f64> {
    ratio(count, traffic.requests()).filter(|_| traffic.requests() >= ENOUGH_REQUESTS)
}

fn about_expiry(traffic: &RouteTraffic) -> Option<Gain> {
    let expired = traffic.expired.saturating_sub(traffic.without_lifetime);
    let share = share_of_enough(expired, traffic).filter(|&it| it >= MANY_REFETCHED)?;
    let finding = format!(
        "{} of requests refetched an expired object.",
        percent(Some(share))
    );
    let remedy = "Send a longer `max-age` or an `ETag` from the origin, and check its clock. `larder explain` tells which.";
    Some((share, Advice::new(finding, "", remedy)))
}

/// Misses that no size would prevent. An object that even the largest miniature missed is new. One
/// that the miniature of the real size still held was purged, if the real cache has evicted nothing.
fn about_reuse(snapshot: &Snapshot, traffic: &RouteTraffic) -> Option<Gain> {
    let (vacancies, store) = (traffic.vacancies(), &snapshot.store);
    let simulated = &snapshot.recent.simulated;
    let new = vacancies.min(simulated.last()?.requests);
    let kept = vacancies.saturating_sub(simulated.get(ACTUAL)?.requests);
    let purged = share_of_enough(kept, traffic)?;
    if purged >= MANY_REFETCHED && store.purges > 0 && store.evictions == 0 {
        let finding = format!(
            "{} of requests refetched a purged object.",
            percent(Some(purged))
        );
        let remedy = "Purge less widely, or with `--soft`, so that what is unchanged costs a 304.";
        return Some((purged, Advice::new(finding, "", remedy)));
    }
    let new = share_of_enough(new, traffic)?;
    let finding = format!(
        "{} of requests were for URLs not seen lately.",
        percent(Some(new))
    );
    let cause = match store.evictions {
        0 => "",
        _ => "They are new, or would have been evicted even from four times the size.",
    };
    let remedy = "Unless the cache is new, look for parameters that `query` should drop.";
    (new >= MANY_NEW).then(|| (new, Advice::new(finding, cause, remedy)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::tests::exchange;
    use crate::metrics::{Exchange, Metrics, Outcome, Summary};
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
        (snapshot.store.capacity, snapshot.store.purges) = (1 << 20, 1);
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
    fn too_little_room_purges_and_unique_urls_are_told_apart() {
        let crowded = findings(None, |index| ("/a".into(), index % 700));
        assert!(crowded[0].starts_with("At 4.0 MiB"), "{crowded:?}");
        let purged = findings(None, |index| ("/a".into(), index % 70));
        assert_eq!(purged, ["99.0% of requests refetched a purged object."]);
        let unique = findings(None, |index| ("/a".into(), index));
        assert_eq!(
            unique,
            ["100.0% of requests were for URLs not seen lately."]
        );
    }
}
