//! Deadlines for all of a worker's connections, with one timer.
//!
//! A connection only counts what it does. A sweep a few times a second finds those whose count
//! has stood still for too long, so a request sets no timer and reads no clock.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::socket::SocketFlags;
use crate::config::Limits;
use crate::metrics::{Limit, Recorder};
use crate::write_batch::Socket;

/// When stopping, a request that is already on its way gets this long to arrive.
const DRAIN_GRACE: Duration = Duration::from_millis(200);

/// A client that has closed its side may still be reading, and only a write would show it. So it
/// is taken for gone when there has been nothing to write for this long.
const HANG_UP_GRACE: Duration = Duration::from_secs(2);

/// With more than this many awake on a worker, a connection is parked as soon as it is idle.
const MOST_AWAKE: usize = 256;

#[derive(Default)]
pub(super) struct Watchdog {
    watched: RefCell<Vec<Weak<Watched>>>,
    pub draining: Cell<bool>,
    awake: Rc<()>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Command {
    Serve,
    /// Finish what is under way and take no more.
    Finish,
    Close,
}

/// What a connection is waiting for, with the count that would show progress.
#[derive(Clone, Copy, PartialEq)]
enum WaitingFor {
    Head(u64),
    Idle(u64),
    /// The cache or the origin, which have their own deadlines.
    Us,
    /// The same, for a client that has closed its side.
    HungUp(u64),
    Reader(u64),
    Close,
}

pub(super) struct Watched {
    pub flags: Arc<SocketFlags>,
    /// Set once any PROXY header is read. Weak, so that it does not keep the socket open.
    pub socket: OnceCell<std::sync::Weak<Socket>>,
    pub multiplexed: Cell<bool>,
    requests: Cell<u64>,
    in_flight: Cell<u32>,
    waiting_on_us: Cell<u32>,
    frames: Cell<u32>,
    seen: Cell<Option<(WaitingFor, Instant)>>,
    command: Cell<Command>,
    parking: Cell<Parking>,
    /// Set by the connection's task, before it waits for anything.
    pub waker: OnceCell<Waker>,
}

#[derive(Clone, Copy, PartialEq)]
enum Parking {
    Parked,
    Awake,
    /// It has been idle from one sweep to the next.
    Due,
}

/// An HTTP/1 connection for as long as it is not parked.
pub(super) struct Awake {
    watched: Rc<Watched>,
    /// Its worker's count of these is this handle's.
    company: Rc<()>,
}

impl Awake {
    pub fn should_park(&self) -> bool {
        let (watched, flags) = (&self.watched, &self.watched.flags);
        (watched.parking.get() == Parking::Due || Rc::strong_count(&self.company) > MOST_AWAKE)
            && watched.in_flight.get() == 0
            && flags.awaits_input.load(Relaxed)
            && !flags.has_output.load(Relaxed)
            // hyper may still be reading a body, or have begun a head.
            && flags.read_all.load(Relaxed)
            && !flags.has_read.load(Relaxed)
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        self.watched.parking.set(Parking::Parked);
    }
}

impl Watchdog {
    pub fn wake(&self, watched: &Rc<Watched>) -> Awake {
        watched.parking.set(Parking::Awake);
        Awake {
            watched: watched.clone(),
            company: self.awake.clone(),
        }
    }

    pub fn watch(&self) -> Rc<Watched> {
        let watched = Rc::new(Watched {
            flags: Arc::default(),
            socket: OnceCell::new(),
            multiplexed: Cell::new(false),
            requests: Cell::new(0),
            in_flight: Cell::new(0),
            waiting_on_us: Cell::new(0),
            frames: Cell::new(0),
            seen: Cell::new(None),
            command: Cell::new(Command::Serve),
            parking: Cell::new(Parking::Parked),
            waker: OnceCell::new(),
        });
        self.watched.borrow_mut().push(Rc::downgrade(&watched));
        watched
    }

    /// How long until the next sweep.
    pub fn pause(&self, limits: &Limits) -> Duration {
        let shortest = limits
            .header_timeout
            .min(limits.idle_timeout)
            .min(limits.client_timeout);
        let longest = if self.draining.get() {
            Duration::ZERO
        } else {
            Duration::from_secs(1)
        };
        (shortest / 4).min(longest).max(Duration::from_millis(20))
    }

    pub fn sweep(&self, limits: &Limits, recorder: &Recorder) {
        let now = Instant::now();
        self.watched.borrow_mut().retain(|watched| {
            watched
                .upgrade()
                .inspect(|watched| watched.check(now, limits, self.draining.get(), recorder))
                .is_some()
        });
    }
}

impl Watched {
    pub fn command(&self) -> Command {
        self.command.get()
    }

