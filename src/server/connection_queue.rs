//! Counts each worker's connections, and carries accepted ones from one worker to another.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::mpsc;

use crate::config::Listener;

pub(super) struct Accepted<S> {
    pub stream: S,
    pub address: SocketAddr,
    pub listener: Listener,
    pub slot: ConnectionSlot,
    pub is_over_limit: bool,
}

impl<S> Accepted<S> {
    pub fn try_map<T>(self, change: impl FnOnce(S) -> io::Result<T>) -> io::Result<Accepted<T>> {
        let Accepted {
            stream,
            address,
            listener,
            slot,
            is_over_limit,
        } = self;
        Ok(Accepted {
            stream: change(stream)?,
            address,
            listener,
            slot,
            is_over_limit,
        })
    }
}

/// One worker's count of connections, and the queue by which other workers hand it more. The
/// connection limit bounds the queue.
#[repr(align(64))]
pub(super) struct ConnectionQueue {
    connections: AtomicUsize,
    pub sender: mpsc::UnboundedSender<Accepted<std::net::TcpStream>>,
}

pub(super) type QueueReceiver = mpsc::UnboundedReceiver<Accepted<std::net::TcpStream>>;

impl ConnectionQueue {
    pub fn new() -> (Arc<ConnectionQueue>, QueueReceiver) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (
            Arc::new(ConnectionQueue {
                connections: AtomicUsize::new(0),
                sender,
            }),
            receiver,
        )
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }
}

/// Counts one connection against its worker for as long as its socket is open.
pub(super) struct ConnectionSlot(Arc<ConnectionQueue>);

impl ConnectionSlot {
    pub fn take(queue: &Arc<ConnectionQueue>) -> ConnectionSlot {
        queue.connections.fetch_add(1, Relaxed);
        ConnectionSlot(queue.clone())
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
    }
}
