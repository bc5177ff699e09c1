//! Carries a `PURGE` from its worker to the admin thread, where all purges are made.

use http::StatusCode;
use tokio::sync::{Mutex, mpsc, oneshot};

use super::error::ProxyError;
use crate::fleet::Notice;

const MOST_WAITING: usize = 4096;

pub struct PurgeOrder {
    pub what: Notice,
    /// Takes the report as JSON, or a failure's status and cause.
    pub done: oneshot::Sender<Result<String, (StatusCode, String)>>,
}

pub struct PurgeQueue {
    sender: mpsc::Sender<PurgeOrder>,
    receiver: Mutex<mpsc::Receiver<PurgeOrder>>,
}

impl Default for PurgeQueue {
    fn default() -> PurgeQueue {
        let (sender, receiver) = mpsc::channel(MOST_WAITING);
        let receiver = Mutex::new(receiver);
        PurgeQueue { sender, receiver }
    }
}

impl PurgeQueue {
    /// The purge goes on if the caller leaves.
    pub(super) async fn submit(&self, what: Notice) -> Result<String, ProxyError> {
        let busy = || {
            let cause = "the purge was not made: too many are waiting; repeat it";
            ProxyError::PurgeFailed(StatusCode::SERVICE_UNAVAILABLE, cause.to_owned())
        };
        let (done, report) = oneshot::channel();
        (self.sender.try_send(PurgeOrder { what, done })).map_err(|_| busy())?;
        let report = report.await.map_err(|_| busy())?;
        report.map_err(|(status, cause)| ProxyError::PurgeFailed(status, cause))
    }

    pub async fn next(&self) -> Option<PurgeOrder> {
        self.receiver.lock().await.recv().await
    }
}
