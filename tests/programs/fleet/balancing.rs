//! The recipe in `config/fleet`, with only its addresses changed.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use super::*;

const OBJECTS: usize = 300;

struct Fleet {
    nodes: Vec<Larder>,
    front: Port,
    secure: Port,
    authority: Authority,
    haproxy: Process,
    _nats: Nats,
}

impl Fleet {
    /// `keys` go before the recipe's own.
    fn start(origin: &Origin, keys: &str) -> Fleet {
        let (nats, front, secure) = (Nats::start(), Port::reserve(), Port::reserve());
        let config = include_str!("../../../config/fleet/node.toml")
            .replace("origin = \"https://files.example.com\"", keys)
            .replace("0.0.0.0:8080", "127.0.0.1:0")
            .replace("10.0.1.0/24", "127.0.0.0/8")
            .replace("0.0.0.0:9180", "127.0.0.1:0")
            .replace("10.0.0.9:4222", &nats.address().to_string());
        let start = |_| {
            ready(
                Setup::new()
                    .origin(origin)
                    .without("--listen")
                    .config(&config)
                    .start(),
            )
        };
        let nodes: Vec<_> = (0..3).map(start).collect();

        let authority = Authority::new();
        let identity = authority.issue(&["site.example"]);
        let pem = nats.setup.write("site.pem", identity.chain + &identity.key);
        let mut recipe = include_str!("../../../config/fleet/haproxy.cfg")
            .replace("bind :80", &format!("bind {}", front.address()))
            .replace("# bind :443", &format!("bind {}", secure.address()))
            .replace("/etc/haproxy/site.pem", pem.to_str().unwrap());
        for (id, node) in (1..).zip(&nodes) {
            let check = format!("id {id} port {}", node.admin_address.port());
            recipe = recipe.replace(&format!("10.0.0.{id}:8080"), &node.address.to_string());
            recipe = recipe.replace(&format!("id {id} port 9180"), &check);
        }
        assert!(!recipe.contains("10.0.0."));
        let path = nats.setup.write("haproxy.cfg", recipe);
        let mut haproxy = Process::spawn(
            Command::new("haproxy")
                .args(["-db", "-n", "500", "-f"])
                .arg(path),
        );
        wait_until("HAProxy", || {
            assert!(!haproxy.has_exited());
            std::net::TcpStream::connect(front.address()).is_ok()
        });
        Fleet {
            nodes,
            front,
            secure,
            authority,
            haproxy,
            _nats: nats,
        }
    }

    fn connect(&self) -> Client {
        Client::connect(self.front.address())
    }

    /// Asks for each of `count` objects in turn, and counts the hits.
    fn hits(&self, count: usize, length: u64) -> usize {
        let mut client = self.connect();
        let is_hit = |target: &String| {
            let response = client.send(target);
            response
                .assert_body(Pattern::new(target, 1, length))
                .is_hit()
        };
        (0..count).map(target).filter(is_hit).count()
    }

    fn objects(&self) -> Vec<usize> {
        let objects = |node: &Larder| node.metric("larder_store_objects", &[]) as usize;
        self.nodes.iter().map(objects).collect()
    }
}

fn target(number: usize) -> String {
    format!("/files/{number}.bin")
}

fn files(length: u64) -> Origin {
    Origin::start(move |request| Reply::file(request, Pattern::new(&request.target, 1, length)))
}

#[test]
fn each_object_is_fetched_once_and_three_nodes_hold_what_one_cannot() {
    // Twice a node's size, which leaves the fullest shard room to spare.
    let (count, length) = (1024, 32 * KIB);
    let origin = files(length);
    let fleet = Fleet::start(&origin, "max_size = '16MiB'");
    assert_eq!(
        (fleet.hits(count, length), fleet.hits(count, length)),
        (0, count)
    );
    assert_eq!(origin.total(), count);
    println!("shares: {:?}", fleet.objects());

    let alone = Setup::new()
        .origin(&origin)
        .flags(["--max-size", "16MiB"])
        .start();
    let mut client = alone.connect();
    (0..3 * count).for_each(|number| drop(client.send(target(number))));
    fleet.hits(3 * count, length);
    let held = fleet.objects().iter().sum::<usize>() as f64;
    let ratio = held / alone.metric("larder_store_objects", &[]);
    println!("full, the fleet holds {held} objects: {ratio:.2} times one node's");
    assert!((2.7..3.3).contains(&ratio), "{ratio}");
}

