//! Work on several disks at once, where one that never answers must not hold up the rest.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::sys;

const LOOK: Duration = Duration::from_millis(50);

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = thread::Builder::new().name(name.into()).spawn(move || {
        sys::block_signals();
        work();
    });
    thread.map(drop)
}

/// Runs `work` on each input, and gives the results in order. One for which `gives_up` becomes
/// true is left to its thread, and is an error.
pub fn on_each<I: Send + 'static, T: Send + 'static>(
    inputs: Vec<I>,
    work: impl Fn(I) -> T + Send + Sync + 'static,
    gives_up: impl Fn(usize) -> bool,
) -> Vec<io::Result<T>> {
    let work = Arc::new(work);
    let start = |input| {
        let (work, (sender, receiver)) = (work.clone(), mpsc::channel());
        spawn("disk-job", move || drop(sender.send(work(input)))).map(|()| receiver)
    };
    let receivers = Vec::from_iter(inputs.into_iter().map(start));
    let wait = |(place, receiver): (usize, io::Result<mpsc::Receiver<T>>)| {
        let receiver = receiver?;
        loop {
            match receiver.recv_timeout(LOOK) {
                Ok(done) => return Ok(done),
                Err(RecvTimeoutError::Timeout) if !gives_up(place) => {}
                Err(_) => {
                    return Err(io::Error::new(
                        io::ErrorKind::TimedOut,
                        "it does not answer",
                    ));
                }
            }
        }
    };
    receivers.into_iter().enumerate().map(wait).collect()
}
