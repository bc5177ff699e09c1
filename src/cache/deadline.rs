//! Deadlines that cost nothing when there is no wait.

use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use crate::store::Store;

/// How long a request waits for a disk that takes reads and does not finish them. Then it is a miss.
pub const READ_DEADLINE: Duration = Duration::from_secs(20);

/// A read, under its deadline. It is given up sooner if its disk is taken out.
pub(super) async fn from_disk<F: Future>(store: &Store, read: F) -> Option<F::Output> {
    let mut read = pin!(read);
    for _ in 0..READ_DEADLINE.as_secs() {
        let output = within(Duration::from_secs(1), &mut read).await;
        if output.is_some() || store.is_closed() {
            return output;
        }
    }
    None
}

/// `None` if `work` takes longer than `limit`, where there is one. Most store calls are ready at once. Unlike tokio's
/// `timeout`, those read no clock and carry no timer.
pub fn within<F: Future>(limit: impl Into<Option<Duration>>, work: F) -> Within<F> {
    let (limit, timer) = (limit.into(), None);
    Within { work, limit, timer }
}

pin_project_lite::pin_project! {
    pub struct Within<F> {
        #[pin]
        work: F,
        limit: Option<Duration>,
        timer: Option<Pin<Box<Sleep>>>,
    }
}

impl<F: Future> Future for Within<F> {
    type Output = Option<F::Output>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Poll::Ready(output) = this.work.poll(context) {
            return Poll::Ready(Some(output));
        }
        let Some(limit) = *this.limit else {
            return Poll::Pending;
        };
        let timer = (this.timer).get_or_insert_with(|| Box::pin(sleep(limit)));
        timer.as_mut().poll(context).map(|()| None)
    }
}