    pub fn socket(&self) -> Option<Arc<Socket>> {
        self.socket.get()?.upgrade()
    }

    pub fn finish(&self) {
        if self.command() == Command::Serve {
            self.give(Command::Finish);
        }
    }

    fn check(&self, now: Instant, limits: &Limits, draining: bool, recorder: &Recorder) {
        let waiting_for = self.waiting_for();
        let since = self
            .seen
            .get()
            .filter(|(seen, _)| *seen == waiting_for)
            .map_or(now, |(_, since)| since);
        self.seen.set(Some((waiting_for, since)));
        let waited = now - since;
        let has_read = self.flags.has_read.load(Relaxed);
        let (limit, is_slow) = match waiting_for {
            WaitingFor::Head(_) if has_read => (limits.header_timeout, true),
            WaitingFor::Head(_) if draining => (DRAIN_GRACE * 5, false),
            WaitingFor::Idle(_) if draining && self.multiplexed.get() => (DRAIN_GRACE * 10, false),
            WaitingFor::Idle(_) | WaitingFor::Close if draining => (DRAIN_GRACE, false),
            WaitingFor::Head(_) => (limits.header_timeout, false),
            WaitingFor::Idle(_) => (limits.idle_timeout, false),
            WaitingFor::Reader(_) => (limits.client_timeout, true),
            WaitingFor::Close => (limits.client_timeout, false),
            WaitingFor::Us => (Duration::MAX, false),
            WaitingFor::HungUp(_) => (HANG_UP_GRACE, false),
        };
        let expired = waited >= limit;
        // An HTTP/2 connection first sends GOAWAY, and has until the next sweep to do so.
        let sends_goaway =
            self.multiplexed.get() && self.command() == Command::Serve && !(expired && is_slow);
        if sends_goaway && (expired || draining) {
            self.give(Command::Finish);
        } else if expired && self.command() != Command::Close {
            if is_slow {
                recorder.refused(Limit::SlowClient);
            }
            self.give(Command::Close);
        } else if matches!(waiting_for, WaitingFor::Idle(_))
            && !waited.is_zero()
            && self.parking.get() == Parking::Awake
        {
            self.parking.set(Parking::Due);
            self.wake_task();
        }
    }

    fn waiting_for(&self) -> WaitingFor {
        let flags = &self.flags;
        let requests = self.requests.get();
        let Some(socket) = self.socket() else {
            return WaitingFor::Head(requests);
        };
        // Coarse, so that answers to HTTP/2 pings are not progress.
        let sent = socket.sent() / (16 << 10);
        if flags.lingering.load(Relaxed) {
            WaitingFor::Close
        } else if socket.is_blocked() {
            WaitingFor::Reader(socket.progress())
        } else if self.waiting_on_us.get() > 0 && socket.is_read_closed() {
            WaitingFor::HungUp(socket.sent())
        } else if self.waiting_on_us.get() > 0 {
            WaitingFor::Us
        } else if self.in_flight.get() > 0 {
            // An HTTP/2 client that opens no window.
            WaitingFor::Reader(u64::from(self.frames.get()) + sent)
        } else if requests == 0 || (flags.has_read.load(Relaxed) && !self.multiplexed.get()) {
            WaitingFor::Head(requests)
        } else {
            // The end of an HTTP/2 response may still be waiting for its window.
            WaitingFor::Idle(requests + sent)
        }
    }

    fn give(&self, command: Command) {
        self.command.set(command);
        self.wake_task();
    }

    fn wake_task(&self) {
        self.waker.get().into_iter().for_each(Waker::wake_by_ref);
    }
}

/// One request, from its head to the end of its response.
pub(super) struct ActiveRequest {
    pub watched: Rc<Watched>,
    waiting_on_us: bool,
}

impl ActiveRequest {
    pub fn new(watched: &Rc<Watched>) -> ActiveRequest {
        watched.requests.update(|count| count + 1);
        watched.in_flight.update(|count| count + 1);
        ActiveRequest {
            watched: watched.clone(),
            waiting_on_us: false,
        }
    }

    /// Reports a poll of the response or its body.
    pub fn polled(&mut self, pending: bool) {
        let was = std::mem::replace(&mut self.waiting_on_us, pending);
        self.watched
            .waiting_on_us
            .update(|count| count + u32::from(pending) - u32::from(was));
        self.watched
            .frames
            .update(|count| count.wrapping_add(u32::from(!pending)));
    }
}

impl Drop for ActiveRequest {
    fn drop(&mut self) {
        self.polled(false);
        self.watched.in_flight.update(|count| count - 1);
        self.watched.flags.has_read.store(false, Relaxed);
    }
}
