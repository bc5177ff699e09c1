//! The endpoints that only watch: `/metrics`, `/stats`, `/history` and the dashboard.
//! All are open; the token adds paths to `/stats`.

mod assets;
mod gather;
mod history;

use http::{Method, StatusCode};
use serde::Serialize;
use tokio::time::sleep;

pub use history::History;

use super::{Admin, ApiError, ApiRequest, ApiResponse, response};
use crate::metrics::{CONTENT_TYPE, Process, Snapshot, Summary, exposition};

/// The answer of `GET /stats`.
#[derive(Serialize)]
pub struct StatsResponse {
    pub summary: Summary,
    pub snapshot: Snapshot,
}

impl From<Snapshot> for StatsResponse {
    fn from(snapshot: Snapshot) -> StatsResponse {
        StatsResponse {
            summary: Summary::of(&snapshot),
            snapshot,
        }
    }
}

impl Admin {
    /// Takes every call that no other endpoint has.
    pub(super) fn watch(&self, call: ApiRequest) -> Result<ApiResponse, ApiError> {
        let with_process = || Snapshot {
            process: Process::read(),
            ..self.snapshot()
        };
        let reply = match call.path() {
            "/metrics" => response::content(CONTENT_TYPE, exposition(with_process())),
            "/stats" => {
                let mut snapshot = with_process();
                match call.authorized {
                    true => snapshot.fills = gather::fills(&self.proxy.engine),
                    false => snapshot.hide_urls(),
                }
                response::json(&StatsResponse::from(snapshot))
            }
            "/history" => {
                let bad = |_| "`after` is milliseconds since the Unix epoch".to_owned();
                let after = call.parameter("after", |time| time.parse().map_err(bad))?;
                response::json(&self.history.borrow().after(after.unwrap_or(0)))
            }
            path => assets::find(path)
                .ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "no such endpoint"))?,
        };
        call.open(Method::GET).map(|_| reply)
    }

    fn snapshot(&self) -> Snapshot {
        let mut snapshot = gather::counts(&self.proxy.engine);
        self.history.borrow_mut().faults.update(&mut snapshot);
        snapshot
    }

    /// Runs for as long as the daemon does.
    pub async fn keep_history(&self) {
        loop {
            sleep(history::STEP).await;
            let snapshot = self.snapshot();
            self.history.borrow_mut().record(&snapshot);
        }
    }
}
