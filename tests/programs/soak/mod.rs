//! Everything at once, for a long time, with every response checked.
//!
//! ```sh
//! LARDER_SOAK=30m LARDER_TEST_BINARY=target/release/larder \
//!     cargo test --test programs soak -- --nocapture
//! ```
//!
//! `site` is the origin, `visitor` a client that judges what it gets, `editor` changes and purges
//! objects, `supervisor` reloads and kills the daemon, `disks` takes a disk away from it, and
//! `vitals` watches what it holds. It runs under a cgroup's memory limit, so it needs root.

mod disks;
mod editor;
mod object;
mod requests;
mod site;
mod supervisor;
mod text;
mod user;
mod visitor;
mod vitals;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use crate::load::cgroup::Cgroup;
use crate::support::*;
use disks::Disks;
use site::Site;

const MEMORY_LIMIT: u64 = 256 * MIB;
const VISITORS: usize = 16;

/// A daemon that stored nothing, or failed every request, would break no other rule.
const MUST_SEE: [&str; 20] = [
    "cache: hit",
    "compression: br decoded",
    "compression: gzip decoded",
    "compression: hits",
    "compression: zstd decoded",
    "daemon: evictions",
    "daemon: kills",
    "disks: purged while one was away, and checked since",
    "disks: returns",
    "editor: purges",
    "mirror: blob hits",
    "mirror: index hits",
    "mirror: rewritten indexes",
    "mirror: whole blobs",
    "mirror: wrong blobs cut",
    "private: admitted by a 304",
    "private: admitted from memory",
    "private: guests admitted",
    "private: revoked guests refused",
    "private: strangers refused",
];

/// How much longer a short soak on a busy machine may take to see all that.
const OVERTIME: Duration = Duration::from_secs(120);

/// Counts of what was done and seen, by name.
#[derive(Default)]
struct Tally(Mutex<BTreeMap<String, u64>>);

impl Tally {
    fn add(&self, name: &str, count: u64) {
        *self.0.lock().entry(name.to_owned()).or_default() += count;
    }

    fn count(&self, name: &str) {
        self.add(name, 1);
    }

    fn get(&self, name: &str) -> u64 {
        self.0.lock().get(name).copied().unwrap_or(0)
    }

    fn unseen(&self) -> Vec<&str> {
        Vec::from_iter(MUST_SEE.into_iter().filter(|name| self.get(name) == 0))
    }
}

/// The daemon between one start and the next kill.
struct Life {
    number: u64,
    larder: Larder,
}

struct Soak {
    site: Arc<Site>,
    tally: Arc<Tally>,
    /// Locked for writing from a kill until the next start, so nobody connects to a dead port.
    life: RwLock<Life>,
    /// After `life`, so that it is empty when it is dropped.
    cgroup: Cgroup,
    disks: Disks,
    started: Instant,
    duration: Duration,
    has_failed: AtomicBool,
}

impl Soak {
    fn goes_on(&self) -> bool {
        let is_over = match self.started.elapsed().checked_sub(self.duration) {
            Some(overtime) => overtime > OVERTIME || self.tally.unseen().is_empty(),
            None => false,
        };
        !is_over && !self.has_failed.load(SeqCst)
    }

    fn pause(&self, length: Duration) {
        let began = Instant::now();
        while self.goes_on() && began.elapsed() < length {
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// A connection, and the number of the life that it belongs to.
    fn connect(&self, address: impl Fn(&Larder) -> SocketAddr) -> (Client, u64) {
        let life = self.life.read();
        (Client::connect(address(&life.larder)), life.number)
    }

    fn was_killed(&self, life: u64) -> bool {
        self.life.read().number != life
    }
}

/// Ends the soak for all when one thread fails.
struct Alarm<'a>(&'a Soak);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.0.has_failed.fetch_or(thread::panicking(), SeqCst);
    }
}

#[test]
fn every_response_is_right_under_load_faults_purges_and_kills() {
    let duration = std::env::var("LARDER_SOAK").unwrap_or("20s".to_owned());
    let duration = humantime::parse_duration(&duration).expect("a time such as 30m in LARDER_SOAK");
    let tally = Arc::new(Tally::default());
    let capacity: u64 = disks::SIZES.iter().sum();
    let site = Arc::new(Site::new(4 * capacity, Arc::clone(&tally)));
    let answering = Arc::clone(&site);
    let origin = Origin::start(move |request| answering.answer(request));
    let cgroup = Cgroup::new();
    cgroup.limit_memory(MEMORY_LIMIT);
    let soak = Soak {
        site,
        tally,
        life: RwLock::new(supervisor::first_life(&origin.url(), &cgroup)),
        cgroup,
        disks: Disks::default(),
        started: Instant::now(),
        duration,
        has_failed: AtomicBool::new(false),
    };
    in_parallel(VISITORS + 3, |role| {
        let _alarm = Alarm(&soak);
        match role {
            0 => supervisor::run(&soak, &origin.url()),
            1 => editor::run(&soak),
            2 => disks::run(&soak),
            _ => visitor::run(&soak),
        }
    });
    supervisor::finish(&soak);

    let tally = &soak.tally;
    for (name, count) in &*tally.0.lock() {
        println!("{count:>12}  {name}");
    }
    assert_eq!(tally.unseen(), [""; 0], "the soak never saw these");
    // On a busy machine, a healthy origin misses its deadline now and then.
    let unexplained = tally.get(visitor::UNEXPLAINED);
    assert!(unexplained <= 1 + tally.get("requests") / 2000);
}
