//! A task, and the record that travels with it.

use std::any::Any;
use std::time::{Duration, Instant};

use super::Pool;

/// Blocking work and its completion handler.
///
/// A post takes the task and only the handler gets it back, so an active task cannot be posted
/// twice, and whatever it owns lives until it completes.
pub trait Task: Send + 'static {
    /// Runs on a pool thread, and may block.
    fn run(&mut self);

    /// Runs on the event loop that posted the task, and may post it to `pool` again.
    fn complete(self: Box<Self>, outcome: Result<(), Panicked>, pool: &Pool);
}

/// [`Task::run`] panicked, with this message.
#[derive(Debug, thiserror::Error)]
#[error("a thread pool task panicked: {0}")]
pub struct Panicked(String);

impl From<Box<dyn Any + Send>> for Panicked {
    fn from(payload: Box<dyn Any + Send>) -> Panicked {
        let literal = payload.downcast_ref::<&str>().copied();
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        Panicked(literal.or(formatted).unwrap_or("no message").to_owned())
    }
}

/// An active task.
pub(super) struct Job {
    pub task: Box<dyn Task>,
    pub id: u64,
    /// The pool's place in its worker's set.
    pub pool: usize,
    pub posted: Instant,
    pub waited: Duration,
    pub ran: Duration,
    pub outcome: Result<(), Panicked>,
}
