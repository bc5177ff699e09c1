//! Work that runs in its own request's task, and moves to a task of its own if that lets go of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::cache::WorkerCache;

/// Gives `None` if the work panics.
pub(super) struct Detachable<'a, T: 'static> {
    pub worker: &'a WorkerCache,
    pub work: Option<LocalBoxFuture<'static, T>>,
}

impl<T> Future for Detachable<'_, T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        let mut work = self.work.take().expect("not polled after its end");
        let polled = catch_unwind(AssertUnwindSafe(|| work.poll_unpin(context).map(Some)));
        let polled = polled.unwrap_or(Poll::Ready(None));
        if polled.is_pending() {
            self.work = Some(work);
        }
        polled
    }
}

impl<T> Drop for Detachable<'_, T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.worker.spawn(work.map(drop));
        }
    }
}
