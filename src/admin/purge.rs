//! `POST /purge`, in two steps: name what the order covers, then purge that.

use std::io;

use serde::{Deserialize, Serialize};

use super::{Admin, Call, Failure, Reply, reply};
use crate::metrics::redact_query;
use crate::proxy::address::excerpt;
use crate::proxy::{BadUrl, Scope};
use crate::store::{Purge, Target};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Order {
    pub urls: Vec<String>,
    pub prefixes: Vec<String>,
    pub tags: Vec<String>,
    pub all: bool,
    pub soft: bool,
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Purged {
    pub objects: u64,
    pub bytes: u64,
    pub soft: bool,
    pub dry_run: bool,
    /// The fleet's stream has it too. The counts are this node's alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fleet: bool,
}

impl Admin {
    pub(super) async fn purge(&self, call: Call) -> Result<Reply, Failure> {
        let order: Order = call.json().await?;
        let targets = self.resolve(&order).await?;
        let mut purged = self.apply(targets, &order).await?;
        purged.fleet = self.tell_fleet(order).await?;
        Ok(reply::json(&purged))
    }

    /// One URL that cannot be resolved refuses the whole order.
    async fn resolve(&self, order: &Order) -> Result<Vec<Target>, Failure> {
        let mut targets = Vec::from_iter(order.all.then_some(Target::All));
        for tag in &order.tags {
            if tag.is_empty() || tag.contains([' ', '\t', ',']) {
                let message = format!(
                    "{:?} is not one tag: spaces and commas part tags",
                    excerpt(tag)
                );
                return Err(Failure::bad_request(message));
            }
            targets.push(Target::Tag(tag.clone().into()));
        }
        let names = self
            .names(&order.urls, |url| self.proxy.names_of(url))
            .await?;
        targets.extend(names.into_iter().map(Target::Name));
        let starts = self
            .names(&order.prefixes, |prefix| self.proxy.names_under(prefix))
            .await?;
        targets.extend(starts.into_iter().map(Target::Prefix));

        let is_empty = !order.all
            && order.urls.is_empty()
            && order.prefixes.is_empty()
            && order.tags.is_empty();
        if is_empty {
            return Err(Failure::bad_request(
                "name what to purge: urls, prefixes, tags or all",
            ));
        }
        Ok(targets)
    }

    pub(super) async fn names(
        &self,
        urls: &[String],
        scopes_of: impl Fn(&str) -> Result<Vec<Scope>, BadUrl>,
    ) -> Result<Vec<Vec<u8>>, Failure> {
        if urls.is_empty() {
            return Ok(Vec::new());
        }
        let mut scopes = Vec::new();
        for url in urls {
            scopes.extend(scopes_of(url).map_err(|bad| bad_url(url, bad))?);
            tokio::task::coop::consume_budget().await;
        }
        let engine = self.proxy.engine.clone();
        self.on_pool(move || engine.spell_out(scopes)).await
    }

    async fn apply(&self, targets: Vec<Target>, order: &Order) -> Result<Purged, Failure> {
        let (store, &Order { soft, dry_run, .. }) = (self.proxy.engine.store.clone(), order);
        let work = move || {
            if dry_run {
                return store.count_matches(&targets);
            }
            let purged = store.purge(&Purge {
                targets,
                soft,
                position: None,
            });
            purged.map_err(|error| {
                io::Error::other(format!(
                    "the purge may not outlive a restart, so repeat it: {error}"
                ))
            })
        };
        let counts = self.on_pool(work).await?;
        Ok(Purged {
            objects: counts.objects,
            bytes: counts.bytes,
            soft,
            dry_run,
            fleet: false,
        })
    }
}

/// Says which URL, unless the error does so itself or must not.
pub(super) fn bad_url(url: &str, bad: BadUrl) -> Failure {
    match bad {
        BadUrl::Address(_) => Failure::bad_request(bad),
        _ => Failure::bad_request(format!("{}: {bad}", excerpt(&redact_query(url)))),
    }
}
