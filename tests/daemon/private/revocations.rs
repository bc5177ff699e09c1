//! Many users of private files, while rights change and the daemon is reloaded, purged and killed.
//! Nobody may get what the origin has refused them for longer than `authorize_ttl`.
//!
//! `LARDER_SEED=N` replays a run's choices, though not its timing.

use std::collections::HashMap;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;

use crate::support::*;

const TTL: Duration = Duration::from_millis(250);
/// The daemon's clock is coarse.
const TICK: Duration = Duration::from_millis(20);
const USERS: usize = 24;
const CLIENTS: usize = 4;
const EVENTS: usize = 120;
const REQUESTS_PER_EVENT: usize = 40;
/// Each file's size and `Cache-Control`.
const FILES: [(u64, &str); 3] = [
    (
        900,
        "public, max-age=600, stale-if-error=600, stale-while-revalidate=600",
    ),
    (60 * KIB, "private"),
    (300 * KIB, "max-age=1, stale-if-error=600"),
];

#[derive(Default)]
struct World {
    /// By user and file: since when it has been refused.
    revoked: Mutex<HashMap<(usize, usize), Instant>>,
    versions: [AtomicU64; FILES.len()],
    is_failing: AtomicBool,
    requests: AtomicUsize,
    hits: AtomicUsize,
    /// Requests that had to be refused, since the revocation was older than `TTL`.
    overdue: AtomicUsize,
}

fn content(file: usize, version: u64) -> Pattern {
    Pattern::new(&format!("file{file}"), version, FILES[file].0)
}

/// Users show their name in four ways, and the last of them is no credential that larder knows.
fn request_of(user: usize, file: usize) -> Request {
    let request = Request::get(&format!("/{file}"));
    match user % 4 {
        0 => request.with("Authorization", user),
        1 => request.with("Cookie", user),
        2 => Request::get(&format!("/{file}?X-Amz-Signature={user}")),
        _ => request.with("X-Member", user),
    }
}

impl World {
    fn answer(&self, request: &Request) -> Reply {
        let file: usize = request.path()[1..].parse().unwrap();
        let name = ["authorization", "cookie", "x-member"]
            .iter()
            .find_map(|it| request.header(it));
        let name = name.or(request.target.split_once('=').map(|it| it.1));
        let user: usize = name.unwrap().parse().unwrap();
        let version = self.versions[file].load(SeqCst);
        let reply = match (self.revoked.lock().contains_key(&(user, file)), user % 3) {
            _ if self.is_failing.load(SeqCst) => Reply::status(503).with("Retry-After", "1"),
            (true, 0) => Reply::status(403),
            (true, 1) => Reply::status(302).with("Location", "/login"),
            (true, _) => Reply::fresh("log in")
                .with("ETag", "\"login\"")
                .honouring(request),
            (false, _) => Reply::ok(content(file, version))
                .with("ETag", format!("\"{version}\""))
                .with("X-File", version)
                .cache_control(FILES[file].1)
                .honouring(request),
        };
        // Only the config without `authorize` sends `Via`. Nothing is stored under that config,
        // so any leak comes from a private copy.
        match request.header("via") {
            Some(_) => reply.cache_control("no-store"),
            None => reply,
        }
    }

    fn visit(&self, port: &Port, random: &mut Rng, seed: u64) {
        let (user, file) = (random.usize(..USERS), random.usize(..FILES.len()));
        let etag = format!("\"{}\"", self.versions[file].load(SeqCst));
        let mut request = request_of(user, file);
        if random.bool() {
            request = random.choice(every_way(&request, &etag)).unwrap();
        }
        let since = || self.revoked.lock().get(&(user, file)).copied();
        let overdue = since().filter(|since| since.elapsed() > TTL + TICK);
        let Ok(socket) = TcpStream::connect(port.address()) else {
            return std::thread::sleep(TICK);
        };
        let Ok(response) = Client::over(socket, |it| Box::new(it)).try_send(request.clone()) else {
            return;
        };
        self.requests.fetch_add(1, SeqCst);
        let version = response.header("x-file").map(|it| it.parse().unwrap());
        let length = format!("/{}", FILES[file].0);
        let shows_file = version.is_some()
            || response
                .header("content-range")
                .is_some_and(|it| it.ends_with(&length));
        if overdue.is_some() && overdue == since() {
            assert!(
                !shows_file,
                "seed {seed}: a leak to {request:?}{response:?}"
            );
            self.overdue.fetch_add(1, SeqCst);
        }
        if let Some(version) = version.filter(|_| request.method == "GET") {
            match response.status {
                200 => response.assert_body(content(file, version)),
                206 => response.assert_body(content(file, version).part(5..10)),
                _ => &response,
            };
            self.hits.fetch_add(response.is_hit().into(), SeqCst);
        }
    }
}

