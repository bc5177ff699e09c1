//! A loopback port that no other test can be given.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

/// Bound but not listening: it refuses connections until a server that sets `SO_REUSEADDR`,
/// as nearly all do, listens on it.
pub struct Port(Socket);

impl Port {
    pub fn reserve() -> Port {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        let any = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        socket.bind(&any.into()).unwrap();
        Port(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    pub fn listen(&self) -> TcpListener {
        let listener = TcpListener::bind(self.address()).unwrap();
        rustix::net::listen(&listener, 4096).unwrap();
        listener
    }
}
