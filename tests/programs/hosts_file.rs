//! Names in `/etc/hosts`. Giving the daemon a file of its own needs root.

use std::net::TcpListener;

use crate::support::*;

/// The test's `hosts` stands for the system's, and no name server is known but the config's.
fn start(setup: &Setup) -> Larder {
    setup.write("resolv.conf", "nameserver 127.0.0.1\n");
    let script = r#"mount --bind hosts /etc/hosts && mount --bind resolv.conf /etc/resolv.conf &&
        exec "$@""#;
    setup.start_under(&["unshare", "--mount", "sh", "-c", script, "sh"])
}

fn setup(origin: &Origin, names: &NameServer) -> Setup {
    let (server, port) = (names.address, origin.address().port());
    Setup::new().config(format!(
        "nameservers = '{server}'\norigin = 'http://app:{port}'"
    ))
}

#[test]
fn a_name_in_the_hosts_file_needs_no_name_server() {
    let origin = Origin::always(Reply::ok("answer"));
    let names = NameServer::start(Record::Silence);
    let setup = setup(&origin, &names);
    setup.write("hosts", b"# caf\xe9\n127.0.0.1 app\n");
    start(&setup).get("/").assert_body("answer");
    assert_eq!(names.queries(), 0);
}

#[test]
fn a_reload_reads_the_hosts_file_again() {
    let origin = Origin::always(Reply::ok("answer"));
    let names = NameServer::start(Record::NoSuchName);
    let setup = setup(&origin, &names);
    setup.write("hosts", "127.0.0.2 app\n");
    let larder = start(&setup);
    larder.get("/").assert_status(502);
    setup.write("hosts", "127.0.0.1 app\n");
    larder.run(["reload"]).assert_success();
    larder.get("/").assert_body("answer");
}

#[test]
fn a_nats_server_may_have_an_underscore_in_its_name() {
    let origin = Origin::always(Reply::ok("answer"));
    let nats = TcpListener::bind("127.0.0.1:0").unwrap();
    nats.set_nonblocking(true).unwrap();
    let port = nats.local_addr().unwrap().port();
    let config = format!("[fleet]\nnats = 'nats://my_nats:{port}'");
    let setup = Setup::new().origin(&origin).config(config);
    setup.write("hosts", "127.0.0.1 my_nats\n");
    let _larder = start(&setup);
    wait_until("a connection", || nats.accept().is_ok());
}