fn config(origin: &Origin, authorizes: bool) -> String {
    let route = format!(
        "[[route]]\norigin = '{}'\nstale_if_error = '1h'",
        origin.url()
    );
    match authorizes {
        true => format!(
            "{route}\nauthorize = 'origin'\nauthorize_ttl = '{}ms'",
            TTL.as_millis()
        ),
        false => format!("via = true\n{route}\nsame_for_everyone = true\nforce_ttl = '1h'"),
    }
}

/// Returns early if a client has stopped.
fn disturb(
    world: &World,
    origin: &Origin,
    larder: &mut Larder,
    mut random: Rng,
    is_over: &AtomicBool,
) {
    let await_requests = || {
        let enough = world.requests.load(SeqCst) + REQUESTS_PER_EVENT;
        wait_until("requests", || {
            world.requests.load(SeqCst) >= enough || is_over.load(SeqCst)
        });
    };
    let reload = |larder: &Larder, authorizes| {
        larder.write("larder.toml", config(origin, authorizes));
        larder
            .admin_with_token(Request::new("POST", "/reload"))
            .assert_status(200);
    };
    for _ in (0..EVENTS).take_while(|_| !is_over.load(SeqCst)) {
        let file = random.usize(..FILES.len());
        let right = (random.usize(..USERS), file);
        let mut revoked = world.revoked.lock();
        if revoked.remove(&right).is_none() {
            revoked.insert(right, Instant::now());
        }
        drop(revoked);
        match random.u8(..24) {
            0 | 1 => drop(world.versions[file].fetch_add(1, SeqCst)),
            2 => drop(larder.purge(serde_json::json!({ "all": true, "soft": random.bool() }))),
            3 => larder.restart(),
            4 => {
                larder.kill();
                larder.restart();
            }
            5 | 6 => {
                reload(larder, false);
                await_requests();
                reload(larder, true);
            }
            7 => {
                world.is_failing.store(true, SeqCst);
                await_requests();
                world.is_failing.store(false, SeqCst);
            }
            8 => {
                origin.stop();
                await_requests();
                origin.resume();
            }
            _ => {}
        }
        await_requests();
    }
}

/// Ends the run when its thread does, also by a panic.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn nobody_gets_what_the_origin_has_refused_them_for_longer_than_authorize_ttl() {
    let seed = std::env::var("LARDER_SEED").map_or(1, |text| text.parse().unwrap());
    let (world, port, mut random) = (
        Arc::new(World::default()),
        Port::reserve(),
        Rng::with_seed(seed),
    );
    let origin = Origin::start({
        let world = world.clone();
        move |request| world.answer(request)
    });
    let setup = Setup::new().config(config(&origin, true));
    let mut larder = setup
        .flags(["--listen", &port.address().to_string()])
        .start();
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for mut random in [(); CLIENTS].map(|()| random.fork()) {
            let (world, port, is_over) = (&world, &port, &is_over);
            scope.spawn(move || {
                let _ending = Ending(is_over);
                while !is_over.load(SeqCst) {
                    world.visit(port, &mut random, seed);
                }
            });
        }
        let _ending = Ending(&is_over);
        disturb(&world, &origin, &mut larder, random, &is_over);
    });
    let [requests, hits, overdue] =
        [&world.requests, &world.hits, &world.overdue].map(|it| it.load(SeqCst));
    println!("seed {seed}: {requests} requests, {hits} remembered hits, {overdue} overdue");
    assert!(hits > 0 && overdue > 0);
}
