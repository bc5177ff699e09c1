//! The store's core on a fake disk, under seeded fills, reads, purges, evictions and faults.
//!
//! Whatever happens: a hit is exact, no acknowledged purge is undone, the directory stays within
//! its bound at every write, and nothing leaks. `LARDER_MODEL_SEEDS=100000` runs more seeds, and
//! `LARDER_MODEL_SEEDS=41..42` replays one.

mod clients;
mod disk;
mod disks;
mod inode;
mod oracle;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use rustix::io::Errno;

use disk::Fault;
use world::World;

const FAULTS: [Fault; 4] = [
    Fault::Kill,
    Fault::PowerLoss,
    Fault::Error(Errno::IO, 1),
    Fault::Error(Errno::NOSPC, 1),
];

const QUICK: usize = 100;

fn seeds() -> Range<u64> {
    let text = std::env::var("LARDER_MODEL_SEEDS").unwrap_or(QUICK.to_string());
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    start.parse().unwrap()..end.parse().unwrap()
}

fn live(seed: u64, steps: u32, damages: bool, faults: &[(u64, Fault)]) -> Rc<World> {
    let world = World::new(seed, damages);
    world.disk.state().faults.extend(faults.iter().copied());
    let outcome = catch_unwind(AssertUnwindSafe(|| world.live(steps)));
    assert!(
        outcome.is_ok(),
        "seed {seed} fails with the faults {faults:?}"
    );
    world
}

#[test]
fn random_faults_break_no_promise() {
    let (mut hits, mut evictions, mut direct_writes) = (0, 0, 0);
    for seed in seeds() {
        let mut rng = fastrand::Rng::with_seed(!seed);
        let fault = |_| {
            let fault = match rng.u8(..8) {
                0 => Fault::Error(Errno::MFILE, rng.u32(1..10)),
                1 => Fault::Error(Errno::IO, rng.u32(1..40)),
                2 => Fault::Error(Errno::NOSPC, rng.u32(1..40)),
                _ => FAULTS[rng.usize(..FAULTS.len())],
            };
            (rng.u64(..1000), fault)
        };
        let faults: Vec<_> = (0..seed % 7).map(fault).collect();
        let world = live(seed, 250, seed.is_multiple_of(3), &faults);
        hits += world.hits.get();
        evictions += world.evictions.get();
        direct_writes += world.disk.state().direct_writes.into_iter().min().unwrap();
    }
    // A store that kept nothing would break no promise either.
    let count = seeds().count() as u64;
    println!("{count} seeds, {hits} hits, {evictions} evictions");
    assert!(count < 100 || hits > 20 * count && evictions > 3 * count && direct_writes > 3 * count);
}

#[test]
fn a_fault_at_each_disk_call_in_turn_breaks_no_promise() {
    const STEPS: u32 = 50;
    let is_eventful = |world: &Rc<World>| world.evictions.get() > 2 && world.hits.get() > 5;
    let lives = (seeds().start..).map(|seed| (seed, live(seed, STEPS, false, &[])));
    // The quick run takes the faults in rotation. Any longer one tries each of them at each call.
    let kinds = if seeds().count() > QUICK {
        FAULTS.len()
    } else {
        1
    };
    let count = seeds().count().div_ceil(10_000);
    for (seed, calm) in lives.filter(|(_, world)| is_eventful(world)).take(count) {
        let calls = calm.disk.state().calls;
        for call in 1..=calls {
            for &fault in FAULTS.iter().cycle().skip(call as usize).take(kinds) {
                live(seed, STEPS, false, &[(call, fault)]);
            }
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    let trace = || {
        let world = live(7, 250, true, &[(300, Fault::PowerLoss)]);
        let state = world.disk.state();
        (state.calls, state.ever_created.clone(), world.hits.get())
    };
    assert_eq!(trace(), trace());
}
