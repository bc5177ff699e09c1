//! `POST /purge`, in two steps: name what the order covers, then purge that.

use std::io;

use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::targets::MOST_KEYS;
use super::{Admin, Call, Failure, Reply, reply};
use crate::fleet::Notice;
use crate::inspect::address::excerpt;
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

impl Order {
    fn into_notice(self) -> Result<Notice, String> {
        let lists = [&self.urls, &self.prefixes, &self.tags];
        if !self.all && lists.iter().all(|list| list.is_empty()) {
            return Err("name what to purge: urls, prefixes, tags or all".to_owned());
        }
        let is_not_one = |tag: &&String| tag.is_empty() || tag.contains([' ', '\t', ',']);
        if let Some(tag) = self.tags.iter().find(is_not_one) {
            let tag = excerpt(tag);
            return Err(format!(
                "{tag:?} is not one tag: spaces and commas part tags"
            ));
        }
        Ok(Notice {
            urls: self.urls,
            prefixes: self.prefixes,
            tags: self.tags,
            all: self.all,
            soft: self.soft,
            ..Notice::default()
        })
    }
}

fn too_many() -> Failure {
    let message = format!(
        "the purge covers over {MOST_KEYS} keys, counting each route and host of a URL; \
         split it, or purge by prefix or tag"
    );
    Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

impl Admin {
    /// One URL that cannot be resolved refuses the whole order.
    pub(super) async fn purge(&self, call: Call) -> Result<Reply, Failure> {
        let order: Order = call.json().await?;
        let dry_run = order.dry_run;
        let notice = order.into_notice().map_err(Failure::bad_request)?;
        let targets = self.targets_of(&notice, Err).await?.ok_or_else(too_many)?;
        let mut purged = self.apply(targets, notice.soft, dry_run).await?;
        purged.fleet = !dry_run && self.tell_fleet(notice).await?;
        Ok(reply::json(&purged))
    }

    async fn apply(
        &self,
        targets: Vec<Target>,
        soft: bool,
        dry_run: bool,
    ) -> Result<Purged, Failure> {
        let store = self.proxy.engine.store.clone();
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
