//! `POST /purge`, in two steps: find the keys that the request covers, then purge them.

use std::io;

use futures_util::future::join_all;
use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::targets::MOST_KEYS;
use super::{Admin, ApiError, ApiRequest, ApiResponse, response};
use crate::fleet::Notice;
use crate::inspect::address::excerpt;
use crate::proxy::PurgeOrder;
use crate::store::{Purge, Target};

/// Each holds a pool thread until the journal is synced.
const PUBLIC_PURGES_AT_ONCE: usize = 8;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PurgeRequest {
    pub urls: Vec<String>,
    pub prefixes: Vec<String>,
    pub tags: Vec<String>,
    pub all: bool,
    pub soft: bool,
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize)]
pub struct PurgeResponse {
    pub objects: u64,
    pub bytes: u64,
    pub soft: bool,
    pub dry_run: bool,
    /// The fleet's stream has it too. The counts are this node's alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fleet: bool,
}

impl PurgeRequest {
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

fn too_many() -> ApiError {
    let message = format!(
        "the purge covers over {MOST_KEYS} keys, counting each route and host of a URL; \
         split it, or purge by prefix or tag"
    );
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

impl Admin {
    /// If one URL cannot be resolved, nothing is purged.
    pub(super) async fn purge(&self, call: ApiRequest) -> Result<ApiResponse, ApiError> {
        let request: PurgeRequest = call.json().await?;
        let dry_run = request.dry_run;
        let notice = request.into_notice().map_err(ApiError::bad_request)?;
        Ok(response::json(&self.carry_out(notice, dry_run).await?))
    }

    /// Makes the purges that `PURGE` requests on the public port ask for, until it is dropped.
    pub async fn take_public_purges(&self) {
        let take_one_at_a_time = async || {
            while let Some(PurgeOrder { what, done }) = self.proxy.engine.purges.next().await {
                let report = self.carry_out(what, false).await;
                let report = report.map(|purged| serde_json::json!(purged).to_string());
                let _ = done.send(report.map_err(|failure| (failure.status, failure.message)));
            }
        };
        join_all((0..PUBLIC_PURGES_AT_ONCE).map(|_| take_one_at_a_time())).await;
    }

    async fn carry_out(&self, notice: Notice, dry_run: bool) -> Result<PurgeResponse, ApiError> {
        let targets = self.targets_of(&notice, Err).await?.ok_or_else(too_many)?;
        let mut purged = self.apply(targets, notice.soft, dry_run).await?;
        purged.fleet = !dry_run && self.tell_fleet(notice).await?;
        Ok(purged)
    }

    async fn apply(
        &self,
        targets: Vec<Target>,
        soft: bool,
        dry_run: bool,
    ) -> Result<PurgeResponse, ApiError> {
        let disks = self.proxy.engine.disks.clone();
        let work = move || {
            if dry_run {
                return disks.count_matches(targets);
            }
            let purged = disks.purge(&Purge { targets, soft });
            purged.map_err(|error| {
                io::Error::other(format!(
                    "the purge may not outlive a restart, so repeat it: {error}"
                ))
            })
        };
        let counts = self.on_pool(work).await?;
        Ok(PurgeResponse {
            objects: counts.objects,
            bytes: counts.bytes,
            soft,
            dry_run,
            fleet: false,
        })
    }
}
