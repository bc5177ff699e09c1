//! Barriers and polls, all with a deadline.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::{Condvar, Mutex};

/// Generous, because it is reached only when a test fails, and the machine may be busy.
pub const DEADLINE: Duration = Duration::from_secs(30);

/// Holds threads until the test opens it. Clones are the same gate.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Default)]
struct GateState {
    is_open: bool,
    arrivals: usize,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Gate {
        Gate::default()
    }

    pub fn open(&self) {
        self.change(|state| state.is_open = true);
    }

    pub fn close(&self) {
        self.change(|state| state.is_open = false);
    }

    /// Counts an arrival, and waits until the gate is open.
    #[track_caller]
    pub fn pass(&self) {
        self.change(|state| state.arrivals += 1);
        self.wait("the gate to open", |state| state.is_open);
    }

    /// Waits until `count` arrivals in all have reached the gate.
    #[track_caller]
    pub fn await_arrivals(&self, count: usize) {
        self.wait("arrivals at the gate", |state| state.arrivals >= count);
    }

    pub fn arrivals(&self) -> usize {
        self.0.0.lock().arrivals
    }

    fn change(&self, change: impl FnOnce(&mut GateState)) {
        change(&mut self.0.0.lock());
        self.0.1.notify_all();
    }

    #[track_caller]
    fn wait(&self, what: &str, is_met: impl Fn(&GateState) -> bool) {
        let (state, changed) = &*self.0;
        let mut state = state.lock();
        changed.wait_while_for(&mut state, |state| !is_met(state), DEADLINE);
        assert!(is_met(&state), "timed out waiting for {what}");
    }
}

/// Polls until `probe` gives a value. For what has no barrier, such as work in the background.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        let waited = started.elapsed();
        assert!(waited < DEADLINE, "timed out waiting for {what}");
        thread::sleep((waited / 4).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut is_met: impl FnMut() -> bool) {
    eventually(what, || is_met().then_some(()));
}

/// In seconds, as signed links state their expiry.
pub fn unix_time() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs() as i64
}

/// Runs `job(0)` to `job(count - 1)` on a thread each, and gives their results in order.
pub fn in_parallel<T: Send>(count: usize, job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let job = &job;
        let threads: Vec<_> = (0..count).map(|i| scope.spawn(move || job(i))).collect();
        threads.into_iter().map(|t| t.join().unwrap()).collect()
    })
}
