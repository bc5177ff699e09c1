//! Applies the stream's notices to this node, in order and with none left out.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_nats::jetstream::Message;
use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout};

use super::last_seen::{Continuity, LastSeen};
use super::link::{BATCH, Link};
use super::{Fleet, Notice, Position};
use crate::BoxError;
use crate::pool::Pool;
use crate::store::{Disks, Purge, Target};

/// How long a starting node stays unready while it cannot reach NATS.
const GRACE: Duration = Duration::from_secs(3);
/// How long a node that is cut off from NATS trusts a copy. It is longer than a restart of NATS or
/// an election, which should not send a whole fleet to its origin.
const TRUST_WHILE_CUT_OFF: Duration = Duration::from_secs(30);
const LINK_TIMEOUT: Duration = Duration::from_secs(15);
const RECONNECT: Duration = Duration::from_millis(500);
/// How often a quiet link is checked, and a position that only invalidations moved is saved.
const TICK: Duration = Duration::from_millis(500);

/// The cache that follows.
#[allow(async_fn_in_trait, reason = "it stays on one thread")]
pub trait Node {
    fn disks(&self) -> &Arc<Disks>;

    fn pool(&self) -> &Pool;

    /// What the notice's URLs, prefixes and tags cover here.
    async fn targets(&self, notice: &Notice) -> Result<Vec<Target>, BoxError>;
}

pub(super) struct Follower<'a, N> {
    pub fleet: &'a Fleet,
    pub node: &'a N,
}

