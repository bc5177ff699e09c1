//! Finding an origin: DNS, failover and passive health.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::thread;

use crate::support::*;

const FIRST: Ipv4Addr = Ipv4Addr::LOCALHOST;
const SECOND: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

fn named(origin: &Origin, names: &NameServer) -> Larder {
    before("origin.example", origin.address().port(), names)
}

fn before(host: &str, port: u16, names: &NameServer) -> Larder {
    let server = names.address;
    let config = format!("nameservers = '{server}'\norigin = 'http://{host}:{port}'");
    Setup::new().config(config).start()
}

/// For an address that an [`Origin`] cannot have.
fn serve_one_connection(listener: TcpListener, body: &str) {
    let response = format!(
        "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        while stream.read(&mut [0; 4096]).is_ok_and(|count| count > 0) {
            let _ = stream.write_all(response.as_bytes());
        }
    });
}

fn pair(first: &Origin, second: &Origin, keys: &str) -> Larder {
    let (first, second) = (first.url(), second.url());
    let config = format!("[[route]]\norigin = ['{first}', '{second}']\n{keys}");
    Setup::new().config(config).start()
}

#[test]
fn a_name_that_moves_is_followed_though_its_connection_is_never_idle() {
    let old = Origin::always(Reply::ok("old"));
    let new = TcpListener::bind((SECOND, old.address().port())).unwrap();
    serve_one_connection(new, "new");
    let names = NameServer::start(Record::Addresses(vec![FIRST]));
    let larder = named(&old, &names);
    let mut client = larder.connect();
    let mut ask = || client.send("/").assert_status(200).text();

    // An answer that is renewed unchanged costs no connection.
    assert_eq!(ask(), "old");
    let queries = names.queries();
    wait_until("a second lookup", || {
        ask() == "old" && names.queries() > queries
    });
    assert_eq!(old.connections(), 1);

    names.set(Record::Addresses(vec![SECOND]));
    wait_until("the new address", || ask() == "new");
    assert_eq!(ask(), "new");
}

#[test]
fn known_addresses_outlast_a_silent_name_server_but_not_the_name() {
    let origin = Origin::always(Reply::ok("answer").with("Connection", "close"));
    let names = NameServer::start(Record::Addresses(vec![FIRST]));
    let larder = named(&origin, &names);
    larder.get("/").assert_status(200);
    names.set(Record::Silence);
    let queries = names.queries();
    wait_until("a lookup that fails", || {
        larder.get("/").assert_status(200);
        names.queries() > queries
    });
    larder.get("/").assert_status(200);

    names.set(Record::NoSuchName);
    wait_until("the name's end", || larder.get("/").status == 502);
    names.set(Record::Addresses(vec![FIRST]));
    wait_until("the name's return", || larder.get("/").status == 200);
}

#[test]
fn a_names_other_addresses_are_tried() {
    let origin = Origin::always(Reply::ok("answer"));
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    let address = std::net::SocketAddr::from((SECOND, origin.address().port()));
    closed.bind(&address.into()).unwrap();
    let names = NameServer::start(Record::Addresses(vec![SECOND, FIRST]));
    named(&origin, &names).get("/").assert_body("answer");
}

#[test]
fn any_name_that_a_url_may_have_is_resolved() {
    let origin = Origin::always(Reply::ok("answer"));
    let names = NameServer::start(Record::Addresses(vec![FIRST]));
    for host in [
        "my_app",
        "web_1.my_net.",
        "_a",
        "-a.b-.example",
        "bücher_1.example",
    ] {
        let response = before(host, origin.address().port(), &names).get("/");
        assert_eq!(response.text(), "answer", "{host}");
    }
}

