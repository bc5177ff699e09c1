//! Starting, refusing to start, stopping, and starting again.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpStream;
use std::time::Duration;

use crate::support::*;

#[track_caller]
fn assert_refused(setup: &Setup, causes: &[&str]) {
    let output = setup.refusal();
    causes
        .iter()
        .for_each(|cause| _ = output.assert_failure(cause));
    assert_eq!(
        (output.stderr.lines().count(), &*output.stdout),
        (1, ""),
        "{output:#?}"
    );
}

fn body(path: &str) -> Pattern {
    let index: u64 = path[1..].parse().unwrap();
    Pattern::new(path, 1, [0, 100, 50 * KIB, 1500 * KIB][index as usize % 4])
}

fn paths(indexes: std::ops::Range<u64>) -> impl Iterator<Item = String> {
    indexes.map(|index| format!("/{index}"))
}

#[test]
fn start_up_says_where_it_listens_and_what_it_caches() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = Larder::start(&origin);
    let stdout = larder.process.stdout();
    let [listening, caching, admin] = stdout.lines().collect::<Vec<_>>()[..] else {
        panic!("{stdout}");
    };
    assert_eq!(
        listening,
        format!("larder: listening on {}", larder.url(""))
    );
    assert!(caching.starts_with(&format!("larder: caching {} in ", origin.url())));
    assert!(caching.contains("cache (up to 10"), "{caching}");
    assert_eq!(
        admin,
        format!("larder: admin on http://{}", larder.admin_address)
    );
    larder.admin("/healthz").assert_status(200);
    larder.get("/healthz").assert_body("a");
}

#[test]
fn a_taken_port_is_refused_before_the_directory_is_made() {
    let origin = Origin::always(Reply::fresh("a"));
    let first = Larder::start(&origin);
    for (flag, address) in [
        ("--listen", first.address),
        ("--admin", first.admin_address),
    ] {
        let second = Setup::new()
            .origin(&origin)
            .flags([flag, &address.to_string()]);
        assert_refused(&second, &[&address.to_string(), "in use"]);
        assert!(!second.cache_dir().exists());
    }
    first.get("/").assert_body("a");
}

#[test]
fn a_second_daemon_on_a_directory_is_refused_and_does_the_first_no_harm() {
    let origin = Origin::always(Reply::fresh("a"));
    let first = Larder::start(&origin);
    let token = first.token();
    first.get_hit("/");
    assert_refused(&first.setup, &["cache", "in use by another larder"]);
    first.get("/").assert_hit();
    assert_eq!(first.token(), token);
}

