//! A deadline that costs nothing when there is no wait.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

/// `None` if `work` takes longer than `limit`. Most store calls are ready at once. Unlike tokio's
/// `timeout`, those read no clock and carry no timer.
pub(super) fn within<F: Future>(limit: Duration, work: F) -> Within<F> {
    let timer = None;
    Within { work, limit, timer }
}

pin_project_lite::pin_project! {
    pub(super) struct Within<F> {
        #[pin]
        work: F,
        limit: Duration,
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
        let timer = (this.timer).get_or_insert_with(|| Box::pin(sleep(*this.limit)));
        timer.as_mut().poll(context).map(|()| None)
    }
}
