//! The daemon under the restrictions of the shipped systemd unit.

use crate::support::*;

const UNIT: &str = include_str!("../../../config/systemd/larder.service");
const CONFINE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/programs/unit/confine.py"
);

/// As `ProtectSystem=strict` does, leaves only the daemon's own directory writable.
const READ_ONLY: &str = r#"mount --bind "$PWD" "$PWD" && mount -o remount,bind,ro / && cd "$PWD" &&
    exec setpriv --bounding-set=-all,+net_bind_service --no-new-privs "$@""#;

fn confined(mode: &str) -> Vec<&str> {
    let read_only = ["unshare", "--mount", "sh", "-c", READ_ONLY, "sh"];
    // Debian's own Python is the one that has its seccomp module.
    let filter = ["/usr/bin/python3", CONFINE, "larder.service", mode];
    [&read_only[..], &filter].concat()
}

fn body(path: &str) -> Pattern {
    Pattern::new(path, 1, path[1..].parse().unwrap())
}

fn origin() -> Origin {
    Origin::start(|request| Reply::file(request, body(request.path())))
}

/// Whether hits on a stored body go by `sendfile`.
fn hits_by_sendfile(larder: &Larder, path: &str) -> bool {
    let mut client = larder.connect();
    let before = larder.process.bytes_written();
    for _ in 0..20 {
        client.send(path).assert_hit().assert_body(body(path));
    }
    larder.process.bytes_written() - before >= 10 * path[1..].parse::<u64>().unwrap()
}

#[test]
fn the_unit_allows_every_call_that_the_daemon_makes() {
    let (origin, authority, setup) = (origin(), Authority::new(), Setup::new());
    let names = NameServer::start(Record::Addresses(vec![[127, 0, 0, 1].into()]));
    let certificate = authority.issue(&["site.example"]).install(&setup, "site");
    let config = format!(
        "listen = ['127.0.0.1:0', '127.0.0.2:0 tls']\naccess_log = 'access.log'\n\
         max_size = '16MiB'\nnameservers = '{}'\norigin = 'http://origin.example:{}'\n{certificate}",
        names.address,
        origin.address().port()
    );
    let setup = setup.without("--listen").config(config);
    setup.write("larder.service", UNIT);
    let wrapper = confined("kill");
    let mut larder = setup.start_under(&wrapper);

    for path in ["/100000", "/3000000"] {
        larder.get(path).assert_miss().assert_body(body(path));
        larder.get_hit(path);
        wait_until("hits by sendfile", || hits_by_sendfile(&larder, path));
    }
    let mut secure = authority.connect(larder.listeners[1], "site.example");
    secure.send("/3000000").assert_body(body("/3000000"));
    let range = Request::get("/9000000").with("Range", "bytes=5000000-5000009");
    larder.send(range).assert_status(206);
    let mut size = 200_000;
    wait_until("an eviction", || {
        size += 1;
        larder.get(&format!("/{size}")).assert_status(200);
        larder.metric("larder_store_evictions_total", &[]) > 0.0
    });
    larder.process.signal(Signal::USR1);
    // `ExecReload` runs under the same restrictions.
    for verb in [&["reload"][..], &["verify"], &["purge", "--all"]] {
        run(&mut wrapped(&wrapper, &setup.command(verb))).assert_success();
    }
    larder.get("/100000").assert_miss();
    let log = larder.stop().stderr;
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");

    let mut larder = setup.start_under(&wrapper);
    larder.get("/100000").assert_hit();
    larder.stop();
}

#[test]
fn a_refused_call_that_costs_sendfile_is_logged_once_and_spoils_no_response() {
    for call in ["mincore", "sendfile"] {
        let origin = origin();
        let setup = Setup::new().origin(&origin);
        setup.write(
            "larder.service",
            format!("{UNIT}\nSystemCallFilter=~{call}\n"),
        );
        let mut larder = setup.start_under(&confined("refuse"));
        let warning = format!("the system call {call} is refused");
        wait_until("the warning", || {
            larder.get("/3000000").assert_body(body("/3000000"));
            larder.process.stderr().contains(&warning)
        });
        larder.get_hit("/3000000");
        assert!(!hits_by_sendfile(&larder, "/3000000"));
        assert_eq!(larder.stop().stderr.matches(&warning).count(), 1);
    }
}
