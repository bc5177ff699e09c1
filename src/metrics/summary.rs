//! Ratios and estimates worked out from a snapshot, once for every display.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use strum::{EnumMessage, IntoEnumIterator};

use super::advice::{Advice, advise};
use super::estimate::{SizeEstimate, size_curve};
use super::figures::ratio;
use super::parts::{Part, parts};
use super::{Limit, RouteTraffic, Snapshot, Traffic};
use crate::policy::Reason;

/// The last hour in an operator's terms.
#[derive(Debug, Serialize)]
pub struct Summary {
    pub parts: Vec<Part>,
    pub overall: Rates,
    /// The busiest first.
    pub routes: Vec<(String, Rates)>,
    /// The commonest first.
    pub not_stored: Vec<NotStored>,
    /// The commonest first.
    pub refused: Vec<Refused>,
    /// Of each reason among the misses.
    pub meanings: BTreeMap<String, &'static str>,
    pub size_curve: Vec<SizeEstimate>,
    /// The most pressing first.
    pub advice: Vec<Advice>,
    /// What to say if there is none.
    pub no_advice: &'static str,
}

/// A stretch of traffic. A ratio or a time is absent when there was nothing to measure.
#[derive(Clone, Debug, Serialize)]
pub struct Rates {
    pub seconds: f64,
    pub requests: u64,
    pub hits: u64,
    pub server_errors: u64,
    pub sent_bytes: u64,
    pub cache_bytes: u64,
    pub fetched_bytes: u64,
    /// Sent less fetched: what the origin was spared.
    pub saved_bytes: u64,
    pub hit_ratio: Option<f64>,
    pub byte_hit_ratio: Option<f64>,
    pub first_byte_p50: Option<f64>,
    pub first_byte_p99: Option<f64>,
    pub origin_first_byte_p50: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct NotStored {
    pub reason: Reason,
    pub meaning: &'static str,
    pub responses: u64,
}

#[derive(Debug, Serialize)]
pub struct Refused {
    pub limit: &'static str,
    pub meaning: &'static str,
    pub requests: u64,
}

impl Summary {
    pub fn of(snapshot: &Snapshot) -> Summary {
        let rates = |traffic: &RouteTraffic| Rates::of(traffic, snapshot.recent_seconds);
        let routes = snapshot.recent.routes.iter();
        let mut routes: Vec<_> = routes
            .map(|(name, route)| (name.clone(), rates(route)))
            .collect();
        routes.sort_by_key(|(_, rates)| Reverse(rates.requests));
        let size_curve = size_curve(snapshot);
        let all = snapshot.recent.all_routes();
        Summary {
            parts: parts(snapshot),
            overall: rates(&all),
            refused: refused(&snapshot.recent),
            meanings: (snapshot.misses.iter())
                .map(|miss| (miss.reason.clone(), miss.meaning()))
                .collect(),
            no_advice: no_advice(snapshot, &all),
            not_stored: not_stored(&all),
            routes,
            advice: advise(snapshot, &size_curve),
            size_curve,
        }
    }
}

impl Rates {
    pub fn of(traffic: &RouteTraffic, seconds: f64) -> Rates {
        Rates {
            seconds,
            requests: traffic.requests(),
            hits: traffic.hits(),
            server_errors: traffic.server_errors(),
            sent_bytes: traffic.sent_bytes(),
            cache_bytes: traffic.cache_bytes,
            fetched_bytes: traffic.fetched_bytes,
            saved_bytes: traffic.sent_bytes().saturating_sub(traffic.fetched_bytes),
            hit_ratio: ratio(traffic.hits(), traffic.requests()),
            byte_hit_ratio: ratio(traffic.cache_bytes, traffic.sent_bytes()),
            first_byte_p50: traffic.first_byte.latency_quantile(0.5),
            first_byte_p99: traffic.first_byte.latency_quantile(0.99),
            origin_first_byte_p50: traffic.origin_first_byte.latency_quantile(0.5),
        }
    }

    pub fn per_second(&self, count: u64) -> Option<f64> {
        (self.seconds > 0.0).then(|| count as f64 / self.seconds)
    }
}

fn not_stored(traffic: &RouteTraffic) -> Vec<NotStored> {
    let counted = Reason::iter().map(|reason| NotStored {
        reason,
        meaning: reason.meaning(),
        responses: traffic.not_stored_for(reason),
    });
    let mut reasons: Vec<_> = counted.filter(|it| it.responses > 0).collect();
    reasons.sort_by_key(|it| Reverse(it.responses));
    reasons
}

fn refused(traffic: &Traffic) -> Vec<Refused> {
    let counted = Limit::iter().filter_map(|limit| {
        Some(Refused {
            limit: limit.into(),
            meaning: limit.get_documentation()?,
            requests: *(traffic.refused.get(<&str>::from(limit))).filter(|&&count| count > 0)?,
        })
    });
    let mut limits: Vec<_> = counted.collect();
    limits.sort_by_key(|it| Reverse(it.requests));
    limits
}

fn no_advice(snapshot: &Snapshot, recent: &RouteTraffic) -> &'static str {
    let has_refused = |traffic: &Traffic| traffic.refusals() > 0;
    if recent.requests() > 0 {
        match snapshot.current_faults().next() {
            Some(_) => "Nothing besides what is wrong now.",
            None => "Nothing stands out to change.",
        }
    } else if has_refused(&snapshot.recent) {
        "Every request was turned away."
    } else if recent.sent_bytes() > 0 || snapshot.fills_running > 0 {
        "Responses are under way, and none has ended."
    } else if snapshot.total.all_routes().requests() > 0 || has_refused(&snapshot.total) {
        "No requests in the last hour."
    } else {
        "No requests yet."
    }
}
