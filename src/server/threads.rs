//! Fits the workers and their pools to the task limit. Only numbers that were not stated shrink.

use super::task_limit::TaskLimit;
use crate::config::Config;

/// Threads outside the workers: the store's, those of a reload, a listing and the shutdown, and a
/// `larder reload` that runs under the same limit.
const OTHER_THREADS: usize = 8;
/// For each further disk: its store's, and those that purge it and bring it back.
const DISK_THREADS: usize = 4;
/// Fewer workers are better than pools smaller than this.
const SMALL_POOL: usize = 4;

#[derive(Debug, thiserror::Error)]
#[error(
    "{needed} threads are needed{because}, but {limit} allows {most} tasks, with {in_use} in use; \
     raise that limit{or_lower}"
)]
pub struct TooManyThreads {
    needed: usize,
    because: String,
    limit: String,
    most: usize,
    in_use: usize,
    or_lower: &'static str,
}

/// Who is to run.
#[derive(Clone, Copy, PartialEq)]
pub enum Running {
    /// The workers, and the admin port as one more.
    Daemon,
    /// One worker.
    Command,
}

/// Blocks.
pub fn fit_threads(config: &mut Config, running: Running) -> Result<(), TooManyThreads> {
    TaskLimit::tightest().map_or(Ok(()), |limit| fit(config, running, limit))
}

fn fit(config: &mut Config, running: Running, limit: TaskLimit) -> Result<(), TooManyThreads> {
    let stated = config.stated_threads.clone();
    let is_open = |name: &str| !stated.pools.contains_key(name);
    let needed = |(workers, pool_size): (usize, usize)| {
        let pools = config.thread_pools.iter();
        let sizes = pools.map(|pool| match is_open(&pool.name) {
            true => pool.threads.min(pool_size),
            false => pool.threads,
        });
        let event_loops = if running == Running::Daemon {
            workers + 1
        } else {
            1
        };
        event_loops * (1 + sizes.sum::<usize>())
            + OTHER_THREADS
            + (config.disks.len() - 1) * DISK_THREADS
    };
    let usual_size = crate::pool::PoolSpec::default().threads;
    let usual = (config.workers, usual_size);
    let fewest = if stated.workers { config.workers } else { 1 };
    // From the largest down: smaller pools, then fewer workers, then the smallest pools.
    let choices = ((SMALL_POOL..=usual_size)
        .rev()
        .map(|size| (config.workers, size)))
    .chain(
        (fewest..config.workers)
            .rev()
            .map(|workers| (workers, SMALL_POOL)),
    )
    .chain((1..SMALL_POOL).rev().map(|size| (fewest, size)));
    // Other processes share the limit, so a quarter of the room is left to them if it can be.
    let fitting = |room| choices.clone().find(|&choice| needed(choice) <= room);
    let Some(choice) = fitting(limit.room() - limit.room() / 4).or_else(|| fitting(limit.room()))
    else {
        let workers = stated.workers && running == Running::Daemon;
        let workers = workers.then(|| format!("`workers` = {}", config.workers));
        let numbers: Vec<_> = workers
            .into_iter()
            .chain(stated.pools.values().cloned())
            .collect();
        let (because, or_lower) = match numbers.is_empty() {
            true => (String::new(), ""),
            false => (format!(" for {}", numbers.join(" and ")), ", or state less"),
        };
        return Err(TooManyThreads {
            needed: needed((fewest, 1)),
            because,
            limit: limit.name,
            most: limit.most,
            in_use: limit.in_use,
            or_lower,
        });
    };
    if needed(choice) < needed(usual) {
        let (workers, size) = choice;
        tracing::info!(
            "{} allows {} tasks: using {workers} workers, and {size} threads in each pool that \
             states no number",
            limit.name,
            limit.most
        );
        config.workers = workers;
        for pool in config
            .thread_pools
            .iter_mut()
            .filter(|it| is_open(&it.name))
        {
            pool.threads = size;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The workers and each pool's threads.
    fn fitted(cores: usize, most: usize, keys: &str) -> (usize, Vec<usize>) {
        let text = format!("origin = 'http://origin.example'\n{keys}");
        let mut config = Config::from_toml(&text, "larder.toml").unwrap();
        if !config.stated_threads.workers {
            config.workers = cores;
        }
        let (name, in_use) = (String::new(), 0);
        fit(
            &mut config,
            Running::Daemon,
            TaskLimit { name, most, in_use },
        )
        .unwrap();
        let sizes = config.thread_pools.iter().map(|pool| pool.threads);
        (config.workers, sizes.collect())
    }

    #[test]
    fn pools_shrink_before_workers_and_stated_numbers_never_do() {
        assert_eq!(fitted(64, 100_000, ""), (64, vec![32]));
        assert_eq!(fitted(64, 2048, ""), (64, vec![22]));
        assert_eq!(fitted(2, 100, ""), (2, vec![21]));
        assert_eq!(fitted(64, 100, ""), (12, vec![4]));
        assert_eq!(fitted(64, 12, ""), (1, vec![1]));
        assert_eq!(fitted(64, 100, "workers = 20"), (20, vec![2]));
        assert_eq!(
            fitted(2, 100, "thread_pool.slow.threads = 10"),
            (2, vec![11, 10])
        );
        assert_eq!(
            fitted(2, 100, "thread_pool.default.threads = 32"),
            (1, vec![32])
        );
    }
}
