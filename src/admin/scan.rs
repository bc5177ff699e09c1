//! `GET /objects` and `POST /verify`: walks over the whole store, streamed as they go.
//!
//! Each runs on a thread of its own. It may wait minutes for its reader, and must not hold a pool's
//! thread, or anything that a hit needs, meanwhile.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::purge::bad_url;
use super::{Admin, Call, Failure, Lines, Reply, reply};
use crate::proxy::Engine;
use crate::store::Verification;

pub(super) const MOST_SCANS: usize = 8;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Verifying {
    Progress {
        objects: u64,
        bytes: u64,
        damaged: u64,
        total: u64,
    },
    Done(Verified),
}

#[derive(Serialize, Deserialize)]
pub struct Verified {
    pub objects: u64,
    pub bytes: u64,
    pub damaged: u64,
    /// The first thousand of `damaged`.
    pub damage: Vec<Damage>,
    /// Segment files that were beyond use when the directory was opened, and went then.
    pub dropped_at_start: u64,
    pub repaired: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Damage {
    pub file: String,
    /// Of the object that it costs, if it costs one.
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
    pub(super) fn objects(&self, call: &Call) -> Result<Reply, Failure> {
        let (mut scopes, mut with_heads) = (None, true);
        for (name, value) in call.parameters() {
            match &name[..] {
                "prefix" => {
                    scopes = Some(
                        self.proxy
                            .names_under(&value)
                            .map_err(|bad| bad_url(&value, bad))?,
                    )
                }
                "heads" => with_heads = parse_flag(&name, &value).map_err(Failure::bad_request)?,
                _ => {
                    return Err(Failure::bad_request(format!(
                        "{name:?} is neither prefix nor heads"
                    )));
                }
            }
        }
        self.scan(move |engine, output| {
            engine.list(scopes.as_deref(), with_heads, |object| {
                output.push(&object);
                carry_on(!output.is_full() || output.blocking_flush())
            })
        })
    }

    pub(super) fn verify(&self, call: &Call) -> Result<Reply, Failure> {
        let mut repair = false;
        for (name, value) in call.parameters() {
            match &name[..] {
                "repair" => repair = parse_flag(&name, &value).map_err(Failure::bad_request)?,
                _ => return Err(Failure::bad_request(format!("{name:?} is not repair"))),
            }
        }
        self.scan(move |engine, output| {
            let mut last_told = Instant::now();
            let found = engine.store.verify(
                repair,
                |&Verification {
                     objects,
                     bytes,
                     damaged,
                     ..
                 }| {
                    if last_told.elapsed() < PROGRESS_INTERVAL {
                        return ControlFlow::Continue(());
                    }
                    last_told = Instant::now();
                    let total = engine.store.stats().objects;
                    output.push(&Verifying::Progress {
                        objects,
                        bytes,
                        damaged,
                        total,
                    });
                    carry_on(output.blocking_flush())
                },
            )?;
            output.push(&Verifying::Done(verified(engine, found, repair)));
            Ok(())
        })
    }

    fn scan(
        &self,
        walk: impl FnOnce(&Engine, &mut Lines) -> io::Result<()> + Send + 'static,
    ) -> Result<Reply, Failure> {
        let busy = |_| {
            Failure::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{MOST_SCANS} listings or checks are already running"),
            )
        };
        let place = Arc::clone(&self.scans).try_acquire_owned().map_err(busy)?;
        let (engine, (mut output, reply)) = (self.proxy.engine.clone(), reply::lines());
        let scan = move || {
            let outcome = walk(&engine, &mut output);
            output.blocking_finish(outcome);
            drop(place);
        };
        std::thread::Builder::new()
            .name("scan".to_owned())
            .spawn(scan)
            .map_err(Failure::internal)?;
        Ok(reply)
    }
}

pub(super) fn parse_flag(name: &str, value: &str) -> Result<bool, String> {
    value
        .parse()
        .map_err(|_| format!("{name} is true or false"))
}

fn verified(engine: &Engine, found: Verification, repair: bool) -> Verified {
    let describe = |damage: crate::store::Damage| Damage {
        file: damage.file.display().to_string(),
        url: damage.name.map(|name| engine.url_of(&name)),
        cause: damage.cause,
    };
    Verified {
        objects: found.objects,
        bytes: found.bytes,
        damaged: found.damaged,
        damage: found.damage.into_iter().map(describe).collect(),
        dropped_at_start: found.dropped_at_start,
        repaired: repair,
    }
}
