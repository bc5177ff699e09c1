//! Collects a snapshot from the parts that keep their own figures.

use std::time::Duration;

use crate::cache::FillProgress;
use crate::clock::Timestamp;
use crate::config::Route;
use crate::fleet::Fleet;
use crate::metrics::{
    Figures, FillFigures, OriginFigures, PoolFigures, Snapshot, Visibility, redact_target,
};
use crate::origin::Origin;
use crate::pool::PoolSnapshot;
use crate::proxy::Engine;

/// The longest running are picked from this many.
const FILLS_READ: usize = 4096;
const FILLS_SHOWN: usize = 50;
/// A fill whose origin has yet to answer is listed only after this long.
const SLOW: Duration = Duration::from_secs(1);
const URL_CHARACTERS: usize = 200;

/// Without the process, the list of fills and the faults.
pub fn counts(engine: &Engine) -> Snapshot {
    let (now, setup) = (engine.clock.now(), engine.setup());
    let routes = &setup.config.routes;
    let origin = |route: &Route| origin_figures(route, setup.origin_of(route), now);
    let mut snapshot = Snapshot {
        time: now.0,
        origins: routes
            .iter()
            .map(|it| (it.name.clone(), origin(it)))
            .collect(),
        store: engine.disks.stats(),
        disks: engine.disks.figures(),
        fills_running: engine.cache.locks.storing() as u64,
        unlisted_hosts: (routes.iter())
            .flat_map(|route| route.mirror.iter().flat_map(|mirror| mirror.unlisted()))
            .collect(),
        fleet: engine.fleet.get().map(Fleet::figures).unwrap_or_default(),
        ..engine.metrics.snapshot()
    };
    for pool in engine.pool_gauges() {
        snapshot
            .pools
            .entry(pool.name().to_owned())
            .or_default()
            .add(&pool_figures(&pool.snapshot()));
    }
    snapshot
}

pub fn fills(engine: &Engine) -> Vec<FillFigures> {
    let (now, mut fills) = (engine.clock.now(), engine.cache.locks.progress(FILLS_READ));
    fills.retain(|fill| is_answered(fill) || now.since(fill.started) >= SLOW);
    fills.sort_by_key(|fill| fill.started);
    let fills = fills.into_iter().take(FILLS_SHOWN).map(|fill| FillFigures {
        path: shown_url(engine, &fill),
        received: fill.received,
        length: fill.length,
        elapsed_millis: now.since(fill.started).as_millis() as u64,
    });
    fills.collect()
}

fn is_answered(fill: &FillProgress) -> bool {
    fill.received > 0 || fill.length.is_some()
}

/// Until the origin has answered, the URL may as well be a login's or a password reset's.
fn shown_url(engine: &Engine, fill: &FillProgress) -> String {
    let visibility = match is_answered(fill) {
        true => Visibility::Everyone,
        false => Visibility::OneClient,
    };
    let url = engine.url_of(fill.key.name());
    let url = redact_target(&url, visibility, &[]);
    match url.char_indices().nth(URL_CHARACTERS) {
        Some((end, _)) => format!("{}…", &url[..end]),
        None => url.into_owned(),
    }
}

fn origin_figures(route: &Route, origin: &Origin, now: Timestamp) -> OriginFigures {
    let addresses = route.origin.addresses.iter().map(ToString::to_string);
    let mirror = route.mirror.as_ref();
    OriginFigures {
        address: Vec::from_iter(addresses).join(" "),
        mirror: mirror.map(|mirror| mirror.kind.to_string()),
        unlisted_hosts: mirror.map_or(0, |mirror| mirror.unlisted().len() as u64),
        is_offline: route.origin.is_offline,
        outage: origin.health.outage(now),
        is_unsteady: origin.health.is_unsteady(now),
    }
}

fn pool_figures(pool: &PoolSnapshot) -> PoolFigures {
    PoolFigures {
        threads: pool.threads as u64,
        busy: pool.busy as u64,
        queued: pool.queued as u64,
        tasks: pool.tasks,
        wait_micros: pool.wait_time.as_micros() as u64,
        run_micros: pool.run_time.as_micros() as u64,
        overflows: pool.overflows,
    }
}