#[test]
fn a_directory_with_other_peoples_files_is_refused_and_left_alone() {
    let origin = Origin::always(Reply::fresh("a"));
    let setup = Setup::new().origin(&origin);
    let thesis = setup.write("cache/thesis.tex", "years of work");
    assert_refused(&setup, &["not a cache directory", "thesis.tex"]);
    assert_eq!(fs::read_dir(setup.cache_dir()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(&thesis).unwrap(), "years of work");

    fs::rename(thesis, setup.path("cache/README")).unwrap();
    setup.write("cache/.gitignore", "*");
    fs::create_dir(setup.path("cache/lost+found")).unwrap();
    setup.start().get_hit("/").assert_body("a");
}

#[test]
fn each_bad_setting_gets_one_line_that_names_it() {
    let origin = Origin::always(Reply::fresh("a"));
    let good = || Setup::new().origin(&origin);
    assert_refused(&Setup::new(), &["--origin"]);
    for url in ["ftp://127.0.0.1", "http://", "http://127.0.0.1:99999"] {
        assert_refused(&Setup::new().flags(["--origin", url]), &["origin"]);
    }
    for (flag, value) in [
        ("--listen", "nowhere"),
        ("--max-size", "lots"),
        ("--aio", "uring"),
        ("--config", "absent.toml"),
        ("--access-log", "absent/access.log"),
    ] {
        assert_refused(&good().flags([flag, value]), &[value]);
    }
    assert_refused(&good().flags(["--workers", "0"]), &["workers"]);
    assert_refused(&good().flags(["--max-size", "1KiB"]), &["too small"]);
    for (text, causes) in [
        ("\nmax_sise = '1GiB'", ["larder.toml:2", "max_sise"]),
        ("memory = ", ["larder.toml:1", ""]),
        ("[thread_pool.io]\nthreads = 0", ["larder.toml:2", "thread"]),
        (
            "[[route]]\nthread_pool = 'absent'",
            ["larder.toml:2", "absent"],
        ),
    ] {
        assert_refused(&good().config(text), &causes);
    }
    let setup = good();
    setup.write("cache", "a file");
    assert_refused(&setup, &["cannot use cache directory"]);
}

#[test]
fn sigterm_finishes_what_is_under_way_and_takes_nothing_new() {
    let (body, gate) = (Pattern::new("a", 1, 3 * MIB), Gate::new());
    let origin = Origin::always(Reply::fresh(body).pause_at(MIB, &gate));
    let port = Port::reserve();
    let setup = Setup::new().origin(&origin);
    let mut larder = setup
        .flags(["--listen", &port.address().to_string()])
        .start();
    let (mut busy, mut idle) = (larder.connect(), larder.connect());
    idle.send(Request::new("HEAD", "/other"));
    busy.begin("/");
    larder.process.signal(Signal::TERM);
    idle.expect_close();
    wait_until("the port to close", || {
        TcpStream::connect(port.address()).is_err()
    });
    larder.admin("/readyz").assert_status(503);
    gate.open();
    busy.expect_rest(body);
    larder.process.wait().assert_success();

    larder.restart();
    larder.get("/").assert_hit().assert_body(body);
}

#[test]
fn sigterm_keeps_a_fill_going_for_a_reader_on_another_worker() {
    let (body, gate) = (Pattern::new("a", 1, 100 * KIB), Gate::new());
    let origin = Origin::always(Reply::fresh(body).pause_at(KIB, &gate));
    let mut larder = Larder::start(&origin);
    let (mut first, mut second) = (larder.connect(), larder.connect());
    first.begin("/");
    second.begin("/");
    drop(first);
    larder.process.signal(Signal::TERM);
    // Longer than a worker with no connections waits for its fills.
    std::thread::sleep(Duration::from_millis(2500));
    gate.open();
    second.expect_rest(body);
    larder.process.wait().assert_success();
}

#[test]
fn a_response_that_outlasts_the_shutdown_is_cut_visibly_and_not_stored() {
    let body = Pattern::new("a", 1, 100 * KIB);
    for (timeout, signals) in [("100ms", 1), ("1h", 2)] {
        let origin = Origin::in_turn([
            Reply::fresh(body).chunked().stall_at(KIB),
            Reply::fresh(body),
        ]);
        let config = format!("[limits]\nshutdown_timeout = '{timeout}'");
        let mut larder = Setup::new().origin(&origin).config(config).start();
        let mut client = larder.connect();
        // The hardest case: only a reset can tell this client.
        client.begin(Request::get("/").http_1_0());
        for _ in 0..signals {
            larder.process.signal(Signal::TERM);
            larder.await_log("stopping");
        }
        client.expect_cut(body);
        larder.process.wait();
        larder.restart();
        larder.get("/").assert_miss().assert_body(body);
    }
}

#[test]
fn a_shutdown_drops_a_fill_that_has_no_answer_yet_without_a_panic() {
    let origin = Origin::always(Reply::hang());
    let config = "[limits]\nshutdown_timeout = '100ms'";
    let mut larder = Setup::new().origin(&origin).config(config).start();
    let mut client = larder.connect();
    client.write("/");
    origin.await_total(1);
    larder.stop();
    client.expect_close();
    assert!(!larder.process.stderr().contains("panic"));
}

#[test]
fn hits_survive_sigterm_at_once_and_kill_9_after_a_second() {
    let origin = Origin::start(|request| Reply::fresh(body(request.path())));
    let mut larder = Larder::start(&origin);
    let fill = |larder: &Larder, indexes| paths(indexes).for_each(|path| _ = larder.get(&path));
    fill(&larder, 0..8);
    larder.restart();
    fill(&larder, 8..16);
    // The promise is about time, so there is no barrier for it. Half as much again, for a busy machine.
    std::thread::sleep(Duration::from_millis(1500));
    for _ in 0..2 {
        larder.kill();
        larder.restart();
        for path in paths(0..16) {
            larder.get(&path).assert_hit().assert_body(body(&path));
        }
    }
    assert_eq!(origin.total(), 16);
}

#[test]
fn kill_9_in_the_middle_of_a_fill_leaves_nothing_wrong() {
    let (old, new) = (Pattern::new("a", 1, 4 * MIB), Pattern::new("a", 2, 4 * MIB));
    let origin = Origin::start(move |request| Reply::file(request, old).stall_at(3 * MIB));
    let mut larder = Larder::start(&origin);
    let mut client = larder.connect();
    client.begin("/");
    client.expect(old.part(0..3 * MIB));
    larder.kill();
    client.expect_cut("");
    origin.switch_to(move |request| Reply::file(request, new));
    larder.restart();
    larder.get("/").assert_body(new);
}

/// How many descriptors each of the process's event loops watches, the busiest first.
fn watched_by_each_loop(larder: &Larder) -> Vec<usize> {
    let entries = fs::read_dir(format!("/proc/{}/fdinfo", larder.process.id())).unwrap();
    let texts = entries.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    let watched = |text: String| {
        let lines = text.lines().filter_map(|line| line.strip_prefix("tfd:"));
        Vec::from_iter(lines.map(|line| line.split_whitespace().next().unwrap().to_owned()))
    };
    // A loop may have several descriptors for its one epoll instance.
    let loops: BTreeSet<_> = texts.map(watched).collect();
    let mut counts = Vec::from_iter(loops.iter().map(Vec::len));
    counts.sort_by(|a, b| b.cmp(a));
    counts
}

#[test]
fn a_burst_of_connections_is_spread_evenly_over_the_workers() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = Setup::new()
        .origin(&origin)
        .flags(["--workers", "3"])
        .start();
    larder.get_hit("/");
    // They wait in the backlog, so the first worker to wake could take them all.
    larder.process.signal(Signal::STOP);
    let mut clients = Vec::from_iter((0..120).map(|_| larder.connect()));
    larder.process.signal(Signal::CONT);
    clients
        .iter_mut()
        .for_each(|client| _ = client.send("/").assert_hit());
    let counts = watched_by_each_loop(&larder);
    assert!(counts[2] >= 36 && counts[0] - counts[2] <= 8, "{counts:?}");
}
