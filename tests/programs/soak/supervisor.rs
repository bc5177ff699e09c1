//! Starts, reloads, kills and at last stops the daemon, and reads its log and counters.

use std::thread;
use std::time::{Duration, Instant};

use super::disks::Disks;
use super::vitals::{Vitals, holds_unlinked_files};
use super::{Life, Soak};
use crate::load::cgroup::Cgroup;
use crate::support::*;

const LONGEST_BETWEEN_KILLS: Duration = Duration::from_secs(180);

pub fn first_life(origin: &str, cgroup: &Cgroup) -> Life {
    let setup = Setup::new().config(any_config(origin));
    Life {
        number: 0,
        larder: start(setup.flags(["--memory", "4MiB"]), cgroup),
    }
}

fn start(setup: Setup, cgroup: &Cgroup) -> Larder {
    let process = Process::spawn(&mut cgroup.enclose(&setup.serve_command()));
    Larder::adopt(setup, process)
}

/// A new timeout makes a reload replace the origin's connections too.
fn any_config(origin: &str) -> String {
    let timeout = fastrand::u32(3000..3004);
    let route = |(path, prefix, keys)| {
        format!(
            "[[route]]\npath = '{path}'\norigin = '{origin}{prefix}'\ntimeout = '{timeout}ms'\n{keys}\n"
        )
    };
    let routes = [
        ("/text/", "", "compress = true"),
        (
            "/private/",
            "",
            "authorize = 'origin'\nauthorize_ttl = '1s'",
        ),
        ("/pypi/", "/pypi", "mirror = 'pypi'\ncompress = true"),
        ("/v2/", "", "mirror = 'oci'"),
        ("/site/", "", ""),
    ];
    Disks::config() + &String::from_iter(routes.map(route))
}

pub fn run(soak: &Soak, origin: &str) {
    let between_kills = (soak.duration / 5).min(LONGEST_BETWEEN_KILLS);
    // The last life is the longest, to give a slow leak time to show.
    let last_kill = soak.duration.mul_f64(0.75);
    let (mut born, mut vitals) = (Instant::now(), Vitals::default());
    while soak.goes_on() {
        thread::sleep(Duration::from_millis(fastrand::u64(100..700)));
        vitals.sample(soak);
        if fastrand::u8(..12) == 0 {
            reload(soak, origin);
        }
        // Overtime has kills again, since a life's counters are read at its end.
        let is_spared =
            (last_kill..soak.duration + between_kills).contains(&soak.started.elapsed());
        if born.elapsed() > between_kills && !is_spared {
            std::mem::take(&mut vitals).judge(born.elapsed());
            kill_and_start(soak);
            born = Instant::now();
        }
    }
    vitals.judge(born.elapsed());
}

fn reload(soak: &Soak, origin: &str) {
    let larder = &soak.life.read().larder;
    for (text, status) in [("[[route".to_owned(), 422), (any_config(origin), 200)] {
        larder.write("larder.toml", text);
        let response = larder.admin_with_token(Request::new("POST", "/reload"));
        response.assert_status(status);
    }
    soak.tally.count("daemon: reloads, one bad and one good");
}

fn kill_and_start(soak: &Soak) {
    let life = &mut *soak.life.write();
    read_counters(soak, &life.larder);
    life.larder.kill();
    assert_no_panic(&life.larder);
    soak.tally.count("daemon: kills");
    if soak.disks.is_away() {
        soak.tally.count("disks: kills while one was away");
    }
    life.number += 1;
    let aio = if life.number % 3 == 2 {
        "threads"
    } else {
        "auto"
    };
    let setup = life.larder.setup.clone().without("--aio");
    life.larder = start(setup.flags(["--aio", aio]), &soak.cgroup);
}

/// With its clients gone the daemon must let go of everything, and leave a sound directory.
pub fn finish(soak: &Soak) {
    let larder = &mut soak.life.write().larder;
    for gauge in ["larder_connections", "larder_fills"] {
        wait_until(&format!("{gauge} to be 0"), || {
            larder.metric(gauge, &[]) == 0.0
        });
    }
    wait_until("unlinked files to be closed", || {
        !holds_unlinked_files(larder)
    });
    read_counters(soak, larder);
    larder.stop();
    assert_no_panic(larder);
    assert!(!soak.cgroup.has_killed(), "killed at the memory limit");
    larder.run(["verify"]).assert_success();
}

fn read_counters(soak: &Soak, larder: &Larder) {
    let counter = |name| larder.metric(&format!("larder_store_{name}_total"), &[]) as u64;
    // Calls fail on a disk that is gone, until the daemon notices.
    if !soak.disks.is_away() && larder.metric("larder_disk_departures_total", &[]) == 0.0 {
        assert_eq!(counter("disk_errors"), 0);
    }
    assert_eq!(counter("checksum_failures"), 0);
    soak.tally.add("daemon: evictions", counter("evictions"));
    let written = counter("written_bytes");
    soak.tally.add("daemon: bytes written", written);
}

fn assert_no_panic(larder: &Larder) {
    let log = larder.process.stderr();
    assert!(!log.contains("panicked"), "the daemon panicked");
}
