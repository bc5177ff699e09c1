//! Collects a snapshot from the parts that keep their own figures.

use std::time::Duration;

use crate::fleet::Fleet;
use crate::metrics::{Figures, FillFigures, PoolFigures, Process, Snapshot, redact_query};
use crate::pool::PoolSnapshot;
use crate::proxy::Engine;

/// The longest running are picked from this many.
const FILLS_READ: usize = 4096;
const FILLS_SHOWN: usize = 50;
/// A fill whose origin has yet to answer is listed only after this long.
const SLOW: Duration = Duration::from_secs(1);

pub fn snapshot(engine: &Engine) -> Snapshot {
    let now = engine.clock.now();
    let (fills_running, mut fills) = (
        engine.cache.locks.storing(),
        engine.cache.locks.progress(FILLS_READ),
    );
    fills.retain(|fill| {
        fill.received > 0 || fill.length.is_some() || now.since(fill.started) >= SLOW
    });
    fills.sort_by_key(|fill| fill.started);
    let fills = fills.into_iter().take(FILLS_SHOWN).map(|fill| FillFigures {
        path: redact_query(path_of(&String::from_utf8_lossy(fill.key.name()))).into_owned(),
        received: fill.received,
        length: fill.length,
        elapsed_millis: now.since(fill.started).as_millis() as u64,
    });
    let mut snapshot = Snapshot {
        store: engine.disks.stats(),
        disks: engine.disks.figures(),
        fills_running: fills_running as u64,
        fills: fills.collect(),
        unlisted_hosts: (engine.setup().config.routes.iter())
            .flat_map(|route| route.mirror.iter().flat_map(|mirror| mirror.unlisted()))
            .collect(),
        process: Process::read(),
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

/// A key's name begins with the origin's identity, whose only slashes are those of `://`.
fn path_of(name: &str) -> &str {
    let is_path = |&at: &usize| !name[..at].ends_with(':') && !name[..at].ends_with(":/");
    &name[name
        .match_indices('/')
        .map(|(at, _)| at)
        .find(is_path)
        .unwrap_or(0)..]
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