/// Runs `act` while four clients fetch all objects again and again, and gives their failures.
fn failures_under_load(front: &Port, act: impl FnOnce()) -> u64 {
    let (done, served, failed) = (AtomicBool::new(false), AtomicU64::new(0), AtomicU64::new(0));
    let started = Instant::now();
    let visit = |first: usize| {
        for target in (0..OBJECTS).cycle().skip(first).map(target) {
            if done.load(SeqCst) || started.elapsed() > DEADLINE {
                return;
            }
            match Client::connect(front.address()).try_send(&target) {
                Ok(response) if response.status == 200 => {
                    response.assert_body(Pattern::new(&target, 1, KIB));
                    served.fetch_add(1, SeqCst)
                }
                _ => failed.fetch_add(1, SeqCst),
            };
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    };
    let await_more = || {
        let goal = served.load(SeqCst) + OBJECTS as u64;
        wait_until("more requests", || served.load(SeqCst) > goal);
    };
    std::thread::scope(|scope| {
        for client in 0..4 {
            scope.spawn(move || visit(client * OBJECTS / 4));
        }
        await_more();
        act();
        await_more();
        done.store(true, SeqCst);
    });
    failed.into_inner()
}

#[test]
fn a_dead_node_costs_its_third_of_the_hits() {
    let origin = files(KIB);
    let mut fleet = Fleet::start(&origin, "");
    fleet.hits(OBJECTS, KIB);
    let share = fleet.objects()[1];
    fleet.nodes[1].kill();
    wait_until("the check", || {
        fleet.haproxy.stderr().contains("larder/node2 is DOWN")
    });
    let lost = OBJECTS - fleet.hits(OBJECTS, KIB);
    println!("lost {lost} of {OBJECTS} hits");
    assert_eq!(lost, share);
    assert!((OBJECTS / 4..OBJECTS * 5 / 12).contains(&lost));
    assert_eq!(fleet.hits(OBJECTS, KIB), OBJECTS);
}

#[test]
fn killing_a_node_under_load_fails_only_the_requests_in_flight_on_it() {
    let origin = files(KIB);
    let mut fleet = Fleet::start(&origin, "");
    fleet.hits(OBJECTS, KIB);
    let failures = failures_under_load(&fleet.front, || {
        fleet.nodes[1].kill();
        wait_until("the check", || {
            fleet.haproxy.stderr().contains("larder/node2 is DOWN")
        });
    });
    println!("{failures} requests failed");
    assert!(failures <= 4);
}

#[test]
fn a_node_turns_unready_before_it_drains_so_that_no_request_fails() {
    let origin = files(KIB);
    let mut fleet = Fleet::start(&origin, "");
    let failures = failures_under_load(&fleet.front, || drop(fleet.nodes[1].stop()));
    assert_eq!(failures, 0);
    let log = fleet.haproxy.stderr();
    assert!(
        log.contains("node2 is DOWN, reason: Layer7 wrong status, code: 503"),
        "{log}"
    );
}

#[test]
fn the_origin_learns_the_real_client_and_scheme_and_nothing_a_client_claims() {
    let origin = Origin::always(Reply::ok("page"));
    let keys = "route = [{ preserve_host = true }]";
    let fleet = Fleet::start(&origin, keys);
    let request = Request::get("/")
        .with("X-Forwarded-For", "192.0.2.1")
        .with("X-Forwarded-Host", "claimed.example")
        .with("X-Forwarded-Proto", "https");
    let secure = fleet
        .authority
        .connect(fleet.secure.address(), "site.example");
    for (mut client, scheme) in [(fleet.connect(), "http"), (secure, "https")] {
        client.send(request.clone()).assert_body("page");
        let sent = origin.last_request();
        assert_eq!(sent.header("x-forwarded-for"), Some("127.0.0.1"));
        assert_eq!(sent.header("x-forwarded-proto"), Some(scheme));
        assert!(!sent.headers.to_string().contains("claimed"));
    }
}

#[test]
fn warming_through_the_balancer_puts_each_object_on_its_own_node() {
    let origin = files(KIB);
    let (fleet, desk) = (Fleet::start(&origin, ""), Setup::new());
    desk.write(
        "urls.txt",
        Vec::from_iter((0..OBJECTS).map(target)).join("\n"),
    );
    // So few at once that a bounded load would often spill.
    let url = fleet.front.url();
    let warm = desk.run([
        "warm",
        "urls.txt",
        "--via",
        &url,
        "--concurrency",
        "4",
        "--json",
    ]);
    assert_eq!(warm.assert_success().json()["stored"], OBJECTS);
    assert_eq!(fleet.hits(OBJECTS, KIB), OBJECTS);
    assert_eq!(origin.total(), OBJECTS);
}
