//! Worker threads that stop together.

use std::io;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use tokio::sync::watch;

use super::worker::run_worker;
use crate::proxy::{Engine, Proxy};

#[derive(Default)]
pub(super) struct Workers {
    pub stop: watch::Sender<bool>,
    pub threads: Vec<JoinHandle<()>>,
}

impl Workers {
    /// Returns once `open` has run on the new worker, which then runs the future that it gave.
    pub fn add<F: Future<Output = ()>>(
        &mut self,
        name: String,
        engine: Arc<Engine>,
        index: usize,
        memory: u64,
        open: impl FnOnce(Rc<Proxy>) -> io::Result<F> + Send + 'static,
    ) -> io::Result<()> {
        let (report, started) = mpsc::channel();
        self.threads
            .push(thread::Builder::new().name(name).spawn(move || {
                let job = async |proxy| {
                    let work = open(proxy)?;
                    drop(report.send(Ok(())));
                    work.await;
                    Ok(())
                };
                drop(report.send(run_worker(engine, index, memory, job).flatten()));
            })?);
        started.recv().map_err(io::Error::other)?
    }

    pub fn stop_and_join(&mut self) {
        self.stop.send_replace(true);
        for thread in self.threads.drain(..) {
            // A panic has been reported where it happened.
            drop(thread.join());
        }
    }
}
