//! Moves a body from the origin into its transfer, at the right pace.

use std::rc::Rc;
use std::time::Duration;

use http_body::Body;
use http_body_util::BodyExt;

use super::gaps::Listing;
use super::keeper::Keeper;
use super::transfer::Feed;
use super::{READ_AHEAD, chunk_end};
use crate::origin::{Download, OriginError};
use crate::policy::Reason;
use crate::proxy::deadline::within;
use crate::proxy::failure::Failure;
use crate::proxy::visit::Visit;

/// A body that is not being stored runs this far ahead of its fastest reader.
const UNSTORED_LEAD: u64 = 256 << 10;
/// If storing fails, readers may lag this far behind the fastest and still be served from memory.
const SHARED_WINDOW: u64 = 8 << 20;
/// Origins close a connection that has not been read for some time, and none for less than this.
const LONG_PAUSE: Duration = Duration::from_secs(1);

pub(in crate::proxy) struct Pump {
    pub(super) visit: Rc<Visit>,
    pub(super) download: Download,
    pub(super) keeper: Option<Keeper>,
    /// A whole body is stored at the origin's pace, read or not. A range follows its readers,
    /// because players ask for the rest of a film and leave after a few seconds of it.
    pub(super) whole: bool,
    pub(super) listing: Option<Listing>,
    pub(super) feed: Feed,
}

impl Pump {
    /// A small body has usually come with its head, and is stored before this returns.
    pub fn start(self) {
        self.visit.proxy.clone().start(Box::pin(self.run()));
    }

    pub async fn run(mut self) {
        if let Err(failure) = self.pump().await {
            (self.visit.lane).warn(format_args!("a body was cut short: {failure}"));
            // Nobody may join what has failed.
            self.stop_keeping(Reason::CutShort);
            self.feed.fail(failure);
        }
    }

    async fn pump(&mut self) -> Result<(), Failure> {
        let window = if self.keeper.is_some() {
            SHARED_WINDOW
        } else {
            0
        };
        let mut ended = self.download.is_end_stream();
        let mut has_paused = false;
        while !ended {
            let wanted = match self.whole && self.keeper.is_some() {
                true => Some(true),
                false => Box::pin(within(LONG_PAUSE, self.is_wanted(window))).await,
            };
            has_paused |= wanted.is_none();
            match wanted {
                Some(true) => {}
                Some(false) => return Ok(()),
                None => continue,
            }
            ended = match self.receive().await {
                // The origin tired of waiting for us. Left unfinished, readers fetch the rest.
                Err(Failure::Origin(OriginError::CutShort)) if has_paused => return Ok(()),
                received => received?,
            };
            if !ended {
                self.keep(false).await;
            }
        }
        self.feed.complete()?;
        self.keep(true).await;
        Ok(())
    }

    async fn is_wanted(&self, window: u64) -> bool {
        match &self.keeper {
            Some(_) => self
                .feed
                .demanded(|demand| chunk_end(demand.saturating_add(READ_AHEAD)))
                .await
                .is_some(),
            None => {
                let demand = self
                    .feed
                    .demanded(|demand| demand.saturating_add(UNSTORED_LEAD))
                    .await;
                let window = if self.feed.0.was_shared() { window } else { 0 };
                demand
                    .inspect(|demand| self.feed.forget_before(demand.saturating_sub(window)))
                    .is_some()
            }
        }
    }

    /// Returns whether the body has ended.
    async fn receive(&mut self) -> Result<bool, Failure> {
        let Some(frame) = self.download.frame().await else {
            return Ok(true);
        };
        // Trailers that the head announced never come this way: such answers are relayed.
        let Ok(bytes) = frame.map_err(Failure::Origin)?.into_data() else {
            return Ok(false);
        };
        self.visit.lane.recorder.origin_bytes(bytes.len() as u64);
        self.feed.push(bytes)
    }

    async fn keep(&mut self, ended: bool) {
        let Some(keeper) = &mut self.keeper else {
            return;
        };
        match keeper.catch_up(&self.visit, &self.feed, ended).await {
            Err(reason) => self.stop_keeping(reason),
            Ok(()) if ended => drop(self.feed.0.kept.set(Ok(()))),
            Ok(()) => {}
        }
    }

    fn stop_keeping(&mut self, reason: Reason) {
        self.listing = None;
        if self.keeper.take().is_some() {
            self.visit.lane.recorder.not_stored(reason);
            let _ = self.feed.0.kept.set(Err(reason));
        }
    }
}
