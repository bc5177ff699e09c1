//! A scripted origin: a thread a connection, a closure a request, and a log of what came.

use std::collections::HashMap;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::{Gate, Port, Reply, Request, Stream, Wire, eventually, wait_until};

type Script = dyn Fn(&Request) -> Reply + Send + Sync;
type Wrap = dyn Fn(TcpStream) -> Box<dyn Stream> + Send + Sync;

pub struct Origin {
    port: Port,
    shared: Arc<Shared>,
    accepting: Mutex<Option<(TcpListener, JoinHandle<()>)>>,
}

struct Shared {
    script: Mutex<Arc<Script>>,
    wrap: Box<Wrap>,
    reads_bodies: AtomicBool,
    requests: Mutex<Vec<Request>>,
    open: Mutex<HashMap<usize, TcpStream>>,
    connections: AtomicUsize,
    body_bytes: AtomicU64,
    has_panicked: AtomicBool,
}

impl Origin {
    /// `script` runs on the connection's own thread, so it may wait at a gate.
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Origin {
        Origin::over(|socket| Box::new(socket), script)
    }

    pub fn always(reply: Reply) -> Origin {
        Origin::start(move |_| reply.clone())
    }

    /// Answers each request once `gate` is open.
    pub fn held(gate: &Gate, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Origin {
        let gate = gate.clone();
        Origin::start(move |request| {
            gate.pass();
            script(request)
        })
    }

    /// Gives these replies in turn, and the last one from then on.
    pub fn in_turn(replies: impl IntoIterator<Item = Reply>) -> Origin {
        let (replies, next) = (Vec::from_iter(replies), AtomicUsize::new(0));
        Origin::start(move |_| replies[next.fetch_add(1, SeqCst).min(replies.len() - 1)].clone())
    }

    /// `wrap` may put TLS over each connection.
    pub fn over(
        wrap: impl Fn(TcpStream) -> Box<dyn Stream> + Send + Sync + 'static,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Origin {
        let origin = Origin {
            port: Port::reserve(),
            shared: Arc::new(Shared {
                script: Mutex::new(Arc::new(script)),
                wrap: Box::new(wrap),
                reads_bodies: AtomicBool::new(true),
                requests: Mutex::default(),
                open: Mutex::default(),
                connections: AtomicUsize::new(0),
                body_bytes: AtomicU64::new(0),
                has_panicked: AtomicBool::new(false),
            }),
            accepting: Mutex::new(None),
        };
        origin.resume();
        origin
    }

    /// Leaves request bodies on the wire, for a [`Reply::script`] to read at its own pace.
    pub fn leaving_bodies_unread(self) -> Origin {
        self.shared.reads_bodies.store(false, SeqCst);
        self
    }

    /// Changes the script for the requests to come.
    pub fn switch_to(&self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.shared.script.lock() = Arc::new(script);
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        self.port.url()
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }

    #[track_caller]
    pub fn last_request(&self) -> Request {
        let last = self.shared.requests.lock().last().cloned();
        last.expect("a request at the origin")
    }

    /// The number of requests for this path and query.
    pub fn count(&self, target: &str) -> usize {
        let requests = self.shared.requests.lock();
        requests.iter().filter(|r| r.target == target).count()
    }

    pub fn total(&self) -> usize {
        self.shared.requests.lock().len()
    }

    #[track_caller]
    pub fn await_total(&self, count: usize) {
        wait_until("requests at the origin", || self.total() >= count);
    }

    /// The number of connections ever accepted.
    pub fn connections(&self) -> usize {
        self.shared.connections.load(SeqCst)
    }

    pub fn open_connections(&self) -> usize {
        self.shared.open.lock().len()
    }

    /// The bytes of all response bodies, counted as each piece starts to be written.
    pub fn body_bytes(&self) -> u64 {
        self.shared.body_bytes.load(SeqCst)
    }

    /// Waits until back-pressure has stopped the bodies, and gives `body_bytes`.
    #[track_caller]
    pub fn await_standstill(&self) -> u64 {
        eventually("the origin to stop sending", || {
            let before = self.body_bytes();
            thread::sleep(std::time::Duration::from_millis(200));
            (self.body_bytes() == before).then_some(before)
        })
    }

    /// Closes every open connection, idle or not.
    pub fn close_connections(&self) {
        for socket in self.shared.open.lock().values() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// Closes every connection and refuses new ones.
    pub fn stop(&self) {
        if let Some((listener, thread)) = self.accepting.lock().take() {
            rustix::net::shutdown(&listener, rustix::net::Shutdown::Read).unwrap();
            thread.join().unwrap();
        }
        self.close_connections();
    }

    /// Listens again, on the same port.
    pub fn resume(&self) {
        let (listener, shared) = (self.port.listen(), Arc::clone(&self.shared));
        let handle = listener.try_clone().unwrap();
        let thread = thread::spawn(move || {
            while let Ok((socket, _)) = listener.accept() {
                Arc::clone(&shared).adopt(socket);
            }
        });
        *self.accepting.lock() = Some((handle, thread));
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        let has_panicked = self.shared.has_panicked.load(SeqCst);
        self.stop();
        assert!(
            !has_panicked || thread::panicking(),
            "the origin's script panicked"
        );
    }
}

impl Shared {
    fn adopt(self: Arc<Self>, socket: TcpStream) {
        let connection = self.connections.fetch_add(1, SeqCst);
        let handle = socket.try_clone().unwrap();
        self.open.lock().insert(connection, handle);
        thread::spawn(move || {
            if catch_unwind(AssertUnwindSafe(|| self.converse(socket, connection))).is_err() {
                self.has_panicked.store(true, SeqCst);
            }
            self.open.lock().remove(&connection);
        });
    }

    fn converse(&self, socket: TcpStream, connection: usize) -> io::Result<()> {
        let mut wire = Wire::new(socket, &self.wrap);
        loop {
            let mut request = wire.read_request()?;
            request.connection = connection;
            if self.reads_bodies.load(SeqCst) {
                if request.headers.lists("expect", "100-continue") {
                    wire.write("HTTP/1.1 100 Continue\r\n\r\n")?;
                }
                request.body = wire.read_body()?;
            }
            let script = Arc::clone(&self.script.lock());
            self.requests.lock().push(request.clone());
            let sent = |count| {
                self.body_bytes.fetch_add(count, SeqCst);
            };
            if !script(&request).send(&request, &mut wire, sent)? {
                return Ok(());
            }
        }
    }
}
