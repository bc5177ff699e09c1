//! The two disks, and the thread that takes the second away and brings it back.

use std::fs;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::Soak;
use crate::support::*;

pub const SIZES: [u64; 2] = [36 * MIB, 28 * MIB];
const FIRST: &str = "cache";
const SECOND: &str = "second";
const AWAY: &str = "away";

/// Seldom enough for the daemon not to take it for a disk that keeps leaving.
const LONGEST_STAY: Duration = Duration::from_secs(100);

#[derive(Default)]
pub struct Disks {
    is_away: Mutex<bool>,
}

impl Disks {
    pub fn config() -> String {
        let disk = |(path, size)| format!("[[disk]]\npath = '{path}'\nmax_size = {size}\n");
        String::from_iter([FIRST, SECOND].into_iter().zip(SIZES).map(disk))
    }

    pub fn is_away(&self) -> bool {
        *self.is_away.lock()
    }

    pub fn usage(&self, larder: &Larder) -> [u64; 2] {
        let is_away = self.is_away.lock();
        [FIRST, if *is_away { AWAY } else { SECOND }].map(|it| larder.usage_of(&larder.path(it)))
    }
}

pub fn run(soak: &Soak) {
    let stay = (soak.duration / 4).min(LONGEST_STAY);
    loop {
        soak.pause(stay);
        if !soak.goes_on() {
            return;
        }
        relocate(soak, SECOND, AWAY);
        soak.tally.count("disks: departures");
        soak.pause(stay.mul_f64(0.2 + 0.4 * fastrand::f64()));
        relocate(soak, AWAY, SECOND);
        soak.tally.count("disks: returns");
    }
}

/// Returns once the daemon has noticed.
fn relocate(soak: &Soak, from: &str, to: &str) {
    {
        let (larder, disks) = (&soak.life.read().larder, &soak.disks);
        let mut is_away = disks.is_away.lock();
        assert!(!larder.path(to).exists(), "a missing disk was made again");
        fs::rename(larder.path(from), larder.path(to)).unwrap();
        *is_away = to == AWAY;
    }
    wait_until(&format!("the daemon to find the disk at {to:?}"), || {
        thread::sleep(Duration::from_millis(100));
        let larder = &soak.life.read().larder;
        let path = larder.path("").canonicalize().unwrap().join(SECOND);
        let label = [("disk", path.to_str().unwrap())];
        (larder.metric("larder_disk_out_of_service", &label) == 1.0) == (to == AWAY)
    });
}
