//! `GET /objects` and `POST /verify`: walks over the whole store, streamed as they go.
//!
//! Each runs on a thread of its own. It may wait minutes for its reader, and must not hold a pool's
//! thread, or anything that a hit needs, meanwhile.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::lines::{self, LineWriter};
use super::{Admin, ApiError, ApiRequest, ApiResponse};
use crate::proxy::Engine;
use crate::store::Verification;

pub(super) const MOST_SCANS: usize = 8;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum VerifyEvent {
    Progress {
        objects: u64,
        bytes: u64,
        damaged: u64,
        total: u64,
    },
    Done(VerifyReport),
}

#[derive(Serialize, Deserialize)]
pub struct VerifyReport {
    pub objects: u64,
    pub bytes: u64,
    pub damaged: u64,
    /// The first thousand of `damaged`.
    pub damage: Vec<DamagedObject>,
    /// Segment files that were unusable when the directory was opened, and were deleted then.
    pub dropped_at_start: u64,
    pub repaired: bool,
    /// Disks that are out of service.
    #[serde(default)]
    pub unchecked: Vec<DamagedObject>,
}

#[derive(Serialize, Deserialize)]
pub struct DamagedObject {
    pub file: String,
    /// The URL of the object that is lost, if one is.
    pub url: Option<String>,
    pub cause: String,
}

fn carry_on(is_heard: bool) -> ControlFlow<()> {
    if is_heard {
        ControlFlow::Continue(())
    } else {
        ControlFlow::Break(())
    }
}

impl Admin {
    pub(super) fn objects(&self, call: &ApiRequest) -> Result<ApiResponse, ApiError> {
        let under = |prefix: String| {
            let scopes = self.proxy.names_under(&prefix);
            scopes.map_err(|bad| ApiError::of_url(&prefix, bad))
        };
        let prefix = call.parameter("prefix", |prefix| Ok(prefix.to_owned()))?;
        let scopes = prefix.map(under).transpose()?;
        let with_heads = call.flag("heads", true)?;
        self.scan(move |engine, output| {
            engine.list(scopes.as_deref(), with_heads, |object| {
                output.push(&object);
                carry_on(!output.is_full() || output.blocking_flush())
            })
        })
    }

    pub(super) fn verify(&self, call: &ApiRequest) -> Result<ApiResponse, ApiError> {
        let repair = call.flag("repair", false)?;
        self.scan(move |engine, output| {
            let mut last_told = Instant::now();
            let digest_of = |name: &[u8], head: &_| engine.digest_of(name, head);
            let found = engine.disks.verify(repair, &digest_of, |so_far| {
                if last_told.elapsed() < PROGRESS_INTERVAL {
                    return ControlFlow::Continue(());
                }
                last_told = Instant::now();
                output.push(&VerifyEvent::Progress {
                    objects: so_far.objects,
                    bytes: so_far.bytes,
                    damaged: so_far.damaged,
                    total: engine.disks.stats().objects,
                });
                carry_on(output.blocking_flush())
            })?;
            output.push(&VerifyEvent::Done(verified(engine, found, repair)));
            Ok(())
        })
    }

    fn scan(
        &self,
        walk: impl FnOnce(&Engine, &mut LineWriter) -> io::Result<()> + Send + 'static,
    ) -> Result<ApiResponse, ApiError> {
        let busy = |_| {
            ApiError::unavailable(format!(
                "{MOST_SCANS} listings or checks are already running"
            ))
        };
        let permit = Arc::clone(&self.scans).try_acquire_owned().map_err(busy)?;
        let (engine, (mut output, reply)) = (self.proxy.engine.clone(), lines::answer());
        let scan = move || {
            let outcome = walk(&engine, &mut output);
            output.blocking_finish(outcome);
            drop(permit);
        };
        std::thread::Builder::new()
            .name("scan".to_owned())
            .spawn(scan)
            .map_err(ApiError::internal)?;
        Ok(reply)
    }
}

fn verified(engine: &Engine, found: Verification, repair: bool) -> VerifyReport {
    let describe = |damage: crate::store::Damage| DamagedObject {
        file: damage.file.display().to_string(),
        url: damage.name.map(|name| engine.url_of(&name)),
        cause: damage.cause,
    };
    VerifyReport {
        objects: found.objects,
        bytes: found.bytes,
        damaged: found.damaged,
        damage: found.damage.into_iter().map(describe).collect(),
        dropped_at_start: found.dropped_at_start,
        repaired: repair,
        unchecked: found.unchecked.into_iter().map(describe).collect(),
    }
}
