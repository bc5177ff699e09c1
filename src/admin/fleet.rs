//! Joins `POST /purge` to the fleet: purges go out as notices, and notices come in as purges.

use std::sync::Arc;

use http::StatusCode;

use super::purge::{Order, bad_url};
use super::{Admin, Failure};
use crate::fleet::{Fault, Node, Notice};
use crate::pool::Pool;
use crate::proxy::{BadUrl, Scope};
use crate::store::{Store, Target};

impl Admin {
    /// Runs until `stop`.
    pub async fn follow_fleet(&self, stop: impl Future<Output = ()>) {
        match self.proxy.engine.fleet.get() {
            Some(fleet) => fleet.run(self, stop).await,
            None => stop.await,
        }
    }

    /// Passes on a purge that this node has carried out. False if there is no fleet to tell.
    pub(super) async fn tell_fleet(&self, order: Order) -> Result<bool, Failure> {
        let engine = &self.proxy.engine;
        let was_in_fleet = engine.store.position() != 0 || engine.setup().config.nats.is_some();
        let told = match engine.fleet.get() {
            _ if order.dry_run => return Ok(false),
            Some(fleet) => {
                let notice = Notice {
                    urls: order.urls,
                    prefixes: order.prefixes,
                    tags: order.tags,
                    all: order.all,
                    soft: order.soft,
                    names: Vec::new(),
                };
                fleet.purge(notice).await
            }
            None if self.daemon.is_none() && was_in_fleet => {
                Err("only a running node can tell its fleet".to_owned())
            }
            None => return Ok(false),
        };
        told.map(|()| true).map_err(|cause| {
            let message = format!("the purge reached only this node, so repeat it: {cause}");
            Failure::new(StatusCode::BAD_GATEWAY, message)
        })
    }

    /// A URL that no route here serves has nothing stored here.
    async fn known_names(
        &self,
        urls: &[String],
        scopes_of: impl Fn(&str) -> Result<Vec<Scope>, BadUrl>,
    ) -> Result<Vec<Vec<u8>>, Fault> {
        let lenient = |url: &str| {
            Ok(scopes_of(url).unwrap_or_else(|bad| {
                tracing::debug!("the fleet's purge of {}", bad_url(url, bad).message);
                Vec::new()
            }))
        };
        (self.names(urls, lenient).await).map_err(|failure| failure.message.into())
    }
}

impl Node for Admin {
    fn store(&self) -> &Arc<Store> {
        &self.proxy.engine.store
    }

    fn pool(&self) -> &Pool {
        self.proxy.pool()
    }

    async fn targets(&self, notice: &Notice) -> Result<Vec<Target>, Fault> {
        let proxy = &self.proxy;
        let names = self.known_names(&notice.urls, |url| proxy.names_of(url));
        let starts = self.known_names(&notice.prefixes, |prefix| proxy.names_under(prefix));
        Ok((notice.all.then_some(Target::All).into_iter())
            .chain(
                notice
                    .tags
                    .iter()
                    .map(|tag| Target::Tag(tag.clone().into())),
            )
            .chain(names.await?.into_iter().map(Target::Name))
            .chain(starts.await?.into_iter().map(Target::Prefix))
            .collect())
    }
}
