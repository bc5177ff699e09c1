//! Joins `POST /purge` to the fleet: purges go out as notices, and notices come in as purges.

use std::sync::Arc;

use http::StatusCode;

use super::targets::MOST_KEYS;
use super::{Admin, ApiError};
use crate::BoxError;
use crate::fleet::{Node, Notice};
use crate::pool::Pool;
use crate::store::{Disks, Target};

impl Admin {
    /// Runs until `stop`.
    pub async fn follow_fleet(&self, stop: impl Future<Output = ()>) {
        match self.proxy.engine.fleet.get() {
            Some(fleet) => fleet.run(self, stop).await,
            None => stop.await,
        }
    }

    /// Passes on a purge that this node has carried out. False if there is no fleet to tell.
    pub(super) async fn tell_fleet(&self, notice: Notice) -> Result<bool, ApiError> {
        let engine = &self.proxy.engine;
        let was_in_fleet = engine.disks.position() != 0 || engine.setup().config.nats.is_some();
        let told = match engine.fleet.get() {
            Some(fleet) => fleet.purge(notice).await,
            None if self.daemon.is_none() && was_in_fleet => {
                Err("only a running node can tell its fleet".to_owned())
            }
            None => return Ok(false),
        };
        told.map(|()| true).map_err(|cause| {
            let message = format!("the purge reached only this node, so repeat it: {cause}");
            ApiError::new(StatusCode::BAD_GATEWAY, message)
        })
    }
}

impl Node for Admin {
    fn disks(&self) -> &Arc<Disks> {
        &self.proxy.engine.disks
    }

    fn pool(&self) -> &Pool {
        self.proxy.pool()
    }

    async fn targets(&self, notice: &Notice) -> Result<Vec<Target>, BoxError> {
        // A URL that no route here serves has nothing stored here.
        let pass_over = |failure: ApiError| {
            tracing::debug!("the fleet's purge of {}", failure.message);
            Ok(Vec::new())
        };
        let targets = self.targets_of(notice, pass_over).await;
        Ok(targets
            .map_err(|failure| failure.message)?
            .unwrap_or_else(|| {
                tracing::warn!(
                    "the fleet's purge covers over {MOST_KEYS} keys here: purging everything"
                );
                vec![Target::All]
            }))
    }
}
