//! `larder reload` and SIGHUP.

use std::fs;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rustix::fs::{CWD, Mode, mkfifoat};

use crate::support::*;

/// Its responses show which version of the file is in force.
fn version(origin: &Origin, number: usize) -> String {
    format!(
        "[[route]]\norigin = '{}'\nresponse_headers.Version = '{number}'\n",
        origin.url()
    )
}

fn version_served(larder: &Larder) -> usize {
    larder.get("/").header("version").unwrap().parse().unwrap()
}

#[test]
fn a_reload_reaches_open_connections_and_keeps_the_cache() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = Setup::new().config(version(&origin, 1)).start();
    larder.get_hit("/");
    let mut client = larder.connect();
    assert_eq!(client.send("/").header("version"), Some("1"));

    larder.write("larder.toml", version(&origin, 2));
    assert_eq!(larder.run(["reload"]).assert_success().stdout, "reloaded\n");
    assert_eq!(client.send("/").assert_hit().header("version"), Some("2"));

    larder.write("larder.toml", version(&origin, 3));
    larder.process.signal(Signal::HUP);
    wait_until("the signal's reload", || version_served(&larder) == 3);
    assert_eq!(origin.total(), 1);
}

#[test]
fn a_reload_with_a_bad_file_fails_with_the_cause_and_the_old_config_serves_on() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = Setup::new().config(version(&origin, 1)).start();
    for (last_lines, cause) in [
        (
            "bypas = true",
            "larder.toml:4: unknown key `bypas`; did you mean `bypass`?",
        ),
        ("bypass =", "larder.toml:4: not valid TOML"),
        (
            "auth_header = { name = 'A', value.file = 'absent' }",
            "larder.toml:4: cannot read",
        ),
        (
            "[[route]]\npath = '/a'\norigin = 'https://127.0.0.1:1'\nca_file = 'absent.pem'",
            "absent.pem",
        ),
    ] {
        larder.write("larder.toml", version(&origin, 2) + last_lines);
        larder.run(["reload"]).assert_failure(cause);
        larder
            .run(["reload", "--config", "larder.toml"])
            .assert_failure(cause);
        assert_eq!(version_served(&larder), 1);
    }
    std::fs::remove_file(larder.path("larder.toml")).unwrap();
    larder.process.signal(Signal::HUP);
    larder.await_log("not reloaded: larder.toml: No such file");
    assert_eq!(version_served(&larder), 1);
}

#[test]
fn no_depth_of_nesting_overflows_the_stack_of_a_reload() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = Setup::new().config(version(&origin, 1)).start();
    let nested =
        |open: &str, close: &str, depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
    let rule = |depth| format!("[[route.rule]]\npath = '/{}'", nested("{a*,", "}", depth));
    for depth in [79, 120, 50_000] {
        for last_lines in [
            format!("host = {}", nested("[", "]", depth)),
            format!("s3 = {}", nested("{ a = ", "}", depth)),
            format!("{} = 1", nested("a.", "", depth)),
            rule(depth),
        ] {
            larder.write("larder.toml", version(&origin, 2) + &last_lines);
            larder.run(["reload"]).assert_failure("larder.toml:");
        }
    }
    larder.write("larder.toml", version(&origin, 3) + &rule(16));
    larder.run(["reload"]).assert_success();
}

#[test]
fn a_reload_with_no_daemon_fails() {
    Setup::new().run(["reload"]).assert_failure("no daemon");
}

#[test]
fn a_reload_applies_what_it_can_and_names_the_rest() {
    let origin = Origin::always(Reply::fresh("a"));
    let larder = Setup::new().config(version(&origin, 1)).start();
    // The daemon's `--workers` hides the file's.
    larder.write(
        "larder.toml",
        format!("memory = '1M'\nworkers = 7\n{}", version(&origin, 2)),
    );
    let check = larder.run(["check", "larder.toml"]);
    assert!(
        check
            .assert_success()
            .stderr
            .ends_with("only a restart changes memory\n"),
        "{check:?}"
    );
    assert_eq!(version_served(&larder), 1);

    assert_eq!(
        larder.run(["reload"]).stdout,
        "reloaded; only a restart changes memory\n"
    );
    assert_eq!(
        larder.run(["reload", "--json"]).json()["needs_restart"][0],
        "memory"
    );
    assert_eq!(version_served(&larder), 2);
}

#[test]
fn a_response_under_way_outlives_its_route() {
    let (body, gate) = (Pattern::new("film", 1, 3 * MIB), Gate::new());
    let origin = Origin::always(Reply::fresh(body).pause_at(MIB, &gate));
    let larder = Setup::new().config(version(&origin, 1)).start();
    let mut client = larder.connect();
    client.begin("/film");
    client.expect(body.part(0..MIB));

    larder.write("larder.toml", version(&origin, 2) + "path = '/elsewhere'");
    larder.run(["reload"]).assert_success();
    larder.get("/film").assert_status(404);
    gate.open();
    client.expect_rest(body.part(MIB..3 * MIB));
}

