//! Listening sockets: systemd's where it passed one for the address, otherwise our own.

use std::io::{self, ErrorKind};
use std::net::{Ipv6Addr, SocketAddr, TcpListener};

use socket2::{Domain, SockRef, Socket, Type};

use crate::config::Listener;
use crate::sys::activated_sockets;
use crate::write_batch::UNSENT_LIMIT;

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65535;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}{}", hint(cause))]
pub struct BindError {
    address: SocketAddr,
    cause: io::Error,
}

fn hint(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::PermissionDenied => "; a port under 1024 needs CAP_NET_BIND_SERVICE",
        _ => "",
    }
}

/// Non-blocking, with `TCP_NODELAY` for accepted sockets to inherit.
pub fn bind(listeners: &[Listener]) -> Result<Vec<(Listener, TcpListener)>, BindError> {
    let bind = |listener: &Listener| {
        // `[::]` takes IPv4 too, unless that has a listener of its own on the port.
        let only_v6 = listeners.iter().any(|other| {
            other.address.is_ipv4() && other.address.port() == listener.address.port()
        });
        Ok((*listener, open(listener.address, only_v6)?))
    };
    listeners.iter().map(bind).collect()
}

pub fn bind_one(address: SocketAddr) -> Result<TcpListener, BindError> {
    open(address, false)
}

/// A further worker's socket for the same port, so that the kernel wakes one worker for a
/// connection. A socket from systemd can only be shared.
pub fn sibling(first: &TcpListener) -> io::Result<TcpListener> {
    let address = first.local_addr()?;
    if passed(address).is_some() {
        return first.try_clone();
    }
    let socket = unbound(
        address,
        address.is_ipv6() && SockRef::from(first).only_v6()?,
    )?;
    socket.set_reuse_port(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    prepared(socket.into())
}

fn open(address: SocketAddr, only_v6: bool) -> Result<TcpListener, BindError> {
    let listener = match passed(address).or_else(|| passed(dual_stack(address)?)) {
        Some(socket) => socket.try_clone(),
        None => listen(address, only_v6),
    };
    (listener.and_then(prepared)).map_err(|cause| BindError { address, cause })
}

fn prepared(listener: TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    SockRef::from(&listener).set_tcp_nodelay(true)?;
    SockRef::from(&listener).set_tcp_notsent_lowat(UNSENT_LIMIT)?;
    Ok(listener)
}

fn passed(address: SocketAddr) -> Option<&'static TcpListener> {
    let is_bound_there = |socket: &&TcpListener| socket.local_addr().ok() == Some(address);
    activated_sockets().iter().find(is_bound_there)
}

/// `ListenStream=80` gives `[::]:80`, which serves `0.0.0.0:80` as well.
fn dual_stack(address: SocketAddr) -> Option<SocketAddr> {
    (address.ip().is_unspecified()).then(|| (Ipv6Addr::UNSPECIFIED, address.port()).into())
}

/// `SO_REUSEPORT` is set only once it is bound, so that a second daemon on the port fails.
fn listen(address: SocketAddr, only_v6: bool) -> io::Result<TcpListener> {
    let socket = unbound(address, only_v6)?;
    socket.bind(&address.into())?;
    socket.set_reuse_port(true)?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

fn unbound(address: SocketAddr, only_v6: bool) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(only_v6)?;
    }
    Ok(socket)
}
