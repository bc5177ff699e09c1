//! An origin whose paths are `/KIND/LENGTH/NAME`, and the clients that load a cache of it.

use std::net::TcpStream;
use std::ops::Range;

use parking_lot::Mutex;
use socket2::{Domain, SockRef, Socket, Type};

use crate::support::*;

/// How far the origin sends a body under `/paused/` before it waits.
const PAUSE: u64 = 1000 * KIB;
const CLIENTS: usize = 8;

pub fn body(path: &str) -> Pattern {
    Pattern::new(path, 1, path.split('/').nth(2).unwrap().parse().unwrap())
}

pub fn paths(kind: &str, length: u64, count: usize) -> Vec<String> {
    Vec::from_iter((0..count).map(|number| format!("/{kind}/{length}/{number}")))
}

pub fn origin() -> Origin {
    origin_pausing_at(&Gate::new())
}

pub fn origin_pausing_at(gate: &Gate) -> Origin {
    let gate = gate.clone();
    let with_small_buffer = |socket: TcpStream| -> Box<dyn Stream> {
        // Hundreds of stalled sockets of the usual size would use up the kernel's memory for TCP.
        let _ = SockRef::from(&socket).set_send_buffer_size(128 << 10);
        Box::new(socket)
    };
    Origin::over(with_small_buffer, move |request| {
        let reply = Reply::file(request, body(request.path()));
        match request.path().split('/').nth(1).unwrap() {
            "chunked" => reply.chunked(),
            "paused" => reply.pause_at(PAUSE, &gate),
            "uncacheable" => reply.cache_control("no-store"),
            _ => reply,
        }
    })
}

/// Eight clients share the jobs, each on one connection.
fn share<T: Sync>(larder: &Larder, jobs: &[T], job: impl Fn(&mut Client, &T) + Sync) {
    in_parallel(CLIENTS, |first| {
        let mut client = larder.connect();
        (jobs.iter().skip(first).step_by(CLIENTS)).for_each(|each| job(&mut client, each));
    });
}

/// Checks every byte, and gives each head to `check`.
pub fn fetch(larder: &Larder, paths: &[String], check: impl Fn(&Response) + Sync) {
    share(larder, paths, |client, path| {
        check(client.begin(path).assert_status(200));
        client.expect_rest(body(path));
    });
}

pub fn store(larder: &Larder, paths: &[String]) {
    fetch(larder, paths, |head| assert!(head.is_stored(), "{head:?}"));
}

pub fn expect_hits(larder: &Larder, paths: &[String]) {
    fetch(larder, paths, |head| _ = head.assert_hit());
}

/// Reads 1 KB at each of `count` places, spread over one object of 4 GB.
pub fn read_ranges(larder: &Larder, count: u64) {
    let path = "/file/4000000000/film";
    let starts = (0..count).map(|number| number * (body(path).length() / count) + 12_345);
    let ranges = Vec::from_iter(starts.map(|start| start..start + 1000));
    share(larder, &ranges, |client, &Range { start, end }| {
        let request = Request::get(path).with("Range", format!("bytes={start}-{}", end - 1));
        (client.send(request).assert_status(206)).assert_body(body(path).part(start..end));
    });
}

/// A miss and a hit of a small and of a large body, and one that is only relayed.
pub fn serve_fast_client(larder: &Larder, name: &str) {
    for length in [2 * KIB, 2 * MIB] {
        let path = format!("/file/{length}/fast-{name}");
        larder.get(&path).assert_miss().assert_body(body(&path));
        larder.get_hit(&path).assert_body(body(&path));
    }
    let path = format!("/uncacheable/{MIB}/fast-{name}");
    larder.get(&path).assert_body(body(&path));
}

/// With a network's packets and a small window: loopback's own buffers would swallow megabytes.
pub fn connect_slowly(larder: &Larder) -> Client {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_tcp_mss(1400).unwrap();
    socket.set_recv_buffer_size(32 << 10).unwrap();
    (socket.connect_timeout(&larder.address.into(), DEADLINE)).expect("a connection");
    Client::over(socket.into(), |socket| Box::new(socket))
}

/// Clients that have each asked for a path, and read nothing.
pub struct SlowClients(Vec<(Client, String)>);

impl SlowClients {
    pub fn ask(larder: &Larder, paths: &[String]) -> SlowClients {
        let ask = |path: &String| {
            let mut client = connect_slowly(larder);
            client.write(path);
            (client, path.clone())
        };
        SlowClients(paths.iter().map(ask).collect())
    }

    /// Waits until each has been sent the start of its answer.
    pub fn await_answers(&self) {
        for (client, path) in &self.0 {
            let peeked = client.wire.socket().peek(&mut [0]);
            assert!(matches!(peeked, Ok(1)), "no answer for {path}: {peeked:?}");
        }
    }

    /// A few at a time read their answers and check every byte, while the rest stand still.
    pub fn finish(self) {
        let waiting = Mutex::new(self.0);
        let next = || waiting.lock().pop();
        in_parallel(CLIENTS, |_| {
            while let Some((mut client, path)) = next() {
                client.head().assert_status(200);
                client.expect_rest(body(&path));
            }
        });
    }
}

/// A client of one object that is in its worker's RAM tier.
pub struct HotClient(Client);

impl HotClient {
    /// To be stored before a restart, so that no write of it is still to come.
    pub const PATH: &str = "/file/1000/hot";

    pub fn new(larder: &Larder) -> HotClient {
        let mut client = larder.connect();
        wait_until("a hit from the RAM tier", || {
            let before = ram_reads(larder);
            client.send(Self::PATH).is_hit() && ram_reads(larder) > before
        });
        HotClient(client)
    }

    /// One after another, so that the event loop has many turns in which to get stuck.
    pub fn expect_ram_hits(&mut self, larder: &Larder) {
        let before = ram_reads(larder);
        for _ in 0..200 {
            (self.0.send(Self::PATH).assert_hit()).assert_body(body(Self::PATH));
        }
        assert!(ram_reads(larder) > before);
    }
}

fn ram_reads(larder: &Larder) -> f64 {
    larder.metric("larder_reads_total", &[("path", "ram")])
}
