//! One worker's idle connections to an upstream. The most recently used is taken first.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::OriginError;
use super::connection::Connection;
use super::endpoint::Endpoint;
use super::upstream::Upstream;

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a connection in use is checked against DNS and health, and an idle one for a close.
const REVIEW: Duration = Duration::from_secs(1);
/// At the cap, a connection serves its own worker's queue for this long. Then it closes, and its
/// place goes to whoever has waited longest on any worker.
const TURN: Duration = Duration::from_millis(250);

pub struct KeepAlivePool {
    upstream: Arc<Upstream>,
    idle: RefCell<VecDeque<Box<Connection>>>,
    queue: RefCell<VecDeque<oneshot::Sender<Box<Connection>>>>,
    has_sweeper: Cell<bool>,
}

impl KeepAlivePool {
    pub fn new(upstream: Arc<Upstream>) -> Rc<KeepAlivePool> {
        Rc::new(KeepAlivePool {
            upstream,
            idle: RefCell::default(),
            queue: RefCell::default(),
            has_sweeper: Cell::new(false),
        })
    }

    /// The rare paths are boxed to keep every request's future small.
    pub async fn take(&self) -> Result<Box<Connection>, OriginError> {
        let top = self.idle.borrow_mut().pop_back();
        match top {
            Some(connection) if connection.reviewed.elapsed() < REVIEW => Ok(connection),
            Some(connection) => Box::pin(self.review(connection)).await,
            None => Box::pin(self.open(None)).await,
        }
    }

    async fn review(&self, mut old: Box<Connection>) -> Result<Box<Connection>, OriginError> {
        if self.upstream.still_prefers(&old.endpoint).await {
            old.reviewed = Instant::now();
            return Ok(old);
        }
        drop(old);
        self.open(None).await
    }

    /// A new connection, not to `failed`; or, at the cap, the next that comes free.
    pub async fn open(
        &self,
        failed: Option<(&Arc<Endpoint>, &OriginError)>,
    ) -> Result<Box<Connection>, OriginError> {
        let dialer = &self.upstream.dialer;
        let permit = match dialer.cap.try_permit() {
            Some(permit) => permit,
            None => tokio::select! {
                biased;
                Ok(connection) = self.join_queue(), if failed.is_none() => return Ok(connection),
                permit = dialer.cap.permit() => permit,
                () = sleep(dialer.connect_timeout) => return Err(OriginError::Busy(dialer.cap.limit)),
            },
        };
        let started = Instant::now();
        let mut connection = self.upstream.connect(permit, failed).await?;
        connection.connect_time = started.elapsed();
        Ok(connection)
    }

    async fn join_queue(&self) -> Result<Box<Connection>, oneshot::error::RecvError> {
        let (sender, receiver) = oneshot::channel();
        {
            let mut queue = self.queue.borrow_mut();
            while queue.pop_front_if(|first| first.is_closed()).is_some() {}
            queue.push_back(sender);
        }
        receiver.await
    }

    /// Keeps the connection if it can serve again and nobody else needs its place.
    pub fn put_back(self: &Rc<Self>, mut connection: Box<Connection>) {
        if !connection.is_reusable() {
            return;
        }
        connection.is_reused = true;
        let cap = &self.upstream.dialer.cap;
        if cap.waiting() > 0 {
            return self.hand_over(connection);
        }
        self.idle.borrow_mut().push_back(connection);
        if !self.has_sweeper.replace(true) {
            tokio::task::spawn_local(sweep_while_idle(Rc::downgrade(self), cap.demand()));
        }
    }

    fn hand_over(&self, mut connection: Box<Connection>) {
        if connection.opened.elapsed() > TURN {
            return;
        }
        while let Some(waiter) = self.queue.borrow_mut().pop_front() {
            match waiter.send(connection) {
                Ok(()) => return,
                Err(unwanted) => connection = unwanted,
            }
        }
    }

    /// Closes what is dead, long unused or in a waiting request's way. False once none is left.
    fn sweep(&self) -> bool {
        let mut idle = self.idle.borrow_mut();
        let wanted = self.upstream.dialer.cap.waiting().min(idle.len());
        idle.drain(..wanted);
        idle.retain_mut(|connection| {
            connection.drive();
            connection.is_reusable() && connection.active.elapsed() < IDLE_TIMEOUT
        });
        self.has_sweeper.set(!idle.is_empty());
        !idle.is_empty()
    }
}

/// Runs only while there are idle connections, so an unused route costs no wake-ups.
async fn sweep_while_idle(pool: Weak<KeepAlivePool>, mut demand: watch::Receiver<()>) {
    // A request may have begun to wait just before the subscription.
    if pool
        .upgrade()
        .is_some_and(|pool| pool.upstream.dialer.cap.waiting() > 0)
    {
        demand.mark_changed();
    }
    loop {
        let _ = timeout(REVIEW, demand.changed()).await;
        if !pool.upgrade().is_some_and(|pool| pool.sweep()) {
            return;
        }
    }
}
