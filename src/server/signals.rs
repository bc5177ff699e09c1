//! What signals mean to the daemon, and what it tells systemd.

use std::io;

use sd_notify::NotifyState;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::spawn_blocking;

use super::Daemon;

/// Made before the daemon starts, so that a signal during start-up is kept and is not fatal.
pub struct Signals {
    runtime: Runtime,
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
    reopen: Signal,
}

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        let runtime = Builder::new_current_thread().enable_io().build()?;
        let entered = runtime.enter();
        let terminate = signal(SignalKind::terminate())?;
        let interrupt = signal(SignalKind::interrupt())?;
        let hangup = signal(SignalKind::hangup())?;
        let reopen = signal(SignalKind::user_defined1())?;
        // Caught and ignored: a file size limit then fails one write, not the process.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        drop(entered);
        Ok(Signals {
            runtime,
            terminate,
            interrupt,
            hangup,
            reopen,
        })
    }

    /// Runs the daemon until it is told to stop, and drains it. A second signal ends the wait.
    pub fn obey(self, daemon: Daemon) {
        let Signals {
            runtime,
            mut terminate,
            mut interrupt,
            mut hangup,
            mut reopen,
        } = self;
        let mut stop = async || {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        notify(NotifyState::Ready);
        runtime.block_on(async {
            let reloading = async {
                while hangup.recv().await.is_some() {
                    // A stalled disk may block it, and a stop must still be heard. The outcome is logged.
                    let _ = spawn_blocking(daemon.reloader()).await;
                }
            };
            let reopening = async {
                while reopen.recv().await.is_some() {
                    (daemon.engine().access_log.iter()).for_each(|log| log.reopen());
                }
            };
            tokio::select! {
                () = stop() => {}
                () = reloading => {}
                () = reopening => {}
            }
            notify(NotifyState::Stopping);
            tracing::info!("stopping: finishing the responses under way");
            tokio::select! {
                _ = spawn_blocking(move || drop(daemon)) => {}
                () = stop() => tracing::warn!("told to stop again: not waiting"),
            }
        });
        runtime.shutdown_background();
    }
}

fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
