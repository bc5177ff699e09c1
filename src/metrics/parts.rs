//! The state of each origin, mirror and disk, of the memory budget and of the fleet, in words.

use serde::Serialize;

use super::figures::ratio;
use super::units::{bytes, count, quantile};
use super::{DiskFigures, OriginFigures, RouteTraffic, Snapshot};

#[derive(Debug, Default, Serialize)]
pub struct Part {
    pub kind: &'static str,
    pub name: String,
    pub is_faulty: bool,
    pub state: String,
    pub detail: String,
    /// How full it is.
    pub share: Option<f64>,
}

/// The faulty first, and origins last, since there may be many.
pub(super) fn parts(snapshot: &Snapshot) -> Vec<Part> {
    let mut parts = Vec::from_iter(
        snapshot
            .disks
            .iter()
            .map(|(path, it)| disk(snapshot, path, it)),
    );
    parts.push(memory(snapshot));
    parts.extend(fleet(snapshot));
    let idle = RouteTraffic::default();
    parts.extend(snapshot.origins.iter().map(|(route, figures)| {
        origin(
            route,
            figures,
            snapshot.recent.routes.get(route).unwrap_or(&idle),
        )
    }));
    parts.sort_by_key(|part| !part.is_faulty);
    parts
}

fn origin(route: &str, origin: &OriginFigures, traffic: &RouteTraffic) -> Part {
    let (requests, failed) = (traffic.origin_requests(), traffic.origin_trouble());
    let (is_faulty, state) = match origin {
        OriginFigures {
            outage: Some(_), ..
        } => (true, "failing"),
        OriginFigures {
            is_offline: true, ..
        } => (false, "offline"),
        OriginFigures {
            unlisted_hosts: 1..,
            ..
        } => (true, "lacks a file host"),
        OriginFigures {
            is_unsteady: true, ..
        } => (false, "some requests fail"),
        _ if requests == 0 => (false, "not asked lately"),
        _ if requests == failed => (false, "failed when last asked"),
        _ => (false, "answering"),
    };
    let median = quantile(traffic.origin_first_byte.latency_quantile(0.5));
    let asked = format!("asked {}, failed {}", count(requests), count(failed));
    let details = [
        origin.mirror.clone(),
        Some(origin.address.clone()).filter(|address| !address.is_empty()),
        (requests > 0).then_some(asked),
        (requests > traffic.origin_failures()).then(|| format!("median {median}")),
    ];
    Part {
        kind: origin.mirror.as_ref().map_or("Origin", |_| "Mirror"),
        name: route.to_owned(),
        is_faulty,
        state: state.to_owned(),
        detail: Vec::from_iter(details.into_iter().flatten()).join(", "),
        share: None,
    }
}

fn disk(snapshot: &Snapshot, path: &str, disk: &DiskFigures) -> Part {
    let is_lost = snapshot.disks.len() == 1 && snapshot.store.directory_missing > 0;
    let is_faulty = disk.out_of_service > 0 || is_lost;
    let departures = match disk.departures {
        0 => String::new(),
        times => format!(", times taken out {}", count(times)),
    };
    Part {
        kind: "Disk",
        name: path.to_owned(),
        is_faulty,
        state: match is_faulty {
            true => "out of service".to_owned(),
            false => format!("{} of {}", bytes(disk.bytes), bytes(disk.capacity)),
        },
        detail: format!("objects {}{departures}", count(disk.objects)),
        share: ratio(disk.bytes, disk.capacity),
    }
}

fn memory(Snapshot { store, process, .. }: &Snapshot) -> Part {
    let (used, budget) = (store.buffer_bytes, store.buffer_capacity);
    Part {
        kind: "Memory",
        name: "buffers".to_owned(),
        is_faulty: false,
        state: format!("{} of {}", bytes(used), bytes(budget)),
        detail: format!(
            "waits {}, whole process {}",
            count(store.buffer_waits),
            bytes(process.resident_bytes)
        ),
        share: ratio(used, budget),
    }
}

fn fleet(Snapshot { fleet, .. }: &Snapshot) -> Option<Part> {
    let state = match (fleet.disconnected, fleet.members) {
        (_, 0) => return None,
        (0, _) => "connected".to_owned(),
        (_, 1) => "unreachable".to_owned(),
        (cut_off, all) => format!("unreachable from {cut_off} of {all}"),
    };
    Some(Part {
        kind: "Fleet",
        name: "NATS".to_owned(),
        is_faulty: fleet.disconnected > 0,
        state,
        detail: format!(
            "unsent invalidations {}, local-only purges {}",
            count(fleet.unsent),
            count(fleet.local_purges)
        ),
        share: None,
    })
}
