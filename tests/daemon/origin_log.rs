//! What the log says, at its default level, of an origin in trouble.

use crate::support::*;

fn site(url: &str, keys: &str) -> Larder {
    let keys = format!("name = 'site'\n{keys}");
    Setup::new().route(url, &keys).start()
}

#[test]
fn each_gateway_error_has_its_route_and_cause_in_the_log() {
    let origin = Origin::start(|request| match request.path() {
        "/malformed" => Reply::raw("HTTP/1.1 200 OK\r\nno colon\r\n\r\n"),
        "/silent" => Reply::hang(),
        "/gone" => Reply::hang_up(),
        "/switch" => Reply::raw("HTTP/1.1 101 Switching Protocols\r\n\r\n"),
        "/loop" => Reply::status(302).with("Location", "/loop"),
        _ => Reply::status(503),
    });
    let keys = "timeout = '1s'\nfollow_redirects = '127.0.0.1'";
    let larder = site(&origin.url(), keys);
    for (path, status, cause) in [
        ("/malformed", 502, "the origin's answer is not valid HTTP"),
        ("/silent", 504, "the origin timed out"),
        ("/gone", 502, "the origin hung up"),
        ("/switch", 502, "the origin's answer cannot be used"),
        ("/loop", 502, "the origin redirects too many times"),
        ("/busy", 503, "the origin answered 503"),
    ] {
        larder.get(&format!("{path}?k=hush")).assert_status(status);
        larder.await_log(&format!("route \"site\": {cause}"));
    }
    assert!(!larder.process.stderr().contains("hush"));
}

#[test]
fn a_name_that_does_not_resolve_is_in_the_log() {
    let names = NameServer::start(Record::NoSuchName);
    let server = names.address;
    let config = format!("nameservers = '{server}'\norigin = 'http://origin.example'");
    let larder = Setup::new().config(config).start();
    larder.get("/").assert_status(502);
    larder.await_log("cannot resolve origin.example: no such name");
}

#[test]
fn repeats_are_counted_and_the_count_comes_without_a_further_fault() {
    let origin = Origin::always(Reply::raw("nonsense\r\n\r\n"));
    let larder = site(&origin.url(), "");
    for index in 0..50 {
        larder.get(&format!("/{index}")).assert_status(502);
    }
    larder.await_log("(49 more left out)");
    assert_eq!(larder.process.stderr().matches("not valid HTTP").count(), 2);
}

#[test]
fn cut_bodies_are_logged_once_and_counted_whether_stored_or_relayed() {
    for method in ["GET", "POST"] {
        let gate = Gate::new();
        let reply = Reply::fresh("half of it").pause_at(2, &gate).cut_at(4);
        let origin = Origin::always(reply);
        let mut larder = site(&origin.url(), "");
        for index in 0..20 {
            gate.close();
            let mut client = larder.connect();
            client.begin(Request::new(method, &format!("/{index}")));
            gate.open();
            client.expect_cut("half of it");
        }
        let log = larder.stop().stderr;
        assert_eq!(log.matches("a body was cut short").count(), 2, "{log}");
        assert!(log.contains("(19 more left out)"), "{log}");
    }
}
