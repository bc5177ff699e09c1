//! A file server that says nothing about caching, and a crowd too large for every test run.

use std::fs::File;
use std::process::Command;
use std::time::{Duration, SystemTime};

use rustix::process::{Resource, getrlimit, setrlimit};

use crate::support::*;

/// `python3 -m http.server` on the directory `site`, with larder in front.
fn in_front_of_python() -> (Larder, Process) {
    let (setup, port) = (Setup::new(), Port::reserve());
    setup.write("site/index.html", "");
    let mut command = Command::new("python3");
    command.args(["-u", "-m", "http.server", "--bind", "127.0.0.1"]);
    let python = Process::spawn(
        command
            .arg(port.address().port().to_string())
            .current_dir(setup.path("site")),
    );
    wait_until("python to listen", || {
        python.stdout().contains("Serving HTTP")
    });
    let flags = ["--origin", &port.url(), "--default-ttl", "guess"];
    (setup.flags(flags).start(), python)
}

fn write_aged(larder: &Larder, name: &str, contents: &str, seconds: u64) {
    let file = File::open(larder.write(&format!("site/{name}"), contents)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(seconds))
        .unwrap();
}

#[test]
fn a_second_fetch_from_pythons_file_server_pulls_no_body() {
    let (larder, python) = in_front_of_python();
    for (name, seconds) in [("old", 86_400), ("recent", 2)] {
        write_aged(&larder, name, name, seconds);
        assert!(
            larder
                .get(&format!("/{name}"))
                .assert_body(name)
                .is_stored()
        );
    }
    larder.get("/old").assert_hit().assert_body("old");
    wait_until("the guessed freshness to end", || {
        !larder.get("/recent").assert_body("recent").is_hit()
    });
    wait_until("python to log a 304", || {
        python.stderr().contains("/recent HTTP/1.1\" 304")
    });
    assert_eq!(
        python.stderr().matches("\" 200").count(),
        2,
        "{}",
        python.stderr()
    );
}

#[test]
fn a_file_edited_just_after_its_first_fetch_is_seen_once_the_guess_ends() {
    let (larder, _python) = in_front_of_python();
    // With no age, both versions are all but sure to share one second, and so one Last-Modified.
    for seconds in [0, 0, 0, 10] {
        let name = fastrand::u64(..).to_string();
        write_aged(&larder, &name, "first", seconds);
        larder.get(&format!("/{name}")).assert_body("first");
        write_aged(&larder, &name, "later", 0);
        wait_until("the edit", || {
            larder.get(&format!("/{name}")).text() == "later"
        });
    }
}

#[test]
fn a_thousand_clients_share_one_slow_download_in_flat_memory() {
    const CLIENTS: usize = 1000;
    const LENGTH: u64 = 100_000_000;
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();

    // The origin goes on only when the crowd has all that it sent, so no byte can have been held
    // back. A thousand full socket buffers would also use up the kernel's memory for TCP.
    let body = Pattern::new("film", 1, LENGTH);
    let stops = (1..LENGTH).step_by(256 << 10).chain([LENGTH]);
    let stops: Vec<_> = stops.map(|stop| (stop, Gate::new())).collect();
    let pause = |reply: Reply, (stop, gate): &(u64, Gate)| reply.pause_at(*stop, gate);
    let origin = Origin::always(stops.iter().fold(Reply::fresh(body), pause));
    let larder = Larder::start(&origin);
    let idle = larder.rss();
    let mut clients = larder.crowd(CLIENTS, "/film");
    for client in &mut clients {
        client.head().assert_status(200);
    }

    let mut laggards = clients.split_off(CLIENTS - 10);
    let (mut sent, mut lagged) = (0, 0);
    for (stop, gate) in &stops {
        let piece = body.part(sent..*stop).to_vec();
        for client in &mut clients {
            let read = client.wire.read_raw(piece.len()).unwrap();
            assert!(read == piece, "wrong bytes after {sent}");
        }
        for client in &mut laggards {
            client.expect(body.part(lagged..stop / 2));
        }
        (sent, lagged) = (*stop, stop / 2);
        gate.open();
    }
    for client in &mut laggards {
        client.expect_rest(body.part(lagged..LENGTH));
    }
    assert_eq!(origin.total(), 1);
    let growth = larder.peak_rss() - idle;
    println!(
        "{CLIENTS} clients grew {} MiB by {} MiB",
        idle / MIB,
        growth / MIB
    );
    assert!(growth < LENGTH, "memory grew by {growth} bytes");
}
