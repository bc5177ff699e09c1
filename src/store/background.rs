//! The store's two threads. The flusher loads the index, writes batches, evicts and removes files.
//! The journal writer writes the journal and dead lists, so that no purge waits behind an eviction.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::*;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::core::Core;
use super::directory::Watch;
use super::lazy::MAX_DELAY_SECONDS;
use super::purge::MAX_UNSWEPT;
use crate::sys;

/// The longest that a record waits for its write.
const FLUSHER_TICK: Duration = Duration::from_millis(100);
const JOURNAL_TICK: Duration = Duration::from_millis(250);
const MEASURE_PERIOD: Duration = Duration::from_secs(1);
const HITS_PERIOD: Duration = Duration::from_secs(5);
const LAZY_HEADS_PERIOD: Duration = Duration::from_secs(10);
/// Aliases are loaded once the first rush of reads after a start is over.
const ALIASES_DELAY: Duration = Duration::from_secs(10);

struct Every(Duration, Instant);

impl Every {
    fn new(period: Duration) -> Every {
        Every(period, Instant::now())
    }

    fn time_left(&self) -> Duration {
        self.0.saturating_sub(self.1.elapsed())
    }

    fn is_due(&mut self) -> bool {
        let is_due = self.1.elapsed() >= self.0;
        if is_due {
            self.1 = Instant::now();
        }
        is_due
    }
}

pub fn spawn(core: &Arc<Core>, name: &str, work: fn(&Arc<Core>)) -> io::Result<JoinHandle<()>> {
    let core = Arc::clone(core);
    thread::Builder::new().name(name.into()).spawn(move || {
        sys::block_signals();
        // Only a hint: waking this thread then does not push an event loop off its core.
        let _ = sys::schedule_as_batch();
        work(&core);
    })
}

/// Repeats a step of start-up until it succeeds or the store closes.
fn retry_until_closed<T>(core: &Core, mut step: impl FnMut() -> io::Result<T>) -> Option<T> {
    loop {
        match step() {
            Ok(done) => return Some(done),
            Err(_) if core.check_open().is_err() => return None,
            Err(error) => core.directory.report_at(&core.directory.root, &error),
        }
        thread::park_timeout(MEASURE_PERIOD);
    }
}

pub fn flusher(core: &Arc<Core>) {
    let recovery = retry_until_closed(core, || core.load_index());
    if recovery
        .and_then(|mut recovery| retry_until_closed(core, || recovery.finish()))
        .is_none()
    {
        return;
    }
    core.space.flusher.get_or_init(thread::current);
    let [mut tidying, mut measuring, mut lazy_heads] =
        [FLUSHER_TICK, MEASURE_PERIOD, LAZY_HEADS_PERIOD].map(Every::new);
    let [mut watching, mut upkeep] = [FLUSHER_TICK, MEASURE_PERIOD].map(Every::new);
    let is_open = || core.check_open().is_ok();
    let mut watch = Watch::default();
    while is_open() {
        core.directory.files.resize();
        let was_lost = core.directory.is_lost();
        if was_lost || watching.is_due() {
            core.watch_directory(&mut watch);
        }
        if core.directory.is_lost() {
            core.directory.empty_trash();
            core.space.progress.notify_waiters();
            thread::park_timeout(FLUSHER_TICK);
            continue;
        }
        if (upkeep.is_due() || was_lost)
            && core.directory.check_directory().is_ok()
            && let Some(upkeep) = core.upkeep.get()
        {
            upkeep();
        }
        if tidying.is_due() {
            core.flush();
            core.log.remove_empty_segments();
        } else if core.writes.has_a_batch() {
            // The flusher is also woken for other work, and by records that it has since written.
            core.flush_whole_blocks();
        }
        core.directory.empty_trash();
        if measuring.is_due() {
            core.measure();
        }
        let start = Instant::now();
        let has_time = || is_open() && start.elapsed() < FLUSHER_TICK;
        if lazy_heads.is_due() {
            core.write_lazy_heads(MAX_DELAY_SECONDS, has_time);
        }
        core.make_room(|| {
            core.directory.files.resize();
            is_open() && start.elapsed() < MEASURE_PERIOD
        });
        if has_time() {
            core.space.progress.notify_waiters();
            thread::park_timeout(tidying.time_left());
        }
    }
}

/// Failures are reported where they happen, and the next tick tries again.
pub fn journal_writer(core: &Arc<Core>) {
    let mut hits = Every::new(HITS_PERIOD);
    let mut next_footers = Instant::now();
    let mut aliases_due = Some(Instant::now() + ALIASES_DELAY);
    while core.check_open().is_ok() {
        thread::park_timeout(JOURNAL_TICK);
        let _ = core.sync_journal();
        if !core.state.readable.load(Acquire) || core.check_open().is_err() {
            continue;
        }
        if core.directory.check_directory().is_err() {
            core.bound_backlog(MAX_UNSWEPT);
            continue;
        }
        core.write_dead_lists(hits.is_due());
        let start = Instant::now();
        let with_footers = start >= next_footers;
        let synced = std::cell::Cell::new(start);
        let swept = core.sweep_backlog(with_footers, || {
            if synced.get().elapsed() >= JOURNAL_TICK {
                let _ = core.sync_journal();
                synced.set(Instant::now());
            }
            core.check_open()
        });
        if swept.is_err() && core.check_open().is_ok() {
            core.bound_backlog(MAX_UNSWEPT);
        }
        if with_footers {
            // Reading footers takes at most a fifth of this thread's time.
            next_footers = start + start.elapsed() * 5;
        }
        core.retire_rules();
        let start = Instant::now();
        if aliases_due.is_some_and(|due| due <= start)
            && core.load_some_aliases(|| start.elapsed() < JOURNAL_TICK / 4)
        {
            aliases_due = None;
        }
    }
}
