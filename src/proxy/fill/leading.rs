//! A fetch that others wait on. It runs in its own request's task, and moves to a task of its own
//! only if that client leaves.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::fetch::Led;
use crate::proxy::failure::Failure;
use crate::proxy::worker::Proxy;

pub(in crate::proxy) struct Leading {
    proxy: Rc<Proxy>,
    fetch: Option<LocalBoxFuture<'static, Led>>,
}

impl Leading {
    pub(super) fn new(proxy: Rc<Proxy>, fetch: LocalBoxFuture<'static, Led>) -> Leading {
        let fetch = Some(fetch);
        Leading { proxy, fetch }
    }
}

impl Future for Leading {
    type Output = Led;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Led> {
        let mut fetch = self.fetch.take().expect("not polled after its end");
        // A panic drops the fetch, which releases its waiters. The leader still gets an answer.
        let polled = catch_unwind(AssertUnwindSafe(|| fetch.poll_unpin(context)));
        let polled = polled.unwrap_or(Poll::Ready(Led::Failed(Failure::Unavailable)));
        if polled.is_pending() {
            self.fetch = Some(fetch);
        }
        polled
    }
}

impl Drop for Leading {
    fn drop(&mut self) {
        if let Some(fetch) = self.fetch.take() {
            self.proxy.spawn(fetch.map(drop));
        }
    }
}