impl<N: Node> Follower<'_, N> {
    /// Any error ends the link, and a new one starts from the position. So the stream is looked at
    /// afresh after every outage, in which it may have moved on or been replaced.
    pub async fn follow(&self) {
        let mut last_cause = String::new();
        loop {
            let Err(error) = self.follow_one_link().await;
            let cause = format!("NATS is unreachable: {error}");
            let was = std::mem::replace(&mut *self.fleet.link.lock(), Err(cause.clone()));
            if was.is_ok() || cause != last_cause {
                tracing::warn!(
                    "{cause}; until it is back, purges reach only the node they are given to"
                );
            }
            last_cause = cause;
            sleep(RECONNECT.mul_f32(0.5 + fastrand::f32())).await;
        }
    }

    /// A node that cannot learn what it missed may still serve, if it trusts nothing that it holds.
    pub async fn start_alone_if_need_be(&self) {
        sleep(GRACE).await;
        while !self.fleet.has_caught_up() {
            let is_alone = self.fleet.link.lock().is_err();
            if is_alone && self.purge(vec![Target::All], true, None).await.is_ok() {
                tracing::warn!("starting without NATS: all that is stored will be revalidated");
                self.caught_up();
            }
            sleep(TICK).await;
        }
    }

    /// A node with no link cannot tell whether NATS is down, or others are purging without it.
    pub async fn distrust_while_cut_off(&self) {
        let mut trusted_since = Instant::now();
        loop {
            sleep(TICK).await;
            if self.fleet.link.lock().is_ok() {
                trusted_since = Instant::now();
            } else if trusted_since.elapsed() >= TRUST_WHILE_CUT_OFF
                && self.purge(vec![Target::All], true, None).await.is_ok()
            {
                tracing::warn!("still without NATS: all that is stored will be revalidated");
                trusted_since = Instant::now();
            }
        }
    }

    async fn follow_one_link(&self) -> Result<Infallible, BoxError> {
        self.node.disks().loaded().await;
        let link = timeout(LINK_TIMEOUT, Link::open(&self.fleet.nats)).await??;
        self.join(&link).await?;
        let (messages, has_backlog) = link.read_after(self.fleet.applied()).await?;
        *self.fleet.link.lock() = Ok(link.clone());
        tracing::info!("following the fleet's purges");
        if !has_backlog {
            self.skip_to(link.end).await?;
            self.saw(Some(link.last).filter(|last| last.sequence > 0));
            self.caught_up();
        }

        let mut batches = messages.ready_chunks(BATCH);
        let (mut is_first, mut saved_at) = (true, Instant::now());
        while link.is_connected() {
            if let Ok(batch) = timeout(TICK, batches.next()).await {
                let batch = batch.ok_or("the consumer has ended")?;
                let batch = batch.into_iter().collect::<Result<Vec<_>, _>>()?;
                self.take_in(&batch, std::mem::take(&mut is_first), link.end)
                    .await?;
            }
            let applied = self.fleet.applied();
            if saved_at.elapsed() >= TICK && self.node.disks().position() != applied.0 {
                self.purge(Vec::new(), false, Some(applied)).await?;
                saved_at = Instant::now();
            }
        }
        Err("the connection was lost".into())
    }

    /// A gap before a link's first message means that the stream no longer has those messages. A
    /// later gap may be a lost delivery, so it ends the link, and the next link finds out.
    async fn take_in(
        &self,
        batch: &[Message],
        is_first: bool,
        end: Position,
    ) -> Result<(), BoxError> {
        if is_first {
            let first = batch[0].info()?.stream_sequence;
            self.skip_to(end.at(first.saturating_sub(1))).await?;
        }
        let (mut notices, mut position, mut is_last) = (Vec::new(), self.fleet.applied(), false);
        let mut seen = self.fleet.outbox.last_seen();
        for message in batch {
            let info = message.info()?;
            if info.stream_sequence != position.sequence() + 1 {
                self.saw(seen);
                self.apply(&notices, position).await?;
                return Err("a message was skipped".into());
            }
            seen = Some(LastSeen::new(
                info.stream_sequence,
                info.published.unix_timestamp_nanos(),
            ));
            notices.push(Notice::decode(&message.payload));
            (position, is_last) = (end.at(info.stream_sequence), info.pending == 0);
        }
        self.saw(seen);
        self.apply(&notices, position).await?;
        if is_last || !end.is_past(position) {
            self.caught_up();
        }
        Ok(())
    }

    /// Finds this node a position in the link's stream.
    async fn join(&self, link: &Link) -> Result<(), BoxError> {
        let (position, end) = (self.fleet.applied(), link.end);
        if position == Position::default() {
            // A new node has nothing that the stream's past could concern.
            let is_new = self.node.disks().stats().objects == 0;
            self.saw(Some(link.last).filter(|last| is_new && last.sequence > 0));
            return self.apply(&[], if is_new { end } else { end.at(0) }).await;
        }
        let mut resume = end.at(0);
        let cause = if position.is_in(end) {
            let history = match self.fleet.outbox.last_seen() {
                _ if position.is_past(end) => Continuity::Lost,
                Some(seen) => link.history(seen).await?,
                None => Continuity::Kept,
            };
            match history {
                Continuity::Kept => return Ok(()),
                Continuity::Expired => {
                    resume = position;
                    "may have dropped purges that this node never saw"
                }
                Continuity::Lost => {
                    // A node that was away all along has no means to notice what it missed.
                    self.fleet.outbox.make_fleet_stale();
                    "has lost its last messages"
                }
            }
        } else {
            "was replaced"
        };
        tracing::warn!("the fleet's stream {cause}: all that is stored will be revalidated");
        self.apply(&[Notice::everything_stale()], resume).await?;
        self.saw(None);
        Ok(())
    }

    /// Moves past messages that the stream no longer has, if there are any.
    async fn skip_to(&self, position: Position) -> Result<(), BoxError> {
        if !position.is_past(self.fleet.applied()) {
            return Ok(());
        }
        tracing::warn!(
            "the fleet's stream has dropped purges that this node never saw: all that is stored will be revalidated"
        );
        self.apply(&[Notice::everything_stale()], position).await
    }

    async fn apply(&self, notices: &[Notice], position: Position) -> Result<(), BoxError> {
        self.fleet.announced.store(position.0, SeqCst);
        let (mut soft, mut hard) = (Vec::new(), Vec::new());
        for notice in notices {
            for name in &notice.names {
                self.node.disks().invalidate(name.as_bytes());
            }
            let targets = self.node.targets(notice).await?;
            if notice.soft { &mut soft } else { &mut hard }.extend(targets);
        }
        // The position follows the last purge, so that a crash repeats a purge and never skips one.
        if !soft.is_empty() {
            self.purge(soft, true, hard.is_empty().then_some(position))
                .await?;
        }
        if !hard.is_empty() {
            self.purge(hard, false, Some(position)).await?;
        }
        self.fleet.applied.store(position.0, SeqCst);
        self.fleet.moved.notify_waiters();
        Ok(())
    }

    async fn purge(
        &self,
        targets: Vec<Target>,
        soft: bool,
        position: Option<Position>,
    ) -> Result<(), BoxError> {
        let disks = self.node.disks().clone();
        let purge = Purge { targets, soft };
        let written = self
            .node
            .pool()
            .run(move || Ok(disks.purge_uncounted(&purge)))?;
        // The rules are in force all the same, and the store goes on trying to write them.
        if let Err(error) = written.await? {
            tracing::warn!("cannot journal the fleet's purges: {error}");
        }
        position.inspect(|position| self.node.disks().keep_position(position.0));
        Ok(())
    }

    fn saw(&self, seen: Option<LastSeen>) {
        self.fleet.outbox.save_last_seen(seen, self.node.disks());
    }

    fn caught_up(&self) {
        if !self.fleet.has_caught_up.swap(true, SeqCst) {
            self.fleet.moved.notify_waiters();
        }
    }
}