#[test]
fn a_reload_takes_back_what_a_loose_rule_shared() {
    let origin = Origin::start(|request| {
        Reply::fresh(
            request
                .header("authorization")
                .unwrap_or("nobody")
                .to_owned(),
        )
    });
    let larder = Setup::new()
        .config(version(&origin, 1) + "same_for_everyone = true")
        .start();
    larder.get_hit(Request::get("/").with("Authorization", "member"));
    larder.write("larder.toml", version(&origin, 2));
    larder.run(["reload"]).assert_success();
    larder.get("/").assert_body("nobody");
}

#[test]
fn a_hundred_reloads_under_load_fail_no_request() {
    const CLIENTS: usize = 4;
    let body =
        |target: &str| Pattern::new(target, 1, if target == "/large" { 300 * KIB } else { KIB });
    let origin = Origin::start(move |request| Reply::fresh(body(&request.target)));
    let larder = Setup::new().config(version(&origin, 0)).start();
    let (served, done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let load = |id: usize| {
        let mut client = larder.connect();
        for turn in (0..).take_while(|_| !done.load(Relaxed)) {
            let miss = format!("/{id}/{turn}");
            let target = ["/hot", "/large", &miss][turn % 3];
            if id == 0 {
                client = larder.connect();
            }
            client
                .send(target)
                .assert_status(200)
                .assert_body(body(target));
            served.fetch_add(1, Relaxed);
        }
    };
    let reloads = || {
        for number in 1..=100 {
            // A changed origin setting makes the daemon drop that origin's connections too.
            larder.write(
                "larder.toml",
                format!("{}timeout = {}", version(&origin, number), 100 + number / 2),
            );
            larder
                .admin_with_token(Request::new("POST", "/reload"))
                .assert_status(200);
            assert_eq!(version_served(&larder), number);
            let before = served.load(Relaxed);
            wait_until("requests between reloads", || {
                served.load(Relaxed) > before + CLIENTS
            });
        }
    };
    std::thread::scope(|scope| {
        for id in 0..CLIENTS {
            scope.spawn(move || load(id));
        }
        let outcome = scope.spawn(reloads).join();
        done.store(true, Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn certificates_are_swapped_on_reload_and_a_bad_one_changes_nothing() {
    let origin = Origin::always(Reply::fresh("a"));
    let (old, new) = (Authority::new(), Authority::new());
    let setup = Setup::new().origin(&origin).without("--listen");
    let table = old.issue(&["a.test"]).install(&setup, "site");
    let larder = setup
        .config(format!("listen = '127.0.0.1:0 tls'\n{table}"))
        .start();
    let mut early = old.connect(larder.address, "a.test");
    early.send("/").assert_body("a");

    larder.write("site.pem", new.issue(&["a.test"]).chain);
    larder
        .run(["check", "larder.toml", "--origin", &origin.url()])
        .assert_failure("site.");
    larder.run(["reload"]).assert_failure("site.");
    old.connect(larder.address, "a.test")
        .send("/")
        .assert_body("a");

    new.issue(&["a.test"]).install(&larder.setup, "site");
    larder.run(["reload"]).assert_success();
    new.connect(larder.address, "a.test")
        .send("/")
        .assert_body("a");
    assert!(
        handshake(
            &old.client_config(&[]),
            TcpStream::connect(larder.address).unwrap(),
            "a.test"
        )
        .is_err()
    );
    early.send("/").assert_body("a");

    // The listener stays until a restart, and so must its certificate.
    larder.write("larder.toml", "listen = '127.0.0.1:0'");
    assert!(
        larder
            .run(["reload"])
            .stdout
            .contains("only a restart changes listen")
    );
    new.connect(larder.address, "a.test")
        .send("/")
        .assert_body("a");
}

#[test]
fn check_does_not_wait_for_a_daemon_that_is_stuck() {
    let larder = Setup::new().route(&Port::reserve().url(), "").start();
    larder.process.signal(Signal::STOP);
    let output = larder.run(["check", "larder.toml"]);
    let verdict = &output.assert_success().stderr;
    assert!(verdict.contains("is not known: no answer"), "{verdict}");
}

#[test]
fn a_reload_that_hangs_does_not_keep_the_daemon_from_stopping() {
    let origin = Origin::always(Reply::fresh("a"));
    let mut larder = Setup::new().config(version(&origin, 1)).start();
    let file = larder.path("larder.toml");
    fs::remove_file(&file).unwrap();
    mkfifoat(CWD, &file, Mode::RWXU).unwrap();

    larder.process.signal(Signal::HUP);
    // This returns once the daemon has opened the pipe, which it then reads for ever.
    let _writer = fs::File::create(&file).unwrap();
    larder.stop().assert_success();
}
