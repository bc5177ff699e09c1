//! Accepts connections and spreads them evenly over the workers.
//!
//! Every worker listens on the same sockets, and the one that wakes first would take a whole
//! burst. So whoever accepts hands the connection to the worker that has the fewest.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::spawn_local;

use super::connection::{self, Host};
use crate::config::Listener;
use crate::descriptors;
use crate::limited_log;
use crate::metrics::Limit;

/// Connections over the limit that may be open at once to be told so. Further ones are closed.
const SURPLUS: usize = 128;
const BACK_OFF: Duration = Duration::from_millis(50);

pub(super) struct Arrival<S> {
    pub stream: S,
    pub address: SocketAddr,
    pub listener: Listener,
    pub place: Place,
    pub surplus: bool,
}

impl<S> Arrival<S> {
    fn try_map<T>(self, change: impl FnOnce(S) -> io::Result<T>) -> io::Result<Arrival<T>> {
        let Arrival {
            stream,
            address,
            listener,
            place,
            surplus,
        } = self;
        Ok(Arrival {
            stream: change(stream)?,
            address,
            listener,
            place,
            surplus,
        })
    }
}

/// How the others reach one worker. The connection limit bounds its queue.
#[repr(align(64))]
pub(super) struct Door {
    connections: AtomicUsize,
    queue: mpsc::UnboundedSender<Arrival<std::net::TcpStream>>,
}

pub(super) type Handed = mpsc::UnboundedReceiver<Arrival<std::net::TcpStream>>;

impl Door {
    pub fn new() -> (Arc<Door>, Handed) {
        let (queue, handed) = mpsc::unbounded_channel();
        (
            Arc::new(Door {
                connections: AtomicUsize::new(0),
                queue,
            }),
            handed,
        )
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }
}

/// Counts one connection against its worker for as long as its socket is open.
pub(super) struct Place(Arc<Door>);

impl Place {
    fn at(door: &Arc<Door>) -> Place {
        door.connections.fetch_add(1, Relaxed);
        Place(door.clone())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
    }
}

pub(super) async fn accept(
    host: Rc<Host>,
    listener: Listener,
    socket: TcpListener,
    doors: Arc<[Arc<Door>]>,
    own: usize,
) {
    loop {
        let admitted = socket
            .accept()
            .await
            .inspect(|(stream, _)| descriptors::note_opened(stream))
            .inspect_err(descriptors::note_failure)
            .and_then(|accepted| admit(&host, listener, accepted, &doors, own));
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
    host: &Rc<Host>,
    listener: Listener,
    (stream, address): (TcpStream, SocketAddr),
    doors: &[Arc<Door>],
    own: usize,
) -> io::Result<()> {
    let limit = host.proxy.setup().config.limits.connections;
    let open: usize = doors.iter().map(|door| door.connections()).sum();
    if open >= limit.saturating_add(SURPLUS) {
        host.proxy.recorder.refused(Limit::Connections);
        return Ok(());
    }
    let own = &doors[own];
    // A hand-over costs a wake-up, so a small difference is left alone.
    let emptier =
        |door: &&Arc<Door>| door.connections() + door.connections() / 16 < own.connections();
    let other = doors
        .iter()
        .min_by_key(|door| door.connections())
        .filter(emptier);
    let arrival = Arrival {
        stream,
        address,
        listener,
        place: Place::at(other.unwrap_or(own)),
        surplus: open >= limit,
    };
    match other {
        Some(door) => {
            // A worker that has already stopped gives it back.
            if let Err(returned) = door.queue.send(arrival.try_map(TcpStream::into_std)?) {
                adopt(
                    host,
                    Arrival {
                        place: Place::at(own),
                        ..returned.0
                    },
                )?;
            }
        }
        None => drop(spawn_local(connection::serve(host.clone(), arrival))),
    }
    Ok(())
}

/// Serves what other workers accepted.
pub(super) async fn receive(host: Rc<Host>, mut handed: Handed) {
    while let Some(arrival) = handed.recv().await {
        if let Err(error) = adopt(&host, arrival) {
            limited_log::warn(format_args!("cannot take over a connection: {error}"));
        }
    }
}

fn adopt(host: &Rc<Host>, arrival: Arrival<std::net::TcpStream>) -> io::Result<()> {
    spawn_local(connection::serve(
        host.clone(),
        arrival.try_map(TcpStream::from_std)?,
    ));
    Ok(())
}
