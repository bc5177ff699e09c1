//! Accepts connections and spreads them evenly over the workers.
//!
//! The kernel gives each to one worker's socket by a hash, or to whichever wakes first on a socket
//! from systemd. Neither is even, so a worker with more than its share hands the connection on.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

use super::connection;
use super::connection_queue::{Accepted, ConnectionQueue, ConnectionSlot, QueueReceiver};
use super::context::WorkerContext;
use crate::config::Listener;
use crate::descriptors;
use crate::limited_log;
use crate::metrics::Limit;

/// How many connections over the limit are kept open to get a 503. Further ones are closed.
const MOST_OVER_LIMIT: usize = 128;
const BACK_OFF: Duration = Duration::from_millis(50);

pub(super) async fn accept(
    worker: Rc<WorkerContext>,
    listener: Listener,
    socket: TcpListener,
    queues: Arc<[Arc<ConnectionQueue>]>,
    own: usize,
) {
    loop {
        let admitted = socket
            .accept()
            .await
            .inspect(|(stream, _)| descriptors::note_opened(stream))
            .inspect_err(descriptors::note_failure)
            .and_then(|accepted| admit(&worker, listener, accepted, &queues, own));
        match admitted {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // Most likely out of descriptors. The backlog holds the clients meanwhile.
            Err(error) => {
                let address = socket.local_addr().unwrap_or(listener.address);
                limited_log::warn(format_args!("cannot accept on {address}: {error}"));
                tokio::time::sleep(BACK_OFF).await;
            }
        }
    }
}

fn admit(
    worker: &Rc<WorkerContext>,
    listener: Listener,
    (stream, address): (TcpStream, SocketAddr),
    queues: &[Arc<ConnectionQueue>],
    own: usize,
) -> io::Result<()> {
    let limit = worker.proxy.limits().connections;
    let open: usize = queues.iter().map(|queue| queue.connections()).sum();
    if open >= limit.saturating_add(MOST_OVER_LIMIT) {
        worker.proxy.recorder.refused(Limit::Connections);
        return Ok(());
    }
    let own = &queues[own];
    // A hand-over costs a wake-up, so a small difference is left alone.
    let emptier = |queue: &&Arc<ConnectionQueue>| {
        queue.connections() + queue.connections() / 16 < own.connections()
    };
    let other = queues
        .iter()
        .min_by_key(|queue| queue.connections())
        .filter(emptier);
    let accepted = Accepted {
        stream,
        address,
        listener,
        slot: ConnectionSlot::take(other.unwrap_or(own)),
        is_over_limit: open >= limit,
    };
    match other {
        Some(queue) => {
            // A worker that has already stopped gives it back.
            if let Err(returned) = queue.sender.send(accepted.try_map(TcpStream::into_std)?) {
                adopt(
                    worker,
                    Accepted {
                        slot: ConnectionSlot::take(own),
                        ..returned.0
                    },
                )?;
            }
        }
        None => connection::spawn(worker, accepted),
    }
    Ok(())
}

/// Serves what other workers accepted.
pub(super) async fn receive(worker: Rc<WorkerContext>, mut receiver: QueueReceiver) {
    while let Some(accepted) = receiver.recv().await {
        if let Err(error) = adopt(&worker, accepted) {
            limited_log::warn(format_args!("cannot take over a connection: {error}"));
        }
    }
}

fn adopt(worker: &Rc<WorkerContext>, accepted: Accepted<std::net::TcpStream>) -> io::Result<()> {
    connection::spawn(worker, accepted.try_map(TcpStream::from_std)?);
    Ok(())
}
