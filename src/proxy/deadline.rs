//! A deadline that costs nothing when there is no wait.

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

/// `None` if `work` takes longer than `limit`. Most store calls are ready at once, and those
/// read no clock and set no timer.
pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    match std::future::poll_fn(|context| Poll::Ready(work.as_mut().poll(context))).await {
        Poll::Ready(output) => Some(output),
        Poll::Pending => tokio::time::timeout(limit, work).await.ok(),
    }
}
