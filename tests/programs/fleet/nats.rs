//! A NATS server of the test's own, and a line to it that can be held up.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;
use std::thread;

use crate::support::*;

pub struct Nats {
    pub setup: Setup,
    port: Port,
    server: Option<Process>,
}

impl Nats {
    pub fn start() -> Nats {
        Nats::start_in(Setup::new(), "")
    }

    /// `settings` are in the server's own config language.
    pub fn start_in(setup: Setup, settings: &str) -> Nats {
        let port = Port::reserve();
        let config = format!(
            "listen: {}\njetstream {{ store_dir: data }}\n{settings}",
            port.address()
        );
        setup.write("nats.conf", config);
        let mut nats = Nats {
            setup,
            port,
            server: None,
        };
        nats.resume();
        nats
    }

    pub fn address(&self) -> std::net::SocketAddr {
        self.port.address()
    }

    /// The key that names this server.
    pub fn key(&self) -> String {
        format!("nats = 'nats://{}'", self.address())
    }

    pub fn stop(&mut self) {
        let mut server = self.server.take().unwrap();
        server.signal(Signal::INT);
        server.wait();
    }

    /// Keeps the server's files as they are now, for `lose_all_since_backup`.
    pub fn back_up(&mut self) {
        self.stop();
        self.copy("data", "backup");
        self.resume();
    }

    /// What a power loss does to messages that were acknowledged but not synced.
    pub fn lose_all_since_backup(&mut self) {
        self.stop();
        std::fs::remove_dir_all(self.setup.path("data")).unwrap();
        self.copy("backup", "data");
        self.resume();
    }

    fn copy(&self, from: &str, to: &str) {
        let paths = [from, to].map(|name| self.setup.path(name));
        run(Command::new("cp").arg("-a").args(paths)).assert_success();
    }

    pub fn resume(&mut self) {
        let mut command = Command::new("nats-server");
        let server = Process::spawn(
            command
                .args(["-c", "nats.conf"])
                .current_dir(self.setup.path("")),
        );
        wait_until("NATS", || server.stderr().contains("Server is ready"));
        self.server = Some(server);
    }

    /// A request that must succeed, in NATS's text protocol.
    pub fn request(&self, subject: &str, payload: &str) {
        let mut socket = TcpStream::connect(self.address()).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        let length = payload.len();
        let opening = "CONNECT {\"verbose\":false}\r\nSUB reply 1";
        write!(
            socket,
            "{opening}\r\nPUB {subject} reply {length}\r\n{payload}\r\n"
        )
        .unwrap();
        let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
        let answer = lines.find(|line| line.starts_with('{')).unwrap();
        assert!(!answer.contains("error"), "{answer}");
    }

    /// The key for a node whose bytes from the server wait while `gate` is closed.
    pub fn key_through(&self, gate: &Gate) -> String {
        let (listener, server, gate) = (Port::reserve().listen(), self.address(), gate.clone());
        let key = format!("nats = 'nats://{}'", listener.local_addr().unwrap());
        thread::spawn(move || {
            for node in listener.incoming().map_while(Result::ok) {
                let Ok(server) = TcpStream::connect(server) else {
                    return;
                };
                relay(&node, &server, None);
                relay(&server, &node, Some(gate.clone()));
            }
        });
        key
    }
}

fn relay(from: &TcpStream, to: &TcpStream, gate: Option<Gate>) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            gate.iter().for_each(Gate::pass);
            if to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both)
    });
}
