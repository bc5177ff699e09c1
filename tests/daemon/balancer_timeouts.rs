//! The timeouts in `config/fleet` nest: a node always speaks before its balancer gives up.

use std::net::TcpListener;
use std::time::Duration;

use crate::support::*;

/// More than larder tries for one request.
const ADDRESSES: usize = 10;
/// How long larder waits for the disk before it takes a read for a miss.
const STALLED_READ: Duration = Duration::from_secs(20);

/// The word after `words` in the balancer's config.
fn haproxy(words: &str) -> &'static str {
    let lines = include_str!("../../config/fleet/haproxy.cfg").lines();
    let mut settings = lines.filter(|line| !line.trim_start().starts_with('#'));
    let (_, rest) = settings.find_map(|line| line.split_once(words)).unwrap();
    rest.split_whitespace().next().unwrap()
}

fn time(text: &str) -> Duration {
    text.parse::<larder::internals::config::Period>().unwrap().0
}

fn time_out_on(urls: impl Iterator<Item = String>, key: &str) {
    let urls: Vec<_> = urls.collect();
    let larder = Setup::new()
        .config(format!("[[route]]\norigin = {urls:?}\n{key} = '200ms'"))
        .start();
    larder.get("/a").assert_status(504);
}

/// How many origins in turn one request waits for.
fn attempts() -> u32 {
    let silent: Vec<_> = (0..ADDRESSES)
        .map(|_| Origin::always(Reply::hang()))
        .collect();
    time_out_on(silent.iter().map(Origin::url), "timeout");
    silent.iter().map(Origin::total).sum::<usize>() as u32
}

/// How many handshakes in turn one attempt waits for.
fn dials() -> u32 {
    let silent: Vec<_> = (0..ADDRESSES)
        .map(|_| TcpListener::bind("127.0.0.1:0").unwrap())
        .collect();
    let url = |listener: &TcpListener| format!("https://{}", listener.local_addr().unwrap());
    time_out_on(silent.iter().map(url), "connect_timeout");
    let dialled = |listener: &TcpListener| {
        listener.set_nonblocking(true).unwrap();
        listener.incoming().map_while(Result::ok).count() as u32
    };
    silent.iter().map(dialled).sum()
}

#[test]
fn the_balancer_outwaits_a_nodes_worst_case() {
    let setup = Setup::new();
    setup.write("node.toml", include_str!("../../config/fleet/node.toml"));
    let report = setup.run(["check", "--json", "node.toml"]).json();
    let node = |key: &str| time(report["config"].pointer(key).unwrap().as_str().unwrap());

    let (attempts, dials) = (attempts(), dials());
    assert!(attempts > 1 && (2..ADDRESSES as u32).contains(&dials));
    // `connect_timeout` also bounds the wait for a free connection, and each of two lookups.
    let attempt = node("/route/0/connect_timeout") * (dials + 3) + node("/route/0/timeout");
    // A request may wait for another's fetch to fail, and then make its own.
    let worst = 2 * (STALLED_READ + attempt * attempts);
    assert!(
        time(haproxy("timeout server")) > worst,
        "a node may take {worst:?}"
    );

    // An idle connection is closed by the side that would send on it next.
    assert!(time(haproxy("timeout http-keep-alive")) < node("/limits/idle_timeout"));
    assert!(time(haproxy("timeout client")) > node("/limits/client_timeout"));
    let noticed = time(haproxy(" inter ")) * (haproxy(" fall ").parse::<u32>().unwrap() + 1);
    assert!(noticed < node("/fleet/drain_delay"));
}
