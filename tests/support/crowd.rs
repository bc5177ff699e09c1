//! Many clients with the same question.

use std::net::SocketAddr;

use super::{Client, Larder, Request};

impl Larder {
    #[track_caller]
    pub fn crowd(&self, count: usize, request: impl Into<Request>) -> Vec<Client> {
        Client::crowd(self.address, count, request)
    }
}

impl Client {
    /// Sends the request on `count` connections, and reads no response. By the time it returns
    /// the workers have answered later requests, so these have as good as surely begun.
    #[track_caller]
    pub fn crowd(address: SocketAddr, count: usize, request: impl Into<Request>) -> Vec<Client> {
        let request = request.into();
        let mut clients: Vec<Client> = (0..count).map(|_| Client::connect(address)).collect();
        for client in &mut clients {
            client.write(request.clone());
        }
        let probe = Request::get("/crowd-probe").with("Cache-Control", "only-if-cached");
        for mut client in [(); 4].map(|()| Client::connect(address)) {
            client.send(probe.clone()).assert_status(504);
        }
        clients
    }
}
