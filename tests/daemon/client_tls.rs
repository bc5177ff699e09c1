//! TLS towards clients.

use std::net::TcpStream;

use rustls::HandshakeKind;

use crate::support::*;

const LISTEN: &str = "listen = '127.0.0.1:0 tls'\n";

fn setup(origin: &Origin, identities: &[&Identity]) -> Setup {
    let setup = Setup::new().origin(origin).without("--listen");
    let tables = (identities.iter().enumerate())
        .map(|(number, identity)| identity.install(&setup, &format!("site{number}")));
    let config = LISTEN.to_owned() + &tables.collect::<String>();
    setup.config(config)
}

#[test]
fn small_and_large_bodies_are_served_from_the_cache() {
    let body = |target: &str| Pattern::new(target, 1, target[1..].parse().unwrap());
    let origin = Origin::start(move |request| Reply::file(request, body(&request.target)));
    let authority = Authority::new();
    let larder = setup(&origin, &[&authority.issue(&["site.example"])]).start();
    assert!(larder.process.stdout().contains("listening on https://"));
    let mut client = authority.connect(larder.address, "site.example");
    for target in ["/0", "/1000", "/3000000"] {
        wait_until("a hit", || {
            client.send(target).assert_body(body(target)).is_hit()
        });
    }
}

#[test]
fn the_certificate_is_chosen_by_the_name_asked_for() {
    let (origin, authority) = (Origin::always(Reply::ok("page")), Authority::new());
    let first = authority.issue(&["first.example", "127.0.0.1"]);
    let wildcard = authority.issue(&["*.second.example", "second.example"]);
    let larder = setup(&origin, &[&first, &wildcard]).start();
    // An address is sent as no name at all, and gets the first.
    for name in [
        "first.example",
        "second.example",
        "A.Second.example",
        "127.0.0.1",
    ] {
        authority
            .connect(larder.address, name)
            .send("/")
            .assert_body("page");
    }
    let socket = TcpStream::connect(larder.address).unwrap();
    let error = handshake(&authority.client_config(&[]), socket, "a.b.second.example");
    assert!(error.unwrap_err().to_string().contains("first.example"));
}

#[test]
fn a_session_resumes_on_any_worker_and_after_a_reload() {
    let (origin, authority) = (Origin::always(Reply::ok("page")), Authority::new());
    let larder = setup(&origin, &[&authority.issue(&["site.example"])]).start();
    let (config, mut open) = (authority.client_config(&["http/1.1"]), Vec::new());
    let mut visit = || {
        let socket = TcpStream::connect(larder.address).unwrap();
        let stream = handshake(&config, socket, "site.example").unwrap();
        let kind = stream.conn.handshake_kind().unwrap();
        let mut client = Client::over(stream.sock.try_clone().unwrap(), |_| Box::new(stream));
        client.send("/").assert_body("page");
        open.push(client);
        kind == HandshakeKind::Resumed
    };
    assert_eq!([visit(), visit(), visit()], [false, true, true]);
    larder.run(["reload"]).assert_success();
    assert!(visit());
}

#[test]
fn a_reload_swaps_certificates_and_a_bad_pair_changes_nothing() {
    let (origin, old, new) = (
        Origin::always(Reply::ok("page")),
        Authority::new(),
        Authority::new(),
    );
    let larder = setup(&origin, &[&old.issue(&["site.example"])]).start();
    let mut open = old.connect(larder.address, "site.example");
    let renewed = new.issue(&["site.example"]);

    larder.write("site0.pem", &renewed.chain);
    larder
        .run(["reload"])
        .assert_failure("site0.key: is not the key of");
    old.connect(larder.address, "site.example")
        .send("/")
        .assert_status(200);

    larder.write("site0.key", &renewed.key);
    larder.run(["reload"]).assert_success();
    new.connect(larder.address, "site.example")
        .send("/")
        .assert_status(200);
    open.send("/").assert_status(200);
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let origin = Origin::always(Reply::ok("page"));
    let identity = Authority::new().issue(&["site.example"]);
    let locked = identity.key.replace("PRIVATE", "ENCRYPTED PRIVATE");
    let cut = &identity.chain[..200];
    for (file, text, cause) in [
        (
            "site0.pem",
            &*identity.key,
            "site0.pem: has no \"BEGIN CERTIFICATE\"",
        ),
        ("site0.pem", cut, "site0.pem: damaged PEM"),
        (
            "site0.key",
            &identity.chain,
            "site0.key: has no \"BEGIN PRIVATE KEY\"",
        ),
        ("site0.key", &locked, "site0.key: the key has a passphrase"),
    ] {
        let setup = setup(&origin, &[&identity]);
        setup.write(file, text);
        setup.refusal().assert_failure(cause);
    }
    let setup = setup(&origin, &[&identity]);
    std::fs::remove_file(setup.path("site0.key")).unwrap();
    setup.refusal().assert_failure("site0.key");
}

#[test]
fn files_load_as_editors_save_them() {
    let (origin, authority) = (Origin::always(Reply::ok("page")), Authority::new());
    let identity = authority.issue(&["site.example"]);
    let setup = setup(&origin, &[&identity]);
    let both = format!(
        "\u{feff}Bag Attributes\n{}\n{}",
        identity.key, identity.chain
    );
    let both = both.replace('\n', "\r\n");
    setup.write("site0.key", &both);
    setup.write(
        "site0.pem",
        Vec::from_iter(both.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    let larder = setup.start();
    authority
        .connect(larder.address, "site.example")
        .send("/")
        .assert_status(200);
}
