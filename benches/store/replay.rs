//! Replays request traces through the store, and through exact LRU over a file an object.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use larder::internals::pool::Pool;

use crate::Outcome;
use crate::cache::{self, Cache};

const FILE_BLOCK: u64 = 4096;

struct Request {
    /// Stands for an id and size pair.
    object: u64,
    size: u64,
}

#[derive(Default)]
struct Misses {
    count: u64,
    bytes: u64,
}

impl Misses {
    fn add(&mut self, request: &Request) {
        self.count += 1;
        self.bytes += request.size;
    }
}

fn read(path: &Path) -> Outcome<Vec<Request>> {
    let file = File::open(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut objects = HashMap::new();
    let mut requests = Vec::new();
    for (line, number) in BufReader::new(MultiGzDecoder::new(file)).lines().zip(1..) {
        let line = line?;
        let size = line
            .split_whitespace()
            .nth(1)
            .and_then(|size| size.parse().ok());
        let size =
            size.ok_or_else(|| format!("{}:{number}: expected `id size`", path.display()))?;
        let object = *objects.entry(line).or_insert(number);
        requests.push(Request { object, size });
    }
    Ok(requests)
}

fn exact_lru(requests: &[Request], capacity: u64) -> Misses {
    let (mut misses, mut used) = (Misses::default(), 0);
    let (mut last_use, mut by_age) = (HashMap::new(), BTreeMap::new());
    for (time, request) in requests.iter().enumerate() {
        let size = request.size.next_multiple_of(FILE_BLOCK);
        if let Some(before) = last_use.remove(&request.object) {
            by_age.remove(&before);
            used -= size;
        } else {
            misses.add(request);
        }
        if size <= capacity {
            last_use.insert(request.object, time);
            by_age.insert(time, (request.object, size));
            used += size;
        }
        while used > capacity
            && let Some((_, (object, size))) = by_age.pop_first()
        {
            last_use.remove(&object);
            used -= size;
        }
    }
    misses
}

pub async fn run(traces: &[(u64, PathBuf)], pool: &Pool) -> Outcome {
    println!(
        "| Trace | Size | Misses | LRU's | Ratio | Ratio in bytes | Written per missed byte |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (capacity, path) in traces {
        let requests = read(path)?;
        let directory = cache::directory()?;
        let cache = Cache::open(directory.path(), *capacity, None, pool).await?;
        let mut misses = Misses::default();
        for request in &requests {
            let key = cache.key(request.object);
            if !cache.has(&key).await? {
                misses.add(request);
                // A refusal shows as a later miss.
                let _ = cache.fill(&key, request.size).await;
            }
        }
        cache.store.close();
        let lru = exact_lru(&requests, *capacity);
        println!(
            "| {} | {} MiB | {} | {} | {:.3} | {:.3} | {:.2} |",
            path.file_name().unwrap_or_default().display(),
            capacity >> 20,
            misses.count,
            lru.count,
            misses.count as f64 / lru.count as f64,
            misses.bytes as f64 / lru.bytes as f64,
            cache.store.stats().written_bytes as f64 / misses.bytes as f64,
        );
    }
    Ok(())
}
