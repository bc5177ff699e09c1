//! A running `larder serve`.

use std::io;
use std::net::SocketAddr;
use std::ops::Deref;

use super::eventually;
use super::{Client, Origin, Output, Process, Request, Response, Setup, Signal};

/// Killed when dropped. Has the methods of its [`Setup`] too: `run`, `write`, `cache_dir`.
pub struct Larder {
    pub process: Process,
    pub setup: Setup,
    /// The first listener's.
    pub address: SocketAddr,
    pub listeners: Vec<SocketAddr>,
    pub admin_address: SocketAddr,
}

impl Larder {
    /// With default settings, in a new directory.
    #[track_caller]
    pub fn start(origin: &Origin) -> Larder {
        Setup::new().origin(origin).start()
    }

    /// Waits for the start-up lines of a daemon that has been spawned.
    #[track_caller]
    pub fn adopt(setup: Setup, mut process: Process) -> Larder {
        let admin_address = eventually("the start-up lines", || {
            assert!(!process.has_exited(), "{:#?}", process.wait());
            addresses(&process.stdout(), "larder: admin on ").pop()
        });
        let listeners = addresses(&process.stdout(), "larder: listening on ");
        Larder {
            process,
            setup,
            address: listeners[0],
            listeners,
            admin_address,
        }
    }

    pub fn url(&self, target: &str) -> String {
        format!("http://{}{target}", self.address)
    }

    #[track_caller]
    pub fn connect(&self) -> Client {
        Client::connect(self.address)
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Response {
        self.send(target)
    }

    /// A whole exchange on a new connection.
    #[track_caller]
    pub fn send(&self, request: impl Into<Request>) -> Response {
        self.connect().send(request)
    }

    /// The same, where a cut is an error.
    pub fn try_send(&self, request: impl Into<Request>) -> io::Result<Response> {
        self.connect().try_send(request)
    }

    /// Repeats the request until it is a hit: a fill may commit a moment after its last byte.
    #[track_caller]
    pub fn get_hit(&self, request: impl Into<Request>) -> Response {
        let request = request.into();
        let hit = || Some(self.send(request.clone())).filter(Response::is_hit);
        eventually(&format!("a hit on {}", request.target), hit)
    }

    /// An exchange with the admin port, without the token.
    #[track_caller]
    pub fn admin(&self, request: impl Into<Request>) -> Response {
        Client::connect(self.admin_address).send(request)
    }

    /// The same, with the token.
    #[track_caller]
    pub fn admin_with_token(&self, request: impl Into<Request>) -> Response {
        let credentials = format!("Bearer {}", self.token());
        self.admin(request.into().with("Authorization", credentials))
    }

    /// This start's admin token, as verbs find it in the cache directory.
    pub fn token(&self) -> String {
        let contact = std::fs::read(self.cache_dir().join("admin.json")).unwrap();
        let contact: serde_json::Value = serde_json::from_slice(&contact).unwrap();
        contact["token"].as_str().unwrap().to_owned()
    }

    /// The sum of the series with this name and at least these labels; 0 if there is none.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let text = self.admin("/metrics").assert_status(200).text();
        let value = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let series = format!(
                ",{}",
                series
                    .strip_prefix('{')
                    .or(series.is_empty().then_some(""))?
            );
            let has =
                |(label, value): &(&str, &str)| series.contains(&format!(",{label}=\"{value}\""));
            labels
                .iter()
                .all(has)
                .then(|| value.parse::<f64>().unwrap())
        };
        text.lines().filter_map(value).sum()
    }

    /// Waits for a line of stderr that contains `text`, and gives it.
    #[track_caller]
    pub fn await_log(&self, text: &str) -> String {
        eventually(&format!("{text:?} in the log"), || {
            let log = self.process.stderr();
            log.lines()
                .find(|line| line.contains(text))
                .map(str::to_owned)
        })
    }

    /// Resident memory in bytes.
    pub fn rss(&self) -> u64 {
        self.process.memory("VmRSS")
    }

    pub fn peak_rss(&self) -> u64 {
        self.process.memory("VmHWM")
    }

    /// SIGTERM, after which it must exit with success.
    #[track_caller]
    pub fn stop(&mut self) -> Output {
        self.process.signal(Signal::TERM);
        let output = self.process.wait();
        output.assert_success();
        output
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.signal(Signal::KILL);
        self.process.wait();
    }

    /// Stops the daemon if it is running, and starts it again, on new ports.
    #[track_caller]
    pub fn restart(&mut self) {
        if !self.process.has_exited() {
            self.stop();
        }
        *self = self.setup.start();
    }
}

impl Deref for Larder {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

/// The addresses in the finished lines that start with `prefix`.
fn addresses(stdout: &str, prefix: &str) -> Vec<SocketAddr> {
    let address = |line: &str| {
        let (_, rest) = line
            .strip_prefix(prefix)?
            .strip_suffix('\n')?
            .split_once("://")?;
        rest.split([' ', '/', ',']).next()?.parse().ok()
    };
    stdout.split_inclusive('\n').filter_map(address).collect()
}