#[test]
fn underscores_work_in_a_routes_host_in_redirects_and_in_certificates() {
    let (authority, setup) = (Authority::new(), Setup::new());
    let store = (authority.issue(&["my_store.my_net"])).origin(|_| Reply::ok("answer"));
    let location = format!("https://my_store.my_net:{}/", store.address().port());
    let origin = Origin::always(Reply::status(302).with("Location", location));
    let names = NameServer::start(Record::Addresses(vec![FIRST]));
    setup.write("ca.pem", authority.pem());
    let config = format!(
        "nameservers = '{}'\n[[route]]\nhost = 'my_site'\norigin = '{}'\n\
         follow_redirects = '*.my_net'\nca_file = 'ca.pem'",
        names.address,
        origin.url()
    );
    let request = Request::get("/").with("Host", "my_site:8080");
    let larder = setup.config(config).start();
    larder.send(request).assert_body("answer");
}

#[test]
fn a_name_server_that_drops_aaaa_queries_is_followed_by_its_other_answers() {
    let origin = Origin::always(Reply::ok("answer").with("Connection", "close"));
    let dropping = |record| Record::DroppingAaaa(Box::new(record));
    let names = NameServer::start(dropping(Record::Addresses(vec![FIRST])));
    let larder = named(&origin, &names);
    larder.get("/").assert_body("answer");
    names.set(dropping(Record::NoSuchName));
    wait_until("the name's end", || larder.get("/").status == 502);
}

/// A daemon whose origin listens on IPv6 alone.
fn before_ipv6_origin(names: &NameServer) -> Larder {
    let origin = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).unwrap();
    let port = origin.local_addr().unwrap().port();
    serve_one_connection(origin, "six");
    before("origin.example", port, names)
}

#[test]
fn a_name_server_that_drops_a_queries_leaves_ipv6() {
    let record = Record::Mixed(vec![Ipv6Addr::LOCALHOST.into()]);
    let names = NameServer::start(Record::DroppingA(Box::new(record)));
    before_ipv6_origin(&names).get("/").assert_body("six");
}

#[test]
fn many_dead_ipv4_addresses_do_not_hide_an_ipv6_one() {
    let dead = (1..=8).map(|last| IpAddr::from([127, 0, 6, last]));
    let addresses = dead.chain([Ipv6Addr::LOCALHOST.into()]).collect();
    let names = NameServer::start(Record::Mixed(addresses));
    before_ipv6_origin(&names).get("/").assert_body("six");
}

#[test]
fn requests_fail_over_and_come_back() {
    let first = Origin::always(Reply::ok("first"));
    let second = Origin::always(Reply::ok("second"));
    let larder = pair(&first, &second, "");
    let mut client = larder.connect();
    client.send("/").assert_body("first");
    assert_eq!(second.connections(), 0);

    first.stop();
    client.send("/").assert_body("second");
    larder.await_log(&format!("{} is failing", first.address()));
    first.resume();
    wait_until("the first origin", || {
        client.send("/").assert_status(200).text() == "first"
    });
}

#[test]
fn a_post_fails_over_only_if_it_was_not_sent() {
    let post = || Request::new("POST", "/pay").with_body("order");
    let (first, second) = (
        Origin::always(Reply::hang_up()),
        Origin::always(Reply::ok("paid")),
    );
    pair(&first, &second, "").send(post()).assert_status(502);
    assert_eq!(second.total(), 0);

    first.stop();
    pair(&first, &second, "").send(post()).assert_body("paid");
    assert_eq!(second.last_request().body, b"order");
}

#[test]
fn an_address_that_hangs_is_passed_over_for_a_while() {
    let (first, second) = (
        Origin::always(Reply::hang()),
        Origin::always(Reply::ok("second")),
    );
    let larder = pair(&first, &second, "timeout = '1s'");
    for _ in 0..20 {
        larder.get("/").assert_body("second");
    }
    assert!((1..6).contains(&first.total()), "{}", first.total());
}

#[test]
fn a_lone_origin_is_used_the_moment_it_is_back() {
    let origin = Origin::always(Reply::ok("answer"));
    let larder = Larder::start(&origin);
    origin.stop();
    larder.get("/").assert_status(502);
    origin.resume();
    larder.get("/").assert_body("answer");
}
