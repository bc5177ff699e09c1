//! A closure as a task, and its result as a future.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use super::{Overflow, Panicked, Pool, Task};

/// The result of a posted closure. Dropping it does not cancel the task.
#[must_use = "the task runs anyway, but its error would go unseen"]
pub struct Pending<T>(oneshot::Receiver<io::Result<T>>);

impl Pool {
    /// Runs `work` on a pool thread. If it panics, the result is an error.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<Pending<T>, Overflow> {
        let (reply, receiver) = oneshot::channel();
        self.post(Box::new(Call {
            work: Some(work),
            result: None,
            reply,
        }))?;
        Ok(Pending(receiver))
    }
}

impl<T> Future for Pending<T> {
    type Output = io::Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        let stopped = |_| Err(io::Error::other("the worker has stopped"));
        let reply = Pin::new(&mut self.0).poll(context);
        reply.map(|reply| reply.unwrap_or_else(stopped))
    }
}

struct Call<F, T> {
    work: Option<F>,
    result: Option<io::Result<T>>,
    reply: oneshot::Sender<io::Result<T>>,
}

impl<F, T> Task for Call<F, T>
where
    F: FnOnce() -> io::Result<T> + Send + 'static,
    T: Send + 'static,
{
    fn run(&mut self) {
        self.result = self.work.take().map(|work| work());
    }

    fn complete(self: Box<Self>, outcome: Result<(), Panicked>, _: &Pool) {
        let panicked = outcome.err().map(|panic| Err(io::Error::other(panic)));
        if let Some(result) = panicked.or(self.result) {
            // Nobody listens if the client has left.
            let _ = self.reply.send(result);
        }
    }
}
