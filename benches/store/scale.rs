//! How memory, start-up, purges and hits change with the number of objects.

use std::fmt::Display;
use std::time::{Duration, Instant};

use larder::internals::pool::Pool;
use larder::internals::store::{Purge, Target};
use rustix::time::{ClockId, clock_gettime};

use crate::Outcome;
use crate::cache::{self, Cache};

const BODY: u64 = 100;
/// Enough that the bound on entries is the one that evicts.
const BYTES_AN_OBJECT: u64 = 1024;
const HOT_OBJECTS: u64 = 10_000;
const SAMPLES: u64 = 200_000;

/// The time that passed, and the process's CPU time, which other loads on the machine sway less.
struct Stopwatch(Instant, Duration);

impl Stopwatch {
    fn start() -> Stopwatch {
        Stopwatch(Instant::now(), cpu_time())
    }

    fn read(&self) -> String {
        let [passed, cpu] =
            [self.0.elapsed(), cpu_time() - self.1].map(|it| it.as_secs_f64() * 1e3);
        format!("{passed:.1} ms (CPU {cpu:.1} ms)")
    }
}

fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

fn row(count: u64, what: &str, value: impl Display) {
    println!("| {count} | {what} | {value} |");
}

/// Times hits on the hot objects. With `first_new`, a new object is stored before each.
async fn hit_latency(cache: &Cache<'_>, count: u64, first_new: Option<u64>) -> Outcome<String> {
    let mut times = Vec::new();
    let samples = SAMPLES.min(count);
    for sample in 0..samples {
        if let Some(first) = first_new {
            cache.fill(&cache.key(first + sample), BODY).await?;
        }
        let key = cache.key(fastrand::u64(..HOT_OBJECTS) * count / HOT_OBJECTS);
        let start = Instant::now();
        if cache.has(&key).await? {
            times.push(start.elapsed());
        }
    }
    times.sort();
    let at = |share: f64| {
        times
            .get((times.len() as f64 * share) as usize)
            .copied()
            .unwrap_or(Duration::MAX)
    };
    Ok(format!(
        "median {:.1?}, p99 {:.1?}, p99.9 {:.1?}; {} of {samples} hit",
        at(0.5),
        at(0.99),
        at(0.999),
        times.len()
    ))
}

fn time_purge(cache: &Cache, target: Target) -> Outcome<String> {
    let start = Stopwatch::start();
    let purged = cache.store.purge(&Purge {
        targets: vec![target],
        ..Purge::default()
    })?;
    Ok(format!("{} for {} objects", start.read(), purged.objects))
}

fn index_bytes(cache: &Cache) -> String {
    format!(
        "{:.1}",
        cache.store.index_memory() as f64 / cache.store.stats().objects as f64
    )
}

pub async fn run(counts: &[u64], pool: &Pool) -> Outcome {
    println!("| Objects | Measure | Result |\n|---|---|---|");
    for &count in counts {
        let directory = cache::directory()?;
        // Eviction starts a sixty-fourth under the bound.
        let open = || {
            Cache::open(
                directory.path(),
                count * BYTES_AN_OBJECT,
                Some(count + count / 60),
                pool,
            )
        };
        let cache = open().await?;
        let start = Instant::now();
        for number in 0..count {
            cache.fill(&cache.key(number), BODY).await?;
        }
        row(
            count,
            "store one",
            format!("{:.1?}", start.elapsed().div_f64(count as f64)),
        );
        drop(cache);

        let start = Stopwatch::start();
        let cache = open().await?;
        let objects = cache.store.stats().objects;
        row(
            count,
            "start-up, footers in the page cache",
            format!("{} for {objects} objects", start.read()),
        );
        row(count, "index bytes an object", index_bytes(&cache));
        row(
            count,
            "hit at rest",
            hit_latency(&cache, count, None).await?,
        );
        row(
            count,
            "hit during eviction",
            hit_latency(&cache, count, Some(count)).await?,
        );
        row(
            count,
            "objects evicted meanwhile",
            cache.store.stats().evictions,
        );
        row(
            count,
            "index bytes an object, with ghosts",
            index_bytes(&cache),
        );
        let name = cache.key(0).name().to_vec();
        let tenth = name[..name.len() - 16].to_vec();
        row(
            count,
            "purge a name",
            time_purge(&cache, Target::Name(name))?,
        );
        row(
            count,
            "purge a prefix",
            time_purge(&cache, Target::Prefix(tenth))?,
        );
        row(count, "purge all", time_purge(&cache, Target::All)?);
    }
    Ok(())
}
